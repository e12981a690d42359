// Compares a cluster's results with those of its ops, run one by one and unfused.
//
// A cluster may reorder sums, and no fixed tolerance suits what a whole step makes of that: a
// gradient that cancels to zero is nothing but rounding. So each tensor's bound comes from how far
// the unfused form itself moves when its inputs are off by the accuracy of one kernel.
#pragma once

#include "tensorflow/cluster/graph_file.h"

namespace anygpu::replay {

// Both are those of the worst tensor, and zero where the results are equal.
struct Agreement {
  // The largest difference, over the largest magnitude in that tensor.
  double error = 0;
  // The largest difference, over that tensor's bound.
  double share_of_bound = 0;
};

Agreement compare_with_unfused(Engine& fused, Engine& unfused, const tf::GraphFile& file);

}  // namespace anygpu::replay
