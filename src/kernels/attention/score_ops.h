// Applies an AttentionFormula, and its derivative, inside a kernel.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "kernels/attention/formula.h"
#include "kernels/attention/head_matrix.h"

namespace anygpu::attention {

// One query, which must exist, and consecutive keys from a multiple of `lanes`, which need not.
struct ScorePlace {
  Value query;
  Value key;
  int lanes;
};

struct Logit {
  Value value;
  // The result of each kTanh on the way.
  Values tanhs;
};

// A mask that makes one and the same logit of every score that it hides.
struct HidingMask {
  HeadMatrix words;
  Value hidden_logit;
};

// It remembers what it has loaded, so each block of the kernel needs a copy of its own.
class ScoreOps {
 public:
  // `checks_keys` says that a place may have keys that do not exist.
  ScoreOps(const AttentionFormula& formula, std::span<const Table> operands, Value head,
           bool checks_keys);

  std::optional<HidingMask> hiding_mask();
  // Starts the loads of the masks.
  void prefetch(const ScorePlace& place);

  Logit logit(Value score, const ScorePlace& place);
  // Being linear, this also takes the gradient of a weight to that of its probability.
  Value weight(Value probability, const ScorePlace& place);
  // The word of this place, with the bits that all masks after the softmax have.
  Value kept_weights(const ScorePlace& place);
  Value score_gradient(Value logit_gradient, const Logit& logit, const ScorePlace& place);

 private:
  Value apply(const ScoreOp& op, Value x, const ScorePlace& place);
  Value fill_of(const ScoreOp& mask, const ScorePlace& place);
  Value load(int operand, Value address);
  Value number(int operand, const ScorePlace& place);
  Value mask_word(int operand, const ScorePlace& place);

  const AttentionFormula& formula_;
  bool checks_keys_;
  std::vector<HeadMatrix> operands_;
  // By operand and the instruction that gives the address.
  std::map<std::pair<int, int>, Value> loaded_;
};

}  // namespace anygpu::attention
