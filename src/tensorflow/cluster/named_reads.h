// Finds the reads of named variables that clusters can do for themselves.
#pragma once

#include "tensorflow/cluster/partition.h"

namespace anygpu::tf {

// A function that has named variables writes none, so a read may move to the cluster that uses it.
// Both lists go by node.
struct NamedReads {
  NamedReads(const Candidates& candidates, const Partition& partition, const Names& preserved);

  // The variable's id for such a ReadVariableOp, and otherwise zero.
  std::vector<int64_t> variable;
  // Those reads, and the nodes that only give them their handles. None of them follows any other
  // node, so their control edges mean nothing.
  std::vector<bool> is_dropped;
};

}  // namespace anygpu::tf
