"""Canela runs tensor programs as a few fused kernels. Importing it does not import Paddle."""

from __future__ import annotations

import functools
from typing import Any

from canela._core import Error, set_num_threads, trim_memory
from canela._model import Model, load
from canela._report import Report, explain

__all__ = [
    "Error",
    "Model",
    "Report",
    "explain",
    "load",
    "register",
    "set_num_threads",
    "to_static",
    "trim_memory",
]


def to_static(
    function: Any = None,
    input_spec: Any = None,
    *,
    strict: bool = False,
    freeze: bool = False,
    full_graph: bool = True,
) -> Any:
    """Compiles a Paddle Layer or function at its first call. Also a decorator.

    As in `paddle.jit.to_static`, a Layer is changed in place and returned.

    Args:
        input_spec: `paddle.static.InputSpec`s, nested like the arguments. One compilation serves
            every size of a dim given as -1 or None.
        strict: Raise `Error` rather than hand any op to Paddle.
        freeze: Take the parameters' present values as constants.
        full_graph: False lets Paddle's bytecode tracer choose the graphs.
    """
    if function is None:
        return functools.partial(
            to_static, input_spec=input_spec, strict=strict, freeze=freeze, full_graph=full_graph
        )
    from canela._paddle import api, options

    return api.to_static(function, options.Options(input_spec, strict, freeze, full_graph))


def register() -> None:
    """Makes `paddle.jit.to_static(net, backend="canela")` use Canela."""
    from canela._paddle import api

    api.register()
