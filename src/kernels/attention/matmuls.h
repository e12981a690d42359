// The matmuls of one workgroup of flash attention. Each step multiplies the own rows by some
// streamed rows, which gives tiles of scores. The kernel turns those into tiles of weights, whose
// products with the streamed rows are added to the results.
#pragma once

#include <memory>

#include "kernels/attention/head_matrix.h"
#include "kernels/attention/tiles.h"

namespace anygpu::attention {

// The elements of a tile that one thread has: some consecutive rows, and a vector of each span.
class ThreadBlock {
 public:
  explicit ThreadBlock(const AttentionTile& tile)
      : rows_(tile.thread_rows),
        down_(tile.rows / tile.thread_rows),
        place_(place_of(ir::local_id())) {}

  Value row(int i) const { return place_.quotient * rows_ + i; }
  Value column(int span) const {
    return place_.remainder * AttentionTile::kLanes + span * AttentionTile::kSpan;
  }
  // Among the threads that share its rows.
  Value position() const { return place_.remainder; }

  // In shared memory, neighbouring threads have nearby lines, which start in different banks.
  Value line(int i) const { return place_.quotient + i * down_; }
  Value row_of_line(Value line) const {
    const ir::Division owner = ir::divide_by_constant(line, down_);
    return owner.remainder * rows_ + owner.quotient;
  }
  // Where that vector starts in a tile of this pitch.
  Value word(int i, int span, int pitch) const {
    return line(0) * pitch + column(0) + (i * down_ * pitch + span * AttentionTile::kSpan);
  }

 private:
  // Each four neighbours form a square, which halves the time of their 16-byte reads on NVIDIA.
  static ir::Division place_of(Value thread) {
    const ir::Division pair = ir::divide_by_constant(thread >> 1, AttentionTile::kThreadsPerRow);
    return {spread_over_banks(pair.quotient * 2 + (thread & 1)), pair.remainder};
  }

  int rows_;
  int down_;
  ir::Division place_;
};

// A thread's vectors, by row and span.
using Block = std::vector<Values>;

struct MatmulInputs {
  const TilePlan& plan;
  ThreadBlock thread;
  Value first_row;
  // Where the first step starts. Each further one follows the last.
  Value first_streamed;
  // Whether no tile passes the edge of the scores.
  bool is_whole;
  // Product n is of own[n] and streamed[n].
  std::vector<HeadMatrix> own;
  std::vector<HeadMatrix> streamed;

  // Which of the streamed matrices a result adds up.
  int summed_by(int result) const { return plan.pass == AttentionPass::kForward ? 1 : result; }
};

// Every thread must reach each call.
class Matmuls {
 public:
  virtual ~Matmuls() = default;

  // Starts the step that has the streamed rows from `first` on.
  virtual void multiply(Value first) = 0;
  virtual Value score(int product, int i, int span) const = 0;
  // Comes after the thread's last score() for that vector, and in the forward pass after a barrier.
  virtual void set_weight(int result, int i, int span, Value weight) = 0;
  // Ends the step. In the forward pass, each row of the old sums is first multiplied by its scale.
  virtual void accumulate(Value first, const Values& scales) = 0;

  // After the last step.
  virtual Block sums(int result) = 0;
};

std::unique_ptr<Matmuls> multiply_add_matmuls(const MatmulInputs& inputs);
std::unique_ptr<Matmuls> cooperative_matmuls(const MatmulInputs& inputs);

// A Block that can change, of zeros at first.
class BlockVariable {
 public:
  BlockVariable(int rows, int spans) : vectors_(rows) {
    const Value zero = splat(ir::constant(DType::kFloat32, 0), AttentionTile::kLanes);
    for (auto& row : vectors_) {
      for (int span = 0; span < spans; ++span) row.emplace_back(zero);
    }
  }

  Block get() const {
    Block block(vectors_.size());
    for (int i = 0; i < block.size(); ++i) {
      for (const ir::Variable& vector : vectors_[i]) block[i].push_back(vector.get());
    }
    return block;
  }
  void set(const Block& block) const {
    for (int i = 0; i < block.size(); ++i) {
      for (int span = 0; span < block[i].size(); ++span) vectors_[i][span].set(block[i][span]);
    }
  }

 private:
  std::vector<std::vector<ir::Variable>> vectors_;
};

}  // namespace anygpu::attention
