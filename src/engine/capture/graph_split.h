// Cuts a captured Graph in two: what depends only on constants and unchanged weights, and the rest.
#pragma once

#include <optional>

#include "engine/graph/graph.h"

namespace anygpu {

// A graph, and what stays the same from one of its runs to the next.
struct SplittableGraph {
  Graph graph;
  // The values that hold the same content in every run.
  std::vector<int> constants;
  // The nodes with a scalar that changes from run to run.
  std::vector<int> varying_nodes;
  // By value: whether the plan of the whole graph puts this temporary into memory. Any other is
  // folded into its readers, which costs less than reading it back.
  std::vector<bool> is_stored;
};

// Both graphs have the same values: the original's, and then one for each result that is kept.
struct GraphSplit {
  // Writes the kept values, and nothing else that outlives it.
  Graph derivation;
  // Has the effect of the original, given those.
  Graph rest;
  // The weights that the derivation reads.
  std::vector<int> sources;
};

// `weights` are values. Nothing if it would save too little to be worth two more plans.
std::optional<GraphSplit> split_graph(const SplittableGraph& whole, const std::vector<int>& weights,
                                      uint64_t most_kept_bytes);

// The sources of that split, without making it. Empty if there is none.
std::vector<int> sources_of_split(const SplittableGraph& whole, const std::vector<int>& weights,
                                  uint64_t most_kept_bytes);

}  // namespace anygpu
