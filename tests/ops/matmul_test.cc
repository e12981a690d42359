#include "ops/matmul/matmul.h"

#include "ir/elements.h"
#include "ops/matmul/int8_matmul.h"
#include "ops/product_support.h"

namespace anygpu::testing {
namespace {

struct Case {
  ProductShape shape;
  bool transpose_a = false;
  bool transpose_b = false;
};

std::vector<float> host_product(const ProductShape& s, const std::vector<float>& a,
                                const std::vector<float>& b) {
  std::vector<float> c(s.batch * s.rows * s.columns);
  for (int64_t row = 0; row < s.batch * s.rows; ++row) {
    float* sums = &c[row * s.columns];
    for (int64_t k = 0; k < s.depth; ++k) {
      const float x = a[row * s.depth + k];
      const float* y = &b[(row / s.rows * s.depth + k) * s.columns];
      for (int64_t column = 0; column < s.columns; ++column) sums[column] += x * y[column];
    }
  }
  return c;
}

Tensor matrices(const Tensor& tensor, bool transposed) {
  return transposed ? matrix_transpose(uploaded(matrix_transpose(tensor))) : tensor;
}

void check(Engine& engine, const Case& test, DType dtype = DType::kFloat32) {
  const ProductShape& s = test.shape;
  SCOPED_TRACE(text("{} of {}x{}x{}, transposes {} {}", s.batch, s.rows, s.columns, s.depth,
                    test.transpose_a, test.transpose_b));
  const Shape a_shape{s.batch, s.rows, s.depth}, b_shape{s.batch, s.depth, s.columns};
  const std::vector<float> a = small_numbers(a_shape, 1), b = small_numbers(b_shape, 2);
  expect_elements(matmul(matrices(numbers(engine, dtype, a_shape, a), test.transpose_a),
                         matrices(numbers(engine, dtype, b_shape, b), test.transpose_b)),
                  host_product(s, a, b));
}

class MatmulTile : public ForcedTileTest {};

TEST_P(MatmulTile, Vectors) {
  const Tile& tile = *GetParam().tile;
  check(*GetParam().open(), {{2, tile.rows + 3, tile.columns + 4, tile.depth + 4}});
}

class OddMatmulTile : public MatmulTile {};

TEST_P(OddMatmulTile, TransposedAndSplit) {
  const Tile& tile = *GetParam().tile;
  check(*GetParam().open(2),
        {{1, tile.rows + 5, tile.columns + 3, 2 * tile.depth + 7}, true, true});
}

INSTANTIATE_TEST_SUITE_P(Every, MatmulTile, every_tile(), tile_case_name);
INSTANTIATE_TEST_SUITE_P(Every, OddMatmulTile, every_tile(/*few_on_pocl=*/true), tile_case_name);

constexpr DType kHalf = DType::kFloat16;

class MatmulHalves : public ::testing::TestWithParam<CooperativeTile> {};

TEST_P(MatmulHalves, VectorsInEveryTranspose) {
  const Tile& tile = *GetParam().tile;
  const ProductShape shape{1, tile.rows + 8, tile.columns + 8, tile.depth + 8};
  // NVIDIA's operands are not transposed on their way to shared memory.
  for (const char* architecture : {"architecture=rdna", "architecture=nvidia"}) {
    const auto engine = GetParam().open(1, architecture);
    for (int i = 0; i < 4; ++i) check(*engine, {shape, i / 2 == 1, i % 2 == 1}, kHalf);
    check(*engine, {{1, 21, 18, 7}, true, false}, kHalf);
  }
}

class MatmulOtherFactors : public MatmulHalves {};

TEST_P(MatmulOtherFactors, Bfloat16) {
  const auto engine = GetParam().open();
  if (!fits(*GetParam().tile, DType::kBFloat16, engine->info())) GTEST_SKIP();
  // Each sum is a whole number below 256, which bfloat16 holds.
  check(*engine, {{2, 40, 24, 24}, true, false}, DType::kBFloat16);
}

TEST_P(MatmulOtherFactors, Int8IsExactWhereFloat32WouldRound) {
  for (const ProductShape& s : {ProductShape{2, 19, 21, 70}, {1, 9, 12, 1200}}) {
    const auto engine = GetParam().open(static_cast<int>(s.batch));
    if (!engine->info().matrices.takes_int8) GTEST_SKIP();
    std::vector<int8_t> a(s.batch * s.rows * s.depth), b(s.batch * s.depth * s.columns);
    for (size_t i = 0; i < a.size(); ++i)
      a[i] = static_cast<int8_t>(i < s.depth ? -127 : i * 37 + i / 11);
    for (size_t i = 0; i < b.size(); ++i)
      b[i] = static_cast<int8_t>(i % s.columns == 0 ? 125 + i % 7 / 3 : i * 59 + i / 13);
    std::vector<int32_t> wanted(s.batch * s.rows * s.columns);
    for (int64_t i = 0; i < wanted.size(); ++i) {
      const int64_t row = i / s.columns, first = row / s.rows * s.depth * s.columns + i % s.columns;
      for (int64_t k = 0; k < s.depth; ++k)
        wanted[i] += a[row * s.depth + k] * b[first + k * s.columns];
    }
    const Tensor left =
        Tensor::from_host(*engine, DType::kInt8, {s.batch, s.rows, s.depth}, a.data());
    const Tensor right =
        Tensor::from_host(*engine, DType::kInt8, {s.batch, s.depth, s.columns}, b.data());
    for (const bool transposed : {false, true}) {
      const Tensor product =
          int8_matmul(matrices(left, transposed), matrices(right, transposed)).value_or(Tensor());
      ASSERT_TRUE(product.defined());
      EXPECT_EQ(product.to_vector<int32_t>(), wanted);
    }
    EXPECT_FALSE(int8_matmul(left.slice(2, 0, 33), right.slice(1, 0, 33)).has_value());
  }
}

TEST_P(MatmulHalves, ShortVectorsAndOddSizes) {
  check(*GetParam().open(1, "binding_limit=512"), {{2, 18, 12, 34}}, kHalf);
  check(*GetParam().open(1, "narrow_storage=off"), {{1, 37, 35, 33}, false, true}, kHalf);
  // The last of the splits is empty.
  check(*GetParam().open(4), {{1, 21, 19, 71}, true, false}, kHalf);
}

TEST_P(MatmulHalves, SumsAreFloat32) {
  const auto engine = GetParam().open();
  // The sum passes 65,504 on its way, and ends with terms that float16 would have lost.
  constexpr int kDepth = 96;
  std::vector<float> row(kDepth, 1);
  std::fill_n(row.begin(), 32, 4096);
  std::fill_n(row.begin() + 32, 32, -4096);
  const Tensor a = uploaded(numbers(*engine, kHalf, {1, kDepth}, row).broadcast_to({8, kDepth}));
  const Tensor b = uploaded(full(*engine, kHalf, {kDepth, 8}, 1));
  expect_elements(matmul(a, b), std::vector<float>(8 * 8, 32));
}

TEST_P(MatmulHalves, FusesASliceAndAnEpilogue) {
  const auto engine = GetParam().open();
  const ProductShape shape{1, 20, 24, 40};
  const std::vector<float> b = small_numbers({40, 24}, 2), bias = small_numbers({24}, 3);
  // Its rows are vectors, but start in the middle of a word.
  const Tensor a = numbers(*engine, kHalf, {20, 48}, small_numbers({20, 48}, 1)).slice(1, 1, 40);
  std::vector<float> expected =
      host_product(shape, cast_to(DType::kFloat32, a).to_vector<float>(), b);
  for (size_t i = 0; i < expected.size(); ++i) {
    expected[i] = std::max(expected[i] + bias[i % 24], 0.0F);
  }
  const Tensor offsets = numbers(*engine, kHalf, {24}, bias);
  const Tensor weights = numbers(*engine, kHalf, {40, 24}, b);
  const uint64_t launches = engine->stats().launches;
  const Tensor result = map(
      kHalf, [](Value x, Value y) { return max(x + y, 0); }, matmul(a, weights), offsets);
  expect_elements(result, expected);
  EXPECT_EQ(engine->stats().launches - launches, 1);
}

TEST_P(MatmulHalves, PaddingDoesNotSpreadNaN) {
  const auto engine = GetParam().open();
  std::vector<float> a = small_numbers({9, 5}, 1);
  const std::vector<float> b = small_numbers({5, 7}, 2);
  a[0] = NAN;
  const std::vector<float> expected = host_product({1, 9, 7, 5}, a, b);
  const Tensor c = matmul(numbers(*engine, kHalf, {9, 5}, a), numbers(*engine, kHalf, {5, 7}, b));
  expect_elements(c.slice(0, 1, 8), {expected.begin() + 7, expected.end()});
  EXPECT_TRUE(std::isnan(cast_to(DType::kFloat32, c).to_vector<float>()[6]));
}

INSTANTIATE_TEST_SUITE_P(Cooperative, MatmulHalves, every_cooperative_tile(),
                         cooperative_case_name);

INSTANTIATE_TEST_SUITE_P(Cooperative, MatmulOtherFactors, every_cooperative_tile(),
                         cooperative_case_name);
INSTANTIATE_TEST_SUITE_P(Dot, MatmulHalves, every_dot_tile(), cooperative_case_name);

// The interpreter also checks every address and every claim of alignment.
TEST(Matmul, EveryTransposeAndAlignment) {
  for (const char* switches : {"tile=small", "tile=sliver,splits=3", "tile=emulated-small"}) {
    const auto engine = open_engine("interpreter", switches);
    for (const ProductShape& shape :
         {ProductShape{1, 36, 12, 40}, {2, 34, 6, 18}, {1, 7, 9, 16}, {3, 9, 5, 3}}) {
      for (int i = 0; i < 4; ++i) check(*engine, {shape, i / 2 == 1, i % 2 == 1});
    }
  }
}

TEST(Matmul, SeveralBandsOfTiles) {
  check(*open_engine("interpreter", "architecture=cpu,tile=emulated-small,splits=2"),
        {{2, 10 * 32 - 1, 19, 9}});
}

TEST(Matmul, VectorsAndTinyMatricesAndEmptyOnes) {
  const auto engine = open_engine("interpreter");
  for (const ProductShape& shape : {ProductShape{1, 1, 37, 50},
                                    {2, 37, 1, 50},
                                    {1, 1, 1, 300},
                                    {2, 9, 12, 1},
                                    {40, 3, 3, 3},
                                    {2, 8, 8, 0},
                                    {0, 8, 8, 8}}) {
    check(*engine, {shape});
    if (shape.multiply_adds() > 0) check(*engine, {shape, true, true});
  }
}

TEST(Matmul, ReadsSlicesReversalsAndBroadcasts) {
  const auto engine = open_engine("interpreter", "tile=small");
  const Shape whole{2, 30, 41};
  const Tensor source = floats(*engine, whole, small_numbers(whole, 3));
  const Tensor a = source.slice(1, 1, 9, 3).slice(2, 1, 20);
  const Tensor b = source.slice(0, 1, 1).slice(1, 25, 20, -1).slice(2, 2, 12);
  for (const Tensor& right : {b, b.broadcast_to({2, 20, 12})}) {
    const std::vector<float> twice = b.broadcast_to({2, 20, 12}).to_vector<float>();
    expect_elements(matmul(a, right), host_product({2, 9, 12, 20}, a.to_vector<float>(), twice));
  }
}

TEST(Matmul, PaddingOfATileDoesNotSpreadNaN) {
  const auto engine = open_engine("interpreter", "tile=small");
  const ProductShape shape{1, 9, 7, 5};
  std::vector<float> a = small_numbers({9, 5}, 1);
  const std::vector<float> b = small_numbers({5, 7}, 2);
  a[0] = NAN;
  const std::vector<float> expected = host_product(shape, a, b);
  const Tensor c = matmul(floats(*engine, {9, 5}, a), floats(*engine, {5, 7}, b));
  expect_elements(c.slice(0, 1, 8), {expected.begin() + 7, expected.end()});
  EXPECT_TRUE(std::isnan(c.to_vector<float>()[6]));
}

TEST(Matmul, HalvesAccumulateInFloat32) {
  constexpr int kDepth = 3000;  // A float16 sum of ones stops at 2048.
  for (const char* switches : {"tile=emulated-small,splits=1", "tile=emulated-small,splits=2"}) {
    const auto engine = open_engine("vulkan", text("architecture=cpu,{}", switches));
    const Tensor product = matmul(packed_copy_of(full(*engine, DType::kFloat16, {6, kDepth}, 1)),
                                  packed_copy_of(full(*engine, DType::kFloat16, {kDepth, 8}, 1)));
    expect_elements(map(
                        DType::kFloat32, [](Value x) { return x; }, product),
                    std::vector<float>(6 * 8, kDepth));
  }
}

TEST(Matmul, BiasAndActivationAreItsEpilogue) {
  const auto engine = open_engine("interpreter", "tile=small,splits=1");
  const ProductShape shape{1, 40, 36, 24};
  const std::vector<float> a = small_numbers({40, 24}, 1), b = small_numbers({24, 36}, 2);
  const std::vector<float> bias = small_numbers({36}, 3);
  std::vector<float> expected = host_product(shape, a, b);
  for (size_t i = 0; i < expected.size(); ++i) {
    expected[i] = std::max(expected[i] + bias[i % 36], 0.0F);
  }
  const Tensor result = map(
      DType::kFloat32, [](Value x, Value y) { return max(x + y, 0); },
      matmul(floats(*engine, {40, 24}, a), floats(*engine, {24, 36}, b)),
      floats(*engine, {36}, bias));
  expect_elements(result, expected);
  EXPECT_EQ(engine->stats().launches, 1);
}

}  // namespace
}  // namespace anygpu::testing
