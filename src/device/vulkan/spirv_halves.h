// The part of the SPIR-V emitter that converts float16. Its bits travel in uint32 values, and this
// remembers where they came from, so that a pair enters or leaves a word without shifts and masks.
#pragma once

#include <map>

#include "device/vulkan/spirv_module.h"

namespace anygpu::vulkan {

class SpirvHalves {
 public:
  explicit SpirvHalves(SpirvModule& module) : module_(module) {}

  SpirvId to_float(SpirvId bits);
  SpirvId from_float(SpirvId x);
  // Adds, subtracts or multiplies two pairs of float16 at once. One operation in float32, rounded,
  // gives the same. Returns the bits of the two results.
  Words in_pairs(spv::Op op, const Words& a, const Words& b);
  SpirvId dot2(SpirvId a, SpirvId b, SpirvId sum);

  // `bits` is the lower half of the word if `part` is 0, and otherwise the upper.
  void note_part(SpirvId bits, SpirvId word, int part) { parts_[bits] = {word, part}; }
  // The word that holds both, if they came from from_float(). Otherwise zero.
  SpirvId joined(SpirvId low, SpirvId high);

 private:
  SpirvId half_of(SpirvId bits);
  SpirvId bits_of(SpirvId half);
  SpirvId word_of(SpirvId low, SpirvId high);

  SpirvModule& module_;
  std::map<SpirvId, std::pair<SpirvId, int>> parts_;
  // The float16 values, by their bits.
  std::map<SpirvId, SpirvId> halves_;
};

}  // namespace anygpu::vulkan
