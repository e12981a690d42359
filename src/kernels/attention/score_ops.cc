#include "kernels/attention/score_ops.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/elements.h"
#include "ir/math.h"

namespace anygpu::attention {
namespace {

using enum ScoreOp::Kind;

bool is_one_number(const Table& table) {
  const Layout& layout = table.layout();
  return layout.strides.back() == 0 && layout.strides[layout.rank() - 2] == 0;
}

// Each lane has its key's bit of the word as its sign.
Value lane_bits(Value word, const ScorePlace& place) {
  const Value bits = word >> convert(place.key & (kMaskWordBits - 1), DType::kUInt32);
  Values lanes;
  for (int lane = 0; lane < place.lanes; ++lane)
    lanes.push_back(bits << (kMaskWordBits - 1 - lane));
  return bitcast(pack(lanes), DType::kInt32);
}

// Unlike a select, this needs no comparison, and no register for its result.
Value zero_unless_set(Value word, const ScorePlace& place, Value x) {
  const Value kept = lane_bits(word, place) >> (kMaskWordBits - 1);
  return bitcast(bitcast(x, DType::kInt32) & kept, DType::kFloat32);
}

}  // namespace

ScoreOps::ScoreOps(const AttentionFormula& formula, std::span<const Table> operands, Value head,
                   bool checks_keys)
    : formula_(formula), checks_keys_(checks_keys) {
  for (const Table& table : operands) operands_.emplace_back(table, head);
  // These are then outside the loop, and their reciprocals too. Those not in use are dropped.
  for (int operand = 0; operand < operands.size(); ++operand) {
    if (!is_float(operands[operand].dtype()) || !is_one_number(operands[operand])) continue;
    static_cast<void>(1 / number(operand, {0, 0, 1}));
  }
}

std::optional<HidingMask> ScoreOps::hiding_mask() {
  const auto is_uniform = [&](int operand) {
    return operand == ScoreOp::kNone || is_one_number(operands_[operand].table());
  };
  const std::vector<ScoreOp>& ops = formula_.logits;
  const auto mask = std::find_if(ops.rbegin(), ops.rend(), [&](const ScoreOp& op) {
    return op.kind == kMask || !is_uniform(op.operand);
  });
  if (mask == ops.rend() || mask->kind != kMask || !is_uniform(mask->fill)) return std::nullopt;
  const ScorePlace anywhere{0, 0, 1};
  Value logit = fill_of(*mask, anywhere);
  for (auto op = mask.base(); op != ops.end(); ++op) logit = apply(*op, logit, anywhere);
  return HidingMask{operands_[mask->operand], logit};
}

void ScoreOps::prefetch(const ScorePlace& place) {
  for (int operand = 0; operand < operands_.size(); ++operand) {
    if (!is_float(operands_[operand].table().dtype())) mask_word(operand, place);
  }
}

Logit ScoreOps::logit(Value score, const ScorePlace& place) {
  Logit logit{score};
  for (const ScoreOp& op : formula_.logits) {
    logit.value = apply(op, logit.value, place);
    if (op.kind == kTanh) logit.tanhs.push_back(logit.value);
  }
  return logit;
}

Value ScoreOps::weight(Value probability, const ScorePlace& place) {
  bool has_mask = false;
  for (const ScoreOp& op : formula_.weights) {
    has_mask |= op.kind == kMask;
    if (op.kind != kMask) probability = apply(op, probability, place);
  }
  return has_mask ? zero_unless_set(kept_weights(place), place, probability) : probability;
}

Value ScoreOps::kept_weights(const ScorePlace& place) {
  Value word = ir::constant(DType::kUInt32, UINT32_MAX);
  for (const ScoreOp& op : formula_.weights) {
    if (op.kind == kMask) word = word & mask_word(op.operand, place);
  }
  return word;
}

Value ScoreOps::score_gradient(Value logit_gradient, const Logit& logit, const ScorePlace& place) {
  Value gradient = logit_gradient;
  int tanhs = logit.tanhs.size();
  for (auto op = formula_.logits.rbegin(); op != formula_.logits.rend(); ++op) {
    if (op->kind == kTanh) {
      const Value result = logit.tanhs[--tanhs];
      gradient *= 1 - result * result;
    } else if (op->kind == kMultiply || op->kind == kDivide || op->kind == kMask) {
      gradient = apply({.kind = op->kind, .operand = op->operand}, gradient, place);
    }
  }
  return gradient;
}

Value ScoreOps::apply(const ScoreOp& op, Value x, const ScorePlace& place) {
  switch (op.kind) {
    case kAdd:
      return ir::round_to(x + number(op.operand, place), op.dtype);
    case kSubtract:
      return ir::round_to(x - number(op.operand, place), op.dtype);
    case kMultiply:
      return x * number(op.operand, place);
    case kDivide: {
      const Value divisor = number(op.operand, place);
      return is_one_number(operands_[op.operand].table()) ? x * (1 / divisor) : x / divisor;
    }
    case kMask: {
      const Value word = mask_word(op.operand, place);
      if (op.fill == ScoreOp::kNone) return zero_unless_set(word, place, x);
      return select(lane_bits(word, place) < 0, x, fill_of(op, place));
    }
    case kTanh:
      return tanh(x);
    case kRound:
      break;
  }
  return ir::round_to(x, op.dtype);
}

Value ScoreOps::fill_of(const ScoreOp& mask, const ScorePlace& place) {
  return mask.fill == ScoreOp::kNone ? ir::constant(DType::kFloat32, 0) : number(mask.fill, place);
}

Value ScoreOps::load(int operand, Value address) {
  Value& known = loaded_[{operand, ir::Builder::id(address)}];
  if (!known.defined()) known = operands_[operand].table().load(address);
  return known;
}

Value ScoreOps::number(int operand, const ScorePlace& place) {
  const HeadMatrix& matrix = operands_[operand];
  const auto at = [&](Value keys) { return load(operand, matrix.address(place.query, keys)); };
  if (matrix.table().layout().strides.back() == 0) return at(0);
  if (!checks_keys_) return at(ramp(place.key, place.lanes));
  if (!matrix.has_vectors_of(place.lanes))
    return at(min(ramp(place.key, place.lanes), matrix.column_count() - 1));
  return at(ramp(min(place.key, matrix.column_count() - place.lanes), place.lanes));
}

Value ScoreOps::mask_word(int operand, const ScorePlace& place) {
  const HeadMatrix& matrix = operands_[operand];
  Value word = ir::divide_by_constant(place.key, kMaskWordBits).quotient;
  if (checks_keys_) word = min(word, matrix.column_count() - 1);
  return load(operand, matrix.address(place.query, word));
}

}  // namespace anygpu::attention
