// What one physical device offers, after the test switches have taken their share away.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/discovery.h"
#include "device/vulkan/api.h"
#include "device/vulkan/spirv.h"

namespace anygpu::vulkan {

struct Adapter {
  std::shared_ptr<Instance> instance;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  TestSwitches switches;
  // All but `index` and `open`.
  Candidate candidate;
  SpirvTarget target;

  // To enable. They cover the flags below and those of the target.
  std::vector<const char*> extensions;
  bool has_addresses = false;
  bool has_budget = false;
  bool has_statistics = false;
  bool has_float16 = false;
  bool has_int8 = false;
  // What a kernel can ask its subgroups to be, all of them full. Zero if it cannot.
  int required_subgroup_size = 0;
  // Zero without push descriptors.
  int max_push_descriptors = 0;
  int max_storage_descriptors = 0;
  uint64_t max_binding_bytes = 0;
  uint64_t max_buffer_bytes = 0;
  uint32_t max_allocations = 0;
  int64_t max_groups = 0;

  uint32_t queue_family = 0;
  // Zero if that family has no timestamps.
  uint32_t timestamp_bits = 0;
  float tick_nanoseconds = 0;
  VkPhysicalDeviceMemoryProperties memory{};
  // The largest device-local heap, where tensors live.
  uint32_t heap = 0;

  const DeviceInfo& info() const { return candidate.info; }
};

Adapter describe_adapter(std::shared_ptr<Instance> instance, VkPhysicalDevice handle,
                         const TestSwitches& switches);

}  // namespace anygpu::vulkan
