// Horizontal fusion: brings small, independent kernels that compute alike next to each other, so
// that they can share a launch. Each keeps its own code and workgroups, and so its bits.
#pragma once

#include "device/info.h"
#include "engine/plan/fusion.h"

namespace anygpu {

// Positions of kernels.
using Batch = NodeList;

// The kernels are given in an order in which they can run, and so are the batches. Each kernel is
// in one of them. Only small ones move, and not where that would hold much memory.
std::vector<Batch> batch_kernels(const Dataflow& flow, const std::vector<NodeList>& groups,
                                 const std::vector<Fusion>& fusions, const DeviceInfo& device);

// How many kernels like this one the device has the bindings for.
int most_in_a_launch(const Fusion& fusion, const DeviceInfo& device);

}  // namespace anygpu
