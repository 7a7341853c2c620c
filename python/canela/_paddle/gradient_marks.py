"""Makes a trace follow what the function tells autograd, which Paddle's tracer loses."""

from __future__ import annotations

import contextlib
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

import paddle

from canela._paddle import internals, traits
from canela._paddle.patching import is_users_code, patched
from canela._paddle.refusal import Refusal

Value = paddle.pir.Value


@contextlib.contextmanager
def gradient_marks() -> Iterator[list[int]]:
    """Gives the ids of the ops at which gradients are switched off and on again, in turn."""
    thread = threading.get_ident()
    switches: list[int] = []
    was_enabled = paddle.is_grad_enabled()
    set_enabled = getattr(*internals.SET_GRAD_ENABLED)
    flag = vars(Value)["stop_gradient"]

    def switch(is_enabled: bool) -> None:
        if threading.get_ident() == thread and bool(is_enabled) != paddle.is_grad_enabled():
            if not was_enabled:
                raise Refusal("it enables gradients")
            switches.append(paddle.zeros([]).get_defining_op().id())
        set_enabled(is_enabled)

    def set_flag(value: Any, stops: bool) -> None:
        if was_enabled and threading.get_ident() == thread and _is_float(value):
            _follow_flag(value, stops, sys._getframe(1))
        flag.fset(value, stops)

    def register_hook(_value: Any, _hook: Any) -> None:
        if was_enabled:
            raise Refusal("it registers a gradient hook")

    with (
        patched(*internals.SET_GRAD_ENABLED, switch),
        patched(Value, "stop_gradient", property(flag.fget, set_flag)),
        patched(Value, "register_hook", register_hook),
    ):
        try:
            yield switches
        finally:
            set_enabled(was_enabled)


def _is_float(value: Any) -> bool:
    is_tensor = value.initialized() and value.is_dense_tensor_type()
    return is_tensor and traits.ELEMENTS.get(value.dtype) in traits.FLOATS


def _follow_flag(value: Any, stops: bool, caller: types.FrameType) -> None:
    """Later uses of the value see it detached. Paddle's own code flags constants too."""
    code = caller.f_code
    is_bytecode = code.co_filename == internals.BYTECODE_INTERPRETER
    is_users = is_users_code(code) or is_bytecode or code.co_name.startswith("requires_grad")
    maker = value.get_defining_op()
    name = "" if maker is None else maker.name()
    if not stops:
        if value.stop_gradient and is_users:
            raise Refusal("it sets stop_gradient to False")
    elif name == "builtin.parameter" or (name == "pd_op.data" and is_bytecode):
        # What follows the call, or the graph, must see the flag.
        if not value.stop_gradient and code.co_name != "create_parameter":
            raise Refusal("it sets stop_gradient on a tensor that outlives it")
    elif not value.stop_gradient or (is_users and maker is not None and maker.num_operands()):
        value.value_assign(internals.ops.share_data_(value))
