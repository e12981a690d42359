// Turns a Graph into kernels and a memory layout. It needs no driver, and has no side effect.
#pragma once

#include "base/test_switches.h"
#include "engine/plan/fusion.h"
#include "engine/plan/grouping.h"
#include "engine/plan/memory_layout.h"

namespace anygpu {

struct PlanOptions {
  bool fuse = true;
  // Leave out the nodes that may still gain from what is recorded next.
  bool hold_back = false;
  bool fuse_horizontally = true;
  // These add temporaries to the graph, so they are for clusters. Each applies to tensors of more
  // than so many elements. Only the first changes results, by the order of sums.
  std::optional<int64_t> epilogue_sums_above;
  std::optional<int64_t> recompute_above;

  static PlanOptions for_cluster(const TestSwitches& switches);
};

struct PlannedKernel {
  NodeList members;
  Fusion fusion;
  // It is independent of the kernels back to the last one without this, and may share their launch.
  bool joins_batch = false;
};

struct Plan {
  // What is left after inlining, and may have more values than before. The kernels point into it,
  // so it never moves.
  std::unique_ptr<const Graph> graph;
  // In the order of their launches.
  std::vector<PlannedKernel> kernels;
  MemoryLayout layout;
  std::vector<RefusedFusion> refused;
  // The ids of the nodes that were held back.
  std::vector<int> held;
  // What planning took, as in Dataflow::steps().
  int64_t steps = 0;

  // Adds the ops that a kernel computes, each once. The engine's own work, such as a copy, has
  // none.
  void add_ops(const PlannedKernel& kernel, SmallVector<const char*, 4>& ops) const;
};

Plan plan(Graph graph, const DeviceInfo& device, PlanOptions options = {});

// "MatMul+BiasAdd+Relu"
std::string kernel_title(const SmallVector<const char*, 4>& ops);

// For people: each kernel with its ops and tensors, and why it is not fused with its producers.
std::string to_string(const Plan& plan);

}  // namespace anygpu
