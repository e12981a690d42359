"""Reads what some work costs, from anygpu.stats() and from TensorFlow's graphs."""

import tensorflow as tf
from tensorflow.python.eager import context

import anygpu


def spent(work):
    """How much each counter grows while the work runs, from an idle device to an idle device."""
    tf.test.experimental.sync_devices()
    before = anygpu.stats()[0]
    result = work()
    waits = anygpu.stats()[0]["waits"] - before["waits"]
    tf.test.experimental.sync_devices()
    del result
    grown = {name: count - before[name] for name, count in anygpu.stats()[0].items()}
    return grown | {"kernels": grown["kernels_compiled"] + grown["cache_hits"], "waits": waits}


def executed_ops(call):
    """The ops of the graphs that TensorFlow builds for the call, after Grappler."""
    with context.collect_graphs(optimized=True) as graphs:
        call()
    return [node.op for graph in graphs for node in graph.node]
