// Reads a deferred tensor of scores back to its sources, as a chain of elementwise ops.
#pragma once

#include "tensorflow/cluster/attention/deferred_values.h"

namespace anygpu::tf {

// A value as an op meets it: `places` says where each element of that op lies in the softmax's
// result, whose last two axes are the queries and the keys.
struct PlacedValue {
  int value;
  Layout places;
};

struct ScoreChain {
  struct Link {
    AttentionRole role;
    // Its other input, which for kSelect is the condition. For kTanh, its own result.
    PlacedValue operand;
    DType dtype;
    // For kSelect: the value that replaces scores, and where the scores stay.
    int fill = ClusterProgram::kNone;
    bool kept_where = true;
  };

  // The first op comes first.
  std::vector<Link> links;
  // The results of a matmul, a softmax, or a difference of two tensors of scores. If there are two,
  // the chain multiplies them.
  std::vector<PlacedValue> sources;
};

// Throws AttentionMismatch if it is none.
ScoreChain chain_of(const PlacedValue& scores, const AttentionPatterns& patterns,
                    const DeferredValues& deferred);

}  // namespace anygpu::tf
