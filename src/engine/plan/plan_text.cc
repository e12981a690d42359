// What ANYGPU_DEBUG=plans prints.
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "engine/plan/plan.h"

namespace anygpu {
namespace {

std::string describe(const View& view) {
  return text("%{} {}{}", view.value, view.dtype, view.layout.shape);
}

std::string reads_of(const Fusion& fusion) {
  std::vector<std::string> views;
  for (const Fusion::Term& term : fusion.terms()) {
    for (const Fusion::Input& input : term.inputs) {
      if (input.kind != Operand::Kind::kLoad && input.kind != Operand::Kind::kTable) continue;
      const std::string view = describe(input.operand->view);
      if (std::ranges::count(views, view) == 0) views.push_back(view);
    }
  }
  return views.empty() ? "nothing" : join(views, ", ");
}

std::string writes_of(const Fusion& fusion, const MemoryLayout& layout) {
  std::vector<std::string> views;
  for (const Fusion::Store& store : fusion.stores()) {
    views.push_back(describe(*store.view));
    const auto [buffer, offset] = layout.places[store.view->value];
    if (buffer != Place::kNowhere) views.back() += text(" at {}+{}", buffer, offset);
  }
  return join(views, ", ");
}

}  // namespace

std::string to_string(const Plan& plan) {
  const Nodes& nodes = plan.graph->nodes;
  std::map<int, int> kernel_of;
  for (int kernel = 0; kernel < plan.kernels.size(); ++kernel) {
    for (const int member : plan.kernels[kernel].members) kernel_of[member] = kernel;
  }
  std::map<int, std::set<std::string>> refusals;
  for (const auto& [producer, reader, reason] : plan.refused) {
    if (!kernel_of.contains(producer) || !kernel_of.contains(reader)) continue;
    refusals[kernel_of[reader]].insert(
        text("\n      not fused with {}, because {}", kernel_of[producer], reason));
  }

  const std::vector<uint64_t>& buffers = plan.layout.buffers;
  std::string result = text(
      "a plan of {} kernels for {} nodes, with {} of temporaries", plan.kernels.size(),
      nodes.size(), format_bytes(std::accumulate(buffers.begin(), buffers.end(), uint64_t{0})));
  for (int index = 0; index < plan.kernels.size(); ++index) {
    const Fusion& fusion = plan.kernels[index].fusion;
    SmallVector<const char*, 4> ops;
    plan.add_ops(plan.kernels[index], ops);
    result += text("\n  {}: {} ({})\n      reads {}\n      writes {}", index, kernel_title(ops),
                   fusion.anchor().kernel_name(), reads_of(fusion), writes_of(fusion, plan.layout));
    if (plan.kernels[index].joins_batch) result += text("\n      in a batch with {}", index - 1);
    for (const std::string& refusal : refusals[index]) result += refusal;
  }
  return result;
}

}  // namespace anygpu
