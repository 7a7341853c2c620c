"""Traces the layers that `paddle.jit.load` gives."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import paddle

from canela._paddle import internals
from canela._paddle.patching import patched


@contextlib.contextmanager
def with_their_parameters() -> Iterator[None]:
    """Paddle would copy the saved program into the trace with parameters that no tensor backs.
    Only its eager path is told the layer, so every call is sent there."""
    run_eagerly = getattr(*internals.RUN_LOADED)

    def run(layer: Any, inputs: Sequence[Any], holder: Any, method: str) -> Any:
        if paddle.in_dynamic_mode():
            return run_eagerly(layer, inputs, holder, method)
        return _copy_into_trace(layer, inputs, holder)

    with (
        patched(*internals.LOADED_RUNS_EAGERLY, lambda: True),
        patched(*internals.RUN_LOADED, run),
    ):
        yield


def _copy_into_trace(layer: Any, inputs: Sequence[Any], holder: Any) -> Any:
    if len(inputs) != len(holder.input_vars):
        raise ValueError(f"expected {len(holder.input_vars)} inputs, got {len(inputs)}")
    values = paddle.pir.IrMapping()
    for saved, given in zip(holder.input_vars, inputs, strict=True):
        values.add(saved, given if isinstance(given, paddle.pir.Value) else _value_of(given))
    for saved, name in zip(holder.persistable_vars, holder.persistable_names, strict=True):
        tensor = internals.loaded_weight(layer, holder, name)
        # A recurrent layer's dropout state has no data.
        values.add(saved, _value_of(tensor) if saved.persistable else paddle.zeros([], saved.dtype))
    block = paddle.pir.get_current_insertion_point().block()
    first = len(block.ops)
    holder.infer_program.copy_to_block(values, block)
    for op in block.ops[first:]:
        if op.name() == "builtin.shadow_output":
            block.remove_op(op)
    outputs = [values.look_up(saved) for saved in holder.output_vars]
    return outputs[0] if len(outputs) == 1 else outputs


def _value_of(array: Any) -> Any:
    return internals.into_value(array) if isinstance(array, paddle.Tensor) else paddle.assign(array)
