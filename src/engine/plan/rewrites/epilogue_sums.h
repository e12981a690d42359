// Prepares reductions down the columns of a matmul's or convolution's result, such as those of
// batch norm and of a bias gradient, to be made in its epilogue. That changes the order of a sum.
#pragma once

#include "device/info.h"
#include "engine/plan/dataflow.h"

namespace anygpu {

// Gives each such reduction of more than so many elements a piece for each of the generator's, and
// sets Node::suits_epilogue. Grouping may then merge the two. If it cannot, each runs on its own.
void cut_sums_for_epilogues(Graph& graph, Dataflow& flow, const DeviceInfo& device,
                            int64_t elements);

}  // namespace anygpu
