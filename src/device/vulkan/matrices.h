// Whether a device has cooperative matrices worth using, and the features that they need.
#pragma once

#include <set>

#include "device/vulkan/adapter.h"

namespace anygpu::vulkan {

// Sets DeviceInfo::matrices and adds their extensions, if the device has all that they need, and
// either they pay there or the switch `matrices` is on. The rest of the adapter must be known.
void choose_matrices(const std::set<std::string>& extensions, VkDriverId driver, Adapter& adapter);

// For the chain of a query, or of a new device. The parts point to each other.
struct MatrixFeatures {
  void chain_to(VkPhysicalDeviceFeatures2& head, bool with_bfloat16);
  // The members that kernels with matrices need, and those that need bfloat16 ones too.
  std::vector<VkBool32*> needed(bool with_bfloat16);

  khr::MatrixFeatures matrices;
  khr::BfloatFeatures bfloat16;
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
};

}  // namespace anygpu::vulkan
