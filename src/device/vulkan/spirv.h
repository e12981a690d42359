// Turns a program into SPIR-V, and fixes how the runtime passes it memory and arguments.
#pragma once

#include <cstdint>
#include <vector>

#include "base/small_vector.h"
#include "ir/program.h"

namespace anygpu::vulkan {

// The product that one of the device's matrix instructions computes.
struct MatrixPart {
  int rows = 0;
  int columns = 0;
  int depth = 0;
};

// What the emitter may use on a device.
struct SpirvTarget {
  bool storage8 = false;
  bool storage16 = false;
  // Float controls for NaN, infinity and signed zero.
  bool preserves_float32 = false;
  bool preserves_float64 = false;
  bool rounds_to_even = false;
  // All of those for float16, and its subnormals.
  bool controls_float16 = false;
  // A kernel that keeps float16's subnormals must ask for float64's too.
  bool couples_subnormals = false;
  // See spirv_floats.h.
  bool refines_floats = false;
  bool spoils_estimates = false;
  // lavapipe silently leaves all loops once a thread has made 65,535 passes through any of them
  // (LP_MAX_TGSI_LOOP_ITERATIONS).
  bool cuts_loops_short = false;
  // Without AVX-512, lavapipe rounds float64 by way of int32, with float32's constants: 1.5
  // gives 1.
  bool misrounds_float64 = false;
  // dzn turns Fma into a multiply and an add, and NoContraction then forbids the GPU's own compiler
  // to join them again.
  bool splits_fma = false;
  // A matrix of the kernel language is made of these.
  MatrixPart matrix_part;
  MatrixPart int8_matrix_part;
  int push_words = 32;
  // How much of a binding one window covers: a power of two.
  uint64_t window_bytes = uint64_t{1} << 27;
};

// A uniform buffer is an array of rows of this many words.
constexpr int kUniformRowWords = 4;

// How one variant of a kernel reaches its bindings. Parameters are the words that a launch passes:
// the first group, then two words for each binding's address if `by_address`, then the arguments.
// Those past SpirvTarget::push_words lie in a uniform buffer, which is the last descriptor.
struct Addressing {
  bool by_address = false;
  // For each binding, how many consecutive descriptors cover it: zero if it is unused or reached by
  // address, one if it fits a descriptor, and otherwise one for each window.
  SmallVector<int, 32> descriptors;

  // One descriptor for each binding in use.
  static Addressing plain(const ir::Program& program);

  int descriptor_count() const;
  static constexpr int kFirstGroupWord = 0;
  static constexpr int address_word(int binding) { return 1 + 2 * binding; }
  int argument_word(int argument) const {
    return address_word(by_address ? descriptors.size() : 0) + argument;
  }

  bool operator==(const Addressing&) const = default;
};

// Such a kernel takes more parameters after its arguments: the address of a word that it sets if
// its loops were cut short, and the number 2.
bool checks_loops(const ir::Program& program, const SpirvTarget& target);
constexpr int kLoopCheckWords = 3;

int parameter_count(const ir::Program& program, const SpirvTarget& target,
                    const Addressing& addressing);

std::vector<uint32_t> emit_spirv(const ir::Program& program, const SpirvTarget& target,
                                 const Addressing& addressing);

}  // namespace anygpu::vulkan
