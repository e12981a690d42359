#define FMT_HEADER_ONLY
#include "base/text.h"

#include <fmt/format.h>

#include <array>

namespace anygpu {

std::string detail::format_packed(std::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return text("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return text("{:.1f} {}", amount, kUnits[unit]);
}

bool contains(std::string_view whole, std::string_view part) {
  return whole.find(part) != whole.npos;
}

std::string lowercase(std::string_view input) {
  std::string result(input);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trim(std::string_view input) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t first = input.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return input.substr(first, input.find_last_not_of(kBlanks) - first + 1);
}

std::string_view unquote(std::string_view input) {
  for (size_t before = 0; before != input.size();) {
    before = input.size();
    input = trim(input);
    for (const std::string_view quote : {"\"", "'", "“", "”", "‘", "’"}) {
      if (input.starts_with(quote)) input.remove_prefix(quote.size());
      if (input.ends_with(quote)) input.remove_suffix(quote.size());
    }
  }
  return input;
}

std::vector<std::string> split(std::string_view input, char separator) {
  std::vector<std::string> pieces;
  while (!input.empty()) {
    const size_t end = std::min(input.find(separator), input.size());
    if (const auto piece = trim(input.substr(0, end)); !piece.empty()) pieces.emplace_back(piece);
    input.remove_prefix(std::min(end + 1, input.size()));
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

}  // namespace anygpu
