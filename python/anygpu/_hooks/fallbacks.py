"""Hooks that show anygpu._placement what runs, for fallbacks() and explain()."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from anygpu import _placement
from anygpu._hooks import filters, memory
from anygpu._hooks.conditions import visible_devices
from anygpu._plugin import device_type


@functools.cache
def _in_use() -> bool:
    """TensorFlow fixes the visible devices before it runs its first op."""
    return bool(visible_devices())


def _note(record: Callable[..., None], *arguments: Any) -> None:
    """The op has run by now, and bookkeeping must not make it fail."""
    try:
        record(*arguments)
    except Exception as error:
        warnings.warn(f"anygpu: fallbacks() will be incomplete: {error!r}", stacklevel=1)


def _saw_cpu_result(args: filters.Arguments, result: Any) -> None:
    context, op, _, *inputs = args
    if _in_use() and not _placement.is_cpu(context.device_name):
        _note(_placement.saw_eager_op, op, inputs, result)


def watch_eager_fallbacks(original: Callable[..., Any]) -> Callable[..., Any]:
    """Nearly every op lacks a kernel for some dtype, and only its result tells where it ran."""
    return filters.observing_cpu_results(memory.explain_refused_uploads(original), _saw_cpu_result)


def _saw_cpu_result_of_call(args: filters.Arguments, _: Any) -> None:
    _, device, op, _, attributes, _ = args
    if _in_use() and not _placement.is_cpu(device or ""):
        _note(_placement.saw_op_with_attributes, op, attributes)


def watch_calls(original: Callable[..., Any]) -> Callable[..., Any]:
    """Takes calls of functions, and those eager ops that miss TensorFlow's fast path."""
    observed = filters.observing_cpu_results(original, _saw_cpu_result_of_call)

    def count_nodes(handle: Any, device: str, name: Any, *args: Any) -> Any:
        results = _placement.run_call(name, observed, handle, device, name, *args)
        if _in_use() and not _placement.is_cpu(device or ""):
            _note(_placement.saw_call, name)
        return results

    return filters.detouring_other_names(observed, 2, _placement.nothing_to_count, count_nodes)


def watch_sessions(original: Callable[..., Any], session: Any, *args: Any) -> Any:
    try:
        results = _placement.run_call(session.graph, original, session, *args)
    except Exception as error:
        memory.raise_if_refused(error)
        raise
    _, targets, fetches, feeds, *_ = args
    limits = session._config.device_count if session._config is not None else {}
    if limits.get(device_type()) != 0 and visible_devices():
        fed = [reference.deref() for reference in feeds]
        _note(_placement.saw_session_run, session.graph, [*targets, *fetches], fed)
    return results
