"""The hook that fits a TensorFlow 1 session's configuration to our devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anygpu import _logical
from anygpu._hooks import gpu_alias
from anygpu._hooks.conditions import visible_devices


def configure_sessions(
    original: Callable[..., None],
    session: Any,
    target: Any = "",
    graph: Any = None,
    config: Any = None,
) -> None:
    from tensorflow.core.protobuf.config_pb2 import ConfigProto
    from tensorflow.python.eager.context import context

    if config is None or isinstance(config, ConfigProto):
        given, config = config, ConfigProto()
        config.CopyFrom(context().config if given is None else given)
        if visible_devices():
            # A graph that is pinned to a GPU may have ops that only CUDA's TensorFlow has there.
            config.allow_soft_placement = True
        gpu_alias.adapt_session_config(config)
        # Grappler, and with it our graph pass, would skip a graph of less than four nodes.
        rewriting = config.graph_options.rewrite_options
        rewriting.min_graph_nodes = rewriting.min_graph_nodes or -1
    original(session, target, graph, config)
    _logical.limit_to_fraction(context(), config.gpu_options.per_process_gpu_memory_fraction)
