#include "device/opencl/kernel.h"

#include <mutex>

#include "base/log.h"
#include "device/kernel_limits.h"
#include "device/opencl/memory.h"
#include "device/refusal.h"

namespace anygpu::opencl {
namespace {

// NVIDIA allows 65,535 groups along axis 1, and PoCL compiles a kernel a second time for a grid
// that is 65,535 wide or more.
constexpr int64_t kMaxGroupsPerEnqueue = 65534;

std::unique_lock<std::mutex> lock_compiler(bool is_reentrant) {
  static std::mutex mutex;
  return is_reentrant ? std::unique_lock<std::mutex>() : std::unique_lock(mutex);
}

}  // namespace

CompiledKernel::CompiledKernel(const Target& target, cl_context context, const ir::Program& program,
                               std::string_view binary)
    : name_(program.name),
      group_size_(program.group_size),
      binding_count_(program.binding_count),
      argument_count_(program.argument_count),
      device_(target.device),
      has_reentrant_compiler_(target.has_reentrant_compiler) {
  check_kernel_limits(program, target.info);
  const std::string source = target.prelude + emit_source(program, target.dialect);
  const std::vector<std::string> choices = target.options_for(program);
  options_ = choices.front();
  source_hash_ = hash_of(source, options_);
  const auto lock = lock_compiler(has_reentrant_compiler_);
  if (load(context, binary)) return;
  for (const std::string& options : choices) {
    options_ = options;
    build(target, context, source);
    if (options == choices.back() || !reports_spills(build_log())) break;
  }
}

// Drivers trust their binaries, and some abort on a damaged one, so each starts with a checksum.
std::string CompiledKernel::seal(std::string_view payload) const {
  return to_string(hash_of(source_hash_, payload));
}

bool CompiledKernel::load(cl_context context, std::string_view binary) {
  const size_t seal_size = seal({}).size();
  if (binary.size() <= seal_size) return false;
  const std::string_view payload = binary.substr(seal_size);
  if (!binary.starts_with(seal(payload))) return false;
  const auto* bytes = reinterpret_cast<const unsigned char*>(payload.data());
  const size_t size = payload.size();
  cl_int status = CL_SUCCESS;
  program_.reset(
      cl().clCreateProgramWithBinary(context, 1, &device_, &size, &bytes, nullptr, &status));
  return status == CL_SUCCESS && link() == CL_SUCCESS;
}

void CompiledKernel::build(const Target& target, cl_context context, const std::string& source) {
  const char* letters = source.c_str();
  cl_int status = CL_SUCCESS;
  program_.reset(cl().clCreateProgramWithSource(context, 1, &letters, nullptr, &status));
  check(status, "create a program");
  status = link();
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    log_message(LogLevel::kDebug, "the source of kernel {}:\n{}", name_, source);
    refuse(Code::kInternal, "{} failed to compile kernel {}: {}", target.info.driver, name_,
           build_log());
  }
  check(status, "build a kernel");
}

std::string CompiledKernel::build_log() const {
  return query_text(cl().clGetProgramBuildInfo, program_.get(), device_, CL_PROGRAM_BUILD_LOG);
}

cl_int CompiledKernel::link() {
  cl_int status =
      cl().clBuildProgram(program_.get(), 1, &device_, options_.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS) return status;
  cl_kernel kernel = nullptr;
  status = cl().clCreateKernelsInProgram(program_.get(), 1, &kernel, nullptr);
  if (status == CL_SUCCESS) kernel_.reset(kernel);
  return status;
}

std::string CompiledKernel::binary() const {
  const auto lock = lock_compiler(has_reentrant_compiler_);
  const auto size =
      query_value<size_t>(cl().clGetProgramInfo, program_.get(), CL_PROGRAM_BINARY_SIZES);
  if (size == 0) return {};
  std::string payload(size, '\0');
  char* bytes = payload.data();
  const cl_int status =
      cl().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof(bytes), &bytes, nullptr);
  return status == CL_SUCCESS ? seal(payload) + payload : std::string();
}

std::vector<std::pair<std::string, std::string>> CompiledKernel::statistics() const {
  const auto figure = [&](cl_kernel_work_group_info what) {
    return text("{}",
                query_value<cl_ulong>(cl().clGetKernelWorkGroupInfo, kernel_.get(), device_, what));
  };
  return {{"Local memory", figure(CL_KERNEL_LOCAL_MEM_SIZE)},
          {"Private memory", figure(CL_KERNEL_PRIVATE_MEM_SIZE)}};
}

void CompiledKernel::enqueue(Queue& queue, const Launch& launch) const {
  invariant(launch.bindings.size() >= binding_count_ && launch.arguments.size() >= argument_count_,
            "kernel {} is missing bindings or arguments", name_);
  SmallVector<uint32_t, 256> words{0};
  for (int binding = 0; binding < binding_count_; ++binding) {
    const Region& region = launch.bindings[binding];
    cl_mem memory = memory_of(region);
    check(cl().clSetKernelArg(kernel_.get(), binding, sizeof(cl_mem), &memory), "bind a buffer");
    words.push_back(static_cast<uint32_t>(region.offset / kRegionAlignment));
  }
  words.append(launch.arguments.begin(), launch.arguments.begin() + argument_count_);

  for (int64_t done = 0; done < launch.group_count; done += kMaxGroupsPerEnqueue) {
    words[0] = static_cast<uint32_t>(launch.first_group + done);
    try {
      check(cl().clSetKernelArg(kernel_.get(), binding_count_, words.size() * sizeof(uint32_t),
                                words.data()),
            "set a kernel's arguments");
      enqueue_groups(queue, std::min(launch.group_count - done, kMaxGroupsPerEnqueue));
    } catch (const Refusal& refusal) {
      if (done > 0) queue.stop(refusal);
      throw;
    }
  }
}

void CompiledKernel::enqueue_groups(Queue& queue, size_t groups) const {
  const size_t group[] = {static_cast<size_t>(group_size_), 1}, grid[] = {group[0], groups};
  try {
    queue.enqueue("run a kernel", [&](cl_command_queue handle, cl_event* event) {
      return cl().clEnqueueNDRangeKernel(handle, kernel_.get(), 2, nullptr, grid, group, 0, nullptr,
                                         event);
    });
  } catch (const Refusal&) {
    // A kernel with many registers has a lower limit than its device, and may then be refused as if
    // memory were short. We ask only now, since drivers may well run larger groups than they say.
    const auto most = query_value<size_t>(cl().clGetKernelWorkGroupInfo, kernel_.get(), device_,
                                          CL_KERNEL_WORK_GROUP_SIZE);
    if (most == 0 || most >= group[0]) throw;
    refuse(Code::kInternal,
           "the kernel {} needs {} threads in a group, and the driver allows it {}", name_,
           group_size_, most);
  }
}

}  // namespace anygpu::opencl
