// The instructions that only some devices have: float16 conversions and shuffles.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "ir/elements.h"
#include "ir/subgroup.h"
#include "support/devices.h"
#include "support/kernels.h"

namespace anygpu::testing {
namespace {

constexpr int kThreads = 128;
constexpr uint16_t kInfinity = 0x7c00, kSign = 0x8000;

using Target = std::pair<const char*, const char*>;

class Features : public ::testing::TestWithParam<Target> {
 protected:
  // Each thread maps `lanes` elements.
  template <class Out, class In>
  std::vector<Out> mapped(std::vector<In> inputs, int lanes, FunctionRef<Value(Value)> function) {
    const size_t count = inputs.size();
    inputs.resize(round_up(std::ssize(inputs), int64_t{kThreads} * lanes));
    std::vector<Out> outputs(inputs.size());
    const ir::BuiltKernel kernel = build_kernel(kThreads, [&] {
      ir::Builder::current().features() = device_->info().features;
      const Value place = ramp((ir::group_id() * kThreads + ir::local_id()) * lanes, lanes);
      const Value x = ir::Array::global(0, dtype_of<In>()).load(place);
      ir::Array::global(1, dtype_of<Out>()).store(place, function(x));
    });
    run_kernel(*device_, kernel, {inputs, outputs}, std::ssize(inputs) / kThreads / lanes);
    outputs.resize(count);
    return outputs;
  }

  std::unique_ptr<Device> device_ = open_device(GetParam().first, GetParam().second);
};

class Halves : public Features {};
class Shuffles : public Features {};

float half_value(uint16_t bits) { return static_cast<float>(read_number(DType::kFloat16, &bits)); }

TEST_P(Halves, AllBecomeTheirFloats) {
  ASSERT_TRUE(device_->info().features.converts_half);
  std::vector<uint16_t> all(65536);
  std::iota(all.begin(), all.end(), 0);
  for (const int lanes : {1, 8}) {
    const auto got = mapped<float>(all, lanes, [](Value x) { return decode(x, DType::kFloat16); });
    for (const uint16_t bits : all) {
      if ((bits & ~kSign) > kInfinity) {
        ASSERT_TRUE(std::isnan(got[bits])) << bits;
      } else {
        ASSERT_EQ(std::bit_cast<uint32_t>(got[bits]), std::bit_cast<uint32_t>(half_value(bits)));
      }
    }
  }
}

TEST_P(Halves, RoundToEvenWhetherOrNotTheyAreStored) {
  std::vector<float> floats{std::numeric_limits<float>::max(), 1e-30F, -0.0F, -INFINITY};
  std::vector<uint16_t> wanted{kInfinity, 0, kSign, kSign | kInfinity};
  for (uint16_t low = 0, high = 1; low < kInfinity; ++low, ++high) {
    const float middle = (half_value(low) + (high == kInfinity ? 65536 : half_value(high))) / 2;
    floats.insert(floats.end(),
                  {std::nextafter(middle, 0.0F), middle, -std::nextafter(middle, INFINITY)});
    wanted.insert(wanted.end(), {low, low % 2 == 0 ? low : high, uint16_t(high | kSign)});
  }
  const auto round = [](Value x) { return round_to(x, DType::kFloat16); };
  for (const int lanes : {1, 8}) {
    const auto stored =
        mapped<uint16_t>(floats, lanes, [](Value x) { return encode(x, DType::kFloat16); });
    const auto kept = mapped<float>(floats, lanes, round);
    for (size_t i = 0; i < floats.size(); ++i) {
      ASSERT_EQ(stored[i], wanted[i]) << floats[i];
      ASSERT_EQ(kept[i], half_value(wanted[i])) << floats[i];
    }
  }
  EXPECT_TRUE(std::isnan(mapped<float>(std::vector{NAN}, 1, round)[0]));
}

TEST_P(Halves, ComeFromFloat64ByWayOfFloat32) {
  if (!device_->info().has_float64) GTEST_SKIP() << "needs float64";
  // The last becomes a tie in float32, and then rounds to even.
  const std::vector doubles{1e308, -1e308, 1 + 0x1p-11 + 0x1p-40};
  const auto narrow = [](Value x) { return encode(convert(x, DType::kFloat32), DType::kFloat16); };
  for (const int lanes : {1, 4}) {
    EXPECT_EQ(mapped<uint16_t>(doubles, lanes, narrow),
              (std::vector<uint16_t>{kInfinity, kSign | kInfinity, 0x3c00}));
  }
}

TEST_P(Halves, AddAndMultiplyAsFloat32RoundedOnce) {
  std::vector<uint32_t> pairs;
  for (uint32_t i = 0; i < 65536; ++i) pairs.push_back(i | (i * 40503 + i / 7) << 16);
  const auto check = [&](const auto& operation) {
    const auto got = mapped<uint16_t>(pairs, 4, [&](Value pair) {
      const Value a = decode(pair & 0xffff, DType::kFloat16);
      return encode(operation(a, decode(pair >> 16, DType::kFloat16)), DType::kFloat16);
    });
    for (size_t i = 0; i < pairs.size(); ++i) {
      uint16_t wanted = 0;
      write_number(DType::kFloat16, operation(half_value(pairs[i]), half_value(pairs[i] >> 16)),
                   &wanted);
      if (!std::isnan(half_value(wanted)) || !std::isnan(half_value(got[i]))) {
        ASSERT_EQ(got[i], wanted) << std::hex << pairs[i];
      }
    }
  };
  check(std::plus<>());
  check(std::minus<>());
  check(std::multiplies<>());
}

// A compiler that fused the two would round once, and a fused kernel would differ from its parts.
TEST_P(Halves, RoundAfterFloat32Has) {
  const auto sums = mapped<uint16_t>(std::vector{1 + 0x1p-11F}, 1, [](Value x) {
    return encode(fma(x, x / x, x * 0x1p-30F), DType::kFloat16);
  });
  EXPECT_EQ(half_value(sums[0]), 1);
}

TEST_P(Halves, RoughExp2StaysWithinItsBound) {
  std::vector<float> x{-INFINITY, -200};
  for (int i = -1200; i <= 1200; ++i) x.push_back(static_cast<float>(i) * 0.1F);
  const auto got = mapped<float>(x, 4, [](Value y) { return rough_exp2(y); });
  EXPECT_EQ(got[0] + got[1], 0);
  for (size_t i = 2; i < x.size(); ++i) {
    const double wanted = std::exp2(double{x[i]});
    ASSERT_NEAR(got[i], wanted, wanted * 0x1p-23 * (3 + 2 * std::abs(x[i]))) << x[i];
  }
}

TEST_P(Shuffles, MoveEveryTypeWithinASubgroup) {
  const int size = device_->info().features.subgroup_size;
  ASSERT_GT(size, 1);
  std::vector<int64_t> x(4 * kThreads);
  for (int i = 0; i < x.size(); ++i) x[i] = int64_t{i + 1} * -0x100000003;
  const auto mirrored =
      mapped<int64_t>(x, 2, [&](Value own) { return ir::shuffle_xor(own, size - 1); });
  const auto odd = mapped<int32_t>(x, 1, [&](Value own) {
    const Value third = (ir::local_id() & -size) + 2;
    return convert(ir::shuffle((own & 1) != 0, third), DType::kInt32);
  });
  const auto neighbours = mapped<float>(
      x, 1, [](Value own) { return ir::shuffle_xor(convert(own, DType::kFloat32), 1); });
  for (int i = 0; i < x.size(); ++i) {
    ASSERT_EQ(mirrored[i], x[i ^ (2 * size - 2)]) << i;
    ASSERT_EQ(odd[i], x[(i & -size) + 2] & 1) << i;
    ASSERT_EQ(neighbours[i], static_cast<float>(x[i ^ 1])) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Halves,
    ::testing::Values(Target{"interpreter", "half=on"}, Target{"opencl", "half=on"},
                      Target{"vulkan", "validate=on,half=on"},
                      Target{"vulkan", "validate=on,half=on,narrow_storage=off"}));
INSTANTIATE_TEST_SUITE_P(, Shuffles,
                         ::testing::Values(Target{"interpreter", "subgroup=8"},
                                           Target{"interpreter", "subgroup=64"},
                                           Target{"vulkan", "validate=on"}));

}  // namespace
}  // namespace anygpu::testing
