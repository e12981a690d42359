// What a kernel generator is given and what it returns. The engine binds memory and fuses
// epilogues, so a generator knows neither which tensors it works on nor what becomes of its
// results.
#pragma once

#include <functional>
#include <vector>

#include "base/hash.h"
#include "device/info.h"
#include "ir/index.h"
#include "ir/statements.h"

namespace anygpu {

class ColumnSums;

// A tensor that a kernel reaches by address. Values have the compute_type() of dtype().
class Table {
 public:
  // `stored` differs from `dtype` where a cast between float types has been fused into the load.
  Table(ir::Array array, DType stored, DType dtype, Layout layout)
      : array_(array), stored_(stored), dtype_(dtype), layout_(std::move(layout)) {}

  DType dtype() const { return dtype_; }
  DType stored_dtype() const { return stored_; }
  ir::Array array() const { return array_; }
  // The shape is the one that the op gave. The strides and offset may be any, since the planner
  // folds transposes, slices and broadcasts into them.
  const Layout& layout() const { return layout_; }

  // The address includes the layout's offset. A ramp makes one vector access, and a lane whose
  // mask is false gives zero.
  Value load(Value address, Value mask = {}) const;
  void store(Value address, Value x) const;
  Value address(const Values& coordinates) const { return ir::address(layout_, coordinates); }
  Value at(const Values& coordinates, Value mask = {}) const {
    return load(address(coordinates), mask);
  }

 private:
  ir::Array array_;
  DType stored_;
  DType dtype_;
  Layout layout_;
};

struct Ports {
  const DeviceInfo& device;
  std::vector<Table> inputs;
  // Under run(): the tensors to write by address. They may be read as well.
  std::vector<Table> outputs;
  // Under compute(): takes the result at each position exactly once, in the compute_type() of its
  // dtype, and rounds it. Each call replays the fused epilogue, so pass ramps where they fit.
  std::function<void(const ir::Index&, Value)> store;
  // These two are set only for a generator that declares Generator::pieces. The epilogue reduces
  // down the columns, as in column_sums.h; and it is too long for a copy with each vector of a
  // tile.
  ColumnSums* sums = nullptr;
  bool has_long_epilogue = false;
};

struct Grid {
  int64_t groups = 0;
  int group_size = 1;
};

// How workgroups divide a result that is seen as [rows, columns]: each has some columns of one
// piece of the rows. A piece need not be consecutive rows.
struct ColumnPieces {
  int64_t count = 0;
  int64_t columns = 0;
};

// Groups must be independent of each other, since a long launch is cut between groups.
struct Generator {
  const char* name = nullptr;
  // The kernel is built again only for a new key, dtype or layout, and compiled only if its code
  // is new. So pass sizes through ir::size(), and compile in only structure.
  Hash key;
  std::function<Grid(Ports&)> build;
  // Multiply-adds or the like. It paces submissions and cuts long launches.
  int64_t work = 0;
  // Set if its epilogue can reduce down the columns. The key must determine it.
  ColumnPieces pieces;
};

// `build` can capture nothing, so the key covers all that it depends on. Hasher lists what a Spec
// may be.
template <class Spec>
Generator make_generator(const char* name, Grid (*build)(const Spec&, Ports&), const Spec& spec,
                         int64_t work) {
  return {name, hash_of(build, spec), [=](Ports& ports) { return build(spec, ports); }, work};
}

}  // namespace anygpu
