// The generators of flash attention (Dao, 2023), which never stores the scores or the
// probabilities. The gradients take two passes, so that no two workgroups add to the same element.
#pragma once

#include "kernels/attention/formula.h"
#include "kernels/attention/tiles.h"
#include "kernels/generator.h"

namespace anygpu {

// For each query, the forward pass keeps its largest logit and the reciprocal of the softmax's sum.
// Their usual sum of logarithms would lose the second where a mask has made the first huge.
constexpr int kAttentionStatistics = 2;
// The query gradient's pass adds the dot product of the output and its gradient, and pads to this.
constexpr int kAttentionRowTerms = 4;

// Tensors have any number of leading axes, which count the heads. The statistics and the row terms
// are dense float32. The formula's operands follow the inputs that are listed here.
//
//   Pass               Inputs                                                  Outputs
//   kForward           query, key, value                                       output, statistics
//   kQueryGradient     query, key, value, output gradient, statistics, output  gradient, row terms
//   kKeyValueGradient  query, key, value, output gradient, row terms           both gradients
Generator attention_generator(AttentionPass pass, const AttentionShape& shape,
                              const AttentionFormula& formula, const AttentionTile& tile);

}  // namespace anygpu
