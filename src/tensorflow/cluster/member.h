// One op of a cluster, run from the ordinary op table on the cluster's values.
#pragma once

#include "tensorflow/cluster/program.h"
#include "tensorflow/op_kernel.h"

namespace anygpu::tf {

// ClusterProgram::Member::row for a row of either table.
int row_number(const Row& row);

class Member {
 public:
  // The definition must outlive it.
  explicit Member(const ClusterProgram::Member& definition);

  const Node& node() const { return kernel_->node; }
  const std::string& name() const { return node().name; }
  // Reads its inputs from the values, and sets its outputs there. Errors name its node.
  void run(Engine& engine, Tensors& values) const;
  // The same, with `compute` in the place of the op.
  void run(Engine& engine, Tensors& values, FunctionRef<void(Call&)> compute) const;
  // The op itself, for such a function.
  void compute(Call& call) const { kernel_->fitted.row->compute(call); }

 private:
  const ClusterProgram::Member& definition_;
  std::unique_ptr<OpKernel> kernel_;
};

}  // namespace anygpu::tf
