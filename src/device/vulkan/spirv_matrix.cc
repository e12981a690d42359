#include "device/vulkan/spirv_matrix.h"

#include "device/vulkan/khr_cooperative_matrix.h"

namespace anygpu::vulkan {
namespace {

using spv::Op;

Op opcode(khr::Opcode number) { return static_cast<Op>(number); }

template <class Enum>
SpirvId constant(SpirvModule& module, Enum value) {
  return module.uint32(static_cast<uint32_t>(value));
}

SpirvId component_type(SpirvModule& module, DType dtype) {
  if (dtype != DType::kBFloat16) return module.type(dtype);
  for (const uint32_t capability : {khr::kBfloatTypeCapability, khr::kBfloatMatrixCapability})
    module.require(static_cast<spv::Capability>(capability), khr::kSpirvBfloatExtension);
  return module.intern(Op::OpTypeFloat, 0, {16, khr::kBfloatEncoding});
}

SpirvId matrix_type(SpirvModule& module, const ir::Program& program, const ir::Instruction& i) {
  module.require(static_cast<spv::Capability>(khr::kCapability), khr::kSpirvExtension);
  khr::Use use = khr::Use::kSums;
  if (i.op == ir::Op::kMatrixLeft) use = khr::Use::kLeft;
  if (i.op == ir::Op::kMatrixRight) use = khr::Use::kRight;
  const SpirvId size = module.uint32(program.matrices.size);
  return module.intern(opcode(khr::Opcode::kType), 0,
                       {component_type(module, i.type), constant(module, spv::Scope::Subgroup),
                        size, size, constant(module, use)});
}

}  // namespace

Lanes emit_matrix(SpirvModule& module, SpirvMemory& memory, const ir::Program& program,
                  const std::vector<Lanes>& values, const ir::Instruction& i) {
  const SpirvId type = matrix_type(module, program, i);
  const auto read = [&](ir::Id sums) { return module.value(Op::OpLoad, type, values[sums]); };
  if (i.op == ir::Op::kMatrixSums) {
    const SpirvId sums = module.variable(spv::StorageClass::Function, type);
    const SpirvId zero = module.intern(Op::OpConstantComposite, type, {module.constant(i.type, 0)});
    module.statement(Op::OpStore, {sums, zero});
    return {sums};
  }
  if (i.op == ir::Op::kMatrixAdd) {
    const SpirvId sums = module.value(opcode(khr::Opcode::kMulAdd), type,
                                      {values[i.b][0], values[i.c][0], read(i.a)});
    module.statement(Op::OpStore, {values[i.a][0], sums});
    return {};
  }

  const bool stores = i.op == ir::Op::kMatrixStore;
  const bool lines_are_rows = stores || program.code[i.c].immediate != 0;
  // The stride counts what the pointer points to: vectors of `alignment` words.
  Words operands =
      words(memory.matrix_pointer(i),
            constant(module, lines_are_rows ? khr::Layout::kRowMajor : khr::Layout::kColumnMajor),
            module.uint32(program.code[i.b].immediate / i.alignment),
            spv::MemoryAccessMask::NonPrivatePointer);
  if (!stores) return {module.value(opcode(khr::Opcode::kLoad), type, operands)};
  operands.insert(1, read(i.c));
  module.statement(opcode(khr::Opcode::kStore), operands);
  return {};
}

}  // namespace anygpu::vulkan
