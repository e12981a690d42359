// What a device is and can do: all that generators may base their choices on.
#pragma once

#include <cstdint>
#include <string>

#include "ir/program.h"

namespace anygpu {

enum class Api { kVulkan, kOpenCl, kInterpreter };
enum class DeviceKind { kDiscrete, kIntegrated, kSoftware };

// A family of generations. The test switch `architecture` overrides it.
enum class Architecture { kGcn, kRdna, kNvidia, kIntel, kOtherGpu, kCpu };

struct GpuGeneration;

struct DeviceInfo {
  std::string name;
  std::string driver;  // Its name and version.
  // Changes whenever compiled kernels or tuning might: API, device, driver version, test switches.
  std::string identity;
  Api api = Api::kInterpreter;
  DeviceKind kind = DeviceKind::kSoftware;
  Architecture architecture = Architecture::kOtherGpu;
  // Null if the table of generations.h does not know the chip. Read it with generation_of().
  const GpuGeneration* generation = nullptr;

  int compute_units = 1;  // From that table where the driver does not say.
  int subgroup_size = 1;
  // How many 32-bit elements a thread should handle at once: 4 on a GPU, more on a CPU.
  int vector_lanes = 4;
  int max_group_size = 128;
  int64_t max_shared_bytes = 16384;
  int max_bindings = 4;
  // Fewer than those, where a large tensor takes several descriptors.
  int max_fused_bindings = 64;
  int max_argument_words = 128;

  uint64_t memory_bytes = 0;
  // The largest buffer that can be allocated and that a kernel can reach all of.
  uint64_t max_allocation_bytes = 0;
  bool has_float64 = false;
  ir::Features features;
  // For 16-bit products with float32 sums. None where they would be slower than plain arithmetic.
  ir::MatrixShape matrices;
  // A driver with no hardware behind it, which compiles kernels and runs nothing.
  bool compiles_only = false;
};

// "Vulkan", "discrete", "rdna"
std::string to_string(Api api);
std::string to_string(DeviceKind kind);
std::string to_string(Architecture architecture);

}  // namespace anygpu
