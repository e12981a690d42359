#include "tensorflow/cluster/builder.h"

#include <algorithm>

#include "tensorflow/c_api.h"
#include "tensorflow/cluster/aliasing.h"
#include "tensorflow/cluster/builtin_ops.h"
#include "tensorflow/cluster/member.h"

namespace anygpu::tf {
namespace {

using Kind = MemoryUse::Kind;

class Builder {
 public:
  Builder(const Candidates& candidates, const Partition& partition, const NamedReads& named_reads,
          int cluster)
      : candidates_(candidates),
        partition_(partition),
        named_reads_(named_reads),
        cluster_(cluster) {}

  BuiltCluster build(const std::set<Port>& wanted) {
    for (const int node : partition_.clusters[cluster_]) add_node(node);
    add_inputs();
    add_outputs(wanted);
    decide_aliasing(program_, uses_, static_cast<int>(built_.input_types[0].size()),
                    static_cast<int>(built_.output_types[0].size()));
    return std::move(built_);
  }

 private:
  struct Input {
    Port port;
    int type;
    int value;
  };
  struct Variable {
    int value = ClusterProgram::kNone;
    // The last AssignVariableOp.
    std::optional<int> assigned_by;
  };

  int new_value(int type) {
    types_.push_back(type);
    return program_.value_count++;
  }

  // By TensorFlow's convention int32 is in host memory, unless we know better.
  bool is_on_host(Edge edge, int type) const {
    if (type != type_code(DType::kInt32)) return type == kResourceCode;
    const NodeDef& source = candidates_.graph.nodes[edge.node];
    const bool is_in_device_memory =
        source.op == "ReadVariableOp" || partition_.cluster_of[edge.node] != Partition::kNoCluster;
    const int first = partition_.clusters[cluster_][0];
    return !is_in_device_memory || source.device != candidates_.graph.nodes[first].device;
  }

  bool is_weight(Edge edge) const {
    if (const auto found = variables_.find(edge); found != variables_.end())
      return !found->second.assigned_by;
    const std::string& op = candidates_.graph.nodes[edge.node].op;
    const std::vector<Edge>& inputs = candidates_.dependencies.inputs[edge.node];
    if ((op == "Identity" || op == "Enter") && !inputs.empty()) return is_weight(inputs[0]);
    return op == "Const" || op == "ReadVariableOp" || op == "VariableV2";
  }

  int new_input(Edge edge, int type) {
    inputs_.push_back({{edge, is_on_host(edge, type)}, type, new_value(type)});
    return inputs_.back().value;
  }

  int value_of(Edge edge, int type) {
    if (type == kResourceCode) {
      const Edge handle = candidates_.handle_source(edge);
      int& value = variables_[handle].value;
      return value == ClusterProgram::kNone ? value = new_input(handle, type) : value;
    }
    if (const auto found = values_.find(edge); found != values_.end()) return found->second;
    const std::optional<CandidateOp>& constant = candidates_.constants[edge.node];
    return values_[edge] = constant ? add_member(*constant, {}, constant->output_dtypes, {})
                                    : new_input(edge, type);
  }

  // Returns its first output.
  int add_member(const CandidateOp& candidate, std::vector<int> inputs, std::vector<DType> outputs,
                 MemoryUse use) {
    const int first = program_.value_count;
    for (const DType dtype : outputs) new_value(type_code(dtype));
    program_.members.push_back({.node_def = serialize(candidate.node),
                                .row = row_number(*candidate.fitted->row),
                                .type_attribute = candidate.fitted->type_attribute,
                                .inputs = std::move(inputs),
                                .first_output = first,
                                .output_dtypes = std::move(outputs)});
    uses_.push_back(std::move(use));
    return first;
  }

  void add_node(int node) {
    for (const int earlier : candidates_.predecessors[node]) {
      const bool is_real = earlier < candidates_.graph.nodes.size();
      if (is_real && partition_.cluster_of[earlier] != cluster_)
        built_.predecessors.insert(earlier);
    }
    const CandidateOp& candidate = *candidates_.members[node];
    const std::string& op = candidate.node.op;
    const std::vector<Edge>& edges = candidates_.dependencies.inputs[node];
    const std::vector<int>& types = candidate.input_types;
    if (op == "AssignVariableOp") {
      const int value = add_member(candidate, {value_of(edges[1], types[1])},
                                   {dtype_from(types[1])}, {Kind::kAssign});
      variables_[candidates_.handle_source(edges[0])] = {value, node};
      return;
    }

    const Row& row = *candidate.fitted->row;
    MemoryUse use{op == "ReadVariableOp" ? Kind::kRead
                  : is_view_op(op)       ? Kind::kView
                  : row.may_update_input ? Kind::kUpdate
                                         : Kind::kPlain};
    std::vector<int> inputs;
    for (int i = 0; i < types.size(); ++i) {
      inputs.push_back(value_of(edges[i], types[i]));
      const bool writes =
          types[i] == kResourceCode && use.kind != Kind::kRead && row.writes_variables;
      if (writes) use.written.push_back(inputs.back());
    }
    if (is_forwarding_op(op)) {
      for (int i = 0; i < inputs.size(); ++i) values_[{node, i}] = inputs[i];
      return;
    }
    const int first = add_member(candidate, inputs, candidate.output_dtypes, std::move(use));
    for (int i = 0; i < candidate.output_dtypes.size(); ++i) values_[{node, i}] = first + i;
  }

  void add_inputs() {
    // Those in device memory, those in host memory, and named variables.
    std::ranges::stable_sort(inputs_, {}, [&](const Input& input) {
      return std::pair(named_reads_.variable[input.port.edge.node] != 0, input.port.is_on_host);
    });
    for (const auto& [port, type, value] : inputs_) {
      if (type == kResourceCode)
        program_.variables.push_back(static_cast<int>(program_.inputs.size()));
      if (is_weight(port.edge)) program_.weights.push_back(value);
      program_.inputs.push_back(value);
      if (const int64_t id = named_reads_.variable[port.edge.node]) {
        built_.named_variables.push_back(id);
        continue;
      }
      built_.inputs.push_back(port);
      built_.input_types[port.is_on_host].push_back(type);
      built_.predecessors.erase(port.edge.node);
    }
  }

  void add_outputs(const std::set<Port>& wanted) {
    for (const bool on_host : {false, true}) {
      std::map<int, int> outputs;
      const auto output_of = [&](int value) {
        const auto [entry, is_new] = outputs.try_emplace(value, program_.outputs.size());
        if (is_new) {
          program_.outputs.push_back(value);
          built_.output_types[on_host].push_back(types_[value]);
        }
        return entry->second;
      };
      for (const Port& port : wanted) {
        if (port.is_on_host == on_host) built_.outputs[port] = output_of(values_.at(port.edge));
      }
      for (const auto& [handle, variable] : variables_) {
        if (!on_host && variable.assigned_by)
          built_.assignments.push_back({*variable.assigned_by, handle, output_of(variable.value)});
      }
    }
  }

  const Candidates& candidates_;
  const Partition& partition_;
  const NamedReads& named_reads_;
  const int cluster_;
  BuiltCluster built_;
  ClusterProgram& program_ = built_.program;
  // By member.
  std::vector<MemoryUse> uses_;
  // By value.
  std::vector<int> types_;
  std::map<Edge, int> values_;
  std::map<Edge, Variable> variables_;
  std::vector<Input> inputs_;
};

}  // namespace

BuiltCluster build_cluster(const Candidates& candidates, const Partition& partition,
                           const NamedReads& named_reads, int cluster,
                           const std::set<Port>& wanted) {
  return Builder(candidates, partition, named_reads, cluster).build(wanted);
}

}  // namespace anygpu::tf
