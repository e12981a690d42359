#include "ops/conv.h"

#include "ops/product_support.h"

namespace anygpu::testing {
namespace {

struct Case {
  Shape input;
  Shape filter;
  WindowOptions options;
};

// The three passes by their definition: every product of the forward pass adds to each of them.
struct Reference {
  explicit Reference(const Case& test)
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

void check(Engine& engine, const Case& test, bool strided = false, float tolerance = 0,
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

class ConvTile : public ::testing::TestWithParam<ForcedTile> {};

// Every pass has more than one tile of rows, and more than one step of depth.
TEST_P(ConvTile, StridedWithPadding) {
  check(*GetParam().open(),
        {{2, 19, 20, 24}, {3, 3, 24, 36}, {.strides = {2, 2}, .padding = kSame}});
}

INSTANTIATE_TEST_SUITE_P(Every, ConvTile, every_tile(), tile_case_name);

const Case kGeometries[] = {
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
    for (const Case& test : kGeometries) check(*engine, test);
  }
}

class ConvHalves : public ::testing::TestWithParam<CooperativeTile> {};

TEST_P(ConvHalves, EveryPass) {
  const Case cases[] = {
      {{1, 9, 8, 8}, {3, 3, 8, 40}, {.strides = {2, 2}, .padding = kSame}},
      {{1, 4, 5, 32}, {2, 2, 32, 32}, {.padding = kSame}},
      {{2, 7, 6, 14}, {3, 2, 7, 10}, {.dilations = {2, 1}, .padding = kSame}},
  };
  const auto engine = GetParam().open();
  for (const Case& test : cases) check(*engine, test, false, 0, DType::kFloat16);
  check(*GetParam().open(2), cases[0], /*strided=*/true, 0, DType::kFloat16);
}

INSTANTIATE_TEST_SUITE_P(Cooperative, ConvHalves, every_cooperative_tile(), cooperative_case_name);
INSTANTIATE_TEST_SUITE_P(Dot, ConvHalves, every_dot_tile(), cooperative_case_name);

TEST(Conv, GeometriesSplitAndColumnMajor) {
  const auto engine = open_engine("interpreter", "architecture=cpu,tile=emulated-small,splits=3");
  for (const Case& test : kGeometries) check(*engine, test, /*strided=*/true);
}

TEST(Conv, PackedLoopOnThreeChannelsAndOnGroups) {
  const auto engine = open_engine("opencl", "architecture=cpu,tile=cpu-small,splits=2");
  check(*engine, {{2, 23, 20, 3}, {7, 7, 3, 20}, {.strides = {2, 2}, .padding = kSame}});
  check(*engine, {{1, 9, 17, 4}, {3, 2, 2, 6}, {.dilations = {2, 1}}}, /*strided=*/true);
}

TEST(Conv, DepthwiseAndThinAsOnAGpu) {
  const auto engine = open_engine("vulkan");
  check(*engine, {{2, 19, 18, 8}, {3, 3, 1, 8}, {.padding = kSame}});
  check(*engine, {{1, 9, 8, 3}, {4, 4, 3, 16}, {.strides = {2, 2}, .padding = kSame}});
}

TEST(Conv, DepthwiseWithAFilterTooLongForOneWorkgroup) {
  check(*open_engine("vulkan"), {{1, 40, 2}, {66000, 1, 2}, {.padding = kSame}});
}

TEST(Conv, Winograd) {
  // The results reach about 200, so this is a few units in the last place of the largest.
  constexpr float kTolerance = 5e-4;
  const Case padded{{2, 9, 6, 16}, {3, 3, 16, 16}, {.padding = kSame}};
  const auto engine = open_engine("interpreter", "winograd=on");
  check(*engine, padded, false, kTolerance);
  EXPECT_EQ(engine->stats().launches, 12) << "each pass has three transforms and a product";
  check(*engine, {{1, 3, 11, 5}, {3, 3, 5, 6}, {}}, /*strided=*/true, kTolerance);
  check(*engine, {{1, 1, 4, 5}, {3, 3, 5, 6}, {{}, {}, kExplicit, {4, 0, 1, 3}}}, false,
        kTolerance);
  check(*open_engine("vulkan", "winograd=on"), padded, false, kTolerance);
  check(*open_engine("interpreter", "winograd=on,architecture=cpu"), padded, false, kTolerance);
}

TEST(Conv, EmptyOperandsGiveZeros) {
  const auto engine = open_engine("interpreter");
  check(*engine, {{0, 5, 5, 2}, {3, 3, 2, 4}, {}});
  check(*engine, {{1, 2, 5, 2}, {3, 3, 2, 4}, {}});
  check(*engine, {{1, 0, 5, 2}, {1, 3, 2, 4}, {{}, {}, kExplicit, {1, 1, 0, 0}}});
}

}  // namespace
}  // namespace anygpu::testing
