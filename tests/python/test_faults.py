"""What a TensorFlow program sees of a driver that fails. tests/engine tries every driver call."""

import pytest

from support import run_command, run_python

FULL_CARD = """
    import numpy as np, pytest, tensorflow as tf

    weights = tf.Variable(np.arange(1000, dtype="float32"))
    weights.assign_add(weights)
    live = []
    with pytest.raises(tf.errors.ResourceExhaustedError, match="Fill needs 16.0 MiB.* driver"):
        while len(live) < 12:
            live.append(tf.fill([1 << 22], float(len(live))))
    assert len(live) > 3 and [x.numpy()[-1] for x in live] == list(range(len(live)))
    with pytest.raises(tf.errors.ResourceExhaustedError, match="needs 16.0 MiB.* driver"):
        tf.Variable(np.ones(1 << 22, "float32"))
    del live[2:]
    assert (live[1] + 1).numpy()[-1] == 2
    assert weights.numpy()[-1] == 1998
"""

# Batch norm, the metrics and weight decay replace their variables, and Adam updates in place.
TRAINING = """
    import keras, numpy as np, pytest, tensorflow as tf

    L = keras.layers
    keras.utils.set_random_seed(0)
    layers = [L.RepeatVector(64), L.Dense(64), L.BatchNormalization(), L.LayerNormalization()]
    model = keras.Sequential([keras.Input((1,)), *layers, L.Softmax(), L.GlobalAveragePooling1D()])
    model.compile(keras.optimizers.Adam(weight_decay=10), "mse")
    random = np.random.default_rng(0)
    x, y = random.random((4096, 1), "f4"), random.random((4096, 64), "f4")

    def fit(count):
        return model.fit(x[:count], y[:count], batch_size=count, verbose=0).history["loss"][0]

    for count in 4096, 2048:
        old = model.get_weights()
        with pytest.raises(tf.errors.ResourceExhaustedError, match="the driver refused"):
            fit(count)
        # The gradients were never complete. The decay and the moving averages do not need them.
        dense = x[:count] @ old[0] + old[1]
        new = [0.99 * weight for weight in old]
        new[4] += 0.01 * dense.mean(0)
        new[5] += 0.01 * dense.var(0)
        for i, weight in enumerate(model.get_weights()):
            stepped = np.allclose(weight, new[i], rtol=1e-4, atol=1e-7)
            assert stepped or np.array_equal(weight, old[i]), i
        assert 0.2 < fit(8) < 0.4
        assert not np.array_equal(model.get_weights()[0], old[0])
"""

# Ballast leaves a random amount of the card, so that the refusal comes at a random op of a step.
CROWDED_TRAINING = """
    import contextlib, keras, numpy as np, tensorflow as tf

    def build():
        L = keras.layers
        layers = [L.Dense(256, "tanh"), L.BatchNormalization(), L.Dense(256, "tanh"), L.Dense(4)]
        model = keras.Sequential([keras.Input((64,)), *layers])
        model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "mse")
        model.train_on_batch(x[:8], y[:8])
        return model, model.weights + model.optimizer.variables

    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(128, 64)).astype("f4"), random.normal(size=(128, 4)).astype("f4")
    model, variables = build()
    with tf.device("CPU"):
        twin, twins = build()

    def runs(count, free_chunks):
        ballast = []
        with contextlib.suppress(tf.errors.ResourceExhaustedError):
            while True:
                ballast.append(tf.fill([1 << 14], 1.0))
        del ballast[-free_chunks:]
        with contextlib.suppress(tf.errors.ResourceExhaustedError):
            model.train_on_batch(x[:count], y[:count])
            return True
        return False

    def step(count, free_chunks):
        old = [v.numpy() for v in variables]
        with tf.device("CPU"):
            for variable, value in zip(twins, old):
                variable.assign(value)
            twin.train_on_batch(x[:count], y[:count])
        ran = runs(count, free_chunks)
        for variable, before, after in zip(variables, old, twins):
            is_new = np.allclose(variable.numpy(), after.numpy(), rtol=1e-4, atol=1e-6)
            assert is_new or (not ran and np.array_equal(variable.numpy(), before)), variable.path
        return ran

    refusals = 0
    for free_chunks in random.integers(1, 32, 12):
        refusals += not step(128, free_chunks)
        assert step(8, 24)
    assert refusals >= 4, refusals
"""

# TensorFlow copies a variable that has a reader before it updates it, and trusts the copy.
REFUSED_COPY = """
    import numpy as np, pytest, tensorflow as tf

    values = np.arange(1000, dtype="float32")
    with tf.device("GPU"):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[1000], shared_name="v")
        reader = tf.constant(values)
        tf.raw_ops.AssignVariableOp(resource=handle, value=reader)
        amount = tf.constant(values + 1)
        uncompiled = tf.exp(amount)
        with pytest.raises(tf.errors.OpError, match="vkCreateComputePipelines failed"):
            tf.raw_ops.AssignAddVariableOp(resource=handle, value=amount)
        del uncompiled
        kept = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
        assert (kept.numpy() == values).all()
"""

LOST_DEVICE = """
    import pytest, tensorflow as tf

    step = tf.function(lambda x: x + 1)
    x, steps = tf.zeros([1000]), 0
    with pytest.raises(tf.errors.UnavailableError, match="{words}"):
        while steps < 20:
            x, steps = step(x), steps + 1
            assert (x.numpy() == steps).all()
    assert steps > 1
    for use in x.numpy, lambda: x * 2, lambda: step(x):
        with pytest.raises(tf.errors.OpError):
            use()
    with tf.device("CPU"):
        assert tf.reduce_sum(tf.ones([7])) == 7
"""


@pytest.mark.parametrize("api", ["vulkan", "opencl"])
def test_work_goes_on_after_the_driver_refuses_memory(api):
    run_python(FULL_CARD, ANYGPU_DEVICES=api, ANYGPU_TEST=f"card_bytes={160 << 20},check=off")


def test_fit_raises_when_the_driver_refuses_memory_and_a_smaller_batch_runs():
    run_python(TRAINING, ANYGPU_DEVICES="vulkan", ANYGPU_TEST="card_bytes=100000000")


def test_training_recovers_from_refusals_at_random_points():
    switches = f"card_bytes={8 << 20},staging_bytes=65536,check=off"
    run_python(CROWDED_TRAINING, ANYGPU_DEVICES="vulkan", ANYGPU_TEST=switches)


def test_a_variable_keeps_its_value_when_its_copy_is_refused():
    switches = "fail=vkCreateComputePipelines:1+:-13,fusion=off,check=off"
    child = run_python(
        REFUSED_COPY, ANYGPU_DEVICES="vulkan", ANYGPU_TEST=switches, ANYGPU_LOG="debug"
    )
    assert "copying a variable through the host" in child.stderr


@pytest.mark.parametrize(
    ("api", "fault", "words"),
    [
        ("vulkan", "vkQueueSubmit:7:-4", "VK_ERROR_DEVICE_LOST"),
        ("opencl", "clEnqueueNDRangeKernel:4:drop", "failed to run a kernel"),
    ],
)
def test_a_lost_device_raises_from_then_on_and_gives_no_stale_numbers(api, fault, words):
    child = run_python(
        LOST_DEVICE.format(words=words), ANYGPU_DEVICES=api, ANYGPU_TEST=f"fail={fault},check=off"
    )
    assert "GPU:0 has stopped" in child.stderr


@pytest.mark.parametrize(
    ("api", "fault", "words"),
    [
        ("vulkan", "vkCreateDevice:1+:-4", "vkCreateDevice failed"),
        ("opencl", "clCreateContext:1+:-2", "failed to open the device"),
        ("vulkan", "vkCreateComputePipelines:1+:-13", "vkCreateComputePipelines failed"),
        ("opencl", "clBuildProgram:1+:-11", "failed to compile"),
    ],
)
def test_the_selftest_names_a_driver_that_does_not_start(api, fault, words):
    child = run_command("selftest", devices=api, ANYGPU_TEST=f"fail={fault}")
    assert child.returncode == 1
    assert words in child.stdout + child.stderr
