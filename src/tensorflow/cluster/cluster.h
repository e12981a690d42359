// Runs a ClusterProgram: as one replayed plan, or as a few around the ops that are unfit for that.
#pragma once

#include <mutex>
#include <optional>
#include <set>

#include "base/hash.h"
#include "tensorflow/cluster/attention/patterns.h"
#include "tensorflow/cluster/member.h"

namespace anygpu {
struct Replayed;
}  // namespace anygpu

namespace anygpu::tf {

class AttentionRewriter;

// Safe to call from any thread. It needs no TensorFlow.
class Cluster {
 public:
  explicit Cluster(ClusterProgram program);

  const ClusterProgram& program() const { return program_; }

  // Takes the program's inputs and then the targets of its donations, and gives its outputs.
  Tensors run(Engine& engine, const Tensors& inputs) const;
  // The same on the tape, as if there were no cluster.
  Tensors run_op_by_op(Engine& engine, const Tensors& inputs) const;

 private:
  // Consecutive members that are replayed together.
  struct Segment {
    int begin = 0;
    int end = 0;
    // The values that it takes from before, and leaves for later.
    std::vector<int> inputs;
    std::vector<int> outputs;
    // Positions among the inputs.
    std::vector<int> weights;
    Hash key;
  };

  bool is_split() const;
  // Null if that member is unfit.
  std::shared_ptr<const Segment> segment_at(int begin) const;
  // Nothing, having done nothing, if it finds more unfit members.
  std::optional<Tensors> replay_segment(Engine& engine, const Segment& segment,
                                        const Tensors& inputs) const;
  // With flash attention for each pattern that proves to be an attention.
  Replayed replay_with_attention(Engine& engine, const Segment& segment,
                                 const Tensors& inputs) const;
  Tensors run_members(Engine& engine, const Segment& segment, const Tensors& inputs,
                      AttentionRewriter* rewriter = nullptr) const;
  void run_member(Engine& engine, int index, Tensors& values,
                  AttentionRewriter* rewriter = nullptr) const;

  const ClusterProgram program_;
  // Members keep state, such as their place in a random stream, so no two clusters share a plan.
  const uint64_t serial_;
  const std::vector<Member> members_;
  const AttentionPatterns attentions_;
  // By value: the last member that needs it, or the number of members for an output.
  std::vector<int> last_uses_;
  // All members, with the inputs and outputs of run().
  Segment whole_;
  mutable std::mutex mutex_;
  mutable std::set<int> unfit_;
  mutable std::map<int, std::shared_ptr<const Segment>> segments_;
};

}  // namespace anygpu::tf
