// Gives the kernels of the workloads to a compiler, for scripts/test-drivers.
//
//   model_kernels vulkan WORKLOADS          compiles them with the first Vulkan device
//   model_kernels dzn WORKLOADS FOLDER      writes the SPIR-V that dzn gets
//   model_kernels opencl WORKLOADS FOLDER   writes the OpenCL C
//
// WORKLOADS is ops, tiles, models or paths. Where no driver does, ANYGPU_TEST=chip=... names the
// GPU. After each kernel, and whatever the driver prints about it, comes "@kernel" and a line of
// JSON.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "device/generations.h"
#include "device/opencl/emitter.h"
#include "device/vulkan/spirv.h"
#include "drivers/workloads.h"
#include "support/devices.h"
#include "support/listening_device.h"

namespace anygpu::testing {
namespace {

using Json = nlohmann::json;

std::string spirv_for_dzn(const ir::Program& program) {
  const vulkan::SpirvTarget target{.storage16 = true, .refines_floats = true, .splits_fma = true};
  const std::vector<uint32_t> code =
      vulkan::emit_spirv(program, target, vulkan::Addressing::plain(program));
  return {reinterpret_cast<const char*>(code.data()), code.size() * sizeof(uint32_t)};
}

std::vector<Workload> workloads_named(const std::string& name, const DeviceInfo& device) {
  if (name == "ops") return single_ops();
  if (name == "tiles") return every_tile_size(device);
  if (name == "paths") return fast_paths(device);
  require(name == "models", "there are no workloads \"{}\"", name);
  return training_steps();
}

void run(const std::vector<std::string>& words) {
  const bool compiles = words.size() == 2 && words[0] == "vulkan";
  const bool writes = words.size() == 3 && (words[0] == "dzn" || words[0] == "opencl");
  require(compiles || writes,
          "usage: model_kernels vulkan|dzn|opencl ops|tiles|models|paths [FOLDER]");
  require(settings().test.problem().empty(), "{}", settings().test.problem());
  const std::string chip = settings().test.get("chip");
  const std::unique_ptr<Device> driver =
      compiles ? open_device("vulkan", chip.empty() ? "" : "chip=" + chip) : nullptr;
  DeviceInfo info = compiles ? driver->info() : imagined_gpu(settings().test);
  if (words[0] == "opencl") info.features.converts_half = true;

  std::string workload_name;
  int count = 0;
  const auto listen = [&](const ir::Program& program) {
    Json kernel{{"workload", workload_name},
                {"name", program.name},
                {"threads", program.group_size},
                {"shared_bytes", program.shared_bytes()},
                {"has_matrices", program.matrices.exists()},
                {"has_dot2", program.uses(ir::Op::kDot2)},
                {"generation", info.generation != nullptr ? info.generation->name : "unknown"},
                {"compute_units", info.compute_units},
                {"driver", info.driver}};
    if (compiles) {
      for (const auto& [name, value] : driver->compile(program, {})->statistics()) {
        kernel["statistics"][name] = value;
      }
    } else {
      const bool is_spirv = words[0] == "dzn";
      const std::string path = text("{}/{}_{}_{}.{}", words[2], words[1], count++, program.name,
                                    is_spirv ? "spv" : "cl");
      std::ofstream file(path, std::ios::binary);
      file << (is_spirv ? spirv_for_dzn(program)
                        : opencl::emit_source(program, opencl::Dialect::kStandard));
      require(file.flush().good(), "cannot write {}", path);
      kernel["file"] = path;
      kernel["register_limits"] = opencl::register_limits(program, info);
    }
    std::cout << "\n@kernel " << kernel << '\n' << std::flush;
  };

  Engine engine(std::make_unique<ListeningDevice>(info, listen), settings());
  for (const Workload& workload : workloads_named(words[1], info)) {
    workload_name = workload.name;
    workload.run(engine);
  }
}

}  // namespace
}  // namespace anygpu::testing

int main(int count, char** words) {
  try {
    anygpu::testing::run({words + 1, words + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "model_kernels: " << error.what() << '\n';
    return 1;
  }
}
