// The cases of every kernel family. Their references share no code with the kernels or the ops.
#pragma once

#include "checks/case.h"
#include "kernels/conv/conv.h"
#include "kernels/matmul/tiles.h"

namespace anygpu::checks {

// elementwise_cases.cc

// Arithmetic, a root, a quotient, exp and tanh, with a broadcast operand.
Case formula_case(DType dtype, int64_t rows, int64_t columns);
// 64-bit arithmetic and narrow stores, on which drivers go wrong more often than on floats.
Case integer_case(int64_t count);
// Rounds float32 to float16 and back in registers: ties, subnormals, and what overflows.
Case half_rounding_case(bool in_vectors);
Case transpose_case(DType dtype, int64_t rows, int64_t columns);
Case philox_case(int64_t count);
// Of complex64 rows. The result is the real part plus twice the imaginary one.
Case fft_case(int64_t rows, int64_t length);

// reduction_cases.cc

// The lines along one axis of a matrix.
struct Lines {
  int64_t rows;
  int64_t columns;
  int axis;
};

Case sum_case(DType dtype, const Lines& lines);
Case scan_case(DType dtype, const Lines& lines);
// Each column has a scale and an offset.
Case norm_case(DType dtype, const Lines& lines);
Case softmax_case(DType dtype, int64_t rows, int64_t columns);

// matmul_cases.cc

Case matmul_case(DType dtype, const ProductShape& shape, bool transposes_right = false);
// In float16, with a left operand of subnormals.
Case subnormal_matmul_case(const ProductShape& shape);
// The int32 product of int8 operands, on cooperative matrices.
Case int8_matmul_case(const ProductShape& shape);
// A matmul with a bias and a leaky ReLU, which the planner makes its epilogue.
Case dense_layer_case(DType dtype, const ProductShape& shape);

// window_cases.cc

// A square window over square images, with SAME padding.
struct ConvLayer {
  int64_t batch;
  int64_t image;
  int64_t size;
  int64_t stride = 1;
  int64_t channels;
  int64_t filters;
  int64_t groups = 1;
};

Case conv_case(DType dtype, const ConvLayer& layer, ConvPass pass);
// Ignores the filters and the groups.
Case max_pool_case(DType dtype, const ConvLayer& layer);

// indexed_cases.cc

// The positions of each row's elements, largest first.
Case sort_case(DType dtype, int64_t rows, int64_t length);
// The positions of each row's largest k, in the order of TensorFlow's heap.
Case unsorted_top_k_case(DType dtype, int64_t rows, int64_t length, int64_t k);

// `count` indices into the rows of a table. They repeat, unless the case says otherwise.
struct IndexedRows {
  int64_t rows;
  int64_t columns;
  int64_t count;
};

Case gather_case(DType dtype, const IndexedRows& table);
// Replaces one row of a matrix, at a position that the kernel reads.
Case cache_update_case(DType dtype, int64_t rows, int64_t columns);
Case scatter_add_case(DType dtype, const IndexedRows& table);
// A step of SGD with momentum on every other row, of which there must be `count`.
Case sparse_optimizer_case(DType dtype, const IndexedRows& table);

}  // namespace anygpu::checks
