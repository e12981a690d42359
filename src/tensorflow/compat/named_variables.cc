// Names variables, and reads them in a kernel that does not take their handles. TensorFlow's C
// interface reaches a variable only through an input.
#include "named_variables.h"

#include <string>
#include <vector>

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace anygpu::tf {

using tensorflow::OpKernelContext;
using tensorflow::ResourceHandle;
using tensorflow::Var;

// While it holds a tensor, whatever updates that variable makes a copy first.
struct VariableSnapshot {
  std::vector<tensorflow::Tensor> tensors;
  std::vector<int64_t> sizes;
};

#pragma GCC visibility push(default)
extern "C" {

int64_t anygpu_name_variable(OpKernelContext* context, int input) {
  const ResourceHandle& handle = context->input(input).flat<ResourceHandle>()(0);
  tensorflow::core::RefCountPtr<Var> variable;
  // Any other handle stands for a name, which may pass to another variable.
  if (!handle.IsRefCounting() || !tensorflow::LookupResource(context, handle, &variable).ok())
    return 0;
  // The entry is a weak reference, and goes with the variable.
  const auto id = reinterpret_cast<int64_t>(variable.get());
  const absl::Status status = context->resource_manager()->CreateUnowned(
      kNamedVariableContainer, std::to_string(id), variable.get());
  return status.ok() || status.code() == absl::StatusCode::kAlreadyExists ? id : 0;
}

Var* anygpu_find_variable(OpKernelContext* context, int64_t id) {
  Var* variable = nullptr;
  const absl::Status status =
      context->resource_manager()->Lookup(kNamedVariableContainer, std::to_string(id), &variable);
  return status.ok() ? variable : nullptr;
}

void anygpu_release_variable(Var* variable) { variable->Unref(); }

VariableSnapshot* anygpu_take_snapshot(Var* const* variables, int count, VariableValue* values) {
  auto* snapshot = new VariableSnapshot;
  snapshot->tensors.reserve(count);
  // Other work has usually pushed them out of the cache, and each lock would wait for its own.
  for (int i = 0; i < count; ++i) __builtin_prefetch(variables[i]->tensor());
  size_t all_ranks = 0;
  for (int i = 0; i < count; ++i) {
    const tensorflow::tf_shared_lock lock(*variables[i]->mu());
    const tensorflow::Tensor& tensor = snapshot->tensors.emplace_back(*variables[i]->tensor());
    const int type = variables[i]->is_initialized ? tensor.dtype() : 0;
    values[i] = {tensor.data(), nullptr, tensor.dims(), type};
    all_ranks += tensor.dims();
  }
  snapshot->sizes.reserve(all_ranks);
  for (int i = 0; i < count; ++i) {
    values[i].sizes = snapshot->sizes.data() + snapshot->sizes.size();
    for (int axis = 0; axis < values[i].rank; ++axis)
      snapshot->sizes.push_back(snapshot->tensors[i].dim_size(axis));
  }
  return snapshot;
}

void anygpu_release_snapshot(VariableSnapshot* snapshot) { delete snapshot; }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anygpu::tf
