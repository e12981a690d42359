#include "engine/plan/plan.h"

#include "base/text.h"
#include "engine/plan/computed_factors.h"
#include "engine/plan/cut.h"
#include "engine/plan/inlining.h"

namespace anygpu {
namespace {

// Larger buffers would be hard to find in a pool that other work has used.
constexpr uint64_t kMostLayoutBufferBytes = uint64_t{256} << 20;

// Removes the nodes that wait. What they use must then be in memory.
void hold_back(Graph& graph, const DeviceInfo& device, Plan& result) {
  const Dataflow flow(graph);
  const std::vector<bool> held = nodes_to_hold(flow, device);
  result.steps += flow.steps();
  Nodes rest;
  for (int index = 0; index < held.size(); ++index) {
    Node& node = graph.nodes[index];
    if (!held[index]) {
      rest.push_back(std::move(node));
      continue;
    }
    result.held.push_back(node.id);
    for (const int value : node.values()) graph.values[value].escapes = true;
  }
  graph.nodes = std::move(rest);
}

}  // namespace

Plan plan(Graph graph, const DeviceInfo& device, PlanOptions options) {
  Plan result;
  if (options.hold_back) hold_back(graph, device, result);
  auto planned = std::make_unique<Graph>(std::move(graph));
  Dataflow flow(*planned);
  if (options.fuse) inline_producers(flow, device);
  if (options.fuse) compute_factors_in_loops(flow, device);
  Grouping grouping = group_nodes(flow, device, options.fuse);

  std::vector<ValueList> bindings;
  result.kernels.reserve(grouping.groups.size());
  for (const NodeList& members : grouping.groups) {
    Fusion fusion(flow, members);
    if (fusion.stores().empty()) continue;
    bindings.push_back(fusion.bindings());
    result.kernels.push_back({members, std::move(fusion)});
  }
  result.layout = lay_out(planned->values, bindings,
                          std::min(kMostLayoutBufferBytes, device.max_allocation_bytes));
  result.refused = std::move(grouping.refused);
  result.steps += flow.steps();
  result.graph = std::move(planned);
  return result;
}

SmallVector<const char*, 4> Plan::ops_of(const PlannedKernel& kernel) const {
  SmallVector<const char*, 4> ops;
  const auto add = [&](const char* op) {
    const auto is_same = [&](const char* other) { return std::string_view(other) == op; };
    if (op && std::ranges::none_of(ops, is_same)) ops.push_back(op);
  };
  for (const int member : kernel.members) {
    for (const char* op : graph->nodes[member].inlined) add(op);
    add(graph->nodes[member].name);
  }
  return ops;
}

std::string kernel_title(const SmallVector<const char*, 4>& ops) {
  return ops.empty() ? "Copy" : join({ops.begin(), ops.end()}, "+");
}

}  // namespace anygpu
