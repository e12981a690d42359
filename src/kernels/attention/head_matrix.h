// How the attention kernels reach the matrix of one head in a tensor, and move its rows to shared
// memory.
#pragma once

#include <vector>

#include "ir/index_type.h"
#include "kernels/generator.h"

namespace anygpu::attention {

// The last two axes of a table, at one position of its other axes.
class HeadMatrix {
 public:
  HeadMatrix(const Table& table, Value head);

  const Table& table() const { return *table_; }
  int64_t columns() const { return table_->layout().shape.back(); }
  Value row_count() const { return row_count_; }
  Value column_count() const { return column_count_; }
  // Whether so many columns from a multiple of that are adjacent, and all inside or all outside.
  bool has_vectors_of(int lanes) const;

  Value row_offset(Value row) const { return ir::to_index(row) * row_stride_; }
  // The column may be a vector.
  Value address(Value row, Value column) const {
    return origin_ + row_offset(row) + column_offset(column);
  }
  Value column_offset(Value column) const;

  // Consecutive columns. What lies outside the matrix is read as zero, and not written.
  Value load(Value row, Value column, int lanes) const;
  void store(Value row, Value column, Value vector) const;

 private:
  const Table* table_;
  Value origin_;
  Value row_stride_;
  Value column_stride_;
  Value row_count_;
  Value column_count_;
};

// Rearranges each eight lines of shared memory, so that an even one and the next are four apart.
// With their padding, 16 words of each then fill all banks.
inline Value spread_over_banks(Value line) {
  return (line & -8) + (line & 1) * 4 + ((line >> 1) & 3);
}

// A piece of a matrix, which the threads of a workgroup copy together.
struct StageShape {
  int threads;
  int lines;
  int length;
  // The elements of one load.
  int lanes;
  // Whether some of its rows may lie outside the matrix.
  bool checks_rows;
  // The row of the piece that a line holds. It must only rearrange the bits of the number.
  std::function<Value(Value)> row_of_line = [](Value line) { return line; };
};

// Copies such pieces through registers, so that the loads are in flight during other work. What
// lies outside the matrix becomes zero.
class Stage {
 public:
  Stage(const HeadMatrix& matrix, StageShape shape);

  void fetch(Value first_row, Value first_column) const;
  // Into a float32 array.
  void publish_floats(ir::Array shared, int start, int pitch) const;
  // Into a uint32 array, two 16-bit elements to a word.
  void publish_pairs(ir::Array shared, int start, int pitch) const;

 private:
  // One load of a thread, at this distance from its first.
  struct Slot {
    int line;
    int column;
    // As loaded. Converting or masking them at once would wait for memory.
    ir::Variable words;
    ir::Variable inside;
  };

  void fetch(const Slot& slot, Value first_row, Value first_column) const;
  Value words_of(const Slot& slot) const;

  HeadMatrix matrix_;
  StageShape shape_;
  bool is_half_;
  bool checks_columns_;
  Value active_;
  Value line_;
  Value column_;
  Value row_;
  Value address_;
  std::vector<Slot> slots_;
};

}  // namespace anygpu::attention
