#include "checks/selftest.h"

#include "base/error.h"
#include "checks/cases/attention_cases.h"
#include "checks/cases/cases.h"
#include "checks/cases/ctc_cases.h"
#include "checks/cases/detection_cases.h"
#include "checks/cases/fusion_cases.h"
#include "checks/cases/linalg_cases.h"
#include "checks/cases/matrix_vector_cases.h"
#include "checks/cases/winograd_cases.h"
#include "checks/fast_paths.h"
#include "kernels/conv/fused_winograd.h"

namespace anygpu {
namespace {

using namespace checks;
using enum ConvPass;

// Far above the rounding of the compute type at these sizes, and far below one missing term.
constexpr double kFloat32Tolerance = 1e-5, kFloat64Tolerance = 1e-12;

struct Family {
  const char* name;
  Case (*make)(DType);
  // Separated by spaces.
  const char* kernels;
  bool is_exact = false;
  bool is_one_kernel = false;
  int64_t splits = 0;
  // The name in ANYGPU_DISABLE of the fast path that it takes.
  const char* fast_path = "";
  // It is left out where that path is switched off.
  bool needs_fast_path = false;
  // In place of the cost model's choice.
  std::string_view tile;
  bool (*applies)(DType, const DeviceInfo&) = [](DType, const DeviceInfo&) { return true; };
};

// For a case with a dtype of its own, or one that another covers in the other precisions.
constexpr bool once(DType dtype, const DeviceInfo& /*device*/) { return dtype == DType::kFloat32; }

constexpr bool is_wide(DType dtype, const DeviceInfo& /*device*/) { return size_of(dtype) >= 4; }

bool is_gpu(DType /*dtype*/, const DeviceInfo& device) {
  return device.architecture != Architecture::kCpu;
}

bool uses_flash_attention(DType dtype, const DeviceInfo& device) {
  return dtype != DType::kFloat64 && device.architecture != Architecture::kCpu;
}

bool uses_winograd(DType dtype, const DeviceInfo& device) {
  return compute_type(dtype) == DType::kFloat32 && !has_matrices(dtype, device);
}

bool fuses_winograd(DType dtype, const DeviceInfo& device) {
  return uses_winograd(dtype, device) && FusedWinograd::suits(device);
}

// The sizes divide no tile, and are too large for the engine to compute anything on the host. Each
// one makes the op choose the intended algorithm as it would for a user.
// clang-format off
constexpr ProductShape kMatmul{.rows = 150, .columns = 133, .depth = 70};
// Without vector loads, a lighter tile would take the place of a heavy one.
constexpr ProductShape kVectorMatmul{.rows = 148, .columns = 132, .depth = 72};
// Sizes that let half precision be loaded eight elements at once.
constexpr ProductShape kHalfMatmul{.rows = 134, .columns = 136, .depth = 40};
constexpr ProductShape kInt8Matmul{.batch = 2, .rows = 70, .columns = 68, .depth = 144};
constexpr ProductShape kLongK{.rows = 20, .columns = 24, .depth = 2052};
constexpr ProductShape kSplitK{.batch = 2, .rows = 37, .columns = 20, .depth = 412};
constexpr ProductShape kMatrixByVector{.rows = 301, .columns = 1, .depth = 13};
constexpr ProductShape kVectorsByMatrix{.rows = 3, .columns = 136, .depth = 204};
constexpr ProductShape kVectorByTranspose{.batch = 2, .rows = 1, .columns = 301, .depth = 200};
constexpr StepShape kLstmStep{.batch = 19, .depth = 136, .gates = 4, .units = 37};

constexpr ConvLayer kStrided{.batch = 2, .image = 15, .size = 3, .stride = 2, .channels = 20, .filters = 36};
constexpr ConvLayer kPointwise{.batch = 2, .image = 9, .size = 1, .channels = 70, .filters = 35};
constexpr ConvLayer kThin{.batch = 2, .image = 11, .size = 3, .channels = 20, .filters = 3};
constexpr ConvLayer kWinograd{.batch = 25, .image = 6, .size = 3, .channels = 64, .filters = 68};
constexpr ConvLayer kFusedWinograd{.batch = 3, .image = 7, .size = 3, .channels = 20, .filters = 36};
constexpr ConvLayer kDepthwise{.batch = 3, .image = 13, .size = 3, .channels = 20, .filters = 20, .groups = 20};
constexpr ConvLayer kStridedDepthwise{.batch = 3, .image = 13, .size = 3, .stride = 2, .channels = 10, .filters = 20, .groups = 10};

constexpr SelfAttention kAttention{.heads = 3, .length = 77, .head_size = 24, .is_causal = true};
constexpr SelfAttention kAttentionGradients{.heads = 3, .length = 77, .head_size = 24, .is_causal = true, .has_gradients = true};

template <const ConvLayer& kLayer, ConvPass kPass>
Case conv_of(DType dtype) { return conv_case(dtype, kLayer, kPass); }

template <ConvPass kPass>
constexpr Family winograd(const char* name) {
  return {.name = name, .make = [](DType t) { return three_pass_winograd_case(t, kWinograd, kPass); },
          .kernels = "winograd matmul",
          .fast_path = "winograd", .needs_fast_path = true, .applies = uses_winograd};
}

template <ConvPass kPass>
constexpr Family fused_winograd(const char* name) {
  return {.name = name, .make = [](DType t) { return fused_winograd_case(t, kFusedWinograd, kPass); },
          .kernels = "fused_winograd",
          .fast_path = "fused_winograd", .needs_fast_path = true, .applies = fuses_winograd};
}

constexpr Family kFamilies[] = {
    {.name = "map", .make = [](DType t) { return formula_case(t, 37, 144); }, .kernels = "map"},
    {.name = "integer map", .make = [](DType) { return integer_case(5003); }, .kernels = "map",
     .is_exact = true, .applies = once},
    {.name = "float16 rounding", .make = [](DType) { return half_rounding_case(true); }, .kernels = "map",
     .is_exact = true, .applies = once},
    {.name = "scalar float16 rounding", .make = [](DType) { return half_rounding_case(false); },
     .kernels = "map", .is_exact = true, .applies = once},
    {.name = "transposed copy", .make = [](DType t) { return transpose_case(t, 131, 77); },
     .kernels = "map", .is_exact = true},
    {.name = "sum of each row", .make = [](DType t) { return sum_case(t, {23, 3001, 1}); },
     .kernels = "reduce"},
    {.name = "sum of each column", .make = [](DType t) { return sum_case(t, {1501, 52, 0}); },
     .kernels = "reduce"},
    {.name = "sum in two passes", .make = [](DType t) { return sum_case(t, {1, 300004, 1}); },
     .kernels = "reduce"},

    {.name = "matmul", .make = [](DType t) { return matmul_case(t, size_of(t) == 2 ? kHalfMatmul : kMatmul); },
     .kernels = "matmul"},
    {.name = "int8 matmul", .make = [](DType) { return int8_matmul_case(kInt8Matmul); }, .kernels = "matmul",
     .is_exact = true, .fast_path = "matrices", .needs_fast_path = true, .tile = "matrix-light",
     .applies = [](DType t, const DeviceInfo& d) { return once(t, d) && d.matrices.takes_int8; }},
    {.name = "deep matmul", .make = [](DType t) { return matmul_case(t, kLongK); },
     .kernels = "matmul", .fast_path = "split_k", .applies = once},
    {.name = "split-K matmul", .make = [](DType t) { return matmul_case(t, kSplitK, true); },
     .kernels = "matmul reduce", .splits = 3, .fast_path = "split_k", .needs_fast_path = true},
    {.name = "matrix by vector", .make = [](DType t) { return matmul_case(t, kMatrixByVector); },
     .kernels = "reduce"},
    {.name = "vectors by matrix", .make = [](DType t) { return matmul_case(t, kVectorsByMatrix); },
     .kernels = "matrix_vector", .fast_path = "matrix_vector", .needs_fast_path = true, .applies = is_gpu},
    {.name = "vector by each row of a matrix", .make = [](DType t) { return matmul_case(t, kVectorByTranspose, true); },
     .kernels = "matrix_vector", .fast_path = "matrix_vector", .needs_fast_path = true, .applies = is_gpu},
    {.name = "vectors by int4 matrix", .make = [](DType t) { return int4_matmul_case(t, kVectorsByMatrix); },
     .kernels = "matrix_vector", .fast_path = "matrix_vector", .needs_fast_path = true,
     .applies = [](DType t, const DeviceInfo& d) { return once(t, d) && is_gpu(t, d); }},
    {.name = "recurrent step", .make = [](DType t) { return recurrent_step_case(t, kLstmStep); },
     .kernels = "recurrent_step", .fast_path = "fused_cells", .needs_fast_path = true, .applies = is_gpu},
    {.name = "fused matmul, bias and ReLU", .make = [](DType t) { return dense_layer_case(t, kMatmul); },
     .kernels = "matmul", .is_one_kernel = true, .fast_path = "fusion", .needs_fast_path = true,
     .applies = once},

    {.name = "convolution", .make = conv_of<kStrided, kForward>, .kernels = "conv"},
    {.name = "convolution's input gradient", .make = conv_of<kStrided, kInputGradient>,
     .kernels = "conv_input_gradient"},
    {.name = "convolution's filter gradient", .make = conv_of<kStrided, kFilterGradient>,
     .kernels = "conv_filter_gradient"},
    {.name = "1x1 convolution", .make = conv_of<kPointwise, kForward>, .kernels = "matmul"},
    {.name = "convolution to 3 channels", .make = conv_of<kThin, kForward>, .kernels = "matmul map",
     .fast_path = "thin_conv", .needs_fast_path = true},
    winograd<kForward>("Winograd convolution"),
    winograd<kInputGradient>("Winograd input gradient"),
    winograd<kFilterGradient>("Winograd filter gradient"),
    fused_winograd<kForward>("Winograd convolution in one kernel"),
    fused_winograd<kInputGradient>("Winograd input gradient in one kernel"),
    {.name = "depthwise convolution", .make = conv_of<kDepthwise, kForward>, .kernels = "depthwise"},
    {.name = "depthwise input gradient", .make = conv_of<kDepthwise, kInputGradient>,
     .kernels = "depthwise"},
    {.name = "strided depthwise gradient", .make = conv_of<kStridedDepthwise, kInputGradient>,
     .kernels = "map"},
    {.name = "depthwise filter gradient", .make = conv_of<kDepthwise, kFilterGradient>,
     .kernels = "depthwise_filter_gradient"},
    {.name = "max pooling", .make = [](DType t) { return max_pool_case(t, kStrided); },
     .kernels = "map", .is_exact = true},

    {.name = "softmax", .make = [](DType t) { return softmax_case(t, 19, 1000); },
     .kernels = "reduce", .fast_path = "fusion"},
    {.name = "flash attention", .make = [](DType t) { return attention_case(t, kAttention); },
     .kernels = "attention", .fast_path = "attention", .needs_fast_path = true, .applies = uses_flash_attention},
    {.name = "flash attention's gradients", .make = [](DType t) { return attention_case(t, kAttentionGradients); },
     .kernels = "attention_query_gradient attention_key_value_gradient", .fast_path = "attention",
     .needs_fast_path = true, .applies = uses_flash_attention},
    {.name = "batch norm", .make = [](DType t) { return norm_case(t, {451, 36, 0}); },
     .kernels = "reduce", .fast_path = "fusion"},
    {.name = "sums in a matmul's epilogue",
     .make = [](DType t) { return epilogue_sums_case(t, {.rows = 1001, .columns = 68, .depth = 12}); },
     .kernels = "matmul reduce", .fast_path = "epilogue_sums", .needs_fast_path = true},
    {.name = "sums that share a launch", .make = [](DType t) { return horizontal_case(t, 7, 20); },
     .kernels = "reduce", .fast_path = "horizontal_fusion", .needs_fast_path = true},
    {.name = "CTC loss", .make = [](DType t) { return ctc_case(t, {.frames = 17, .batch = 3, .classes = 7, .labels = 9}); },
     .kernels = "ctc"},
    {.name = "scan of each row", .make = [](DType t) { return scan_case(t, {3, 9001, 1}); },
     .kernels = "scan_totals scan"},
    {.name = "scan of each column", .make = [](DType t) { return scan_case(t, {101, 52, 0}); },
     .kernels = "scan"},
    {.name = "sort", .make = [](DType t) { return sort_case(t, 2, 5003); },
     .kernels = "sort_tiles sort_merge", .is_exact = true},
    {.name = "unsorted top-k", .make = [](DType t) { return unsorted_top_k_case(t, 27, 301, 11); },
     .kernels = "heap_order", .is_exact = true},
    {.name = "non-max suppression", .make = [](DType t) { return nms_case(t, 901, 131, 0); },
     .kernels = "hard_nms"},
    {.name = "soft-NMS", .make = [](DType t) { return nms_case(t, 701, 53, 0.25); },
     .kernels = "soft_nms"},
    {.name = "gather", .make = [](DType t) { return gather_case(t, {53, 20, 301}); },
     .kernels = "map", .is_exact = true},
    {.name = "scatter", .make = [](DType t) { return scatter_add_case(t, {53, 20, 101}); },
     .kernels = "scatter"},
    {.name = "sorted scatter", .make = [](DType t) { return scatter_add_case(t, {7, 20, 2003}); },
     .kernels = "sort_tiles scatter_blocks scatter"},
    {.name = "cache update", .make = [](DType t) { return cache_update_case(t, 9, 301); },
     .kernels = "write_box", .is_exact = true},
    {.name = "sparse optimizer", .make = [](DType t) { return sparse_optimizer_case(t, {53, 20, 27}); },
     .kernels = "sparse_optimizer"},
    {.name = "Cholesky", .make = [](DType t) { return cholesky_case(t, {2, 70}); },
     .kernels = "cholesky substitution matmul", .applies = is_wide},
    {.name = "LU", .make = [](DType t) { return lu_case(t, {2, 70}); },
     .kernels = "lu row_exchange", .applies = is_wide},
    {.name = "QR", .make = [](DType t) { return qr_case(t, {5, 11}); },
     .kernels = "householder", .applies = is_wide},
    {.name = "Philox", .make = [](DType) { return philox_case(5004); }, .kernels = "map",
     .is_exact = true, .applies = once},
    {.name = "complex64 FFT", .make = [](DType) { return fft_case(7, 120); }, .kernels = "map",
     .applies = once},
};
// clang-format on

const Tile* tile_named(std::string_view name) {
  for (const Tile* tile : all_tiles()) {
    if (tile->name == name) return tile;
  }
  return nullptr;
}

Check check_of(const Family& family, DType dtype) {
  const std::string name =
      dtype == DType::kFloat32 ? family.name : text("{} {}", dtype, family.name);
  const double rounding = dtype == DType::kFloat64 ? kFloat64Tolerance : kFloat32Tolerance;
  return {.test = named(name, family.make(dtype)),
          .tolerance = family.is_exact ? 0 : rounding,
          .kernels = split(family.kernels, ' '),
          .is_one_kernel = family.is_one_kernel,
          .tile = tile_named(family.tile),
          .splits = family.splits};
}

bool runs_on(const Family& family, DType dtype, const Engine& engine) {
  const bool lacks_path = family.needs_fast_path && is_disabled(family.fast_path, engine);
  const bool lacks_tile = !family.tile.empty() && engine.tuning().avoids("int8_matrices");
  return !lacks_path && !lacks_tile && family.applies(dtype, engine.info());
}

const Family& family_named(std::string_view name) {
  const auto* const found = std::ranges::find(kFamilies, name, &Family::name);
  invariant(found != std::end(kFamilies), "there is no check \"{}\"", name);
  return *found;
}

}  // namespace

Check check_named(std::string_view name) { return check_of(family_named(name), DType::kFloat32); }

bool applies_to(std::string_view name, const Engine& engine) {
  return runs_on(family_named(name), DType::kFloat32, engine);
}

Check tile_check(const Tile& tile) {
  Family family{
      .name = "matmul",
      .make = [](DType t) { return matmul_case(t, size_of(t) == 2 ? kHalfMatmul : kVectorMatmul); },
      .kernels = "matmul"};
  // Nothing promises that dot2 keeps subnormals, of which gradients have many.
  if (tile.uses_dot2) family.make = [](DType) { return subnormal_matmul_case(kHalfMatmul); };
  Check check = check_of(family, tile.needs_half() ? DType::kFloat16 : DType::kFloat32);
  check.test.name += text(" with the tile {}", tile.name);
  check.kernels = {text("matmul:{}", tile.threads())};
  check.tile = &tile;
  return check;
}

std::vector<Check> selftest_checks(const Engine& engine) {
  const DeviceInfo& device = engine.info();
  std::vector<Check> all;
  const auto add = [&](Check check, const char* fast_path) {
    check.suspects = suspects_of(check, fast_path, engine);
    all.push_back(std::move(check));
  };
  const auto add_families = [&](DType dtype) {
    for (const Family& family : kFamilies) {
      if (runs_on(family, dtype, engine)) add(check_of(family, dtype), family.fast_path);
    }
  };
  add_families(DType::kFloat32);
  // float16 can use every tile that float32 can, and the cooperative ones.
  for (const Tile* tile : usable_tiles(DType::kFloat16, device)) {
    if (!engine.tuning().switched_off.contains(tile->name)) add(tile_check(*tile), "");
  }
  add_families(DType::kFloat16);
  add_families(DType::kBFloat16);
  if (device.has_float64) add_families(DType::kFloat64);
  return all;
}

}  // namespace anygpu
