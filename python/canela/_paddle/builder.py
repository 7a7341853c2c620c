"""Spells one call of a leaf in Canela's ops, and infers their types."""

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from canela import _core
from canela._core import Error, Unsupported
from canela._paddle.tensors import Number, Shape, Type, dtype_name, from_elements

# The elements of these operands, and of attributes of these types, decide a result's shape.
_SIZE_OPERANDS = frozenset({"out_size", "size_tensor", "scale_tensor"})
_SIZE_ATTRIBUTES = frozenset({"int", "ints", "dim", "dims"})
_LISTS = frozenset({"ints", "dims", "floats", "scalars"})
# In other ops a 0-D operand takes the other's dtype. In these it may widen that.
_WIDENING = frozenset(
    {"maximum", "minimum", "fmax", "fmin", "atan2", "nextafter", "floor_divide", "where"}
)

# Paddle gives these operands no gradient, and these ops none at all.
_CONSTANT_OPERANDS = frozenset(
    """cross_entropy_with_softmax.label sigmoid_cross_entropy_with_logits.label bce_loss.label
    log_loss.label kldiv_loss.label labels pos_weight prior_dist boxes mean variance
    scale_tensor lerp.weight nll_loss.weight reduce_as.target expand_as.y fill_diagonal_tensor.y
    fused_softmax_mask.mask spectral_norm.u spectral_norm.v""".split()  # noqa: SIM905
)
_CONSTANT_OPS = frozenset(
    """accuracy bincount box_coder clip_by_norm diag_embed distribute_fpn_proposals floor_divide
    full_like full_with_tensor generate_proposals histogram increment matrix_nms multiclass_nms3
    nextafter prior_box trunc_divide unique unique_consecutive variance viterbi_decode
    yolo_box""".split()  # noqa: SIM905
)
# Paddle's gradient of these is not their derivative, or is shared among all equal elements.
OWN_GRADIENTS = frozenset({"spectral_norm", "median", "nanmedian"})


class Definition(NamedTuple):
    """An entry of `ops/*.yaml`."""

    operands: list[tuple[str, bool]]
    """Each operand's name, and whether it is a list. Slots for tensor attributes come last."""
    attributes: list[tuple[str, str, int | None]]
    """Each attribute's name and type, and its slot among the operands if it may be a tensor."""
    results: list[tuple[str, bool]]
    overwrites: list[tuple[int, int]]
    """In the in-place form, a result and the operand that it replaces."""
    is_in_place: bool
    is_view: bool
    ignored: list[str]


@functools.cache
def definition_of(name: str) -> Definition | None:
    found = _core.definition_of(name)
    return Definition(*found) if found else None


@functools.cache
def variable_attributes(name: str) -> dict[int, int | None]:
    """The attributes that compiled code can take at run time, each with its slot of operands."""
    if name == "full":
        return {1: None}
    definition = definition_of(name)
    attributes = enumerate(definition.attributes if definition else ())
    kinds = ("scalar", "dim", "dims")
    return {i: slot for i, (_, kind, slot) in attributes if slot is not None and kind in kinds}


@dataclass(frozen=True, slots=True)
class Value:
    number: int
    type: Type

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape


MISSING = Value(-1, Type("float32", (0,), None, "Paddle", False))
"""A result that Paddle gives and Canela does not compute, such as what a norm saves."""


class Op(NamedTuple):
    """One op, in the form that `driver/api/op_list.h` takes."""

    name: str
    operands: tuple[tuple[int, ...], ...]
    attributes: tuple[Any, ...]
    result_counts: tuple[int, ...]

    def numbers(self) -> Iterator[Number]:
        """Yields the numbers in the op's attributes that compiled code can take at run time."""
        for position in variable_attributes(self.name):
            given = self.attributes[position]
            yield from given if isinstance(given, tuple) else () if given is None else (given,)

    def form(self) -> str:
        """Returns a key that ignores which values the op reads and what its `numbers` are."""
        variable = variable_attributes(self.name)
        attributes = [
            (len(given) if isinstance(given, tuple) else type(given)) if i in variable else given
            for i, given in enumerate(self.attributes)
        ]
        return repr((self.name, attributes, [*map(len, self.operands)], self.result_counts))


class NeedsElements(Exception):
    """The call can be translated only with the elements of the operand at `args[0]`."""


class Builder:
    """Values are numbered from 0: the call's tensors, and then each op's results."""

    def __init__(
        self,
        operands: Sequence[Type | None],
        elements: Mapping[int, Sequence[Number]],
        device: str,
        is_general: bool,
    ) -> None:
        self.types = list(operands)
        self.is_general = is_general
        """Whether to prefer ops that take their numbers as tensors, since these keep changing."""
        self.ops: list[Op] = []
        self.writes: dict[int, Value] = {}
        """The new value of each operand that the call overwrites."""
        self.tracked: set[int] = set()
        """The values that a gradient is passed to."""
        self.targets: set[int] = set()
        """The operands that a `vjp` does not read, but takes gradients for or stops them at."""
        self.draws = 0
        self.can_fail = False
        self.is_view = False
        """Whether eager Paddle's result may share the memory of the first operand."""
        self._elements = dict(elements)
        self._operands = len(operands)
        self._device = device

    def elements(self, value: Value) -> Sequence[Number]:
        if value.number not in self._elements:
            if value.number >= self._operands or not value.type.is_small:
                raise Unsupported("its sizes are in a large tensor")
            raise NeedsElements(value.number)
        return self._elements[value.number]

    def op(self, name: str, *operands: Any, **attributes: Any) -> Value:
        return self.slots(name, operands, attributes)[0][0]

    def number(self, number: Any, dtype: str) -> Value:
        """Makes a 0-D tensor, which becomes an input of the compiled code if the number changes."""
        if isinstance(number, Value):
            return self.op("full_with_tensor", number, shape=(), dtype=dtype)
        number = _converted(number, "scalar")
        op = Op("full", (), ((), number, dtype), (1,))
        value = self._add(op, [[Type(dtype, (), None, self._device, False)]])[0][0]
        self._elements[value.number] = [number]
        return value

    def cast(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else self.op("cast", x, dtype=dtype)

    def detached(self, x: Value) -> Value:
        if not x.type.is_tracked:
            return x
        op = Op("stop_gradient", ((x.number,),), (), (1,))
        return self._add(op, [[x.type._replace(is_tracked=False)]])[0][0]

    def vjp(
        self, ys: list[Value], cotangents: list[Value], xs: list[Value], stops: list[Value]
    ) -> list[Value]:
        """Adds a `vjp` op. Its results are typed here, since inference sees one op at a time."""
        slots = tuple(tuple(v.number for v in slot) for slot in (ys, cotangents, xs, stops))
        self.tracked.update(*slots)
        self.targets.update(*slots[2:])
        types = [x.type._replace(strides=None, is_tracked=True) for x in xs]
        return self._add(Op("vjp", slots, (), (len(xs),)), [types])[0]

    def write(self, target: Value, value: Value, is_seen: bool = True) -> Value:
        """Overwrites an operand with `value`. `is_seen` is whether autograd sees the write."""
        if is_seen and target.type.is_tracked and value.type[:2] == target.type[:2]:
            # The old elements get a gradient, of zeros if need be. Simplifying removes this.
            value = self.op("where", self.number(True, "bool"), value, target)
        self.writes[target.number] = value if is_seen else self.detached(value)
        (self.tracked.add if is_seen else self.tracked.discard)(target.number)
        return target

    def slots(
        self, name: str, operands: Sequence[Any], attributes: Mapping[str, Any]
    ) -> list[list[Value]]:
        """Adds an op. An operand is a Value, a list of them or None."""
        definition = definition_of(name)
        assert definition is not None
        if name in _WIDENING:
            operands = [*operands[:-2], *self._widened(*operands[-2:])]
        slots: list[list[Value]] = [[] for _ in definition.operands]
        sizes: list[Value] = []
        for slot, (slot_name, _), given in zip(slots, definition.operands, operands, strict=False):
            slot += [given] if isinstance(given, Value) else given or []
            if not all(isinstance(value, Value) for value in slot):
                raise Unsupported(f"'{slot_name}' is not a dense tensor of a dtype that Canela has")
            if name in _CONSTANT_OPS or {slot_name, f"{name}.{slot_name}"} & _CONSTANT_OPERANDS:
                slot[:] = map(self.detached, slot)
            sizes += slot if slot_name in _SIZE_OPERANDS else []

        plain: list[Any] = []
        for attribute, kind, position in definition.attributes:
            given = attributes.get(attribute)
            items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
            if position is None or not any(isinstance(item, Value) for item in items):
                plain.append(self._attribute(given, items, kind))
                continue
            plain.append(None)
            items = [x if isinstance(x, Value) else self.number(x, "int64") for x in items]
            slots[position] = [self.detached(item) for item in items]
            if kind in _SIZE_ATTRIBUTES or name == "arange":
                known = zip(slots[position], map(self.elements, items), strict=True)
                self._elements |= {value.number: elements for value, elements in known}
                sizes += slots[position]

        has_key = any(slot_name == "random_key" for slot_name, _ in definition.operands)
        draws = has_key and not attributes.get("is_test")
        self.draws += draws
        numbers = tuple(tuple(value.number for value in slot) for slot in slots)
        op = Op(name, numbers, tuple(plain), ())
        types = self._infer(op, {value.number: self.elements(value) for value in sizes}, draws)
        return self._add(op._replace(result_counts=tuple(map(len, types))), types)

    def _widened(self, x: Any, y: Any) -> tuple[Any, Any]:
        dtypes = {value.dtype if isinstance(value, Value) else None for value in (x, y)}
        for ladder in ("float16", "bfloat16", "float32", "float64"), ("int32", "int64"):
            if len(dtypes) == 2 and dtypes <= set(ladder):
                wider = ladder[max(2 * ("float" in x.dtype), *map(ladder.index, dtypes))]
                return self.cast(x, wider), self.cast(y, wider)
        return x, y

    def _attribute(self, given: Any, items: list[Any], kind: str) -> Any:
        if given is None:
            return None
        read = [n for x in items for n in (self.elements(x) if isinstance(x, Value) else [x])]
        if kind in _LISTS:
            return tuple(_converted(item, kind.removesuffix("s")) for item in read)
        if len(read) != 1:
            raise Unsupported(f"expected one {kind}, got {len(read)}")
        return _converted(read[0], kind)

    def _infer(self, op: Op, known: Mapping[int, Any], draws: bool) -> list[list[Type]]:
        used = sorted({number for slot in op.operands for number in slot}, key=known.__contains__)
        types: list[Any] = [self.types[number] for number in used]
        inputs = [
            (f"x{i}", t.dtype, t.shape, from_elements(known[n], t) if n in known else None)
            for i, (n, t) in enumerate(zip(used, types, strict=True))
        ]
        tracked = [i for i, t in enumerate(types) if t.is_tracked and "float" in t.dtype]
        if tracked and op.name in OWN_GRADIENTS:
            raise Unsupported("Paddle has a rule of its own for its gradient")
        places = {number: i for i, number in enumerate(used)}
        local = op._replace(operands=tuple(tuple(places[n] for n in slot) for slot in op.operands))
        slots, can_fail = _core.infer(inputs, [local], draws, tracked)
        self.can_fail |= can_fail
        self.tracked.update(used[i] for i in tracked)
        return [
            [Type(dtype, tuple(shape), None, self._device, flows) for dtype, shape, flows in slot]
            for slot in slots
        ]

    def _add(self, op: Op, types: list[list[Type]]) -> list[list[Value]]:
        self.ops.append(op)
        results = []
        for slot in types:
            results.append([Value(len(self.types) + i, type_) for i, type_ in enumerate(slot)])
            self.types += slot
        return results


def _converted(given: Any, kind: str) -> Any:
    """Converts an attribute as Paddle does. An Error hands the call to Paddle, to raise its own."""
    given = given.item() if isinstance(given, np.generic) else given
    try:
        if kind == "dtype":
            return None if "UNDEFINED" in repr(given) else dtype_name(given)
        if kind == "float" or (kind == "scalar" and not isinstance(given, int)):
            return float(given)
        if kind == "string" and isinstance(given, str):
            return given
        if -(2**63) <= (number := operator.index(given)) < 2**63 and kind != "string":
            return bool(number) if kind == "bool" else int(number)
    except (TypeError, ValueError, KeyError):
        pass
    raise Error(f"expected an argument of the type {kind}, got {given!r:.40}")
