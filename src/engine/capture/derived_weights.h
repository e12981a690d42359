// Watches the weights of a captured program from run to run. Once some stay unchanged, it plans the
// program again in two parts, so that what is derived from them can be kept.
#pragma once

#include "engine/capture/graph_split.h"
#include "engine/capture/schedule.h"

namespace anygpu {

// Its buffers are the capture's, then the kept ones, and then a schedule's temporaries.
struct SplitProgram {
  // Of its entry in the DerivedStore.
  uint64_t key = 0;
  // The buffers that the kept values are derived from.
  std::vector<int> sources;
  std::vector<uint64_t> kept_buffers;
  // For the run that fills the kept buffers, and for those that find them filled.
  Schedule deriving;
  Schedule reusing;
};

class DerivedWeights {
 public:
  // `weights` are values, and `places` has those that are no temporaries, in `buffer_count`
  // buffers. Null if there would be too little to keep even if no weight changed.
  static std::unique_ptr<DerivedWeights> create(Core& core, SplittableGraph graph,
                                                const std::vector<int>& weights,
                                                std::vector<Place> places, int buffer_count);

  // Call it once for each run. Gives a program whose sources are as they were at the last call, or
  // null. Needs the lock, and may unlock.
  std::shared_ptr<const SplitProgram> choose(Core& core, const SharedStorages& inputs);

  // For the cache of captures, as Executable::weight().
  size_t weight() const { return graph_.graph.nodes.size(); }

 private:
  // One weight's history.
  class Watch {
   public:
    // Takes its stamp in this run, and says whether it is likely to stay so.
    bool has_settled(const Stamp& now);

   private:
    Stamp last_;
    bool has_just_changed_ = false;
    int runs_to_wait_ = 0;
  };

  std::shared_ptr<const SplitProgram> split(Core& core, const std::vector<int>& unchanged,
                                            const SharedStorages& inputs) const;
  void plan_for(Core& core, const std::vector<int>& unchanged, const SharedStorages& inputs);

  // These four never change, so they can be read without the lock.
  SplittableGraph graph_;
  std::vector<int> weights_;
  std::vector<Place> places_;
  int buffer_count_ = 0;

  // By weight.
  std::vector<Watch> watches_;
  std::shared_ptr<const SplitProgram> program_;
  // The weights that it was planned for, and the last ones for which there was none.
  std::vector<int> planned_for_;
  std::vector<int> declined_;
  int programs_made_ = 0;
};

}  // namespace anygpu
