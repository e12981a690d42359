"""Finds the line of the user's program in a stack, or among the places that made a graph's node."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from anygpu import _placement

# These are libraries wherever they are installed.
_FRAMEWORKS = ("anygpu", "tensorflow", "keras", "tf_keras", "numpy")
_PYTHON = "python"
# Installed packages that call explain() themselves, and so are the program.
_own_packages: set[str] = set()


class Frame(NamedTuple):
    file: str
    number: int
    function: str


# The innermost frame first.
Stack = Sequence[Frame]


class Line(NamedTuple):
    """A line of the user's program."""

    file: str
    number: int

    @property
    def source(self) -> str:
        """Empty if Python does not have it."""
        return linecache.getline(self.file, self.number).strip()

    def __str__(self) -> str:
        try:
            return f"{PurePath(self.file).relative_to(os.getcwd())}:{self.number}"
        except (OSError, ValueError):
            return f"{self.file}:{self.number}"


@functools.lru_cache(maxsize=4096)
def package_of(file: str) -> str:
    """Name the library that a file belongs to. Empty if it is in none."""
    path = PurePath(file)
    for name in _FRAMEWORKS:
        if any(map(path.is_relative_to, getattr(sys.modules.get(name), "__path__", ()))):
            return name
    for folder, package in zip(path.parts, path.parts[1:]):
        if folder in ("site-packages", "dist-packages"):
            return package
    if path.name.startswith("__autograph_generated_"):
        return "tensorflow"
    is_standard = file.startswith("<frozen ") or path.is_relative_to(sysconfig.get_path("stdlib"))
    return _PYTHON if is_standard else ""


def is_framework(package: str) -> bool:
    return package in _FRAMEWORKS or package == _PYTHON


def current_stack() -> Stack:
    return [
        Frame(frame.f_code.co_filename, number or 0, frame.f_code.co_name)
        for frame, number in traceback.walk_stack(sys._getframe(1))
    ]


def adopt_caller(stack: Stack) -> None:
    """Count the package that called explain(), if it is one, as the program."""
    packages = (package_of(frame.file) for frame in stack)
    if caller := next((package for package in packages if not is_framework(package)), ""):
        _own_packages.add(caller)


def split(stack: Stack) -> tuple[Stack, Line | None]:
    """Give the libraries' frames, and the program's line that called them."""
    for depth, frame in enumerate(stack):
        package = package_of(frame.file)
        if not package or package in _own_packages:
            return stack[:depth], Line(frame.file, frame.number)
    return stack, None


class NodeLines:
    """Finds the line that made a node. `holder` is a function's name or a TensorFlow 1 graph."""

    def __init__(self) -> None:
        self._traces = functools.lru_cache(maxsize=64)(_traces_in)
        self.of_node = functools.lru_cache(maxsize=4096)(self._of_node)

    def _of_node(self, holder: Any, node: str) -> Line | None:
        try:
            if isinstance(holder, str):
                return split(_stack_of(self._traces(holder), node))[1]
            frames = holder.get_operation_by_name(node).traceback or ()
            return split([Frame(f.filename, f.lineno, f.name) for f in frames][::-1])[1]
        except Exception:  # The function is gone, or this TensorFlow keeps no traces.
            return None

    def of_inlined_node(self, holder: Any, node: str) -> set[Line]:
        """Take the name that a node has when it runs, which may start with those of calls."""
        if line := self.of_node(holder, node):
            return {line}
        parts = node.split("/")
        names = ["/".join(parts[start:]) for start in range(len(parts))]
        callees = _placement.functions_called_by(holder) if isinstance(holder, str) else ()
        for name in names:
            if lines := {line for callee in callees if (line := self.of_node(callee, name))}:
                return lines
        return set()


def _traces_in(function: str) -> Any:
    from tensorflow.python.eager.context import context

    # A copy that anygpu has made of a function has no traces of its own.
    original, _, suffix = function.rpartition("_anygpu_")
    return context().get_graph_debug_info(original if suffix.isdigit() else function)


def _stack_of(info: Any, node: str) -> Stack:
    """Read a GraphDebugInfo."""
    if node not in info.name_to_trace_id:
        return []
    numbers = info.traces_by_id[info.name_to_trace_id[node]].frame_id
    frames = [info.frames_by_id[number] for number in reversed(numbers)]
    return [Frame(info.files[frame.file_index], frame.line, frame.func) for frame in frames]
