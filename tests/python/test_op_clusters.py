"""Clusters of ops: a function is planned once, and behaves as its ops do one by one."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.eager import context
from tensorflow.python.framework import convert_to_constants

from counters import executed_ops, spent
from support import REPLAY, run_python

pytestmark = pytest.mark.usefixtures("device")

CLUSTER = "_AnygpuCluster"
v1 = tf.compat.v1


def numbers(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype("float32")


def assert_same(actual, expected):
    for ours, theirs in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def random_program(seed, variables, x, counter):
    """Mixes reads, views and updates of variables with branches, loops and updates in place."""
    pick = random.Random(seed)
    live = [x, tf.identity(variables[0])]

    def looped(a, b, v):
        def body(i, total):
            v.assign_add(tf.ones_like(total) / 8)
            return i + 1, total / 2 + b * v

        return [tf.while_loop(lambda i, _: i < 1 + counter % 3, body, (0, a))[1]]

    def branched(a, b, v):
        return [tf.cond(counter % 2 == 0, lambda: v.assign(a) + b, lambda: a - v)]

    def scattered(a, _, v):
        v.scatter_nd_add([[counter % 4]], a[:1])
        return []

    steps = [
        lambda a, b, v: [a + b],
        lambda a, b, v: [tf.identity(v)],
        lambda a, b, v: [tf.reshape(tf.reshape(v, [-1]), tf.shape(a))],
        lambda a, b, v: [v.assign(a)],
        lambda a, b, v: [v.assign_add(a)],
        lambda a, b, v: [v.assign_sub(v / 2), a],
        lambda a, b, v: [tf.gather(v, [3, 2, 1, 0])],
        lambda a, b, v: [xla.dynamic_update_slice(a, b[1:2], [counter % 4, 0])],
        lambda a, b, v: [a * b[counter % 4]],
        lambda a, b, v: [a + tf.cast(tf.size(tf.where(b > 0)), tf.float32) / 16],
        looped,
        branched,
        scattered,
    ]
    for _ in range(12):
        results = pick.choice(steps)(pick.choice(live), live[-1], pick.choice(variables))
        live += [tf.convert_to_tensor(result) for result in results]
    return pick.sample(live, 3)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_function_gives_what_its_ops_give_eagerly(seed):
    # Small whole numbers over powers of two, so that Grappler's algebra changes no rounding.
    start = np.round(numbers(3, 4, 4, seed=seed) * 2)
    ours, theirs = ([tf.Variable(value) for value in start[:2]] for _ in range(2))
    function = tf.function(lambda x, counter: random_program(seed, ours, x, counter))
    for step in range(4):
        x, counter = tf.constant(start[2] + step), tf.constant(step)
        actual, expected = function(x, counter), random_program(seed, theirs, x, counter)
        for a, b in zip([*actual, *ours], [*expected, *theirs], strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5)
        np.testing.assert_array_equal(x, start[2] + step)


def test_a_function_is_one_cluster_and_plans_once_for_each_shape():
    weights = tf.Variable(numbers(8, 8))

    @tf.function(input_signature=[tf.TensorSpec([None, 8])])
    def step(x):
        y = tf.nn.softmax(tf.reshape(x @ weights, [tf.shape(x)[0], 2, 4]))
        weights.assign_sub(0.01 * tf.reduce_mean(y) * weights)
        return y

    ops = executed_ops(lambda: step(numbers(3, 8)))
    assert ops.count(CLUSTER) == 1
    assert not {"MatMul", "Softmax", "Reshape", "AssignSubVariableOp"} & set(ops)
    step(numbers(5, 8))
    cost = spent(lambda: [step(numbers(rows, 8)) for rows in (3, 5, 3, 5)])
    assert (cost["plans"], cost["kernels"], cost["waits"]) == (0, 0, 0)


def test_a_setting_turns_clusters_off():
    code = """
        import tensorflow as tf
        from tensorflow.python.eager import context
        with context.collect_graphs(optimized=True) as graphs:
            print(tf.function(lambda x: tf.exp(x) * 2 + x)(tf.zeros(3)).numpy()[0])
        print(sum(node.op == "_AnygpuCluster" for node in graphs[-1].node))
        """
    assert run_python(code).stdout.split() == ["2.0", "1"]
    assert run_python(code, ANYGPU_DISABLE="clusters").stdout.split() == ["2.0", "0"]


def test_an_error_names_the_users_op_and_the_function_goes_on():
    @tf.function(input_signature=[tf.TensorSpec(None)] * 2)
    def product(a, b):
        return tf.nn.relu(tf.matmul(a + 1, b, name="my_product"))

    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        product(tf.ones([2, 3]), tf.ones([4, 5]))
    assert "my_product" in raised.value.message
    assert "test_op_clusters.py" in raised.value.message
    assert product(tf.ones([2, 3]), tf.ones([3, 5]))[0, 0] == 6


def test_shape_arithmetic_still_raises_on_a_division_by_zero():
    split = tf.function(lambda x, parts: tf.reduce_sum(x) * tf.cast(tf.size(x) // parts, x.dtype))
    x = tf.ones([600])
    assert split(x, tf.constant(2)) == 600 * 300
    cost = spent(lambda: [split(x, tf.constant(parts)) for parts in (3, 4)])
    assert (cost["plans"], cost["waits"]) == (0, 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Integer division by zero"):
        split(x, tf.constant(0))


SHAPE_OPS = {
    "reshape": (tf.reshape, [[-1], [3, -1], [0, -1], [5], [-1, -1], [4, -1], [-2, 3]]),
    "expand_dims": (lambda x, axis: tf.expand_dims(x, axis[0]), [[0], [-1], [3], [-4], [4], [-5]]),
    "squeeze": (lambda x, shape: tf.squeeze(tf.reshape(x, shape), [-2]), [[1, 6], [2, 3], [6]]),
    "ensure_shape": (
        lambda x, shape: tf.ensure_shape(tf.reshape(x, shape), [None, 3]),
        [[2, 3], [3, 2], [6]],
    ),
    "sizes": (
        lambda x, _: tf.concat([*tf.shape_n([x, x[0]]), [tf.size(x), tf.rank(x)]], 0),
        [[0]],
    ),
    "broadcast": (
        lambda x, shape: tf.broadcast_dynamic_shape(tf.shape(x), shape),
        [[4, 1], [7, 1, 1, 1], [2], []],
    ),
    "gradient_axes": (
        lambda x, shape: tf.concat(tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=shape), 0),
        [[2, 1, 3], [4, 1], [1, 1, 1], [5, 2, 4, 3], [3], [], [2], [0, 3]],
    ),
    "offsets": (
        lambda x, shape: tf.stack(
            tf.raw_ops.ConcatOffset(concat_dim=-2, shape=[tf.shape(x), shape])
        ),
        [[2, 5, 3], [2, 5, 4], [2, 5]],
    ),
}


@pytest.mark.parametrize("name", SHAPE_OPS)
def test_tensorflows_own_ops_do_in_a_cluster_what_they_do_outside(name):
    op, arguments = SHAPE_OPS[name]

    def outcome(function, x, argument):
        try:
            return function(x, tf.constant(argument, tf.int32)).numpy().tolist()
        except tf.errors.InvalidArgumentError:
            return "refused"

    def around(x, argument):
        return tf.cast(op(x * 2, argument), tf.float32) + tf.reduce_sum(x)

    signature = [tf.TensorSpec(None), tf.TensorSpec([None], tf.int32)]
    for x in (tf.ones([2, 1, 3]), tf.ones([2, 0, 3])):
        for argument in arguments:
            function = tf.function(around, input_signature=signature)
            with tf.device("CPU"):
                expected = outcome(tf.function(around, input_signature=signature), x, argument)
            assert outcome(function, x, argument) == expected, (x.shape, argument)
    function = tf.function(around, input_signature=signature)
    ops = executed_ops(lambda: outcome(function, tf.ones([2, 1, 3]), arguments[0]))
    assert ops.count(CLUSTER) == 1


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint64", "float16", "complex64"])
def test_constants_keep_their_values(dtype):
    values = np.array([0, 3, 127, 1, 1, 1]).astype(dtype) * (-1 if dtype == "int8" else 1)
    constants = [values.astype(dtype), values[2].astype(dtype), np.ones([9, 200], dtype)]

    @tf.function
    def choose(flag):
        # A constant that waits for an op is copied into the cluster.
        with tf.control_dependencies([tf.exp(tf.cast(flag, tf.float32))]):
            given = [tf.constant(value) for value in constants]
        return [tf.where(flag, value, tf.zeros_like(value)) for value in given]

    assert_same(choose(tf.constant(True)), constants)


def test_seeded_random_ops_go_on_as_on_the_cpu():
    def draws(device):
        tf.random.set_seed(3)
        with tf.device(device):
            draw = tf.function(lambda size: tf.random.uniform([size], seed=5) * 2)
            return [draw(tf.constant(size)).numpy() for size in (4, 4, 4, 7, 4, 7)]

    assert_same(draws(None), draws("CPU"))


def test_a_counter_does_not_wait_for_the_batch():
    """On plain TensorFlow it advances in the step that finds the dataset empty, too."""
    weights, seed = tf.Variable(tf.ones([8, 8])), tf.Variable([1, 2], dtype=tf.int64)

    @tf.function
    def step(batches):
        noise = tf.random.stateless_uniform([8, 8], tf.identity(seed))
        seed.assign_add([0, 1])
        weights.assign_sub(next(batches) @ (weights @ weights) * noise)

    with context.collect_graphs(optimized=True) as graphs:
        step(iter(tf.data.Dataset.from_tensors(np.ones((8, 8), "float32"))))
    nodes = graphs[-1].node
    (batch,) = (node.name for node in nodes if node.op == "IteratorGetNext")
    clusters = {batch in node.input: node.attr["program"].s for node in nodes if node.op == CLUSTER}
    assert b"AssignAddVariableOp" in clusters[False]
    assert b"MatMul" not in clusters[False]
    assert b"AssignSubVariableOp" in clusters[True]


def test_threads_lose_no_update_of_a_variable():
    total = tf.Variable(tf.zeros(500))
    add = tf.function(lambda x: tf.size(total.assign_add(x * 2)))
    one = tf.ones(500)
    add(one)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: add(one), range(399)))
    assert (total.numpy() == 800).all()


def test_a_variable_may_change_its_shape():
    variable = tf.Variable([1.0], shape=[None])

    @tf.function
    def grow():
        variable.assign(tf.concat([variable, variable * 2], 0))
        return variable.assign_add(tf.ones_like(variable))

    assert [grow().numpy().tolist() for _ in range(2)] == [[2, 3], [3, 4, 5, 7]]


def test_large_int32_tensors_stay_on_the_device():
    x = tf.constant(numbers(256, 1024))
    signs = tf.function(lambda x: tf.reduce_sum(tf.cast(tf.bitcast(x, tf.int32) // 2 < 0, x.dtype)))
    assert signs(x) == (x.numpy() < 0).sum()
    cost = spent(lambda: signs(x).numpy())
    assert (cost["bytes_downloaded"], cost["bytes_uploaded"]) == (4, 0)


def test_a_loop_that_the_host_can_count_never_waits_and_plans_once():
    @tf.function
    def fill(cache, count):
        for i in tf.range(count):
            row = xla.dynamic_slice(cache, [i, 0], [1, 300]) + tf.cast(i, tf.float32)
            cache = tf.reshape(xla.dynamic_update_slice(cache, row, [i + 1, 0]), [40, 300])
        return cache

    cache = tf.identity(np.zeros((40, 300), "float32"))
    fill(cache, tf.constant(3))
    cost = spent(lambda: fill(cache, tf.constant(39)))
    assert (cost["plans"], cost["waits"]) == (0, 0)
    assert fill(cache, tf.constant(39))[:, 7].numpy().tolist() == [0, *np.cumsum(range(39))]


def test_keras_metrics_take_one_wait_and_fit_stops_planning():
    import keras

    layers = [keras.layers.Dense(64), keras.layers.Dropout(0.1), keras.layers.Dense(500, "softmax")]
    model = keras.Sequential([keras.Input((4,)), *layers])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    x, y = numbers(64, 4), np.zeros(64, "int32")
    model.train_on_batch(x, y)
    cost = spent(lambda: model.train_on_batch(x, y))
    assert (cost["waits"], cost["plans"]) == (1, 0)
    assert cost["bytes_downloaded"] <= 64
    model.fit(x, y, batch_size=8, epochs=2)
    cost = spent(lambda: model.fit(x, y, batch_size=8, epochs=3))
    assert (cost["plans"], cost["kernels"]) == (0, 0)


def test_a_session_can_feed_any_tensor_and_run_in_parts():
    with tf.Graph().as_default(), v1.Session() as session:
        a, b = v1.placeholder(tf.float32, [3]), v1.placeholder(tf.float32, [3])
        inner = tf.abs(a) * 2
        first = tf.identity(tf.square(inner) + 1)
        second = tf.identity(tf.square(inner - b) * 3)
        ones = np.ones(3)
        metadata = v1.RunMetadata()
        options = v1.RunOptions(output_partition_graphs=True)
        assert session.run(second, {a: ones, b: ones}, options, metadata)[0] == 3
        assert any(node.op == CLUSTER for graph in metadata.partition_graphs for node in graph.node)
        assert session.run(first, {inner: 5 * ones})[0] == 26
        handle = session.partial_run_setup([first, second], [a, b])
        assert session.partial_run(handle, first, {a: ones})[0] == 5
        assert session.partial_run(handle, second, {b: 0 * ones})[0] == 12


def test_saved_and_frozen_graphs_hold_no_cluster(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(numbers(4, 4))

    @tf.function(input_signature=[tf.TensorSpec([2, 4])])
    def apply(x):
        with tf.device(module.weights.device):
            return tf.nn.relu(x @ module.weights + 1) * 2

    module.apply = apply
    assert CLUSTER in executed_ops(lambda: apply(tf.ones([2, 4])))
    tf.saved_model.save(module, tmp_path)
    assert CLUSTER.encode() not in (tmp_path / "saved_model.pb").read_bytes()
    frozen = convert_to_constants.convert_variables_to_constants_v2(apply.get_concrete_function())
    assert CLUSTER not in str(frozen.graph.as_graph_def())


def test_a_debug_setting_prints_plans_and_kernels():
    code = """
        import tensorflow as tf
        tf.function(lambda x: tf.nn.relu(x @ x) @ x)(tf.ones([20, 20])).numpy()
        """
    child = run_python(code, ANYGPU_DEBUG="plans, kernels")
    assert child.stdout == ""
    assert "MatMul+Relu (matmul" in child.stderr
    assert "anygpu: kernel matmul" in child.stderr


def test_a_step_is_replayed_from_its_files_without_tensorflow(tmp_path):
    code = """
        import tensorflow as tf
        weights = tf.Variable(tf.fill([300, 300], 0.123))
        @tf.function
        def step(x):
            weights.assign_sub(tf.reshape(tf.nn.softmax(x @ weights), [-1, 300]) / 9)
        step(tf.ones([300, 300]))
        """
    run_python(code, ANYGPU_TEST=f"graphs={tmp_path}")
    (name,) = (tmp_path / "order.txt").read_text().split()
    assert (tmp_path / name).stat().st_size < 4096

    def replay(path):
        command = [REPLAY, "--repeats", "1", path]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    report = json.loads(replay(tmp_path / name).stdout)
    assert (report["passed"], report["error"]) == (True, 0)
    assert 2 <= report["launches"] <= 3
    damaged = replay(tmp_path / "order.txt")
    assert (damaged.returncode, "is no graph file" in damaged.stderr) == (2, True)
