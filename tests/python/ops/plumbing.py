"""Ops that compute nothing."""

import tensorflow as tf

from optable import COMPLEX, EXACT, HALVES, INTEGERS, NUMBERS, bad, exact, row, tensor

TESTED_ELSEWHERE = {
    "QueueIsClosedV2": "test_stock_kernels.py::test_is_closed_needs_a_queue_on_the_cpu",
    "SyncDevice": "test_plugin.py::test_sync_devices_runs_the_tape",
    "_AnygpuCluster": "test_op_clusters.py::test_a_random_function_gives_what_its_ops_give_eagerly",
    "_AnygpuNameVariables": "test_named_variables.py::test_a_call_passes_and_reads_no_variable",
}

ROWS = [
    row("Bitcast", (tf.float32, tf.int32, tf.uint32), input=tensor(3, 5), type=tf.int32),
    row("Bitcast", (tf.int32,), input=tensor(5, low=1 << 29, high=1 << 30), type=tf.float32,
        compare=EXACT),
    row("Bitcast", (*INTEGERS, tf.float32, tf.float64), input=tensor(3, 5), type=tf.uint8),
    row("Bitcast", (tf.uint16, tf.float16), input=tensor(3, 4), type=tf.int64),
    *(exact("Bitcast", (d,), input=tensor(3, 5), type=tf.uint8) for d in (*HALVES, *COMPLEX)),
    *(
        exact("Bitcast", (tf.uint8,), input=tensor(3, dtype.size, low=1, high=60), type=dtype)
        for dtype in NUMBERS
    ),
    row("Bitcast", (tf.int32,), input=tensor(2), type=tf.uint64),
    row("Bitcast", (tf.float32,), input=tensor(0, 2), type=tf.int64),
    bad("Bitcast", input=tensor(3), type=tf.int64),
    bad("Bitcast", input=tensor(), type=tf.int64),
]  # fmt: skip
