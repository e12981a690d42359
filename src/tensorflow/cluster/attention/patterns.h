// Finds what may be attentions in a cluster, by its ops alone: a softmax between two matmuls, with
// only elementwise ops and views around it, and likewise its gradient. Whether each really is one
// shows once the shapes are known.
#pragma once

#include <optional>
#include <set>

#include "base/hash.h"
#include "tensorflow/cluster/member.h"

namespace anygpu::tf {

// What an op may do in an attention.
enum class AttentionRole : uint8_t {
  kNone,
  kMatmul,
  kSoftmax,
  kSum,
  // These lead from one tensor of scores to the next.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kSelect,
  kCast,
  kTanh,
  kTanhGradient,
  kTranspose,
  kReshape,
  // These read only shapes.
  kShape,
  kOnesLike,
  kZerosLike,
  // These make masks.
  kConstant,
  kFill,
  kBroadcast,
  kAnd,
  kUniform,
  kAtLeast,
};

struct AttentionPattern {
  // The members whose results are scores, or derived from them. Nothing else reads those results,
  // but for their shapes and the consumers.
  std::set<int> inner;
  // The matmuls that take them to the output and to the gradients.
  std::set<int> consumers;
  bool has_gradients = false;
  // The span of the members that use them.
  int begin = 0;
  int end = 0;
  // Equal for the layers of a model.
  Hash ops;
};

class AttentionPatterns {
 public:
  // Both must outlive it.
  AttentionPatterns(const ClusterProgram& program, const std::vector<Member>& members);

  // No two share a member.
  const std::vector<AttentionPattern>& all() const { return patterns_; }

  // The rest is only for a cluster that has some.
  const Member& member(int index) const { return members_[index]; }
  const ClusterProgram::Member& definition(int index) const { return program_.members[index]; }
  // Of a member, or of ClusterProgram::kNone.
  AttentionRole role(int index) const { return index < 0 ? AttentionRole::kNone : roles_[index]; }
  // ClusterProgram::kNone for an input of the cluster.
  int producer(int value) const { return producers_[value]; }
  // With ClusterProgram::kNone if it leaves the cluster.
  const std::vector<int>& readers(int value) const { return readers_[value]; }
  // The number that each element of a real value is, if the program fixes that.
  std::optional<double> constant(int value) const;

 private:
  std::optional<AttentionPattern> pattern_around(int softmax) const;
  int matmul_before(int value, const AttentionPattern& pattern) const;
  bool add_descendants(int matmul, AttentionPattern& pattern) const;
  int gradient_matmul(const AttentionPattern& pattern) const;

  const ClusterProgram& program_;
  const std::vector<Member>& members_;
  std::vector<AttentionRole> roles_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<AttentionPattern> patterns_;
};

constexpr bool reads_only_shapes(AttentionRole role) {
  return role >= AttentionRole::kShape && role <= AttentionRole::kZerosLike;
}

}  // namespace anygpu::tf
