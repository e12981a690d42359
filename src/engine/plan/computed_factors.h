// Moves the elementwise nodes that make an operand of a matrix-vector product into its loop. So
// quantized weights are unpacked and scaled in registers, whichever ops a library uses for that.
#pragma once

#include "engine/plan/dataflow.h"

namespace anygpu {

// Changes no result. Inlining must not follow it, since expressions have strides built in.
void compute_factors_in_loops(Dataflow& flow, const DeviceInfo& device);

}  // namespace anygpu
