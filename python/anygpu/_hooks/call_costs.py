"""Hooks that spare TensorFlow work at each call of a function or op, which a GPU would wait for."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from anygpu import _placement
from anygpu._hooks import filters
from anygpu._hooks.conditions import is_the_only_gpu, visible_devices

# Below this, the copy costs less than the questions.
_LEAST_BYTES = 1 << 16

# Each operator, and the function of gen_math_ops that it calls for floating-point tensors.
OPERATORS = {"add": "add_v2", "sub": "sub", "mul": "mul", "truediv": "real_div"}


def hash_function_types_once(original: Callable[[Any], int]) -> property:
    """Each call of a function hashes its type, which holds that of every variable that it uses."""
    owner = sys.modules[original.__module__].FunctionType
    owner._anygpu_hash = functools.cached_property(original)
    owner._anygpu_hash.__set_name__(owner, "_anygpu_hash")
    # Python takes the method from this descriptor, and calls it.
    return property(operator.attrgetter("_anygpu_hash.__int__"))


def list_plain_captures_directly(original: Callable[..., Any]) -> Callable[..., Any]:
    """Each call of a function asks of every variable that it uses whether that is a structure."""
    from tensorflow.python.framework.ops import EagerTensor

    plain = {EagerTensor}

    def captured_inputs(self: Any) -> Any:
        captures = self._captured_inputs
        return list(captures) if plain.issuperset(map(type, captures)) else original(self)

    return captured_inputs


@functools.cache
def _takes_constants() -> bool:
    """TensorFlow fixes the visible devices before it runs its first op."""
    return bool(visible_devices()) and is_the_only_gpu()


def upload_arrays_without_a_copy(original: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow copies a NumPy array in case the tensor shares its memory. Ours never does."""
    import numpy as np

    class Uncopied(np.ndarray):
        def copy(self, *_: Any, **__: Any) -> Any:
            return self.view(np.ndarray)

    def convert(value: Any, ctx: Any, dtype: Any = None) -> Any:
        ctx.ensure_initialized()
        # TensorFlow keeps int32 on the host. An asynchronous upload would read the array later.
        is_uploaded = (
            value.dtype.kind in "fiu"
            and value.dtype != np.int32
            and _takes_constants()
            and not _placement.is_cpu(ctx.device_name)
            and not ctx.is_async()
        )
        if is_uploaded:
            tensor = original(value.view(Uncopied), ctx, dtype)
            if not _placement.is_cpu(tensor.backing_device):
                return tensor
        return original(value, ctx, dtype)

    return filters.detouring_large_arrays(original, np.ndarray, _LEAST_BYTES, convert)


def for_operator(stem: str, prefix: str) -> Callable[[filters.Function], filters.Function]:
    """Give the replacement for a key of OPERATORS. The prefix "r" names its reflected form."""

    def shorten_eager_arithmetic(original: filters.Function) -> filters.Function:
        from tensorflow.python.eager import context
        from tensorflow.python.framework import dtypes, ops, tensor
        from tensorflow.python.ops import gen_math_ops

        floats = dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64
        if not hasattr(gen_math_ops, OPERATORS[stem]):
            raise LookupError(f"there is no {OPERATORS[stem]}")
        return filters.shortening_operator(
            filters.Operator(
                owner=tensor.Tensor,
                name=sys.intern(f"__{prefix}{stem}__"),
                original=original,
                module=gen_math_ops,
                function=OPERATORS[stem],
                is_reflected=bool(prefix),
                tensor_type=ops.EagerTensor,
                dtype_numbers={dtype.as_datatype_enum for dtype in floats},
                context=context.context,
                promotions=(
                    ops.is_numpy_style_type_promotion,
                    ops.is_auto_dtype_conversion_enabled,
                ),
            )
        )

    return shorten_eager_arithmetic
