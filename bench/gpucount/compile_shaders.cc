// compile_shaders FILE.spv...: makes a pipeline of each on the first Vulkan device, and prints the
// CPU time that the driver took. Meant for RADV's null device.
#include <vulkan/vulkan_core.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <utility>

#include "spirv_walk.h"

#define CHECK(call) \
  if ((call) < 0) std::fprintf(stderr, "%s failed\n", #call), std::exit(1)

int main(int count, char** arguments) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo instance_info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &application};
  VkInstance instance;
  CHECK(vkCreateInstance(&instance_info, nullptr, &instance));
  uint32_t one = 1;
  VkPhysicalDevice card;
  CHECK(vkEnumeratePhysicalDevices(instance, &one, &card));
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo device_info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue};
  VkDevice device;
  CHECK(vkCreateDevice(card, &device_info, nullptr, &device));

  for (int file = 1; file < count; ++file) {
    std::vector<uint32_t> code(std::filesystem::file_size(arguments[file]) / 4);
    std::ifstream(arguments[file]).read(reinterpret_cast<char*>(code.data()), code.size() * 4);
    const Shader shader(code);
    std::vector<VkDescriptorSetLayoutBinding> bindings;
    for (const auto& [number, is_uniform] : shader.is_uniform_buffer) {
      bindings.push_back(
          {number,
           is_uniform ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
           VK_SHADER_STAGE_COMPUTE_BIT});
    }
    const VkDescriptorSetLayoutCreateInfo set_info{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = uint32_t(bindings.size()),
        .pBindings = bindings.data()};
    VkDescriptorSetLayout set;
    CHECK(vkCreateDescriptorSetLayout(device, &set_info, nullptr, &set));
    const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0, 256};
    const VkPipelineLayoutCreateInfo layout_info{
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &set, 1, &pushed};
    const VkShaderModuleCreateInfo module_info{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr,
                                               0, code.size() * 4, code.data()};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo narrow{
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, 32};
    VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = shader.uses_matrices || shader.uses_subgroups ? &narrow : nullptr,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"}};
    CHECK(vkCreatePipelineLayout(device, &layout_info, nullptr, &info.layout));
    const std::clock_t start = std::clock();
    CHECK(vkCreateShaderModule(device, &module_info, nullptr, &info.stage.module));
    VkPipeline pipeline;
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
    std::printf("%s %s %.2f\n", arguments[file], shader.name.c_str(),
                1e3 * (std::clock() - start) / CLOCKS_PER_SEC);
  }
}
