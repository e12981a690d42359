// Builds a program for one OpenCL device, from source or from an earlier binary.
#pragma once

#include "device/device.h"
#include "device/opencl/queue.h"
#include "device/opencl/target.h"

namespace anygpu::opencl {

class CompiledKernel : public Kernel {
 public:
  // A binary that is damaged, stale or refused by the driver is ignored.
  CompiledKernel(const Target& target, cl_context context, const ir::Program& program,
                 std::string_view binary);

  std::string binary() const override;
  std::vector<std::pair<std::string, std::string>> statistics() const override;

  // Puts a launch of this kernel in the queue.
  void enqueue(Queue& queue, const Launch& launch) const;

 private:
  bool load(cl_context context, std::string_view binary);
  void build(const Target& target, cl_context context, const std::string& source);
  std::string build_log() const;
  cl_int link();
  void enqueue_groups(Queue& queue, size_t groups) const;
  std::string seal(std::string_view payload) const;

  std::string name_;
  int group_size_;
  int binding_count_;
  int argument_count_;
  cl_device_id device_;
  bool has_reentrant_compiler_;
  std::string options_;
  Hash source_hash_;
  Owned<cl_program> program_;
  Owned<cl_kernel> kernel_;
};

}  // namespace anygpu::opencl
