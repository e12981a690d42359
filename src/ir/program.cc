#include "ir/program.h"

namespace anygpu::ir {

bool Program::uses(DType type) const {
  return std::any_of(code.begin(), code.end(), [&](const auto& i) { return i.type == type; });
}

bool Program::uses(Op op) const {
  return std::any_of(code.begin(), code.end(), [&](const auto& i) { return i.op == op; });
}

bool Program::writes_binding(int binding) const {
  return std::any_of(arrays.begin(), arrays.end(), [&](const ArrayInfo& array) {
    return array.space == Space::kGlobal && array.binding_or_length == binding && array.written;
  });
}

int64_t Program::shared_bytes() const {
  int64_t bytes = 0;
  for (const ArrayInfo& array : arrays) {
    if (array.space != Space::kShared) continue;
    bytes += int64_t{array.binding_or_length} * size_of(array.element);
  }
  return bytes;
}

Hash Program::digest() const {
  return hash_of(group_size, binding_count, argument_count, matrices, subgroup_size, arrays,
                 hash_bytes(code.data(), code.size() * sizeof(Instruction)));
}

}  // namespace anygpu::ir
