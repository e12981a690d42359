#include "device/switches.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "device/generations.h"

namespace anygpu {
namespace {

constexpr int kGpuLanes = 4;
constexpr int kMidRangeComputeUnits = 32;
constexpr int kGpuMatrixSize = 16;
constexpr int kAvx512Lanes = 16;
constexpr int64_t kCpuCacheBytes = 1 << 20;

void pose_as(const std::string& name, DeviceInfo& info) {
  for (int value = 0; value <= static_cast<int>(Architecture::kCpu); ++value) {
    const auto architecture = static_cast<Architecture>(value);
    if (to_string(architecture) != name) continue;
    info.architecture = architecture;
    info.generation = nullptr;
    if (architecture == Architecture::kCpu) return;
    info.vector_lanes = kGpuLanes;
    info.compute_units = kMidRangeComputeUnits;
    return;
  }
}

// From "VENDOR:DEVICE", in hexadecimal.
void pose_as_chip(const std::string& ids, DeviceInfo& info) {
  char* rest = nullptr;
  GpuClues clues{.vendor = static_cast<uint32_t>(std::strtoul(ids.c_str(), &rest, 16))};
  if (*rest == ':') clues.device_id = static_cast<uint32_t>(std::strtoul(rest + 1, nullptr, 16));
  identify_gpu(clues, info);
  info.vector_lanes = kGpuLanes;
  info.identity += " chip=" + ids;
}

}  // namespace

void apply_test_switches(const TestSwitches& switches, DeviceInfo& info) {
  if (const std::string name = switches.get("architecture"); !name.empty()) pose_as(name, info);
  if (const std::string ids = switches.get("chip"); !ids.empty()) pose_as_chip(ids, info);
  if (switches.is_off("float64")) info.has_float64 = false;
  const auto lower = [&]<class T>(const char* name, T& limit) {
    const int64_t wanted = switches.number(name, 0);
    if (wanted > 0 && std::cmp_less(wanted, limit)) limit = static_cast<T>(wanted);
  };
  lower("max_allocation", info.max_allocation_bytes);
  lower("max_bindings", info.max_bindings);
  lower("max_group_size", info.max_group_size);
  lower("max_shared_bytes", info.max_shared_bytes);
  const auto subgroup = static_cast<int>(switches.number("subgroup", 0));
  if (subgroup > 0 && info.api == Api::kInterpreter) {
    info.matrices = {.size = std::min(subgroup, kGpuMatrixSize),
                     .subgroup_size = subgroup,
                     .takes_bfloat16 = true,
                     .takes_int8 = true};
    info.features.subgroup_size = subgroup;
  }
  if (switches.is_on("half") && info.api != Api::kVulkan) info.features.converts_half = true;
  if (switches.is_off("half")) info.features.converts_half = false;
  if (switches.is_on("dot2") && info.api == Api::kInterpreter) info.features.has_dot2 = true;
  if (switches.is_off("dot2")) info.features.has_dot2 = false;
  if (switches.is_off("shuffles")) info.features.subgroup_size = 0;
  if (switches.is_on("avx512") && info.api == Api::kInterpreter) {
    info.vector_lanes = kAvx512Lanes;
    info.max_shared_bytes = kCpuCacheBytes;
  }

  for (const char* name :
       {"architecture", "avx512", "disabled", "dot2", "float64", "half", "max_bindings",
        "max_group_size", "max_shared_bytes", "shuffles", "subgroup"}) {
    const std::string value = switches.get(name);
    if (!value.empty()) info.identity += text(" {}={}", name, value);
  }
}

}  // namespace anygpu
