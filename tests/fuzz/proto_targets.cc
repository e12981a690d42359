// The graph pass, and the other protocol buffers that come from TensorFlow. The field numbers are
// those of its graph.proto, function.proto, node_def.proto, attr_value.proto and op_def.proto.
#include "base/error.h"
#include "base/function_ref.h"
#include "fuzz/target.h"
#include "fuzz/wire.h"
#include "tensorflow/graph/xla.h"

namespace anygpu::fuzz {
namespace {

using wire::bytes;
using wire::integer;

const std::string kMark = "_XlaMustCompile";
constexpr int kAttributes = 5;

bool is_refused(FunctionRef<void()> parse) {
  try {
    parse();
    return false;
  } catch (const Error& error) {
    expect(error.code() == Code::kInvalidArgument, "damaged input is an invalid argument");
    return true;
  }
}

std::string attribute(const std::string& name, const std::string& value) {
  return bytes(kAttributes, bytes(1, name) + bytes(2, value));
}

// A field that a later TensorFlow might add.
std::string unknown_field(Choices& choices) {
  const int number = 20 + choices.below(200);
  const std::string forms[] = {"", integer(number, choices.bits()), bytes(number, kMark),
                               wire::field(number, wire::kFixed64, "12345678")};
  return forms[choices.below(4)];
}

// Writes one graph with or without the marks. Their name also stands where it must stay.
class GraphWriter {
 public:
  GraphWriter(std::string_view input, bool marks) : choices_(input), marks_(marks) {}

  std::string graph() {
    std::string result = nodes(1), library;
    for (int i = choices_.below(3); i > 0; --i) {
      std::string function = bytes(1, bytes(1, name()));
      function += nodes(3);
      library += bytes(1, function + attributes());
    }
    return result + bytes(2, library) + unknown_field(choices_);
  }

 private:
  std::string name() {
    const std::string names[] = {choices_.word(), kMark + "2", "_" + kMark, ""};
    return names[choices_.below(4)];
  }

  std::string attributes() {
    std::string result;
    for (int i = choices_.below(5); i > 0; --i) {
      // The longest needs two bytes for its length.
      const std::string values[] = {choices_.bytes(), kMark, attribute(kMark, ""),
                                    std::string(120, 'x')};
      const std::string value = bytes(2, values[choices_.below(4)]);
      result += attribute(name(), value);
      if (choices_.below(2) == 1 && marks_) result += attribute(kMark, integer(5, 1));
    }
    return result + unknown_field(choices_);
  }

  std::string nodes(int number) {
    std::string result;
    for (int i = choices_.below(4); i > 0; --i) {
      const std::string head = choices_.below(2) == 0 ? "" : bytes(1, kMark) + bytes(2, "Call");
      result += bytes(number, head + attributes());
    }
    return result;
  }

  Choices choices_;
  bool marks_;
};

void erase_marks(std::vector<tf::NodeDef>& nodes) {
  for (tf::NodeDef& node : nodes) node.attributes.erase(kMark);
}

const tf::KernelRegistry kRegistry = {
    .definition = [](const std::string&) { return std::string_view(); },
    .runs_on_device = [](const tf::NodeDef& node) { return node.op == "Call"; },
    .runs_on_cpu = [](const tf::NodeDef& node) { return node.op == "XlaSort"; }};

void check_graph(std::string_view input) {
  tf::GraphDef marked = tf::parse_graph(GraphWriter(input, true).graph());
  erase_marks(marked.nodes);
  for (tf::FunctionDef& function : marked.functions) {
    function.attributes.erase(kMark);
    erase_marks(function.nodes);
  }
  expect(marked == tf::parse_graph(GraphWriter(input, false).graph()),
         "erasing the marks leaves every other field");

  tf::GraphDef graph;
  if (is_refused([&] { graph = tf::parse_graph(input); })) return;
  expect(wire::fields_of(input).has_value(), "a damaged graph is not made to look whole");
  expect(tf::parse_graph(tf::serialize(graph)) == graph, "a graph is written as it was read");
  tf::GraphDef frozen = graph;
  frozen.nodes.push_back({.op = "Const", .attributes = {{"value", std::string(5000, 'w')}}});
  expect(tf::without_weights(tf::serialize(frozen)) == tf::without_weights(tf::serialize(graph)),
         "weights are left out of a search");
  frozen.nodes.back().op = "Other";
  expect(tf::parse_graph(tf::without_weights(tf::serialize(frozen))).nodes.back().op == "Other",
         "no other node is left out of a search");

  tf::GraphDef rewritten = graph;
  if (is_refused([&] { tf::avoid_xla(rewritten, kRegistry, true); })) return;
  expect(std::equal(graph.functions.begin(), graph.functions.end(), rewritten.functions.begin()),
         "the pass adds functions, and changes none");
}

// Parsers must take a repeated number packed or not, whichever way it is declared.
std::string integer_list(int number, const Dims& values, bool packed) {
  std::string list;
  for (const int64_t value : values) list += packed ? wire::varint(value) : integer(number, value);
  return packed ? bytes(number, list) : list;
}

Dims any_integers(Choices& choices) {
  Dims values(choices.below(9));
  for (int64_t& value : values) value = static_cast<int64_t>(choices.bits());
  return values;
}

struct NodeCase {
  explicit NodeCase(Choices& choices)
      : op(choices.bytes()),
        integers(any_integers(choices)),
        number(static_cast<int64_t>(choices.bits())),
        real(static_cast<float>(choices.below(256)) / 8),
        packed(choices.below(2) == 0),
        unknown(unknown_field(choices)) {}

  std::string written() const {
    std::string shape;
    for (const int64_t size : integers) shape += bytes(2, size == 0 ? "" : integer(1, size));
    const std::string reals =
        wire::field(4, packed ? wire::kBytes : wire::kFixed32, wire::fixed32(real));
    return bytes(2, op) + unknown + attribute("_private", integer(3, 1)) +
           attribute("number", integer(3, number) + unknown) + attribute("string", bytes(2, op)) +
           attribute("real", wire::field(4, wire::kFixed32, wire::fixed32(real))) +
           attribute("integers", bytes(1, integer_list(3, integers, packed))) +
           attribute("shape", bytes(7, shape)) + attribute("reals", bytes(1, reals));
  }

  std::string op;
  Dims integers;
  int64_t number;
  float real;
  bool packed;
  std::string unknown;
};

void check_node(const NodeCase& test) {
  const std::string written = test.written();
  const tf::Node node = tf::parse_node(written);
  const std::vector<tf::Attribute>& read = node.attributes;
  expect(node.op == test.op && read.size() == 6 && read[0].name == "number" &&
             read[0].integer == test.number && read[1].string == test.op &&
             read[2].real == test.real && read[3].integers == test.integers &&
             read[4].integers == test.integers && read[5].reals == std::vector{test.real},
         "a node's attributes come back");
  expect(is_refused([&] { tf::parse_node(written.substr(0, written.size() - 1)); }),
         "a truncated node is refused");
}

tf::KernelDefinition any_kernel(Choices& choices) {
  tf::KernelDefinition kernel{.op = choices.word(), .device_type = "GPU"};
  // Type 0 is no type.
  for (int i = choices.below(4); i > 0; --i) kernel.types[choices.word()] = choices.bits() << 1;
  for (int i = choices.below(3); i > 0; --i) kernel.host_arguments.push_back(choices.word());
  if (choices.below(2) == 1) kernel.label = choices.word();
  return kernel;
}

void check_kernel(const tf::KernelDefinition& kernel) {
  const std::string written = tf::serialize(kernel);
  expect(written.find('\0') == std::string::npos, "a kernel's definition is a C string");
  const auto read = tf::parse_kernels(bytes(1, bytes(2, "CPU")) + bytes(1, written), {"GPU"});
  expect(read.size() == 1 && read[0].op == kernel.op && read[0].types == kernel.types &&
             read[0].host_arguments == kernel.host_arguments && read[0].label == kernel.label,
         "a kernel's definition comes back");
}

std::string op_list(const std::string& name, const Dims& types, bool packed) {
  const std::string allowed = bytes(7, bytes(1, integer_list(6, types, packed)));
  return bytes(1, bytes(1, name) + bytes(2, bytes(1, "x") + bytes(4, "T") + integer(16, 1)) +
                      bytes(3, bytes(1, "y") + integer(3, 9)) +
                      bytes(4, bytes(1, "T") + bytes(2, "type") + allowed) +
                      bytes(4, bytes(1, "N") + bytes(2, "int")));
}

void check_op(Choices& choices) {
  const std::string name = choices.word();
  const int type = 1 + choices.below(63);
  const std::string list = op_list(name, {1, type}, choices.below(2) == 0);
  const tf::OpDefinition op = tf::parse_op(tf::index_op_list(list).at(name));
  expect(op.inputs.at(0).type_attribute == "T" && op.inputs[0].is_reference &&
             op.outputs.at(0).name == "y" && op.outputs[0].type_code == 9 &&
             op.types == tf::TypeConstraints{{"T", 2 | uint64_t{1} << type}},
         "an op's definition comes back");
}

void check_protos(std::string_view input) {
  Choices choices(input);
  check_node(NodeCase(choices));
  check_kernel(any_kernel(choices));
  check_op(choices);

  const bool refusals[] = {is_refused([&] { tf::parse_node(input); }),
                           is_refused([&] { tf::parse_op(input); }),
                           is_refused([&] { tf::parse_kernels(input, {"GPU"}); }), is_refused([&] {
                             for (const auto& [name, op] : tf::index_op_list(input))
                               tf::parse_op(op);
                           })};
  for (const bool refused : refusals) {
    expect(refused || wire::fields_of(input), "a damaged message is refused");
  }
}

// Any letters serve as choices.
constexpr std::string_view kSomeChoices[] = {
    "cgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgkoswcgk",
    "\3\1\4\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1"};

}  // namespace

Target graph_target() {
  const std::string mark = attribute(kMark, integer(5, 1));
  const std::string node = bytes(1, "call") + attribute("T", integer(6, 1)) + mark;
  Target target{"graph", check_graph, {bytes(1, node), bytes(2, bytes(1, bytes(3, node) + mark))}};
  for (const std::string_view choices : kSomeChoices) {
    target.seeds.push_back(GraphWriter(choices, true).graph());
  }
  return target;
}

Target protos_target() {
  Target target{"protos", check_protos, {op_list("Cast", {1, 3}, true)}};
  for (const std::string_view input : kSomeChoices) {
    Choices choices(input);
    target.seeds.push_back(bytes(1, tf::serialize(any_kernel(choices))));
    target.seeds.push_back(NodeCase(choices).written());
  }
  return target;
}

}  // namespace anygpu::fuzz
