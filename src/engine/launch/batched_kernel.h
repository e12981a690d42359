// One launch for several runs of a program, its parts. Each has its own range of workgroups, its
// own bindings and its own arguments. The code is there once, and only an access to a tensor
// branches on the part. So a program needs one more pipeline, whatever the sizes and the count.
#pragma once

#include <span>

#include "engine/launch/codegen.h"

namespace anygpu {

struct BatchShape {
  // Of each part: as in Fusion::bindings() and Fusion::words().
  int bindings;
  int words;
  // How many parts the program has room for.
  int slots;
};

// As many slots as the device has the bindings and arguments for. It may be just one.
BatchShape batch_shape(const Fusion& fusion, const GeneratedKernel& kernel,
                       const DeviceInfo& device);

// The parts have one program. A launch gives the bindings of each slot in turn, and likewise the
// words. A slot without a part has no workgroups, and may be given those of any other.
GeneratedKernel batched_kernel(std::span<const GeneratedKernel* const> parts,
                               const BatchShape& shape);

}  // namespace anygpu
