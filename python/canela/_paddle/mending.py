"""Makes Paddle's tracer follow eager Paddle where it does not, and keep to its own thread."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import inspect
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

import paddle

from canela._paddle import internals, loaded, traits
from canela._paddle.exact_numbers import exact_numbers
from canela._paddle.patching import is_users_code, patched
from canela._paddle.refusal import Refusal

_OPERATORS = """add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"""
_OTHER_SPECIAL_METHODS = """neg pos abs invert eq ne lt le gt ge getitem setitem
    bool int float index array"""


@contextlib.contextmanager
def static_mode_in_this_thread() -> Iterator[None]:
    """Paddle's own switch would also leave any thread that starts meanwhile in static mode."""

    def set_locally(state: Any, name: str, value: Any) -> None:
        if name == internals.TRACER:
            internals.switch_tracer(value)
        vars(state)[name] = value

    with (
        patched(*internals.SET_MODE, set_locally),
        internals.tracer_guard(None),
    ):
        yield


@contextlib.contextmanager
def like_eager() -> Iterator[None]:
    with (
        _captured_tensors_as_values(),
        _real_in_place_ops(),
        random_fills(),
        _no_py_layers(),
        loaded.with_their_parameters(),
        _no_out_arguments(),
        _no_call_stacks(),
        _own_loop_variables(),
        exact_numbers(),
        # Python would iterate by indexing, which never fails in a trace and so never ends.
        patched(paddle.pir.Value, "__iter__", None),
        patched(paddle.pir.Value, "contiguous", _contiguous),
        patched(paddle.pir.Value, "is_contiguous", _is_contiguous),
        _to_tensor_copies(),
        _sizes_from_a_tensor(),
        _no_auto_cast_on_the_cpu(),
        _real_types_of_best_paths(),
    ):
        yield


def _maker(value: Any) -> str:
    """The op that gives the value. "data" stands for all that only hand a tensor on."""
    op = value.get_defining_op()
    name = "data" if op is None else op.name().removeprefix("pd_op.")
    if name in ("builtin.split", "builtin.slice"):
        return _maker(op.operand_source(0))
    return "data" if name in ("builtin.parameter", "if", "while") else name


def _contiguous(value: Any) -> Any:
    """The tracer's own method returns the value, which may be a strided view."""
    if _maker(value) != "data" and not traits.has_view_kernel(_maker(value)):
        return value
    result = paddle.assign(value)
    result.get_defining_op().set_bool_attr(traits.CONTIGUOUS, True)
    return result


def _is_contiguous(value: Any) -> bool:
    if traits.has_view_kernel(_maker(value)):
        raise Refusal("it asks whether a view is contiguous")
    return True


def _to_tensor_copies() -> contextlib.AbstractContextManager[None]:
    original = getattr(*internals.TO_TENSOR)

    def to_tensor(data: Any, *args: Any) -> Any:
        return original(paddle.assign(data) if isinstance(data, paddle.pir.Value) else data, *args)

    return patched(*internals.TO_TENSOR, to_tensor)


def _own_loop_variables() -> contextlib.AbstractContextManager[None]:
    """`Block.args` gives handles that point into the block, and Paddle leaves them in garbage
    cycles. Once the block is gone, pybind11 hands such a handle out for any value at its address,
    and a loop's result then points to freed memory."""
    original = paddle.pir.Block.args

    def args(block: Any) -> list[Any]:
        gc.collect()  # Paddle's own traces leave them too.
        return [paddle.pir.Value(value) for value in original(block)]

    return patched(paddle.pir.Block, "args", args)


def _no_auto_cast_on_the_cpu() -> contextlib.AbstractContextManager[None]:
    """There `auto_cast` has no effect on eager Paddle, but the tracer would add its casts."""
    if paddle.get_device() != "cpu":
        return contextlib.nullcontext()
    levels = types.SimpleNamespace(**dict.fromkeys(("O0", "OD", "O1", "O2"), internals.NO_AMP))
    return patched(*internals.AMP_LEVELS, levels)


def _real_types_of_best_paths() -> contextlib.AbstractContextManager[None]:
    """Paddle declares the scores int64 and the paths 0-D floats, so it would drop their casts."""
    original = getattr(*internals.VITERBI_DECODE)

    def decode(potentials: Any, transitions: Any, lengths: Any, has_ends: bool) -> Any:
        scores, paths = original(potentials, transitions, lengths, has_ends)
        if isinstance(scores, paddle.pir.Value):
            batch = scores.shape
            paths.set_type(internals.shaped_type(scores.type(), [*batch, -1]))
            scores.set_type(internals.shaped_type(internals.into_value(potentials).type(), batch))
        return scores, paths

    return patched(*internals.VITERBI_DECODE, decode)


@contextlib.contextmanager
def _sizes_from_a_tensor() -> Iterator[None]:
    """`paddle.rand(paddle.shape(x))` and its kin iterate over the tensor, whose length is known."""

    def on_elements(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(sizes: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(sizes, paddle.pir.Value) and sizes.ndim == 1 and sizes.shape[0] >= 0:
                sizes = [sizes[i] for i in range(sizes.shape[0])]
            return function(sizes, *args, **kwargs)

        return call

    with contextlib.ExitStack() as stack:
        for seam in internals.SIZE_READERS:
            stack.enter_context(patched(*seam, on_elements(getattr(*seam))))
        yield


@contextlib.contextmanager
def _no_out_arguments() -> Iterator[None]:
    """Paddle's C++ drops `out=` while tracing. The keyword shows only in the caller's code."""
    entered: dict[int, types.CodeType] = {}

    def note(frame: types.FrameType, _event: str, _argument: Any) -> None:
        entered[id(frame.f_code)] = frame.f_code

    previous = sys.gettrace()
    sys.settrace(note)
    try:
        yield
    finally:
        sys.settrace(previous)
    for code in entered.values():
        # Python keeps the keywords of each call as a tuple among the constants.
        passes_out = any(isinstance(item, tuple) and "out" in item for item in code.co_consts)
        if passes_out and is_users_code(code):
            raise Refusal(f"{code.co_name} passes out=, which Paddle cannot trace")


@contextlib.contextmanager
def _no_call_stacks() -> Iterator[None]:
    """Paddle's C++ keeps the Python stack of each op, with its source lines, for good. That would
    be half of a trace's time and memory."""
    thread = threading.get_ident()
    original = traceback.extract_stack

    def extract_stack(f: types.FrameType | None = None, limit: int | None = None) -> Any:
        caller = sys._getframe(1)
        if threading.get_ident() == thread and "extract_stack" not in caller.f_code.co_names:
            return []
        return original(f or caller, limit)

    with patched(traceback, "extract_stack", extract_stack):
        yield


@contextlib.contextmanager
def _no_py_layers() -> Iterator[None]:
    """`PyLayer.apply` is eager code, which would crash in a trace."""
    thread = threading.get_ident()
    original = vars(internals.eager_py_layer)["apply"]

    def apply(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            raise Refusal(f"it calls the PyLayer {cls.__name__}")
        return original.__get__(None, cls)(*args, **kwargs)

    with patched(paddle.autograd.PyLayer, "apply", classmethod(apply)):
        yield


@contextlib.contextmanager
def _captured_tensors_as_values() -> Iterator[None]:
    """Unless its source is rewritten, `w * 2` on a captured tensor would run an eager kernel in
    the middle of the trace, and crash. This traces it instead."""
    thread = threading.get_ident()

    def redirect(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        def method(tensor: paddle.Tensor, /, *args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread:
                return original(tensor, *args, **kwargs)
            return getattr(internals.into_value(tensor), name)(*args, **kwargs)

        return method

    with contextlib.ExitStack() as stack:
        for name, original in _eager_only_methods().items():
            stack.enter_context(patched(paddle.Tensor, name, redirect(name, original)))
        yield


@functools.cache
def _eager_only_methods() -> dict[str, Callable[..., Any]]:
    special = {f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r")}
    special |= {f"__{name}__" for name in _OTHER_SPECIAL_METHODS.split()}
    return {
        name: method
        for name, method in vars(paddle.Tensor).items()
        if (name in special or not name.startswith(("_", "is_")))
        and inspect.isroutine(method)
        and not isinstance(method, staticmethod)
        and method is not vars(paddle.pir.Value).get(name)
    }


@contextlib.contextmanager
def _real_in_place_ops() -> Iterator[None]:
    """While tracing, Paddle warns and turns `x.add_(y)` into `x.add(y)`, which it finds with
    `eval`. This makes it write the result back, as the eager call does."""

    def find(path: str) -> Callable[..., Any]:
        module, _, name = path.rpartition(".")
        # These overwrite their second argument, take other arguments, or change a shape.
        if name in ("where", "t") or module.endswith(".random") or traits.has_view_kernel(name):
            raise Refusal(f"it calls {name}_, which Paddle cannot trace")
        return functools.partial(_write_back, getattr(importlib.import_module(module), name))

    silent = types.SimpleNamespace(warn=lambda *_: None)
    with (
        patched(*internals.FINDS_PLAIN_OP, find),
        patched(*internals.WARNS_OF_PLAIN_OP, silent),
        patched(*internals.REFUSES_VIEWS, lambda _: False),
    ):
        yield


@contextlib.contextmanager
def random_fills() -> Iterator[None]:
    """`x.uniform_()` and its kin trace well, but for the decorator that asserts eager mode."""
    original = getattr(*internals.ASSERTS_EAGER_MODE)

    def in_dygraph_mode() -> bool:
        caller = sys._getframe(1)
        guarded = caller.f_locals.get("func") if caller.f_code.co_name == "__impl__" else None
        return getattr(guarded, "__module__", None) == "paddle.tensor.random" or original()

    with patched(*internals.ASSERTS_EAGER_MODE, in_dygraph_mode):
        yield


def _write_back(function: Callable[..., Any], target: Any, /, *args: Any, **kwargs: Any) -> Any:
    target = internals.into_value(target)
    result = function(target, *args, **kwargs)
    keeps_sizes = len(result.shape) == len(target.shape) and all(
        -1 in pair or pair[0] == pair[1] for pair in zip(result.shape, target.shape, strict=True)
    )
    if result.dtype != target.dtype or not keeps_sizes:
        raise Refusal(f"{function.__name__}_ changes a dtype or a shape in place")
    paddle.assign(result, target)
    return target
