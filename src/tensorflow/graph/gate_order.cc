#include "tensorflow/graph/gate_order.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <unordered_map>

#include "base/log.h"
#include "base/os/export.h"

namespace anygpu::tf {
namespace {

constexpr int kParametersInput = 3;

struct Packing {
  std::string_view mode;
  // Which of Split's outputs comes first, second and so on.
  Dims parts;
  std::string_view order;
};
const Packing kPackings[] = {
    {"gru", {0, 1, 2}, kKerasOrder},
    {"gru", {1, 0, 2}, kCudnnOrder},
    {"lstm", {0, 1, 2, 3}, kCudnnOrder},
    {"lstm", {0, 1, 3, 2}, kMiopenOrder},
};

// The nodes of one graph or function, followed from consumer to producer.
class Producers {
 public:
  struct Source {
    // Null for a function's argument.
    const NodeDef* node = nullptr;
    int output = 0;

    bool is(std::string_view op) const { return node != nullptr && node->op == op; }
  };

  explicit Producers(const std::vector<NodeDef>& nodes) {
    for (const NodeDef& node : nodes) by_name_.emplace(node.name, &node);
  }

  // Where an input comes from, looking through the ops that hand a tensor on or rearrange it.
  Source of(const NodeDef& consumer, size_t position) const {
    Source source = direct(consumer, position);
    // A damaged graph may have a cycle.
    for (size_t hops = 0; source.node != nullptr && hops < by_name_.size(); ++hops) {
      if (source.is("IdentityN")) {
        source = direct(*source.node, source.output);
      } else if (is_one_of(source.node->op, {"Identity", "Snapshot", "StopGradient", "Cast",
                                             "Enter", "Switch", "Reshape", "Transpose"})) {
        source = direct(*source.node, 0);
      } else {
        break;
      }
    }
    return source;
  }

 private:
  Source direct(const NodeDef& consumer, size_t position) const {
    if (position >= consumer.inputs.size()) return {};
    const std::string_view input = consumer.inputs[position];
    const auto found = by_name_.find(producer_of(input));
    if (is_control_input(input) || found == by_name_.end()) return {};
    Source source{found->second};
    if (const size_t colon = input.rfind(':'); colon != std::string_view::npos) {
      std::from_chars(input.data() + colon + 1, input.data() + input.size(), source.output);
    }
    return source;
  }

  std::unordered_map<std::string_view, const NodeDef*> by_name_;
};

// Keras splits the kernel and the recurrent kernel by columns, and concatenates the parts of each.
bool packs_as(const Producers& producers, const NodeDef& concat, const Packing& packing) {
  const int gates = packing.parts.size();
  constexpr int kWeightsAndBiases = 4;
  if (value_of(concat.attributes, "N").integer != kWeightsAndBiases * gates) return false;
  for (int i = 0; i < 2 * gates; ++i) {
    const Producers::Source part = producers.of(concat, i);
    if (!part.is("Split") || part.output != packing.parts[i % gates]) return false;
    const Producers::Source axis = producers.of(*part.node, 0);
    if (axis.node == nullptr || constant_integer(*axis.node) != 1) return false;
  }
  return true;
}

std::string_view order_of(const Producers& producers, const NodeDef& rnn) {
  const std::string mode = value_of(rnn.attributes, "rnn_mode").string;
  const Producers::Source parameters = producers.of(rnn, kParametersInput);
  if (parameters.is("Const")) {
    // A folded node keeps its name. Of Keras's layers only LSTM and GRU put the batch first.
    const std::string& name = parameters.node->name;
    const bool was_concat = name.substr(name.rfind('/') + 1).starts_with("concat");
    const bool batch_first = rnn.attributes.contains("time_major") &&
                             value_of(rnn.attributes, "time_major").integer == 0;
    return was_concat && batch_first && !mode.starts_with("rnn_") ? kUnknownOrder : kCudnnOrder;
  }
  if (!parameters.is("ConcatV2")) return kCudnnOrder;
  for (const Packing& packing : kPackings) {
    // A saved graph omits the default mode.
    const bool same_cell = packing.mode == (mode.empty() ? "lstm" : mode);
    if (same_cell && packs_as(producers, *parameters.node, packing)) return packing.order;
  }
  return kCudnnOrder;
}

// The backward ops need no mark: the reserve space tells them.
bool lacks_order(const NodeDef& node) {
  return is_one_of(node.op, {"CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"}) &&
         !node.attributes.contains(kGateOrderAttribute);
}

bool mark(std::vector<NodeDef>& nodes) {
  if (std::none_of(nodes.begin(), nodes.end(), lacks_order)) return false;
  const Producers producers(nodes);
  for (NodeDef& node : nodes) {
    if (!lacks_order(node)) continue;
    node.attributes.emplace(kGateOrderAttribute, string_value(order_of(producers, node)));
  }
  return true;
}

}  // namespace

bool mentions_cudnn_rnn(std::string_view graph_def) { return contains(graph_def, "CudnnRNN"); }

bool mark_gate_orders(GraphDef& graph) {
  bool changed = mark(graph.nodes);
  for (FunctionDef& function : graph.functions) changed |= mark(function.nodes);
  return changed;
}

// For Python, which sees a graph before Grappler does. Takes a serialized GraphDef. Gives the
// marked one, which the caller frees with anygpu_free(), or null if there is nothing to mark.
extern "C" ANYGPU_EXPORT char* anygpu_mark_gate_orders(const char* graph_def, size_t* size) {
  try {
    GraphDef graph = parse_graph({graph_def, *size});
    if (!mark_gate_orders(graph)) return nullptr;
    const std::string marked = serialize(graph);
    *size = marked.size();
    return static_cast<char*>(std::memcpy(new char[*size], marked.data(), *size));
  } catch (const std::exception& error) {
    log_message(LogLevel::kWarning, "cannot tell the gate order of a graph: {}", error.what());
    return nullptr;
  }
}

}  // namespace anygpu::tf
