"""Clusters run attentions as flash attention, and anything else as its plain ops."""

import json
import subprocess

import numpy as np
import pytest

import attention_programs as programs
import reference
from support import REPLAY, ROOT, environment_with, run_python

PASSES = ["attention", "attention_query_gradient", "attention_key_value_gradient"]
# As a share of the largest element. The plain ops round every tensor of scores to half precision.
TOLERANCES = {"float32": 1e-5, "float16": 1e-2, "bfloat16": 6e-2}
# It compiles nothing, and has matrices.
INTERPRETER = {"ANYGPU_DEVICES": "interpreter", "ANYGPU_TEST": "subgroup=32"}


@pytest.fixture(scope="module")
def ours():
    process = reference.Process(ANYGPU_DEBUG="plans", **INTERPRETER)
    yield process
    process.stop()


def attention_kernels(kernels):
    return [kernel for kernel in kernels if kernel.startswith("attention")]


def assert_close(actual, expected, dtype="float32"):
    for got, wanted in zip(actual, expected, strict=True):
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=TOLERANCES[dtype] * largest)


def check(ours, passes, name, dtype="float32", **options):
    actual, kernels = ours.call(programs.run, name, dtype, **options)
    assert kernels and attention_kernels(kernels) == passes
    assert_close(actual, reference.call(programs.run, name, dtype, **options)[0], dtype)


@pytest.mark.parametrize("name", programs.FLASH)
def test_an_attention_and_its_gradients_take_three_kernels(ours, name):
    check(ours, PASSES, name)


@pytest.mark.parametrize("name", ["multi_head_masked", "multi_head_dropout", "bert", "gemma"])
def test_the_batch_size_may_be_unknown(ours, name):
    check(ours, PASSES, name, any_batch=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("multi_head_dropout", "float16"),
        ("dot_product", "float16"),
        ("grouped_dropout", "bfloat16"),
    ],
)
def test_half_precision(ours, name, dtype):
    check(ours, PASSES, name, dtype)


@pytest.mark.parametrize("name", ["multi_head_dropout", "dot_product", "bert"])
def test_a_gradient_may_come_before_the_output(ours, name):
    check(ours, PASSES, name, linear_loss=True)


@pytest.mark.parametrize("name", programs.PLAIN)
def test_anything_else_keeps_its_plain_ops(ours, name):
    check(ours, [], name)


def test_the_gradients_see_a_variable_as_the_forward_pass_did(ours):
    actual, kernels = ours.call(programs.updates_its_mask)
    assert attention_kernels(kernels) == PASSES
    assert_close(actual, reference.call(programs.updates_its_mask)[0])


def test_no_scores_are_stored_unless_it_is_switched_off():
    length = 128
    score_bytes = 8 * length * length * 4
    peaks = []
    for disabled in None, "attention":
        process = reference.Process(ANYGPU_DISABLE=disabled, **INTERPRETER)
        peaks.append(process.call(programs.peak_bytes, length))
        process.stop()
    assert peaks[0] < score_bytes / 2 and peaks[1] > 2 * score_bytes


def test_a_replay_allows_for_rounding_and_no_more(tmp_path):
    code = f"""
        import sys
        sys.path.insert(0, {str(ROOT / "tests" / "python")!r})
        import attention_programs
        attention_programs.run("multi_head_dropout")
        """
    run_python(code, ANYGPU_DEVICES="interpreter", ANYGPU_TEST=f"graphs={tmp_path}")
    graph = max(tmp_path.glob("*.graph"), key=lambda path: path.stat().st_size)

    def replay(switches):
        environment = environment_with(INTERPRETER | {"ANYGPU_TEST": switches})
        command = [REPLAY, "--repeats", "1", graph]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        return json.loads(done.stdout)

    report = replay("attention=on")
    assert report["passed"] and report["error"] > 0
    assert replay("attention=off")["error"] == 0
    assert not replay("wrong=attention")["passed"]
