#include "tensorflow/graph/xla.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "tensorflow/c_api.h"
#include "tensorflow/session_config.h"

namespace anygpu::tf {
namespace {

constexpr const char* kMustCompile = "_XlaMustCompile";
constexpr const char* kNoInline = "_noinline";
// Control flow that was traced for XLA lacks this, and its bodies could not leave ops to the CPU.
constexpr const char* kLowers = "_lower_using_switch_merge";
constexpr int kThreefryAlgorithm = 2;

// Where nodes run that name no device, and whether XLA would have compiled them.
struct Scope {
  bool on_cpu = false;
  bool compiled = false;
};

bool is_partitioned_call(const std::string& op) {
  return is_one_of(op, {"PartitionedCall", "StatefulPartitionedCall"});
}

bool is_control_flow(const std::string& op) {
  return is_one_of(op, {"If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase"});
}

bool asks_for_xla(const AttributeMap& attributes) {
  return value_of(attributes, kMustCompile).integer != 0;
}

void drop_request(AttributeMap& attributes) {
  if (!asks_for_xla(attributes)) return;
  attributes.erase(kMustCompile);
  attributes.erase(kNoInline);
}

// XLA ignores these checks, so a program may hold one that fails.
void drop_check(NodeDef& node) {
  if (node.op == "Assert") {
    node.op = "NoOp";
    node.attributes.clear();
    std::erase_if(node.inputs, [](const std::string& input) { return !is_control_input(input); });
  } else if (is_one_of(node.op, {"CheckNumerics", "CheckNumericsV2"})) {
    node.op = "Identity";
    node.attributes.erase("message");
  }
}

// Those of an input or output of an op, which may be a list.
Dims type_codes(const OpDefinition::Argument& argument, const AttributeMap& attributes) {
  const Attribute type = value_of(attributes, argument.type_attribute);
  const int64_t code = argument.type_code != 0 ? argument.type_code : type.integer;
  if (code == 0) return type.integers;
  const bool is_list = !argument.number_attribute.empty();
  return Dims(
      is_list ? static_cast<int>(value_of(attributes, argument.number_attribute).integer) : 1,
      code);
}

// The new name of each tensor that has one.
using Renamed = std::map<std::string, std::string>;

void rename_tensors(FunctionDef& function, const Renamed& renamed) {
  const auto rename = [&](std::string& tensor) {
    if (const auto found = renamed.find(tensor); found != renamed.end()) tensor = found->second;
  };
  for (NodeDef& node : function.nodes)
    std::for_each(node.inputs.begin(), node.inputs.end(), rename);
  for (auto& [output, tensor] : function.results) rename(tensor);
}

class Rewriter {
 public:
  Rewriter(GraphDef& graph, const KernelRegistry& registry, bool variables_on_device)
      : graph_(graph), registry_(registry), variables_on_device_(variables_on_device) {
    for (const FunctionDef& function : graph.functions) functions_[function.name] = &function;
  }

  Renamed rewrite(std::vector<NodeDef>& nodes, Scope scope) {
    Renamed renamed;
    for (NodeDef& node : nodes) {
      if (is_on_tpu(node)) continue;
      const Scope own = {names_a_device(node) ? is_on_cpu(node) : scope.on_cpu, scope.compiled};
      if (own.compiled) drop_check(node);
      if (is_call(node) || is_control_flow(node.op)) {
        rewrite_call(node, own);
      } else if (own.compiled && needs_xla(node, nodes)) {
        compile_alone(node, renamed);
      } else if (!own.on_cpu && is_left_to_xla(node)) {
        move_to_cpu(node);
      }
    }
    return renamed;
  }

  void rewrite_without_bodies(std::vector<NodeDef>& nodes) {
    for (NodeDef& node : nodes) {
      if (is_on_tpu(node) || keeps_xla(node, is_on_cpu(node))) continue;
      if (asks_for_xla(node.attributes) && is_partitioned_call(node.op)) {
        const std::string config = value_of(node.attributes, "config_proto").string;
        node.attributes["config_proto"] = string_value(optimize_small_graphs() + config);
      }
      drop_request(node.attributes);
      if (is_on_cpu(node)) continue;
      if (is_control_flow(node.op)) node.attributes[kLowers] = bool_value(true);
      if (is_left_to_xla(node)) move_to_cpu(node);
    }
  }

 private:
  bool is_call(const NodeDef& node) const {
    return is_partitioned_call(node.op) || function_of(node.op) != nullptr;
  }

  bool is_left_to_xla(const NodeDef& node) const {
    return node.op.starts_with("Xla") && !registry_.runs_on_device(node);
  }

  bool keeps_xla(const NodeDef& call, bool on_cpu) const {
    return asks_for_xla(call.attributes) && on_cpu &&
           !(variables_on_device_ && takes_variable(call));
  }

  static bool is_on_tpu(const NodeDef& node) {
    return node.device.find("TPU:") != std::string::npos;
  }

  static bool names_a_device(const NodeDef& node) {
    return node.device.find("PU:") != std::string::npos;
  }

  const FunctionDef* function_of(std::string_view name) const {
    const auto found = functions_.find(name);
    return found == functions_.end() ? nullptr : found->second;
  }

  void add(FunctionDef function) {
    if (function_of(function.name) != nullptr) return;
    const FunctionDef& added = graph_.functions.emplace_back(std::move(function));
    functions_[added.name] = &added;
  }

  bool takes_variable(const NodeDef& call) const {
    const FunctionDef* callee = function_of(call.op);
    if (callee == nullptr) return value_of(call.attributes, "Tin").integers.contains(kResourceCode);
    const std::vector<OpDefinition::Argument> inputs = parse_op(callee->signature).inputs;
    return std::any_of(inputs.begin(), inputs.end(),
                       [](const auto& input) { return input.type_code == kResourceCode; });
  }

  void rewrite_call(NodeDef& call, Scope scope) {
    if (keeps_xla(call, scope.on_cpu)) return;
    scope.compiled = scope.compiled || asks_for_xla(call.attributes);
    drop_request(call.attributes);
    if (scope.compiled && is_control_flow(call.op)) call.attributes[kLowers] = bool_value(true);
    if (function_of(call.op) != nullptr) call.op = rewritten(call.op, scope);
    for (auto& [name, value] : call.attributes) {
      const std::vector<std::string> callees = functions_in(value);
      std::vector<std::string> copies = callees;
      for (std::string& copy : copies) copy = rewritten(copy, scope);
      if (copies != callees) value = with_functions(value, copies);
    }
  }

  // The name of the function's copy for that scope, or its own if it can stay as it is.
  std::string rewritten(const std::string& name, Scope scope) {
    const FunctionDef* original = function_of(name);
    if (original == nullptr) return name;
    // One name must always stand for the same function.
    const std::string copy_name =
        text("{}_anygpu_{:d}{:d}{:d}", name, scope.on_cpu, scope.compiled, variables_on_device_);
    // A function that calls itself finds this entry.
    const auto [entry, is_new] = outcomes_.emplace(copy_name, name);
    if (!is_new) return entry->second;

    FunctionDef copy = *original;
    if (scope.compiled) drop_request(copy.attributes);
    rename_tensors(copy, rewrite(copy.nodes, scope));
    if (copy == *original) return name;
    copy.name = entry->second = copy_name;
    add(std::move(copy));
    return entry->second;
  }

  bool needs_xla(const NodeDef& node, const std::vector<NodeDef>& neighbours) const {
    if (!registry_.runs_on_device(node) && !registry_.runs_on_cpu(node)) {
      return !registry_.definition(node.op).empty();
    }
    if (!node.op.starts_with("Stateless")) return false;
    const std::vector<OpDefinition::Argument> inputs =
        parse_op(registry_.definition(node.op)).inputs;
    for (size_t i = 0; i < std::min(inputs.size(), node.inputs.size()); ++i) {
      if (inputs[i].name != "alg") continue;
      const NodeDef* algorithm = find_node(neighbours, producer_of(node.inputs[i]));
      return algorithm != nullptr && constant_integer(*algorithm) == kThreefryAlgorithm;
    }
    return false;
  }

  // Makes the node a call of a function that holds only it, and notes its outputs' new names.
  void compile_alone(NodeDef& node, Renamed& renamed) {
    const OpDefinition op = parse_op(registry_.definition(node.op));
    NodeDef body = {.name = "compiled_op", .op = node.op, .attributes = op.defaults};
    for (const auto& [name, value] : node.attributes) {
      if (!name.starts_with('_')) body.attributes[name] = value;
    }
    Hasher hasher;
    for (const auto& [name, value] : body.attributes) hasher.add(name, value);
    // The underscores mark a generated function in logs, as in TensorFlow's __inference_f_1.
    FunctionDef function = {.name = text("__anygpu_xla_{}_{}", node.op, to_string(hasher.finish())),
                            .attributes = {{kNoInline, bool_value(true)}}};

    std::vector<Parameter> inputs, outputs;
    for (const OpDefinition::Argument& input : op.inputs) {
      for (const int64_t code : type_codes(input, body.attributes)) {
        body.inputs.push_back(
            inputs.emplace_back(Parameter{text("x{}", inputs.size()), code}).name);
      }
    }
    for (const OpDefinition::Argument& output : op.outputs) {
      const Dims codes = type_codes(output, body.attributes);
      for (int i = 0; i < codes.size(); ++i) {
        const std::string name = text("y{}", outputs.size());
        outputs.push_back({name, codes[i]});
        function.results[name] = text("{}:{}:{}", body.name, output.name, i);
        renamed[text("{}:{}:{}", node.name, output.name, i)] = text("{}:{}:0", node.name, name);
      }
    }
    function.signature = signature_of(inputs, outputs);
    function.nodes = {body};

    move_to_cpu(node);
    node.attributes[kMustCompile] = bool_value(true);
    node.op = function.name;
    std::erase_if(node.attributes, [](const auto& entry) { return !entry.first.starts_with('_'); });
    add(std::move(function));
  }

  GraphDef& graph_;
  const KernelRegistry& registry_;
  bool variables_on_device_;
  std::map<std::string_view, const FunctionDef*> functions_;
  std::map<std::string, std::string> outcomes_;
};

}  // namespace

void avoid_xla(GraphDef& graph, const KernelRegistry& registry, bool variables_on_device) {
  Rewriter(graph, registry, variables_on_device).rewrite(graph.nodes, {});
}

void avoid_xla_in_nodes(GraphDef& graph, const KernelRegistry& registry, bool variables_on_device) {
  Rewriter(graph, registry, variables_on_device).rewrite_without_bodies(graph.nodes);
}

bool mentions_xla(std::string_view graph_def) {
  // Weights hold any three bytes by chance, so this looks for the field of a node's op as a whole.
  constexpr char kOpField = 0x12;
  constexpr size_t kLongestName = 64;
  for (size_t at = graph_def.find("Xla", 2); at != graph_def.npos;
       at = graph_def.find("Xla", at + 1)) {
    const auto length = static_cast<uint8_t>(graph_def[at - 1]);
    if (graph_def[at - 2] == kOpField && length <= kLongestName) return true;
  }
  // Python marks each If, While and Case so, and by now only those traced for XLA are left.
  return contains(graph_def, kMustCompile) ||
         contains(graph_def, "_xla_propagate_compile_time_consts");
}

bool is_on_cpu(const NodeDef& node) { return node.device.find("CPU:") != std::string::npos; }

void move_to_cpu(NodeDef& node) {
  // The job and the task stay.
  node.device = node.device.substr(0, node.device.find("/device:")) + "/device:CPU:0";
  node.attributes.erase("_class");
  node.attributes[kFallbackMark] = bool_value(true);
}

}  // namespace anygpu::tf
