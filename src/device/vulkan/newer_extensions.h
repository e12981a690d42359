// What we use of the extensions for cooperative matrices, bfloat16 and float16 dot products. The
// headers of older distributions lack them, and anygpu must offer the same whichever built it.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>

namespace anygpu::vulkan {
namespace khr {

constexpr const char* kExtension = "VK_KHR_cooperative_matrix";

// Structure types are kept as plain numbers, since an older VkStructureType need not hold them.
// VkPhysicalDeviceCooperativeMatrixFeaturesKHR
struct MatrixFeatures {
  uint32_t sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE;
  VkBool32 cooperativeMatrixRobustBufferAccess = VK_FALSE;
};

// VkPhysicalDeviceCooperativeMatrixPropertiesKHR
struct MatrixStages {
  uint32_t sType = 1000506002;
  void* pNext = nullptr;
  VkShaderStageFlags cooperativeMatrixSupportedStages = 0;
};

constexpr const char* kBfloatExtension = "VK_KHR_shader_bfloat16";

// VkPhysicalDeviceShaderBfloat16FeaturesKHR
struct BfloatFeatures {
  uint32_t sType = 1000141000;
  void* pNext = nullptr;
  VkBool32 shaderBFloat16Type = VK_FALSE;
  VkBool32 shaderBFloat16DotProduct = VK_FALSE;
  VkBool32 shaderBFloat16CooperativeMatrix = VK_FALSE;
};

enum class Component : uint32_t {
  kFloat16 = 0,
  kFloat32 = 1,
  kInt8 = 3,
  kInt32 = 5,
  kBfloat16 = 1000141000
};
constexpr uint32_t kSubgroupScope = 3;

// VkCooperativeMatrixPropertiesKHR
struct MatrixProperties {
  uint32_t sType = 1000506001;
  void* pNext = nullptr;
  uint32_t MSize = 0, NSize = 0, KSize = 0;
  Component AType{}, BType{}, CType{}, ResultType{};
  VkBool32 saturatingAccumulation = VK_FALSE;
  uint32_t scope = 0;
};

constexpr const char* kSpirvExtension = "SPV_KHR_cooperative_matrix";
constexpr uint32_t kCapability = 6022;
constexpr const char* kSpirvBfloatExtension = "SPV_KHR_bfloat16";
constexpr uint32_t kBfloatTypeCapability = 5116, kBfloatMatrixCapability = 5118,
                   kBfloatEncoding = 0;
enum class Opcode : uint32_t { kType = 4456, kLoad = 4457, kStore = 4458, kMulAdd = 4459 };
// The operands of a product whose factors, sums and result are all signed.
constexpr uint32_t kAllSigned = 0xf;
enum class Use : uint32_t { kLeft = 0, kRight = 1, kSums = 2 };
enum class Layout : uint32_t { kRowMajor = 0, kColumnMajor = 1 };

}  // namespace khr

namespace valve {

constexpr const char* kExtension = "VK_VALVE_shader_mixed_float_dot_product";

// VkPhysicalDeviceShaderMixedFloatDotProductFeaturesVALVE
struct DotFeatures {
  uint32_t sType = 1000673000;
  void* pNext = nullptr;
  VkBool32 shaderMixedFloatDotProductFloat16AccFloat32 = VK_FALSE;
  VkBool32 shaderMixedFloatDotProductFloat16AccFloat16 = VK_FALSE;
  VkBool32 shaderMixedFloatDotProductBFloat16Acc = VK_FALSE;
  VkBool32 shaderMixedFloatDotProductFloat8AccFloat32 = VK_FALSE;
};

constexpr const char* kSpirvExtension = "SPV_VALVE_mixed_float_dot_product";
constexpr uint32_t kCapability = 6912, kDot2Opcode = 6916;

}  // namespace valve

// Hides the declaration of newer headers.
using PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR =
    VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, khr::MatrixProperties*);

}  // namespace anygpu::vulkan
