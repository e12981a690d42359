"""A function that only reads its variables finds them by name, and behaves as if it took them."""

import gc
import io
import re
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import anygpu
import reference
from anygpu._hooks.conditions import before
from counters import executed_ops, spent
from support import run_python

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.skipif(before(19)(), reason="older versions have no compat library"),
]

COUNT = 10
X = np.arange(4, dtype="float32")


class Model(tf.Module):
    """Its numbers are small integers, so its results are exact."""

    def __init__(self, dtype="float32", size=4):
        super().__init__()
        self.weights = [tf.Variable(np.full(size, i, dtype)) for i in range(COUNT)]

    def __call__(self, x):
        for weight in self.weights:
            x = x * 2 + tf.cast(weight, x.dtype)
        return x

    def expected(self, x):
        for weight in self.weights:
            x = x * 2 + weight.numpy().astype(x.dtype)
        return x


def passes_variables(call):
    """Whether TensorFlow gives the call's graph as many arguments as a Model has variables."""
    return executed_ops(call).count("_Arg") >= COUNT


def loaded(model, folder):
    model.serve = tf.function(model, input_signature=[tf.TensorSpec([4])])
    tf.saved_model.save(model, str(folder), signatures=model.serve)
    return tf.saved_model.load(str(folder))


def signature(model, folder):
    restored = loaded(model, folder)
    return lambda x: restored.signatures["serving_default"](tf.constant(x))["output_0"]


def nested(model, _):
    inner = tf.function(model)
    return tf.function(lambda x: inner(x + 1 - 1))


def restored_function(model, folder):
    restored = loaded(model, folder)
    return lambda x: restored.serve(x)  # noqa: PLW0108


FORMS = {
    "function": lambda model, _: tf.function(model),
    "concrete": lambda model, _: tf.function(model).get_concrete_function(X),
    "jit_compile": lambda model, _: tf.function(model, jit_compile=True),
    "nested": nested,
    "restored": restored_function,
    "signature": signature,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_call_passes_and_reads_no_variable(form, tmp_path):
    model = Model()
    function = FORMS[form](model, tmp_path)
    ops = executed_ops(lambda: function(tf.constant(X)))
    assert ops.count("_Arg") == ops.count("_AnygpuCluster") == 1
    assert not {"ReadVariableOp", "VarHandleOp"} & set(ops)
    np.testing.assert_array_equal(function(tf.constant(X)), model.expected(X))


def test_keras_predicts_without_passing_its_weights():
    layers = [tf.keras.layers.Dense(4) for _ in range(COUNT)]
    model, batch = tf.keras.Sequential([tf.keras.Input([4]), *layers]), X[None]
    assert "ReadVariableOp" not in executed_ops(lambda: model.predict_on_batch(batch))
    model.compile("sgd", "mse")
    for _ in range(2):
        np.testing.assert_allclose(model.predict_on_batch(batch), model(batch), 1e-5, 1e-5)
        model.train_on_batch(batch, batch)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int32", "int64", "bool"])
def test_dtypes(dtype):
    model = Model(dtype)
    function = tf.function(model)
    assert passes_variables(lambda: function(X)) == (dtype in ("int32", "bool"))
    np.testing.assert_array_equal(function(X), model.expected(X))


def test_each_call_sees_the_current_values(tmp_path):
    model = Model()
    function, (first, second, *_) = tf.function(model), model.weights
    checkpoint = tf.train.Checkpoint(model)
    path = checkpoint.save(str(tmp_path / "start"))
    held = first.read_value()
    for change in (
        lambda: first.assign([3, 1, 4, 1]),
        lambda: first.assign_add([1, 1, 1, 1]),
        lambda: second.scatter_nd_update([[2]], [7.0]),
        lambda: second.assign(first),
        tf.function(lambda: [weight.assign_sub(X) for weight in model.weights]),
        lambda: checkpoint.restore(path),
        lambda: tf.random.set_seed(None),  # It empties TensorFlow's cache of kernels.
    ):
        function(X)
        change()
        np.testing.assert_array_equal(function(X), model.expected(X))
    np.testing.assert_array_equal(held, 0)


def test_a_variable_may_change_its_shape():
    model, free = Model(size=1), tf.Variable(X, shape=tf.TensorShape(None))
    function = tf.function(lambda: model(free * 1))
    assert not passes_variables(function)
    for value in np.ones((2, 3), "float32"), np.zeros(0, "float32"), np.float32([5]):
        free.assign(value)
        np.testing.assert_array_equal(function(), model.expected(value))


def test_an_update_after_a_call_is_in_place():
    model = Model(size=1024)
    function, x = tf.function(model), tf.ones(1024)

    def update():
        model.weights[0].scatter_nd_add([[0]], [1.0])

    alone = spent(update)["launches"]
    function(x)
    assert spent(update)["launches"] == alone
    held = model.weights[0].read_value()
    assert spent(update)["launches"] > alone
    assert held[0] == 2


def uses_that_no_cluster_has_alone():
    model = Model()
    a, b, c, d, e, f, g, *_ = extra = Model().weights

    @tf.function
    def function(x, condition):
        y, shared = model(x), b.read_value()
        with tf.device("CPU"):
            on_cpu = tf.sort(shared + y) + c
        looped = tf.while_loop(lambda i, _: i < 3, lambda i, z: (i + 1, z + d), (0, y))[1]
        chosen = tf.cond(condition, lambda: y + e, lambda: y - f)
        views = tf.reshape(g * 1, [2, 2]), tf.reshape(a, [2, 2]), a.read_value()
        updated = tf.tensor_scatter_nd_add(extra[7], [[1]], y[:1])
        return on_cpu * shared, looped, chosen, views, updated, tf.gather(extra[8], [3, 0])

    results = []
    for condition in True, False, True:
        results.append(function(X, tf.constant(condition)))
        for weight in extra:
            weight.assign_add(X)
    return tf.nest.map_structure(lambda x: x.numpy().tolist(), results)


def test_results_never_share_a_variables_memory_and_any_use_works():
    results = []
    ops = executed_ops(lambda: results.append(uses_that_no_cluster_has_alone()))
    assert "VarHandleOp" in ops
    assert results[0] == reference.call(uses_that_no_cluster_has_alone)


def test_a_function_with_effects_takes_its_variables():
    model, counter = Model(), tf.Variable(0.0)
    for effect in (
        lambda: counter.assign_add(1),
        lambda: tf.py_function(lambda: counter.assign_add(1) * 0, [], tf.float32),
        lambda: tf.random.uniform([]),
    ):
        function = tf.function(lambda x, inner=tf.function(effect): model(x) + inner())  # noqa: B008
        assert passes_variables(lambda function=function: function(X))
    assert counter == 2


def test_gradients_reach_the_variables():
    model = Model()
    function, x = tf.function(model), tf.constant(X)
    function(x)
    with tf.GradientTape() as tape:
        y = function(x)
    gradients = tape.gradient(y, model.weights)
    assert [gradient[0] for gradient in gradients] == [2.0**i for i in reversed(range(COUNT))]
    with tf.autodiff.ForwardAccumulator(x, tf.ones(4)) as accumulator:
        y = function(x)
    np.testing.assert_array_equal(accumulator.jvp(y), 2**COUNT)


def test_captures_may_change():
    model, other, now = Model(), tf.Variable(X), [tf.constant(2.0)]

    @tf.function
    def function(x):
        graph = tf.compat.v1.get_default_graph()
        return model(x) + graph.capture_call_time_value(lambda: now[0], tf.TensorSpec([]))

    function(X)
    now[0] = tf.constant(5.0)
    assert not passes_variables(lambda: function(X))
    np.testing.assert_array_equal(function(X), model.expected(X) + 5)

    concrete = tf.function(model).get_concrete_function(X)
    concrete(tf.constant(X))
    concrete.set_external_captures([other.handle, *concrete.captured_inputs[1:]])
    model.weights = [other, *model.weights[1:]]
    np.testing.assert_array_equal(concrete(tf.constant(X)), model.expected(X))


def error_of_a_call(fails_first):
    model = Model()

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def function(x):
        return tf.reshape(model(x[:4]) + x[4], [4])

    if not fails_first:
        function(tf.ones(5))
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        function(tf.ones(4))
    np.testing.assert_array_equal(function(tf.zeros(5)), model.expected(X * 0))
    return caught.value.message


@pytest.mark.parametrize("fails_first", [False, True])
def test_an_error_names_the_programs_function_and_line(fails_first):
    message = error_of_a_call(fails_first)
    assert "Detected at node strided_slice_1 " in message
    assert re.search(r'test_named_variables.py", line \d+, in function', message)
    assert re.search(r"__inference_function_\d+\]", message)
    assert not re.search(r"function_\d+_anygpu", message)


def test_explain_names_the_programs_line():
    model = Model()

    @tf.function
    def function(x):
        return tf.linalg.sqrtm(tf.linalg.diag(model(x)))

    assert not passes_variables(lambda: function(X))
    with anygpu.explain(file=io.StringIO()) as report:
        function(X)
    [on_cpu] = report.cpu_ops
    assert "tf.linalg.sqrtm" in on_cpu.line.source
    assert not re.search(r"function_\d+_anygpu", str(report))


def test_the_variables_and_the_copy_go_with_the_function():
    def memory():
        gc.collect()
        return tf.config.experimental.get_memory_info("GPU:0")["current"]

    size = 1 << 18
    start, functions = memory(), context.context().list_function_names()
    model = Model(size=size)
    function = tf.function(model)
    function(tf.ones(size))
    # No call keeps an old value either.
    model.weights[0].assign(tf.ones(size))
    assert memory() - start == COUNT * size * 4
    handle = weakref.ref(model.weights[0].handle)
    del model, function
    assert memory() <= start
    assert handle() is None
    assert context.context().list_function_names() <= functions


def test_functions_share_a_name_and_new_variables_get_their_own():
    for offset in range(5):  # Each round's variables are likely to get the last one's addresses.
        model = Model()
        model.weights[0].assign(X + offset)
        first, second = tf.function(model), tf.function(model)
        first(X)
        assert not passes_variables(lambda second=second: second(X))
        del first
        gc.collect()
        context.context().clear_kernel_cache()
        np.testing.assert_array_equal(second(X), model.expected(X))
        del model, second
        gc.collect()


def test_a_saved_model_has_no_named_variable(tmp_path):
    model = Model()
    model.serve = tf.function(model)
    model.serve(tf.constant(X))
    tf.saved_model.save(model, str(tmp_path))
    saved = (tmp_path / "saved_model.pb").read_bytes()
    assert b"__inference" in saved
    assert b"anygpu_named_variables" not in saved


def test_a_call_sees_whole_values_while_another_thread_updates_them():
    model, done = Model(size=4096), threading.Event()
    first = model.weights[0]

    @tf.function
    def spread(x):
        value = first.read_value()
        return model(x)[0] * 0 + tf.reduce_max(value) - tf.reduce_min(value * 1)

    def update():
        while not done.is_set():
            first.assign_add(tf.ones(4096))
            first.assign(tf.zeros(4096))

    writer = threading.Thread(target=update)
    writer.start()
    try:
        assert {float(spread(tf.zeros(4096))) for _ in range(200)} == {0}
    finally:
        done.set()
        writer.join()


def test_threads_that_start_together_run_one_copy():
    model, barrier, x = Model(), threading.Barrier(8), tf.constant(X)
    concrete = tf.function(model).get_concrete_function(x)

    def call(_):
        barrier.wait()
        return concrete(x).numpy().tolist(), id(concrete._anygpu_copy)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call, range(8)))
    assert results == [(model.expected(X).tolist(), id(concrete._anygpu_copy))] * 8


def test_variables_on_two_devices():
    run_python(
        """
        import numpy as np, tensorflow as tf
        weights = []
        for i in range(20):
            with tf.device(f"GPU:{i % 2}"):
                weights.append(tf.Variable([float(i)] * 4))
        function = tf.function(lambda x: tf.add_n([x * weight for weight in weights]))
        for scope in None, "GPU:0", "GPU:1", "CPU":
            with tf.device(scope):
                np.testing.assert_array_equal(function(tf.ones(4)), 190)
        assert function.get_concrete_function(tf.ones(4))._anygpu_copy.has_run
        """,
        ANYGPU_DEVICES=None,
        ANYGPU_TEST="cards=2",
        OCL_ICD_VENDORS="/missing",
    )


def result_and_whether_variables_pass():
    function = tf.function(Model())
    return passes_variables(lambda: function(X)), function(X).numpy().tolist()


@pytest.mark.parametrize(
    "setting",
    [{"ANYGPU_DISABLE": "named_variables"}, {"ANYGPU_TEST": "compat_kernels=off"}],
    ids=str,
)
def test_without_it(setting):
    process = reference.Process(**setting)
    outcome = process.call(result_and_whether_variables_pass)
    process.stop()
    assert outcome == (True, Model().expected(X).tolist())


def test_without_grappler():
    model = Model()
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        function = tf.function(model)
        assert executed_ops(lambda: function(X)).count("VarHandleOp") == COUNT
        np.testing.assert_array_equal(function(X), model.expected(X))
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
