#include "engine/plan/grouping.h"

#include <numeric>
#include <utility>

namespace anygpu {
namespace {

// How many earlier readers of a tensor a node tries to join.
constexpr int kMostSiblingsTried = 8;
// Nodes with more matmuls and convolutions between them belong to different layers or passes.
constexpr int kMostGeneratorsBetween = 4;
// Up to so many elements, a launch costs more than the memory.
constexpr int64_t kSmallResult = 1 << 18;

bool updates_in_place(const Node& node) {
  return std::ranges::all_of(node.outputs, [&](const View& output) {
    bool is_read = false;
    node.for_each_read(
        [&](const Operand& operand) { is_read |= operand.view.value == output.value; });
    return is_read;
  });
}

// Groups that merge, in an order that stays topological. A group is named by one of its nodes.
class Groups {
 public:
  Groups(const Dataflow& flow, const DeviceInfo& device)
      : flow_(flow), device_(device), group_of_(flow.nodes().size()), marks_(group_of_.size()) {
    std::iota(group_of_.begin(), group_of_.end(), 0);
    members_.reserve(group_of_.size());
    rank_ = order_ = group_of_;
    int generators = 0;
    for (const int node : group_of_) {
      members_.push_back({node});
      generators_before_.push_back(generators);
      generators += flow.nodes()[node].is_generator();
    }
  }

  // For a merge that spares no result its trip through memory. It would pull the reader forward,
  // as from the backward pass into the forward one, and its result would take memory all the while.
  Obstacle merge_if_near(int earlier, int reader) {
    const bool is_far =
        generators_before_[reader] - generators_before_[earlier] > kMostGeneratorsBetween;
    const Node& node = flow_.nodes()[reader];
    const bool is_large = node.kind == Node::Kind::kMap && node.count > kSmallResult;
    if (is_far && is_large && !updates_in_place(node) && group_of_[earlier] != group_of_[reader])
      return "its result is needed much later";
    return merge(earlier, reader);
  }

  int group_of(int node) const { return group_of_[node]; }

  // Merges their groups, or says why not.
  Obstacle merge(int node, int other) {
    int early = group_of_[node], late = group_of_[other];
    if (early == late) return std::nullopt;
    if (rank_[early] > rank_[late]) std::swap(early, late);
    NodeList merged(members_[early].size() + members_[late].size());
    std::merge(members_[early].begin(), members_[early].end(), members_[late].begin(),
               members_[late].end(), merged.begin());
    if (const Obstacle obstacle = why_not_fused(flow_, merged, device_)) return obstacle;
    const std::optional<int> first_follower = mark_followers(early, late);
    if (!first_follower) return "another kernel must run between them";

    // What follows `early` moves behind `late`.
    order_[rank_[early]] = kNoGroup;
    int free_rank = *first_follower;
    const int last_rank = rank_[late];
    flow_.count_steps(last_rank - free_rank);
    const auto stays = [&](int group) { return group == kNoGroup || marks_[group] != mark_; };
    std::stable_partition(order_.begin() + free_rank, order_.begin() + last_rank + 1, stays);
    for (; free_rank <= last_rank; ++free_rank) {
      if (order_[free_rank] != kNoGroup) rank_[order_[free_rank]] = free_rank;
    }
    for (const int member : members_[early]) group_of_[member] = late;
    members_[early].clear();
    members_[late] = merged;
    return std::nullopt;
  }

  // A group runs when its heavy node arrived, so that memory is freed when it would have been
  // without fusion. What it waits for is pulled forward.
  std::vector<NodeList> schedule() {
    std::vector<NodeList> groups;
    ++mark_;
    for (int node = 0; node < group_of_.size(); ++node) {
      const int group = group_of_[node];
      if (marks_[group] == mark_ || node != leading_node(group)) continue;
      NodeList due{group};
      marks_[group] = mark_;
      for (int next = 0; next < due.size(); ++next) {
        for (const int member : members_[due[next]]) {
          for (const int predecessor : flow_.facts(member).predecessors) {
            const int earlier = group_of_[predecessor];
            if (std::exchange(marks_[earlier], mark_) != mark_) due.push_back(earlier);
          }
        }
      }
      std::sort(due.begin(), due.end(), [&](int a, int b) { return rank_[a] < rank_[b]; });
      for (const int next : due) groups.push_back(members_[next]);
    }
    return groups;
  }

 private:
  static constexpr int kNoGroup = -1;

  int leading_node(int group) const {
    const NodeList& members = members_[group];
    for (int i = members.size() - 1; i >= 0; --i) {
      if (flow_.nodes()[members[i]].kind != Node::Kind::kMap) return members[i];
    }
    return members.back();
  }

  // Marks the groups between the two that depend on `early`, and gives the least rank among them
  // and `late`. Nothing if `late` depends on one.
  std::optional<int> mark_followers(int early, int late) {
    ++mark_;
    int least_rank = rank_[late];
    for (SmallVector<int, 32> pending{early}; !pending.empty();) {
      const int group = pending.back();
      pending.pop_back();
      for (const int member : members_[group]) {
        for (const int successor : flow_.facts(member).successors) {
          const int next = group_of_[successor];
          flow_.count_steps(1);
          if (next == late && group != early) return std::nullopt;
          if (next == group || rank_[next] >= rank_[late]) continue;
          least_rank = std::min(least_rank, rank_[next]);
          if (std::exchange(marks_[next], mark_) != mark_) pending.push_back(next);
        }
      }
    }
    return least_rank;
  }

  const Dataflow& flow_;
  const DeviceInfo& device_;
  std::vector<int> group_of_;
  std::vector<NodeList> members_;
  std::vector<int> generators_before_;
  std::vector<int> order_;
  std::vector<int> rank_;
  std::vector<int> marks_;
  int mark_ = 0;
};

template <class F>
void for_each_load(const Dataflow& flow, const F& visit) {
  for (int index = 0; index < flow.nodes().size(); ++index) {
    flow.nodes()[index].for_each_read([&](const Operand& operand) {
      if (operand.kind == Operand::Kind::kLoad) visit(index, operand);
    });
  }
}

std::vector<RefusedFusion> merge_with_producers(const Dataflow& flow, Groups& groups) {
  std::vector<RefusedFusion> refused;
  // The merges that spare a result its trip through memory come first.
  for (const bool sparing : {true, false}) {
    for_each_load(flow, [&](int reader, const Operand& operand) {
      if (!operand.source) return;
      const Node& producer = flow.nodes()[operand.source.index];
      const ResultFacts& result = flow.facts(operand.source);
      // A live fill is mostly a new variable. Fusing it would give the first step its own kernels.
      const bool fills = producer.copied() && producer.copied()->kind == Operand::Kind::kScalar;
      const bool spares = !result.escapes && result.readers.size() == 1;
      if (sparing && !spares) return;
      const Obstacle obstacle = producer.pinned ? "the result is needed in its packed order"
                                : fills && result.escapes ? "the fill outlives the plan"
                                : spares ? groups.merge(operand.source.index, reader)
                                         : groups.merge_if_near(operand.source.index, reader);
      if (obstacle && !sparing) refused.push_back({operand.source.index, reader, *obstacle});
    });
  }
  return refused;
}

// Siblings read the same tensor, or the partial sums of the same kernel.
void merge_siblings(const Dataflow& flow, Groups& groups) {
  std::vector<NodeList> readers(flow.values().size() + flow.nodes().size());
  for_each_load(flow, [&](int reader, const Operand& operand) {
    if (operand.view.layout.is_broadcast()) return;
    const bool partial =
        operand.source && flow.nodes()[operand.source.index].kind == Node::Kind::kReduce;
    NodeList& earlier =
        readers[partial ? flow.values().size() + groups.group_of(operand.source.index)
                        : operand.view.value];
    for (const int sibling : earlier) {
      if (!groups.merge_if_near(sibling, reader)) return;
    }
    if (earlier.size() == kMostSiblingsTried) earlier.erase(0);
    earlier.push_back(reader);
  });
}

}  // namespace

Grouping group_nodes(const Dataflow& flow, const DeviceInfo& device, bool fuse) {
  Groups groups(flow, device);
  std::vector<RefusedFusion> refused;
  if (fuse) {
    refused = merge_with_producers(flow, groups);
    merge_siblings(flow, groups);
  }
  std::erase_if(refused, [&](const RefusedFusion& pair) {
    return groups.group_of(pair.producer) == groups.group_of(pair.reader);
  });
  return {groups.schedule(), std::move(refused)};
}

}  // namespace anygpu
