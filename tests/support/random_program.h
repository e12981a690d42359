// Seeded random programs, which must give the same bits with fusion as without, wherever the tape
// is cut, and when they are replayed.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "engine/capture/replay.h"
#include "support/steps.h"

namespace anygpu::testing {

using Results = std::vector<std::vector<uint8_t>>;

// Further steps, each from two tensors to one of their shape.
using ExtraSteps = std::vector<Tensor (*)(const Tensor&, const Tensor&)>;

// Every tensor is a [rows, columns] float32 view. Variables are whole tensors that change in place,
// and views of them see the change. Beside them are a few integers, as a model has its counters.
class RandomProgram {
 public:
  RandomProgram(Engine& engine, int seed, int flush_percent, ExtraSteps extras = {})
      : engine_(engine),
        random_(seed),
        flushes_(seed),
        flush_percent_(flush_percent),
        extras_(std::move(extras)) {
    const Shape shapes[] = {{4, 8}, {6, 6}, {3, 20}, {1, 1}, {16, 16}, {2, 300}, {70, 5}};
    shape_ = shapes[pick(std::size(shapes))];
    for (int i = 0; i < 3; ++i) variables_.push_back(fresh());
    const int32_t counts[] = {1, 2, 3};
    counters_ = Tensor::from_host(engine, DType::kInt32, {3}, counts);
    live_ = variables_;
  }

  // The variables and the counters.
  Tensors state() const {
    Tensors all = variables_;
    all.push_back(counters_);
    return all;
  }

  // Runs on that state, with steps on the counters too, and reads nothing, as a replayed body must.
  Tensors run_on(Tensors state, int steps) {
    counters_ = state.back();
    state.pop_back();
    live_ = variables_ = std::move(state);
    for (int i = 0; i < steps; ++i) {
      if (pick(12) == 0) live_.push_back(counted(any()));
      advance();
    }
    return live_;
  }

  Results run(int steps) {
    for (int i = 0; i < steps; ++i) {
      advance();
      if (flushes_() % 100 < flush_percent_) engine_.flush();
      if (pick(40) == 0) observe(any());
    }
    for (const Tensor& tensor : live_) observe(tensor);
    for (const Tensor& tensor : variables_) observe(tensor);
    return results_;
  }

 private:
  int pick(size_t count) { return static_cast<int>(random_() % count); }
  Tensor any() { return pick(2) ? live_.back() : live_[pick(live_.size())]; }
  Tensor variable() { return variables_[pick(variables_.size())]; }
  void observe(const Tensor& tensor) { results_.push_back(tensor.to_vector<uint8_t>()); }

  Tensor fresh() {
    std::vector<float> values(element_count(shape_));
    for (float& value : values) value = static_cast<float>(pick(2001) - 1000) / 777;
    return floats(engine_, shape_, values);
  }

  // Keeps the numbers finite, since NaNs need not agree in their bits.
  static Tensor bounded(const Tensor& a) {
    return map(
        a.dtype(), [](Value x) { return x / (1 + abs(x)); }, a);
  }

  Tensor rearranged(const Tensor& a) {
    const int axis = pick(2);
    const int64_t size = shape_[axis];
    switch (pick(4)) {
      case 0:
        return a.permute({1, 0}).reshape(shape_);
      case 1:
        return a.slice(axis, size - 1, size, -1);
      case 2:
        return a.slice(axis, pick(size), 1).broadcast_to(shape_);
      default:
        return a;
    }
  }

  Tensor concatenated(const Tensor& a, const Tensor& b) {
    const int axis = pick(2);
    const int64_t cut = pick(shape_[axis] + 1), rest = shape_[axis] - cut;
    Tensor result = Tensor::empty(engine_, a.dtype(), shape_);
    copy_into(result.slice(axis, 0, cut), scaled(a.slice(axis, rest, cut), 0.5));
    copy_into(result.slice(axis, cut, rest), b.slice(axis, 0, rest));
    return result;
  }

  Tensor gathered(const Tensor& a, const Tensor& b) {
    return generate(engine_, a.dtype(), shape_, [&](Element& e) {
      const Value above = e.coordinate(0) - 1;
      return e.at(a, {above, e.coordinate(1)}, above >= 0) + e.load(b);
    });
  }

  void update(const Tensor& amount) {
    const Tensor target = variable();
    const int axis = pick(2);
    const int64_t half = shape_[axis] / 2, first = pick(half + 1);
    switch (pick(5)) {
      case 0:
        return copy_into(target, amount);
      case 1:
        return add_in_place(target.slice(axis, first, half), bounded(amount.slice(axis, 0, half)));
      case 2:
        return target.write(fresh().to_vector<float>().data());
      default:
        return add_in_place(target, bounded(amount));
    }
  }

  Tensor counted(const Tensor& a) {
    const Tensor one = counters_.slice(0, pick(3), 1);
    switch (pick(16)) {
      case 0:  // From now on only the device knows them.
        copy_into(one, converted(scaled(bounded(a.slice(0, 0, 1).slice(1, 0, 1)), 9), DType::kInt32)
                           .reshape({1}));
        break;
      case 1:
        copy_into(counters_, full(engine_, DType::kInt32, {3}, 5));
        break;
      default:
        add_in_place(one, full(engine_, DType::kInt32, {1}, pick(3)));
    }
    const Tensor factor = converted(pick(2) ? one : counters_, DType::kFloat32);
    return bounded(times(a, summed(factor, {0})));
  }

  void advance() {
    step();
    while (live_.size() > 5 || (live_.size() > 1 && pick(3) == 0)) {
      live_.erase(live_.begin() + pick(live_.size() - 1));
    }
  }

  void step() {
    const Tensor a = any();
    const Tensor b = pick(4) ? any() : variable();
    if (!extras_.empty() && pick(5) == 0)
      return live_.push_back(bounded(extras_[pick(extras_.size())](a, b)));
    switch (pick(13)) {
      case 0:
        return live_.push_back(bounded(plus(a, b)));
      case 1:
        return live_.push_back(bounded(times(a, b)));
      case 2:
        return live_.push_back(rearranged(b));
      case 3:
        return live_.push_back(copy_of(rearranged(b)));
      case 4: {
        const Dims axes = pick(4) ? Dims{pick(2)} : Dims{0, 1};
        const Tensor rows = bounded(summed(a, axes));
        return live_.push_back(pick(2) ? times(a, rows)
                                       : plus(rows, bounded(summed(b, axes))).broadcast_to(shape_));
      }
      case 5: {
        const DType narrow = pick(2) ? DType::kFloat16 : DType::kBFloat16;
        return live_.push_back(converted(scaled(converted(a, narrow), 0.3), DType::kFloat32));
      }
      case 6:
        return live_.push_back(bounded(neighbour_sums(a)));
      case 7:
        return live_.push_back(concatenated(a, b));
      case 8:
        return live_.push_back(gathered(a, bounded(b)));
      case 9:
        return live_.push_back(pick(2) ? fresh() : full(engine_, DType::kFloat32, shape_, 0.37));
      case 10:
        return live_.push_back(
            converted(converted(scaled(bounded(a), 900), DType::kInt8).bitcast(DType::kUInt8),
                      DType::kFloat32));
      default:
        return update(a);
    }
  }

  Engine& engine_;
  std::mt19937 random_;
  std::mt19937 flushes_;
  int flush_percent_;
  ExtraSteps extras_;
  Shape shape_;
  Tensors variables_;
  Tensor counters_;
  Tensors live_;
  Results results_;
};

inline void compare(const std::string& device, const std::string& switches, int programs, int steps,
                    const ExtraSteps& extras = {}) {
  const auto unfused = open_engine(device, switches + ",fusion=off");
  const auto fused = open_engine(device, switches);
  const auto cut = open_engine(device, switches + ",flush_nodes=45");
  for (int seed = 0; seed < programs; ++seed) {
    const Results expected = RandomProgram(*unfused, seed, 0, extras).run(steps);
    ASSERT_TRUE(RandomProgram(*fused, seed, 0, extras).run(steps) == expected) << "seed " << seed;
    if (device == "opencl") continue;  // PoCL compiles too slowly for a second set of kernels.
    ASSERT_TRUE(RandomProgram(*cut, seed, 4, extras).run(steps) == expected)
        << "cut, seed " << seed;
  }
  // Fusion leaves about 15% of the launches, and up to 19% in a few short programs or with few
  // bindings.
  if (extras.empty()) {
    EXPECT_LT(fused->stats().launches, unfused->stats().launches / 5);
  }
  EXPECT_EQ(fused->stats().bytes_in_use, 0);
}

// Each program runs several times on its own state, so that a replay meets new numbers.
inline void compare_replayed(const std::string& device, int programs, int steps,
                             const ExtraSteps& extras = {}, const std::string& switches = "") {
  const auto unfused = open_engine(device, switches + ",fusion=off");
  const auto replaying = open_engine(device, switches);
  const auto contents = [](Tensors tensors, const Tensors& state) {
    Results results;
    for (const Tensor& tensor : state) tensors.push_back(copy_of(tensor));
    for (const Tensor& tensor : tensors) results.push_back(tensor.to_vector<uint8_t>());
    return results;
  };
  for (int seed = 0; seed < programs; ++seed) {
    int traces = 0;
    const auto body = [&](Engine& engine, const Tensors& state) {
      traces += &engine != unfused.get();
      return RandomProgram(engine, seed, 0, extras).run_on(state, steps);
    };
    const Tensors plain = RandomProgram(*unfused, seed, 0).state();
    const Tensors state = RandomProgram(*replaying, seed, 0).state();
    for (int round = 0; round < 4; ++round) {
      const Results expected = contents(body(*unfused, plain), plain);
      const Replayed actual = replay(*replaying, hash_of(seed), state, body);
      ASSERT_TRUE(actual.results) << "seed " << seed;
      ASSERT_TRUE(contents(*actual.results, state) == expected)
          << "seed " << seed << ", round " << round;
    }
    // The counters may move to the device.
    ASSERT_LE(traces, 2) << "seed " << seed;
  }
  EXPECT_EQ(replaying->stats().bytes_in_use, 0);
}

}  // namespace anygpu::testing
