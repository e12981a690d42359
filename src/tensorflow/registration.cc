#include "tensorflow/registration.h"

#include <algorithm>

#include "tensorflow/c_api.h"
#include "tensorflow/cluster/builtin_ops.h"
#include "tensorflow/cluster/cluster_op.h"
#include "tensorflow/devices.h"
#include "tensorflow/named_variables.h"
#include "tensorflow/op_kernel.h"

namespace anygpu::tf {
namespace {

// TensorFlow uses these kernels on any device that has none of its own.
constexpr std::string_view kAnyDevice = "DEFAULT";

using Alternatives = std::vector<TypeConstraints>;

using FittedRows = std::multimap<std::string_view, FittedRow>;

FittedRows& fitted_rows() {
  static auto* const rows = new FittedRows;
  return *rows;
}

FittedRows& fitted_builtin_rows() {
  static auto* const rows = new FittedRows;
  return *rows;
}

TypeMask codes_of(TypeSet types) {
  TypeMask mask = 0;
  for (int i = 0; i <= static_cast<int>(DType::kComplex128); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (types.contains(dtype)) mask |= mask_of(type_code(dtype));
  }
  return mask;
}

bool takes_variable(const OpDefinition& op) {
  return std::any_of(op.inputs.begin(), op.inputs.end(), [](const OpDefinition::Argument& input) {
    return input.is_reference || input.type_code == kResourceCode;
  });
}

// TensorFlow places an op without a kernel on the CPU, unless it takes a variable.
TypeSet usable_types(const OpDefinition& op) {
  const bool all_have_float64 =
      std::all_of(devices().begin(), devices().end(),
                  [](const DeviceSlot& device) { return device.candidate().info.has_float64; });
  return all_have_float64 || takes_variable(op) ? kAll
                                                : kAll - DType::kFloat64 - DType::kComplex128;
}

FittedRow fit(const Row& row, const OpDefinition& op) {
  FittedRow fitted = {.row = &row, .types = op.types, .type_attribute = row.type_attribute};
  fitted.definition = std::make_shared<OpDefinition>(op);
  fitted.has_reference_output = !op.outputs.empty() && op.outputs[0].is_reference;
  for (const char* usual : {"T", "dtype"}) {
    if (fitted.type_attribute.empty() && op.types.contains(usual)) fitted.type_attribute = usual;
  }
  invariant(fitted.type_attribute.empty() || op.types.contains(fitted.type_attribute),
            "it has no type attribute {}", fitted.type_attribute);

  const TypeSet usable = usable_types(op);
  for (auto& [name, mask] : fitted.types) {
    if (name != fitted.type_attribute) {
      mask &= codes_of(usable);
    } else {
      mask &= row.foreign_type ? mask_of(row.foreign_type) : codes_of(usable & row.types);
    }
  }
  // An attribute that is not there came with a later version.
  for (const Row::Constraint& constraint : row.constraints) {
    const auto found = fitted.types.find(constraint.attribute);
    if (found != fitted.types.end()) found->second &= codes_of(constraint.types);
  }
  return fitted;
}

bool is_satisfiable(const TypeConstraints& types) {
  return std::none_of(types.begin(), types.end(), [](const auto& entry) { return !entry.second; });
}

bool overlap(const TypeConstraints& ours, const TypeConstraints& theirs) {
  return std::all_of(theirs.begin(), theirs.end(), [&](const auto& entry) {
    return ours.contains(entry.first) && (ours.at(entry.first) & entry.second) != 0;
  });
}

// The combinations of dtypes in `ours` that `theirs` does not take, as sets that do not overlap.
Alternatives without(const Alternatives& ours, const TypeConstraints& theirs) {
  Alternatives rest;
  for (TypeConstraints types : ours) {
    if (!overlap(types, theirs)) {
      rest.push_back(types);
      continue;
    }
    for (const auto& [name, mask] : theirs) {
      if ((types[name] & ~mask) != 0) rest.emplace_back(types)[name] &= ~mask;
      types[name] &= mask;
    }
  }
  return rest;
}

std::vector<std::string> host_arguments(const Row& row, const OpDefinition& op,
                                        const TypeConstraints& types, bool int32_on_host) {
  const TypeMask int32 = codes_of(DType::kInt32);
  std::vector<std::string> names;
  size_t named = 0;
  for (const auto* arguments : {&op.inputs, &op.outputs}) {
    for (const OpDefinition::Argument& argument : *arguments) {
      const TypeMask mask = argument.type_attribute.empty() ? mask_of(argument.type_code)
                                                            : types.at(argument.type_attribute);
      const auto mentions =
          std::count(row.host_arguments.begin(), row.host_arguments.end(), argument.name);
      named += mentions;
      // Once an eager op has an output on the host, TensorFlow takes all its int32 inputs for host
      // memory, indices included, whatever the kernel says.
      const bool is_int32 = arguments == &op.inputs ? (mask & int32) != 0 : mask == int32;
      const bool by_convention = int32_on_host && is_int32 && !argument.is_reference;
      if (mentions > 0 || by_convention || argument.type_code == kResourceCode) {
        names.push_back(argument.name);
      }
    }
  }
  // With a wrong name, TensorFlow would refuse to create any session.
  invariant(named >= row.host_arguments.size(), "one of {} is not among its arguments",
            join(row.host_arguments, ", "));
  return names;
}

void register_kernel(const KernelDefinition& kernel) {
  const Status status;
  TF_KernelBuilder* builder = api().NewKernelBuilder(kernel.op.c_str(), device_type(),
                                                     create_kernel, compute_kernel, destroy_kernel);
  api().RegisterKernelBuilderWithKernelDef(serialize(kernel).c_str(), kernel.op.c_str(), builder,
                                           status.get());
  status.check();
}

void register_kernel(const Row& row, const OpDefinition& op, const TypeConstraints& types,
                     bool int32_on_host) {
  KernelDefinition kernel = {.op = row.op,
                             .device_type = device_type(),
                             .types = types,
                             .host_arguments = host_arguments(row, op, types, int32_on_host),
                             .priority = row.priority};
  std::erase_if(kernel.types,
                [&](const auto& entry) { return entry.second == op.types.at(entry.first); });
  register_kernel(kernel);
}

// For an op of our own that is not in the op table.
void register_internal_kernel(const Row& row) {
  register_kernel(
      {.op = row.op, .device_type = device_type(), .host_arguments = row.host_arguments});
}

bool compiles_with_xla(std::string_view op) { return op.starts_with("Xla") || op == "_XlaCompile"; }

void register_xla_guard(std::string_view op, const ExistingKernels& existing) {
  const std::vector<const KernelDefinition*> kernels = existing.of(op);
  const auto found = std::find_if(kernels.begin(), kernels.end(), [](const auto* kernel) {
    return kernel->device_type == device_type() || kernel->device_type == kAnyDevice;
  });
  if (found == kernels.end()) return;
  register_kernel({.op = std::string(op),
                   .device_type = device_type(),
                   .host_arguments = (*found)->host_arguments,
                   .priority = kGuardPriority});
}

void register_row(const Row& row, const OpDefinition& op, const ExistingKernels& existing) {
  const FittedRow fitted = fit(row, op);
  std::vector<const KernelDefinition*> theirs;
  if (row.priority == 0) theirs = existing.of(row.op);

  const auto add = [&](const TypeConstraints& types, bool int32_on_host) {
    if (!is_satisfiable(types)) return;
    Alternatives missing = {types};
    const std::vector<std::string> on_host = host_arguments(row, op, types, int32_on_host);
    for (const KernelDefinition* kernel : theirs) {
      const bool same_memory =
          std::is_permutation(on_host.begin(), on_host.end(), kernel->host_arguments.begin(),
                              kernel->host_arguments.end());
      // Most of its int32 kernels for any device compute in host memory, which is what we would do.
      const bool serves_int32 = int32_on_host && kernel->device_type == kAnyDevice && same_memory &&
                                !takes_variable(op) &&
                                kernel->types.contains(fitted.type_attribute);
      if (kernel->label.empty() && (kernel->device_type == device_type() || serves_int32)) {
        missing = without(missing, kernel->types);
      }
    }
    for (const TypeConstraints& part : missing) register_kernel(row, op, part, int32_on_host);
  };

  for (auto [other, end] = fitted_rows().equal_range(row.op); other != end; ++other) {
    invariant(!overlap(fitted.types, other->second.types), "two rows take the same dtypes");
  }
  fitted_rows().emplace(row.op, fitted);
  TypeConstraints on_device = fitted.types;
  if (row.follows_int32_convention && !fitted.type_attribute.empty()) {
    TypeConstraints on_host = fitted.types;
    on_host[fitted.type_attribute] &= codes_of(DType::kInt32);
    on_device[fitted.type_attribute] &= ~codes_of(DType::kInt32);
    add(on_host, true);
  }
  add(on_device, false);
}

bool serves(const FittedRow& fitted, const Node& node) {
  return std::all_of(node.attributes.begin(), node.attributes.end(), [&](const Attribute& value) {
    const auto allowed = fitted.types.find(value.name);
    const bool is_one_type = allowed != fitted.types.end() && value.integer != 0;
    return !is_one_type || (allowed->second & mask_of(static_cast<int>(value.integer))) != 0;
  });
}

const FittedRow* find_in(const FittedRows& rows, const Node& node) {
  for (auto [entry, end] = rows.equal_range(node.op); entry != end; ++entry) {
    if (serves(entry->second, node)) return &entry->second;
  }
  return nullptr;
}

}  // namespace

ExistingKernels::ExistingKernels() {
  const Status status;
  const Owned<TF_Buffer> list(api().GetAllRegisteredKernels(status.get()));
  status.check();
  for (KernelDefinition& kernel : parse_kernels(contents(*list), {"GPU", "XPU", kAnyDevice})) {
    std::string op = kernel.op;
    by_op_.emplace(std::move(op), std::move(kernel));
  }
}

bool ExistingKernels::is_taken(std::string_view device_type) const {
  const std::vector<const KernelDefinition*> kernels = of("MatMul");
  return std::any_of(kernels.begin(), kernels.end(), [&](const KernelDefinition* kernel) {
    return kernel->device_type == device_type;
  });
}

std::vector<const KernelDefinition*> ExistingKernels::of(std::string_view op) const {
  std::vector<const KernelDefinition*> kernels;
  for (auto [entry, end] = by_op_.equal_range(op); entry != end; ++entry) {
    kernels.push_back(&entry->second);
  }
  return kernels;
}

void register_kernels(const ExistingKernels& existing) {
  const Owned<TF_Buffer> op_list(api().GetAllOpList());
  const auto definitions = index_op_list(contents(*op_list));
  for (const auto& [op, definition] : definitions) {
    if (compiles_with_xla(op)) register_xla_guard(op, existing);
  }
  for (const Row& row : op_table().rows()) {
    const auto definition = definitions.find(row.op);
    if (definition == definitions.end()) {
      log_message(LogLevel::kDebug, "this TensorFlow has no op {}", row.op);
      continue;
    }
    try {
      register_row(row, parse_op(definition->second), existing);
    } catch (const Error& error) {
      log_message(LogLevel::kWarning, "cannot register {}: {}", row.op, error.what());
    }
  }
  for (const Row& row : builtin_ops().rows()) {
    const auto definition = definitions.find(row.op);
    if (definition != definitions.end())
      fitted_builtin_rows().emplace(row.op, fit(row, parse_op(definition->second)));
  }
  if (has_cluster_op()) register_internal_kernel(cluster_row());
  if (has_naming_op()) register_internal_kernel(naming_row());
}

const FittedRow* find_cluster_row(const Node& node) {
  const FittedRow* found = find_in(fitted_rows(), node);
  return found ? found : find_in(fitted_builtin_rows(), node);
}

FittedRow find_row(const Node& node) {
  if (const FittedRow* found = find_in(fitted_rows(), node)) return *found;
  if (node.op == kClusterOp) return {.row = &cluster_row()};
  if (node.op == kNamingOp) return {.row = &naming_row()};
  if (compiles_with_xla(node.op)) return {.row = &xla_guard(node.op)};
  fail(Code::kInternal, "anygpu has no row for this {}", node.op);
}

}  // namespace anygpu::tf
