#include "device/vulkan/adapter.h"

#include <bit>
#include <cstdlib>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/os/environment.h"
#include "device/driver_faults.h"
#include "device/generations.h"
#include "device/kernel_limits.h"
#include "device/switches.h"
#include "device/vulkan/matrices.h"

namespace anygpu::vulkan {
namespace {

constexpr int kDozenDriver = 23;  // VK_DRIVER_ID_MESA_DOZEN, which older headers lack.

// With the overflow buffer, this fills the 32 push descriptors that drivers offer.
constexpr int kMostBindings = 31;
// Windows multiply the descriptors of a binding, but must leave this many bindings.
constexpr int kFewestWindowedBindings = 8;
constexpr int kMostWindows = 16;
// The index into a descriptor's array is a signed 32-bit integer, and elements may be bytes.
constexpr uint32_t kMostBindingBytes = uint32_t{1} << 31;
constexpr int kMostPushWords = 64;
constexpr int kArgumentWords = 256;

constexpr uint64_t kNullDeviceBytes = uint64_t{8} << 30;

// The switches that change the generated code or the info.
constexpr const char* kIdentitySwitches[] = {
    "addresses",       "binding_limit",    "narrow_storage", "push_words",   "float_controls",
    "refine_division", "push_descriptors", "matrices",       "matrix_parts", "split_fma"};

#define ANYGPU_TYPE(name) \
  { VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name }

// All that the driver says about a device. What it lacks the extension for stays zero.
struct Report {
  Report(const Functions& vk, VkPhysicalDevice device) {
    uint32_t count = 0;
    ANYGPU_VK(vk, vkEnumerateDeviceExtensionProperties, device, nullptr, &count, nullptr);
    std::vector<VkExtensionProperties> list(count);
    ANYGPU_VK(vk, vkEnumerateDeviceExtensionProperties, device, nullptr, &count, list.data());
    for (uint32_t i = 0; i < count; ++i) extensions.insert(list[i].extensionName);

    chain(properties, ids);
    chain(properties, subgroup);
    chain(properties, maintenance3);
    chain(features, storage16);
    const auto ask = [&](auto& head, auto& part, const char* extension) {
      if (extensions.contains(extension)) chain(head, part);
    };
    ask(properties, driver, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME);
    ask(properties, maintenance4, VK_KHR_MAINTENANCE_4_EXTENSION_NAME);
    ask(properties, floats, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
    ask(properties, push, VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME);
    ask(properties, pci, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
    ask(properties, subgroup_sizes, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    ask(properties, amd, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME);
    ask(properties, nvidia, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
    ask(features, storage8, VK_KHR_8BIT_STORAGE_EXTENSION_NAME);
    ask(features, float16, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME);
    ask(features, dots, valve::kExtension);
    ask(features, subgroup_control, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    ask(features, addresses, VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME);
    ask(features, statistics, VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    vk.vkGetPhysicalDeviceProperties2(device, &properties);
    vk.vkGetPhysicalDeviceFeatures2(device, &features);
  }

  std::set<std::string> extensions;
  VkPhysicalDeviceProperties2 properties ANYGPU_TYPE(PROPERTIES_2);
  VkPhysicalDeviceIDProperties ids ANYGPU_TYPE(ID_PROPERTIES);
  VkPhysicalDeviceSubgroupProperties subgroup ANYGPU_TYPE(SUBGROUP_PROPERTIES);
  VkPhysicalDeviceMaintenance3Properties maintenance3 ANYGPU_TYPE(MAINTENANCE_3_PROPERTIES);
  VkPhysicalDeviceMaintenance4Properties maintenance4 ANYGPU_TYPE(MAINTENANCE_4_PROPERTIES);
  VkPhysicalDeviceDriverProperties driver ANYGPU_TYPE(DRIVER_PROPERTIES);
  VkPhysicalDeviceFloatControlsProperties floats ANYGPU_TYPE(FLOAT_CONTROLS_PROPERTIES);
  VkPhysicalDevicePushDescriptorPropertiesKHR push ANYGPU_TYPE(PUSH_DESCRIPTOR_PROPERTIES_KHR);
  VkPhysicalDevicePCIBusInfoPropertiesEXT pci ANYGPU_TYPE(PCI_BUS_INFO_PROPERTIES_EXT);
  VkPhysicalDeviceSubgroupSizeControlProperties subgroup_sizes
      ANYGPU_TYPE(SUBGROUP_SIZE_CONTROL_PROPERTIES);
  VkPhysicalDeviceShaderCoreProperties2AMD amd ANYGPU_TYPE(SHADER_CORE_PROPERTIES_2_AMD);
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia ANYGPU_TYPE(SHADER_SM_BUILTINS_PROPERTIES_NV);
  VkPhysicalDeviceFeatures2 features ANYGPU_TYPE(FEATURES_2);
  VkPhysicalDevice8BitStorageFeatures storage8 ANYGPU_TYPE(8BIT_STORAGE_FEATURES);
  VkPhysicalDevice16BitStorageFeatures storage16 ANYGPU_TYPE(16BIT_STORAGE_FEATURES);
  VkPhysicalDeviceShaderFloat16Int8Features float16 ANYGPU_TYPE(SHADER_FLOAT16_INT8_FEATURES);
  valve::DotFeatures dots;
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroup_control
      ANYGPU_TYPE(SUBGROUP_SIZE_CONTROL_FEATURES);
  VkPhysicalDeviceBufferDeviceAddressFeatures addresses ANYGPU_TYPE(BUFFER_DEVICE_ADDRESS_FEATURES);
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics
      ANYGPU_TYPE(PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR);
};

// A limit, which a test switch may lower as far as `least`.
int64_t lowered(const Adapter& adapter, const char* name, int64_t limit, int64_t least) {
  return std::min(limit, std::max(adapter.switches.number(name, limit), least));
}

int capped(uint32_t limit, int most) { return static_cast<int>(std::min<int64_t>(limit, most)); }

std::string hexadecimal(std::span<const uint8_t> bytes) {
  std::string digits;
  for (const uint8_t byte : bytes) digits += text("{:02x}", byte);
  return digits;
}

DeviceKind kind_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return DeviceKind::kSoftware;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? DeviceKind::kDiscrete
                                                      : DeviceKind::kIntegrated;
}

void describe_processor(const Report& report, DeviceInfo& info) {
  if (info.kind == DeviceKind::kSoftware) {
    info.architecture = Architecture::kCpu;
    info.compute_units = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
    return;
  }
  const VkPhysicalDeviceProperties& device = report.properties.properties;
  // Neither Intel's drivers nor dzn tell.
  const uint32_t units = std::max(report.amd.activeComputeUnitCount, report.nvidia.shaderSMCount);
  const bool wave32 =
      report.subgroup_sizes.minSubgroupSize == 32 || report.subgroup.subgroupSize == 32;
  identify_gpu({.vendor = device.vendorID,
                .device_id = device.deviceID,
                .name = device.deviceName,
                .has_wave32 = wave32,
                .compute_units = static_cast<int>(units)},
               info);
}

void identify(const Report& report, Candidate& candidate) {
  const VkPhysicalDeviceProperties& device = report.properties.properties;
  DeviceInfo& info = candidate.info;
  info.driver = trim(text("{} {}", report.driver.driverName, report.driver.driverInfo));
  if (info.driver.empty()) info.driver = text("version {:#x}", device.driverVersion);
  info.identity =
      text("Vulkan {:x}:{:x} {} {} {:x} {}", device.vendorID, device.deviceID, info.name,
           info.driver, device.driverVersion, hexadecimal(device.pipelineCacheUUID));
  info.compiles_only = report.driver.driverID == VK_DRIVER_ID_MESA_RADV &&
                       find_variable("RADV_FORCE_FAMILY").has_value();
  describe_processor(report, info);
  info.subgroup_size = std::max(1, static_cast<int>(report.subgroup.subgroupSize));

  const std::string uuid = hexadecimal(report.ids.deviceUUID);
  if (uuid.find_first_not_of('0') != std::string::npos) candidate.uuid = uuid;
  if (report.extensions.contains(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME) && !info.compiles_only) {
    candidate.pci_address = text("{:04x}:{:02x}:{:02x}.{:x}", report.pci.pciDomain,
                                 report.pci.pciBus, report.pci.pciDevice, report.pci.pciFunction);
  }
}

void choose_features(const Report& report, Adapter& adapter) {
  const auto enable = [&](const char* extension, bool wanted) {
    if (!wanted || !report.extensions.contains(extension)) return false;
    adapter.extensions.push_back(extension);
    return true;
  };
  const TestSwitches& switches = adapter.switches;
  const bool float64 = report.features.features.shaderFloat64;
  adapter.candidate.info.has_float64 = float64;

  SpirvTarget& target = adapter.target;
  const bool narrow = !switches.is_off("narrow_storage");
  target.storage8 =
      enable(VK_KHR_8BIT_STORAGE_EXTENSION_NAME, narrow && report.storage8.storageBuffer8BitAccess);
  target.storage16 = narrow && report.storage16.storageBuffer16BitAccess;
  if (enable(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, !switches.is_off("float_controls"))) {
    target.preserves_float32 = report.floats.shaderSignedZeroInfNanPreserveFloat32;
    target.preserves_float64 = report.floats.shaderSignedZeroInfNanPreserveFloat64;
    // Some devices need one rounding mode for all widths.
    target.rounds_to_even = report.floats.shaderRoundingModeRTEFloat32 &&
                            (report.floats.shaderRoundingModeRTEFloat64 || !float64);
  }
  target.spoils_estimates = switches.is_on("refine_division");
  target.refines_floats = adapter.info().kind != DeviceKind::kSoftware || target.spoils_estimates;
  target.splits_fma = report.driver.driverID == kDozenDriver || switches.is_on("split_fma");

  // Dozen emulates addresses with descriptors, which leaves their limit in place.
  const bool real_addresses =
      report.addresses.bufferDeviceAddress && report.driver.driverID != kDozenDriver;
  adapter.has_addresses = enable(VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME,
                                 real_addresses && !switches.is_off("addresses"));
  target.cuts_loops_short =
      adapter.has_addresses && report.driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  target.misrounds_float64 = report.driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  adapter.has_budget =
      faults::tells_free_memory(switches, enable(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME, true));
  adapter.has_statistics = enable(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME,
                                  report.statistics.pipelineExecutableInfo);
  if (enable(VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME, !switches.is_off("push_descriptors"))) {
    adapter.max_push_descriptors = capped(report.push.maxPushDescriptors, kMostBindings + 1);
  }
}

// Hardware conversions are used where the driver promises IEEE 754's results.
void choose_float16(const Report& report, Adapter& adapter) {
  if (!report.float16.shaderFloat16) return;
  adapter.has_float16 = true;
  adapter.has_int8 = report.float16.shaderInt8;
  adapter.extensions.push_back(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME);
  const VkPhysicalDeviceFloatControlsProperties& floats = report.floats;
  SpirvTarget& target = adapter.target;
  // Some devices have one mode for subnormals of 16 and of 64 bits, and some one for all widths.
  const VkShaderFloatControlsIndependence independence = floats.denormBehaviorIndependence;
  target.couples_subnormals = independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
  const bool keeps_subnormals = floats.shaderDenormPreserveFloat16 &&
                                independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE &&
                                (!target.couples_subnormals || floats.shaderDenormPreserveFloat64);
  target.controls_float16 =
      keeps_subnormals && target.rounds_to_even && floats.shaderRoundingModeRTEFloat16 &&
      floats.shaderRoundingModeRTEFloat64 && floats.shaderSignedZeroInfNanPreserveFloat16;
  ir::Features& features = adapter.candidate.info.features;
  features.converts_half = target.controls_float16 || adapter.switches.is_on("half");
  features.has_dot2 = report.dots.shaderMixedFloatDotProductFloat16AccFloat32 &&
                      target.controls_float16 && !adapter.switches.is_off("dot2");
  if (features.has_dot2) adapter.extensions.push_back(valve::kExtension);
}

void choose_subgroups(const Report& report, Adapter& adapter) {
  // RDNA keeps a copy of a matrix's factors in every 16 lanes, so it gains nothing by 64. Intel
  // shares out a fixed number of registers among the lanes.
  const bool is_intel = adapter.info().architecture == Architecture::kIntel;
  const uint32_t best = is_intel ? generation_of(adapter.info()).subgroup_size : 32;
  constexpr uint32_t kLargestGroup = 256;
  const VkPhysicalDeviceSubgroupSizeControlProperties& sizes = report.subgroup_sizes;
  const uint32_t size = std::max(sizes.minSubgroupSize, std::min(best, sizes.maxSubgroupSize));
  const bool can_require = report.subgroup_control.subgroupSizeControl &&
                           report.subgroup_control.computeFullSubgroups &&
                           (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
                           uint64_t{size} * sizes.maxComputeWorkgroupSubgroups >= kLargestGroup;
  if (!can_require) return;
  adapter.required_subgroup_size = static_cast<int>(size);
  adapter.extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  const bool shuffles = (report.subgroup.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) &&
                        (report.subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT);
  if (shuffles && size > 1) adapter.candidate.info.features.subgroup_size = static_cast<int>(size);
}

void find_heap(Adapter& adapter) {
  VkPhysicalDeviceMemoryProperties2 memory ANYGPU_TYPE(MEMORY_PROPERTIES_2);
  adapter.instance->functions().vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  adapter.memory = memory.memoryProperties;
  DeviceInfo& info = adapter.candidate.info;
  for (uint32_t i = 0; i < adapter.memory.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = adapter.memory.memoryHeaps[i];
    if (!(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) || heap.size <= info.memory_bytes) continue;
    adapter.heap = i;
    info.memory_bytes = heap.size;
  }
  if (info.compiles_only) info.memory_bytes = kNullDeviceBytes;
}

void set_limits(const Report& report, Adapter& adapter) {
  const VkPhysicalDeviceLimits& limits = report.properties.properties.limits;
  DeviceInfo& info = adapter.candidate.info;
  info.max_group_size = static_cast<int>(
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  info.max_shared_bytes = limits.maxComputeSharedMemorySize;
  info.max_argument_words = kArgumentWords;
  adapter.target.push_words = static_cast<int>(
      lowered(adapter, "push_words", capped(limits.maxPushConstantsSize / 4, kMostPushWords), 1));
  adapter.max_groups = lowered(adapter, "max_groups", limits.maxComputeWorkGroupCount[0], 1);
  adapter.tick_nanoseconds = limits.timestampPeriod;
  adapter.max_allocations = limits.maxMemoryAllocationCount;
  const int descriptors =
      capped(std::min({limits.maxPerStageDescriptorStorageBuffers,
                       limits.maxDescriptorSetStorageBuffers, limits.maxPerStageResources - 1}),
             kMostBindings * kMostWindows);
  adapter.max_storage_descriptors =
      static_cast<int>(lowered(adapter, "max_descriptors", descriptors, 1));
  adapter.max_binding_bytes =
      lowered(adapter, "binding_limit", std::min(limits.maxStorageBufferRange, kMostBindingBytes),
              kRegionAlignment);
  adapter.target.window_bytes = std::bit_floor(adapter.max_binding_bytes);

  uint64_t largest = std::min(info.memory_bytes, report.maintenance3.maxMemoryAllocationSize);
  if (report.maintenance4.maxBufferSize > 0) {
    largest = std::min(largest, report.maintenance4.maxBufferSize);
  }
  adapter.max_buffer_bytes = largest / kRegionAlignment * kRegionAlignment;

  int windows = 1;
  uint64_t reach = adapter.max_buffer_bytes;
  if (!adapter.has_addresses && reach > adapter.max_binding_bytes) {
    const uint64_t window = adapter.target.window_bytes;
    const int affordable =
        std::clamp(adapter.max_storage_descriptors / kFewestWindowedBindings, 1, kMostWindows);
    windows = static_cast<int>(std::min<uint64_t>(affordable, (reach + window - 1) / window));
    reach = std::min(reach, windows * window);
  }
  info.max_allocation_bytes = reach;
  info.max_bindings = std::min(kMostBindings, adapter.max_storage_descriptors);
  info.max_fused_bindings = adapter.max_storage_descriptors / windows;
}

// Prefers a family without graphics, whose work does not hold up the desktop.
bool find_queue_family(Adapter& adapter) {
  const Functions& vk = adapter.instance->functions();
  uint32_t count = 0;
  vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  for (const VkQueueFlags unwanted : {VkQueueFlags{VK_QUEUE_GRAPHICS_BIT}, VkQueueFlags{0}}) {
    for (uint32_t family = 0; family < count; ++family) {
      const VkQueueFlags flags = families[family].queueFlags;
      if (!(flags & VK_QUEUE_COMPUTE_BIT) || (flags & unwanted)) continue;
      adapter.queue_family = family;
      adapter.timestamp_bits = families[family].timestampValidBits;
      return true;
    }
  }
  return false;
}

}  // namespace

Adapter describe_adapter(std::shared_ptr<Instance> instance, VkPhysicalDevice handle,
                         const TestSwitches& switches) {
  Adapter adapter{.instance = std::move(instance), .handle = handle, .switches = switches};
  Candidate& candidate = adapter.candidate;
  const Functions& vk = adapter.instance->functions();
  VkPhysicalDeviceProperties basics;
  vk.vkGetPhysicalDeviceProperties(handle, &basics);
  candidate.info.name = basics.deviceName;
  candidate.info.api = Api::kVulkan;
  candidate.info.kind = kind_of(basics.deviceType);
  if (basics.apiVersion < VK_API_VERSION_1_1) {
    candidate.defect = "its driver is older than Vulkan 1.1";
    return adapter;
  }

  std::optional<Report> answers;
  try {
    answers.emplace(vk, handle);
  } catch (const Error& error) {
    candidate.defect = error.what();
    return adapter;
  }
  const Report& report = *answers;
  identify(report, candidate);
  choose_features(report, adapter);
  choose_float16(report, adapter);
  choose_subgroups(report, adapter);
  choose_matrices(report.extensions, report.driver.driverID, adapter);
  find_heap(adapter);
  set_limits(report, adapter);
  if (!find_queue_family(adapter)) candidate.defect = "it has no compute queue";
  if (!report.features.features.shaderInt64 || switches.is_off("int64")) {
    candidate.defect = "it lacks 64-bit integers (shaderInt64)";
  }
  for (const char* name : kIdentitySwitches) {
    const std::string value = switches.get(name);
    if (!value.empty()) candidate.info.identity += text(" {}={}", name, value);
  }
  apply_test_switches(switches, candidate.info);
  if (candidate.defect.empty()) candidate.defect = shortfall_of(candidate.info);
  return adapter;
}

}  // namespace anygpu::vulkan
