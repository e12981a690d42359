// Builds the arithmetic operators of eager tensors. TensorFlow's own spend half of an op's time on
// name scopes, dispatch, type promotion and conversion. None of those changes anything for a
// floating-point tensor with another of its dtype, or with a Python number, so that case goes
// straight to the op.
#include <cstddef>

#include "base/os/export.h"
#include "tensorflow/cpython/objects.h"

namespace anygpu::tf::cpython {
namespace {

// The fields of Operator, in python/anygpu/_hooks/filters.py.
enum class Part : ptrdiff_t {
  kOwner,
  kName,
  kOriginal,
  kModule,
  kFunction,
  kIsReflected,
  kTensorType,
  kDtypes,
  kContext,
  kPromotions,
};

Object* part(Object* parts, Part which) {
  return python().tuple_item(parts, static_cast<ptrdiff_t>(which));
}

struct AttributeNames {
  Object* dtype = python().intern("_datatype_enum");
  Object* is_eager = python().intern("executing_eagerly");
  Object* device_name = python().intern("device_name");
};

const AttributeNames& attribute_names() {
  static const AttributeNames names;
  return names;
}

// Takes the reference to `answer`, which is null after an error.
bool answers(Object* answer, Object* expected) {
  python().release(answer);
  return answer == expected;
}

Object* dtype_number(Object* tensor) {
  return python().call_method_until_null(tensor, attribute_names().dtype, nullptr);
}

bool runs_plainly(Object* parts, Object* context) {
  Object* promotions = part(parts, Part::kPromotions);
  for (ptrdiff_t i = 0; i < python().tuple_size(promotions); ++i) {
    Object* is_on = python().call_until_null(python().tuple_item(promotions, i), nullptr);
    if (!answers(is_on, python().no)) return false;
  }
  Object* is_eager = python().call_method_until_null(context, attribute_names().is_eager, nullptr);
  return answers(is_eager, python().yes);
}

// A new reference to `value` as a tensor of that dtype, or null if it takes more to make one.
Object* as_operand(Object* parts, Object* context, Object* value, Object* dtype) {
  Object* type = borrowed_type_of(value);
  if (type == part(parts, Part::kTensorType)) {
    // Python keeps one object for each small integer.
    if (!answers(dtype_number(value), dtype)) return nullptr;
    python().retain(value);
    return value;
  }
  if (type != python().float_type && type != python().int_type) return nullptr;
  Object* device = python().attribute(context, attribute_names().device_name);
  if (device == nullptr) return nullptr;
  Object* tensor =
      python().call_until_null(part(parts, Part::kTensorType), value, device, dtype, nullptr);
  python().release(device);
  return tensor;
}

// A new reference to the second operand. Null, perhaps with an error, leaves the call to
// TensorFlow.
Object* plain_operand(Object* parts, Object* self, Object* other) {
  if (borrowed_type_of(self) != part(parts, Part::kTensorType)) return nullptr;
  Object* dtype = dtype_number(self);
  const bool is_float =
      dtype != nullptr && python().set_has(part(parts, Part::kDtypes), dtype) == 1;
  Object* context =
      is_float ? python().call_until_null(part(parts, Part::kContext), nullptr) : nullptr;
  Object* operand = context != nullptr && runs_plainly(parts, context)
                        ? as_operand(parts, context, other, dtype)
                        : nullptr;
  python().release(context);
  python().release(dtype);
  return operand;
}

Object* call_operator(Object* parts, Object* arguments, Object* keywords) {
  // A program may replace Tensor's operator at any time.
  Object* current = python().attribute(part(parts, Part::kOwner), part(parts, Part::kName));
  if (current == nullptr) return nullptr;
  const bool is_usual = current == part(parts, Part::kOriginal) &&
                        python().tuple_size(arguments) == 2 &&
                        (keywords == nullptr || python().dict_size(keywords) == 0);
  Object* self = is_usual ? python().tuple_item(arguments, 0) : nullptr;
  Object* other =
      is_usual ? plain_operand(parts, self, python().tuple_item(arguments, 1)) : nullptr;
  Object* result = nullptr;
  if (other != nullptr) {
    const bool is_reflected = part(parts, Part::kIsReflected) == python().yes;
    result = python().call_method_until_null(
        part(parts, Part::kModule), part(parts, Part::kFunction), is_reflected ? other : self,
        is_reflected ? self : other, nullptr);
  } else if (python().error() == nullptr || python().error_matches(*python().exception) != 0) {
    // TensorFlow words the error itself, but Ctrl-C goes on.
    python().clear_error();
    result = python().call(current, arguments, keywords);
  }
  python().release(other);
  python().release(current);
  return result;
}

constexpr Method kOperator{.name = "shortening_operator", .call = call_operator};

}  // namespace

// The caller holds the interpreter's lock.
extern "C" ANYGPU_EXPORT void* anygpu_shortening_operator(void* parts) {
  return python().new_function(&kOperator, static_cast<Object*>(parts), nullptr);
}

}  // namespace anygpu::tf::cpython
