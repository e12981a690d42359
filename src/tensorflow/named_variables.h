// Variables that a function finds by name, so that TensorFlow need not pass them at each call. See
// docs/internals/op-clusters.md.
#pragma once

#include "tensorflow/op_kernel.h"

namespace anygpu::tf {

// Takes a list of handles, and gives the id of each variable, or zero where it cannot have one.
constexpr const char* kNamingOp = "_AnygpuNameVariables";

// Call it after define_cluster_op(), and before the kernels are registered.
void define_naming_op();
bool has_naming_op();
const Row& naming_row();

// Keeps them alive.
class NamedVariables {
 public:
  struct Values {
    Tensors tensors;
    // Keeps other ops from updating those in place.
    Owned<VariableSnapshot> snapshot;
  };

  NamedVariables(const CallFrame& frame, const Dims& ids);

  int count() const { return static_cast<int>(variables_.size()); }
  Values read(const CallFrame& frame) const;

 private:
  std::vector<Owned<NamedVariable>> owners_;
  std::vector<NamedVariable*> variables_;
};

}  // namespace anygpu::tf
