#include "tensorflow/cluster/attention/score_chain.h"

namespace anygpu::tf {
namespace {

using Role = AttentionRole;

class ChainReader {
 public:
  ChainReader(const AttentionPatterns& patterns, const DeferredValues& deferred)
      : patterns_(patterns), deferred_(deferred) {}

  void read(const PlacedValue& scores) {
    const int member = patterns_.producer(scores.value);
    const Role role = patterns_.role(member);
    const ClusterProgram::Member& definition = patterns_.definition(member);
    const std::vector<int>& inputs = definition.inputs;
    const auto count = std::ranges::count_if(inputs, [&](int input) { return is_scores(input); });
    const Dims& axes = deferred_.scores(scores.value)->axes;

    if (role == Role::kMatmul || role == Role::kSoftmax ||
        (role == Role::kSubtract && count == 2)) {
      expect_in_attention(chain.sources.size() < 2, "it multiplies three tensors of scores");
      chain.sources.push_back(scores);
    } else if (role == Role::kTranspose) {
      Dims inverse(axes.size());
      for (int axis = 0; axis < axes.size(); ++axis) inverse[axes[axis]] = axis;
      read({inputs[0], scores.places.permuted(inverse)});
    } else if (role == Role::kReshape || role == Role::kSum) {
      read_input(inputs[0], scores.places);
    } else if (role == Role::kMultiply && count == 2) {
      for (const int input : inputs) read_input(input, scores.places);
    } else if (role == Role::kTanhGradient && count == 2) {
      read_input(inputs[1], scores.places);
      chain.links.push_back({role, {inputs[0], scores.places}, definition.output_dtypes[0]});
    } else {
      expect_in_attention(count == 1 && role != Role::kTanhGradient,
                          "an op combines two tensors of scores");
      read_link(role, definition, scores);
    }
  }

  ScoreChain chain;

 private:
  bool is_scores(int value) const { return deferred_.scores(value) != nullptr; }

  void read_input(int value, const Layout& places) {
    const Shape& shape = deferred_.scores(value)->shape;
    expect_in_attention(element_count(shape) == places.count(),
                        "the scores are broadcast or summed");
    const std::optional<Layout> reshaped = places.reshaped(shape);
    expect_in_attention(reshaped.has_value(), "a reshape merges transposed axes");
    read({value, reshaped.value()});
  }

  void read_link(Role role, const ClusterProgram::Member& definition, const PlacedValue& result) {
    const std::vector<int>& inputs = definition.inputs;
    const int position = static_cast<int>(
        std::ranges::find_if(inputs, [&](int input) { return is_scores(input); }) - inputs.begin());
    ScoreChain::Link link{role, result, definition.output_dtypes[0]};
    if (role == Role::kSelect) {
      link.operand.value = inputs[0];
      link.kept_where = position == 1;
      link.fill = inputs[link.kept_where ? 2 : 1];
    } else if (role != Role::kCast && role != Role::kTanh) {
      const bool commutes = role == Role::kAdd || role == Role::kMultiply;
      expect_in_attention(inputs.size() == 2 && (commutes || position == 0),
                          "the scores are subtracted, divided by, or added to several tensors");
      link.operand.value = inputs[1 - position];
    }
    read_input(inputs[position], result.places);
    chain.links.push_back(link);
  }

  const AttentionPatterns& patterns_;
  const DeferredValues& deferred_;
};

}  // namespace

ScoreChain chain_of(const PlacedValue& scores, const AttentionPatterns& patterns,
                    const DeferredValues& deferred) {
  ChainReader reader(patterns, deferred);
  reader.read(scores);
  return std::move(reader.chain);
}

}  // namespace anygpu::tf
