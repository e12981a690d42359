"""The table of hooks into TensorFlow's Python, and those for memory figures and DLPack."""

import contextlib
import gc
import importlib
import sys
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from anygpu import _hooks
from anygpu._hooks import filters, grappler
from anygpu._hooks.conditions import before
from anygpu._hooks.patching import Hook, Patcher
from anygpu._hooks.table import HOOKS
from support import run_python


def test_every_hook_fits_this_tensorflow(device):
    states = {state["target"]: state["state"] for state in _hooks.states()}
    assert {target: s for target, s in states.items() if s not in ("applied", "not needed")} == {}
    assert list(states.values()).count("applied") >= (35 if "XPU" in device else 24)


def test_every_hook_names_its_test():
    for hook in HOOKS:
        file, name = hook.test.split("::")
        assert f"def {name}(" in (Path(__file__).parent / file).read_text(), hook.target


@pytest.mark.usefixtures("device")
def test_a_hook_that_no_longer_fits_says_so_and_changes_nothing(tmp_path, monkeypatch, capfd):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "part.py").write_text(
        "def fits(x, y=1): return x\ndef changed(y): return y"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())

    def double_it(original, *args):
        return 2 * original(*args)

    targets = ["part:fits", "part:changed", "part:gone", "moved:fits"]
    patcher = Patcher(Hook(f"library.{target}", "x", double_it, "") for target in targets)
    patcher.start()
    part = importlib.import_module("library.part")
    assert (part.fits(3), part.changed(3)) == (6, 3)
    reasons = ["it takes (y), not (x)", "there is no gone", "there is no such module"]
    assert list(patcher.states.values()) == ["applied", *(f"does not fit: {r}" for r in reasons)]
    lines = capfd.readouterr().err.splitlines()
    assert sorted(line.rpartition(": ")[2] for line in lines) == reasons
    assert all(line.startswith("anygpu: cannot double it, since library.") for line in lines)


def test_no_python_of_ours_loads_without_a_device():
    code = "import sys, tensorflow; print('anygpu' in sys.modules)"
    assert run_python(code, ANYGPU_DEVICES="none").stdout == "False\n"


def test_tensorflow_imports_when_the_hooks_cannot():
    child = run_python("import sys; sys.modules['anygpu'] = None; import tensorflow")
    assert "anygpu._hooks did not load" in child.stderr


def test_memory_info_follows_a_tensor(device):
    name, size = device[1:], 1 << 22
    with tf.device(device):
        held = tf.identity(np.ones(size // 4, "float32"))
        tf.config.experimental.reset_memory_stats(name)
        during = tf.config.experimental.get_memory_info(name)
        assert held.numpy()[-1] == 1
        del held
    tf.config.experimental.reset_memory_stats(name)
    after = tf.config.experimental.get_memory_info(name)
    assert during["peak"] >= during["current"] >= size
    assert after["peak"] == after["current"] <= during["current"] - size


def test_dlpack_refuses_only_our_tensors(device):
    with tf.device(device):
        ours = tf.identity([1.0, 2.0])
    with pytest.raises(BufferError, match="Copy it to the host"):
        tf.experimental.dlpack.to_dlpack(ours)
    with tf.device("CPU"):
        capsule = tf.experimental.dlpack.to_dlpack(tf.identity(ours))
        assert tf.experimental.dlpack.from_dlpack(capsule).numpy().tolist() == [1.0, 2.0]


def test_an_error_inside_a_hook_keeps_no_tensor_alive(device):
    def compute():
        x = tf.ones([3]) * 2
        with contextlib.suppress(TypeError):
            tf.constant(x, tf.int32)
        return weakref.ref(x)

    gc.disable()
    try:
        assert compute()() is None
    finally:
        gc.enable()


@pytest.mark.skipif(before(14)(), reason="TensorFlow itself shares it")
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8", "bool"])
@pytest.mark.parametrize("place", ["CPU", "device", None])
def test_a_tensor_never_shares_an_arrays_memory(device, place, dtype):
    # TensorFlow shares only memory that is aligned as its own is.
    memory = np.zeros((1 << 20) + 64, np.uint8)
    start = -memory.ctypes.data % 64
    array = memory[start : start + (1 << 20)].view(dtype)
    with tf.device(device if place == "device" else place):
        tensors = [tf.constant(array), tf.convert_to_tensor(array[::2]), tf.identity(array)]
        if dtype == "uint8":
            tensors.append(tf.constant(array, tf.int32))
    array[:] = 1
    assert not any(tensor.numpy().any() for tensor in tensors)


@pytest.mark.usefixtures("device")
def test_equal_function_types_have_equal_hashes():
    variable = tf.Variable(2.0)
    function = tf.function(lambda x: x * variable)
    results = [function(tf.ones(size)).numpy().sum() for size in (1, 2, 1, 2)]
    assert (results, function.experimental_get_tracing_count()) == ([2, 4, 2, 4], 2)
    twins = [tf.function(lambda x: x * variable).get_concrete_function(tf.ones(3)) for _ in "ab"]
    assert len({getattr(twin, "function_type", None) for twin in twins}) == 1


def our_frames(action):
    """Name the Python functions of ours that a second run of the action calls."""
    package, names = str(Path(_hooks.__file__).parents[1]), []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(package):
            names.append(frame.f_code.co_name)

    action()
    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return names


@pytest.mark.usefixtures("device")
def test_ops_run_no_python_of_ours_and_functions_only_their_shortcuts():
    variable = tf.Variable(tf.ones([4, 4]))
    function = tf.function(lambda x: x @ x)

    def step():
        with tf.GradientTape() as tape:
            x = 0.25 * function(variable + np.float32(1))
            # A TensorShape takes an op off TensorFlow's fast path.
            x = tf.add_n([tf.reshape(x, x.shape), tf.zeros_like(x)])
            loss = tf.reduce_sum(tf.split(x, 2)[0])
        variable.assign_sub(1e-3 * tape.gradient(loss, variable))

    step()  # The gradient's function is traced.
    shortcuts = {"call_function", "describe", "captured_inputs"}
    if not before(19)():
        shortcuts |= {"call_flat", "is_plain_call"}
    # From Python 3.12 on, a comprehension has no frame.
    assert set(our_frames(step)) - {"<listcomp>"} == shortcuts
    assert "saw_eager_op" in our_frames(lambda: tf.linalg.sqrtm(variable))


@pytest.mark.usefixtures("device")
def test_filters_pass_on_results_and_errors_and_keep_nothing_alive():
    class Result:
        device = "/job:localhost/replica:0/task:0/device:CPU:0"

    class Failure(LookupError):
        pass

    def run(action, *, result=None):
        return action(result)

    def give(result):
        return result

    def fail(result):
        raise Failure(result)

    calls = []
    observed = filters.observing_cpu_results(run, lambda args, _: calls.append(args))
    refused = filters.observing_cpu_results(run, lambda _, result: fail(result))
    ignored = filters.handling_errors(run, LookupError, lambda *_: None)
    mended = filters.handling_errors(run, LookupError, lambda _, args, kwargs: kwargs["result"])
    unhandled = filters.handling_errors(run, TypeError, lambda *_: 1)
    detoured = filters.detouring_other_names(run, 0, {give}, lambda *_, **__: "detour")

    result = Result()
    for value in result, [result, 1], [1, result], [], None:
        assert observed(give, result=value) is value
    assert calls == [(give,), (give,)]
    assert mended(fail, result=result) is detoured(give, result=result) is result
    assert detoured(fail) == detoured([]) == detoured(action=give) == "detour"
    for wrapper, action in (observed, fail), (refused, give), (ignored, fail), (unhandled, fail):
        with pytest.raises(Failure):
            wrapper(action, result=result)
    alive = weakref.ref(result)
    del result
    gc.collect()
    assert alive() is None


@pytest.mark.usefixtures("device")
def test_clusters_are_suspended_while_a_program_runs_grappler(monkeypatch):
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
    from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

    plugin = mock.Mock()
    monkeypatch.setattr(grappler, "plugin", lambda: plugin)
    bracket = [mock.call(1), mock.call(0)]

    weight = tf.Variable(2.0)
    function = tf.function(lambda x: x * weight).get_concrete_function(tf.TensorSpec([]))
    assert function(tf.constant(3.0)) == 6
    assert plugin.anygpu_suspend_clusters.mock_calls == []
    convert_variables_to_constants_v2(function)
    assert plugin.anygpu_suspend_clusters.mock_calls == bracket

    with pytest.raises((ValueError, tf.errors.OpError)):
        OptimizeGraph(tf.compat.v1.ConfigProto(), MetaGraphDef())  # It has nothing to fetch.
    assert plugin.anygpu_suspend_clusters.mock_calls == 2 * bracket


def test_python_exits_while_threads_are_inside_the_filters():
    code = """
        import sys, threading, time, tensorflow
        from anygpu._hooks import filters

        def work(function):
            while function(1e-4) is None:
                steps.release()

        # No op stands in for sleep(), since TensorFlow itself may abort when it is ended in one.
        steps = threading.Semaphore(0)
        for function in (
            filters.observing_cpu_results(time.sleep, print),
            filters.handling_errors(time.sleep, OSError, print),
            filters.detouring_other_names(print, 0, set(), time.sleep),
            filters.detouring_large_arrays(time.sleep, float, 1, print),
        ):
            threading.Thread(target=work, args=[function], daemon=True).start()
        assert all(steps.acquire(timeout=300) for _ in range(500))
        sys.exit(7)
    """
    child = run_python(code, check=False)
    assert child.returncode == 7, child.stderr
