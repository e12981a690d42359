#include "engine/plan/plan.h"

#include "base/text.h"
#include "engine/plan/computed_factors.h"
#include "engine/plan/cut.h"
#include "engine/plan/horizontal.h"
#include "engine/plan/inlining.h"
#include "engine/plan/rewrites/deviations.h"
#include "engine/plan/rewrites/epilogue_sums.h"
#include "engine/plan/rewrites/recompute.h"

namespace anygpu {
namespace {

// Larger buffers would be hard to find in a pool that other work has used.
constexpr uint64_t kMostLayoutBufferBytes = uint64_t{256} << 20;
// A tensor of up to so many elements stays in the cache, where another pass over it costs little.
constexpr int64_t kCachedElements = 65536;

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

Grouping fuse_nodes(Graph& graph, Dataflow& flow, const DeviceInfo& device,
                    const PlanOptions& options) {
  inline_producers(flow, device);
  compute_factors_in_loops(flow, device);
  if (const std::optional<int64_t> elements = options.epilogue_sums_above) {
    sum_deviations_in_one_pass(graph, flow, device, *elements);
    cut_sums_for_epilogues(graph, flow, device, *elements);
  }
  Grouping grouping = group_nodes(flow, device, /*fuse=*/true);
  if (const std::optional<int64_t> elements = options.recompute_above)
    recompute_cheap_values(graph, flow, device, *elements, grouping);
  return grouping;
}

std::vector<PlannedKernel> kernels_of(const std::vector<NodeList>& groups, const Dataflow& flow,
                                      const DeviceInfo& device, bool in_batches) {
  std::vector<Fusion> fusions;
  fusions.reserve(groups.size());
  for (const NodeList& members : groups) fusions.emplace_back(flow, members);
  std::vector<PlannedKernel> kernels;
  kernels.reserve(groups.size());
  const auto append = [&](int group, bool joins_batch) {
    if (!fusions[group].stores().empty())
      kernels.push_back({groups[group], std::move(fusions[group]), joins_batch});
  };
  if (!in_batches) {
    for (int group = 0; group < groups.size(); ++group) append(group, false);
    return kernels;
  }
  for (const Batch& batch : batch_kernels(flow, groups, fusions, device)) {
    for (const int group : batch) append(group, group != batch[0]);
  }
  return kernels;
}

// The values of a batch are all live together.
std::vector<ValueList> values_by_batch(const std::vector<PlannedKernel>& kernels) {
  std::vector<ValueList> batches;
  for (const PlannedKernel& kernel : kernels) {
    if (!kernel.joins_batch) batches.emplace_back();
    for (const int value : kernel.fusion.bindings()) {
      if (!batches.back().contains(value)) batches.back().push_back(value);
    }
  }
  return batches;
}

}  // namespace

PlanOptions PlanOptions::for_cluster(const TestSwitches& switches) {
  const auto threshold = [&](const char* name) -> std::optional<int64_t> {
    if (switches.is_off(name)) return std::nullopt;
    return switches.is_on(name) ? 1 : kCachedElements;
  };
  return {.fuse = !switches.is_off("fusion"),
          .fuse_horizontally = !switches.is_off("horizontal_fusion"),
          .epilogue_sums_above = threshold("epilogue_sums"),
          .recompute_above = threshold("recompute")};
}

Plan plan(Graph graph, const DeviceInfo& device, PlanOptions options) {
  Plan result;
  if (options.hold_back) hold_back(graph, device, result);
  auto planned = std::make_unique<Graph>(std::move(graph));
  Dataflow flow(*planned);
  Grouping grouping = options.fuse ? fuse_nodes(*planned, flow, device, options)
                                   : group_nodes(flow, device, /*fuse=*/false);
  result.kernels =
      kernels_of(grouping.groups, flow, device, options.fuse && options.fuse_horizontally);
  result.layout = lay_out(planned->values, values_by_batch(result.kernels),
                          std::min(kMostLayoutBufferBytes, device.max_allocation_bytes));
  result.refused = std::move(grouping.refused);
  result.steps += flow.steps();
  result.graph = std::move(planned);
  return result;
}

void Plan::add_ops(const PlannedKernel& kernel, SmallVector<const char*, 4>& ops) const {
  const auto add = [&](const char* op) {
    const auto is_same = [&](const char* other) { return std::string_view(other) == op; };
    if (op && std::ranges::none_of(ops, is_same)) ops.push_back(op);
  };
  for (const int member : kernel.members) {
    for (const char* op : graph->nodes[member].inlined) add(op);
    add(graph->nodes[member].name);
  }
}

std::string kernel_title(const SmallVector<const char*, 4>& ops) {
  return ops.empty() ? "Copy" : join({ops.begin(), ops.end()}, "+");
}

}  // namespace anygpu
