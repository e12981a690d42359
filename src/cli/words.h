// Small helpers for reading what files, drivers and other programs say.
#pragma once

#include <string_view>
#include <vector>

#include "base/parse_number.h"
#include "base/text.h"

namespace anygpu::cli {

// The first numbers with dots between them: {6, 0, 29} of "libstdc++.so.6.0.29".
std::vector<int> version_in(std::string_view words);

}  // namespace anygpu::cli
