"""The benchmarks report a time only for right results, and fail when a cost grows too fast."""

import argparse
import importlib
import inspect
import json
import sys

import numpy as np
import pytest

from support import ROOT

RAMP = np.linspace(-1, 1, 1000)


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("run")


def compare(bench, monkeypatch, got, expected):
    """Run the comparison with a mock for the measuring processes."""

    def measure(_name, _seconds, env, results_file):
        results = expected if env == bench.NO_GPU else got
        importlib.import_module("agreement").save_results(results_file, results)
        return {"device": "mock"}

    monkeypatch.setattr(bench, "measure", measure)
    options = argparse.Namespace(warm=True, seconds=0, unfused=False)
    return bench.compare("convolution", options, vendor=False)


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        pytest.param([1e-9], [1e-3], id="small"),
        pytest.param([np.append(RAMP[:-1], 0.99)], [RAMP], id="last element"),
        pytest.param([RAMP * 1e6, 2e-3], [RAMP * 1e6, 1e-3], id="beside a large result"),
        pytest.param([RAMP, np.nan], [RAMP, 1.0], id="nan"),
        pytest.param([np.inf], [np.inf], id="both diverged"),
        pytest.param([1e-30], [0.0], id="zero"),
        pytest.param([np.ones(1)], [np.ones(3)], id="shape"),
    ],
)
def test_wrong_results_are_refused(bench, monkeypatch, got, expected):
    with pytest.raises(bench.MeasurementError, match="differ from the CPU's"):
        compare(bench, monkeypatch, got, expected)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_rounding_is_accepted_at_any_scale(bench, monkeypatch, scale):
    runs = compare(bench, monkeypatch, [(RAMP + 1e-6) * scale, 0.0], [RAMP * scale, 0.0])
    assert runs["anygpu"]["relative_error"] == pytest.approx(1e-6)


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module


@pytest.mark.parametrize(
    ("steps", "seconds", "late_mib", "expected"),
    [
        ((100, 1100), (1, 14), 1, []),
        ((100, 1300), None, 0, ["case: planner_steps grew 13.0 times"]),
        ((0, 0), None, 0, ["case: the planner counted no steps"]),
        ((100, 1000), (1, 20), 0, ["case: seconds grew 20.0 times"]),
        ((1, 1), None, 3, ["shapes: host memory grew by 3.00 MiB from 5 to 7 shapes"]),
    ],
)
def test_scaling_fails_on_growth(load, steps, seconds, late_mib, expected):
    both = [{"planner_steps": count} for count in steps]
    for costs, time in zip(both, seconds or ()):
        costs["seconds"] = time
    memory = {5: 500, 6: 500 + late_mib, 7: 500}
    samples = [{"shapes": count, "host_bytes": mib << 20} for count, mib in memory.items()]
    assert load("scaling").failures({"programs": {"case": both}, "shapes": samples}) == expected


def test_an_export_lists_the_clusters_of_one_step(load, tmp_path):
    graphs_of = load("peers_export").graphs_of
    runs = iter(["build\na\nb\na\n", "a\nb\na\n", "a\nb\na\n"])

    def step():
        with (tmp_path / "order.txt").open("a") as order:
            order.write(next(runs, ""))

    assert graphs_of(step, tmp_path) == ["a", "b", "a"]
    with pytest.raises(SystemExit, match="no cluster"):
        graphs_of(step, tmp_path)


REPLAYED = {
    "device": "mock",
    "milliseconds": 2.0,
    "host_milliseconds": 0.5,
    "launches": 7,
    "error": 0.25,
    "passed": True,
}


@pytest.mark.parametrize(
    ("output", "status", "lines"),
    [
        (REPLAYED, 0, ["| `lstm` | units 4 | 2.00 | 0.50 | 7 | 3.00 | 1.00 | 1.50 | 0.50 |"]),
        (
            REPLAYED | {"passed": False},
            1,
            [
                "| `lstm` | units 4 |  |  |  | 3.00 | 1.00 |  |  |",
                "FAILED: lstm, anygpu: the results differ from the unfused form's by 0.25",
            ],
        ),
        (None, 2, ["FAILED: lstm, anygpu: anygpu-replay gave no time, and the exit status 2"]),
    ],
)
def test_peers_gives_ratios_only_for_a_replay_that_passed(
    load, monkeypatch, tmp_path, capsys, output, status, lines
):
    peers = load("peers")
    (tmp_path / "lstm.json").write_text(json.dumps({"sizes": {"units": 4}, "graphs": ["b", "a"]}))
    replay = tmp_path / "replay"
    printed = json.dumps(output) if output else ""
    replay.write_text(f'#!/bin/sh\necho "$@" >"$0.words"\necho \'{printed}\'\nexit {status}\n')
    replay.chmod(0o755)

    def time_pytorch(_env, _function, _step, peer, _options):
        return {"device": "mock", "version": "0", "milliseconds": 3 if peer == "eager" else 1}

    (tmp_path / "torch.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(peers, "in_new_process", time_pytorch)
    monkeypatch.setattr(sys, "argv", ["peers", str(tmp_path), "--replay", str(replay)])
    assert peers.main() == int(status != 0)
    assert capsys.readouterr().out.splitlines()[-len(lines) :] == lines
    assert (tmp_path / "replay.words").read_text() == f"--repeats 10 {tmp_path}/b {tmp_path}/a\n"


def test_every_exported_model_takes_its_sizes(load):
    taken = {
        n: set(inspect.signature(b).parameters) for n, b in load("peers_keras").BUILDERS.items()
    }
    exported = load("peers_export").SIZES
    assert set(taken) <= set(exported)
    for name, sizes in exported.items():
        assert set(sizes) == taken[name.removesuffix("-mixed")]
