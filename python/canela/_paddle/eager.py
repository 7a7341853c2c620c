"""Runs one op of a traced program with Paddle's own kernel."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import paddle

from canela._paddle import traits
from canela._paddle.internals import eager_ops, ops
from canela._paddle.place import Place
from canela._paddle.program import Op, Program, Slot, flatten
from canela._paddle.refusal import Refusal
from canela._paddle.schedule import Cut

Tensors = dict[int, paddle.Tensor]

# Paddle's description of an op may be missing, or be that of its sparse namesake. Then the order in
# PIR serves, but for these. Tensors end in "!".
_SIGNATURES = {
    "contiguous": "x!",
    "empty": "shape dtype place",
    "full_like": "x! value dtype place",
    "share_data": "x!",
    "slice": "input! axes starts ends infer_flags decrease_axis",
    "split": "x! sections axis",
    "unique": "x! return_index return_inverse return_counts axis dtype",
}
_FUNCTIONS = {
    "batch_norm_": ops.batch_norm,
    # The method would change the tensor itself.
    "contiguous": lambda x: x if x.is_contiguous() else x.clone(),
    "sync_batch_norm": ops.sync_batch_norm_,
    "share_data": paddle.Tensor.detach,
}


@functools.cache
def _descriptions() -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    return ops.get_core_ops_args_info(), ops.get_core_ops_args_type_info()


def _signature(op: Op) -> list[tuple[str, bool]]:
    """The eager function's parameters, by their names in PIR, and whether each is a tensor."""
    if op.name in _SIGNATURES:
        return [(name.rstrip("!"), name[-1] == "!") for name in _SIGNATURES[op.name].split()]
    inputs, attributes = op.source.get_input_names(), op.source.get_attr_names()
    names, kinds = (description.get(op.name) for description in _descriptions())
    if names is None or kinds is None or set(names) != {*inputs, *attributes}:
        return [(name, name in inputs) for name in inputs + attributes]
    return [(name, bool(kind)) for name, kind in zip(names, kinds, strict=True)]


def constant_value(op: Op) -> Any:
    attributes = op.source.attrs()
    value = attributes["value"]
    if op.name == traits.INTEGER_LIST or re.search("float|complex", str(attributes["dtype"]), re.I):
        return value
    return bool(value) if attributes["dtype"] == paddle.bool else int(value)


def constant_tensor(op: Op) -> paddle.Tensor:
    attributes = op.source.attrs()
    if op.name == traits.INTEGER_LIST:
        return paddle.to_tensor(attributes["value"], attributes["dtype"], paddle.CPUPlace())
    return ops.full(attributes["shape"], constant_value(op), attributes["dtype"], paddle.CPUPlace())


class PaddleStep:
    def __init__(self, program: Program, cut: Cut, place: Place) -> None:
        self.cut = cut
        (op,) = cut.ops
        self._function = _FUNCTIONS.get(op.name) or getattr(eager_ops, op.name, None)
        if self._function is None:
            raise Refusal(f"{op.name} has no eager form")
        self._mode = contextlib.nullcontext if op.is_tracked else paddle.no_grad

        operands = dict(zip(op.source.get_input_names(), op.operands, strict=True))
        attributes = op.source.attrs()
        self._arguments: list[Any] = []
        self._computed: list[tuple[int, Callable[[Tensors], Any]]] = []
        for name, is_tensor in _signature(op):
            if name not in operands:
                is_place = name == "place"
                self._arguments.append(place.for_op(attributes) if is_place else attributes[name])
                continue
            fetch = self._fetcher(program, operands[name], is_tensor)
            is_known = set(cut.inputs).isdisjoint(flatten([operands[name]]))
            if not is_known:
                self._computed.append((len(self._arguments), fetch))
            self._arguments.append(fetch({}) if is_known else None)

        self._results = op.results
        hidden = op.source.get_output_intermediate_status()
        self._visible = [slot for slot, hide in zip(op.results, hidden, strict=True) if not hide]
        if not set(cut.outputs) <= set(flatten(self._visible)):
            raise Refusal(f"eager {op.name} does not give a result that is used")

    def _fetcher(self, program: Program, slot: Slot, is_tensor: bool) -> Callable[[Tensors], Any]:
        if slot is None:
            return lambda _: None
        if isinstance(slot, tuple):
            items = [self._fetcher(program, item, is_tensor) for item in slot]
            if is_tensor:
                return lambda tensors: [item(tensors) for item in items]
            return lambda tensors: [_integer(item(tensors)) for item in items]
        if slot in self.cut.inputs:
            return lambda tensors: tensors[slot] if is_tensor else _numbers(tensors[slot])
        value = (constant_tensor if is_tensor else constant_value)(program.constants[slot])
        return lambda _: value

    def run(self, tensors: Tensors) -> None:
        arguments = self._arguments.copy()
        for position, fetch in self._computed:
            arguments[position] = fetch(tensors)
        with self._mode():
            returned = self._function(*arguments)  # type: ignore[misc]
        if not isinstance(returned, tuple):
            returned = (returned,)
        slots = self._results if len(returned) == len(self._results) else self._visible
        for slot, result in zip(slots, returned, strict=False):
            pairs = (
                zip(slot, result or (), strict=False)
                if isinstance(slot, tuple)
                else [(slot, result)]
            )
            for tensor, value in pairs:
                if tensor in self.cut.outputs:
                    tensors[tensor] = value


def _numbers(tensor: paddle.Tensor) -> Any:
    """Where Paddle wants a list it also takes one number, but not the other way round."""
    return tensor.item() if tensor.size == 1 else tensor.tolist()


def _integer(item: Any) -> int:
    return int(item[0] if isinstance(item, list) else item)
