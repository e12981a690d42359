// The elementwise ops of an attention: those before its softmax, and those after it.
#pragma once

#include <vector>

#include "base/dtype.h"
#include "base/hash.h"

namespace anygpu {

// A mask has one bit for each key, with the first key in the lowest bit of a uint32.
constexpr int kMaskWordBits = 32;

struct ScoreOp {
  static constexpr int kNone = -1;

  enum class Kind : uint8_t {
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kMask,  // Keeps the element where the operand's bit is set, and otherwise gives `fill`.
    kTanh,
    kRound,
  };

  Kind kind;
  // Positions among the attention's operands. Without a fill, a mask gives zero.
  int operand = kNone;
  int fill = kNone;
  // What kAdd, kSubtract and kRound round to. An additive mask relies on that to swallow a score.
  DType dtype = DType::kFloat32;

  void hash(Hasher& hasher) const { hasher.add(kind, operand, fill, dtype); }
};

struct AttentionFormula {
  // These turn the scores into the logits of the softmax.
  std::vector<ScoreOp> logits;
  // These turn its probabilities into the weights of the values. They must be linear: kMultiply,
  // kDivide, and kMask without a fill.
  std::vector<ScoreOp> weights;

  void hash(Hasher& hasher) const { hasher.add(logits, weights); }
};

}  // namespace anygpu
