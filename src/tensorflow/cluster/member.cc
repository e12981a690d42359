#include "tensorflow/cluster/member.h"

#include "device/refusal.h"
#include "engine/engine.h"
#include "tensorflow/cluster/builtin_ops.h"

namespace anygpu::tf {
namespace {

using RowsByOp = std::map<std::string_view, std::vector<const Row*>>;

RowsByOp index_rows(const OpTable& table) {
  RowsByOp rows;
  for (const Row& row : table.rows()) rows[row.op].push_back(&row);
  return rows;
}

// None if the table lacks the op.
std::span<const Row* const> rows_of(std::string_view op, bool is_builtin) {
  static const auto* const tables =
      new std::array{index_rows(op_table()), index_rows(builtin_ops())};
  const RowsByOp& rows = (*tables)[is_builtin];
  const auto found = rows.find(op);
  return found == rows.end() ? std::span<const Row* const>() : found->second;
}

// As in TensorFlow, each value is dense, and only a view shares another's memory. The exception is
// what flash attention leaves uncomputed, which is one element broadcast to its shape.
class MemberCall final : public Call {
 public:
  MemberCall(OpKernel& kernel, Engine& engine, const ClusterProgram::Member& member,
             Tensors& values)
      : Call(kernel, engine), member_(member), values_(values) {}

  int input_count() const override { return static_cast<int>(member_.inputs.size()); }
  Tensor input(int position) const override { return at(position); }
  Shape input_shape(int position) const override { return at(position).shape(); }
  DType input_dtype(int position) const override { return at(position).dtype(); }
  int output_count() const override { return static_cast<int>(member_.output_dtypes.size()); }

  void set_output(int position, const Tensor& tensor) override {
    invariant(tensor.defined() && tensor.dtype() == output_dtype(position),
              "Output {} of {} is missing or has the wrong dtype", position, name());
    const auto shares = [&](int value) {
      return values_[value].allocation() == tensor.allocation();
    };
    bool is_own = tensor.is_whole_allocation() && std::ranges::none_of(member_.inputs, shares);
    for (int other = 0; other < output_count(); ++other)
      is_own &= !shares(member_.first_output + other);
    output(position) = is_own ? tensor : copy_of(tensor);
  }

  void share_input(int input, int position, const Shape& shape) override {
    const Tensor& source = at(input);
    if (source.layout().is_broadcast()) {
      output(position) = source.reshape(shape);
      return;
    }
    const DType dtype = output_dtype(position);
    // A copy starts at offset zero, which suits a wider dtype too.
    const Tensor shared = member_.is_view ? source : copy_of(source);
    output(position) = {shared.allocation(), dtype, Layout::dense(shape, shared.layout().offset)};
  }

  void update_input(int input, FunctionRef<void(const Tensor&)> update) override {
    const Tensor& source = at(input);
    const Tensor target = member_.target == ClusterProgram::kNone
                              ? Tensor::empty(engine(), source.dtype(), source.shape())
                              : values_[member_.target];
    if (target.allocation() != source.allocation()) copy_into(target, source);
    update(target);
    output(0) = target;
  }

  CallFrame& frame() const override { fail(Code::kInternal, "{} cannot run in a cluster", name()); }

 private:
  DType dtype_of_output(int position) const override { return member_.output_dtypes[position]; }

  Tensors variables_of_type(const Dims& positions, int code) override {
    Tensors variables;
    for (const int64_t position : positions) {
      variables.push_back(at(static_cast<int>(position)));
      require_variable_type(type_code(variables.back().dtype()), code);
    }
    return variables;
  }

  const Tensor& at(int position) const {
    const int index = position < 0 ? position + input_count() : position;
    invariant(index >= 0 && index < input_count(), "{} has no input {}", name(), position);
    return values_[member_.inputs[index]];
  }
  Tensor& output(int position) { return values_[member_.first_output + position]; }

  const ClusterProgram::Member& member_;
  Tensors& values_;
};

}  // namespace

int row_number(const Row& row) {
  const std::span<const Row* const> rows = rows_of(row.op, /*is_builtin=*/false);
  const auto found = std::ranges::find(rows, &row);
  return found == rows.end() ? ClusterProgram::kNone : static_cast<int>(found - rows.begin());
}

Member::Member(const ClusterProgram::Member& definition)
    : definition_(definition), kernel_(std::make_unique<OpKernel>()) {
  kernel_->node = parse_node(definition.node_def);
  const bool is_builtin = definition.row == ClusterProgram::kNone;
  const std::span<const Row* const> rows = rows_of(kernel_->node.op, is_builtin);
  const size_t index = is_builtin ? 0 : definition.row;
  require(index < rows.size(), "anygpu: a cluster holds the unknown op {}", kernel_->node.op);
  kernel_->fitted = {.row = rows[index], .type_attribute = definition.type_attribute};
}

void Member::run(Engine& engine, Tensors& values) const {
  run(engine, values, [&](Call& call) { compute(call); });
}

void Member::run(Engine& engine, Tensors& values, FunctionRef<void(Call&)> compute) const {
  const Row& row = *kernel_->fitted.row;
  // TensorFlow's Python finds the line of the program by this mark.
  const auto named = [&](const Error& error) {
    return text("{}\n\t [[{{{{node {}}}}}]]", error.what(), kernel_->node.name);
  };
  try {
    const OpScope scope(engine, row.op.c_str());
    MemberCall call(*kernel_, engine, definition_, values);
    compute(call);
  } catch (const Refusal& refusal) {
    throw Refusal(refusal.code(), named(refusal));
  } catch (const Error& error) {
    throw Error(error.code(), named(error));
  }
}

}  // namespace anygpu::tf
