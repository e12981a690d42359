// One OpenCL device, as the listing describes it to the compiler and the runtime.
#pragma once

#include "base/text.h"
#include "device/info.h"
#include "device/opencl/api.h"
#include "device/opencl/emitter.h"

namespace anygpu::opencl {

struct Target {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  TestSwitches switches;
  DeviceInfo info;
  Dialect dialect = Dialect::kStandard;
  bool tells_free_memory = false;
  std::string build_options;
  std::string prelude;  // Goes before the source of each kernel.
  bool has_nvidia_options = false;
  bool has_reentrant_compiler = true;

  // To try in turn, until a build does not spill. The last sets no limit.
  std::vector<std::string> options_for(const ir::Program& program) const {
    std::vector<std::string> choices;
    for (const int limit :
         has_nvidia_options ? register_limits(program, info) : std::vector<int>()) {
      // NVIDIA's assembler ignores the limit for a kernel that requires its workgroup size.
      choices.push_back(
          text("{} -cl-nv-verbose -cl-nv-maxrregcount={} -DANY_GROUP_SIZE", build_options, limit));
    }
    choices.push_back(build_options);
    return choices;
  }
};

// For the log of a build with -cl-nv-verbose.
inline bool reports_spills(std::string_view log) {
  return log.find(" bytes spill stores") != log.npos &&
         log.find(" 0 bytes spill stores") == log.npos;
}

}  // namespace anygpu::opencl
