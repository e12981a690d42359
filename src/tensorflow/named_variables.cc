#include "tensorflow/named_variables.h"

#include "base/settings.h"
#include "tensorflow/cluster/cluster_op.h"
#include "tensorflow/compat/named_variables.h"

namespace anygpu::tf {
namespace {

bool naming_op_is_defined = false;

void name_variables(Call& call) {
  CallFrame& frame = call.frame();
  const int64_t count = call.input_count();
  const Owned<TF_Tensor> output(api().AllocateOutput(frame.context, 0, type_code(DType::kInt64),
                                                     &count, 1, count * sizeof(int64_t),
                                                     frame.status.get()));
  frame.check();
  auto* ids = static_cast<int64_t*>(api().TensorData(output.get()));
  for (int input = 0; input < count; ++input)
    ids[input] = api().name_variable(frame.context, input);
}

}  // namespace

void define_naming_op() {
  const TestSwitches& switches = settings().test;
  const bool is_off = switches.is_off("named_variables") || switches.is_off("clusters");
  if (is_off || !has_cluster_op() || api().name_variable == nullptr) return;
  define_op({.name = kNamingOp,
             .inputs = {"handles: N * resource"},
             .outputs = {"ids: int64"},
             .attributes = {"N: int"},
             .is_stateful = true});
  naming_op_is_defined = true;
}

bool has_naming_op() { return naming_op_is_defined; }

const Row& naming_row() {
  static const Row* const row =
      new Row{.op = kNamingOp, .compute = name_variables, .host_arguments = {"handles", "ids"}};
  return *row;
}

NamedVariables::NamedVariables(const CallFrame& frame, const Dims& ids) {
  for (const int64_t id : ids) {
    NamedVariable* variable =
        api().find_variable ? api().find_variable(frame.context, id) : nullptr;
    if (variable == nullptr) fail(Code::kNotFound, "anygpu: a cluster's variable is gone");
    owners_.emplace_back(variable);
    variables_.push_back(variable);
  }
}

NamedVariables::Values NamedVariables::read(const CallFrame& frame) const {
  if (variables_.empty()) return {};
  std::vector<VariableValue> found(count());
  Values values;
  values.snapshot.reset(api().take_snapshot(variables_.data(), count(), found.data()));
  values.tensors.reserve(count());
  for (const auto& [address, sizes, rank, type] : found) {
    if (type == 0) fail(Code::kFailedPrecondition, "Attempting to use uninitialized variables");
    values.tensors.push_back(
        frame.view_memory(address, dtype_from(type), Shape(sizes, sizes + rank)));
  }
  return values;
}

}  // namespace anygpu::tf
