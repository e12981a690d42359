// TensorFlow's C functions, found at run time, and owners for the objects that they make.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "tensorflow/plugin_abi.h"

struct TF_KernelBuilder;
struct TF_OpKernelConstruction;
struct TF_OpKernelContext;
struct TF_Tensor;
struct TF_VariableInputLockHolder;

namespace anygpu::tf {

using Context = TF_OpKernelContext;

// Each member is the function of that name with the prefix "TF_".
struct CoreApi {
  const char* (*Version)();

  TF_Status* (*NewStatus)();
  void (*DeleteStatus)(TF_Status*);
  void (*SetStatus)(TF_Status*, int code, const char* message);
  int (*GetCode)(const TF_Status*);
  const char* (*Message)(const TF_Status*);
  void (*DeleteBuffer)(TF_Buffer*);

  TF_Tensor* (*AllocateTensor)(int type, const int64_t* dims, int rank, size_t bytes);
  TF_Tensor* (*NewTensor)(int type, const int64_t* dims, int rank, void* data, size_t bytes,
                          void (*release)(void* data, size_t bytes, void* argument),
                          void* argument);
  void (*DeleteTensor)(TF_Tensor*);
  int (*TensorType)(const TF_Tensor*);
  int (*NumDims)(const TF_Tensor*);
  int64_t (*Dim)(const TF_Tensor*, int axis);
  void* (*TensorData)(const TF_Tensor*);
  size_t (*TensorByteSize)(const TF_Tensor*);
  void (*TensorBitcastFrom)(const TF_Tensor* from, int type, TF_Tensor* to, const int64_t* dims,
                            int rank, TF_Status*);

  TF_Buffer* (*GetAllOpList)();
  TF_Buffer* (*GetAllRegisteredKernels)(TF_Status*);
  TF_Buffer* (*GetRegisteredKernelsForOp)(const char* op, TF_Status*);
  TF_KernelBuilder* (*NewKernelBuilder)(const char* op, const char* device_type,
                                        void* (*create)(TF_OpKernelConstruction*),
                                        void (*compute)(void*, Context*), void (*destroy)(void*));
  // Takes the builder.
  void (*RegisterKernelBuilderWithKernelDef)(const char* kernel_def, const char* name,
                                             TF_KernelBuilder*, TF_Status*);
  TF_Buffer* (*OpKernelConstruction_GetNodeDef)(TF_OpKernelConstruction*, TF_Status*);
  void (*OpKernelConstruction_Failure)(TF_OpKernelConstruction*, TF_Status*);

  abi::Stream* (*GetStream)(Context*, TF_Status*);
  int (*NumInputs)(Context*);
  int (*NumOutputs)(Context*);
  void (*GetInput)(Context*, int position, TF_Tensor**, TF_Status*);
  int (*ExpectedOutputDataType)(Context*, int position);
  bool (*IsHostMemoryOutput)(Context*, int position, TF_Status*);
  TF_Tensor* (*AllocateOutput)(Context*, int position, int type, const int64_t* dims, int rank,
                               size_t bytes, TF_Status*);
  struct AllocatorAttributes {
    size_t struct_size;
    unsigned char is_on_host;
  };
  TF_Tensor* (*AllocateTemp)(Context*, int type, const int64_t* dims, int rank,
                             AllocatorAttributes*, TF_Status*);
  TF_Tensor* (*ForwardInputOrAllocateOutput)(Context*, const int* inputs, int input_count,
                                             int position, const int64_t* dims, int rank,
                                             int* forwarded, TF_Status*);
  void (*SetOutput)(Context*, int position, const TF_Tensor*, TF_Status*);
  void (*OpKernelContext_Failure)(Context*, TF_Status*);
};

// The functions that some versions lack, and that compat/ then supplies. A `copy` callback owns the
// tensors that it is given. For the others, see Api::variant_callbacks_own_tensors.
struct VariableApi {
  using Unary = void (*)(Context*, TF_Tensor* source, TF_Tensor* target);
  using Binary = void (*)(Context*, TF_Tensor* a, TF_Tensor* b, TF_Tensor* target);

  void (*MaybeLockVariableInputMutexesInOrder)(Context*, bool exclusive, bool sparse,
                                               const int* positions, size_t count, Unary copy,
                                               TF_VariableInputLockHolder**, TF_Status*);
  void (*ReleaseVariableInputLockHolder)(TF_VariableInputLockHolder*);
  void (*GetInputTensorFromVariable)(Context*, int position, bool locked, bool variant, bool sparse,
                                     Unary copy, TF_Tensor**, TF_Status*);
  void (*OpKernelContext_ForwardRefInputToRefOutput)(Context*, int32_t input, int32_t output);
  void (*AssignRefVariable)(Context*, int input, int output, int value, bool lock,
                            bool validate_shape, Unary copy, TF_Status*);
  void (*AddNVariant)(Context*, Binary add, TF_Status*);
  void (*ZerosLikeVariant)(Context*, Unary set_zero, TF_Status*);
};

// From compat/, with the prefix "anygpu_". Null on the versions that have no such library.
struct CpuKernelApi {
  // For the node that the context is running.
  void* (*new_cpu_kernel)(Context*, TF_Status*);
  // Reports its errors to the context.
  void (*run_cpu_kernel)(void* kernel, Context*);
  void (*delete_cpu_kernel)(void* kernel);
};

struct NamedVariable;
struct VariableSnapshot;
struct VariableValue;

// From compat/ too, and null on the same versions.
struct NamedVariableApi {
  // Takes the position of a handle. Returns the variable's id, or zero if it cannot have one.
  int64_t (*name_variable)(Context*, int input);
  // Null if there is none.
  NamedVariable* (*find_variable)(Context*, int64_t id);
  void (*release_variable)(NamedVariable*);
  // The values are valid until it is released.
  VariableSnapshot* (*take_snapshot)(NamedVariable* const*, int count, VariableValue* values);
  void (*release_snapshot)(VariableSnapshot*);
};

struct OpDefinitionApi {
  // Whether this TensorFlow exports all the functions below.
  bool defines_ops;
  void* (*NewOpDefinitionBuilder)(const char* name);
  void (*OpDefinitionBuilderAddInput)(void* builder, const char* specification);
  void (*OpDefinitionBuilderAddOutput)(void* builder, const char* specification);
  void (*OpDefinitionBuilderAddAttr)(void* builder, const char* specification);
  void (*OpDefinitionBuilderSetIsStateful)(void* builder, bool is_stateful);
  void (*OpDefinitionBuilderSetShapeInferenceFunction)(void* builder, void (*)(void*, TF_Status*));
  void (*ShapeInferenceContextSetUnknownShape)(void* context, TF_Status*);
  void (*RegisterOpDefinition)(void* builder, TF_Status*);
};

// Null where TensorFlow does not export them. The item is the graph pass's.
struct GraphPassApi {
  void (*GetNodesToPreserveListSize)(const void* item, int* count, size_t* bytes, TF_Status*);
  void (*GetNodesToPreserveList)(const void* item, char** names, size_t* lengths, int count,
                                 void* storage, size_t bytes, TF_Status*);
};

struct Api : CoreApi, VariableApi, CpuKernelApi, NamedVariableApi, OpDefinitionApi, GraphPassApi {
  int major_version = 0;
  int minor_version = 0;
  // Whether enable_op_determinism() is in force. The C API cannot tell, so this is a C++ function,
  // and null where TensorFlow does not export it.
  bool (*determinism_required)() = nullptr;

  // From 2.22 on, TensorFlow frees what it passes to the callbacks of AddNVariant and
  // ZerosLikeVariant.
  bool variant_callbacks_own_tensors() const { return minor_version < 22; }
  // Older versions may abort the process when a download fails.
  bool downloads_may_fail() const { return minor_version >= 19; }
};

// The minor version of the newest TensorFlow in scripts/test-versions.
constexpr int kNewestTestedMinorVersion = 22;

// Finds every function in the TensorFlow that this process has loaded, or throws.
void load_api();
// Only after load_api().
const Api& api();
// For functions outside the table. Null if TensorFlow has none of that name.
void* find_in_tensorflow(const char* name);

struct Release {
  void operator()(TF_Status* status) const { api().DeleteStatus(status); }
  void operator()(TF_Buffer* buffer) const { api().DeleteBuffer(buffer); }
  void operator()(TF_Tensor* tensor) const { api().DeleteTensor(tensor); }
  void operator()(TF_VariableInputLockHolder* locks) const {
    api().ReleaseVariableInputLockHolder(locks);
  }
  void operator()(NamedVariable* variable) const { api().release_variable(variable); }
  void operator()(VariableSnapshot* snapshot) const { api().release_snapshot(snapshot); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

class Status {
 public:
  Status() : status_(api().NewStatus()) {}
  TF_Status* get() const { return status_.get(); }
  // Throws what a function reported.
  void check() const;

 private:
  Owned<TF_Status> status_;
};

struct NewOp {
  const char* name;
  // In the syntax of REGISTER_OP.
  std::vector<const char*> inputs, outputs, attributes;
  bool is_stateful = false;
};

// Adds an op whose outputs have unknown shapes. Needs Api::defines_ops.
void define_op(const NewOp& op);

// Only inside a catch block.
void report_exception(TF_Status* status) noexcept;

// The boundary that exceptions never cross. Returns whether `work` succeeded.
template <class F>
bool guarded(TF_Status* status, const F& work) noexcept {
  try {
    work();
    return true;
  } catch (...) {
    report_exception(status);
    return false;
  }
}

inline std::string_view contents(const TF_Buffer& buffer) {
  return {static_cast<const char*>(buffer.data), buffer.length};
}

// Values of TensorFlow's DataType that no DType stands for.
constexpr int kStringCode = 7;
constexpr int kResourceCode = 20;
constexpr int kVariantCode = 21;

int type_code(DType dtype);
std::optional<DType> find_dtype(int code);
// Throws for a type that the engine lacks.
DType dtype_from(int code);
Shape shape_of(const TF_Tensor* tensor);

}  // namespace anygpu::tf
