#include "cli/words.h"

#include <algorithm>

#include "base/text.h"

namespace anygpu::cli {

std::vector<int> version_in(std::string_view words) {
  constexpr std::string_view kDigits = "0123456789";
  words.remove_prefix(std::min(words.find_first_of(kDigits), words.size()));
  std::vector<int> version;
  for (const std::string& part :
       split(words.substr(0, words.find_first_not_of(".0123456789")), '.')) {
    version.push_back(static_cast<int>(parse_number(part).value_or(0)));
  }
  return version;
}

}  // namespace anygpu::cli
