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
