"""Runs Python or the anygpu command in a child process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

CHILD_SECONDS = 600
ROOT = Path(__file__).resolve().parents[2]
INSTALLED = Path(sys.executable).with_name("anygpu")
COMMAND = INSTALLED if INSTALLED.exists() else ROOT / "build" / "bin" / "anygpu"
REPLAY = ROOT / ("build-package" if INSTALLED.exists() else "build") / "bin" / "anygpu-replay"
# A software driver would otherwise get kernels shaped for a CPU, which no user runs.
GPU_KERNELS = "architecture=rdna,half=on,refine_division=on"


def with_gpu_kernels(switches):
    """Return a value for ANYGPU_TEST. The given switches override the default ones."""
    return switches if switches.startswith(GPU_KERNELS) else f"{GPU_KERNELS},{switches}"


def environment_with(changes):
    """Return this process's variables with those changes. None unsets one."""
    if changes.get("ANYGPU_TEST"):
        changes = {**changes, "ANYGPU_TEST": with_gpu_kernels(changes["ANYGPU_TEST"])}
    return {k: str(v) for k, v in {**os.environ, **changes}.items() if v is not None}


def run_command(*words, devices="", **environment):
    """Return the finished anygpu command. Keywords set environment variables."""
    return subprocess.run(
        [COMMAND, *words],
        env=environment_with({"ANYGPU_DEVICES": devices, **environment}),
        capture_output=True,
        text=True,
        timeout=CHILD_SECONDS,
        check=False,
    )


def run_python(code, *, check=True, **environment):
    """Return the finished process. Keywords set environment variables; None unsets one."""
    child = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=environment_with(environment),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=CHILD_SECONDS,
        check=False,
    )
    if check:
        assert child.returncode == 0, child.stderr[-4000:]
    return child
