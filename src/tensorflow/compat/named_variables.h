// What the plugin and the compat library must agree on to read variables by name.
#pragma once

#include <cstdint>

namespace anygpu::tf {

// In the device's resource manager. A variable's name there is its id, in decimal.
constexpr const char* kNamedVariableContainer = "anygpu_named_variables";

struct VariableValue {
  // Null if it has no elements, or was never assigned.
  const void* address;
  const int64_t* sizes;
  int rank;
  // TensorFlow's code. Zero if it was never assigned.
  int type;
};

}  // namespace anygpu::tf
