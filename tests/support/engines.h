// Opens engines for tests, and moves plain vectors in and out of them.
#pragma once

#include "engine/engine.h"
#include "engine/tensor.h"
#include "support/devices.h"

namespace anygpu::testing {

// `name` and `switches` are as for open_device(). The kernels are a GPU's, unless `switches` names
// another architecture. Vulkan always runs under the validation layers.
inline std::unique_ptr<Engine> open_engine(const std::string& name, std::string switches = "",
                                           Settings engine_settings = settings()) {
  // A mistake in ANYGPU_TEST could switch off what is taken from it below.
  require(settings().test.problem().empty(), "{}", settings().test.problem());
  switches = (name == "vulkan" ? "architecture=rdna,half=on," : "architecture=rdna,") + switches;
  // The validation layer has leaks and races of its own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  if (name == "vulkan") switches += ",validate=on";
#endif
  if (const std::string folder = settings().test.get("dump"); !folder.empty()) {
    switches += ",dump=" + folder;
  }
  if (settings().test.is_off("pooling")) switches += ",pooling=off";
  engine_settings.test = TestSwitches(switches);
  return std::make_unique<Engine>(open_device(name, switches), engine_settings);
}

inline Tensor floats(Engine& engine, const Shape& shape, const std::vector<float>& values) {
  invariant(values.size() == element_count(shape), "{} values for {}", values.size(), shape);
  return Tensor::from_host(engine, DType::kFloat32, shape, values.data());
}

// Whole numbers from -11 to 11 in no simple order, whose sums are exact.
inline std::vector<float> pattern(int64_t count, int seed = 0) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>((i * 7 + i / 23 + seed) % 23 - 11);
  }
  return values;
}

}  // namespace anygpu::testing
