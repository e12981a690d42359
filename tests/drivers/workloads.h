// The work whose kernels scripts/test-drivers compiles. Inputs are unset, since nothing runs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/engine.h"

namespace anygpu::testing {

struct Workload {
  std::string name;
  // Leaves the engine idle.
  std::function<void(Engine&)> run;
};

// One large matmul, and the three passes of one convolution.
std::vector<Workload> single_ops();
// A training step of a CNN and of a transformer, in float32 and in mixed float16.
std::vector<Workload> training_steps();
// The kernels that only op clusters or particular ops use, at the sizes of real models.
std::vector<Workload> fast_paths(const DeviceInfo& device);
// Every tile size that the device may choose, with vector loads and without.
std::vector<Workload> every_tile_size(const DeviceInfo& device);

}  // namespace anygpu::testing
