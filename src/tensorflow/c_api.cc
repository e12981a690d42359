#include "tensorflow/c_api.h"

#include <cstdio>
#include <iterator>
#include <vector>

#include "base/embedding.h"
#include "base/os/library.h"
#include "base/os/loaded_libraries.h"
#include "base/os/system.h"
#include "base/path.h"
#include "base/settings.h"
#include "tensorflow/eager_kernels.h"

namespace anygpu::tf {
namespace {

using embedding::kOldestMinorVersion;

// In the order of DType.
constexpr int kTypeCodes[] = {10, 6, 4, 5, 17, 3, 22, 9, 23, 19, 14, 1, 2, 8, 18};

Api the_api;

class Resolver {
 public:
  explicit Resolver(std::vector<Library> libraries) : libraries_(std::move(libraries)) {}

  template <class F>
  void resolve_optional(F& function, const char* name) const {
    function = nullptr;
    for (const Library& library : libraries_) {
      if (function == nullptr) function = reinterpret_cast<F>(library.find(name));
    }
  }
  template <class F>
  void resolve(F& function, const char* name) {
    resolve_optional(function, name);
    if (function == nullptr && missing_.empty()) missing_ = name;
  }
  // The first function that was not found.
  const std::string& missing() const { return missing_; }

 private:
  std::vector<Library> libraries_;
  std::string missing_;
};

// Python opens TensorFlow's libraries privately, so the process's own scope does not have them.
Resolver tensorflow_resolver() {
  const std::vector<std::string> paths = loaded_libraries();
  std::vector<Library> libraries;
  bool has_c_interface = false;
  for (const std::string& path : paths) {
    const std::string name = to_utf8(to_path(path).filename());
    const auto starts_name = [&](const char* prefix) { return name.starts_with(prefix); };
    if (std::ranges::any_of(this_system().tensorflow_libraries, starts_name)) {
      const Library& library = libraries.emplace_back(Library::open({path.c_str()}));
      has_c_interface = has_c_interface || library.find("TF_Version") != nullptr;
    }
  }
  if (!has_c_interface) {
    // An application may have renamed TensorFlow, or linked it into itself or a library.
    libraries.push_back(Library::open({nullptr}));
    for (const std::string& path : paths) libraries.push_back(Library::open({path.c_str()}));
  }
  return Resolver(std::move(libraries));
}

Resolver compat_resolver(bool is_needed) {
  if (!this_system().shares_tensorflows_abi) {
    if (!is_needed) return Resolver({});
    fail(Code::kUnavailable,
         "TensorFlow {} for {} lacks the functions that plugins need for variables. Use 2.22 or "
         "later, or 2.11 to 2.19.",
         the_api.Version(), this_system().name);
  }
  const std::string path = text("{}/../anygpu/lib/libanygpu_compat_{}_{}.so", own_folder(),
                                the_api.major_version, the_api.minor_version);
  std::vector<Library> libraries;
  if (!libraries.emplace_back(Library::open({path.c_str()})) && is_needed) {
    fail(Code::kUnavailable,
         "TensorFlow {} lacks the functions that plugins need for variables, and the library that "
         "supplies them did not load: {}. If anygpu was built for other versions only, as the "
         "quickstart does, build it again with `pip install .`.",
         the_api.Version(), libraries[0].error());
  }
  return Resolver(std::move(libraries));
}

#define ANYGPU_RESOLVE(name) resolver.resolve(the_api.name, "TF_" #name)

void resolve_version(Resolver& resolver) {
  ANYGPU_RESOLVE(Version);
  if (the_api.Version == nullptr) fail(Code::kUnavailable, "this process has no TensorFlow");
  const int fields =
      std::sscanf(the_api.Version(), "%d.%d", &the_api.major_version, &the_api.minor_version);
  if (fields != 2 || the_api.major_version != 2 || the_api.minor_version < kOldestMinorVersion) {
    fail(Code::kUnavailable, "TensorFlow {} is not supported; use 2.{} or a later 2.x",
         the_api.Version(), kOldestMinorVersion);
  }
}

void resolve_core(Resolver& resolver) {
  ANYGPU_RESOLVE(NewStatus);
  ANYGPU_RESOLVE(DeleteStatus);
  ANYGPU_RESOLVE(SetStatus);
  ANYGPU_RESOLVE(GetCode);
  ANYGPU_RESOLVE(Message);
  ANYGPU_RESOLVE(DeleteBuffer);
  ANYGPU_RESOLVE(AllocateTensor);
  ANYGPU_RESOLVE(NewTensor);
  ANYGPU_RESOLVE(DeleteTensor);
  ANYGPU_RESOLVE(TensorType);
  ANYGPU_RESOLVE(NumDims);
  ANYGPU_RESOLVE(Dim);
  ANYGPU_RESOLVE(TensorData);
  ANYGPU_RESOLVE(TensorByteSize);
  ANYGPU_RESOLVE(TensorBitcastFrom);
  ANYGPU_RESOLVE(GetAllOpList);
  ANYGPU_RESOLVE(GetAllRegisteredKernels);
  ANYGPU_RESOLVE(GetRegisteredKernelsForOp);
  ANYGPU_RESOLVE(NewKernelBuilder);
  ANYGPU_RESOLVE(RegisterKernelBuilderWithKernelDef);
  ANYGPU_RESOLVE(OpKernelConstruction_GetNodeDef);
  ANYGPU_RESOLVE(OpKernelConstruction_Failure);
  ANYGPU_RESOLVE(GetStream);
  ANYGPU_RESOLVE(NumInputs);
  ANYGPU_RESOLVE(NumOutputs);
  ANYGPU_RESOLVE(GetInput);
  ANYGPU_RESOLVE(ExpectedOutputDataType);
  ANYGPU_RESOLVE(IsHostMemoryOutput);
  ANYGPU_RESOLVE(AllocateOutput);
  ANYGPU_RESOLVE(AllocateTemp);
  ANYGPU_RESOLVE(ForwardInputOrAllocateOutput);
  ANYGPU_RESOLVE(SetOutput);
  ANYGPU_RESOLVE(OpKernelContext_Failure);
}

void resolve_variables(Resolver& resolver) {
  ANYGPU_RESOLVE(MaybeLockVariableInputMutexesInOrder);
  ANYGPU_RESOLVE(ReleaseVariableInputLockHolder);
  ANYGPU_RESOLVE(GetInputTensorFromVariable);
  ANYGPU_RESOLVE(OpKernelContext_ForwardRefInputToRefOutput);
  ANYGPU_RESOLVE(AssignRefVariable);
  ANYGPU_RESOLVE(AddNVariant);
  ANYGPU_RESOLVE(ZerosLikeVariant);
}

void resolve_op_definitions(Resolver resolver) {
  ANYGPU_RESOLVE(NewOpDefinitionBuilder);
  ANYGPU_RESOLVE(OpDefinitionBuilderAddInput);
  ANYGPU_RESOLVE(OpDefinitionBuilderAddOutput);
  ANYGPU_RESOLVE(OpDefinitionBuilderAddAttr);
  ANYGPU_RESOLVE(OpDefinitionBuilderSetIsStateful);
  ANYGPU_RESOLVE(OpDefinitionBuilderSetShapeInferenceFunction);
  ANYGPU_RESOLVE(ShapeInferenceContextSetUnknownShape);
  ANYGPU_RESOLVE(RegisterOpDefinition);
  the_api.defines_ops = resolver.missing().empty();
}

#undef ANYGPU_RESOLVE

void require_complete(const Resolver& resolver) {
  if (resolver.missing().empty()) return;
  fail(Code::kUnavailable, "TensorFlow {} lacks {}", the_api.Version(), resolver.missing());
}

}  // namespace

void load_api() {
  Resolver tensorflow = tensorflow_resolver();
  resolve_version(tensorflow);
  resolve_core(tensorflow);
  require_complete(tensorflow);
  tensorflow.resolve_optional(the_api.determinism_required, this_system().determinism_symbol);
  tensorflow.resolve_optional(the_api.GetNodesToPreserveListSize, "TF_GetNodesToPreserveListSize");
  tensorflow.resolve_optional(the_api.GetNodesToPreserveList, "TF_GetNodesToPreserveList");
  resolve_op_definitions(tensorflow_resolver());
  resolve_variables(tensorflow);

  const bool lacks_variables = !tensorflow.missing().empty();
  Resolver compat = compat_resolver(/*is_needed=*/lacks_variables);
  if (lacks_variables) resolve_variables(compat);
  require_complete(compat);
  if (settings().test.is_off("compat_kernels")) return;
  compat.resolve_optional(the_api.new_cpu_kernel, "anygpu_new_cpu_kernel");
  compat.resolve_optional(the_api.run_cpu_kernel, "anygpu_run_cpu_kernel");
  compat.resolve_optional(the_api.delete_cpu_kernel, "anygpu_delete_cpu_kernel");
  compat.resolve_optional(the_api.name_variable, "anygpu_name_variable");
  compat.resolve_optional(the_api.find_variable, "anygpu_find_variable");
  compat.resolve_optional(the_api.release_variable, "anygpu_release_variable");
  compat.resolve_optional(the_api.take_snapshot, "anygpu_take_snapshot");
  compat.resolve_optional(the_api.release_snapshot, "anygpu_release_snapshot");
}

const Api& api() { return the_api; }

void* find_in_tensorflow(const char* name) {
  static const auto* const tensorflow = new Resolver(tensorflow_resolver());
  void* function = nullptr;
  tensorflow->resolve_optional(function, name);
  return function;
}

void define_op(const NewOp& op) {
  void* builder = api().NewOpDefinitionBuilder(op.name);
  for (const char* input : op.inputs) api().OpDefinitionBuilderAddInput(builder, input);
  for (const char* output : op.outputs) api().OpDefinitionBuilderAddOutput(builder, output);
  for (const char* attribute : op.attributes) api().OpDefinitionBuilderAddAttr(builder, attribute);
  api().OpDefinitionBuilderSetIsStateful(builder, op.is_stateful);
  api().OpDefinitionBuilderSetShapeInferenceFunction(builder,
                                                     api().ShapeInferenceContextSetUnknownShape);
  const Status status;
  api().RegisterOpDefinition(builder, status.get());
  status.check();
}

void Status::check() const {
  const int code = api().GetCode(get());
  if (code == 0) return;
  const std::string message = api().Message(get());
  api().SetStatus(get(), 0, "");
  throw Error(static_cast<Code>(code), message);
}

void report_exception(TF_Status* status) noexcept {
  const auto report = [&](Code code, const char* message) {
    api().SetStatus(status, static_cast<int>(code), message);
  };
  try {
    throw;
  } catch (const Error& error) {
    report(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    report(Code::kResourceExhausted, "anygpu: out of host memory");
  } catch (const std::exception& error) {
    report(Code::kInternal, error.what());
  } catch (...) {
    report(Code::kInternal, "anygpu: a driver threw an unknown exception");
  }
}

int type_code(DType dtype) { return kTypeCodes[static_cast<int>(dtype)]; }

std::optional<DType> find_dtype(int code) {
  for (int i = 0; i < std::size(kTypeCodes); ++i) {
    if (kTypeCodes[i] == code) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType dtype_from(int code) {
  const std::optional<DType> dtype = find_dtype(code);
  if (!dtype) fail(Code::kUnimplemented, "anygpu does not support TensorFlow's dtype {}", code);
  return *dtype;
}

Shape shape_of(const TF_Tensor* tensor) {
  Shape shape(api().NumDims(tensor));
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] = api().Dim(tensor, axis);
  return shape;
}

}  // namespace anygpu::tf
