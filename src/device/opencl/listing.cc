#include "device/opencl/listing.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "device/driver_faults.h"
#include "device/kernel_limits.h"
#include "device/opencl/runtime.h"
#include "device/switches.h"

namespace anygpu {
namespace opencl {
namespace {

// Queries of extensions, which older headers lack.
constexpr cl_device_info kUuid = 0x106a;
constexpr cl_device_info kPciBusInfo = 0x410f;
constexpr cl_device_info kNvidiaBus = 0x4008, kNvidiaSlot = 0x4009, kNvidiaDomain = 0x400a;
constexpr cl_device_info kNvidiaMajor = 0x4000, kNvidiaMinor = 0x4001;
constexpr cl_device_info kIntelDeviceId = 0x4251;
constexpr cl_device_info kAmdTopology = 0x4037, kAmdBoardName = 0x4038;

struct PciAddress {
  cl_uint domain, bus, device, function;
};

struct AmdTopology {
  static constexpr cl_uint kPcie = 1;
  cl_uint type;
  cl_uchar unused[17], bus, device, function;
};

// Pointers and arguments share the parameter space, of which a device may have only 1 KiB.
constexpr int kParameterBytesPerBinding = sizeof(cl_ulong) + sizeof(cl_uint);
constexpr int kReservedParameterBytes = 16;  // The first group, and padding.
constexpr int kMaxBindings = 32;
constexpr size_t kMaxParameterBytes = 4096;
constexpr size_t kMaxGroupSize = 1024;

class Properties {
 public:
  explicit Properties(cl_device_id device)
      : device_(device), extensions_(split(words(CL_DEVICE_EXTENSIONS), ' ')) {}

  template <class T>
  T get(cl_device_info what) const {
    return query_value<T>(cl().clGetDeviceInfo, device_, what);
  }
  std::string words(cl_device_info what) const {
    return std::string(trim(query_text(cl().clGetDeviceInfo, device_, what)));
  }
  bool has(std::string_view extension) const {
    return std::find(extensions_.begin(), extensions_.end(), extension) != extensions_.end();
  }

 private:
  cl_device_id device_;
  std::vector<std::string> extensions_;
};

std::string uuid_of(const Properties& device) {
  using Uuid = std::array<cl_uchar, 16>;
  const Uuid bytes = device.has("cl_khr_device_uuid") ? device.get<Uuid>(kUuid) : Uuid{};
  if (bytes == Uuid{}) return {};
  std::string digits;
  for (const int byte : bytes) digits += text("{:02x}", byte);
  return digits;
}

std::string pci_address_of(const Properties& device) {
  PciAddress at{};
  if (device.has("cl_khr_pci_bus_info")) {
    at = device.get<PciAddress>(kPciBusInfo);
  } else if (device.has("cl_nv_device_attribute_query")) {
    const auto slot = device.get<cl_uint>(kNvidiaSlot);
    at = {device.get<cl_uint>(kNvidiaDomain), device.get<cl_uint>(kNvidiaBus), slot >> 3, slot & 7};
  } else if (device.has("cl_amd_device_attribute_query")) {
    const auto amd = device.get<AmdTopology>(kAmdTopology);
    if (amd.type == AmdTopology::kPcie) at = {0, amd.bus, amd.device, amd.function};
  }
  // That address belongs to the host bridge, so it means that the driver gave no answer.
  if (at.domain == 0 && at.bus == 0 && at.device == 0) return {};
  return text("{:04x}:{:02x}:{:02x}.{:x}", at.domain, at.bus, at.device, at.function);
}

std::string defect_of(const Properties& device, const DeviceInfo& info) {
  const std::string version = device.words(CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    return text("its driver offers {}, and 1.2 is needed", version);
  }
  if (device.get<cl_bool>(CL_DEVICE_AVAILABLE) == 0) return "its driver says it is not available";
  if (device.get<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) == 0) return "its driver has no compiler";
  if (device.get<cl_bool>(CL_DEVICE_ENDIAN_LITTLE) == 0) return "it is big-endian";
  if (device.words(CL_DEVICE_PROFILE) != "FULL_PROFILE" && !device.has("cles_khr_int64")) {
    return "it lacks 64-bit integers";
  }
  // The embedded profile makes both optional.
  constexpr cl_device_fp_config kNeeded = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
  if ((device.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & kNeeded) != kNeeded) {
    return "its floats lack NaN and infinity, or rounding to nearest";
  }
  const bool has_limits = info.max_group_size > 0 && info.max_shared_bytes > 0 &&
                          info.max_bindings > 0 && info.memory_bytes > 0 &&
                          info.max_allocation_bytes > 0;
  if (!has_limits) return "its driver does not report its limits";
  return shortfall_of(info);
}

void describe_processor(const Properties& device, std::string_view platform, DeviceInfo& info) {
  const int units = std::max<int>(1, device.get<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS));
  if ((device.get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0) {
    const auto width = device.get<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    info.kind = DeviceKind::kSoftware;
    info.architecture = Architecture::kCpu;
    info.compute_units = units;
    info.vector_lanes = std::clamp<int>(std::bit_floor(width), info.vector_lanes, ir::kMaxLanes);
    return;
  }
  info.features.converts_half = true;
  const bool shares_memory = device.get<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  info.kind = shares_memory ? DeviceKind::kIntegrated : DeviceKind::kDiscrete;
  std::string name = device.words(CL_DEVICE_NAME);
  if (device.has("cl_nv_device_attribute_query")) {
    name = text("sm_{}{}", device.get<cl_uint>(kNvidiaMajor), device.get<cl_uint>(kNvidiaMinor));
  }
  GpuClues clues{.vendor = device.get<cl_uint>(CL_DEVICE_VENDOR_ID), .name = name};
  if (device.has("cl_intel_device_attribute_query")) {
    clues.device_id = device.get<cl_uint>(kIntelDeviceId);
  }
  identify_gpu(with_opencl_units(clues, platform, units), info);
  info.subgroup_size = generation_of(info).subgroup_size;  // OpenCL 1.2 does not say.
}

void describe_limits(const Properties& device, DeviceInfo& info) {
  const auto axes = device.get<std::array<size_t, 8>>(CL_DEVICE_MAX_WORK_ITEM_SIZES);
  info.max_group_size = static_cast<int>(
      std::min({device.get<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE), axes[0], kMaxGroupSize}));
  info.max_shared_bytes = static_cast<int64_t>(device.get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE));
  const int parameter_bytes =
      static_cast<int>(
          std::min(device.get<size_t>(CL_DEVICE_MAX_PARAMETER_SIZE), kMaxParameterBytes)) -
      kReservedParameterBytes;
  info.max_bindings = std::min(kMaxBindings, parameter_bytes / 2 / kParameterBytesPerBinding);
  info.max_argument_words = (parameter_bytes - info.max_bindings * kParameterBytesPerBinding) /
                            static_cast<int>(sizeof(cl_uint));
  info.memory_bytes = device.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE);
  info.max_allocation_bytes = device.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  info.has_float64 = device.has("cl_khr_fp64");
}

// All the built-in functions that Dialect::kClangCpu calls.
constexpr const char* kFewDeclarations = R"(#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define PURE __attribute__((overloadable, const))
#define FUNCTIONS(T) PURE T sqrt(T), exp2(T), fabs(T), floor(T), ceil(T), trunc(T), rint(T);
#define WIDTHS(T) FUNCTIONS(T) FUNCTIONS(T##2) FUNCTIONS(T##4) FUNCTIONS(T##8) FUNCTIONS(T##16)
WIDTHS(float) WIDTHS(double)
PURE size_t get_group_id(uint), get_local_id(uint);
void __attribute__((overloadable, convergent)) barrier(cl_mem_fence_flags);
)";

// As far off as the specification allows.
constexpr const char* kSpoiledEstimates =
    "#define ESTIMATE(lanes, x) as_float##lanes(as_uint##lanes(x) & ~3u)\n";

void configure_compiler(const Properties& device, bool is_pocl, Target& target) {
  // Some drivers print their warnings to the host's terminal.
  target.build_options = "-cl-std=CL1.2 -w";
  target.has_nvidia_options = device.has("cl_nv_compiler_options");
  const auto floats = device.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG);
  if ((floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
    target.build_options += " -cl-fp32-correctly-rounded-divide-sqrt";
  } else {
    target.dialect = Dialect::kRefined;
  }
  if (target.switches.is_on("refine_division")) {
    target.dialect = Dialect::kRefined;
    target.prelude = kSpoiledEstimates;
    return;
  }
  if (!is_pocl || target.info.architecture != Architecture::kCpu) return;
  target.dialect = Dialect::kClangCpu;
  // PoCL 3.1 spends over a third of a small kernel's compile time on Clang's header of built-in
  // functions. Defining the header's include guard skips it.
  const bool needs_header = target.info.features.converts_half || !device.has("cl_khr_fp64");
  if (device.words(CL_DRIVER_VERSION).starts_with("3.1") && !needs_header) {
    target.build_options += " -D_OPENCL_H_";
    target.prelude = kFewDeclarations;
  }
}

Candidate describe(cl_platform_id platform, cl_device_id id, const TestSwitches& switches) {
  const Properties device(id);
  const auto platform_text = [&](cl_platform_info what) {
    return query_text(cl().clGetPlatformInfo, platform, what);
  };
  const std::string platform_name = platform_text(CL_PLATFORM_NAME);
  const bool is_pocl = platform_name == "Portable Computing Language";

  Target target{.platform = platform, .device = id, .switches = switches};
  DeviceInfo& info = target.info;
  info.api = Api::kOpenCl;
  info.name = device.words(CL_DEVICE_NAME);
  info.driver = text("{} {}", is_pocl ? "PoCL" : platform_name, device.words(CL_DRIVER_VERSION));
  // Oclgrind builds all programs in one LLVM context, and crashes if two threads use it.
  target.has_reentrant_compiler = platform_name != "Oclgrind";
  info.identity =
      text("OpenCL {} {} {}", info.name, info.driver, platform_text(CL_PLATFORM_VERSION));
  if (switches.is_on("refine_division")) info.identity += " refine_division=on";
  // AMD's own drivers name the chip, as in "gfx1030", where people know the card.
  if (device.has("cl_amd_device_attribute_query")) {
    const std::string board = device.words(kAmdBoardName);
    if (!board.empty()) info.name = text("{} ({})", board, info.name);
  }
  describe_processor(device, platform_name, info);
  describe_limits(device, info);
  apply_test_switches(switches, info);

  configure_compiler(device, is_pocl, target);
  target.tells_free_memory =
      faults::tells_free_memory(switches, device.has("cl_amd_device_attribute_query"));
  return {.info = info,
          .uuid = uuid_of(device),
          .pci_address = pci_address_of(device),
          .defect = defect_of(device, info),
          .open = [target] { return open_device(target); }};
}

// Calls clGetPlatformIDs or clGetDeviceIDs, which report an empty list as an error.
template <class Handle, class Query, class... Subject>
std::vector<Handle> enumerate(Query query, Subject... subject) {
  cl_uint count = 0;
  if (query(subject..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Handle> handles(count);
  if (query(subject..., count, handles.data(), nullptr) != CL_SUCCESS) return {};
  return handles;
}

std::vector<Candidate> find_candidates(const TestSwitches& switches) {
  follow_test_switches(switches);
  const auto platforms = enumerate<cl_platform_id>(cl().clGetPlatformIDs);
  if (platforms.empty()) fail(Code::kUnavailable, "no driver is installed");
  std::vector<Candidate> candidates;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id id :
         enumerate<cl_device_id>(cl().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      candidates.push_back(describe(platform, id, switches));
    }
  }
  if (candidates.empty()) fail(Code::kUnavailable, "the installed drivers find no device");
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const auto& a, const auto& b) { return a.info.kind < b.info.kind; });
  for (int index = 0; index < candidates.size(); ++index) candidates[index].index = index;
  return candidates;
}

}  // namespace
}  // namespace opencl

Listing list_opencl_devices(const TestSwitches& switches) {
  try {
    return {.candidates = opencl::find_candidates(switches)};
  } catch (const std::exception& error) {
    return {.remark = text("OpenCL: {}", error.what())};
  }
}

GpuClues with_opencl_units(GpuClues clues, std::string_view platform, int units) {
  (platform.starts_with("Intel") ? clues.execution_units : clues.compute_units) = units;
  clues.counts_pairs = platform.starts_with("AMD");
  return clues;
}

}  // namespace anygpu
