// A GraphDef that can be edited. Fields that it does not name are kept as they came.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensorflow/constant.h"
#include "tensorflow/protos.h"

namespace anygpu::tf {

// Serialized AttrValues by name.
using AttributeMap = std::map<std::string, std::string, std::less<>>;

struct NodeDef {
  std::string name;
  std::string op;
  // "node", "node:1" or "^node". In a function, "argument" or "node:output_name:1".
  std::vector<std::string> inputs;
  std::string device;
  AttributeMap attributes;
  std::string other_fields;

  bool operator==(const NodeDef&) const = default;
};

struct FunctionDef {
  std::string name;
  // The serialized OpDef, less its name.
  std::string signature;
  std::vector<NodeDef> nodes;
  AttributeMap attributes;
  // The tensor that each output of the signature is.
  std::map<std::string, std::string, std::less<>> results;
  std::string other_fields;

  bool operator==(const FunctionDef&) const = default;
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  // Adding a function leaves the others in place.
  std::deque<FunctionDef> functions;
  std::string other_library_fields;
  std::string other_fields;

  bool operator==(const GraphDef&) const = default;
};

// Throws if it is damaged.
GraphDef parse_graph(std::string_view graph_def);
std::string serialize(const GraphDef& graph);
std::string serialize(const NodeDef& node);

struct Parameter {
  std::string name;
  int64_t type_code;
};
// A FunctionDef::signature.
std::string signature_of(const std::vector<Parameter>& inputs,
                         const std::vector<Parameter>& outputs);

// A serialized graph less its large constants. Searching that for a name is quicker than parsing.
std::string without_weights(std::string_view graph_def);

// The name of the node, or of the function's argument, that an input comes from.
std::string_view producer_of(std::string_view input);
inline bool is_control_input(std::string_view input) { return input.starts_with('^'); }
// Null if there is none.
const NodeDef* find_node(const std::vector<NodeDef>& nodes, std::string_view name);

// Empty, zero and false if the attribute is absent.
Attribute value_of(const AttributeMap& attributes, std::string_view name);
// As parse_constant(). Nothing for any node but a Const.
std::optional<Constant> constant_of(const NodeDef& node, size_t most_bytes);
// The one integer of a Const of int32 or int64. Nothing for any other node.
std::optional<int64_t> constant_integer(const NodeDef& node);

// Serialized AttrValues.
std::string bool_value(bool value);
std::string string_value(std::string_view value);
std::string integers_value(const std::vector<int64_t>& values);
std::string types_value(const std::vector<int>& codes);

// The functions that an AttrValue names, as a `func` or a list of them.
std::vector<std::string> functions_in(std::string_view value);
// The same AttrValue, with another name for each of those functions.
std::string with_functions(std::string_view value, const std::vector<std::string>& names);

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> ops);

}  // namespace anygpu::tf
