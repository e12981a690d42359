#include "tensorflow/op_kernel.h"

#include <utility>

#include "engine/memory/address_space.h"
#include "tensorflow/cost_ledger.h"
#include "tensorflow/devices.h"
#include "tensorflow/kernel_call.h"

namespace anygpu::tf {
namespace {

thread_local CallFrame* current_frame = nullptr;

Engine& engine_of(OpKernel& kernel, Context* context, const Status& status) {
  if (Engine* known = kernel.engine.load(std::memory_order_acquire)) return *known;
  const abi::Stream* stream = api().GetStream(context, status.get());
  status.check();
  Engine& engine = devices()[stream->ordinal].engine();
  kernel.engine.store(&engine, std::memory_order_release);
  return engine;
}

}  // namespace

CallFrame::CallFrame(OpKernel& kernel, Context* context)
    : kernel(kernel),
      context(context),
      engine(engine_of(kernel, context, status)),
      inputs_(api().NumInputs(context), nullptr),
      outer_(std::exchange(current_frame, this)) {}

CallFrame::~CallFrame() {
  current_frame = outer_;
  for (TF_Tensor* tensor : inputs_) {
    if (tensor != nullptr) api().DeleteTensor(tensor);
  }
}

CallFrame& CallFrame::current() { return *current_frame; }

const TF_Tensor* CallFrame::input(int position) {
  const int index = position < 0 ? position + inputs_.size() : position;
  invariant(index >= 0 && index < inputs_.size(), "{} has no input {}", kernel.node.op, position);
  if (inputs_[index] == nullptr) {
    api().GetInput(context, index, &inputs_[index], status.get());
    check();
  }
  return inputs_[index];
}

void CallFrame::release_input(int position) {
  const Owned<TF_Tensor> owner(std::exchange(inputs_[position], nullptr));
}

Tensor CallFrame::view(const TF_Tensor* tensor, DType dtype, const Shape& shape) const {
  return view_memory(api().TensorData(tensor), dtype, shape);
}

Tensor CallFrame::view_memory(const void* address, DType dtype, const Shape& shape) const {
  if (shape.contains(0)) return Tensor::empty(engine, dtype, shape);
  if (address == nullptr) fail(Code::kFailedPrecondition, "Attempting to use uninitialized value");
  if (address_space::contains(address)) return address_space::resolve(address, dtype, shape);
  return Tensor::from_host(engine, dtype, shape, address);
}

Tensor CallFrame::view(const TF_Tensor* tensor) const {
  return view(tensor, dtype_from(api().TensorType(tensor)), shape_of(tensor));
}

void CallFrame::in_callback(FunctionRef<void()> work) noexcept {
  try {
    work();
  } catch (...) {
    if (!callback_error_) callback_error_ = std::current_exception();
  }
}

void CallFrame::check() {
  if (callback_error_) std::rethrow_exception(std::exchange(callback_error_, nullptr));
  status.check();
}

void* create_kernel(TF_OpKernelConstruction* construction) {
  const Status status;
  OpKernel* kernel = nullptr;
  const bool made = guarded(status.get(), [&] {
    const Owned<TF_Buffer> definition(
        api().OpKernelConstruction_GetNodeDef(construction, status.get()));
    status.check();
    Node node = parse_node(contents(*definition));
    note_local_device(node.device);
    FittedRow fitted = find_row(node);
    if (fitted.row->check != nullptr) fitted.row->check(node);
    kernel = new OpKernel{.node = std::move(node), .fitted = std::move(fitted)};
  });
  if (!made) api().OpKernelConstruction_Failure(construction, status.get());
  return kernel;
}

void compute_kernel(void* kernel, Context* context) {
  const CostScope costs(static_cast<OpKernel*>(kernel)->node.name);
  try {
    CallFrame frame(*static_cast<OpKernel*>(kernel), context);
    const FittedRow& fitted = frame.kernel.fitted;
    const OpScope scope(frame.engine, fitted.row->op.c_str());
    KernelCall call(frame);
    fitted.row->compute(call);
    if (fitted.has_reference_output && frame.variable_locks) {
      api().OpKernelContext_ForwardRefInputToRefOutput(context, 0, 0);
    }
  } catch (...) {
    const Status status;
    report_exception(status.get());
    api().OpKernelContext_Failure(context, status.get());
  }
}

void destroy_kernel(void* kernel) { delete static_cast<OpKernel*>(kernel); }

}  // namespace anygpu::tf
