// What the passes of flash attention know about their workgroup.
#pragma once

#include <numbers>

#include "kernels/attention/matmuls.h"
#include "kernels/attention/score_ops.h"

namespace anygpu::attention {

struct PassSpec {
  AttentionPass pass;
  AttentionShape shape;
  AttentionFormula formula;
  const AttentionTile* tile;

  void hash(Hasher& hasher) const { hasher.add(pass, shape, formula, tile); }
};

// Subtracting first keeps a row of equal, huge logits uniform.
inline Value shifted_exp(Value x, Value peak) {
  return rough_exp2((x - peak) * std::numbers::log2e);
}

inline Value fold_lanes(Value vector, Value (*combine)(Value, Value)) {
  Value total = vector[0];
  for (int lane = 1; lane < vector.lanes(); ++lane) total = combine(total, vector[lane]);
  return total;
}

class Workgroup {
 public:
  Workgroup(const PassSpec& spec, const Ports& ports, int first_operand)
      : tile(*spec.tile),
        plan(tile, spec.pass, spec.shape, ports.device),
        thread(tile),
        is_whole(spec.shape.owned(spec.pass) % tile.rows == 0 &&
                 spec.shape.streamed(spec.pass) % tile.step == 0),
        queries(ir::size(spec.shape.queries)),
        keys(ir::size(spec.shape.keys)),
        ports_(ports),
        blocks_(ceil_div(spec.shape.owned(spec.pass), tile.rows)),
        groups_(spec.shape.batch * blocks_),
        place_(ir::divide(ir::group_id(), blocks_)),
        ops_(spec.formula, std::span(ports.inputs).subspan(first_operand), place_.quotient,
             !is_whole) {}

  Grid grid() const { return {groups_, tile.threads()}; }
  int spans() const { return tile.step / AttentionTile::kSpan; }
  ScoreOps score_ops() const { return ops_; }
  HeadMatrix input(int position) const { return {ports_.inputs[position], place_.quotient}; }
  Value first_row() const { return place_.remainder * tile.rows; }
  // One of the thread's own rows, which may not exist.
  Value row(int i) const { return first_row() + thread.row(i); }
  Value nearest_query(Value query) const { return is_whole ? query : min(query, queries - 1); }
  // Of the `count` numbers that a dense tensor has for this query.
  Value per_query(Value query, int count) const {
    return ramp((place_.quotient * queries + query) * count, count);
  }

  // For the passes that own queries.
  ScorePlace place(int i, Value first_key, int span) const {
    return {nearest_query(row(i)), first_key + thread.column(span), AttentionTile::kLanes};
  }
  Value has_keys(const ScorePlace& at) const {
    return is_whole ? Value() : ramp(at.key, at.lanes) < keys;
  }
  // On matrices a step is short, and has the registers to load the masks ahead of its first matmul.
  void prefetch(ScoreOps& ops, Value first_key) const {
    for (int i = 0; tile.uses_matrices && i < tile.thread_rows; ++i) {
      for (int span = 0; span < spans(); ++span) ops.prefetch(place(i, first_key, span));
    }
  }
  void store_per_query(int output, int i, Value vector) const {
    when(thread.position() == 0 && row(i) < queries,
         [&] { ports_.outputs[output].store(per_query(row(i), vector.lanes()), vector); });
  }

  std::unique_ptr<Matmuls> matmuls(std::initializer_list<int> own,
                                   std::initializer_list<int> streamed,
                                   Value first_streamed = 0) const {
    MatmulInputs inputs{plan, thread, first_row(), first_streamed, is_whole};
    for (const int position : own) inputs.own.push_back(input(position));
    for (const int position : streamed) inputs.streamed.push_back(input(position));
    return tile.uses_matrices ? cooperative_matmuls(inputs) : multiply_add_matmuls(inputs);
  }

  void store(int output, const Block& block) const {
    const HeadMatrix matrix(ports_.outputs[output], place_.quotient);
    for (int i = 0; i < block.size(); ++i) {
      for (int span = 0; span < block[i].size(); ++span)
        matrix.store(row(i), thread.column(span), block[i][span]);
    }
  }

  const AttentionTile& tile;
  const TilePlan plan;
  const ThreadBlock thread;
  const bool is_whole;
  const Value queries;
  const Value keys;

 private:
  const Ports& ports_;
  int64_t blocks_;
  int64_t groups_;
  // The head, and the block of own rows.
  ir::Division place_;
  ScoreOps ops_;
};

}  // namespace anygpu::attention
