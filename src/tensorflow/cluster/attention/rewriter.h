// Runs flash attention in the place of a cluster's attentions, during one capture.
#pragma once

#include "tensorflow/cluster/attention/matched_attention.h"

namespace anygpu::tf {

class AttentionRewriter {
 public:
  // What run() throws where a pattern needs its plain ops. The capture must start again.
  struct Rejection {
    // Positions in AttentionPatterns::all(), at least one of them new.
    std::vector<int> patterns;
  };

  // For the members from `begin` up to `end`.
  AttentionRewriter(const AttentionPatterns& patterns, int begin, int end,
                    const std::set<int>& rejected);

  // Returns false, having done nothing, for a member that is to run as usual.
  bool run(Engine& engine, int member, Tensors& values);

 private:
  enum class Use : uint8_t { kScores, kConsumer, kMask };
  struct Part {
    Use use;
    // For a mask, one of those that it serves.
    int pattern;
  };

  void defer_if_mask(int member, int begin, int end);
  void stand_in_for(int member, Call& call, Tensors& values);
  Rejection rejection_of(int pattern) const;

  const AttentionPatterns& patterns_;
  // By member.
  std::map<int, Part> parts_;
  // The patterns in use whose last member is still to come.
  std::set<int> unfinished_;
  DeferredValues deferred_;
  std::vector<AttentionOperand> operands_;
  // By pattern, from its softmax on.
  std::map<int, MatchedAttention> attentions_;
};

}  // namespace anygpu::tf
