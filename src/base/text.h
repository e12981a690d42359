// Formatting and small string helpers. fmt itself is compiled once, in text.cc.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace anygpu {
namespace detail {

std::string format_packed(std::string_view pattern, fmt::format_args arguments);

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (!std::is_arithmetic_v<T> && requires { to_string(value); }) {
    return to_string(value);
  } else {
    return (value);
  }
}

template <class... Args>
std::string format_printable(std::string_view pattern, const Args&... arguments) {
  return format_packed(pattern, fmt::make_format_args(arguments...));
}

}  // namespace detail

// fmt's syntax. Also takes any type with a to_string(), such as Shape and DType.
template <class... Args>
std::string text(std::string_view pattern, const Args&... arguments) {
  return detail::format_printable(pattern, detail::printable(arguments)...);
}

// "1.5 GiB"
std::string format_bytes(uint64_t bytes);

bool contains(std::string_view whole, std::string_view part);
std::string lowercase(std::string_view input);
std::string_view trim(std::string_view input);
// Also without quotes at either end, which a job file, an env-file or a word processor leaves
// there.
std::string_view unquote(std::string_view input);
// The trimmed, non-empty pieces between separators.
std::vector<std::string> split(std::string_view input, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

}  // namespace anygpu
