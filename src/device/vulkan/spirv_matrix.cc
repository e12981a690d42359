#include "device/vulkan/spirv_matrix.h"

#include "device/vulkan/newer_extensions.h"

namespace anygpu::vulkan {
namespace {

using spv::Op;

Op opcode(khr::Opcode number) { return static_cast<Op>(number); }

template <class Enum>
SpirvId constant(SpirvModule& module, Enum value) {
  return module.uint32(static_cast<uint32_t>(value));
}

SpirvId component_type(SpirvModule& module, DType dtype) {
  if (dtype == DType::kInt8) {
    module.require(spv::Capability::Int8);
    return module.intern(Op::OpTypeInt, 0, {8, 1});
  }
  if (dtype != DType::kBFloat16) return module.type(dtype);
  for (const uint32_t capability : {khr::kBfloatTypeCapability, khr::kBfloatMatrixCapability})
    module.require(static_cast<spv::Capability>(capability), khr::kSpirvBfloatExtension);
  return module.intern(Op::OpTypeFloat, 0, {16, khr::kBfloatEncoding});
}

// How a matrix is cut into the device's own. Its value has one id for each, by rows.
struct Parts {
  Parts(int size, int depth, const MatrixPart& part, ir::Op op)
      : use(op == ir::Op::kMatrixLeft    ? khr::Use::kLeft
            : op == ir::Op::kMatrixRight ? khr::Use::kRight
                                         : khr::Use::kSums),
        rows(use == khr::Use::kRight ? part.depth : part.rows),
        columns(use == khr::Use::kLeft ? part.depth : part.columns),
        across((use == khr::Use::kLeft ? depth : size) / columns),
        count((use == khr::Use::kRight ? depth : size) / rows * across) {}

  SpirvId type(SpirvModule& module, DType dtype) const {
    module.require(static_cast<spv::Capability>(khr::kCapability), khr::kSpirvExtension);
    return module.intern(opcode(khr::Opcode::kType), 0,
                         {component_type(module, dtype), constant(module, spv::Scope::Subgroup),
                          module.uint32(rows), module.uint32(columns), constant(module, use)});
  }

  khr::Use use;
  int rows, columns, across, count;
};

}  // namespace

Lanes emit_matrix(SpirvModule& module, SpirvMemory& memory, const ir::Program& program,
                  const SpirvTarget& target, const std::vector<Lanes>& values,
                  const ir::Instruction& i) {
  const bool has_bytes = !is_float(i.type);
  const MatrixPart& native = has_bytes ? target.int8_matrix_part : target.matrix_part;
  const int depth = program.matrices.size * (has_bytes ? 2 : 1);
  const Parts parts(program.matrices.size, depth, native, i.op);
  const SpirvId type = parts.type(module, i.type);
  Lanes results;
  for (int part = 0; part < parts.count; ++part) {
    const int down = part / parts.across, along = part % parts.across;
    const auto read = [&](ir::Id sums) {
      return module.value(Op::OpLoad, type, {values[sums][part]});
    };
    if (i.op == ir::Op::kMatrixSums) {
      results.push_back(module.variable(spv::StorageClass::Function, type));
      const SpirvId zero =
          module.intern(Op::OpConstantComposite, type, {module.constant(i.type, 0)});
      module.statement(Op::OpStore, {results.back(), zero});
      continue;
    }
    if (i.op == ir::Op::kMatrixAdd) {
      const int steps = depth / native.depth;
      SpirvId sums = read(i.a);
      for (int k = 0; k < steps; ++k) {
        const SpirvId left = values[i.b][down * steps + k];
        const SpirvId right = values[i.c][k * parts.across + along];
        Words operands{left, right, sums};
        if (has_bytes) operands.push_back(khr::kAllSigned);
        sums = module.value(opcode(khr::Opcode::kMulAdd), type, operands);
      }
      module.statement(Op::OpStore, {values[i.a][part], sums});
      continue;
    }

    const bool stores = i.op == ir::Op::kMatrixStore;
    const bool lines_are_rows = stores || program.code[i.c].immediate != 0;
    const auto pitch = static_cast<int>(program.code[i.b].immediate);
    int line = down * parts.rows, element = along * parts.columns;
    if (!lines_are_rows) std::swap(line, element);
    // The stride counts what the pointer points to: vectors of `alignment` words.
    Words operands =
        words(memory.matrix_pointer(i, line * pitch + element * size_of(i.type) / 4),
              constant(module, lines_are_rows ? khr::Layout::kRowMajor : khr::Layout::kColumnMajor),
              module.uint32(pitch / i.alignment), spv::MemoryAccessMask::NonPrivatePointer);
    if (stores) {
      operands.insert(1, read(i.c));
      module.statement(opcode(khr::Opcode::kStore), operands);
    } else {
      results.push_back(module.value(opcode(khr::Opcode::kLoad), type, operands));
    }
  }
  return results;
}

}  // namespace anygpu::vulkan
