#include "engine/launch/batched_kernel.h"

#include "engine/plan/horizontal.h"

namespace anygpu {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Op;

// Every thread selects its own among all the arguments.
constexpr int kMostArgumentWords = 192;
// Each slot has a copy of each access to a tensor.
constexpr int kMostAccesses = 192;

bool accesses_tensor(const Instruction& i, const ir::Program& program) {
  return (i.op == Op::kLoad || i.op == Op::kStore) &&
         program.arrays[i.immediate].space == ir::Space::kGlobal;
}

// The arguments are the words of all slots, then their sizes, then the first workgroup of each.
class Batcher {
 public:
  Batcher(const ir::Program& part, const BatchShape& shape)
      : part_(part), shape_(shape), ids_(part.code.size()) {
    builder_.features().subgroup_size = part.subgroup_size;
    const std::vector<uint32_t> unknown(static_cast<size_t>(part.argument_count + 1) * shape.slots);
    builder_.add_argument_words(unknown.data(), static_cast<int>(unknown.size()));
    for (const ir::ArrayInfo& array : part.arrays) {
      std::vector<int>& by_slot = arrays_.emplace_back();
      const int copies = array.space == ir::Space::kGlobal ? shape.slots : 1;
      for (int slot = 0; slot < copies; ++slot) {
        const int place = array.binding_or_length + slot * shape.bindings;
        by_slot.push_back(
            ir::Builder::id(builder_.add_array({array.space, array.element, false, false, place})));
      }
    }
    for (int slot = 0; slot < shape.slots; ++slot)
      has_reached_.push_back(ir::group_id() >= first_group(slot));
  }

  ir::Program build() {
    for (Id id = 0; id < ids_.size(); ++id) ids_[id] = ir::Builder::id(copy(part_.code[id]));
    return builder_.finish(part_.name, part_.group_size).program;
  }

 private:
  Value word(int position, DType type) {
    return builder_.emit(
        {.op = Op::kArgument, .type = type, .immediate = static_cast<uint64_t>(position)});
  }

  Value first_group(int slot) {
    return word(part_.argument_count * shape_.slots + slot, DType::kInt32);
  }

  Value argument(int slot, const Instruction& i) {
    const int position = static_cast<int>(i.immediate), words = shape_.words;
    if (position < words) return word(slot * words + position, i.type);
    const int sizes = part_.argument_count - words;
    return word(shape_.slots * words + slot * sizes + position - words, i.type);
  }

  Value of_this_slot(FunctionRef<Value(int slot)> value_of) const {
    Value value = value_of(0);
    for (int slot = 1; slot < shape_.slots; ++slot)
      value = select(has_reached_[slot], value_of(slot), value);
    return value;
  }

  // All threads of a workgroup take the same branches.
  void in_this_slot(int first, int end, FunctionRef<void(int slot)> body) const {
    if (end - first == 1) return body(first);
    const int middle = (first + end) / 2;
    ir::when(
        has_reached_[middle], [&] { in_this_slot(middle, end, body); },
        [&] { in_this_slot(first, middle, body); });
  }

  Value access_tensor(const Instruction& i) {
    const auto access = [&](int slot) {
      Instruction own = i;
      own.immediate = arrays_[i.immediate][slot];
      return builder_.emit(own);
    };
    if (i.op == Op::kStore) {
      in_this_slot(0, shape_.slots, [&](int slot) { access(slot); });
      return {};
    }
    const ir::Variable loaded(builder_.constant_bits(i.type, i.lanes, 0));
    in_this_slot(0, shape_.slots, [&](int slot) { loaded.set(access(slot)); });
    return loaded.get();
  }

  Value copy(Instruction i) {
    for (Id* operand : {&i.a, &i.b, &i.c}) {
      if (*operand != ir::kNone) *operand = ids_[*operand];
    }
    if (i.op == Op::kArgument) return of_this_slot([&](int slot) { return argument(slot, i); });
    if (i.op == Op::kGroupId)
      return ir::group_id() - of_this_slot([&](int slot) { return first_group(slot); });
    if (accesses_tensor(i, part_)) return access_tensor(i);
    if (reads_array(i.op) || writes_array(i.op)) i.immediate = arrays_[i.immediate][0];
    if (i.op == Op::kEndLoop || i.op == Op::kElse || i.op == Op::kEndIf) builder_.close_scope();
    if (i.op == Op::kLoop || i.op == Op::kIf || i.op == Op::kElse) builder_.open_scope();
    return builder_.emit(i);
  }

  const ir::Program& part_;
  BatchShape shape_;
  ir::Builder builder_;
  // By the part's instruction, and by its array and the slot.
  std::vector<Id> ids_;
  std::vector<std::vector<int>> arrays_;
  // Whether this workgroup belongs to that slot or a later one.
  Values has_reached_;
};

}  // namespace

BatchShape batch_shape(const Fusion& fusion, const GeneratedKernel& kernel,
                       const DeviceInfo& device) {
  const ir::Program& program = kernel.program;
  const auto accesses = static_cast<int>(std::ranges::count_if(
      program.code, [&](const Instruction& i) { return accesses_tensor(i, program); }));
  const int words = std::min(device.max_argument_words, kMostArgumentWords);
  const int slots = std::min({most_in_a_launch(fusion, device),
                              words / (program.argument_count + 1), kMostAccesses / accesses});
  return {fusion.bindings().size(), fusion.words().size(), std::max(slots, 1)};
}

GeneratedKernel batched_kernel(std::span<const GeneratedKernel* const> parts,
                               const BatchShape& shape) {
  GeneratedKernel batch{Batcher(parts[0]->program, shape).build()};
  std::vector<uint32_t> first_groups;
  for (size_t slot = 0; slot < shape.slots; ++slot) {
    const GeneratedKernel& part = *parts[slot < parts.size() ? slot : 0];
    batch.sizes.insert(batch.sizes.end(), part.sizes.begin(), part.sizes.end());
    first_groups.push_back(static_cast<uint32_t>(batch.groups));
    if (slot < parts.size()) batch.groups += part.groups;
  }
  batch.sizes.insert(batch.sizes.end(), first_groups.begin(), first_groups.end());
  return batch;
}

}  // namespace anygpu
