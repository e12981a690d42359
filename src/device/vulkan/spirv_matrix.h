// The part of the SPIR-V emitter for cooperative matrices.
#pragma once

#include "device/vulkan/spirv_memory.h"

namespace anygpu::vulkan {

// `values` holds the emitter's results so far, by instruction.
Lanes emit_matrix(SpirvModule& module, SpirvMemory& memory, const ir::Program& program,
                  const SpirvTarget& target, const std::vector<Lanes>& values,
                  const ir::Instruction& instruction);

}  // namespace anygpu::vulkan
