"""Judges and prints what each GPU compiler makes of our kernels. Run it by scripts/test-drivers."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compilers import COMPILERS, CompileError, Gpu, Kernel, Setup

OPS = ["matmul", "conv-forward", "conv-input-gradient", "conv-filter-gradient", "matmul-float16"]
MODELS = [f"{model}-float{bits}" for model in ("cnn", "transformer") for bits in (32, 16)]
# Two workgroups of this size must fit into the 65,536 registers of NVIDIA's SM.
NVIDIA_THREADS, NVIDIA_REGISTERS = 256, 128


def faults_of(gpu: Gpu, kernels: list[Kernel]) -> Iterator[str]:
    for workload in OPS[:1] + MODELS:
        if not any(kernel.facts["workload"] == workload for kernel in kernels):
            yield f"{workload} gave no kernel"
    for found in {kernel.facts["generation"] for kernel in kernels} - {gpu.generation}:
        yield f"it is taken for {found}, and not for {gpu.generation}"
    for kernel in kernels:
        name = "{name} ({workload}, {threads} threads)".format(**kernel.facts)
        if kernel.spills:
            yield f"{name} spills {kernel.spills}"
        if kernel.narrow_loads:
            yield f"{name} feeds its matrix units with {kernel.narrow_loads} two-byte shared loads"
        if kernel.is_matmul and kernel.fusable == 0:
            yield f"{name} has only precise multiplies and adds, which no driver may fuse"
        if kernel.fusable and not kernel.has_matmul_loop:
            yield f"{name} has multiplies and adds that a driver may reorder"
        is_limited = gpu.chip.startswith("10de:") and kernel.facts["threads"] == NVIDIA_THREADS
        if is_limited and kernel.is_matmul and (kernel.registers or 0) > NVIDIA_REGISTERS:
            yield f"{name} takes {kernel.registers} registers, so an SM holds one workgroup"


def figures_of(kernels: list[Kernel]) -> list[str]:
    measured = {kernel.facts["workload"]: kernel for kernel in kernels if kernel.is_measured}
    shares = [measured[op].share if op in measured else None for op in OPS]
    matmuls = [kernel for kernel in kernels if kernel.is_matmul]
    notes = []
    if registers := [kernel.registers for kernel in matmuls if kernel.registers]:
        notes.append(f"up to {max(registers)} registers")
    if lanes := sorted({kernel.lanes for kernel in matmuls if kernel.lanes}):
        notes.append(f"{' or '.join(map(str, lanes))} lanes")
    if any(kernel.facts["has_matrices"] for kernel in matmuls):
        notes.append("float16 on matrix units")
    elif any(kernel.facts["has_dot2"] for kernel in matmuls):
        notes.append("float16 with dot2")
    if "matmul" in measured and measured["matmul"].fusable is not None:
        notes.append(f"{measured['matmul'].fusable} fusable multiply-adds in `matmul`")
    return [str(len(kernels)), *(f"{x:.3f}" if x else "" for x in shares), "; ".join(notes)]


def check(setup: Setup, compiler: str, gpu: Gpu) -> tuple[list[str], list[str], str]:
    """Return a row of the table, the faults, and the version of the driver if it has one."""
    start = [compiler, gpu.name, gpu.generation]
    try:
        kernels = list(COMPILERS[compiler][0](setup, gpu))
    except (CompileError, ValueError) as error:
        return [*start, "failed"], [str(error)], ""
    driver = kernels[0].facts["driver"] if kernels else ""
    return start + figures_of(kernels), list(faults_of(gpu, kernels)), driver


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--gpus", type=str.split, default=[])
    parser.add_argument("compilers", nargs="+", choices=COMPILERS)
    options = parser.parse_args()
    setup = Setup(options.tools, options.program.resolve())
    jobs = [(name, gpu) for name in options.compilers for gpu in COMPILERS[name][1]]
    if unknown := set(options.gpus) - {gpu.name for _, gpu in jobs}:
        parser.error(f"these compilers have no GPU {', '.join(sorted(unknown))}")
    jobs = [(name, gpu) for name, gpu in jobs if gpu.name in options.gpus or not options.gpus]

    heading = ["Compiler", "GPU", "Generation", "Kernels", *(f"`{op}`" for op in OPS), "Matmuls"]
    print_row(heading)
    print("|---" * len(heading) + "|")
    failures, drivers = [], set()
    with ThreadPoolExecutor(options.jobs) as pool:
        for row, faults, driver in pool.map(lambda job: check(setup, *job), jobs):
            print_row(row)
            failures += [f"FAILED: {row[0]} on {row[1]}: {fault}" for fault in faults]
            drivers.add(driver)
    print(*sorted(drivers | {""}), *failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
