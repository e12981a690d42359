"""Finds the trace for a call of a tf.function by the dtypes and shapes of its arguments.

TensorFlow builds a type for each argument at every call, and checks each against that type again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

# For each function.
_MOST_KEYS = 64


def _describer() -> Callable[[Iterable[Any], list[Any], list[Any]], bool]:
    import numpy as np
    from tensorflow.python.framework import dtypes
    from tensorflow.python.framework.ops import EagerTensor

    # The type of such a tensor depends on what it holds.
    opaque = {dtypes.resource.as_datatype_enum, dtypes.variant.as_datatype_enum}
    ndarray = np.ndarray

    def describe(values: Iterable[Any], key: list[Any], leaves: list[Any]) -> bool:
        """Add to both lists. Return False at a value whose type only TensorFlow can tell."""
        for value in values:
            kind = type(value)
            if kind is EagerTensor and (dtype := value._datatype_enum()) not in opaque:
                key.append((dtype, value._shape_tuple()))
                leaves.append(value)
            elif kind is ndarray and value.dtype.kind in "biufc":
                key.append((value.dtype.str, value.shape))
                leaves.append(value)
            elif kind is tuple or kind is list:
                key.append((kind, len(value)))
                if not describe(value, key, leaves):
                    return False
            elif value is None or kind is bool:
                key.append(value)
            else:
                return False
        return True

    return describe


def remember_which_trace_takes_the_arguments(original: Callable[..., Any]) -> Callable[..., Any]:
    """Replaces tracing_compilation.call_function."""
    from tensorflow.python.eager import context
    from tensorflow.python.eager.polymorphic_function import function_context, tracing_compilation
    from tensorflow.python.framework import constant_op
    from tensorflow.python.framework.ops import EagerTensor

    describe = _describer()

    def call_function(args: Any = None, kwargs: Any = None, tracing_options: Any = None) -> Any:
        options, eager = tracing_options, context.context()
        parts: list[Any] = []
        leaves: list[Any] = []
        is_plain = (
            args
            and not kwargs
            and eager.executing_eagerly()
            and getattr(options, "function_cache", None) is not None
            and not (options.function_captures and options.function_captures.capture_types)
            and describe(args, parts, leaves)
        )
        if not is_plain:
            return original(args, kwargs, options)
        scope = function_context.make_function_context(options.scope_type)
        key = (scope, len(options.function_cache), *parts)
        known = vars(options).setdefault("_anygpu_traces", {})
        trace = known.get(key)
        if trace is None:
            trace = tracing_compilation.trace_function(args, kwargs, options)
            function_type = trace.function_type
            inputs = function_type.unpack_inputs(function_type.bind(*args))
            if len(known) >= _MOST_KEYS:
                known.clear()
            if len(inputs) == len(leaves):
                known[key] = trace
        else:
            convert = constant_op.convert_to_eager_tensor
            inputs = [x if type(x) is EagerTensor else convert(x, eager) for x in leaves]
        return trace._call_flat(inputs, trace.captured_inputs)

    return call_function
