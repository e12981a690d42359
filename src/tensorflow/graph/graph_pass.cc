#include "tensorflow/graph/graph_pass.h"

#include <algorithm>
#include <cstring>

#include "base/settings.h"
#include "tensorflow/c_api.h"
#include "tensorflow/cluster/cluster_op.h"
#include "tensorflow/cluster/rewrite.h"
#include "tensorflow/graph/fused_calls.h"
#include "tensorflow/graph/gate_order.h"
#include "tensorflow/graph/kernel_registry.h"
#include "tensorflow/graph/variants.h"

namespace anygpu::tf {
namespace {

// Grappler takes the status Aborted to mean that a pass has left the graph as it was.
constexpr int kUnchanged = 10;

thread_local bool clusters_are_suspended = false;

bool makes_clusters() {
  return has_cluster_op() && api().GetNodesToPreserveList != nullptr && !clusters_are_suspended &&
         !settings().test.is_off("clusters");
}

Names nodes_to_preserve(const void* item) {
  const Status status;
  int count = 0;
  size_t bytes = 0;
  api().GetNodesToPreserveListSize(item, &count, &bytes, status.get());
  status.check();
  std::vector<char*> starts(count);
  std::vector<size_t> lengths(count);
  std::string storage(bytes, ' ');
  api().GetNodesToPreserveList(item, starts.data(), lengths.data(), count, storage.data(), bytes,
                               status.get());
  status.check();
  Names names;
  for (int i = 0; i < count; ++i) names.emplace(starts[i], lengths[i]);
  return names;
}

bool has_variables_on_device(const GraphDef& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const NodeDef& node) {
    const bool is_handle =
        node.op == "VarHandleOp" || value_of(node.attributes, "T").integer == kResourceCode;
    return is_handle && !is_on_cpu(node);
  });
}

// Nothing if the graph can stay as it is.
std::optional<std::string> rewritten(std::string_view graph_def, const void* item) {
  // A frozen graph holds its weights, and each copy of it would delay the first result.
  const std::string outline = without_weights(graph_def);
  const bool has_xla = mentions_xla(outline);
  const bool has_foreign_variants = may_hold_foreign_variants(outline);
  const bool has_cudnn_rnn = mentions_cudnn_rnn(outline);
  const bool has_fused_calls = mentions_fused_calls(outline);
  const bool must_change = has_xla || has_foreign_variants || has_cudnn_rnn || has_fused_calls;
  if (!must_change && !makes_clusters()) return std::nullopt;

  GraphDef graph = parse_graph(graph_def);
  if (has_xla) avoid_xla_in_nodes(graph, running_registry(), has_variables_on_device(graph));
  if (has_foreign_variants) move_variant_arithmetic_to_cpu(graph);
  if (has_cudnn_rnn) mark_gate_orders(graph);
  if (has_fused_calls) fuse_calls(graph);
  const bool has_changed = makes_clusters() && make_clusters(graph, nodes_to_preserve(item));
  return must_change || has_changed ? std::optional(serialize(graph)) : std::nullopt;
}

void run_pass(void* /*state*/, const TF_Buffer* graph, const void* item, TF_Buffer* result,
              TF_Status* status) {
  guarded(status, [&] {
    const std::optional<std::string> changed = rewritten(contents(*graph), item);
    if (!changed) return api().SetStatus(status, kUnchanged, "Nothing to change.");
    result->data = std::memcpy(new char[changed->size()], changed->data(), changed->size());
    result->length = changed->size();
    result->free_data = [](void* data, size_t) { delete[] static_cast<char*>(data); };
  });
}

}  // namespace

void suspend_clusters_on_thread(bool suspended) { clusters_are_suspended = suspended; }

void describe_graph_pass(abi::GraphPassRegistration& registration, const char* device_type) {
  registration.device_type = device_type;
  registration.pass->run = run_pass;

  abi::GrapplerToggles& toggles = *registration.toggles;
  // These rewrite for cuDNN without asking which kernels exist. The planner does the fusing.
  toggles.layout_optimizer = abi::Toggle::kOff;
  toggles.remapping = abi::Toggle::kOff;
  toggles.implementation_selector = abi::Toggle::kOff;
  // The memory optimizer skips a device that reports no memory, as ours does. Turning it off would
  // make TensorFlow print a table of these settings for every graph.
}

}  // namespace anygpu::tf
