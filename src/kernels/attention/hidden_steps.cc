#include "kernels/attention/hidden_steps.h"

#include "kernels/attention/attention.h"

namespace anygpu::attention {

HiddenSteps::HiddenSteps(const Workgroup& group, const HidingMask& mask)
    : group_(group), mask_(mask), shared_(ir::Array::shared(DType::kInt32, group.tile.threads())) {}

Value HiddenSteps::end_of_seen_keys() const {
  const ir::Variable words(ir::to_index(0));
  ir::loop(group_.thread.position(), mask_.words.column_count(), AttentionTile::kThreadsPerRow,
           [&](Value index) {
             Value seen = ir::constant(DType::kUInt32, 0);
             for (int i = 0; i < group_.tile.thread_rows; ++i)
               seen = seen | word(group_.nearest_query(group_.row(i)), index);
             words.set(select(seen != 0, index + 1, words.get()));
           });
  return (largest_in_group(words.get()) * kMaskWordBits + (group_.tile.step - 1)) &
         -group_.tile.step;
}

Value HiddenSteps::hidden_keys_count(const Values& peaks) const {
  Value counts = ir::constant(DType::kBool, false);
  for (const Value peak : peaks) counts = counts || shifted_exp(mask_.hidden_logit, peak) != 0;
  return largest_in_group(convert(counts, DType::kInt32)) != 0;
}

Value HiddenSteps::first_seeing_query(const Table& row_terms) const {
  const Value first_word = ir::divide_by_constant(group_.first_row(), kMaskWordBits).quotient;
  // Counted from the end. The last query is always taken, so that the first step exists.
  const ir::Variable needed(ir::to_index(1));
  ir::loop(0, group_.queries, group_.tile.threads(), [&](Value first) {
    const Value query = min(first + ir::local_id(), group_.queries - 1);
    const Value terms = row_terms.load(group_.per_query(query, kAttentionRowTerms));
    const Value power = shifted_exp(mask_.hidden_logit, terms[0]);
    Value sees = power * terms[1] != 0;
    for (int n = 0; n < group_.tile.rows / kMaskWordBits; ++n)
      sees = sees || word(query, min(first_word + n, mask_.words.column_count() - 1)) != 0;
    needed.set(max(needed.get(), select(sees, group_.queries - query, 0)));
  });
  return (group_.queries - largest_in_group(needed.get())) & -group_.tile.step;
}

Value HiddenSteps::largest_in_group(Value x) const {
  constexpr int kLanes = AttentionTile::kLanes;
  shared_.store(ir::local_id(), convert(x, DType::kInt32));
  ir::barrier();
  const ir::Variable largest(splat(ir::constant(DType::kInt32, 0), kLanes));
  ir::loop(0, group_.tile.threads(), kLanes, [&](Value first) {
    const Value more = shared_.load(ramp(first, kLanes));
    largest.set(max(largest.get(), more));
  });
  ir::barrier();
  return ir::to_index(fold_lanes(largest.get(), ir::max));
}

Value HiddenSteps::word(Value query, Value index) const {
  return mask_.words.table().load(mask_.words.address(query, index));
}

}  // namespace anygpu::attention
