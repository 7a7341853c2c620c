"""Runs the program of a layer from `paddle.jit.load` as eager ops, which a capture then defers."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from canela._core import Error
from canela._paddle import internals
from canela._paddle.signatures import signature_of

_PASSED_OVER = ("builtin.parameter", "builtin.shadow_output", "pd_op.data", "pd_op.feed")


def run(layer: Any, inputs: Sequence[Any], holder: Any, *_: Any, **__: Any) -> Any:
    if len(inputs) != len(holder.input_vars):
        raise ValueError(f"expected {len(holder.input_vars)} inputs, got {len(inputs)}")
    frame = _Frame()
    tensors = [x if isinstance(x, Tensor) else paddle.to_tensor(x) for x in inputs]
    frame.bind(holder.input_vars, tensors)
    weights = [internals.loaded_weight(layer, holder, name) for name in holder.persistable_names]
    frame.bind(holder.persistable_vars, weights)
    frame.run(holder.infer_program.global_block())
    outputs = frame.look_up(holder.output_vars)
    return outputs[0] if len(outputs) == 1 else outputs


class _Frame:
    def __init__(self) -> None:
        self._values: dict[int, Any] = {}

    def bind(self, saved: Sequence[Any], values: Sequence[Any]) -> None:
        pairs = zip(saved, values, strict=False)
        self._values.update((key.hash(), value) for key, value in pairs if not key.use_empty())

    def look_up(self, saved: Sequence[Any]) -> list[Any]:
        return [self._values.get(value.hash()) for value in saved]

    def run(self, block: Any) -> list[Any]:
        """Runs the block's ops, and returns the operands of its `cf.yield`."""
        for op in block.ops:
            operands = self.look_up(op.operands_source())
            if op.name() == "cf.yield":
                return operands
            if op.name() not in _PASSED_OVER:
                self.bind(op.results(), self._results(op, operands))
        return []

    def _results(self, op: Any, operands: list[Any]) -> Sequence[Any]:
        match name := op.name().removeprefix("pd_op."):
            case "builtin.combine":
                return [operands]
            case "builtin.split":
                return operands[0]
            case "builtin.slice":
                return [operands[0][op.attrs()["index"]]]
            case "fetch":
                return operands
            case "full_int_array":
                integers = op.attrs()["value"]
                return [paddle.assign(integers) if _is_data(op) else integers]
            case "if":
                return self.run(list(op.blocks())[0 if operands[0] else 1])
            case "while":
                body = next(iter(op.blocks()))
                while operands[0]:
                    self.bind(body.args(), operands[1:])
                    operands = self.run(body)
                return operands[1:]
        return _array_results(name, op, operands) or _call(name, op, operands)


def _array_results(name: str, op: Any, operands: list[Any]) -> Sequence[Any] | None:
    """Runs a tensor-array op on lists, as eager Paddle has no arrays. Other ops give None."""
    match name, operands:
        case "create_array", _:
            return [[]]
        case "array_write_", [array, x, position]:
            (at,) = _integers(position)
            array[at : at + 1] = [x]
            return [array]
        case "array_read" | "slice_array_dense", [array, position]:
            return [array[_integers(position)[0]]]
        case "array_pop", [array]:
            return [array, array.pop(op.attrs()["index"])]
        case "array_length", [array]:
            return [paddle.full([1], len(array), "int64")]
        case "assign_array", [array]:
            return [list(array)]
        case "array_to_tensor", [array]:
            axis, stacks = op.attrs()["axis"], op.attrs()["use_stack"]
            sizes = paddle.to_tensor([1 if stacks else x.shape[axis] for x in array], "int32")
            return [(paddle.stack if stacks else paddle.concat)(array, axis), sizes]
    return None


def _is_data(op: Any) -> bool:
    """Whether a list of integers is used as a tensor, and not only as an attribute."""
    for user in op.result(0).all_used_ops():
        if (signature := signature_of(user.name().removeprefix("pd_op."))) is None:
            return True
        for name, value in zip(user.get_input_names(), user.operands_source(), strict=True):
            if value.is_same(op.result(0)) and "Tensor" in signature.parameters.get(name, ""):
                return True
    return False


def _integers(given: Any) -> list[int]:
    """Flattens an integer argument, which a saved op may have as a tensor or a list of tensors."""
    items = given if isinstance(given, list) else [given]
    return [n for x in items for n in (x.flatten().tolist() if isinstance(x, Tensor) else [x])]


def _call(name: str, op: Any, operands: list[Any]) -> Sequence[Any]:
    # A norm's saved form is in place, whether or not it trains.
    name = name if signature_of(name) else name.removesuffix("_")
    if (signature := signature_of(name)) is None:
        raise Error(f"the loaded program has the op {name}, which eager Paddle lacks")
    given = op.attrs() | dict(zip(op.get_input_names(), operands, strict=True))
    given["place"] = internals.default_place()
    for parameter, type_ in signature.parameters.items():
        if "IntArray" in type_ and given.get(parameter) is not None:
            given[parameter] = _integers(given[parameter])
    returned = getattr(internals.ops, name)(*(given.get(p) for p in signature.parameters))
    results = iter(returned if isinstance(returned, tuple) else [returned])
    is_hidden = op.get_output_intermediate_status()
    hides = len(signature.results) < len(is_hidden)
    return [None if hidden and hides else next(results, None) for hidden in is_hidden]
