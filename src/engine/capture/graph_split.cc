#include "engine/capture/graph_split.h"

#include <numeric>

#include "device/device.h"

namespace anygpu {
namespace {

// A launch takes about as long as moving this much.
constexpr uint64_t kBytesPerLaunch = 1 << 20;
// A split must save one part in so many of the launches and bytes. A training step, with only a
// few tables unchanged, stays below that.
constexpr uint64_t kLeastSavedShare = 100;

// What a value depends on. Each includes those before it.
enum class Origin : uint8_t { kConstants, kWeights, kData };

class Splitter {
 public:
  Splitter(const SplittableGraph& whole, const std::vector<int>& weights, uint64_t most_kept_bytes)
      : whole_(whole),
        nodes_(whole.graph.nodes),
        values_(whole.graph.values),
        weights_(weights),
        is_kept_(values_.size()) {
    find_origins();
    choose_kept(most_kept_bytes);
    std::vector<bool> is_read = is_kept_;
    derivation_ = writers_of(is_read, [](const Node&, int) { return true; });
    std::ranges::copy_if(weights, std::back_inserter(sources_),
                         [&](int value) { return is_read[value]; });
  }

  const std::vector<int>& sources() const { return sources_; }
  bool pays() const;
  GraphSplit split() const;

 private:
  void find_origins();
  Origin origin_of_inputs(int node) const;
  std::vector<bool> find_values_of_dataless_results() const;
  void choose_kept(uint64_t most_bytes);
  // In order, the nodes that write the needed values. What one of those reads is needed too, where
  // follows(node, value) says so.
  template <class Follows>
  std::vector<int> writers_of(std::vector<bool>& is_needed, const Follows& follows) const;

  const SplittableGraph& whole_;
  const Nodes& nodes_;
  const std::vector<ValueInfo>& values_;
  const std::vector<int>& weights_;
  // By node.
  std::vector<bool> varies_;
  // By value.
  std::vector<Origin> origins_;
  std::vector<bool> is_kept_;
  // Nodes.
  std::vector<int> derivation_, rest_;
  std::vector<int> sources_;
};

template <class Follows>
std::vector<int> Splitter::writers_of(std::vector<bool>& is_needed, const Follows& follows) const {
  std::vector<int> writers;
  for (int index = static_cast<int>(nodes_.size()) - 1; index >= 0; --index) {
    const Node& node = nodes_[index];
    if (std::ranges::none_of(node.outputs, [&](const View& view) { return is_needed[view.value]; }))
      continue;
    writers.push_back(index);
    node.for_each_read([&](const Operand& read) {
      if (follows(node, read.view.value)) is_needed[read.view.value] = true;
    });
    // Such a node may read its outputs.
    if (node.kind != Node::Kind::kRun) continue;
    for (const View& output : node.outputs) is_needed[output.value] = true;
  }
  std::ranges::reverse(writers);
  return writers;
}

Origin Splitter::origin_of_inputs(int node) const {
  Origin origin = varies_[node] ? Origin::kData : Origin::kConstants;
  nodes_[node].for_each_read(
      [&](const Operand& read) { origin = std::max(origin, origins_[read.view.value]); });
  return origin;
}

void Splitter::find_origins() {
  varies_.resize(nodes_.size());
  for (const int node : whole_.varying_nodes) varies_[node] = true;
  for (const ValueInfo& value : values_)
    origins_.push_back(value.is_temporary ? Origin::kConstants : Origin::kData);
  for (const int value : whole_.constants) origins_[value] = Origin::kConstants;
  for (const int value : weights_) origins_[value] = Origin::kWeights;

  // Only a value's last content can be kept, and a weight that the graph writes has changed.
  std::vector<bool> was_read(values_.size());
  for (const Node& node : nodes_) {
    for (const View& output : node.outputs) {
      if (was_read[output.value] || !values_[output.value].is_temporary)
        origins_[output.value] = Origin::kData;
    }
    node.for_each_read([&](const Operand& read) {
      if (!node.writes(read.view.value)) was_read[read.view.value] = true;
    });
  }
  // A node's outputs share one origin, so a value's last writer can affect the earlier ones.
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (int node = 0; node < nodes_.size(); ++node) {
      const std::vector<View>& outputs = nodes_[node].outputs;
      Origin origin = origin_of_inputs(node);
      for (const View& output : outputs) origin = std::max(origin, origins_[output.value]);
      for (const View& output : outputs)
        has_changed |= std::exchange(origins_[output.value], origin) != origin;
    }
  }
}

// A result that depends on no data is computed afresh, with all that leads to it. Otherwise a
// benchmark that holds its batch in a variable would time nothing.
std::vector<bool> Splitter::find_values_of_dataless_results() const {
  std::vector<bool> is_needed(values_.size());
  for (int node = 0; node < nodes_.size(); ++node) {
    const auto escapes = [&](const View& view) { return values_[view.value].escapes; };
    if (std::ranges::none_of(nodes_[node].outputs, escapes)) continue;
    if (origin_of_inputs(node) == Origin::kData) continue;
    nodes_[node].for_each_read([&](const Operand& read) { is_needed[read.view.value] = true; });
  }
  writers_of(is_needed, [](const Node&, int) { return true; });
  return is_needed;
}

void Splitter::choose_kept(uint64_t most_bytes) {
  const std::vector<bool> is_computed_anyway = find_values_of_dataless_results();
  std::vector<bool> is_needed;
  is_needed.reserve(values_.size());
  for (const ValueInfo& value : values_) is_needed.push_back(value.escapes);
  rest_ = writers_of(is_needed, [&](const Node& reader, int value) {
    if (reader.writes(value)) return true;
    const uint64_t bytes = align_region(values_[value].bytes);
    const bool can_keep = origins_[value] == Origin::kWeights && whole_.is_stored[value] &&
                          !is_computed_anyway[value] && bytes <= most_bytes;
    if (can_keep && !is_kept_[value]) {
      is_kept_[value] = true;
      most_bytes -= bytes;
    }
    return !is_kept_[value];
  });
}

bool Splitter::pays() const {
  uint64_t all = 0, saved = 0;
  for (int value = 0; value < values_.size(); ++value) {
    const uint64_t cost = kBytesPerLaunch + values_[value].bytes;
    if (whole_.is_stored[value]) all += cost;
    if (is_kept_[value]) saved += cost;
  }
  return saved > 0 && saved >= all / kLeastSavedShare;
}

GraphSplit Splitter::split() const {
  std::vector<ValueInfo> values = values_;
  std::vector<int> renamed(values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (int value = 0; value < renamed.size(); ++value) {
    if (!is_kept_[value]) continue;
    renamed[value] = static_cast<int>(values.size());
    values.push_back({.bytes = values_[value].bytes, .escapes = true});
  }
  GraphSplit split{{.values = values}, {.values = values}, sources_};
  for (const int index : derivation_) {
    Node& node = split.derivation.nodes.emplace_back(nodes_[index]);
    node.for_each_read([&](Operand& read) { read.view.value = renamed[read.view.value]; });
    for (View& output : node.outputs) output.value = renamed[output.value];
  }
  // A writer of a kept value may stay for another of its outputs. It then works on a temporary.
  for (const int index : rest_) {
    Node& node = split.rest.nodes.emplace_back(nodes_[index]);
    node.for_each_read([&](Operand& read) {
      if (!node.writes(read.view.value)) read.view.value = renamed[read.view.value];
    });
  }
  return split;
}

}  // namespace

std::optional<GraphSplit> split_graph(const SplittableGraph& whole, const std::vector<int>& weights,
                                      uint64_t most_kept_bytes) {
  const Splitter splitter(whole, weights, most_kept_bytes);
  return splitter.pays() ? std::optional(splitter.split()) : std::nullopt;
}

std::vector<int> sources_of_split(const SplittableGraph& whole, const std::vector<int>& weights,
                                  uint64_t most_kept_bytes) {
  const Splitter splitter(whole, weights, most_kept_bytes);
  return splitter.pays() ? splitter.sources() : std::vector<int>();
}

}  // namespace anygpu
