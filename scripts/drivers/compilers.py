"""Runs each GPU compiler on the kernels of tests/drivers, and collects what it says about them."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import machine_code


@dataclass(frozen=True)
class Setup:
    tools: Path  # What install.sh has filled.
    program: Path  # model_kernels
    workloads: Sequence[str] = ("ops", "tiles", "models", "paths")


@dataclass(frozen=True)
class Gpu:
    name: str  # As its compiler knows it.
    generation: str  # What the table of generations must make of it.
    chip: str = ""  # VENDOR:DEVICE, where no driver tells.


@dataclass
class Kernel:
    facts: dict[str, Any]  # From model_kernels.
    spills: int = 0  # In the compiler's own unit.
    registers: int | None = None
    lanes: int | None = None
    share: float | None = None
    fusable: int | None = None  # Multiply-adds that a Direct3D driver may join.
    narrow_loads: int = 0  # Of two bytes from shared memory, in a kernel with matrices.

    @property
    def is_matmul(self) -> bool:
        return re.match("matmul|conv", self.facts["name"]) is not None

    @property
    def has_matmul_loop(self) -> bool:
        return self.is_matmul or bool(re.match("attention|fused_winograd", self.facts["name"]))

    @property
    def is_measured(self) -> bool:
        return self.is_matmul and self.facts["set"] == "ops" and not self.facts["has_matrices"]

    def measure(self, listing: str, syntax: machine_code.Syntax) -> None:
        if self.facts["has_matrices"]:
            self.narrow_loads = len(re.findall(r"\bds_(?:load|read)_[ui]16", listing))
        if self.is_measured:
            self.share = machine_code.multiply_add_share(listing, syntax)


class CompileError(Exception):
    pass


Words = Sequence[str | Path]


def run(command: Words, **variables: str) -> str:
    """Return both streams in one. The user's settings of drivers and of anygpu do not apply."""
    environment = {"PATH": os.environ["PATH"], **variables}
    done = subprocess.run(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise CompileError(f"{words} ended with {done.returncode}:\n{done.stdout[-1500:]}")
    return done.stdout


def loader(root: Path) -> list[str | Path]:
    """What runs a program on the libraries that are unpacked there."""
    (found,) = [*root.glob("usr/lib/*/ld-linux*.so.?"), *root.glob("lib/*/ld-linux*.so.?")]
    folders = [root / start / found.parent.name for start in ("usr/lib", "lib")]
    return [found, "--library-path", ":".join(map(str, folders))]


def kernels_in(output: str, workloads: str) -> Iterator[tuple[Kernel, str]]:
    """Each kernel, and what the driver printed while it compiled it."""
    parts = re.split(r"(?m)^@kernel (.*)$", output)
    for printed, facts in zip(parts[::2], parts[1::2]):
        yield Kernel({**json.loads(facts), "set": workloads}), printed


def through_mesa(
    setup: Setup, driver: str, shim: str | Path, gpu: dict[str, str], listings: dict[str, str]
) -> Iterator[tuple[Kernel, str]]:
    """Runs a Vulkan driver on a mock kernel driver. Listings are slow, so only the ops get them."""
    mesa = setup.tools / "mesa"
    variables = {
        "VK_DRIVER_FILES": str(mesa / f"usr/share/vulkan/icd.d/{driver}_icd.json"),
        "VK_LOADER_LAYERS_DISABLE": "~all~",
        "MESA_SHADER_CACHE_DISABLE": "true",
        **gpu,
    }
    for workloads in setup.workloads:
        more = listings if workloads == "ops" else {}
        command = [*loader(mesa), "--preload", shim, setup.program, "vulkan", workloads]
        yield from kernels_in(run(command, **variables, **more), workloads)


def from_files(setup: Setup, form: str, gpu: Gpu) -> Iterator[tuple[Kernel, Path]]:
    for workloads in setup.workloads:
        with tempfile.TemporaryDirectory() as folder:
            output = run([setup.program, form, workloads, folder], ANYGPU_TEST=f"chip={gpu.chip}")
            for kernel, _ in kernels_in(output, workloads):
                yield kernel, Path(kernel.facts["file"])


def figure(kernel: Kernel, *names: str) -> int:
    return sum(int(kernel.facts["statistics"][name]) for name in names)


def number(pattern: str, output: str) -> int:
    if not (found := re.search(pattern, output)):
        raise CompileError(f"the compiler's output lacks {pattern!r}:\n{output[-1500:]}")
    return int(found[1])


def radv(setup: Setup, gpu: Gpu) -> Iterator[Kernel]:
    shim, which = "libamdgpu_noop_drm_shim.so", {"AMDGPU_GPU_ID": gpu.name}
    for kernel, listing in through_mesa(setup, "radeon", shim, which, {"RADV_DEBUG": "cs,asm"}):
        kernel.spills = figure(kernel, "Spilled VGPRs", "Spilled SGPRs", "Scratch size")
        kernel.registers = figure(kernel, "VGPRs")
        kernel.measure(listing.rpartition("disasm:")[2], machine_code.AMD)
        yield kernel


def nvk(setup: Setup, gpu: Gpu) -> Iterator[Kernel]:
    shim = "libnouveau_noop_drm_shim.so"
    # The mock gives every chip one PCI id and two SMs, and knows none after Ampere.
    which = {"NOUVEAU_CHIPSET": gpu.name, "ANYGPU_TEST": f"chip={gpu.chip}"}
    for kernel, listing in through_mesa(setup, "nouveau", shim, which, {"NAK_DEBUG": "print"}):
        kernel.spills = figure(kernel, "Spills to memory")
        kernel.registers = figure(kernel, "Number of GPRs")
        kernel.measure(listing.rpartition("NAK IR after")[2], machine_code.NAK)
        yield kernel


def anv(setup: Setup, gpu: Gpu) -> Iterator[Kernel]:
    shim = setup.tools / "mesa-tools/libintel_noop_drm_shim.so"
    which = {"INTEL_STUB_GPU_DEVICE_ID": gpu.chip.partition(":")[2]}
    for kernel, listing in through_mesa(setup, "intel", shim, which, {"INTEL_DEBUG": "cs"}):
        kernel.spills = figure(kernel, "Spills")
        kernel.lanes = figure(kernel, "Max dispatch width")
        kernel.measure(listing.rpartition(f"SIMD{kernel.lanes} shader")[2], machine_code.INTEL)
        yield kernel


def dzn(setup: Setup, gpu: Gpu) -> Iterator[Kernel]:
    compiler = setup.tools / "mesa-tools/spirv2dxil"
    for kernel, module in from_files(setup, "dzn", gpu):
        dxil, bitcode = module.with_suffix(".dxil"), module.with_suffix(".bc")
        run([compiler, "-s", "compute", "-m", "6", "-x", "7", "-o", dxil, module])
        # DXIL is LLVM's bitcode, after its length. No current LLVM can do more than list it.
        container = dxil.read_bytes()
        start = container.index(b"BC\xc0\xde")
        length = int.from_bytes(container[start - 4 : start], "little")
        bitcode.write_bytes(container[start : start + length])
        records = run(["llvm-bcanalyzer", "--dump", bitcode])
        # Operand 2 is 0 for an add and 2 for a multiply. Precise ones have no flags.
        loose = re.findall(r"<INST_BINOP .* op2=(\d+) op3=", records)
        kernel.fusable = min(loose.count("0"), loose.count("2"))
        yield kernel


def ocloc(setup: Setup, gpu: Gpu) -> Iterator[Kernel]:
    root = setup.tools / "ocloc"
    options = "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt"
    for kernel, source in from_files(setup, "opencl", gpu):
        folder = source.with_suffix("")
        command = [*loader(root), root / "usr/bin/ocloc", "compile", "-file", source]
        dump = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(folder)}
        log = run(
            [*command, "-device", gpu.name, "-options", options, "-out_dir", folder],
            **(dump if kernel.is_measured else {}),
        )
        kernel.spills = sum(map(int, re.findall(r"spilled around (\d+)", log)))
        if kernel.is_measured:
            listing = max(folder.rglob("*simd*.asm"), key=os.path.getmtime)
            kernel.lanes = number(r"simd(\d+)", listing.name)
            kernel.measure(listing.read_text(), machine_code.INTEL)
        yield kernel


def clang(setup: Setup, source: Path, *options: str | Path) -> str:
    root = setup.tools / "clang"
    llvm = root / "usr/lib/llvm-17"
    assembly = source.with_suffix(".s")
    command: Words = [*loader(root), llvm / "bin/clang", "-resource-dir", llvm / "lib/clang/17"]
    language = ["-x", "cl", "-cl-std=CL1.2", "-cl-fp32-correctly-rounded-divide-sqrt"]
    run([*command, *language, "-O3", "-S", *options, "-o", assembly, source])
    return assembly.read_text()


def amdgcn(setup: Setup, gpu: Gpu) -> Iterator[Kernel]:
    for kernel, source in from_files(setup, "opencl", gpu):
        listing = clang(setup, source, "--target=amdgcn-amd-amdhsa", f"-mcpu={gpu.name}")
        kernel.spills = number(r"; ScratchSize: (\d+)", listing)
        kernel.registers = number(r"; NumVgprs: (\d+)", listing)
        kernel.measure(listing, machine_code.AMD)
        yield kernel


def nvptx(setup: Setup, gpu: Gpu) -> Iterator[Kernel]:
    library = setup.tools / "clang/usr/lib/clc/nvptx64--nvidiacl.bc"
    for kernel, source in from_files(setup, "opencl", gpu):
        link: Words = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
        # ptxas takes the PTX of any older GPU.
        listing = clang(setup, source, "--target=nvptx64-nvidia-nvcl", "-march=sm_52", *link)
        files: Words = [source.with_suffix(".s"), "-o", source.with_suffix(".cubin")]
        # NVIDIA's driver hands -cl-nv-maxrregcount on like this. We try the limits as anygpu does.
        for limit in [*([f"--maxrregcount={n}"] for n in kernel.facts["register_limits"]), []]:
            log = run([setup.tools / "ptxas/ptxas", "-v", f"-arch={gpu.name}", *limit, *files])
            kernel.spills = number(r"(\d+) bytes spill stores", log)
            if kernel.spills == 0:
                break
        kernel.registers = number(r"Used (\d+) registers", log)
        kernel.measure(listing, machine_code.PTX)
        yield kernel


Compiler = Callable[[Setup, Gpu], Iterator[Kernel]]

COMPILERS: dict[str, tuple[Compiler, list[Gpu]]] = {
    "radv": (radv, [
        Gpu("pitcairn", "GCN"), Gpu("polaris10", "GCN"), Gpu("vega20", "GCN"),
        Gpu("navi10", "RDNA 1"), Gpu("navi21", "RDNA 2"), Gpu("navi31", "RDNA 3"),
        Gpu("gfx1201", "RDNA 4"),
    ]),
    # On Maxwell and Pascal, NVK 26.1 stops with "Failed to find free register" in some kernels.
    "nvk": (nvk, [Gpu("164", "Turing", "10de:1e84"), Gpu("174", "Ampere", "10de:2484")]),
    "anv": (anv, [
        Gpu("skl", "Gen9", "8086:1912"), Gpu("tgl", "Xe-LP", "8086:9a49"),
        Gpu("dg2", "Xe-HPG", "8086:56a6"), Gpu("bmg", "Xe2", "8086:e20b"),
    ]),
    "dzn": (dzn, [Gpu("dxil", "Ampere", "10de:2484")]),
    "ocloc": (ocloc, [Gpu("tgllp", "Xe-LP", "8086:9a49")]),
    "amdgcn": (amdgcn, [Gpu("gfx90a", "CDNA", "1002:740f")]),
    "nvptx": (nvptx, [Gpu("sm_86", "Ampere", "10de:2484")]),
}  # fmt: skip
