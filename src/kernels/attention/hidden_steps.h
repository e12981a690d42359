// Finds the steps that a workgroup can skip, because a mask hides all their scores: the keys after
// the last that one of its queries sees, or the queries before the first that sees one of its keys.
// That is nearly half of a causal attention. Skipping changes no finite result.
#pragma once

#include "kernels/attention/workgroup.h"

namespace anygpu::attention {

// Every thread must reach each call, and all get the same answer.
class HiddenSteps {
 public:
  HiddenSteps(const Workgroup& group, const HidingMask& mask);

  // Where the first of the hidden steps starts, which may be past the last key.
  Value end_of_seen_keys() const;
  // Whether a hidden key has a probability, beside these largest logits of each thread's rows. It
  // does where a query sees no key at all.
  Value hidden_keys_count(const Values& peaks) const;
  // Where the first step starts that gives one of the workgroup's keys a probability.
  Value first_seeing_query(const Table& row_terms) const;

 private:
  Value largest_in_group(Value x) const;
  Value word(Value query, Value index) const;

  const Workgroup& group_;
  HidingMask mask_;
  ir::Array shared_;
};

}  // namespace anygpu::attention
