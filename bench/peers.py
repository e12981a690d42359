#!/usr/bin/env python3
"""Replays the steps that bench/peers_export.py wrote, and times the same models in PyTorch.

It needs PyTorch and anygpu-replay, and no TensorFlow. ANYGPU_DEVICES picks our device. PyTorch uses
its first CUDA or ROCm device, or else the CPU.
"""

import argparse
import importlib.util
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from processes import in_new_process

BUILT_REPLAY = Path(__file__).resolve().parents[1] / "build" / "bin" / "anygpu-replay"
WARM_UP_STEPS = 3
PEERS = {"eager": "PyTorch eager", "compiled": "PyTorch compiled"}

# Has "device" and "milliseconds", or "failure" with the reason why there is no time.
Run = dict[str, Any]


def replay(step: dict[str, Any], options: argparse.Namespace) -> Run:
    command = [options.replay, "--repeats", str(options.repeats)]
    command += ["--no-check"] * options.no_check
    command += [options.folder / graph for graph in step["graphs"]]
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    try:
        run: Run = json.loads(child.stdout)
    except ValueError:
        run = {}
    if run.get("passed") is False:
        return {"failure": f"the results differ from the unfused form's by {run['error']}"}
    if child.returncode != 0 or "milliseconds" not in run:
        return {"failure": f"anygpu-replay gave no time, and the exit status {child.returncode}"}
    return run


def time_pytorch(step: dict[str, Any], peer: str, options: argparse.Namespace) -> Run:
    """Time as anygpu-replay does: the best step, with the data on the device before and after."""
    import torch

    import peers_torch

    on_gpu = torch.cuda.is_available()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = options.tf32
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    kind = "cuda" if on_gpu else "cpu"
    with torch.device(kind):
        layers, forward, optimizer = peers_torch.BUILDERS[step["model"]](**step["sizes"])
    parameters = sum(weight.numel() for weight in peers_torch.trainable(layers))
    if parameters != step["parameters"]:
        raise ValueError(f"it has {parameters} parameters, and Keras's had {step['parameters']}")
    if step["mixed"]:  # Matrix units need this layout, and PyTorch's tuning guide asks for it.
        layers.to(memory_format=torch.channels_last)
    scaler = torch.amp.GradScaler(kind, enabled=step["mixed"])
    layers.train(optimizer is not None)
    torch.set_grad_enabled(optimizer is not None)
    if peer == "compiled":
        forward = torch.compile(forward, mode=options.compile_mode)

    def seconds_of_a_step() -> float:
        start = time.perf_counter()
        with torch.autocast(kind, torch.float16, enabled=step["mixed"]):
            result = forward()
        if optimizer is not None:
            scaler.scale(result).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    times = [seconds_of_a_step() for _ in range(WARM_UP_STEPS + options.repeats)]
    device = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    best = min(times[WARM_UP_STEPS:])
    return {"device": device, "version": str(torch.__version__), "milliseconds": 1000 * best}


def try_pytorch(*arguments: Any) -> Run:
    """A model may not fit the card, and torch.compile needs a compiler. The others still run."""
    try:
        return time_pytorch(*arguments)
    except Exception as error:
        return {"failure": f"{type(error).__name__}: {error}".splitlines()[0]}


def compare(name: str, options: argparse.Namespace) -> dict[str, Any]:
    step = json.loads((options.folder / f"{name}.json").read_text())
    print(f"{name}: anygpu", file=sys.stderr)
    ours = replay(step, options)
    result = {"sizes": step["sizes"], "anygpu": ours}
    for peer in ["eager"] if options.no_compile else PEERS:
        print(f"{name}: {PEERS[peer]}", file=sys.stderr)
        # A process of its own gives all of the card's memory back.
        run = result[peer] = in_new_process({}, try_pytorch, step, peer, options)
        if "milliseconds" in ours and "milliseconds" in run:
            run["speed_ratio"] = run["milliseconds"] / ours["milliseconds"]
    return result


def failures(models: dict[str, Any]) -> list[str]:
    return [
        f"{name}, {title}: {model[side]['failure']}"
        for name, model in models.items()
        for side, title in {"anygpu": "anygpu", **PEERS}.items()
        if "failure" in model.get(side, {})
    ]


def print_table(results: dict[str, Any]) -> None:
    columns = {
        "Step, ms": ("anygpu", "milliseconds", ".2f"),
        "Host, ms": ("anygpu", "host_milliseconds", ".2f"),
        "Launches": ("anygpu", "launches", "d"),
        "PyTorch eager, ms": ("eager", "milliseconds", ".2f"),
        "Compiled, ms": ("compiled", "milliseconds", ".2f"),
        "Speed / eager": ("eager", "speed_ratio", ".2f"),
        "Speed / compiled": ("compiled", "speed_ratio", ".2f"),
    }
    models = results["models"]
    for side, title in ("anygpu", "anygpu on {device}"), ("eager", "PyTorch {version} on {device}"):
        if runs := [model[side] for model in models.values() if "device" in model[side]]:
            print(title.format(**runs[0]))
    print(f"float32 unless mixed, with TF32 {'allowed' if results['tf32'] else 'off'} in PyTorch")
    if not results["checked"]:
        print("The replayed results were not checked")
    print(f"\n| Model | Sizes | {' | '.join(columns)} |\n|---|---|{'---|' * len(columns)}")
    for name, model in models.items():
        sizes = ", ".join(f"{key} {size}" for key, size in model["sizes"].items())
        cells = [
            format(model[side][key], style) if key in model.get(side, {}) else ""
            for side, key, style in columns.values()
        ]
        print(f"| `{name}` | {sizes} | {' | '.join(cells)} |")
    for failure in results["failures"]:
        print(f"FAILED: {failure}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="as bench/peers_export.py wrote it")
    add("names", nargs="*", metavar="MODEL", help="by default, all that the folder has")
    add("--replay", metavar="PATH", help="anygpu-replay, if not in build/bin or on the PATH")
    add("--repeats", type=int, default=10, metavar="N", help="take the best of N steps")
    add("--no-check", action="store_true", help="do not compare with the unfused form")
    add("--no-compile", action="store_true", help="leave torch.compile out")
    add("--compile-mode", metavar="MODE", help="torch.compile's mode, such as reduce-overhead")
    add("--tf32", action="store_true", help="let PyTorch round float32 operands to TF32")
    add("--json", action="store_true", help="print JSON, not a table")
    options = parser.parse_intermixed_args()

    exported = sorted(file.stem for file in options.folder.glob("*.json"))
    if not exported:
        parser.error(f"{options.folder} has no steps. Write them with bench/peers_export.py")
    if unknown := set(options.names) - set(exported):
        parser.error(f"no model {', '.join(sorted(unknown))}; there are {', '.join(exported)}")
    options.names = options.names or exported
    places = [options.replay] if options.replay else [str(BUILT_REPLAY), BUILT_REPLAY.name]
    options.replay = next(filter(None, map(shutil.which, places)), None)
    if options.replay is None:
        parser.error("anygpu-replay is not there. Build it, or give its path with --replay")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    if importlib.util.find_spec("torch") is None:
        raise SystemExit("This Python has no PyTorch. Install it with: pip install torch")
    models = {name: compare(name, options) for name in options.names}
    results = {
        "tf32": options.tf32,
        "compile_mode": options.compile_mode or "default",
        "checked": not options.no_check,
        "models": models,
        "failures": failures(models),
    }
    if options.json:
        print(json.dumps(results, indent=1))
    else:
        print_table(results)
    return int(bool(results["failures"]))


if __name__ == "__main__":
    sys.exit(main())
