// What the null driver's card says of itself.
//
//   NULL_GPU="vendor compute_units gibibytes has_matrices has_dot2 name"
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

struct Card {
  Card() {
    const char* text = std::getenv("NULL_GPU");
    std::istringstream in(text ? text : "4098 32 8 0 0 Null GPU");
    in >> vendor >> units >> bytes >> has_matrices >> has_dot2 >> std::ws;
    std::getline(in, name);
    bytes <<= 30;
  }
  bool is_amd() const { return vendor == 0x1002; }
  uint32_t vendor = 0, units = 0;
  uint64_t bytes = 0;
  bool has_matrices = false, has_dot2 = false;
  std::string name;
};

inline const Card card;

template <class T, class Handle>
T& as(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class T>
VkResult enumerate(const std::vector<T>& all, uint32_t* count, T* out) {
  *count = out ? std::min<uint32_t>(*count, all.size()) : all.size();
  if (out) std::copy_n(all.begin(), *count, out);
  return VK_SUCCESS;
}

constexpr int kMatrixFeatures = 1000506000, kMatrixStages = 1000506002, kDotFeatures = 1000673000;

inline VkResult list_extensions(VkPhysicalDevice, const char*, uint32_t* count,
                                VkExtensionProperties* out) {
  std::vector<VkExtensionProperties> all = {
      {"VK_KHR_driver_properties"},     {"VK_KHR_maintenance4"},
      {"VK_KHR_shader_float_controls"}, {"VK_KHR_push_descriptor"},
      {"VK_EXT_subgroup_size_control"}, {"VK_KHR_8bit_storage"},
      {"VK_KHR_buffer_device_address"}, {"VK_EXT_memory_budget"},
      {"VK_KHR_shader_float16_int8"},   {"VK_KHR_vulkan_memory_model"}};
  if (card.is_amd()) all.push_back({"VK_AMD_shader_core_properties2"});
  if (!card.is_amd()) all.push_back({"VK_NV_shader_sm_builtins"});
  if (card.has_matrices) all.push_back({"VK_KHR_cooperative_matrix"});
  if (card.has_dot2) all.push_back({"VK_VALVE_shader_mixed_float_dot_product"});
  return enumerate(all, count, out);
}

inline void properties(VkPhysicalDevice, VkPhysicalDeviceProperties* out) {
  *out = {.apiVersion = VK_API_VERSION_1_3,
          .driverVersion = 1,
          .vendorID = card.vendor,
          .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};
  std::snprintf(out->deviceName, sizeof(out->deviceName), "%s", card.name.c_str());
  VkPhysicalDeviceLimits& limits = out->limits;
  limits.maxStorageBufferRange = limits.maxMemoryAllocationCount = UINT32_MAX;
  limits.maxUniformBufferRange = 65536;
  limits.maxPushConstantsSize = 256;
  limits.maxPerStageDescriptorStorageBuffers = limits.maxDescriptorSetStorageBuffers = 1 << 20;
  limits.maxPerStageResources = 1 << 20;
  limits.maxComputeSharedMemorySize = card.is_amd() ? 65536 : 49152;
  limits.maxComputeWorkGroupInvocations = 1024;
  std::fill_n(limits.maxComputeWorkGroupSize, 3, 1024);
  std::fill_n(limits.maxComputeWorkGroupCount, 3, 65535);
  limits.maxComputeWorkGroupCount[0] = INT32_MAX;
  limits.minStorageBufferOffsetAlignment = limits.minUniformBufferOffsetAlignment = 16;
  limits.nonCoherentAtomSize = 64;
  limits.timestampPeriod = 1;
}

#define FOR_CHAIN(head) \
  for (auto* link = static_cast<VkBaseOutStructure*>((head)->pNext); link; link = link->pNext)
#define IF_LINK(Type, TAG)                                       \
  if (auto* p = reinterpret_cast<VkPhysicalDevice##Type*>(link); \
      link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TAG)

inline void properties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2* out) {
  properties(device, &out->properties);
  const uint32_t widest = card.is_amd() ? 64 : 32;
  FOR_CHAIN(out) {
    IF_LINK(SubgroupProperties, SUBGROUP_PROPERTIES) {
      p->subgroupSize = widest;
      p->supportedStages = VK_SHADER_STAGE_COMPUTE_BIT;
      p->supportedOperations = 0xff;
    }
    IF_LINK(Maintenance3Properties, MAINTENANCE_3_PROPERTIES)
    p->maxMemoryAllocationSize = 0xfffffffc;
    IF_LINK(Maintenance4Properties, MAINTENANCE_4_PROPERTIES) p->maxBufferSize = 0xfffffffc;
    IF_LINK(DriverProperties, DRIVER_PROPERTIES) {
      p->driverID = card.is_amd() ? VK_DRIVER_ID_MESA_RADV : VK_DRIVER_ID_NVIDIA_PROPRIETARY;
      std::strcpy(p->driverName, "null_gpu");
    }
    IF_LINK(FloatControlsProperties, FLOAT_CONTROLS_PROPERTIES) {
      std::fill(&p->shaderSignedZeroInfNanPreserveFloat16, &p->shaderRoundingModeRTZFloat16,
                VK_TRUE);
    }
    IF_LINK(PushDescriptorPropertiesKHR, PUSH_DESCRIPTOR_PROPERTIES_KHR) p->maxPushDescriptors = 32;
    IF_LINK(SubgroupSizeControlProperties, SUBGROUP_SIZE_CONTROL_PROPERTIES) {
      *p = {p->sType, p->pNext, 32, widest, 1024, VK_SHADER_STAGE_COMPUTE_BIT};
    }
    IF_LINK(ShaderCoreProperties2AMD, SHADER_CORE_PROPERTIES_2_AMD)
    p->activeComputeUnitCount = card.units;
    IF_LINK(ShaderSMBuiltinsPropertiesNV, SHADER_SM_BUILTINS_PROPERTIES_NV)
    p->shaderSMCount = card.units;
    if (as<int>(&link->sType) == kMatrixStages)
      as<uint32_t>(link + 1) = VK_SHADER_STAGE_COMPUTE_BIT;
  }
}

inline void features(VkPhysicalDevice, VkPhysicalDeviceFeatures* out) {
  std::fill_n(reinterpret_cast<VkBool32*>(out), sizeof(*out) / sizeof(VkBool32), VK_TRUE);
}

inline void features2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* out) {
  features(device, &out->features);
  FOR_CHAIN(out) {
    const auto grant = [&](int count) { std::fill_n(&as<VkBool32>(link + 1), count, VK_TRUE); };
    switch (as<int>(&link->sType)) {
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES:
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES:
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES:
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES:
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES:
        grant(2);
        break;
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES:
      case kDotFeatures:
      case kMatrixFeatures:
        grant(1);
    }
  }
}

struct MatrixShape {
  uint32_t type;
  void* next;
  uint32_t m, n, k, a, b, c, result, saturates, scope;
};

inline VkResult matrix_shapes(VkPhysicalDevice, uint32_t* count, MatrixShape* out) {
  *count = card.has_matrices;
  // float16 factors and float32 sums, in a subgroup.
  if (out && *count) *out = {out->type, out->next, 16, 16, 16, 0, 0, 1, 1, 0, 3};
  return VK_SUCCESS;
}

inline void memory_properties(VkPhysicalDevice, VkPhysicalDeviceMemoryProperties* out) {
  constexpr uint32_t kHost =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  *out = {3,
          {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
           {kHost, 1},
           {kHost | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1}},
          2,
          {{card.bytes, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {card.bytes, 0}}};
}

inline void queue_families(VkPhysicalDevice, uint32_t* count, VkQueueFamilyProperties* out) {
  enumerate<VkQueueFamilyProperties>({{VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 4, 64}}, count,
                                     out);
}
