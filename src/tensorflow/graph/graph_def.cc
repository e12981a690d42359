#include "tensorflow/graph/graph_def.h"

#include <algorithm>

#include "base/dtype.h"
#include "tensorflow/proto_fields.h"
#include "tensorflow/wire.h"

namespace anygpu::tf {
namespace {

using wire::field, wire::kMapKey, wire::kMapValue, wire::Reader, wire::take_bytes, wire::Writer;

// Offers `take` each field of messages or strings. Appends to `others` the fields that it declines,
// and those of other wire types.
void sort_fields(std::string_view message, std::string& others,
                 FunctionRef<bool(uint32_t number, std::string_view value)> take) {
  const char* start = message.data();
  wire::for_each_field(message, [&](Reader& reader) {
    const uint32_t number = reader.tag();
    bool is_taken = false;
    if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      is_taken = take(number, take_bytes(reader));
    } else {
      reader.skip();
    }
    if (!is_taken) others.append(start, reader.data().data());
    start = reader.data().data();
  });
}

void add_entry(AttributeMap& map, std::string_view entry) {
  map[std::string(field(entry, kMapKey))] = field(entry, kMapValue);
}

NodeDef parse_node_def(std::string_view message) {
  NodeDef node;
  sort_fields(message, node.other_fields, [&](uint32_t number, std::string_view value) {
    if (number == kNodeName) node.name = value;
    if (number == kNodeOp) node.op = value;
    if (number == kNodeInput) node.inputs.emplace_back(value);
    if (number == kNodeDevice) node.device = value;
    if (number == kNodeAttribute) add_entry(node.attributes, value);
    return number <= kNodeAttribute;
  });
  return node;
}

FunctionDef parse_function(std::string_view message) {
  FunctionDef function;
  const auto take_name = [&](uint32_t number, std::string_view value) {
    if (number == kOpName) function.name = value;
    return number == kOpName;
  };
  sort_fields(message, function.other_fields, [&](uint32_t number, std::string_view value) {
    if (number == kFunctionSignature) sort_fields(value, function.signature, take_name);
    if (number == kFunctionNode) function.nodes.push_back(parse_node_def(value));
    if (number == kFunctionResult) add_entry(function.results, value);
    if (number == kFunctionAttribute) add_entry(function.attributes, value);
    return number == kFunctionSignature ||
           (number >= kFunctionNode && number <= kFunctionAttribute);
  });
  return function;
}

// Writer's own nested messages vanish if they are empty.
void add_bytes(std::string& message, int number, std::string_view value) {
  Writer(message).add_bytes(number, value.data(), value.size());
}

std::string message_of(int number, std::string_view value) {
  std::string message;
  add_bytes(message, number, value);
  return message;
}

// A field whose message `append` writes in place, since it may hold a frozen graph's weights.
void add_message(std::string& message, int number, FunctionRef<void()> append) {
  Writer outer(message);
  const Writer inner(outer, number);
  append();
}

void add_map(std::string& message, int number, const AttributeMap& map) {
  for (const auto& entry : map) {
    add_message(message, number, [&] {
      add_bytes(message, kMapKey, entry.first);
      add_bytes(message, kMapValue, entry.second);
    });
  }
}

void append_node(std::string& message, const NodeDef& node) {
  add_bytes(message, kNodeName, node.name);
  add_bytes(message, kNodeOp, node.op);
  for (const std::string& input : node.inputs) add_bytes(message, kNodeInput, input);
  add_bytes(message, kNodeDevice, node.device);
  add_map(message, kNodeAttribute, node.attributes);
  message += node.other_fields;
}

std::string serialize(const FunctionDef& function) {
  std::string message =
      message_of(kFunctionSignature, message_of(kOpName, function.name) + function.signature);
  for (const NodeDef& node : function.nodes) add_bytes(message, kFunctionNode, serialize(node));
  add_map(message, kFunctionResult, function.results);
  add_map(message, kFunctionAttribute, function.attributes);
  return message + function.other_fields;
}

// Of two values for a field, a parser keeps the later one.
std::string renamed(std::string_view function_value, std::string_view name) {
  return std::string(function_value) + message_of(kFunctionValueName, name);
}

}  // namespace

GraphDef parse_graph(std::string_view graph_def) {
  GraphDef graph;
  const auto take_function = [&](uint32_t number, std::string_view value) {
    if (number == kLibraryFunction) graph.functions.push_back(parse_function(value));
    return number == kLibraryFunction;
  };
  sort_fields(graph_def, graph.other_fields, [&](uint32_t number, std::string_view value) {
    if (number == kGraphNode) graph.nodes.push_back(parse_node_def(value));
    if (number == kGraphLibrary) sort_fields(value, graph.other_library_fields, take_function);
    return number <= kGraphLibrary;
  });
  return graph;
}

std::string serialize(const NodeDef& node) {
  std::string message;
  append_node(message, node);
  return message;
}

std::string serialize(const GraphDef& graph) {
  std::string message, library;
  size_t attribute_bytes = 0;
  for (const NodeDef& node : graph.nodes) {
    for (const auto& [name, value] : node.attributes) attribute_bytes += value.size();
  }
  message.reserve(attribute_bytes + attribute_bytes / 8);
  for (const NodeDef& node : graph.nodes)
    add_message(message, kGraphNode, [&] { append_node(message, node); });
  for (const FunctionDef& function : graph.functions) {
    add_bytes(library, kLibraryFunction, serialize(function));
  }
  add_bytes(message, kGraphLibrary, library + graph.other_library_fields);
  message += graph.other_fields;
  return message;
}

std::string signature_of(const std::vector<Parameter>& inputs,
                         const std::vector<Parameter>& outputs) {
  std::string signature;
  for (const auto* parameters : {&inputs, &outputs}) {
    for (const Parameter& parameter : *parameters) {
      std::string argument = message_of(kArgumentName, parameter.name);
      Writer(argument).add_int64(kArgumentType, parameter.type_code);
      add_bytes(signature, parameters == &inputs ? kOpInput : kOpOutput, argument);
    }
  }
  return signature;
}

std::string without_weights(std::string_view graph_def) {
  constexpr size_t kLargestKept = 4096;
  std::string rest;
  sort_fields(graph_def, rest, [](uint32_t number, std::string_view value) {
    return number == kGraphNode && value.size() > kLargestKept && field(value, kNodeOp) == "Const";
  });
  return rest;
}

std::string_view producer_of(std::string_view input) {
  if (is_control_input(input)) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

const NodeDef* find_node(const std::vector<NodeDef>& nodes, std::string_view name) {
  const auto found = std::find_if(nodes.begin(), nodes.end(),
                                  [&](const NodeDef& node) { return node.name == name; });
  return found == nodes.end() ? nullptr : &*found;
}

Attribute value_of(const AttributeMap& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? Attribute() : parse_value(found->second);
}

std::optional<Constant> constant_of(const NodeDef& node, size_t most_bytes) {
  const auto value = node.attributes.find("value");
  if (node.op != "Const" || value == node.attributes.end()) return std::nullopt;
  return parse_constant(field(value->second, kValueTensor), most_bytes);
}

std::optional<int64_t> constant_integer(const NodeDef& node) {
  const std::optional<Constant> constant = constant_of(node, sizeof(int64_t));
  if (!constant || element_count(constant->shape) != 1) return std::nullopt;
  if (constant->dtype != DType::kInt32 && constant->dtype != DType::kInt64) return std::nullopt;
  return read_integer(constant->dtype, constant->content.data());
}

std::string bool_value(bool value) {
  std::string message;
  Writer(message).add_bool(kValueBool, value);
  return message;
}

std::string string_value(std::string_view value) { return message_of(kValueString, value); }

std::string integers_value(const std::vector<int64_t>& values) {
  std::string list;
  Writer(list).add_packed_int64(kValueInt, values.begin(), values.end());
  return message_of(kValueList, list);
}

std::string types_value(const std::vector<int>& codes) {
  std::string list;
  Writer(list).add_packed_int32(kValueType, codes.begin(), codes.end());
  return message_of(kValueList, list);
}

std::vector<std::string> functions_in(std::string_view value) {
  std::vector<std::string> names;
  const auto note = [&](std::string_view one) {
    names.emplace_back(field(one, kFunctionValueName));
  };
  wire::for_each(value, kValueFunction, note);
  wire::for_each(field(value, kValueList), kListFunction, note);
  return names;
}

std::string with_functions(std::string_view value, const std::vector<std::string>& names) {
  std::string result, list;
  auto name = names.begin();
  wire::for_each(value, kValueFunction, [&](std::string_view one) {
    add_bytes(result, kValueFunction, renamed(one, *name++));
  });
  wire::for_each(field(value, kValueList), kListFunction, [&](std::string_view one) {
    add_bytes(list, kListFunction, renamed(one, *name++));
  });
  return list.empty() ? result : message_of(kValueList, list);
}

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

}  // namespace anygpu::tf
