// Batch norm's variance in one pass. The sums of x - m and of its square down the columns have to
// wait for m, the mean. They become sums around one of x's own values, which are moved to m
// afterwards. That is as accurate where the mean is large, but rounds differently.
#pragma once

#include "device/info.h"
#include "engine/plan/dataflow.h"

namespace anygpu {

// Leaves reductions of up to so many elements as they are.
void sum_deviations_in_one_pass(Graph& graph, Dataflow& flow, const DeviceInfo& device,
                                int64_t elements);

}  // namespace anygpu
