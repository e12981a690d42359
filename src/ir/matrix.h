// Cooperative matrices: the threads of a subgroup hold and multiply them together. They must all
// reach each call, with equal operands. Only for generators, and not on OpenCL.
#pragma once

#include "ir/program.h"
#include "ir/statements.h"

namespace anygpu::ir {

// Vulkan wants the lines of a matrix to start at multiples of 16 bytes.
constexpr int kMatrixAlignmentWords = 4;

// Comes before the rest. The shape is DeviceInfo::matrices.
void use_matrices(const MatrixShape& shape);
Value subgroup_id();

// Where a matrix lies in a shared uint32 array. A word holds one sum, or several factors, the first
// in its lowest bits.
struct MatrixPlace {
  Array words;
  Value first;
  // The words from one line to the next.
  int pitch;
  bool lines_are_rows = true;
};

// The factors of a product, both of one dtype. Only MatrixSums::add() can take them.
Value load_left(const MatrixPlace& place, DType dtype = DType::kFloat16);
Value load_right(const MatrixPlace& place, DType dtype = DType::kFloat16);

// A matrix that starts as zero. It is int32 for factors of int8.
class MatrixSums {
 public:
  explicit MatrixSums(DType dtype = DType::kFloat32);
  // The order and the rounding of the additions are the device's.
  void add(Value left, Value right) const;
  // The lines must be rows.
  void store(const MatrixPlace& place) const;

 private:
  Value slot_;
};

// The 16-bit elements in the lanes of `halves`, two to a word.
Value pair_up(Value halves);
// pair_up(array.load(ramp(first, count), mask)) of a global uint16 array. If the words are aligned
// they are loaded as they are, so nothing waits for them until they are used.
Value load_pairs(Array array, Value first, int count, Value mask = {});

}  // namespace anygpu::ir
