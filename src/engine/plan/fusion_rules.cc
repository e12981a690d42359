#include "engine/plan/fusion_rules.h"

#include <utility>

#include "engine/plan/inlining.h"

namespace anygpu {
namespace {

using Kind = Operand::Kind;

constexpr int kMostMembers = 64;
constexpr int kMostBindings = 24;
constexpr int kMostCost = 1200;
constexpr int kMostUnrolledBindings = 9;
// For an epilogue that is compiled once. It shares the registers with the tile's sums.
constexpr int kMostLongEpilogueCost = 400;
constexpr int kMostPasses = 4;
// A kernel of several passes reads its rows again, so they must still be in the cache.
constexpr int64_t kLongestCachedRow = 65536;
// What a generator or a reduction may need for itself.
constexpr int kReservedArgumentWords = 64;

bool contains(const NodeList& sorted, int node) {
  return std::binary_search(sorted.begin(), sorted.end(), node);
}

// Whether the view repeats each result of the reduction along the length that it came from.
bool spreads_rows(const View& view, const View& rows, const ReducePlan& plan) {
  const Layout spread = Layout::dense({plan.outer, 1, plan.inner}, rows.layout.offset)
                            .broadcast_to({plan.outer, plan.length, plan.inner});
  return rows.layout.count() == plan.outer * plan.inner && view.layout == spread.collapsed();
}

class Check {
 public:
  Check(const Dataflow& flow, const NodeList& members) : flow_(flow), members_(members) {}

  Obstacle find_obstacle(const DeviceInfo& device) {
    if (const Obstacle obstacle = find_anchor()) return obstacle;
    for (const int index : members_) {
      if (const Obstacle obstacle = admit(index)) return obstacle;
    }
    const Room left = room(device, needs_long_epilogue_);
    if (left.bindings < 0) return "the kernel would bind too many tensors";
    if (left.cost < 0) return "the kernel would be too long";
    const bool is_wide = reach_ > node(members_[0]).narrow_reach;
    const int words = is_wide ? 2 * argument_words_ : argument_words_;
    if (words + kReservedArgumentWords > device.max_argument_words)
      return "the kernel would have too many arguments";
    return revisits_rows_ ? why_not_revisit_rows() : std::nullopt;
  }

  // Once all members have been admitted.
  Room room(const DeviceInfo& device, bool may_be_long) const {
    const bool is_epilogue = anchor_ && anchor_->is_generator();
    const bool is_unrolled = is_epilogue && !(may_be_long && anchor_->generator.pieces.count > 0);
    const int bindings = std::min({is_unrolled ? kMostUnrolledBindings : kMostBindings,
                                   device.max_bindings, device.max_fused_bindings});
    const int cost = is_unrolled   ? kMostUnrolledCost
                     : is_epilogue ? kMostLongEpilogueCost
                                   : kMostCost;
    return {kMostMembers - members_.size(), bindings - bindings_.size(), cost - cost_};
  }

 private:
  const Node& node(int index) const { return flow_.nodes()[index]; }
  bool reduces() const { return anchor_ && anchor_->kind == Node::Kind::kReduce; }

  // A kernel is built around one generator, or reductions of one plan, or neither. It has both only
  // where the reductions suit the generator's epilogue.
  Obstacle find_anchor() {
    constexpr std::string_view kTwoAnchors =
        "each has a matmul, convolution or reduction of its own";
    const Node* reduction = nullptr;
    bool suit_epilogue = true;
    for (const int index : members_) {
      const Node& member = node(index);
      if (member.kind == Node::Kind::kMap) continue;
      if (member.kind == Node::Kind::kRun) return "one of them writes by address";
      if (member.is_generator()) {
        if (std::exchange(anchor_, &member)) return kTwoAnchors;
        continue;
      }
      if (reduction && member.plan != reduction->plan) return kTwoAnchors;
      reduction = &member;
      suit_epilogue &= member.suits_epilogue;
    }
    if (anchor_ && reduction) {
      const ColumnPieces& pieces = anchor_->generator.pieces;
      const ReducePlan& plan = reduction->plan;
      if (!suit_epilogue || plan.inner != pieces.columns || plan.pieces() < pieces.count)
        return kTwoAnchors;
      needs_long_epilogue_ = true;
    }
    if (!anchor_) anchor_ = reduction;
    return std::nullopt;
  }

  Obstacle admit(int index) {
    const Node& member = node(index);
    const bool per_row = reduces() && member.count == anchor_->plan.output_count();
    if (member.count != (anchor_ ? *anchor_ : node(members_[0])).count && !per_row)
      return "their sizes differ";
    if (anchor_ && member.kind == Node::Kind::kMap && member.has_loops())
      return "an epilogue or prologue would have a loop";
    for (const int other : flow_.facts(index).apart) {
      if (contains(members_, other)) return "one needs what other threads of the other do";
    }

    int pass = 0;
    for (const Step& step : member.steps) {
      if (step.function) {
        argument_words_ +=
            step.function->size_count() + static_cast<int>(step.function->arguments().size());
      }
      for (const Operand& operand : step.operands) {
        if (const Obstacle obstacle = admit(member, operand, pass)) return obstacle;
      }
    }
    passes_.push_back(pass + (member.kind == Node::Kind::kReduce));
    cost_ += member.cost();
    needs_long_epilogue_ |= member.is_recomputed;

    for (int result = 0; result < member.outputs.size(); ++result) {
      if (!is_stored(flow_.facts(index).results[result], members_)) continue;
      in_place_ |= loaded_.contains(member.outputs[result].value);
      bind(member.outputs[result]);
    }
    return std::nullopt;
  }

  Obstacle admit(const Node& member, const Operand& operand, int& pass) {
    if (operand.kind == Kind::kLoad && operand.source && contains(members_, operand.source.index)) {
      const View& result = node(operand.source.index).outputs[operand.source.result];
      if (!same_elements(operand.view, result)) {
        if (!reduces() || !spreads_rows(operand.view, result, anchor_->plan))
          return "the result is read in another order";
        revisits_rows_ = true;
      }
      const int* position =
          std::lower_bound(members_.begin(), members_.end(), operand.source.index);
      pass = std::max(pass, passes_[position - members_.begin()]);
      return std::nullopt;
    }
    if (operand.kind == Kind::kScalar) argument_words_ += 2;
    if (operand.kind == Kind::kCoordinate) count_arguments(operand.view.layout);
    if (!operand.reads_memory()) return std::nullopt;
    bind(operand.view);
    loaded_.push_back(operand.view.value);
    // Only a plain map can stage a transposed input through shared memory.
    const bool needs_staging =
        operand.kind == Kind::kLoad && reads_across_lines(operand.view.layout);
    if (needs_staging && anchor_ && member.kind == Node::Kind::kMap)
      return "an input is transposed";
    return std::nullopt;
  }

  void bind(const View& view) {
    if (!bindings_.contains(view.value)) bindings_.push_back(view.value);
    count_arguments(view.layout);
  }

  // At most an offset, and for each axis a stride and the three words of a division.
  void count_arguments(const Layout& layout) {
    reach_ = std::max({reach_, layout.count(), layout.limit()});
    argument_words_ += (layout.offset != 0) + (layout.is_dense() ? 0 : 4 * layout.rank());
  }

  // Later passes compute their elements again, so nothing that they load may have been replaced.
  Obstacle why_not_revisit_rows() const {
    const ReducePlan& plan = anchor_->plan;
    const int64_t span = plan.inner == 1 ? plan.length : plan.input_count();
    if (plan.pieces() > 1 || span > kLongestCachedRow) return "a row is too long to read twice";
    if (in_place_) return "a row that is read twice is updated in place";
    if (*std::max_element(passes_.begin(), passes_.end()) > kMostPasses)
      return "the kernel would make too many passes over a row";
    return std::nullopt;
  }

  const Dataflow& flow_;
  const NodeList& members_;
  const Node* anchor_ = nullptr;
  // For each member, how many passes must be complete before its result exists.
  SmallVector<int, 32> passes_;
  SmallVector<int, 32> bindings_;
  SmallVector<int, 32> loaded_;
  int cost_ = 0;
  // With 32-bit indices. Wide ones may double them.
  int argument_words_ = 0;
  int64_t reach_ = 0;
  bool revisits_rows_ = false;
  bool in_place_ = false;
  // Only what spares a large tensor its trip through memory is worth that form.
  bool needs_long_epilogue_ = false;
};

}  // namespace

Obstacle why_not_fused(const Dataflow& flow, const NodeList& members, const DeviceInfo& device) {
  if (members.size() > kMostMembers) return "the kernel would have too many ops";
  flow.count_steps(members.size());
  return Check(flow, members).find_obstacle(device);
}

Room room_to_recompute(const Dataflow& flow, const NodeList& members, const DeviceInfo& device) {
  flow.count_steps(members.size());
  Check check(flow, members);
  return check.find_obstacle(device) ? Room() : check.room(device, /*may_be_long=*/true);
}

bool is_stored(const ResultFacts& result, const NodeList& members) {
  const auto outside = [&](int reader) { return !contains(members, reader); };
  return result.escapes || std::any_of(result.readers.begin(), result.readers.end(), outside);
}

}  // namespace anygpu
