"""Notes the ops that TensorFlow leaves on the CPU because the device has no kernel for them.

TensorFlow tells a plugin nothing of those. The hooks therefore show this module each eager op that
ran on the CPU and each run of a graph, and it asks TensorFlow's registry of kernels what the placer
asked. Answers are kept, so a graph is read once. The module imports TensorFlow only when called.
"""

from __future__ import annotations

import functools
import re
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from anygpu._plugin import device_type

# Values of TensorFlow's DataType.
_STRING, _RESOURCE = 7, 20
# Input pipelines, calls into Python, and the clock.
_PLUMBING = re.compile("Dataset|Iterator|Optional|PyFunc|Timestamp")
# The plugin's kernels for XLA's ops compute from this priority on. Those below it only refuse.
_SERVING_PRIORITY = 2
# On a node that the plugin has moved to the CPU, or on the call of a function that holds only that.
_FALLBACK_MARK = "_anygpu_fallback"

# The DataType of each of an op's type attributes, in the order of its definition.
Types = tuple[tuple[str, int], ...]


class Fallback(NamedTuple):
    op: str
    dtype: str
    where: str
    # For explain(): the node, and the function that holds it. Empty in a session's own graph.
    function: str = ""
    node: str = ""


class Watcher(Protocol):
    """What explain() wants to know while a block is open."""

    def saw_fallbacks(self, found: Counter[Fallback], graph: Any) -> None: ...

    def run_call(self, holder: Any, run: Callable[..., Any], *arguments: Any) -> Any: ...


watcher: Watcher | None = None
_lock = threading.Lock()
_counts: Counter[Fallback] = Counter()
_functions: dict[str, Counter[Fallback]] = {}
# Ops, and functions without fallbacks. Their calls need not be shown to saw_call().
nothing_to_count: set[str | bytes] = set()
_sessions: weakref.WeakKeyDictionary[Any, dict[Hashable, Counter[Fallback]]] = (
    weakref.WeakKeyDictionary()
)


def counts() -> Counter[Fallback]:
    with _lock:
        return _counts.copy()


def watch(new: Watcher | None) -> None:
    """A watcher must see every call of a function."""
    global watcher  # noqa: PLW0603
    watcher = new
    nothing_to_count.clear()


def count(found: Counter[Fallback], graph: Any = None) -> None:
    if not found:
        return
    with _lock:
        for fallback, times in found.items():
            _counts[Fallback(*fallback[:3])] += times
    if watching := watcher:
        watching.saw_fallbacks(found, graph)


def count_one(op: str, dtype: str, where: str) -> None:
    count(Counter([Fallback(op, dtype, where)]))


@functools.cache
def is_cpu(device: str) -> bool:
    return "CPU" in device.upper().rpartition("/")[2]


@functools.lru_cache(maxsize=4096)
def _definition(op: str) -> Any:
    """Return the OpDef, or None if this is the name of a function."""
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(op)


def is_function(name: str) -> bool:
    return _definition(name) is None


def is_stateful(op: str) -> bool:
    return bool(_definition(op).is_stateful)


def callees(node: Any) -> list[str]:
    """Name the functions that a NodeDef calls."""
    if is_function(node.op):
        return [node.op]
    names = [name for name in _attributes(node.op, "func", "list(func)") if name in node.attr]
    values = [node.attr[name] for name in names]
    return [one.name for value in values for one in (value.func, *value.list.func) if one.name]


def library_of(names: Iterable[str], body_of: Callable[[str], Any]) -> dict[str, Any]:
    """Return those FunctionDefs, and all that they call."""
    library: dict[str, Any] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in library:
            library[name] = body_of(name)
            waiting += [one for node in library[name].node_def for one in callees(node)]
    return library


def functions_called_by(name: str) -> set[str]:
    """Include those that they call in turn, as far as they still exist."""
    from tensorflow.python.eager.context import context

    found: set[str] = set()
    waiting = [name]
    while waiting:
        if context().has_function(caller := waiting.pop()):
            nodes = context().get_function_def(caller).node_def
            new = {callee for node in nodes for callee in callees(node)} - found
            found |= new
            waiting += new
    return found


def body_in(graph: Any, name: str) -> Any:
    """Return the FunctionDef of that name in a TensorFlow 1 graph."""
    function = graph._get_function(name)
    return getattr(function, "cached_definition", None) or function.definition


def forget_function(name: str) -> None:
    _functions.pop(name, None)
    nothing_to_count.difference_update((name, name.encode()))


@functools.cache
def _attributes(op: str, *kinds: str) -> tuple[str, ...]:
    return tuple(attribute.name for attribute in _definition(op).attr if attribute.type in kinds)


@functools.cache
def _has_kernel(op: str, types: Types) -> bool:
    from tensorflow.python.framework import kernels

    least_priority = _SERVING_PRIORITY if op.startswith("Xla") else 0
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        allowed = {c.name: c.allowed_values.list.type for c in kernel.constraint}
        if (
            kernel.device_type in (device_type(), "DEFAULT")
            and kernel.priority >= least_priority
            and all(code in allowed[name] for name, code in types if name in allowed)
        ):
            return True
    return False


def has_kernel(op: str, attributes: Sequence[Any] | None) -> bool:
    """Tell whether the device runs an eager op. Names and values alternate in `attributes`."""
    return _has_kernel(op, _eager_types(op, attributes))


@functools.cache
def _computed_dtype(op: str, types: Types) -> str | None:
    """Name the op's dtype, unless it is plumbing that computes nothing."""
    from tensorflow.python.framework import dtypes

    definition = _definition(op)
    fixed = [a.type for a in (*definition.input_arg, *definition.output_arg) if a.type]
    every = [code for _, code in types] + fixed
    if _PLUMBING.search(op) or not definition.output_arg or {_STRING, _RESOURCE} & set(every):
        return None
    return "/".join(dict.fromkeys(dtypes.as_dtype(code).name for code in _own(types) or fixed[:1]))


def _own(types: Types) -> list[int]:
    """Leave out the dtypes of indices and shapes, where one attribute is plainly the op's own."""
    by_name = dict(types)
    own = [by_name[name] for name in ("dtype", "element_dtype", "T") if name in by_name]
    return own[:1] or list(by_name.values())


def _types(op: str, dtypes: dict[str, Any]) -> Types:
    from tensorflow.python.framework.dtypes import as_dtype

    names = [name for name in _attributes(op, "type") if name in dtypes]
    return tuple((name, as_dtype(dtypes[name]).as_datatype_enum) for name in names)


def _eager_types(op: str, attributes: Sequence[Any] | None) -> Types:
    return _types(op, dict(zip(attributes[::2], attributes[1::2])) if attributes else {})


def _node_types(op: str, node: Any) -> Types:
    return tuple(
        (name, node.attr[name].type) for name in _attributes(op, "type") if name in node.attr
    )


def _fallback(op: str, types: Types, *place: str) -> Counter[Fallback]:
    """`place` is the rest of a Fallback's fields."""
    dtype = _computed_dtype(op, types)
    return Counter() if dtype is None else Counter([Fallback(op, dtype, *place)])


def _find(op: str, types: Types, *place: str) -> Counter[Fallback]:
    return Counter() if _has_kernel(op, types) else _fallback(op, types, *place)


def saw_eager_op(op: str, inputs: Sequence[Any], outputs: Any) -> None:
    """Take an op that ran on the CPU unasked. `inputs` may hold lists and Python values."""
    definition = _definition(op)
    if definition is None:
        return
    if len(definition.output_arg) == 1:
        outputs = [outputs]
    known = {}
    for argument, value in (
        *zip(definition.input_arg, inputs),
        *zip(definition.output_arg, outputs),
    ):
        first = value[0] if isinstance(value, (list, tuple)) and value else value
        if argument.type_attr and hasattr(first, "dtype"):
            known[argument.type_attr] = first.dtype
    count(_find(op, _types(op, known), "eager"))


def _find_in_nodes(
    nodes: Iterable[Any], body_of: Callable[[str], Any], function: str = ""
) -> Counter[Fallback]:
    """Look through the NodeDefs of a function or a graph, and the FunctionDefs that they call."""

    @functools.cache
    def in_function(name: str) -> Counter[Fallback]:
        body = body_of(name)
        interface = body.attr["api_implements"].s if "api_implements" in body.attr else b""
        # The graph pass replaces a recurrent layer's loop with one op.
        is_replaced = interface.startswith(b"anygpu_rnn_layer:")
        return Counter() if is_replaced else in_nodes(body.node_def, name)

    def in_nodes(nodes: Iterable[Any], function: str) -> Counter[Fallback]:
        found: Counter[Fallback] = Counter()
        for node in nodes:
            place = ("graph", function, node.name)
            if _FALLBACK_MARK in node.attr:
                moved = body_of(node.op).node_def[0] if is_function(node.op) else node
                found.update(_fallback(moved.op, _node_types(moved.op, moved), *place))
                continue
            if is_cpu(node.device) or _PLUMBING.search(node.op):
                continue
            if not is_function(node.op):
                found.update(_find(node.op, _node_types(node.op, node), *place))
            # Whatever one of XLA's ops calls is a part of it.
            for name in () if node.op.startswith("Xla") else callees(node):
                found.update(in_function(name))
        return found

    return in_nodes(nodes, function)


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def saw_op_with_attributes(op: str | bytes, attributes: Sequence[Any] | None) -> None:
    """Take an eager op that ran on the CPU unasked. Names and values alternate in `attributes`."""
    if not is_function(name := _text(op)):
        count(_find(name, _eager_types(name, attributes), "eager"))


def run_call(callee: Any, run: Callable[..., Any], *arguments: Any) -> Any:
    """Run a function, an op or a session's graph. A watcher is told of all but the op."""
    watching = watcher
    holder = _text(callee)
    if watching is None or (isinstance(holder, str) and not is_function(holder)):
        return run(*arguments)
    return watching.run_call(holder, run, *arguments)


def saw_call(callee: str | bytes) -> None:
    """Count the nodes of a tf.function. Each of its traces has a name of its own."""
    name = _text(callee)
    if name not in _functions and is_function(name):
        from tensorflow.python.eager.context import context

        body_of = context().get_function_def
        _functions[name] = _find_in_nodes(body_of(name).node_def, body_of, name)
    if found := _functions.get(name):
        count(found)
    elif watcher is None:
        nothing_to_count.add(callee)


def _needed_nodes(wanted: Iterable[Any], feeds: frozenset[str]) -> Iterator[Any]:
    def producers(items: Iterable[Any]) -> list[Any]:
        return [getattr(item, "op", item) for item in items if item.name not in feeds]

    seen, waiting = set(), producers(wanted)
    while waiting:
        operation = waiting.pop()
        if operation not in seen and operation.type != "Const":  # Weights are slow to copy.
            seen.add(operation)
            waiting += producers([*operation.inputs, *operation.control_inputs])
            yield operation.node_def


def saw_session_run(graph: Any, wanted: Sequence[Any], fed: Iterable[Any]) -> None:
    """Take a run of a TensorFlow 1 graph, which computes only what `wanted` depends on."""
    feeds = frozenset(tensor.name for tensor in fed)
    runs = _sessions.setdefault(graph, {})
    key = (tuple(item.name for item in wanted), feeds)
    if key not in runs:
        runs[key] = _find_in_nodes(_needed_nodes(wanted, feeds), functools.partial(body_in, graph))
    count(runs[key], graph)
