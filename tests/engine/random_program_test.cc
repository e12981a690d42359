#include "support/random_program.h"

#include "ir/index_type.h"

namespace anygpu::testing {
namespace {

// As when a few elements are gathered from a huge tensor.
TEST(WideIndices, ServeASmallKernelWhoseExpressionReachesFar) {
  const auto engine = open_engine("interpreter");
  const Tensor positions = generate(*engine, DType::kFloat32, {4}, [](Element& element) {
    ir::will_reach(int64_t{1} << 32);
    return convert(element.position(), DType::kFloat32);
  });
  EXPECT_EQ(positions.to_vector<float>(), (std::vector<float>{0, 1, 2, 3}));
}

// A reach of 100 leaves some expressions narrow, and fuses them into wide kernels.
TEST(RandomPrograms, AgreeWithWideIndices) {
  for (const char* machine : {"architecture=rdna", "architecture=cpu"}) {
    const auto narrow = open_engine("interpreter", machine);
    for (const int reach : {0, 100}) {
      const auto wide = open_engine("interpreter", text("{},narrow_reach={}", machine, reach));
      for (int seed = 0; seed < 20; ++seed) {
        const Results expected = RandomProgram(*narrow, seed, 0).run(60);
        ASSERT_TRUE(RandomProgram(*wide, seed, 0).run(60) == expected)
            << text("{}, reach {}, seed {}", machine, reach, seed);
      }
    }
  }
}

TEST(RandomPrograms, AgreeWithGpuKernels) { compare("interpreter", "architecture=rdna", 150, 60); }
TEST(RandomPrograms, AgreeWithCpuKernels) { compare("interpreter", "architecture=cpu", 150, 60); }
TEST(RandomPrograms, AgreeWithFewBindings) { compare("interpreter", "max_bindings=4", 50, 60); }
TEST(RandomPrograms, AgreeOnVulkan) { compare("vulkan", "", 12, 40); }
TEST(RandomPrograms, AgreeWhenReplayed) { compare_replayed("interpreter", 150, 60); }
TEST(RandomPrograms, AgreeWhenReplayedOnVulkan) { compare_replayed("vulkan", 6, 40); }
TEST(RandomPrograms, AgreeWhenRecomputed) {
  compare_replayed("interpreter", 150, 60, {}, "recompute=on");
  compare_replayed("interpreter", 40, 60, {}, "recompute=on,max_bindings=4");
}

// Row by row, so that many small kernels are alike. They write one tensor, in two rounds.
Tensor row_by_row(const Tensor& a, const Tensor& b) {
  Tensor result = copy_of(b);
  const int64_t rows = std::min<int64_t>(a.dim(0), 7);
  for (int64_t row = 0; row < rows; ++row) {
    const Tensor line = copy_of(a.slice(0, row, 1));
    copy_into(result.slice(0, row, 1), scaled(neighbour_sums(line), 0.1 * row));
  }
  for (int64_t row = 0; row < rows; ++row)
    add_in_place(result.slice(0, row, 1), summed(neighbour_sums(a.slice(0, row, 1)), {1}));
  return result;
}

TEST(RandomPrograms, AgreeWithHorizontalFusion) {
  compare("interpreter", "", 30, 40, {row_by_row});
  compare_replayed("interpreter", 30, 40, {row_by_row}, "recompute=on");
}

TEST(RandomPrograms, AgreeOnOpenCl) { compare("opencl", "", 2, 30); }

}  // namespace
}  // namespace anygpu::testing
