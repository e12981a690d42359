// Exchanges between the threads of a subgroup, which take no shared memory and no barrier. In a
// kernel that has one, the workgroup must be whole subgroups, and each has consecutive local ids.
#pragma once

#include "ir/value.h"

namespace anygpu::ir {

// A power of two. It is 1 on a device without shuffles, and in an expression.
int subgroup_size();

// The `x` of the thread with this local id, which must be in the same subgroup. Every thread of the
// workgroup must reach the call.
Value shuffle(Value x, Value thread);
// The same, from the thread whose local id differs in the bits of `mask`.
Value shuffle_xor(Value x, int mask);

}  // namespace anygpu::ir
