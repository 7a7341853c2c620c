"""A call of a leaf, translated once for all calls with equal arguments and operand types."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import paddle
from paddle import Tensor

from canela._core import Error, Unsupported
from canela._paddle import adapters, internals, nested, tensors
from canela._paddle.builder import MISSING, Builder, NeedsElements, Value
from canela._paddle.internals import ops
from canela._paddle.tensors import Number, Type

if TYPE_CHECKING:
    from canela._paddle.leaf import Leaf

# Each new size makes new steps, so the cache `steps` is cleared when it holds this many.
MAX_STEPS = 1 << 15
_PLACES = (paddle.CPUPlace, paddle.CUDAPlace, internals.Place)

Elements = tuple[Number, ...]


class Refusal(NamedTuple):
    """Why Paddle has to run a call."""

    reason: str
    is_invalid: bool = False
    """Whether Paddle is expected to raise."""
    name: str | None = None
    """The name of the op to report, if it is not the leaf's."""


class Operand(int):
    """Stands for a tensor in a step's arguments, and holds its position among the operands."""


class Step:
    """The ops of one leaf call. They use values that are numbered from 0, the operands first."""

    def __init__(
        self,
        leaf: Leaf,
        arguments: tuple[Any, Any],
        operands: Sequence[Any],
        elements: Mapping[int, Elements],
        is_general: bool,
    ) -> None:
        """`operands` are Types, with None for a tensor that Canela cannot read."""
        self.leaf = leaf
        positions = itertools.count()
        self._arguments = nested.replaced(arguments, Tensor, lambda _: Operand(next(positions)))
        self._known = {i: tensors.from_elements(elements[i], operands[i]) for i in elements}
        values = [t and Value(i, t) for i, t in enumerate(operands)]
        if any(t and t.device == MISSING.type.device for t in operands):
            raise Unsupported("its operand is computed only by Paddle")
        if None in operands and leaf.name != "rnn":  # An rnn's dropout state has no elements.
            raise Unsupported("its operand is not a dense tensor of a dtype that Canela has")
        device = _device(operands, self._arguments[0])
        b = Builder(operands, elements, device, is_general)
        try:
            returned = adapters.translate(b, leaf.name, *self._filled(values))
        except IndexError:
            # Iteration over a tensor ends in Paddle's IndexError, so raise that without a flush.
            if len(operands) == 1 and "getitem" in leaf.name and -1 not in operands[0].shape:
                self._probe(tensors.uninitialized("uint8", operands[0].shape, None))
            raise Error("an index is out of range") from None

        has_unknown_sizes = any(t and -1 in t.shape for t in operands)
        if has_unknown_sizes and (b.is_view or b.writes):
            raise Unsupported("it needs its operands' sizes")
        self.ops = b.ops
        self.forms = [op.form() for op in b.ops]
        self.numbers = [number for op in b.ops for number in op.numbers()]
        self.shapes = [type_.shape for type_ in b.types[len(operands) :] if type_]
        self.draws, self.can_fail = b.draws, b.can_fail or has_unknown_sizes
        self.operands = [
            t and t._replace(is_tracked=t.is_tracked and i in b.tracked)
            for i, t in enumerate(operands)
        ]
        """The operands' types. One is tracked only if the ops pass a gradient to it."""
        self.targets = frozenset(b.targets)
        self.differentiated = [
            i
            for i, t in enumerate(self.operands)
            if t and t.is_tracked and "float" in t.dtype and i not in b.targets
        ]
        """The positions of the operands that get a gradient from the step's results."""
        self.results: list[Value] = []
        """The values that the leaf returns, then the new values of the operands that it writes."""
        self.recipe = self._recipe_for(returned)
        self._returned = [item for _, item in nested.walk(returned)]
        self.writes: list[tuple[int, int]] = []
        """The position of each overwritten operand, with that of the result that replaces it."""
        for position, value in b.writes.items():
            self._add_write(position, value)
        self.is_view = b.is_view and self._shares_memory()
        self.result_types = [result.type for result in self.results]
        returned = self.result_types[: len(self.results) - len(self.writes)]
        self.templates = [tensors.template(*type_[:3]) for type_ in returned]
        self.is_sized_by_data = any(-1 in type_.shape for type_ in returned)
        self.is_plain = not (self.writes or self.can_fail or self.is_sized_by_data)
        is_small = device == "cpu" and all(t.is_small for t in b.types if t)
        self.device = None if is_small else device
        """The step's device. None means that its tensors are small CPU ones, which suit any."""
        self.names = frozenset(op.name.removesuffix("_") for op in self.ops) | {leaf.op}
        self.kinds = frozenset((t.dtype, len(t.shape), t.is_tracked) for t in self.operands if t)
        uses = [t and t.outline for t in self.operands]
        results = [(result.number, result.type.outline) for result in self.results]
        slots = [op.operands for op in b.ops]
        self.outline = repr((self.forms, slots, uses, results, self.writes, self.is_view))
        """A key that is equal for steps that differ only in sizes and numbers."""
        self._folded: dict[Hashable, list[Elements]] = {}

    def _filled(self, operands: Sequence[Any]) -> tuple[Any, Any]:
        return nested.replaced(self._arguments, Operand, operands.__getitem__)

    def _recipe_for(self, item: Any) -> Any:
        """Returns a `python/paddle/recipe.h` recipe for `item`, over the operands, then results."""
        if not isinstance(item, Value):
            return (None,) if item is None else (type(item), tuple(map(self._recipe_for, item)))
        if self._is_result(item):
            self.results.append(item)
            return len(self.operands) + len(self.results) - 1
        return item.number

    def _is_result(self, item: Any) -> bool:
        return isinstance(item, Value) and not 0 <= item.number < len(self.operands)

    def _add_write(self, position: int, value: Value) -> None:
        old: Any = self.operands[position]
        type_ = value.type._replace(
            strides=old.strides if old[:2] == value.type[:2] else None,
            is_tracked=value.type.is_tracked or old.is_tracked,
        )
        self.writes.append((position, len(self.results)))
        self.results.append(Value(value.number, type_))

    def _probe(self, stand_in: Tensor) -> Any:
        """Runs Paddle's own view op on a stand-in that has the first operand's layout."""
        args, kwargs = self._filled([stand_in, *(self._known[i] for i in sorted(self._known))])
        return self.leaf.original(*args, **kwargs)

    def _shares_memory(self) -> bool:
        """Whether Paddle's result is a view of the first operand. Also sets its strides."""
        operand: Any = self.operands[0]
        result = self.results[0]
        is_reshape = self.leaf.op in ("reshape", "flatten") and operand.shape
        if 0 in (*operand.shape, *result.shape) or (is_reshape and operand.strides is None):
            return True
        stand_in = tensors.uninitialized("uint8", operand.shape, operand.strides)
        try:
            # A reshape that strides cannot express makes a copy, and `view_shape` raises for it.
            view = ops.view_shape(stand_in, result.shape) if is_reshape else self._probe(stand_in)
        except ValueError as error:
            if is_reshape:
                return False
            raise Error(str(error)) from None
        if tuple(view.shape) != result.shape:
            raise Unsupported(f"Paddle gives it the shape {list(view.shape)}")
        strides = None if view.is_contiguous() else tuple(view.strides)
        self.results[0] = Value(result.number, result.type._replace(strides=strides))
        return bool(view._is_shared_buffer_with(stand_in))

    def run_in_paddle(self, operands: Sequence[Tensor | None]) -> list[Tensor]:
        """Runs the leaf, giving a tensor for each of `results`. A known operand may be None."""
        given = []
        for i, (tensor, type_) in enumerate(zip(operands, self.operands, strict=True)):
            if tensor is None:
                tensor = self._known[i] if i in self._known else Tensor()
            is_cut_off = not tensor.stop_gradient and not (type_ and type_.is_tracked)
            given.append(internals.detach(tensor) if is_cut_off else tensor)
        args, kwargs = self._filled(given)
        with contextlib.nullcontext() if internals.is_grad_enabled() else paddle.enable_grad():
            returned = self.leaf.original(*args, **kwargs)
        pairs = zip(self._returned, nested.walk(returned), strict=False)
        results = [tensor for item, (_, tensor) in pairs if self._is_result(item)]
        return results + [given[position] for position, _ in self.writes]

    @functools.cached_property
    def make_view(self) -> Callable[[Tensor], Tensor]:
        """A function from a base to this step's view of it. It is quicker than `run_in_paddle`."""
        args, kwargs = self._filled([None, *(self._known[i] for i in sorted(self._known))])
        view, rest, is_tracked = self.leaf.original, args[1:], self.result_types[0].is_tracked
        if args[:1] != (None,):
            return lambda base: self.run_in_paddle([base, *[None] * len(self._known)])[0]
        if is_tracked:
            return lambda base: view(base, *rest, **kwargs)
        return lambda base: view(
            base if base.stop_gradient else internals.detach(base), *rest, **kwargs
        )

    def fold(self, operands: tuple[Elements, ...]) -> list[Elements]:
        """Constant-folds the step: returns its results' elements, given its operands' elements."""
        if operands not in self._folded:
            if len(self._folded) > tensors.MAX_SMALL:
                self._folded.clear()
            given = list(map(tensors.from_elements, operands, self.operands))
            self._folded[operands] = [elements_of(y) for y in self.run_in_paddle(given)]
        return self._folded[operands]


def elements_of(tensor: Tensor) -> Elements:
    return tuple(tensor.numpy().ravel().tolist())


def _device(operands: Sequence[Type | None], args: Sequence[Any]) -> str:
    places = [tensors.device_of(item) for item in args if isinstance(item, _PLACES)]
    if None in places:
        raise Unsupported("its result is on neither the CPU nor a GPU")
    gpus = {*places, *(t.device for t in operands if t)} - {"cpu"}
    is_large = any(t and t.device == "cpu" and not t.is_small for t in operands)
    if len(gpus) + is_large > 1:
        raise Unsupported("its operands are on several devices")
    return next(iter(gpus)) or "" if gpus else "cpu"


steps: dict[Hashable, Step | Refusal | int] = {}
"""The cache of translations. An int is the position of an operand whose elements extend the key."""


def step_for(
    leaf: Leaf,
    arguments: tuple[Any, Any],
    key: Hashable,
    operands: tuple[Type | None, ...],
    is_general: bool,
    read: Callable[[int], Elements | None],
) -> Step | Refusal | None:
    """Translates a call, with caching. Returns None if `read` lacks elements that are needed."""
    key = leaf, key, operands, is_general
    elements: dict[int, Elements] = {}
    while True:
        step = steps.get(key)
        if step is None:
            try:
                step = Step(leaf, arguments, operands, elements, is_general)
            except NeedsElements as error:
                step = error.args[0]
            except Error as error:
                step = Refusal(str(error), not isinstance(error, Unsupported))
            if len(steps) >= MAX_STEPS:
                steps.clear()
            steps[key] = step
        if not isinstance(step, int):
            return step
        if (found := read(step)) is None:
            return None
        elements[step] = found
        key = key, found
