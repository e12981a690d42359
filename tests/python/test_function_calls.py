"""The shortcuts in a call of a function: they find TensorFlow's own traces and captures."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import reference

pytestmark = pytest.mark.usefixtures("device")


def traces_and_results(options):
    variable, other = tf.Variable([1.0, 2.0]), tf.Variable([[3]], dtype=tf.int64)

    def body(x, scale=2):
        value = x if x.dtype != tf.resource else tf.constant(0)
        return tf.cast(value, tf.float32) * tf.cast(scale, tf.float32), variable

    function = tf.function(body, **options)
    pair, log = np.ones(2, "float32"), []
    calls = [
        (pair,),
        (tf.constant(pair),),
        (pair.astype("float64"),),
        (np.ones((2, 1), "float32"),),
    ]
    calls += [(pair.astype(dtype),) for dtype in (ml_dtypes.bfloat16, "float16", "int32")]
    calls += [(pair, 3), (pair, 4), (pair, pair), (variable,)]
    calls += [(variable.handle,), (other.handle,)]
    calls += [(tf.ones(size),) for size in range(70)]
    for arguments in calls * 2:
        result, _ = function(*arguments)
        log.append((result.numpy().tolist(), function.experimental_get_tracing_count()))
    log.append(function(pair, scale=5)[0].numpy().tolist())
    return log


@pytest.mark.parametrize("options", [{}, {"reduce_retracing": True}], ids=str)
def test_each_call_finds_the_trace_that_tensorflow_finds(options):
    assert traces_and_results(options) == reference.call(traces_and_results, options)


def nested_arguments():
    def body(parts, flag=None):
        leaves = [x for x in tf.nest.flatten(parts) if x is not None]
        return [tf.cast(x, tf.float32) * (i + 1) for i, x in enumerate(leaves)], repr(flag)

    function, log = tf.function(body), []
    one, two = np.float32([1]), tf.constant([2.0])
    calls = [([one, two],), ((one, two),), ([two, one],), ([[one], two],), ([[one, two]],)]
    calls += [([one, None, two],), ([None, one, two],), ([],), ({"b": one, "a": two},)]
    calls += [([two, two], flag) for flag in (True, False, 1, 0, None, [], ())]
    calls += [([one.astype(dtype)],) for dtype in (">f4", "bool", "uint8", "int64", "complex64")]
    calls += [([np.array(3.0)],), ([np.float32(3)],), ([np.arange(6.0)[::2]],)]
    for arguments in calls * 3:
        try:
            values, flag = function(*arguments)
            log.append(([x.numpy().tolist() for x in values], flag.numpy()))
        except (TypeError, ValueError) as error:
            log.append(type(error))
        log.append(function.experimental_get_tracing_count())
    return log


def test_nested_arguments_keep_their_order_and_their_traces():
    assert nested_arguments() == reference.call(nested_arguments)


def choices_among_overlapping_traces():
    function, x, log = tf.function(lambda x: str(x.shape)), tf.ones([2, 3]), []
    for shape in [None, 3], [2, None], None:
        function.get_concrete_function(tf.TensorSpec(shape))
        log += [function(x).numpy() for _ in range(3)]
    return log


def test_overlapping_traces_are_chosen_as_tensorflow_does():
    assert choices_among_overlapping_traces() == reference.call(choices_among_overlapping_traces)


def test_a_signature_still_converts_and_checks():
    function = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([None])])
    for _ in range(3):
        assert function(np.ones(1)).dtype == function([1]).dtype == tf.float32
        with pytest.raises(TypeError, match="Binding inputs"):
            function(tf.ones([1, 1]))


def test_an_array_is_read_during_the_call():
    function, array = tf.function(lambda x: x), np.zeros(1 << 16, "float32")
    for scope in None, "CPU":
        for number in range(3):
            array[:] = number
            with tf.device(scope):
                result = function(array)
            array[:] = -1
            np.testing.assert_array_equal(result, number)


def test_captures_are_tensorflows():
    variable, now = tf.Variable(1.0), [tf.constant(2.0)]

    def deferred():
        graph = tf.compat.v1.get_default_graph()
        return variable + graph.capture_call_time_value(lambda: now[0], tf.TensorSpec([]))

    function = tf.function(deferred)
    assert function() == 3
    now[0] = tf.constant(5.0)
    assert function() == 6
    concrete = tf.function(lambda: variable + 1).get_concrete_function()
    concrete.captured_inputs.clear()
    assert concrete.captured_inputs == [variable.handle]
