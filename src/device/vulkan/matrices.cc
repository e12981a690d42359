#include "device/vulkan/matrices.h"

#include "device/generations.h"

namespace anygpu::vulkan {
namespace {

constexpr const char* kExtensions[] = {khr::kExtension, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME};
constexpr int kSize = 16;
// Most GPUs have the first, Intel's Xe2 the second, NVIDIA also the third, and lavapipe the last.
constexpr MatrixPart kParts[] = {{16, 16, 16}, {8, 16, 16}, {16, 8, 16}, {8, 8, 8}};
// Those of NVIDIA, AMD and Intel.
constexpr MatrixPart kInt8Parts[] = {{16, 16, 32}, {16, 16, 16}, {8, 16, 32}};

template <class Part>
Part query(const Adapter& adapter, Part part) {
  VkPhysicalDeviceProperties2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &part};
  adapter.instance->functions().vkGetPhysicalDeviceProperties2(adapter.handle, &head);
  return part;
}

// Some drivers imitate the extension on hardware that has no matrix units.
bool pays(const std::set<std::string>& extensions, VkDriverId driver, const Adapter& adapter) {
  const DeviceInfo& info = adapter.info();
  if (info.architecture == Architecture::kNvidia) return info.name.find("GTX") == std::string::npos;
  // Arc's A series has matrix units too, but they are slower than its plain arithmetic.
  if (info.architecture == Architecture::kIntel)
    return generation_of(info).name == std::string_view("Xe2");
  if (info.architecture != Architecture::kRdna) return false;
  if (driver == VK_DRIVER_ID_MESA_RADV) return true;  // It offers them from RDNA3 on.
  // These dot products came with RDNA3 as well.
  return extensions.contains(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) &&
         query<VkPhysicalDeviceShaderIntegerDotProductProperties>(
             adapter, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES})
             .integerDotProduct4x8BitPackedMixedSignednessAccelerated;
}

bool has_features(const Adapter& adapter, bool with_bfloat16) {
  VkPhysicalDeviceFeatures2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  MatrixFeatures features;
  features.chain_to(head, with_bfloat16);
  adapter.instance->functions().vkGetPhysicalDeviceFeatures2(adapter.handle, &head);
  for (const VkBool32* feature : features.needed(with_bfloat16)) {
    if (!*feature) return false;
  }
  return query(adapter, khr::MatrixStages{}).cooperativeMatrixSupportedStages &
         VK_SHADER_STAGE_COMPUTE_BIT;
}

bool lists(const Adapter& adapter, const MatrixPart& part, khr::Component factor) {
  const auto list = adapter.instance->functions().vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR;
  uint32_t count = 0;
  if (list == nullptr || list(adapter.handle, &count, nullptr) != VK_SUCCESS) return false;
  std::vector<khr::MatrixProperties> shapes(count);
  if (list(adapter.handle, &count, shapes.data()) != VK_SUCCESS) return false;
  const auto sum =
      factor == khr::Component::kInt8 ? khr::Component::kInt32 : khr::Component::kFloat32;
  return std::ranges::any_of(shapes, [&](const khr::MatrixProperties& shape) {
    const bool sizes =
        shape.MSize == part.rows && shape.NSize == part.columns && shape.KSize == part.depth;
    const bool factors = shape.AType == factor && shape.BType == factor;
    const bool sums =
        shape.CType == sum && shape.ResultType == shape.CType && !shape.saturatingAccumulation;
    return sizes && factors && sums && shape.scope == khr::kSubgroupScope;
  });
}

const MatrixPart* choose_part(const Adapter& adapter) {
  for (const MatrixPart& part : std::span(kParts).subspan(adapter.switches.is_on("matrix_parts"))) {
    if (lists(adapter, part, khr::Component::kFloat16)) return &part;
  }
  return nullptr;
}

}  // namespace

void MatrixFeatures::chain_to(VkPhysicalDeviceFeatures2& head, bool with_bfloat16) {
  chain(head, matrices);
  chain(head, memory_model);
  if (with_bfloat16) chain(head, bfloat16);
}

// Once the memory model is enabled, the atomics of every kernel need its device scope.
std::vector<VkBool32*> MatrixFeatures::needed(bool with_bfloat16) {
  std::vector members{&matrices.cooperativeMatrix, &memory_model.vulkanMemoryModel,
                      &memory_model.vulkanMemoryModelDeviceScope};
  if (with_bfloat16) {
    members.push_back(&bfloat16.shaderBFloat16Type);
    members.push_back(&bfloat16.shaderBFloat16CooperativeMatrix);
  }
  return members;
}

void choose_matrices(const std::set<std::string>& extensions, VkDriverId driver, Adapter& adapter) {
  if (adapter.switches.is_off("matrices")) return;
  if (!adapter.has_float16 || adapter.required_subgroup_size == 0) return;
  for (const char* extension : kExtensions) {
    if (!extensions.contains(extension)) return;
  }
  if (!adapter.switches.is_on("matrices") && !pays(extensions, driver, adapter)) return;
  if (!has_features(adapter, false)) return;
  const MatrixPart* part = choose_part(adapter);
  if (part == nullptr) return;
  adapter.target.matrix_part = *part;
  // A subgroup that is narrower than a matrix would run out of registers.
  const bool is_small = adapter.required_subgroup_size < kSize && part->depth < kSize;
  const int size = is_small && !adapter.switches.is_on("matrix_parts") ? part->depth : kSize;
  const bool takes_bfloat16 = extensions.contains(khr::kBfloatExtension) &&
                              has_features(adapter, true) &&
                              lists(adapter, *part, khr::Component::kBfloat16);
  adapter.candidate.info.matrices = {size, adapter.required_subgroup_size, takes_bfloat16};
  for (const MatrixPart& bytes : kInt8Parts) {
    if (!adapter.has_int8 || size != kSize || !lists(adapter, bytes, khr::Component::kInt8))
      continue;
    adapter.target.int8_matrix_part = bytes;
    adapter.candidate.info.matrices.takes_int8 = true;
    break;
  }
  for (const char* extension : kExtensions) adapter.extensions.push_back(extension);
  if (takes_bfloat16) adapter.extensions.push_back(khr::kBfloatExtension);
}

}  // namespace anygpu::vulkan
