// One time step of a recurrent layer as one kernel: the small matmul of the state with the
// recurrent weights, and the cell that takes the sums of all a unit's gates.
//
// Such a step waits for memory and not for arithmetic. So the result is cut into about as many
// tiles as there are compute units, K is sliced among each workgroup's threads, both operands are
// read straight from memory in whole cache lines, and there is one barrier.
#pragma once

#include <memory>
#include <optional>

#include "ir/function.h"
#include "kernels/generator.h"

namespace anygpu {

// [batch, depth] times [depth, gates * units].
struct StepShape {
  int64_t batch;
  int64_t depth;
  int64_t gates;
  int64_t units;

  int64_t multiply_adds() const { return batch * depth * gates * units; }
};

// Fixes the order of every sum, so it depends on the shape, the dtype and the device alone.
struct StepPlan {
  StepShape shape;
  int32_t group_size;
  // Neighbouring threads take neighbouring vectors of K, each of so many lanes.
  int32_t slices;
  int32_t lanes;
  // A thread keeps the sums of all the gates for so many rows and units.
  int32_t thread_rows;
  int32_t thread_units;
  // How many such blocks a tile has along the batch.
  int32_t row_blocks;

  int unit_blocks() const { return group_size / slices / row_blocks; }
  int tile_rows() const { return row_blocks * thread_rows; }
  int tile_units() const { return unit_blocks() * thread_units; }
  Shape tiles() const {
    return {ceil_div(shape.batch, tile_rows()), ceil_div(shape.units, tile_units())};
  }
};

// Nothing where a tiled matmul and a launch for the cell are expected to be faster.
std::optional<StepPlan> plan_step(const StepShape& shape, DType dtype, const DeviceInfo& device);

// For run(). The inputs are the [batch, depth] state, a [units, depth] matrix for each gate, and
// any [batch, units] tensors that do not overlap the outputs. `cell` takes the sum of each gate and
// an element of each of those tensors, and gives one of each output.
Generator step_generator(const StepPlan& plan, std::shared_ptr<const ir::Function> cell);

}  // namespace anygpu
