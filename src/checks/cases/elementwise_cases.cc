// The cases that run on map kernels alone.
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "base/text.h"
#include "checks/cases/cases.h"
#include "engine/compute.h"
#include "ir/elements.h"
#include "ir/math.h"
#include "ops/random/random.h"
#include "ops/signal/fft.h"

namespace anygpu::checks {
namespace {

// Philox4x32-10, for a counter of 64 bits.
std::array<uint32_t, 4> philox_block(uint64_t counter, uint64_t key) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array<uint32_t, 4> block{low(counter), high(counter), 0, 0};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t left = uint64_t{0xd2511f53} * block[0], right = uint64_t{0xcd9e8d57} * block[2];
    block = {high(right) ^ block[1] ^ (low(key) + round * 0x9e3779b9), low(right),
             high(left) ^ block[3] ^ (high(key) + round * 0xbb67ae85), low(left)};
  }
  return block;
}

}  // namespace

Case formula_case(DType dtype, int64_t rows, int64_t columns) {
  const InputValues input(dtype);
  const auto formula = [](Value a, Value b) {
    return tanh(3 * a) * exp(b) + sqrt(a + 1) / (b + 2);
  };
  return {.dtype = dtype,
          .inputs = {{rows, columns}, {columns}},
          .run = [=](const Operands& x) { return map(dtype, formula, x[0], x[1]); },
          .expected =
              [=](int64_t i) {
                const double a = input(0, i), b = input(1, i % columns);
                return std::tanh(3 * a) * std::exp(b) + std::sqrt(a + 1) / (b + 2);
              }};
}

Case integer_case(int64_t count) {
  static constexpr int64_t kFactor = 0x123456789ab, kDivisor = 1000003;
  const auto formula = [](Element& element) {
    return convert(convert(element.position(), DType::kInt64) * kFactor / kDivisor, DType::kUInt32);
  };
  return {
      .dtype = DType::kUInt8,
      .run = [=](const Operands& x) { return generate(x.engine, DType::kUInt8, {count}, formula); },
      .expected = [](int64_t i) { return static_cast<uint8_t>(i * kFactor / kDivisor); }};
}

Case half_rounding_case(bool in_vectors) {
  // Every float32 with two more bits than float16, from 2^-27 up to 2^17.
  static constexpr uint32_t kFirst = (127 - 27) << 23, kStep = 1 << 11;
  const int64_t count = (44 << 12) + (in_vectors ? 0 : 1);
  // The result is the float's leading bits, so that a small one counts as much as a large one.
  const auto rounded = [](Element& element) {
    const Value bits = convert(element.position(), DType::kUInt32) * kStep + kFirst;
    const Value half = ir::round_to(bitcast(bits, DType::kFloat32), DType::kFloat16);
    return bitcast(half, DType::kUInt32) / kStep;
  };
  const auto definition = [](int64_t i) {
    const double x = std::bit_cast<float>(static_cast<uint32_t>(i * kStep + kFirst));
    const double spacing = std::ldexp(1.0, std::max(std::ilogb(x), -14) - 10);
    const double nearest = std::nearbyint(x / spacing) * spacing;
    return std::bit_cast<uint32_t>(nearest > 65504 ? INFINITY : static_cast<float>(nearest)) /
           kStep;
  };
  return {
      .dtype = DType::kFloat16,
      .run =
          [=](const Operands& x) { return generate(x.engine, DType::kUInt32, {count}, rounded); },
      .expected = definition};
}

Case transpose_case(DType dtype, int64_t rows, int64_t columns) {
  const InputValues input(dtype);
  const Dims swapped{1, 0};
  return {.description = text("{}x{}", rows, columns),
          .dtype = dtype,
          .inputs = {{rows, columns}},
          .run = [=](const Operands& x) { return packed_copy_of(x[0].permute(swapped)); },
          .expected = [=](int64_t i) { return input(0, i % rows * columns + i / rows); }};
}

Case philox_case(int64_t count) {
  // The counter soon carries into its second word.
  static constexpr uint64_t kKey = 0x0123456789abcdef, kCounter[] = {0xffffff00, 0};
  const auto draw = [=](const Operands& x) {
    const RandomStream stream{Tensor::from_host(x.engine, DType::kUInt64, {1}, &kKey),
                              Tensor::from_host(x.engine, DType::kUInt64, {2}, kCounter)};
    return random_uniform(stream, DType::kUInt32, {count});
  };
  return {.dtype = DType::kUInt32, .run = draw, .expected = [](int64_t i) {
            return philox_block(kCounter[0] + i / 4, kKey)[i % 4];
          }};
}

Case fft_case(int64_t rows, int64_t length) {
  const InputValues input(DType::kFloat32);
  const auto transform = [](const Operands& x) {
    const auto both_parts = [](Value z) { return ir::real_part(z) + 2 * ir::imaginary_part(z); };
    const Tensor signal = map(DType::kComplex64, ir::make_complex, x[0], x[1]);
    return map(DType::kFloat32, both_parts, fft(signal, 1));
  };
  const auto definition = [=](int64_t position) {
    const int64_t frequency = position % length, first = position - frequency;
    std::complex<double> sum;
    for (int64_t t = 0; t < length; ++t) {
      const double turns = static_cast<double>(t * frequency) / static_cast<double>(length);
      sum += std::complex(input(0, first + t), input(1, first + t)) *
             std::polar(1.0, -2 * std::numbers::pi * turns);
    }
    return sum.real() + 2 * sum.imag();
  };
  return {.inputs = {{rows, length}, {rows, length}}, .run = transform, .expected = definition};
}

}  // namespace anygpu::checks
