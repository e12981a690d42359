"""Hooks for jit_compile=True and for XLA's own ops. XLA has no compiler for our device.

A function keeps its request for XLA, so it is saved with it. Each call decides whether to run the
function itself or the plugin's rewritten copy (src/tensorflow/graph/xla.h).
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from anygpu import _placement
from anygpu._hooks import filters
from anygpu._hooks.conditions import visible_devices
from anygpu._hooks.patching import ModuleView
from anygpu._hooks.variables import copy_to_cpu
from anygpu._plugin import avoid_xla, device_type

_MUST_COMPILE = "_XlaMustCompile"
_CPU = "/device:CPU:0"
# The plugin names a function's copy NAME_anygpu_DIGITS, and that of one op __anygpu_xla_OP_HASH.
_COPY = "_anygpu_"
_COMPILED_OP = "__anygpu_xla_"

# Reentrant, since the garbage collector may remove a function at any point.
_lock = threading.RLock()
# By function: what to call instead, by whether the call is on the CPU and has variables on the
# device.
_substitutes: dict[str, dict[tuple[bool, bool], str]] = {}
# Ops and functions that have nothing to do with XLA, nor call a function that has.
_without_xla: set[str | bytes] = set()
_copies: dict[str, set[str]] = {}
# A TensorFlow 1 graph's version and number of ops, when it was last looked at.
_examined: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()


def _is_ours(device: str) -> bool:
    return f"device:{device_type()}:" in device


def _asks_for_xla(holder: Any) -> bool:
    return _MUST_COMPILE in holder.attr and bool(holder.attr[_MUST_COMPILE].b)


def _involves_xla(function: Any) -> bool:
    nodes = function.node_def
    return _asks_for_xla(function) or any(n.op.startswith("Xla") or _asks_for_xla(n) for n in nodes)


def _rewritten(call: Any, library: dict[str, Any], variables_on_device: bool) -> Any:
    """Return a GraphDef whose one node is the call as it should run."""
    from tensorflow.core.framework.graph_pb2 import GraphDef

    graph = GraphDef(node=[call], library={"function": library.values()})
    return GraphDef.FromString(avoid_xla(graph.SerializeToString(), variables_on_device))


def _add_copy(context: Any, name: str, on_cpu: bool, variables_on_device: bool) -> str:
    from tensorflow.core.framework.node_def_pb2 import NodeDef

    library = _placement.library_of([name], context.get_function_def)
    call = NodeDef(name="call", op=name, device=_CPU if on_cpu else "")
    call.attr[_MUST_COMPILE].b = _asks_for_xla(library[name])
    graph = _rewritten(call, library, variables_on_device)
    for function in graph.library.function:
        if not context.has_function(copy := function.signature.name):
            context.add_function_def(function)
            _copies.setdefault(copy.rpartition(_COPY)[0], set()).add(copy)
    return str(graph.node[0].op)


def substitute(context: Any, name: str, inputs: Sequence[Any]) -> str:
    """Name the function that runs when the program calls that one."""
    from tensorflow.python.framework.dtypes import resource

    if name not in _substitutes and name not in _without_xla:
        # TensorFlow has its own words for a function that does not exist.
        is_there = visible_devices() and context.has_function(name)
        library = _placement.library_of([name] if is_there else [], context.get_function_def)
        if any(map(_involves_xla, library.values())):
            _substitutes.setdefault(name, {})
        else:
            _without_xla.add(name)
    known = _substitutes.get(name)
    if known is None or "TPU:" in context.device_name:
        return name
    variables = (x for x in inputs if getattr(x, "dtype", None) == resource)
    key = (_placement.is_cpu(context.device_name), any(_is_ours(x.device) for x in variables))
    with _lock:
        if key not in known:
            known[key] = _add_copy(context, name, *key)
        return known[key]


def leave_as_it_is(name: str) -> None:
    """For a function that was made from a substitute."""
    _without_xla.add(name)


def _can_run_again(context: Any, name: str) -> bool:
    """Tell whether a function asks for XLA, and a failed run of it has changed nothing."""
    signature = (function := context.get_function_def(name)).signature
    return _asks_for_xla(function) and not signature.is_stateful


def call_without_xla(original: Callable[..., Any]) -> Callable[..., Any]:
    """Takes calls of functions, and those eager ops that miss TensorFlow's fast path."""
    detour = functools.partial(_examine_and_call, original)
    return filters.detouring_other_names(original, 0, _without_xla, detour)


def _examine_and_call(
    original: Callable[..., Any],
    op_name: Any,
    num_outputs: int,
    inputs: Sequence[Any],
    attrs: Any,
    ctx: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    from tensorflow.python.framework import errors

    def run(name: str) -> Any:
        return original(name, num_outputs, inputs, attrs, ctx, *args, **kwargs)

    name = op_name.decode() if isinstance(op_name, bytes) else op_name
    if not _placement.is_function(name):
        if not name.startswith("Xla"):
            _without_xla.add(op_name)
            return run(op_name)
        is_for_us = not _placement.is_cpu(ctx.device_name) and visible_devices()
        if not is_for_us or _placement.has_kernel(name, attrs):
            return run(op_name)
        _placement.saw_op_with_attributes(name, attrs)
    elif (instead := substitute(ctx, name, inputs)) == name:
        return run(op_name)
    else:
        try:
            return run(instead)
        except (errors.InvalidArgumentError, errors.NotFoundError, errors.UnimplementedError):
            # XLA may take what an op's kernel refuses, and otherwise raises its own error.
            if not _can_run_again(ctx, name):
                raise
        _placement.count_one("XlaLaunch", "", "graph")
    with ctx.device(_CPU):
        return run(op_name)


def _call_copy_instead(graph: Any, operation: Any) -> None:
    from tensorflow.python.framework.importer import import_graph_def

    call = operation.node_def
    library = _placement.library_of(
        _placement.callees(call), functools.partial(_placement.body_in, graph)
    )
    if not any(map(_involves_xla, library.values())):
        return
    rewritten = _rewritten(call, library, variables_on_device=True)
    attributes = rewritten.node.pop().attr
    if not any(f.signature.name.startswith(_COMPILED_OP) for f in rewritten.library.function):
        return
    was_final = graph.finalized
    graph._unsafe_unfinalize()
    with graph.as_default():
        import_graph_def(rewritten, name="")
    if was_final:
        graph.finalize()
    for name in call.attr:
        if name not in attributes:
            operation._clear_attr(name)
        elif attributes[name] != call.attr[name]:
            operation._set_attr(name, attributes[name])


def give_sessions_what_only_xla_runs(original: Callable[..., None], session: Any) -> None:
    """The graph pass serves sessions, but cannot add the function that XLA compiles for one op.

    So only a call that needs one is changed, in the graph itself. It still runs without anygpu.
    """
    graph = session.graph
    if graph._functions and visible_devices() and _examined.get(graph, (0, 0))[0] != graph.version:
        with _lock:
            version, operations = graph.version, graph.get_operations()
            for operation in operations[_examined.get(graph, (0, 0))[1] :]:
                if operation.type in ("PartitionedCall", "StatefulPartitionedCall"):
                    _call_copy_instead(graph, operation)
            _examined[graph] = version, len(operations)
    original(session)


def remove_copies_with_their_function(
    original: Callable[..., None], context: Any, name: Any
) -> None:
    key = name.decode() if isinstance(name, bytes) else name
    with _lock:
        _substitutes.pop(key, None)
        _without_xla.discard(key)
        for one in (*_copies.pop(key, ()), key):
            _placement.forget_function(one)
            original(context, one)


def send_xla_ops_down_the_slow_path(pywrap_tfe: Any) -> Any:
    """There call_without_xla() sees them, with their dtypes worked out."""

    def decline(*_: Any) -> None:
        from tensorflow.python.eager.core import _FallbackException

        raise _FallbackException("anygpu places XLA's ops itself")

    return ModuleView(pywrap_tfe, TFE_Py_FastPathExecute=decline)


def show_the_cpus_compiler_ir(original: Callable[..., Any], *args: Any) -> Any:
    """The arguments hold a device's name and lists of tensors, in an order that varies."""

    def on_cpu(argument: Any) -> Any:
        if isinstance(argument, (list, tuple)):
            return [copy_to_cpu(item) for item in argument]
        return _CPU if isinstance(argument, str) and _is_ours(argument) else argument

    return original(*map(on_cpu, args))
