#include "tensorflow/cluster/rewrite.h"

#include <algorithm>

#include "base/hash.h"
#include "base/log.h"
#include "tensorflow/cluster/builder.h"
#include "tensorflow/cluster/cluster_op.h"

namespace anygpu::tf {
namespace {

// Grappler runs its passes twice, and ours last each time. Clusters would hide ops from the second
// round, and its constant folding can make a cycle around a Switch whose readers have changed.
constexpr const char* kSeenOnce = "_anygpu_seen";

// Marks the nodes that no pass removes. Returns whether they had the mark.
bool mark_as_seen(GraphDef& graph, const Names& preserved) {
  bool was_marked = false;
  for (NodeDef& node : graph.nodes) {
    if (preserved.contains(node.name))
      was_marked |= !node.attributes.try_emplace(kSeenOnce, bool_value(true)).second;
  }
  return was_marked;
}

// Control inputs follow the others, each once.
void set_inputs(NodeDef& node, const std::vector<std::string>& inputs) {
  std::set<std::string> controls;
  node.inputs.clear();
  for (const std::string& input : inputs) {
    if (is_control_input(input)) controls.insert(input);
    if (!is_control_input(input)) node.inputs.push_back(input);
  }
  node.inputs.insert(node.inputs.end(), controls.begin(), controls.end());
}

class ClusterRewriter {
 public:
  ClusterRewriter(const Candidates& candidates, const Partition& partition, const Names& preserved)
      : candidates_(candidates),
        nodes_(candidates.graph.nodes),
        partition_(partition),
        preserved_(preserved),
        named_reads_(candidates, partition, preserved) {
    std::vector<std::set<Port>> wanted(partition.clusters.size());
    for (int node = 0; node < nodes_.size(); ++node) {
      for (int input = 0; input < edges_of(node).size(); ++input) {
        const Edge edge = edges_of(node)[input];
        const int source = partition.cluster_of[edge.node];
        if (source != Partition::kNoCluster && source != partition.cluster_of[node] &&
            !edge.is_control())
          wanted[source].insert(port_of(node, input));
      }
    }
    for (int cluster = 0; cluster < wanted.size(); ++cluster) {
      BuiltCluster built =
          build_cluster(candidates, partition, named_reads_, cluster, wanted[cluster]);
      std::string program = serialize(built.program);
      // A session finds the kernel of a stateful node by its name, in all its graphs.
      const Hash hash = hash_of(program, built.input_types[0], built.input_types[1],
                                built.output_types[0], built.named_variables);
      clusters_.push_back({std::move(built), text("anygpu_cluster_{}", hash), std::move(program)});
    }
  }

  // Takes the graph's own nodes, since a frozen graph's hold its weights.
  std::vector<NodeDef> rewrite(std::vector<NodeDef>& originals) const {
    std::vector<NodeDef> added;
    for (int cluster = 0; cluster < clusters_.size(); ++cluster) add_nodes(cluster, added);
    std::vector<std::vector<std::string>> inputs(nodes_.size());
    for (int node = 0; node < nodes_.size(); ++node) {
      if (is_replaced(node)) continue;
      // A function returns only when all its nodes have run.
      const bool follows_assignments = nodes_[node].op != "_Retval";
      for (int input = 0; input < edges_of(node).size(); ++input)
        connect(port_of(node, input), follows_assignments, inputs[node]);
    }

    Names used = preserved_;
    const auto note_uses = [&](const std::vector<std::string>& list) {
      for (const std::string& input : list) used.emplace(producer_of(input));
    };
    for (const NodeDef& node : added) note_uses(node.inputs);
    for (const std::vector<std::string>& list : inputs) note_uses(list);
    for (int node = 0; node < nodes_.size(); ++node) {
      const bool is_copied = candidates_.constants[node] && !used.contains(nodes_[node].name);
      if (is_replaced(node) || is_copied) continue;
      added.push_back(std::move(originals[node]));
      set_inputs(added.back(), inputs[node]);
    }
    return added;
  }

 private:
  struct NamedCluster {
    BuiltCluster built;
    std::string name;
    std::string program;

    // The node that runs once the variables have their new values too.
    std::string done() const { return built.assignments.empty() ? name : name + "/done"; }
  };

  const std::vector<Edge>& edges_of(int node) const {
    return candidates_.dependencies.inputs[node];
  }

  bool is_replaced(int node) const {
    return partition_.cluster_of[node] != Partition::kNoCluster || named_reads_.is_dropped[node];
  }

  // Where the node wants that input, if a cluster makes it. Elsewhere TensorFlow would add a copy.
  Port port_of(int node, int input) const {
    const Edge edge = edges_of(node)[input];
    if (edge.is_control() || partition_.cluster_of[edge.node] == Partition::kNoCluster)
      return {edge};
    const DType dtype = candidates_.members[edge.node]->output_dtypes.at(edge.output);
    const NodeDef& reader = nodes_[node];
    const bool is_clustered = partition_.cluster_of[node] != Partition::kNoCluster;
    if (dtype == DType::kInt32) {
      const bool is_on_device = is_clustered || reader.op == "AssignVariableOp";
      return {edge, !is_on_device || reader.device != nodes_[edge.node].device};
    }
    const bool is_predicate =
        reader.op == "LoopCond" || reader.op == "Assert" || (reader.op == "Switch" && input == 1);
    return {edge, dtype == DType::kBool && is_predicate};
  }

  void connect(Port port, bool follows_assignments, std::vector<std::string>& inputs) const {
    const Edge edge = port.edge;
    if (named_reads_.is_dropped[edge.node]) return;
    const int source = partition_.cluster_of[edge.node];
    if (source == Partition::kNoCluster) {
      const std::string& name = nodes_[edge.node].name;
      inputs.push_back(edge.is_control()  ? "^" + name
                       : edge.output == 0 ? name
                                          : text("{}:{}", name, edge.output));
      return;
    }
    const NamedCluster& cluster = clusters_[source];
    if (!edge.is_control())
      inputs.push_back(text("{}:{}", cluster.name, cluster.built.outputs.at(port)));
    if (edge.is_control() || (follows_assignments && !cluster.built.assignments.empty()))
      inputs.push_back("^" + cluster.done());
  }

  void add_nodes(int index, std::vector<NodeDef>& added) const {
    const auto& [built, name, program] = clusters_[index];
    const std::vector<int>& members = partition_.clusters[index];
    const std::string& device = nodes_[members[0]].device;
    log_message(LogLevel::kDebug,
                "{} has {} nodes from {} on, {} inputs, {} named variables and {} outputs", name,
                members.size(), nodes_[members[0]].name, built.inputs.size(),
                built.named_variables.size(), built.program.outputs.size());

    std::vector<std::string> inputs;
    for (const Port& port : built.inputs) connect(port, true, inputs);
    for (const int node : built.predecessors) connect({{node, Edge::kControl}}, true, inputs);
    added.push_back({.name = name,
                     .op = kClusterOp,
                     .device = device,
                     .attributes = {{"Tin", types_value(built.input_types[0])},
                                    {"Thost_in", types_value(built.input_types[1])},
                                    {"Tout", types_value(built.output_types[0])},
                                    {"Thost_out", types_value(built.output_types[1])},
                                    {"named_variables", integers_value(built.named_variables)},
                                    {"program", string_value(program)}}});
    set_inputs(added.back(), inputs);

    NodeDef done{.name = clusters_[index].done(), .op = "NoOp", .device = device};
    for (const auto& [node, handle, output] : built.assignments) {
      NodeDef assignment = nodes_[node];
      assignment.inputs.clear();
      connect({handle}, false, assignment.inputs);
      assignment.inputs.push_back(text("{}:{}", name, output));
      assignment.name += "/store";
      done.inputs.push_back("^" + assignment.name);
      added.push_back(std::move(assignment));
    }
    for (const int node : members) {
      if (!preserved_.contains(nodes_[node].name)) continue;
      added.push_back(
          {.name = nodes_[node].name, .op = "NoOp", .inputs = {"^" + done.name}, .device = device});
    }
    if (!built.assignments.empty()) added.push_back(std::move(done));
  }

  const Candidates& candidates_;
  const std::vector<NodeDef>& nodes_;
  const Partition& partition_;
  const Names& preserved_;
  const NamedReads named_reads_;
  std::vector<NamedCluster> clusters_;
};

}  // namespace

bool make_clusters(GraphDef& graph, const Names& preserved) {
  if (!may_have_clusters(graph)) return false;
  const bool is_second_round = mark_as_seen(graph, preserved);
  if (!is_second_round) return true;
  const std::optional<Dependencies> dependencies = find_dependencies(graph);
  if (!dependencies) return false;
  const Candidates candidates(graph, *dependencies, preserved);
  const Partition parts = partition(candidates);
  if (parts.clusters.empty()) return false;
  graph.nodes = ClusterRewriter(candidates, parts, preserved).rewrite(graph.nodes);
  return true;
}

}  // namespace anygpu::tf
