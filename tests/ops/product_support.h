// What the tests of matrix products and convolutions share: exact data, and the tiles to force.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "engine/compute.h"
#include "kernels/matmul/tiles.h"
#include "support/engines.h"

namespace anygpu::testing {

// Whole numbers from -3 to 3, whose sums of products are exact in any order.
inline std::vector<float> small_numbers(const Shape& shape, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = static_cast<float>(static_cast<int>(random() % 7) - 3);
  return values;
}

// The tensor's elements in new memory, with nothing left to fuse.
inline Tensor uploaded(const Tensor& tensor) {
  return Tensor::from_host(tensor.engine(), tensor.dtype(), tensor.shape(),
                           tensor.to_vector<std::byte>().data());
}

inline Tensor cast_to(DType dtype, const Tensor& tensor) {
  return tensor.dtype() == dtype
             ? tensor
             : map(
                   dtype, [&](Value x) { return convert(x, compute_type(dtype)); }, tensor);
}

inline Tensor numbers(Engine& engine, DType dtype, const Shape& shape,
                      const std::vector<float>& values) {
  const Tensor tensor = floats(engine, shape, values);
  return dtype == DType::kFloat32 ? tensor : uploaded(cast_to(dtype, tensor));
}

// The same elements, held with the first axis innermost.
inline Tensor column_major(const Tensor& tensor) {
  Dims reversed = axis_range(0, tensor.rank());
  std::reverse(reversed.begin(), reversed.end());
  return uploaded(tensor.permute(reversed)).permute(reversed);
}

inline void expect_elements(const Tensor& tensor, const std::vector<float>& expected,
                            float tolerance = 0) {
  const std::vector<std::byte> got = tensor.to_vector<std::byte>();
  ASSERT_EQ(tensor.count(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_NEAR(read_number(tensor.dtype(), &got[i * size_of(tensor.dtype())]), expected[i],
                tolerance)
        << "at " << i << " of " << to_string(tensor.shape());
  }
}

struct ForcedTile {
  std::string device;
  const Tile* tile;

  std::unique_ptr<Engine> open(int splits = 1) const {
    // Posing as a GPU gives PoCL the source that a GPU gets.
    const char* architecture = tile->loop == InnerLoop::kShared && tile->unrolled ? "rdna" : "cpu";
    Settings uncached = settings();
    uncached.cache_dir.clear();  // Halves PoCL's time.
    return open_engine(device,
                       text("tile={},splits={},architecture={}", tile->name, splits, architecture),
                       uncached);
  }
};

// A GPU's OpenCL has too little shared memory for the packed loop.
inline bool opencl_is_pocl() { return contains(open_device("opencl")->info().driver, "PoCL"); }

class ForcedTileTest : public ::testing::TestWithParam<ForcedTile> {
  void SetUp() override {
    if (GetParam().tile->loop == InnerLoop::kPacked && !opencl_is_pocl())
      GTEST_SKIP() << "needs PoCL";
  }
};

// Every row for float32 on both drivers, except that only a CPU's OpenCL has the memory for the
// packed loop. PoCL takes seconds for each kernel with barriers, so `few_on_pocl` leaves it the
// smallest of those.
inline auto every_tile(bool few_on_pocl = false) {
  std::vector<ForcedTile> cases;
  for (const Tile* tile : all_tiles()) {
    if (tile->needs_half()) continue;
    const bool is_shared = tile->loop == InnerLoop::kShared;
    const bool is_small = tile->rows * tile->columns <= 32 * 32;
    if (!few_on_pocl || !is_shared || is_small) cases.push_back({"opencl", tile});
    if (is_shared) cases.push_back({"vulkan", tile});
  }
  return ::testing::ValuesIn(cases);
}

inline std::string tile_case_name(const ::testing::TestParamInfo<ForcedTile>& info) {
  std::string name = info.param.device + "_" + info.param.tile->name;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

struct CooperativeTile {
  // Of the interpreter. Zero stands for Vulkan.
  int subgroup;
  const Tile* tile;

  std::unique_ptr<Engine> open(int splits = 1, const char* more = "") const {
    const std::string switches = text("tile={},splits={},{}", tile->name, splits, more);
    if (subgroup == 0) {
      const char* parts = settings().test.is_on("matrix_parts") ? "matrix_parts=on," : "";
      return open_engine("vulkan", text("matrices=on,{}{}", parts, switches));
    }
    if (tile->uses_dot2) return open_engine("interpreter", "dot2=on," + switches);
    return open_engine("interpreter", text("subgroup={},{}", subgroup, switches));
  }
};

// On the interpreter with a GPU's subgroups, or on Vulkan under scripts/test-cooperative.
inline auto every_cooperative_tile() {
  std::vector<CooperativeTile> cases;
  const bool on_vulkan = settings().test.is_on("matrices");
  for (const int subgroup : on_vulkan ? std::vector{0} : std::vector{32, 64}) {
    for (const Tile* tile : all_tiles()) {
      if (tile->loop == InnerLoop::kCooperative) cases.push_back({subgroup, tile});
    }
  }
  return ::testing::ValuesIn(cases);
}

// Vulkan gets the portable form of dot2, unless its driver has the instruction.
inline auto every_dot_tile() {
  std::vector<CooperativeTile> cases;
  for (const Tile* tile : all_tiles()) {
    if (tile->uses_dot2) cases.push_back({32, tile});
    if (tile->name == std::string_view("dot-medium")) cases.push_back({0, tile});
  }
  return ::testing::ValuesIn(cases);
}

inline std::string cooperative_case_name(const ::testing::TestParamInfo<CooperativeTile>& info) {
  const int subgroup = info.param.subgroup;
  const std::string device = subgroup == 0 ? "vulkan" : text("subgroup{}", subgroup);
  return tile_case_name({{device, info.param.tile}, info.index});
}

}  // namespace anygpu::testing
