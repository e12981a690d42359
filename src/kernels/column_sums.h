// Reductions down the columns of a generator's result, made in its epilogue. Each workgroup leaves
// one partial result for each of its columns, and a later launch combines those.
#pragma once

#include "kernels/generator.h"
#include "kernels/reducer.h"

namespace anygpu {

// The generator calls begin(), then Ports::store with one vector of columns in each thread, and
// then finish(). All states are float32.
class ColumnSums {
 public:
  // Gets one state for each reducer, at a place in [pieces, columns].
  using Store = std::function<void(const ir::Index&, const std::vector<Values>&)>;

  struct Workgroup {
    // Its threads form a row-major grid, and those above one another have the same columns.
    int down;
    int across;
    // Which piece of the rows it has, and how many there are. At most ColumnPieces::count.
    Value piece;
    int64_t pieces;
    // The thread's first column. It may be past the last.
    Value column;
    // Shared memory of a 32-bit type that is free by now.
    std::optional<ir::Array> scratch;
  };

  ColumnSums(std::vector<const Reducer*> reducers, const ColumnPieces& result, Store store)
      : reducers_(std::move(reducers)), result_(result), store_(std::move(store)) {}

  void begin(int lanes);
  // For the epilogue: takes one state for each reducer.
  void add(const std::vector<Values>& states) const;
  // Every thread must reach it.
  void finish(const Workgroup& group);
  bool is_finished() const { return is_finished_; }

 private:
  Values identity(int reducer) const;
  Values total(int reducer) const;
  void add(int reducer, const Values& state) const;
  void combine_threads(const Workgroup& group) const;
  void combine_threads(const Workgroup& group, ir::Array scratch, int first, int end) const;

  std::vector<const Reducer*> reducers_;
  ColumnPieces result_;
  Store store_;
  int lanes_ = 1;
  std::vector<std::vector<ir::Variable>> totals_;
  bool is_finished_ = false;
};

// What a generator declares that builds its kernel with emit_column_map().
ColumnPieces column_map_pieces(int64_t rows, int64_t columns);

// As emit_map() over [rows, columns]. All that `body` stores must lie in its index's columns.
Grid emit_column_map(Ports& ports, int64_t rows, int64_t columns, int lanes,
                     FunctionRef<void(const ir::Index&)> body);

}  // namespace anygpu
