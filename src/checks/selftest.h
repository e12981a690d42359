// The list of checks: every kernel family and algorithm, in each precision.
#pragma once

#include "checks/check.h"

namespace anygpu {

// Those of what this engine would use, the most used precisions first.
std::vector<Check> selftest_checks(const Engine& engine);

// The float32 check of that name.
Check check_named(std::string_view name);
inline CheckResult run_check(Engine& engine, std::string_view name) {
  return run_check(engine, check_named(name));
}

// Whether the engine would use what that check covers.
bool applies_to(std::string_view name, const Engine& engine);

// A matmul with that tile size.
Check tile_check(const Tile& tile);

}  // namespace anygpu
