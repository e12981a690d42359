#include "device/vulkan/spirv_halves.h"

#include "device/vulkan/newer_extensions.h"

namespace anygpu::vulkan {

using spv::Op;

constexpr DType kHalf = DType::kFloat16;

// Both conversions are exact, or Mesa drops one that is undone at once.
SpirvId SpirvHalves::to_float(SpirvId bits) {
  return module_.exact(module_.value(Op::OpFConvert, DType::kFloat32, {half_of(bits)}));
}

SpirvId SpirvHalves::from_float(SpirvId x) {
  return bits_of(module_.exact(module_.value(Op::OpFConvert, kHalf, {x})));
}

Words SpirvHalves::in_pairs(Op op, const Words& a, const Words& b) {
  const SpirvId type = module_.type(kHalf, 2);
  const auto pair = [&](const Words& bits) {
    return module_.value(Op::OpCompositeConstruct, type, {half_of(bits[0]), half_of(bits[1])});
  };
  const SpirvId results = module_.exact(module_.value(op, type, {pair(a), pair(b)}));
  return {bits_of(module_.value(Op::OpCompositeExtract, kHalf, {results, 0})),
          bits_of(module_.value(Op::OpCompositeExtract, kHalf, {results, 1}))};
}

SpirvId SpirvHalves::dot2(SpirvId a, SpirvId b, SpirvId sum) {
  module_.require(static_cast<spv::Capability>(valve::kCapability), valve::kSpirvExtension);
  const auto pair = [&](SpirvId word) {
    return module_.value(Op::OpBitcast, module_.type(kHalf, 2), {word});
  };
  return module_.value(static_cast<Op>(valve::kDot2Opcode), DType::kFloat32,
                       {pair(a), pair(b), sum});
}

SpirvId SpirvHalves::joined(SpirvId low, SpirvId high) {
  if (!halves_.contains(low) || !halves_.contains(high)) return 0;
  return word_of(halves_[low], halves_[high]);
}

SpirvId SpirvHalves::half_of(SpirvId bits) {
  if (const auto known = halves_.find(bits); known != halves_.end()) return known->second;
  const auto [word, part] = parts_.contains(bits) ? parts_[bits] : std::pair(bits, 0);
  const SpirvId pair = module_.value(Op::OpBitcast, module_.type(kHalf, 2), {word});
  return module_.value(Op::OpCompositeExtract, kHalf, words(pair, part));
}

SpirvId SpirvHalves::bits_of(SpirvId half) {
  const SpirvId bits = word_of(half, module_.constant(kHalf, 0));
  halves_[bits] = half;
  return bits;
}

SpirvId SpirvHalves::word_of(SpirvId low, SpirvId high) {
  const SpirvId pair = module_.value(Op::OpCompositeConstruct, module_.type(kHalf, 2), {low, high});
  return module_.value(Op::OpBitcast, DType::kUInt32, {pair});
}

}  // namespace anygpu::vulkan
