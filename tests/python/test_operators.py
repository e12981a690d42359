"""The short path of eager tensors' operators does what tf.Tensor's own operators do."""

import gc
import itertools
import sys
import weakref
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from anygpu._hooks.call_costs import OPERATORS
from anygpu._hooks.conditions import before
from support import run_python

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.skipif(before(16)(), reason="the hook does not apply"),
]

NAMES = [f"__{prefix}{stem}__" for stem in OPERATORS for prefix in ("", "r")]


def outcome(operator, *operands):
    try:
        result = operator(*operands)
    except Exception as error:
        return type(error), str(error)
    if isinstance(result, tf.RaggedTensor | tf.SparseTensor):
        return type(result), result.values.numpy().tobytes()
    if not isinstance(result, tf.Tensor):
        return repr(result)
    return type(result), result.dtype, result.device, repr(result.numpy().tolist())


def functions_called(action):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        action()
    finally:
        sys.setprofile(None)
    return names


@pytest.mark.parametrize("name", NAMES)
def test_results_and_errors_are_tensorflows(name):
    dtypes = ["float16", "bfloat16", "float32", "float64", "int32", "complex64", "bool"]
    tensors = [tf.cast([3.0, 0.0], dtype) for dtype in dtypes] + [tf.constant(["a", "b"])]
    numbers = [0.1, 3, 2**70, 10**400, 1e300, float("nan"), True, 1j, np.float64(0.1), np.int8(2)]
    others = [tf.ones(3), tf.Variable([1.0, 2.0]), tf.ragged.constant([[1.0], [2.0, 3.0]])]
    others += [tf.sparse.from_dense([2.0, 0.0]), np.ones(2), [1, 2], "c", None]
    for x, y in itertools.product(tensors, [*tensors, *numbers, *others]):
        ours, theirs = getattr(type(x), name), getattr(tf.Tensor, name)
        assert outcome(ours, x, y) == outcome(theirs, x, y), (x, y)
    assert outcome(ours, x) == outcome(theirs, x)


def test_only_the_plain_cases_skip_tensorflows_operator():
    x, whole = tf.ones(2), tf.constant([1, 2])
    for action in lambda: x + x, lambda: x * 2, lambda: 0.5 - x, lambda: x / 3.0:
        assert not {"binary_op_wrapper", "op_dispatch_handler"} & set(functions_called(action))
    for action in lambda: whole + whole, lambda: x * [1, 2], lambda: x - np.float32(1):
        assert "binary_op_wrapper" in functions_called(action)


def test_tensorflow_dispatches_extension_types_and_never_plain_tensors():
    code = """
        import operator, tensorflow as tf

        class Wrapped(tf.experimental.ExtensionType):
            value: tf.Tensor

        @tf.experimental.dispatch_for_binary_elementwise_apis(tf.Tensor, Wrapped)
        @tf.experimental.dispatch_for_binary_elementwise_apis(tf.Tensor, tf.Tensor)
        def handler(function, x, y):
            return "dispatched"

        x = tf.fill([2], 3.0)
        for operation in operator.add, operator.sub, operator.mul, operator.truediv:
            print(operation(x, x), operation(2, x))
        print(tf.multiply(x, Wrapped(x)))
    """
    printed = run_python(code).stdout
    assert printed == run_python(code, ANYGPU_DEVICES="none").stdout
    assert printed.count("dispatched") == 1


def test_op_callbacks_see_each_op_once():
    x, seen = tf.ones(2), []

    def callback(op, *_, **__):
        seen.append(op)

    op_callbacks.add_op_callback(callback)
    try:
        (x * x - x) / x + x
    finally:
        op_callbacks.remove_op_callback(callback)
    assert seen == ["Mul", "Sub", "RealDiv", "AddV2"]


def test_gradients():
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = 3 * x * x - 8 / x + (1 - x) / 4 + 0.5
    assert (float(y), float(tape.gradient(y, x))) == (8.25, 13.75)


def test_a_captured_tensor_gives_nodes_their_usual_names():
    x = tf.ones(2)
    graph = tf.function(lambda: 2 * x - x).get_concrete_function().graph
    assert [op.name for op in graph.get_operations() if op.type in ("Mul", "Sub")] == ["mul", "sub"]


def test_a_replaced_operator_of_tensor_is_called():
    x = tf.ones(2)
    with mock.patch.object(tf.Tensor, "__mul__", lambda *_: "replaced"):
        assert x * x == "replaced"
    assert (x * 2).numpy().tolist() == [2, 2]


def test_nothing_stays_alive():
    x, y, number = tf.ones(2), tf.ones(2), float("1.5")
    x * number
    counts = [sys.getrefcount(value) for value in (x, y, number, tf.Tensor.__add__)]
    for _ in range(100):
        result = weakref.ref(number * (x + y) + [1, 2])
    gc.collect()
    assert result() is None
    assert [sys.getrefcount(value) for value in (x, y, number, tf.Tensor.__add__)] == counts


@pytest.mark.parametrize("mode", ["legacy", "all"])
def test_numpy_style_promotion(mode):
    code = f"""
        import tensorflow as tf
        x = tf.ones(2, tf.float16)
        x * 2
        tf.experimental.numpy.experimental_enable_numpy_behavior(dtype_conversion_mode="{mode}")
        for y in 1e10, 3, x, tf.ones(2):
            print(repr(x * y), repr(y - x))
    """
    assert run_python(code).stdout == run_python(code, ANYGPU_DEVICES="none").stdout
