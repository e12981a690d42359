// Plans a fixed sequence of ops once for each signature of its inputs, and from then on only
// launches its kernels.
#pragma once

#include <optional>

#include "base/function_ref.h"
#include "base/hash.h"
#include "engine/tensor.h"

namespace anygpu {

// Makes all its tensors on the engine that it is given, keeps none, and opens an OpScope for each
// op. It may update its inputs in place. It depends on nothing but them and write_and_advance().
using Body = FunctionRef<Tensors(Engine&, const Tensors& inputs)>;

struct Replayed {
  // Nothing if some ops are unfit.
  std::optional<Tensors> results;
  // Counted from zero in the body: the ops that read a value on the host which only the device has,
  // or which changes from run to run. They must run on their own.
  std::vector<int> unfit_ops;
};

// Has the effect of `body`, or else none: where ops are unfit, and where it throws, as it does if
// the memory for all the work at once cannot be had. `ops` identifies the body and `weights`.
//
// `weights` are the positions of the inputs that are variables or constants. While those stay
// unchanged, what is derived from them alone is computed once.
Replayed replay(Engine& engine, const Hash& ops, const Tensors& inputs, Body body,
                const std::vector<int>& weights = {});

}  // namespace anygpu
