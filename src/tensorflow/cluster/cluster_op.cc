#include "tensorflow/cluster/cluster_op.h"

#include <numeric>

#include "base/settings.h"
#include "engine/memory/storage.h"
#include "tensorflow/cluster/cluster.h"
#include "tensorflow/cluster/graph_file.h"
#include "tensorflow/kernel_call.h"
#include "tensorflow/named_variables.h"

namespace anygpu::tf {
namespace {

bool op_is_defined = false;

struct ClusterKernel {
  Cluster cluster;
  NamedVariables named_variables;
};

Tensors gather_inputs(KernelCall& call, const ClusterProgram& program, Tensors named) {
  require(call.input_count() + named.size() == program.inputs.size() &&
              call.output_count() == program.outputs.size(),
          "anygpu: a cluster of ops does not fit its node");
  Tensors inputs(program.inputs.size());
  std::move(named.begin(), named.end(), inputs.begin() + call.input_count());
  if (!program.variables.empty()) {
    Tensors variables = call.lock_variables({program.variables.begin(), program.variables.end()},
                                            [](int code) { dtype_from(code); });
    for (int i = 0; i < variables.size(); ++i)
      inputs[program.variables[i]] = std::move(variables[i]);
  }
  for (int position = 0; position < program.inputs.size(); ++position) {
    if (!inputs[position].defined()) inputs[position] = call.input(position);
  }
  for (const auto& donation : program.donations)
    inputs.push_back(call.donate(donation.input, donation.output));
  return inputs;
}

// An output that is an input, or another output, in another shape shares TensorFlow's tensor.
void set_outputs(KernelCall& call, const ClusterProgram& program, const Tensors& inputs,
                 const Tensors& outputs) {
  // The download of a large one brings the scalars along.
  std::vector<int> order(outputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int index) { return outputs[index].bytes(); });
  for (const auto& donation : program.donations) std::erase(order, donation.output);

  std::vector<Owned<TF_Tensor>> made(outputs.size());
  const auto find_twin = [&](const Tensor& tensor) -> const TF_Tensor* {
    if (!tensor.allocation()->has_address) return nullptr;
    const auto is_twin = [&](const Tensor& other) {
      return other.allocation() == tensor.allocation() && other.bytes() == tensor.bytes() &&
             other.layout().offset == tensor.layout().offset;
    };
    for (int position = 0; position < call.input_count(); ++position) {
      const bool is_plain =
          is_twin(inputs[position]) && std::ranges::count(program.variables, position) == 0 &&
          std::ranges::count(program.donations, position, &ClusterProgram::Donation::input) == 0;
      if (is_plain) return call.frame().input(position);
    }
    for (int position = 0; position < outputs.size(); ++position) {
      if (made[position] && is_twin(outputs[position])) return made[position].get();
    }
    return nullptr;
  };
  for (const int position : order) {
    const Tensor& tensor = outputs[position];
    const TF_Tensor* twin = find_twin(tensor);
    if (twin) call.share(twin, position, tensor.shape());
    if (!twin) made[position] = call.make_output(position, tensor);
  }
}

void run_cluster(Call& any_call) {
  auto& call = static_cast<KernelCall&>(any_call);
  const auto& [cluster, named_variables] = call.state<ClusterKernel>([&] {
    return ClusterKernel{Cluster(parse_program(call.attr<std::string_view>("program"))),
                         NamedVariables(call.frame(), call.attr<Dims>("named_variables"))};
  });
  const ClusterProgram& program = cluster.program();
  NamedVariables::Values named = named_variables.read(call.frame());
  const Tensors inputs = gather_inputs(call, program, std::move(named.tensors));
  static const std::string* const folder = new std::string(settings().test.get("graphs"));
  if (!folder->empty()) write_graph_file(*folder, call.attr<std::string_view>("program"), inputs);
  const Tensors outputs = cluster.run(call.engine(), inputs);
  // An output in host memory waits for the device.
  call.frame().variable_locks.reset();
  set_outputs(call, program, inputs, outputs);
}

}  // namespace

void define_cluster_op() {
  if (!api().defines_ops) return;
  define_op({.name = kClusterOp,
             .inputs = {"inputs: Tin", "host_inputs: Thost_in"},
             .outputs = {"outputs: Tout", "host_outputs: Thost_out"},
             .attributes = {"Tin: list(type) >= 0", "Thost_in: list(type) >= 0",
                            "Tout: list(type) >= 0", "Thost_out: list(type) >= 0",
                            "named_variables: list(int) = []", "program: string"},
             .is_stateful = true});
  op_is_defined = true;
}

bool has_cluster_op() { return op_is_defined; }

const Row& cluster_row() {
  static const Row* const row = new Row{
      .op = kClusterOp, .compute = run_cluster, .host_arguments = {"host_inputs", "host_outputs"}};
  return *row;
}

}  // namespace anygpu::tf
