"""Calls an inference function through a copy that finds its variables by name.

TensorFlow spends microseconds on each variable that a function takes, at every call. The copy takes
none of those that it only reads. See docs/internals/op-clusters.md.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from anygpu import _placement
from anygpu._hooks import xla
from anygpu._plugin import device_type

# As in src/tensorflow/named_variables.h and compat/named_variables.h.
_NAMING_OP = "_AnygpuNameVariables"
_CONTAINER = "anygpu_named_variables"
# With fewer, the copy would take longer to make than most programs gain by it.
_LEAST_VARIABLES = 8
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# TensorFlow counts these as stateful, but they change nothing.
_WITHOUT_EFFECTS = {
    *_CALLS,
    *("Assert", "Case", "If", "While"),
    *("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"),
    "LookupTableFindV2",
}

# The plugin's copies of functions that ask for XLA have smaller numbers.
_copy_numbers = itertools.count(1000)


def _has_effects(node: Any) -> bool:
    if node.op in _WITHOUT_EFFECTS or _placement.is_function(node.op):
        return False
    return "PyFunc" in node.op or _placement.is_stateful(node.op)


def _arguments_only_read(name: str, library: dict[str, Any]) -> set[int]:
    """Give the positions of those that go to nothing but ReadVariableOp, in callees too."""

    @functools.cache
    def in_function(name: str) -> set[int]:
        function = library[name]
        otherwise_used = set(function.ret.values())
        for node in function.node_def:
            if node.op != "ReadVariableOp":
                passed_on = in_function(node.attr["f"].func.name) if node.op in _CALLS else ()
                otherwise_used.update(x for at, x in enumerate(node.input) if at not in passed_on)
        arguments = function.signature.input_arg
        return {at for at, argument in enumerate(arguments) if argument.name not in otherwise_used}

    return in_function(name)


def _description_of(handle: Any) -> Any:
    """Return the dtype and shape of a variable that a cluster could read by name, or else None."""
    from tensorflow.python.framework import dtypes, ops

    if type(handle) is not ops.EagerTensor or handle.dtype != dtypes.resource:
        return None
    is_local = handle.device.startswith(f"/job:localhost/replica:0/task:0/device:{device_type()}:")
    described: Any = getattr(handle._handle_data, "shape_and_type", [])
    if not is_local or len(described) != 1:
        return None
    dtype = dtypes.as_dtype(described[0].dtype)
    # TensorFlow moves int32 between host and device memory as it reads it.
    return described[0] if dtype.is_floating or (dtype.is_integer and dtype != "int32") else None


def _name_variables(context: Any, handles: dict[int, Any]) -> dict[int, int]:
    """Give the id of each variable that can have one."""
    from tensorflow.python.eager import execute

    ids: dict[int, int] = {}
    for device in {handle.device for handle in handles.values()}:
        here = {at: handle for at, handle in handles.items() if handle.device == device}
        with context.device(device):
            [given] = execute.execute(_NAMING_OP, 1, [*here.values()], ("N", len(here)), context)
        ids.update(zip(here, given.numpy().tolist()))
    return {at: number for at, number in ids.items() if number}


def _with_named_variables(function: Any, inputs: Sequence[Any], ids: dict[int, int]) -> Any:
    """Return a FunctionDef in which a VarHandleOp takes the place of each of those arguments."""
    copy = type(function)()
    copy.CopyFrom(function)
    arguments = function.signature.input_arg
    kept = [at for at in range(len(arguments)) if at not in ids]
    copy.signature.ClearField("input_arg")
    copy.ClearField("arg_attr")
    copy.ClearField("resource_arg_unique_id")
    for new, old in enumerate(kept):
        copy.signature.input_arg.append(arguments[old])
        if old in function.arg_attr:
            copy.arg_attr[new].CopyFrom(function.arg_attr[old])
        if old in function.resource_arg_unique_id:
            copy.resource_arg_unique_id[new] = function.resource_arg_unique_id[old]
    if "_input_shapes" in function.attr:
        copy.attr["_input_shapes"].list.ClearField("shape")
        shapes = function.attr["_input_shapes"].list.shape
        copy.attr["_input_shapes"].list.shape.extend(shapes[at] for at in kept)

    replaced = {arguments[at].name for at in ids}
    reads = set()
    for node in copy.node_def:
        if not replaced.isdisjoint(node.input):
            node.input[:] = [f"{x}:resource:0" if x in replaced else x for x in node.input]
            if node.op == "ReadVariableOp":
                reads.add(node.name)
    # The graph pass could not remove a read that the function must run.
    for output, node_name in function.control_ret.items():
        if node_name in reads:
            del copy.control_ret[output]
            copy.signature.control_output.remove(output)
    for at, number in sorted(ids.items()):
        described = _description_of(inputs[at])
        node = copy.node_def.add(
            name=arguments[at].name, op="VarHandleOp", device=inputs[at].device
        )
        node.attr["container"].s = _CONTAINER.encode()
        node.attr["shared_name"].s = str(number).encode()
        node.attr["dtype"].type = described.dtype
        node.attr["shape"].shape.CopyFrom(described.shape)
    return copy


class _Copy:
    """Runs in place of one function, for as long as that captures the same variables."""

    def __init__(
        self, original: Any, definition: Any, captures: list[Any], named: set[int]
    ) -> None:
        from tensorflow.python.eager.polymorphic_function import atomic_function
        from tensorflow.python.framework.errors import OpError

        definition.signature.name = f"{original.name.decode()}_anygpu_{next(_copy_numbers)}"
        # It takes the copy out of TensorFlow's library when it goes.
        self._owner = atomic_function.from_function_def(definition, original.function_type)
        xla.leave_as_it_is(definition.signature.name)
        self._name, self._original = self._owner.name, original
        self._output_count = len(definition.signature.output_arg)
        self._adding_stack_traces = atomic_function.InterpolateRuntimeError(original)
        self._op_error = OpError
        self._capture_count = len(captures)
        self._named_among = operator.itemgetter(*named)
        self._handles = self._named_among(captures)
        self._passed = [at for at in range(len(captures)) if at not in named]
        self.has_run = False

    def fits(self, captures: list[Any]) -> bool:
        return len(captures) == self._capture_count and all(
            map(operator.is_, self._named_among(captures), self._handles)
        )

    def call(self, context: Any, arguments: list[Any], captures: list[Any]) -> Any:
        inputs = arguments + [captures[at] for at in self._passed]
        with self._adding_stack_traces:
            try:
                outputs = context.call_function(self._name, inputs, self._output_count)
            except self._op_error as error:
                names = self._name.decode(), self._original.name.decode()
                error._message = error.message.replace(*names)
                raise
        self.has_run = True
        return self._original.function_type.pack_output(outputs)


def _make_copy(
    context: Any, original: Any, arguments: list[Any], captures: list[Any]
) -> _Copy | None:
    """Return None unless the function changes nothing, and reads many variables on our devices."""
    if _placement.is_function(_NAMING_OP):  # So the plugin has defined no such op.
        return None
    inputs = arguments + captures
    handles = {at: x for at, x in enumerate(captures, len(arguments)) if _description_of(x)}
    # TensorFlow attaches more to such results: the contents of lists, and of handles.
    has_plain_results = not any(x.dtype._handle_data for x in original.function_type.flat_outputs)
    if len(handles) < _LEAST_VARIABLES or not has_plain_results:
        return None
    name = xla.substitute(context, original.name.decode(), inputs)
    library = _placement.library_of([name], context.get_function_def)
    nodes = (node for function in library.values() for node in function.node_def)
    if any(map(_has_effects, nodes)) or len(inputs) != len(library[name].signature.input_arg):
        return None
    only_read = _arguments_only_read(name, library)
    ids = _name_variables(context, {at: x for at, x in handles.items() if at in only_read})
    if len(ids) < _LEAST_VARIABLES:
        return None
    definition = _with_named_variables(library[name], inputs, ids)
    return _Copy(original, definition, captures, {at - len(arguments) for at in ids})


def pass_no_variables_that_are_only_read(original: Callable[..., Any]) -> Callable[..., Any]:
    """Replaces ConcreteFunction._call_flat."""
    from tensorflow.python.eager import context, record
    from tensorflow.python.framework import errors, ops

    # What TensorFlow raises for a graph that it cannot place or run.
    unfit = errors.InvalidArgumentError, errors.NotFoundError, errors.UnimplementedError

    def is_plain_call(eager: Any) -> bool:
        return (
            eager.executing_eagerly()
            and not record.could_possibly_record()
            and not ops.get_default_graph().building_function
            and not eager.op_callbacks
            and not _placement.is_cpu(eager.device_name)
        )

    def call_flat(self: Any, tensor_inputs: list[Any], captured_inputs: list[Any]) -> Any:
        # None if the function has no copy, and False until that is known.
        copy: Any = getattr(self, "_anygpu_copy", False)
        if copy is None or not is_plain_call(eager := context.context()):
            return original(self, tensor_inputs, captured_inputs)
        if not copy:
            made = _make_copy(eager, self._inference_function, tensor_inputs, captured_inputs)
            # Threads must agree on one, since each would be optimized and planned by itself.
            copy = vars(self).setdefault("_anygpu_copy", made)
        if copy and copy.fits(captured_inputs):
            try:
                return copy.call(eager, tensor_inputs, captured_inputs)
            except unfit:
                # The copy itself may be at fault. It has changed nothing, so the original can try.
                if copy.has_run:
                    raise
        self._anygpu_copy = None
        return original(self, tensor_inputs, captured_inputs)

    return call_flat
