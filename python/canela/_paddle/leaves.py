"""Diverts every call from Python into Paddle's C++, a leaf, and says what a capture does with it.

An op is deferred if Canela has it, and otherwise runs in Paddle. Any other leaf that is not listed
here runs after the segment, on real tensors. So leaving one out can cost speed, but no result.
"""

from __future__ import annotations

import enum
import functools
import gc
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from canela import _core
from canela._paddle import frozen, indexing, internals, loaded, nested, tensors  # noqa: F401
from canela._paddle.capture import Capture, Keywords, flush_other_threads, tensors_in
from canela._paddle.operators import OPERATORS
from canela._paddle.step import Refusal

Handler = Callable[[Capture, "Leaf", tuple[Any, ...], Keywords], Any]

# A placeholder answers these as the real tensor would.
_METADATA = frozenset(
    """__dict__ dtype element_size is_dense is_dist is_selected_rows
    is_sparse is_sparse_coo is_sparse_csr layout name persistable stop_gradient type""".split()  # noqa: SIM905
)
# These change nothing, so they need not wait for the steps on other tensors.
_READERS = frozenset(
    """__init__ _getitem_dygraph _getitem_from_offset _inplace_version _is_initialized
    _is_shared_buffer_with _copy_to _tensor_use_gpudnn clone data data_ptr detach grad grad_fn
    get_strides is_contiguous is_leaf numpy offset place shape stride strides""".split()  # noqa: SIM905
)
# A concat of a changing number of parts is made of concats of this many.
_FAN_IN = 8
_BUILT_IN = types.BuiltinFunctionType, types.MethodDescriptorType


class Shortcut(enum.IntEnum):
    """What `python/interception.cc` may do for a leaf without calling its handler."""

    NONE, RECORD, READ_SHAPE = range(3)


class Leaf:
    def __init__(self, name: str, is_op: bool) -> None:
        self.name, self.is_op = name, is_op
        method = name.removeprefix("Tensor.")
        self.op = OPERATORS[name][0] if name in OPERATORS else _OP_NAMES.get(method, method)
        """What reports call it."""
        if is_op:
            self.may_write = name.endswith("_")
        else:
            self.may_write = name not in OPERATORS and method not in _READERS
        self.handler: Handler = _HANDLERS.get(name, _record if is_op else _escape)
        self.original: Any = None

    @property
    def shortcut(self) -> Shortcut:
        if self.handler is _read_shape:
            return Shortcut.READ_SHAPE
        # These leave a call that they do not rewrite to `Capture.record`, with the same arguments.
        is_recorded = self.handler in (_record, _operate, _index, _join)
        return Shortcut.RECORD if is_recorded else Shortcut.NONE


_OP_NAMES = {
    "_getitem_from_offset": "item",
    "_getitem_dygraph": "__getitem__",
    "_setitem_dygraph": "__setitem__",
    "data": "detach",
}
_HANDLERS: dict[str, Handler] = {}
_leaves: dict[str, Leaf] = {}


def _handles(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def _call(capture: Capture, name: str, *args: Any) -> Any:
    return _leaves[name].handler(capture, _leaves[name], args, None)


def _escape(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    reason = f"Python calls {leaf.op}"
    capture.taint(reason, capture.prepare_for(leaf, args, kwargs, reason))
    return leaf.original(*args, **kwargs or {})


@_handles("Tensor.clone", "Tensor.detach", "Tensor.data", "Tensor.set_tensor")
@_handles("Tensor._tensor_use_gpudnn")
def _record(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    if not kwargs or (out := kwargs.get("out")) is None:
        return capture.record(leaf, args, kwargs)
    result = capture.record(leaf, args, kwargs | {"out": None})
    for source, target in zip(tensors_in(result, None), tensors_in(out, None), strict=False):
        _call(capture, "assign_out_", source, target)
    return out


def _constant(capture: Capture, array: Any) -> Tensor:
    tensor = tensors.from_array(array)
    capture.created[id(tensor)] = tensor
    return tensor


@_handles(*OPERATORS)
def _operate(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    if len(args) == 2 and args[1] is None:
        return leaf.original(*args)
    if len(args) == 2 and isinstance(args[1], np.ndarray):
        args = args[0], _constant(capture, args[1])
    return capture.record(leaf, args, kwargs)


@_handles("Tensor._getitem_dygraph", "Tensor._setitem_dygraph")
def _index(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    x, items, *value = args
    if value and isinstance(value[0], list | tuple | np.ndarray) and not tensors_in(value, None):
        value = [np.asarray(value[0])]
    if any(isinstance(item, np.ndarray) for item in (*items, *value)):
        items, value = nested.replaced((items, value), np.ndarray, lambda a: _constant(capture, a))
    return capture.record(leaf, (x, items, *value), kwargs)


@_handles("assign_value_")
def _assign_value(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    output, shape, dtype, values, _ = args
    if 0 < len(values) <= _FAN_IN:
        return capture.record(leaf, args, kwargs)
    array = np.array(values, tensors.dtype_name(dtype)).reshape(shape)
    return _call(capture, "assign_out_", _constant(capture, array), output)


@_handles("Tensor._copy_to")
def _copy_to(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    x, place, *_ = args
    if tensors.device_of(place) != tensors.device_of(_call(capture, "Tensor.place", x)):
        return _escape(capture, leaf, args, kwargs)
    return _call(capture, "assign", _call(capture, "Tensor.detach", x))


@_handles("Tensor.copy_")
def _copy(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    """Paddle also copies the history of a source that has one."""
    x, source, *_ = args
    is_plain = source.stop_gradient and _call(capture, "Tensor._is_initialized", x)
    if not is_plain or (x.dtype, x.shape) != (source.dtype, source.shape):
        return capture.run_in_paddle(leaf, args, kwargs, Refusal("it copies more than elements"))
    return _call(capture, "Tensor.set_tensor", x, source)


@_handles("unbind")
def _unbind(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    """As a step for each part, so that the parts that are not used make no other program."""
    x, axis = args
    if not -x.ndim <= axis < x.ndim:
        return capture.record(leaf, args, kwargs)
    before = (slice(None),) * (axis % x.ndim)
    return [
        _call(capture, "Tensor._getitem_dygraph", x, (*before, i)) for i in range(x.shape[axis])
    ]


@_handles("as_strided")
def _as_strided(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    """`narrow` is spelled with it. Its offset counts from the start of the allocation."""
    x, shape, strides, offset = args
    if list(strides) == x.strides and len(shape) == x.ndim and min(strides, default=0) > 0:
        rest, items = (offset - _call(capture, "Tensor.offset", x)) / x.element_size(), []
        for size, stride, whole in zip(shape, strides, x.shape, strict=True):
            start = int(rest // stride) if size < whole else 0
            rest -= start * stride
            items.append(slice(start, start + size) if 0 <= start <= whole - size else None)
        if rest == 0 and None not in items:
            return _call(capture, "Tensor._getitem_dygraph", x, tuple(items))
    return capture.record(leaf, args, kwargs)


@_handles("concat", "stack")
def _join(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    parts, axis = args
    site = capture.site(leaf)
    if (
        not site.is_general
        or not isinstance(axis, int)
        or (kwargs and kwargs.get("out") is not None)
    ):
        return _record(capture, leaf, args, kwargs)
    capture.flush("the number of parts varies", site)
    parts = [part.unsqueeze(axis) for part in parts] if leaf.name == "stack" else list(parts)
    while True:
        group, parts = parts[:_FAN_IN], parts[_FAN_IN:]
        # Views of their own, since a tensor that came twice would make another program.
        ends = [part.shape[axis] for part in group] + [0] * (_FAN_IN - len(group))
        group += group[:1] * (_FAN_IN - len(group))
        group = [paddle.slice(x, [axis], [0], [end]) for x, end in zip(group, ends, strict=True)]
        for part in group:
            capture.declared[id(part)] = [-1] * part.ndim
        joined = capture.record(_leaves["concat"], (group, axis))
        capture.flush("the number of parts varies", site)
        for part in group:
            del capture.declared[id(part)]
        if not parts:
            return joined
        parts.insert(0, joined)


@_handles("reshape_", "flatten_", "squeeze_", "unsqueeze_", "transpose_", "Tensor.detach_")
def _change_view(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    x = args[0]
    if id(x) not in capture.segment.placeholders or capture.is_leaf(x):
        return _escape(capture, leaf, args, kwargs)
    view = _call(capture, leaf.name.removesuffix("_"), *args)
    capture.rebind(x, view)
    x.stop_gradient = view.stop_gradient
    return x


@_handles("Tensor.contiguous")
def _contiguous(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    """It changes the tensor itself, and keeps its history."""
    (x,) = args
    if x.is_contiguous():
        return x
    if capture.segment.is_detached(x):  # Paddle then changes both tensors.
        return _escape(capture, leaf, args, kwargs)
    with paddle.enable_grad():
        capture.rebind(x, _call(capture, "assign", x))
    return x


@_handles("Tensor.place", "Tensor._is_initialized", "Tensor.offset")
def _describe(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    (x,) = args
    segment = capture.segment
    is_real = id(x) not in segment.placeholders
    if leaf.op == "offset":
        if is_real or segment.is_view(x):
            return _escape(capture, leaf, args, kwargs)
        return 0
    if is_real:
        return leaf.original(x)
    device = segment.types[segment.values[id(x)]].device
    return tensors.place_of(device) if leaf.op == "place" else True


@_handles("Tensor.numpy", "Tensor._getitem_from_offset")
def _read(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    """Integers that spell a shape are often read, and need no kernel."""
    x = args[0]
    type_ = capture.segment.type_of(x)
    is_countable = type_ and type_.is_small and "float" not in type_.dtype
    if is_countable and (elements := capture.elements(x, None)) is not None:
        return leaf.original(tensors.from_elements(elements, type_), *args[1:])
    return _escape(capture, leaf, args, kwargs)


@_handles("Tensor.__init__")
def _construct(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    if tensors_in(args[1:], kwargs) or (kwargs or {}).get("zero_copy"):
        return _escape(capture, leaf, args, kwargs)
    capture.created[id(args[0])] = args[0]
    return leaf.original(*args, **kwargs or {})


@_handles("Tensor._register_grad_hook", "Tensor.retain_grads", "run_partial_grad")
def _ask_autograd(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    """To autograd a segment is one op, which has no values inside and no second derivative."""
    segment = capture.segment
    if (
        leaf.name == "run_partial_grad"
        or segment.values.get(id(args[0])) in segment.tracked_operands()
    ):
        capture.compiler.takes_gradients = True
        capture.replay("the function takes gradients itself", None)
    return _escape(capture, leaf, args, kwargs)


@_handles("PyLayer.apply", "_run_custom_op", "jit_function_call")
def _run_foreign(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    name = getattr(args[0], "__name__", args[0] if isinstance(args[0], str) else None)
    return capture.run_in_paddle(leaf, args, kwargs, Refusal("it is the user's own op", name=name))


def _use_generator(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    result = _escape(capture, leaf, args, kwargs)
    capture.seed = None
    return result


@_handles("Tensor.strides", "Tensor.stride", "Tensor.get_strides", "Tensor.is_contiguous")
def _read_strides(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    segment, x = capture.segment, args[0]
    if id(x) in segment.placeholders and segment.is_view(x) and 0 in x.shape:
        capture.flush("Python reads the strides of an empty view", capture.site(leaf))
    if leaf.op != "is_contiguous":
        capture.before_reading_shape(x, leaf)
    return leaf.original(*args, **kwargs or {})


@_handles("Tensor.shape")
def _read_shape(capture: Capture, leaf: Leaf, args: Any, kwargs: Keywords) -> Any:
    capture.before_reading_shape(args[0], leaf)
    shape = leaf.original(*args, **kwargs or {})
    if capture.notes_sizes:
        capture.sizes_read.add(shape, sys._getframe(2))  # Past `Capture.handle`.
    return shape


def _on_other_call(leaf: Leaf, args: Any, kwargs: Keywords) -> None:
    """Comes before a leaf that no capture handles."""
    flush_other_threads(args, kwargs)
    out = kwargs and kwargs.get("out")
    if out is not None or leaf.may_write:
        touched = tensors_in(args if out is None else out, None)
        frozen.touch(touched, is_written=leaf.name == "Tensor._bump_inplace_version")


def _divert_function(function: Any, name: str, is_op: bool) -> None:
    if isinstance(function, _BUILT_IN) and not _core.is_diverted(function):
        leaf = Leaf(name, is_op)
        leaf.original = _core.divert_in_place(function, leaf)
        _leaves.setdefault(name, leaf)


def _is_method(item: Any) -> bool:
    return (
        isinstance(item, types.MethodDescriptorType)
        and item.__name__ not in _METADATA
        and item not in internals.UNDIVERTED
    )


def _diverted(name: str, original: Any, handler: Handler | None = None) -> Any:
    leaf = _leaves[name] = Leaf(name, is_op=False)
    leaf.original, leaf.handler = original, handler or leaf.handler
    return _core.diverted_method(name.rpartition(".")[2], original, leaf)


def _divert_attribute(name: str) -> None:
    attribute = vars(Tensor)[name]
    getter = _diverted(f"Tensor.{name}", attribute.__get__)
    setter = _diverted(f"Tensor.{name}=", attribute.__set__)
    setattr(Tensor, name, property(getter.__func__, setter.__func__, None, attribute.__doc__))


def _captured_instead(original: Any, replacement: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (replacement if _core.current_capture() else original)(*args, **kwargs)

    return call


def install() -> None:
    eager_ops, legacy_ops, general_ops = internals.OP_MODULES
    for module, prefix in (general_ops, ""), (eager_ops, ""), (legacy_ops, "legacy "):
        for name, function in vars(module).items():
            _divert_function(function, prefix + name, is_op=not name.startswith("get_core_ops"))
    for name, function in vars(internals.eager).items():
        _divert_function(function, name if name != "scale" else "legacy scale", is_op=False)

    # A library that has patched a method, as PaddleNLP does `numpy`, still calls the one it found.
    for method in {m for m in [*gc.get_referrers(Tensor), *vars(Tensor).values()] if _is_method(m)}:
        _divert_function(method, f"Tensor.{method.__name__}", is_op=False)
    Tensor.__init__ = _diverted("Tensor.__init__", Tensor.__init__)
    for name, attribute in list(vars(Tensor).items()):
        if isinstance(attribute, types.GetSetDescriptorType) and name not in _METADATA:
            _divert_attribute(name)
    # Its own reads the shape, which a size that depends on data would make a segment's end.
    shape_of = _leaves["Tensor.shape"].original
    Tensor.ndim = property(lambda x: len(shape_of(x)))
    py_layer = internals.eager.PyLayer
    py_layer.apply = classmethod(_diverted("PyLayer.apply", vars(py_layer)["apply"]).__func__)
    for owner, handler in (internals.Generator, _use_generator), (internals.ProcessGroup, _escape):
        for name, method in list(vars(owner).items()):
            if (
                callable(method)
                and not name.startswith("_")
                and not isinstance(method, staticmethod)
            ):
                setattr(
                    owner,
                    name,
                    _diverted(f"{owner.__name__}.{name}", getattr(owner, name), handler),
                )

    for seam, replacement in (
        (internals.STATIC_CALL, internals.call_as_written),
        (internals.RUN_LOADED, loaded.run),
    ):
        setattr(*seam, _captured_instead(getattr(*seam), replacement))
    _core.set_bystander(_on_other_call)
