// A node's kernel and one execution of it: what lies behind Call.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>

#include "tensorflow/c_api.h"
#include "tensorflow/registration.h"

namespace anygpu::tf {

// TensorFlow makes one for each node and device, and may run it on several threads at once.
struct OpKernel {
  Node node;
  FittedRow fitted;
  // Known from the first call on.
  std::atomic<Engine*> engine = nullptr;
  std::mutex state_mutex;
  std::shared_ptr<void> state;
};

class CallFrame {
 public:
  CallFrame(OpKernel& kernel, Context* context);
  ~CallFrame();
  CallFrame(const CallFrame&) = delete;
  CallFrame& operator=(const CallFrame&) = delete;

  // The call that runs on this thread, for callbacks that take no data of ours.
  static CallFrame& current();

  const TF_Tensor* input(int position);
  // Until then, TensorFlow counts us among the readers of the input's memory.
  void release_input(int position);
  // The elements of a tensor in device or host memory, read as this dtype and shape.
  Tensor view(const TF_Tensor* tensor, DType dtype, const Shape& shape) const;
  // In its own dtype and shape.
  Tensor view(const TF_Tensor* tensor) const;
  // The same for the address of a tensor's elements.
  Tensor view_memory(const void* address, DType dtype, const Shape& shape) const;

  // Runs a callback's work, and keeps its exception from TensorFlow's frames until check().
  void in_callback(FunctionRef<void()> work) noexcept;
  // Throws what the last C function or its callbacks reported.
  void check();

  OpKernel& kernel;
  Context* const context;
  const Status status;
  Engine& engine;
  Owned<TF_VariableInputLockHolder> variable_locks;

 private:
  SmallVector<TF_Tensor*, 12> inputs_;
  std::exception_ptr callback_error_;
  CallFrame* outer_;
};

// The three functions of a TensorFlow kernel.
void* create_kernel(TF_OpKernelConstruction* construction);
void compute_kernel(void* kernel, Context* context);
void destroy_kernel(void* kernel);

}  // namespace anygpu::tf
