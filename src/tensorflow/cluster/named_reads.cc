#include "tensorflow/cluster/named_reads.h"

#include <algorithm>

#include "base/parse_number.h"
#include "tensorflow/compat/named_variables.h"

namespace anygpu::tf {
namespace {

// For each node that gives the handle of a named variable, and waits for nothing else: the id.
std::vector<int64_t> find_named_handles(const Candidates& candidates) {
  const std::vector<NodeDef>& nodes = candidates.graph.nodes;
  std::vector<int64_t> ids(nodes.size());
  for (const int node : candidates.dependencies.order) {
    if (node >= nodes.size()) continue;
    const std::vector<Edge>& inputs = candidates.dependencies.inputs[node];
    const AttributeMap& attributes = nodes[node].attributes;
    if (nodes[node].op == "Identity" && inputs.size() == 1) ids[node] = ids[inputs[0].node];
    if (nodes[node].op == "VarHandleOp" && inputs.empty() &&
        value_of(attributes, "container").string == kNamedVariableContainer) {
      const std::optional<uint64_t> id = parse_number(value_of(attributes, "shared_name").string);
      ids[node] = static_cast<int64_t>(id.value_or(0));
    }
  }
  return ids;
}

}  // namespace

NamedReads::NamedReads(const Candidates& candidates, const Partition& partition,
                       const Names& preserved)
    : variable(candidates.graph.nodes.size()), is_dropped(variable.size()) {
  const std::vector<NodeDef>& nodes = candidates.graph.nodes;
  const std::vector<std::vector<Edge>>& inputs = candidates.dependencies.inputs;
  const std::vector<int64_t> handles = find_named_handles(candidates);
  std::vector<std::vector<int>> readers(nodes.size());
  for (int node = 0; node < nodes.size(); ++node) {
    for (const Edge edge : inputs[node]) {
      if (!edge.is_control()) readers[edge.node].push_back(node);
    }
  }

  // Two clusters might see two values, if another thread assigns one in between.
  const auto serves_one_cluster = [&](int read) {
    return std::ranges::all_of(readers[read], [&](int reader) {
      const int cluster = partition.cluster_of[reader];
      return cluster != Partition::kNoCluster &&
             cluster == partition.cluster_of[readers[read][0]] &&
             nodes[reader].device == nodes[read].device;
    });
  };
  const std::vector<int>& order = candidates.dependencies.order;
  for (auto next = order.rbegin(); next != order.rend(); ++next) {
    const int node = *next;
    if (node >= nodes.size() || preserved.contains(nodes[node].name)) continue;
    if (nodes[node].op == "ReadVariableOp" && inputs[node].size() == 1 && serves_one_cluster(node))
      variable[node] = handles[inputs[node][0].node];
    const bool is_unused =
        std::ranges::all_of(readers[node], [&](int reader) { return is_dropped[reader]; });
    is_dropped[node] = variable[node] != 0 || (handles[node] != 0 && is_unused);
  }
}

}  // namespace anygpu::tf
