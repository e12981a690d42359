#include "tensorflow/graph/fused_calls.h"

#include <algorithm>
#include <set>

#include "tensorflow/c_api.h"
#include "tensorflow/devices.h"
#include "tensorflow/ops/nn/ctc.h"
#include "tensorflow/ops/nn/recurrent_layer.h"

namespace anygpu::tf {
namespace {

constexpr std::string_view kRnnLayerInterface = "anygpu_rnn_layer";
constexpr std::string_view kDenseCtcInterface = "anygpu_dense_ctc_loss";

using Functions = std::map<std::string, FunctionDef*, std::less<>>;

bool has_kernel(int64_t type) {
  return type != type_code(DType::kFloat64) ||
         std::all_of(devices().begin(), devices().end(),
                     [](const DeviceSlot& device) { return device.candidate().info.has_float64; });
}

bool is_ours(std::string_view device) {
  return device.find(text("/device:{}:", device_type())) != std::string_view::npos;
}

// A device's full name shows that the graph is about to run. A tool that optimizes a graph in order
// to save it sees the partial names that the program gave.
bool is_placed_here(const NodeDef& node) {
  return node.device.starts_with("/job:") && is_ours(node.device);
}

// For a node of a function, which has not been placed yet.
bool follows_its_caller(const NodeDef& node) { return node.device.empty() || is_ours(node.device); }

// The functions that our device runs, and those that another device or XLA does. Some are both.
struct Callees {
  std::set<FunctionDef*> here;
  std::set<FunctionDef*> elsewhere;

  void add(const Functions& functions, const NodeDef& caller, bool runs_here) {
    runs_here &= value_of(caller.attributes, "_XlaMustCompile").integer == 0;
    for (const auto& [name, value] : caller.attributes) {
      for (const std::string& callee : functions_in(value)) {
        const auto found = functions.find(callee);
        if (found == functions.end() ||
            !(runs_here ? here : elsewhere).insert(found->second).second)
          continue;
        for (const NodeDef& node : found->second->nodes)
          add(functions, node, runs_here && follows_its_caller(node));
      }
    }
  }
};

// Null unless the node calls one of these.
const FunctionDef* callee_of(const Functions& functions, const NodeDef& node) {
  if (node.op != "PartitionedCall" && node.op != "StatefulPartitionedCall") return nullptr;
  const auto value = node.attributes.find("f");
  if (value == node.attributes.end()) return nullptr;
  const std::vector<std::string> names = functions_in(value->second);
  const auto found = names.empty() ? functions.end() : functions.find(names[0]);
  return found == functions.end() ? nullptr : found->second;
}

// `owner` is the function that holds the nodes, or null for those of the graph.
bool is_read(const std::vector<NodeDef>& nodes, const FunctionDef* owner,
             const std::string& tensor) {
  const auto reads = [&](const NodeDef& node) {
    // The hooks give every output to a ShapeN, so that Grappler keeps it.
    return node.op != "ShapeN" && std::count(node.inputs.begin(), node.inputs.end(), tensor) > 0;
  };
  const auto returns = [&](const auto& result) { return result.second == tensor; };
  return std::any_of(nodes.begin(), nodes.end(), reads) ||
         (owner != nullptr && std::any_of(owner->results.begin(), owner->results.end(), returns));
}

void fuse(NodeDef& node, const FunctionDef& callee, const std::vector<NodeDef>& nodes,
          const FunctionDef* owner) {
  // The functions that TensorFlow derives for a gradient, and those that Grappler specializes,
  // inherit the attribute but have other arguments.
  for (const char* derived : {"forward_function_name", "backward_function_name"}) {
    if (callee.attributes.contains(derived)) return;
  }
  const std::vector<std::string> fields =
      split(value_of(callee.attributes, "api_implements").string, ':');
  const bool is_layer = fields.size() == 5 && fields[0] == kRnnLayerInterface &&
                        (fields[1] == "forward" || fields[1] == "backward");
  const bool is_ctc = fields.size() == 4 && fields[0] == kDenseCtcInterface;
  if (!is_layer && !is_ctc) return;
  const Dims inputs = value_of(node.attributes, "Tin").integers;
  const Dims outputs = value_of(node.attributes, "Tout").integers;
  const bool same_arguments = fields[fields.size() - 2] == std::to_string(inputs.size()) &&
                              fields.back() == std::to_string(outputs.size());
  if (!same_arguments || outputs.size() == 0 || !has_kernel(outputs[0])) return;

  std::erase_if(node.attributes, [](const auto& attribute) {
    return attribute.first != "Tin" && attribute.first != "Tout" && attribute.first != "_class";
  });
  if (is_ctc) {
    node.op = kDenseCtcOp;
    return;
  }
  node.op = fields[1] == "forward" ? kRnnLayerOp : kRnnLayerGradientOp;
  node.attributes["layer"] = string_value(fields[2]);
  const std::string reserve =
      text(owner != nullptr ? "{}:output:{}" : "{}:{}", node.name, outputs.size() - 1);
  node.attributes["is_training"] = bool_value(is_read(nodes, owner, reserve));
}

}  // namespace

bool mentions_fused_calls(std::string_view graph_def) {
  return contains(graph_def, kRnnLayerInterface) || contains(graph_def, kDenseCtcInterface);
}

void fuse_calls(GraphDef& graph) {
  // TensorFlow takes the definitions of all our ops, or of none.
  if (!has_recurrent_layer_ops()) return;
  Functions functions;
  for (FunctionDef& function : graph.functions) functions.emplace(function.name, &function);
  Callees callees;
  for (const NodeDef& node : graph.nodes) callees.add(functions, node, is_placed_here(node));

  const auto fuse_all = [&](std::vector<NodeDef>& nodes, const FunctionDef* owner) {
    for (NodeDef& node : nodes) {
      const FunctionDef* callee = callee_of(functions, node);
      const bool runs_here = owner != nullptr ? follows_its_caller(node) : is_placed_here(node);
      if (callee != nullptr && runs_here) fuse(node, *callee, nodes, owner);
    }
  };
  fuse_all(graph.nodes, nullptr);
  // Those that were not inlined. By the time that they run, Grappler has specialized their calls.
  for (FunctionDef* function : callees.here) {
    if (!callees.elsewhere.contains(function)) fuse_all(function->nodes, function);
  }
}

}  // namespace anygpu::tf
