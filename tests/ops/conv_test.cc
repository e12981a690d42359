#include "ops/conv/conv.h"

#include "ops/conv/winograd_choice.h"
#include "ops/product_support.h"

namespace anygpu::testing {
namespace {

struct ConvCase {
  Shape input;
  Shape filter;
  WindowOptions options;
};

// The three passes by their definition: every product of the forward pass adds to each of them.
struct Reference {
  explicit Reference(const ConvCase& test)
      : window(resolve_window(spatial_sizes(test.input), test.filter.sub(0, test.input.size() - 2),
                              test.options)),
        output(output_shape(test.input[0], window, test.filter.back())),
        x(small_numbers(test.input, 1)),
        w(small_numbers(test.filter, 2)),
        dy(small_numbers(output, 3)),
        y(dy.size()),
        dx(x.size()),
        dw(w.size()),
        channels(test.input.back()),
        group_channels(test.filter[window.size()]),
        filters(test.filter.back()) {
    for (int64_t image = 0; image < test.input[0]; ++image) visit(0, image, 0, image);
  }

  void visit(int axis, int64_t from, int64_t tap, int64_t to) {
    if (axis == window.size()) return multiply(from, tap, to);
    const WindowAxis& a = window[axis];
    for (int64_t o = 0; o < a.output; ++o) {
      for (int64_t t = 0; t < a.size; ++t) {
        const int64_t i = o * a.stride + t * a.dilation - a.before;
        if (i < 0 || i >= a.input) continue;
        visit(axis + 1, from * a.input + i, tap * a.size + t, to * a.output + o);
      }
    }
  }

  void multiply(int64_t from, int64_t tap, int64_t to) {
    const int64_t group_filters = filters / (channels / group_channels);
    for (int64_t f = 0; f < filters; ++f) {
      for (int64_t c = 0; c < group_channels; ++c) {
        const int64_t i = from * channels + f / group_filters * group_channels + c;
        const int64_t k = (tap * group_channels + c) * filters + f, o = to * filters + f;
        y[o] += x[i] * w[k];
        dx[i] += dy[o] * w[k];
        dw[k] += x[i] * dy[o];
      }
    }
  }

  Window window;
  Shape output;
  std::vector<float> x, w, dy, y, dx, dw;
  int64_t channels, group_channels, filters;
};

void check_conv(Engine& engine, const ConvCase& test, bool strided = false, float tolerance = 0,
                DType dtype = DType::kFloat32) {
  SCOPED_TRACE(text("{} by {}, strides {}, dilations {}", test.input, test.filter,
                    test.options.strides, test.options.dilations));
  const Reference want(test);
  const auto upload = [&](const Shape& shape, const std::vector<float>& values) {
    const Tensor tensor = numbers(engine, dtype, shape, values);
    return strided ? column_major(tensor) : tensor;
  };
  const Tensor x = upload(test.input, want.x), w = upload(test.filter, want.w);
  const Tensor dy = upload(want.output, want.dy);
  expect_elements(conv(x, w, test.options), want.y, tolerance);
  expect_elements(conv_input_gradient(test.input, w, dy, test.options), want.dx, tolerance);
  expect_elements(conv_filter_gradient(x, test.filter, dy, test.options), want.dw, tolerance);
}

constexpr Padding kSame = Padding::kSame, kExplicit = Padding::kExplicit;

class ConvTile : public ForcedTileTest {};

// Every pass has more than one tile of rows, and more than one step of depth.
TEST_P(ConvTile, StridedWithPadding) {
  check_conv(*GetParam().open(),
             {{2, 19, 20, 24}, {3, 3, 24, 36}, {.strides = {2, 2}, .padding = kSame}});
}

INSTANTIATE_TEST_SUITE_P(Every, ConvTile, every_tile(), tile_case_name);

const ConvCase kGeometries[] = {
    {{2, 6, 5, 16}, {3, 3, 16, 16}, {.padding = kSame}},
    {{1, 9, 8, 3}, {7, 7, 3, 5}, {.strides = {2, 2}, .padding = kSame}},
    {{1, 8, 8, 4}, {4, 4, 4, 8}, {.strides = {2, 2}, .padding = kSame}},
    {{2, 7, 8, 4}, {1, 1, 4, 6}, {.strides = {2, 2}}},
    {{2, 5, 4, 12}, {1, 1, 12, 7}, {}},
    {{1, 10, 11, 2}, {2, 3, 2, 1}, {.strides = {3, 1}}},
    {{1, 9, 9, 1}, {3, 3, 1, 4}, {.strides = {3, 3}}},
    {{1, 11, 12, 3}, {3, 2, 3, 4}, {.strides = {2, 3}, .dilations = {2, 2}, .padding = kSame}},
    {{1, 20, 3}, {3, 3, 2}, {.strides = {4}, .dilations = {6}, .padding = kSame}},
    {{2, 3, 2}, {2, 2, 3}, {.strides = {5}, .padding = kSame}},
    {{1, 4, 5, 6}, {2, 3, 2, 9}, {{1, 2}, {}, kExplicit, {3, 0, 1, 4}}},
    {{1, 1, 1, 8}, {3, 3, 4, 8}, {.padding = kSame}},
    {{1, 4, 5, 4, 2}, {2, 3, 3, 2, 3}, {.strides = {1, 2, 1}, .padding = kSame}},
    // Thin, in the input's gradient and then in the forward pass.
    {{2, 9, 8, 3}, {4, 3, 3, 16}, {.strides = {2, 2}, .padding = kSame}},
    {{2, 6, 7, 12}, {3, 3, 12, 3}, {.dilations = {1, 2}, .padding = kSame}},
    // Depthwise.
    {{2, 6, 7, 8}, {3, 3, 1, 8}, {.padding = kSame}},
    {{2, 40, 2}, {11, 1, 2}, {.dilations = {2}}},
    {{1, 3, 5, 4}, {2, 2, 1, 4}, {{}, {}, kExplicit, {3, 0, 1, 2}}},
    {{1, 3, 4, 5, 2}, {2, 3, 2, 1, 2}, {.padding = kSame}},
    {{1, 9, 8, 3}, {5, 5, 1, 6}, {.strides = {2, 2}, .padding = kSame}},
    {{1, 9, 11, 4}, {2, 3, 1, 4}, {.strides = {2, 3}, .dilations = {2, 2}}},
};

// The interpreter also checks every address and every claim of alignment.
TEST(Conv, Geometries) {
  for (const std::string tile : {"small", "sliver", "cpu-small"}) {
    const auto engine =
        open_engine("interpreter", "architecture=cpu,avx512=on,splits=1,tile=" + tile);
    for (const ConvCase& test : kGeometries) check_conv(*engine, test);
  }
}

class ConvHalves : public ::testing::TestWithParam<CooperativeTile> {};

TEST_P(ConvHalves, EveryPass) {
  const ConvCase cases[] = {
      {{1, 9, 8, 8}, {3, 3, 8, 40}, {.strides = {2, 2}, .padding = kSame}},
      {{1, 4, 5, 32}, {2, 2, 32, 32}, {.padding = kSame}},
      {{2, 7, 6, 14}, {3, 2, 7, 10}, {.dilations = {2, 1}, .padding = kSame}},
  };
  const auto engine = GetParam().open();
  for (const ConvCase& test : cases) check_conv(*engine, test, false, 0, DType::kFloat16);
  check_conv(*GetParam().open(2), cases[0], /*strided=*/true, 0, DType::kFloat16);
}

INSTANTIATE_TEST_SUITE_P(Cooperative, ConvHalves, every_cooperative_tile(), cooperative_case_name);
INSTANTIATE_TEST_SUITE_P(Dot, ConvHalves, every_dot_tile(), cooperative_case_name);

TEST(Conv, GeometriesSplitAndColumnMajor) {
  const auto engine = open_engine("interpreter", "architecture=cpu,tile=emulated-small,splits=3");
  for (const ConvCase& test : kGeometries) check_conv(*engine, test, /*strided=*/true);
}

TEST(Conv, PackedLoopOnThreeChannelsAndOnGroups) {
  if (!opencl_is_pocl()) GTEST_SKIP() << "needs PoCL";
  const auto engine = open_engine("opencl", "architecture=cpu,tile=cpu-small,splits=2");
  check_conv(*engine, {{2, 23, 20, 3}, {7, 7, 3, 20}, {.strides = {2, 2}, .padding = kSame}});
  check_conv(*engine, {{1, 9, 17, 4}, {3, 2, 2, 6}, {.dilations = {2, 1}}}, /*strided=*/true);
}

TEST(Conv, DepthwiseAndThinAsOnAGpu) {
  const auto engine = open_engine("vulkan");
  check_conv(*engine, {{2, 19, 18, 8}, {3, 3, 1, 8}, {.padding = kSame}});
  check_conv(*engine, {{1, 9, 8, 3}, {4, 4, 3, 16}, {.strides = {2, 2}, .padding = kSame}});
}

TEST(Conv, DepthwiseWithAFilterTooLongForOneWorkgroup) {
  check_conv(*open_engine("vulkan"), {{1, 40, 2}, {66000, 1, 2}, {.padding = kSame}});
}

TEST(Conv, Winograd) {
  // The results reach about 200, so this is a few units in the last place of the largest.
  constexpr float kTolerance = 5e-4;
  const ConvCase padded{{2, 9, 6, 16}, {3, 3, 16, 16}, {.padding = kSame}};
  const auto engine = open_engine("interpreter", "winograd=on");
  check_conv(*engine, padded, false, kTolerance);
  EXPECT_EQ(engine->stats().launches, 12) << "each pass has three transforms and a product";
  check_conv(*engine, {{1, 3, 11, 5}, {3, 3, 5, 6}, {}}, /*strided=*/true, kTolerance);
  check_conv(*engine, {{1, 1, 4, 5}, {3, 3, 5, 6}, {{}, {}, kExplicit, {4, 0, 1, 3}}}, false,
             kTolerance);
  check_conv(*open_engine("vulkan", "winograd=on"), padded, false, kTolerance);
  check_conv(*open_engine("interpreter", "winograd=on,architecture=cpu"), padded, false,
             kTolerance);
}

TEST(Conv, WinogradTransformsWithEachVectorWidth) {
  for (const char* architecture : {"nvidia", "intel"}) {
    check_conv(*open_engine("interpreter", text("winograd=on,architecture={}", architecture)),
               {{1, 5, 6, 8}, {3, 3, 8, 12}, {.padding = kSame}}, false, 5e-4);
  }
}

// F(2x2, 3x3) only adds and halves, so it is exact on small numbers. The filter's gradient takes
// the direct form at these sizes.
const ConvCase kFusedCases[] = {
    {{3, 9, 7, 72}, {3, 3, 72, 36}, {.padding = kSame}},
    {{1, 5, 12, 11}, {3, 3, 11, 6}, {}},
    {{1, 1, 4, 5}, {3, 3, 5, 7}, {{}, {}, kExplicit, {4, 0, 1, 3}}},
};

// The interpreter checks each address and alignment.
TEST(FusedWinograd, OddSizesAndAnyStrides) {
  for (const char* more : {"", "narrow_reach=0"}) {
    const auto engine =
        open_engine("interpreter", text("fused_winograd=on,max_shared_bytes=32768,{}", more));
    for (const ConvCase& test : kFusedCases) check_conv(*engine, test);
    check_conv(*engine, kFusedCases[1], /*strided=*/true);
  }
}

TEST(FusedWinograd, HalfPrecision) {
  const auto engine = open_engine("interpreter", "fused_winograd=on");
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16})
    check_conv(*engine, kFusedCases[2], false, 0, dtype);
}

TEST(FusedWinograd, OnBothDrivers) {
  for (const char* device : {"vulkan", "opencl"}) {
    const ConvCase& test = kFusedCases[0];
    const Reference want(test);
    const auto engine = open_engine(device, "fused_winograd=on");
    const Tensor x = floats(*engine, test.input, want.x), w = floats(*engine, test.filter, want.w);
    expect_elements(conv(x, w, test.options), want.y);
    EXPECT_EQ(engine->stats().launches, 2) << device;
  }
}

TEST(FusedWinograd, TakesAnEpilogueAndStoresNoTransformedImage) {
  const ConvCase test{{1, 32, 32, 8}, {3, 3, 8, 8}, {.padding = kSame}};
  Reference want(test);
  const auto engine = open_engine("interpreter", "fused_winograd=on");
  const Tensor x = floats(*engine, test.input, want.x), w = floats(*engine, test.filter, want.w);
  const std::vector<float> bias = small_numbers({8}, 4);
  const auto activation = [](Value y, Value b) { return max(y + b, 0); };
  const Tensor result =
      map(DType::kFloat32, activation, conv(x, w, test.options), floats(*engine, {8}, bias));
  for (size_t i = 0; i < want.y.size(); ++i) want.y[i] = std::max(want.y[i] + bias[i % 8], 0.0F);
  expect_elements(result, want.y);
  EXPECT_EQ(engine->stats().launches, 2);
  EXPECT_LT(engine->stats().peak_bytes, 3 * x.bytes());
}

// Threads that stand for padding load some other element, and must drop it.
TEST(FusedWinograd, AnInfinityOrANanReachesOnlyTheOutputsThatReadIt) {
  const Shape input{2, 5, 7, 5}, filter{3, 3, 5, 6};
  std::vector<float> x = small_numbers(input, 1);
  x.front() = NAN;
  x[x.size() / 4] = -INFINITY;
  x.back() = INFINITY;
  const auto result = [&](const char* switches) {
    const auto engine = open_engine("interpreter", switches);
    return conv(floats(*engine, input, x), floats(*engine, filter, small_numbers(filter, 2)),
                {{}, {}, kExplicit, {4, 1, 1, 4}})
        .to_vector<float>();
  };
  const std::vector<float> fused = result("fused_winograd=on"), direct = result("winograd=off");
  for (size_t i = 0; i < direct.size(); ++i) {
    ASSERT_EQ(std::isfinite(fused[i]), std::isfinite(direct[i])) << i;
    ASSERT_TRUE(!std::isfinite(direct[i]) || fused[i] == direct[i]) << i;
  }
}

TEST(WinogradChoice, FollowsTheShapeTheDeviceAndTheSwitches) {
  using enum WinogradForm;
  struct Row {
    const char* switches;
    int64_t side;
    int64_t channels;
    WinogradForm expected;
    ConvPass pass = ConvPass::kForward;
  };
  const Row rows[] = {
      {"", 256, 64, kFused},
      {"", 256, 64, kFused, ConvPass::kInputGradient},
      {"", 64, 512, kThreePass},
      {"", 64, 512, kThreePass, ConvPass::kFilterGradient},
      {"", 256, 8, kNone},
      {"", 4, 64, kNone},
      {"fused_winograd=on", 4, 8, kFused},
      {"fused_winograd=on", 4, 8, kNone, ConvPass::kFilterGradient},
      {"fused_winograd=on,winograd=off", 256, 64, kNone},
      {"fused_winograd=off", 256, 32, kNone},
      {"fused_winograd=on,max_shared_bytes=16384", 256, 32, kNone},
      {"fused_winograd=on,max_group_size=128", 256, 32, kNone},
      {"chip=8086:56a0", 256, 32, kNone},
  };
  for (const Row& row : rows) {
    const TestSwitches switches(text("chip=1002:73ff,{}", row.switches));
    DeviceInfo device = open_engine("interpreter", text("chip=1002:73ff,{}", row.switches))->info();
    device.memory_bytes = uint64_t{8} << 30;
    const ConvShape shape{
        .in_channels = row.channels,
        .out_channels = row.channels,
        .window = resolve_window({row.side, row.side}, {3, 3}, {.padding = kSame})};
    EXPECT_EQ(choose_winograd(row.pass, shape, DType::kFloat32, device, switches), row.expected)
        << row.switches << " " << row.side << " " << row.channels;
  }
}

TEST(Conv, EmptyOperandsGiveZeros) {
  const auto engine = open_engine("interpreter");
  check_conv(*engine, {{0, 5, 5, 2}, {3, 3, 2, 4}, {}});
  check_conv(*engine, {{1, 2, 5, 2}, {3, 3, 2, 4}, {}});
  check_conv(*engine, {{1, 0, 5, 2}, {1, 3, 2, 4}, {{}, {}, kExplicit, {1, 1, 0, 0}}});
}

}  // namespace
}  // namespace anygpu::testing
