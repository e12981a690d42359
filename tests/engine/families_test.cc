// The map, transposing and reducing kernels against host loops, in their GPU and CPU forms.
#include <gtest/gtest.h>

#include "support/steps.h"

namespace anygpu::testing {
namespace {

using Target = std::pair<const char*, const char*>;

class Families : public ::testing::TestWithParam<Target> {
 protected:
  std::unique_ptr<Engine> engine_ = open_engine(GetParam().first, GetParam().second);
};

TEST_P(Families, SumsAlongTheMiddleAxis) {
  const Shape shapes[] = {{37, 5, 1}, {9, 301, 1}, {3, 2500, 1}, {1, 70000, 1},
                          {2, 7, 33}, {2, 999, 3}, {1, 4099, 80}};
  for (const Shape& shape : shapes) {
    const std::vector<float> x = pattern(element_count(shape));
    std::vector<float> want(shape[0] * shape[2]);
    for (int64_t i = 0; i < x.size(); ++i)
      want[i / (shape[1] * shape[2]) * shape[2] + i % shape[2]] += x[i];
    EXPECT_EQ(summed(floats(*engine_, shape, x), {1}).to_vector<float>(), want) << to_string(shape);
  }
}

TEST_P(Families, SumsOverSeparateAxesAndOverNothing) {
  const std::vector<float> x = pattern(6 * 5 * 12);
  std::vector<float> want(5);
  for (int i = 0; i < x.size(); ++i) want[i / 12 % 5] += x[i];
  EXPECT_EQ(summed(floats(*engine_, {6, 5, 12}, x), {0, 2}).to_vector<float>(), want);
  EXPECT_EQ(summed(floats(*engine_, {0, 3}, {}), {0}).to_vector<float>(), std::vector<float>(3));
}

TEST_P(Families, UsesARowsSumInTheSameKernel) {
  for (const int64_t length : {50, 2052}) {
    const std::vector<float> x = pattern(11 * length);
    const Tensor input = floats(*engine_, {11, length}, x);
    Tensor result;
    EXPECT_EQ(launches_of(*engine_, [&] { result = plus(input, summed(input, {1})); }), 1);
    std::vector<float> sums(11), want = x;
    for (int i = 0; i < x.size(); ++i) sums[i / length] += x[i];
    for (int i = 0; i < x.size(); ++i) want[i] += sums[i / length];
    EXPECT_EQ(result.to_vector<float>(), want);
  }
}

TEST_P(Families, TransposesSizesThatDoNotFillATile) {
  const Shape shape{3, 45, 2, 70};
  const std::vector<float> x = pattern(element_count(shape));
  std::vector<float> want(x.size());
  for (int i = 0; i < x.size(); ++i) {
    const int n = i / 6300, row = i / 140 % 45, middle = i / 70 % 2, column = i % 70;
    want[((n * 70 + column) * 2 + middle) * 45 + row] = x[i];
  }
  EXPECT_EQ(floats(*engine_, shape, x).permute({0, 3, 2, 1}).to_vector<float>(), want);
}

// scripts/test-oclgrind takes the third.
INSTANTIATE_TEST_SUITE_P(
    , Families,
    ::testing::Values(Target{"interpreter", "architecture=rdna"},
                      Target{"vulkan", "architecture=rdna"}, Target{"opencl", "architecture=gcn"},
                      Target{"opencl", "architecture=cpu"}, Target{"vulkan", "shuffles=off"},
                      Target{"interpreter", "subgroup=8"}, Target{"interpreter", "subgroup=32"},
                      Target{"interpreter", "subgroup=64"}));

TEST(Sums, StayAccurateOverMillionsOfTerms) {
  for (const char* switches : {"architecture=rdna", "architecture=cpu"}) {
    const auto engine = open_engine("opencl", switches);
    const Tensor tenths = floats(*engine, {1}, {0.1F}).broadcast_to({30'000'001});
    EXPECT_NEAR(summed(tenths, {0}).to_vector<float>()[0], 3e6, 3e6 * 5e-5) << switches;
  }
}

}  // namespace
}  // namespace anygpu::testing
