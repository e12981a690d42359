// Turns the nodes of one cluster into a ClusterProgram, and says how it connects to the rest.
#pragma once

#include "tensorflow/cluster/named_reads.h"
#include "tensorflow/cluster/program.h"

namespace anygpu::tf {

// A tensor that crosses the border of a cluster.
struct Port {
  Edge edge;
  bool is_on_host = false;

  auto operator<=>(const Port&) const = default;
};

struct BuiltCluster {
  // A cluster cannot give a variable another shape, so TensorFlow stores its last value afterwards.
  struct Assignment {
    int node;
    Edge handle;
    int output;
  };

  ClusterProgram program;
  // As in the program: those in device memory come first.
  std::vector<Port> inputs;
  // The ids of the named variables that are the program's remaining inputs.
  std::vector<int64_t> named_variables;
  // TensorFlow's codes, in device memory and then in host memory.
  std::vector<int> input_types[2];
  std::vector<int> output_types[2];
  // The output for each that was wanted.
  std::map<Port, int> outputs;
  // The other nodes that it must follow.
  std::set<int> predecessors;
  std::vector<Assignment> assignments;
};

BuiltCluster build_cluster(const Candidates& candidates, const Partition& partition,
                           const NamedReads& named_reads, int cluster,
                           const std::set<Port>& wanted);

}  // namespace anygpu::tf
