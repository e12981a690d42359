#include "device/vulkan/spirv_memory.h"

#include <bit>

namespace anygpu::vulkan {
namespace {

using spv::Decoration;
using spv::Op;
using spv::StorageClass;

constexpr DType kWord = DType::kUInt32;
constexpr DType kIndex = DType::kInt32;
constexpr DType kWideIndex = DType::kInt64;
constexpr int kWordBytes = 4;
constexpr int kWidestBytes = 16;
// How many additions deep to look for the constant part of an index.
constexpr int kConstantSearchDepth = 4;

bool is_access(const ir::Instruction& instruction) {
  return ir::reads_array(instruction.op) || ir::writes_array(instruction.op);
}

int exponent(int64_t power_of_two) { return std::countr_zero(static_cast<uint64_t>(power_of_two)); }

// The pointer, and the scope and semantics of an atomic that orders nothing else.
Words relaxed(SpirvModule& module, SpirvId pointer) {
  return {pointer, module.uint32(static_cast<uint32_t>(spv::Scope::Device)), module.uint32(0)};
}

Words joined(Words first, const Words& rest) {
  first.append(rest);
  return first;
}

}  // namespace

SpirvMemory::SpirvMemory(SpirvModule& module, const ir::Program& program, const SpirvTarget& target,
                         const Addressing& addressing, const std::vector<Lanes>& values,
                         SpirvHalves& halves)
    : module_(module),
      program_(program),
      target_(target),
      addressing_(addressing),
      values_(values),
      halves_(halves),
      bindings_(program.binding_count),
      locals_(program.arrays.size()) {
  declare_parameters();
  declare_locals();
  int descriptor = 0;
  for (int number = 0; number < program.binding_count; ++number) {
    Binding& binding = bindings_[number];
    binding.written = program.writes_binding(number);
    binding.first_descriptor = descriptor;
    descriptor += addressing.descriptors[number];
    if (addressing.by_address)
      binding.address = address_parameter(Addressing::address_word(number));
  }
  if (!program.matrices.exists()) {
    find_coherent_bindings();
    return;
  }
  // Matrices need Vulkan's memory model, in which a barrier orders only the accesses that ask.
  module_.require(spv::Capability::VulkanMemoryModel, "SPV_KHR_vulkan_memory_model");
  module_.require(spv::Capability::VulkanMemoryModelDeviceScope);
}

void SpirvMemory::declare_parameters() {
  const int count = parameter_count(program_, target_, addressing_);
  const int pushed = std::min(count, target_.push_words);
  const SpirvId pushed_words = module_.array_type(module_.type(kWord), pushed, kWordBytes);
  pushed_ = module_.variable(StorageClass::PushConstant, module_.block_type(pushed_words));
  if (count == pushed) return;
  const SpirvId rows = module_.array_type(
      module_.type(kWord, kUniformRowWords),
      static_cast<int>(ceil_div(count - pushed, kUniformRowWords)), kUniformRowWords * kWordBytes);
  overflow_ = module_.descriptor(StorageClass::Uniform, module_.block_type(rows),
                                 addressing_.descriptor_count());
}

SpirvId SpirvMemory::parameter(int word) {
  const int beyond = word - target_.push_words;
  const Words path =
      beyond < 0 ? Words{pushed_, module_.int32(0), module_.int32(word)}
                 : Words{overflow_, module_.int32(0), module_.int32(beyond / kUniformRowWords),
                         module_.int32(beyond % kUniformRowWords)};
  const SpirvId type = module_.pointer_type(
      beyond < 0 ? StorageClass::PushConstant : StorageClass::Uniform, module_.type(kWord));
  return module_.value(Op::OpLoad, kWord, {module_.value(Op::OpAccessChain, type, path)});
}

SpirvId SpirvMemory::address_parameter(int word) {
  const SpirvId halves = module_.value(Op::OpCompositeConstruct, module_.type(kWord, 2),
                                       {parameter(word), parameter(word + 1)});
  return module_.value(Op::OpBitcast, DType::kUInt64, {halves});
}

SpirvId SpirvMemory::physical_pointer_type(SpirvId pointee) {
  module_.require(spv::Capability::PhysicalStorageBufferAddresses,
                  "SPV_KHR_physical_storage_buffer");
  return module_.pointer_type(StorageClass::PhysicalStorageBuffer, pointee);
}

void SpirvMemory::raise_flag(int word) {
  const SpirvId flag = module_.value(
      Op::OpConvertUToPtr, physical_pointer_type(module_.type(kWord)), {address_parameter(word)});
  module_.statement(Op::OpStore,
                    words(flag, module_.uint32(1), spv::MemoryAccessMask::Aligned, kWordBytes));
}

// Shared memory has no aliased views, so an array has the type of its widest access, and narrower
// ones reach components.
void SpirvMemory::declare_locals() {
  for (const ir::Instruction& access : program_.code) {
    if (!is_access(access) || array_of(access).space != ir::Space::kShared) continue;
    int& width = locals_[access.immediate].width;
    width = std::max(
        width, std::min<int>(access.alignment, kWidestBytes / size_of(array_of(access).element)));
  }
  for (size_t id = 0; id < locals_.size(); ++id) {
    const ir::ArrayInfo& array = program_.arrays[id];
    if (array.space == ir::Space::kGlobal || !(array.read || array.written)) continue;
    const int width = locals_[id].width;
    const int length = std::max(1, static_cast<int>(ceil_div(array.binding_or_length, width)));
    locals_[id].variable = module_.variable(
        array.space == ir::Space::kShared ? StorageClass::Workgroup : StorageClass::Function,
        module_.array_type(module_.type(array.element, width), length));
  }
}

// Coherence costs cache hits, so it goes only to written bindings that are accessed before some
// barrier. What follows a barrier in the same loop also precedes it.
void SpirvMemory::find_coherent_bindings() {
  size_t end = 0;
  int depth = 0;
  bool pending = false;
  for (size_t id = 0; id < program_.code.size(); ++id) {
    const ir::Op op = program_.code[id].op;
    depth += static_cast<int>(op == ir::Op::kLoop) - static_cast<int>(op == ir::Op::kEndLoop);
    pending = pending || op == ir::Op::kBarrier;
    if (pending && depth == 0) {
      end = id;
      pending = false;
    }
  }
  for (size_t id = 0; id < end; ++id) {
    const ir::Instruction& access = program_.code[id];
    if (!is_access(access) || array_of(access).space != ir::Space::kGlobal) continue;
    Binding& binding = bindings_[array_of(access).binding_or_length];
    binding.coherent = binding.written;
  }
}

void SpirvMemory::barrier() {
  using Semantics = spv::MemorySemanticsMask;
  Semantics semantics = Semantics::AcquireRelease | Semantics::WorkgroupMemory;
  if (program_.matrices.exists()) {
    semantics = semantics | Semantics::MakeAvailable | Semantics::MakeVisible;
  }
  for (const Binding& binding : bindings_) {
    if (binding.coherent) semantics = semantics | Semantics::UniformMemory;
  }
  const SpirvId group = module_.uint32(static_cast<uint32_t>(spv::Scope::Workgroup));
  module_.statement(Op::OpControlBarrier,
                    {group, group, module_.uint32(static_cast<uint32_t>(semantics))});
}

const ir::ArrayInfo& SpirvMemory::array_of(const ir::Instruction& access) const {
  return program_.arrays[access.immediate];
}

SpirvMemory::Unit SpirvMemory::unit_of(const ir::Instruction& access) const {
  const ir::ArrayInfo& array = array_of(access);
  if (array.space != ir::Space::kGlobal) {
    const int width = locals_[access.immediate].width;
    return {array.element, access.alignment >= width ? width : 1};
  }
  const int size = size_of(array.element);
  const int aligned_bytes = std::min(access.alignment * size, kWidestBytes);
  if (size >= kWordBytes) return {array.element, aligned_bytes / size};
  if (aligned_bytes >= kWordBytes) return {kWord, aligned_bytes / kWordBytes};
  const bool native = size == 1 ? target_.storage8 : target_.storage16;
  return {native ? array.element : kWord, 1};
}

int SpirvMemory::lanes_per_unit(const ir::Instruction& access, Unit unit) const {
  return unit.bytes() / size_of(array_of(access).element);
}

bool SpirvMemory::is_partial(const ir::Instruction& access, Unit unit) const {
  return lanes_per_unit(access, unit) > access.alignment;
}

SpirvMemory::Term SpirvMemory::constant(int64_t value) {
  return {module_.int32(static_cast<int32_t>(value))};
}

// Computes it as soon as its operands are known: not every driver moves it out of a loop.
SpirvMemory::Term SpirvMemory::hoisted(Op op, Term a, Term b) {
  const Term zero = constant(0);
  if (b.id == zero.id) return op == Op::OpBitwiseAnd ? zero : a;
  if (a.id == zero.id) return op == Op::OpIAdd ? b : zero;
  const ir::Id home = std::max(a.home, b.home);
  SpirvId& result = hoisted_[{op, a.id, b.id, home}];
  if (result == 0) {
    const int present = module_.select_piece(piece_of(home));
    result = module_.value(op, kIndex, {a.id, b.id});
    module_.select_piece(present);
  }
  return {result, home};
}

// Takes only small positive constants, so that the base of a valid index cannot have wrapped.
SpirvMemory::Sum SpirvMemory::split_constant(ir::Id index, int depth) {
  const ir::Instruction& instruction = program_.code[index];
  if (instruction.op == ir::Op::kConstant && instruction.immediate <= UINT16_MAX) {
    return {constant(0), static_cast<int64_t>(instruction.immediate)};
  }
  const Sum whole{{values_[index][0], index}};
  if (instruction.op != ir::Op::kAdd || depth == 0) return whole;
  const Sum a = split_constant(instruction.a, depth - 1);
  const Sum b = split_constant(instruction.b, depth - 1);
  if (a.offset + b.offset == 0) return whole;
  return {hoisted(Op::OpIAdd, a.base, b.base), a.offset + b.offset};
}

// Drivers fold a constant into an instruction's offset field, but not from inside a division.
SpirvMemory::Place SpirvMemory::place(const ir::Instruction& access, int lane, int divisor) {
  if (program_.code[access.a].type == kWideIndex) return wide_place(access, lane, divisor);
  const Sum index = split_constant(access.a, kConstantSearchDepth);
  const int64_t offset = index.offset + lane;
  const Term rest = hoisted(Op::OpIAdd, index.base, constant(offset % divisor));
  const Term quotient = hoisted(Op::OpShiftRightArithmetic, rest, constant(exponent(divisor)));
  const Term remainder = access.alignment >= divisor
                             ? constant(lane % divisor)
                             : hoisted(Op::OpBitwiseAnd, rest, constant(divisor - 1));
  if (offset < divisor) return {quotient.id, remainder.id};
  return {module_.value(Op::OpIAdd, kIndex, {quotient.id, constant(offset / divisor).id}),
          remainder.id};
}

SpirvMemory::Place SpirvMemory::wide_place(const ir::Instruction& access, int lane, int divisor) {
  const SpirvId index = module_.value(Op::OpIAdd, kWideIndex,
                                      {values_[access.a][0], module_.constant(kWideIndex, lane)});
  const SpirvId low = module_.value(Op::OpSConvert, kIndex, {index});
  return {
      module_.value(Op::OpShiftRightLogical, kWideIndex, {index, constant(exponent(divisor)).id}),
      module_.value(Op::OpBitwiseAnd, kIndex, {low, constant(divisor - 1).id}), kWideIndex};
}

SpirvId SpirvMemory::local_pointer(const ir::Instruction& access, Unit unit, int lane) {
  const Local& local = locals_[access.immediate];
  const Place index = place(access, lane, local.width);
  Words path{local.variable, index.quotient};
  if (unit.width < local.width) path.push_back(index.remainder);
  const bool shared = array_of(access).space == ir::Space::kShared;
  return module_.value(
      Op::OpAccessChain,
      module_.pointer_type(shared ? StorageClass::Workgroup : StorageClass::Function,
                           module_.type(unit.element, unit.width)),
      path);
}

SpirvId SpirvMemory::matrix_pointer(const ir::Instruction& access, int offset) {
  return local_pointer(access, unit_of(access), offset);
}

// Different bindings never overlap if either is written, so only the views of one can alias.
void SpirvMemory::decorate_aliasing(SpirvId variable, int binding) {
  const ir::Instruction* first = nullptr;
  bool aliased = false;
  for (const ir::Instruction& access : program_.code) {
    if (!bindings_[binding].written) break;
    if (!is_access(access) || array_of(access).space != ir::Space::kGlobal) continue;
    if (array_of(access).binding_or_length != binding) continue;
    if (first == nullptr) first = &access;
    const Unit a = unit_of(*first), b = unit_of(access);
    aliased = aliased || a.element != b.element || a.width != b.width;
  }
  module_.decorate(variable, words(aliased ? Decoration::Aliased : Decoration::Restrict));
}

SpirvId SpirvMemory::view(int binding, int window, Unit unit) {
  SpirvId& view = views_[{binding, window, unit.element, unit.width}];
  if (view != 0) return view;
  SmallVector<Decoration> qualifiers;
  if (!bindings_[binding].written) qualifiers.push_back(Decoration::NonWritable);
  if (bindings_[binding].coherent) qualifiers.push_back(Decoration::Coherent);
  const SpirvId type = module_.type(unit.element, unit.width);
  if (addressing_.by_address) {
    return view = physical_pointer_type(module_.block_type(type, qualifiers));
  }
  const SpirvId block = module_.block_type(module_.array_type(type, 0, unit.bytes()), qualifiers);
  view = module_.descriptor(StorageClass::StorageBuffer, block,
                            bindings_[binding].first_descriptor + window);
  decorate_aliasing(view, binding);
  return view;
}

SpirvId SpirvMemory::use_global(int binding, Unit unit, const Place& place, bool loads, Use use) {
  if (!addressing_.by_address) return use_windows(binding, unit, place, loads, use);
  // In 64 bits, since drivers may scale an array index in 32.
  constexpr DType kAddress = DType::kUInt64;
  const SpirvId index = module_.value(place.type == kIndex ? Op::OpUConvert : Op::OpBitcast,
                                      kAddress, {place.quotient});
  const SpirvId offset = module_.value(Op::OpShiftLeftLogical, kAddress,
                                       {index, module_.uint32(exponent(unit.bytes()))});
  const SpirvId address = module_.value(Op::OpIAdd, kAddress, {bindings_[binding].address, offset});
  const SpirvId block = module_.value(Op::OpConvertUToPtr, view(binding, 0, unit), {address});
  const SpirvId type = physical_pointer_type(module_.type(unit.element, unit.width));
  return use(module_.value(Op::OpAccessChain, type, {block, module_.int32(0)}),
             words(spv::MemoryAccessMask::Aligned, unit.bytes()));
}

// Threads may differ in their window, which an array of descriptors would not allow: hence a
// switch.
SpirvId SpirvMemory::use_windows(int binding, Unit unit, const Place& place, bool loads, Use use) {
  const SpirvId type = module_.type(unit.element, unit.width);
  const auto use_window = [&](int window, SpirvId position) {
    return use(
        module_.value(Op::OpAccessChain, module_.pointer_type(StorageClass::StorageBuffer, type),
                      {view(binding, window, unit), module_.int32(0), position}),
        {});
  };
  // A descriptor covers at most 2 GiB, so a position within one fits.
  const auto narrow = [&](SpirvId x) {
    return place.type == kIndex ? x : module_.value(Op::OpSConvert, kIndex, {x});
  };
  const SpirvId index = narrow(place.quotient);
  const int count = addressing_.descriptors[binding];
  if (count == 1) return use_window(0, index);

  const auto per_window = static_cast<int64_t>(target_.window_bytes / unit.bytes());
  const SpirvId position =
      module_.value(Op::OpBitwiseAnd, kIndex, {index, constant(per_window - 1).id});
  const SpirvId merge = module_.new_id();
  Words cases{narrow(module_.value(Op::OpShiftRightLogical, place.type,
                                   {place.quotient, constant(exponent(per_window)).id}))};
  Words blocks, results;
  for (int window = 0; window < count; ++window) {
    blocks.push_back(module_.new_id());
    if (window > 0) cases.push_back(window);  // The first is the default.
    cases.push_back(blocks.back());
  }
  module_.statement(Op::OpSelectionMerge, words(merge, spv::SelectionControlMask::MaskNone));
  module_.statement(Op::OpSwitch, cases);
  for (int window = 0; window < count; ++window) {
    module_.label(blocks[window]);
    results.append({use_window(window, position), blocks[window]});
    module_.branch(merge);
  }
  module_.label(merge);
  return loads ? module_.value(Op::OpPhi, module_.type(compute_type(unit.element), unit.width),
                               results)
               : 0;
}

SpirvId SpirvMemory::use_unit(const ir::Instruction& access, Unit unit, int lane, Use use) {
  const ir::ArrayInfo& array = array_of(access);
  if (array.space != ir::Space::kGlobal) {
    const bool asks = array.space == ir::Space::kShared && program_.matrices.exists();
    return use(local_pointer(access, unit, lane),
               asks ? words(spv::MemoryAccessMask::NonPrivatePointer) : Words());
  }
  const Place index = place(access, lane, lanes_per_unit(access, unit));
  return use_global(array.binding_or_length, unit, index, access.op == ir::Op::kLoad, use);
}

SpirvId SpirvMemory::bit_position(const ir::Instruction& access, int lane) {
  const int size = size_of(array_of(access).element);
  const SpirvId within = place(access, lane, kWordBytes / size).remainder;
  return module_.value(Op::OpIMul, kWord, {within, module_.uint32(8 * size)});
}

SpirvId SpirvMemory::packed(const Lanes& parts, int bits) {
  if (const SpirvId word = parts.size() == 2 ? halves_.joined(parts[0], parts[1]) : 0) return word;
  SpirvId word = parts[0];
  for (int part = 1; part < parts.size(); ++part) {
    word = module_.value(Op::OpBitFieldInsert, kWord,
                         {word, parts[part], module_.uint32(part * bits), module_.uint32(bits)});
  }
  return word;
}

SpirvId SpirvMemory::load_partial(const ir::Instruction& load, int lane) {
  const ir::ArrayInfo& array = array_of(load);
  const SpirvId word = use_unit(load, {kWord, 1}, lane, [&](SpirvId pointer, const Words& how) {
    // A plain load would race with other threads' stores to the rest of the word.
    return bindings_[array.binding_or_length].written
               ? module_.value(Op::OpAtomicLoad, kWord, relaxed(module_, pointer))
               : module_.value(Op::OpLoad, kWord, joined({pointer}, how));
  });
  return module_.value(
      Op::OpBitFieldUExtract, kWord,
      {word, bit_position(load, lane), module_.uint32(8 * size_of(array.element))});
}

void SpirvMemory::store_partial(const ir::Instruction& store, int lane) {
  const SpirvId position = bit_position(store, lane);
  const SpirvId bits = module_.uint32(8 * size_of(array_of(store).element));
  const SpirvId zero = module_.uint32(0);
  const SpirvId others =
      module_.value(Op::OpBitFieldInsert, kWord, {module_.uint32(~0U), zero, position, bits});
  const SpirvId own =
      module_.value(Op::OpBitFieldInsert, kWord, {zero, values_[store.b][lane], position, bits});
  use_unit(store, {kWord, 1}, lane, [&](SpirvId pointer, const Words&) {
    module_.value(Op::OpAtomicAnd, kWord, joined(relaxed(module_, pointer), {others}));
    return module_.value(Op::OpAtomicOr, kWord, joined(relaxed(module_, pointer), {own}));
  });
}

Lanes SpirvMemory::load(const ir::Instruction& load) {
  const Unit unit = unit_of(load);
  const int per_component = lanes_per_unit(load, unit) / unit.width;
  const int bits = 8 * size_of(array_of(load).element);
  Lanes lanes;
  while (lanes.size() < load.lanes) {
    if (is_partial(load, unit)) {
      lanes.push_back(load_partial(load, lanes.size()));
      continue;
    }
    const SpirvId whole = use_unit(load, unit, lanes.size(), [&](SpirvId at, const Words& how) {
      const SpirvId x =
          module_.value(Op::OpLoad, module_.type(unit.element, unit.width), joined({at}, how));
      // At once, since nothing else may take an 8- or 16-bit value.
      return unit.element == load.type ? x : module_.value(Op::OpUConvert, kWord, {x});
    });
    for (int i = 0; i < unit.width; ++i) {
      SpirvId component = whole;
      if (unit.width > 1) {
        component = module_.value(Op::OpCompositeExtract, unit.element, words(whole, i));
      }
      for (int part = 0; part < per_component; ++part) {
        lanes.push_back(per_component == 1 ? component
                                           : module_.value(Op::OpBitFieldUExtract, kWord,
                                                           {component, module_.uint32(part * bits),
                                                            module_.uint32(bits)}));
        if (per_component == 2) halves_.note_part(lanes.back(), component, part);
      }
    }
  }
  return lanes;
}

void SpirvMemory::store(const ir::Instruction& store) {
  const Unit unit = unit_of(store);
  const int per_component = lanes_per_unit(store, unit) / unit.width;
  const int bits = 8 * size_of(array_of(store).element);
  const Lanes& lanes = values_[store.b];
  for (int lane = 0; lane < store.lanes;) {
    if (is_partial(store, unit)) {
      store_partial(store, lane++);
      continue;
    }
    const int first = lane;
    Words components;
    for (int i = 0; i < unit.width; ++i) {
      SpirvId component = packed(lanes.sub(lane, lane + per_component), bits);
      lane += per_component;
      if (unit.element != store.type) {
        component = module_.value(Op::OpUConvert, unit.element, {component});
      }
      components.push_back(component);
    }
    const SpirvId whole = unit.width == 1
                              ? components[0]
                              : module_.value(Op::OpCompositeConstruct,
                                              module_.type(unit.element, unit.width), components);
    use_unit(store, unit, first, [&](SpirvId pointer, const Words& how) {
      module_.statement(Op::OpStore, joined({pointer, whole}, how));
      return SpirvId{0};
    });
  }
}

}  // namespace anygpu::vulkan
