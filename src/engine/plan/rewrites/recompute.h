// Has kernels compute a cheap value again instead of loading it, where that moves fewer bytes: a
// cast, x - mean, or the parts of GELU that its gradient needs. The bits stay the same.
#pragma once

#include "engine/plan/grouping.h"

namespace anygpu {

// For temporaries of more than so many elements. Rewrites the graph, in the order of the groups.
void recompute_cheap_values(Graph& graph, Dataflow& flow, const DeviceInfo& device,
                            int64_t elements, Grouping& grouping);

}  // namespace anygpu
