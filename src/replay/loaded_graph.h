// A graph file's cluster, with random inputs on a device.
#pragma once

#include "tensorflow/cluster/cluster.h"
#include "tensorflow/cluster/graph_file.h"

namespace anygpu::replay {

// Moves each float by a random share of itself, up to this.
struct Perturbation {
  double share = 0;
  unsigned seed = 1;
};

// Its inputs are the same for each engine.
struct LoadedGraph {
  LoadedGraph(Engine& engine, const tf::GraphFile& file, const Perturbation& perturbation = {});

  // The outputs, and the variables.
  Tensors with_variables(Tensors outputs) const;

  tf::Cluster cluster;
  Tensors inputs;
};

}  // namespace anygpu::replay
