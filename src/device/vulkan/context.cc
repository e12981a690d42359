#include "device/vulkan/context.h"

#include "device/vulkan/matrices.h"

namespace anygpu::vulkan {

Context::Context(Adapter description)
    : adapter(std::move(description)), vk(adapter.instance->functions()) {
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  features.features.shaderInt64 = VK_TRUE;
  features.features.shaderFloat64 = adapter.info().has_float64;
  VkPhysicalDevice8BitStorageFeatures storage8{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES,
      .storageBuffer8BitAccess = VK_TRUE};
  VkPhysicalDevice16BitStorageFeatures storage16{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
      .storageBuffer16BitAccess = VK_TRUE};
  VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
      .bufferDeviceAddress = VK_TRUE};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
      .pipelineExecutableInfo = VK_TRUE};
  if (adapter.target.storage8) chain(features, storage8);
  if (adapter.target.storage16) chain(features, storage16);
  if (adapter.has_addresses) chain(features, addresses);
  if (adapter.has_statistics) chain(features, statistics);
  VkPhysicalDeviceShaderFloat16Int8Features float16{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
      .shaderFloat16 = VK_TRUE,
      .shaderInt8 = adapter.has_int8};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
      .subgroupSizeControl = VK_TRUE,
      .computeFullSubgroups = VK_TRUE};
  valve::DotFeatures dots{.shaderMixedFloatDotProductFloat16AccFloat32 = VK_TRUE};
  if (adapter.info().features.has_dot2) chain(features, dots);
  if (adapter.has_float16) chain(features, float16);
  if (adapter.required_subgroup_size > 0) chain(features, subgroups);
  const ir::MatrixShape& shape = adapter.info().matrices;
  MatrixFeatures matrices;
  for (VkBool32* feature : matrices.needed(shape.takes_bfloat16)) *feature = VK_TRUE;
  if (shape.exists()) matrices.chain_to(features, shape.takes_bfloat16);

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(adapter.extensions.size()),
      .ppEnabledExtensionNames = adapter.extensions.data()};
  VkDevice handle = VK_NULL_HANDLE;
  ANYGPU_VK(vk, vkCreateDevice, adapter.handle, &info, nullptr, &handle);
  vk.load(handle);
  device = {handle, [this](VkDevice owned) { vk.vkDestroyDevice(owned, nullptr); }};
}

Context::~Context() {
  if (last_fence_ == VK_NULL_HANDLE) return;
  if (vk.vkWaitForFences(device, 1, &last_fence_, VK_TRUE, 0) != VK_TIMEOUT) {
    for (const auto& destroy : held_) destroy();
    return;
  }
  device.release();
  adapter.instance->keep_for_ever();
}

void Context::hold_objects_until(VkFence fence) {
  const std::scoped_lock lock(mutex_);
  last_fence_ = fence;
}

void Context::dispose(std::function<void()> destroy) const {
  const std::scoped_lock lock(mutex_);
  if (last_fence_ == VK_NULL_HANDLE) return destroy();
  held_.push_back(std::move(destroy));
}

}  // namespace anygpu::vulkan
