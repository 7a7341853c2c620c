"""Keeps the digits of Python numbers that Paddle's tracer would round to float32.

Eager Paddle keeps them, which shows on float64 and on large integers. A number that arrives as a
tensor is not rounded, so that is how these ops are given theirs.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

from canela._paddle.internals import ops
from canela._paddle.patching import patched

_WIDER_THAN_FLOAT32 = (paddle.float64, paddle.int32, paddle.int64)


@contextlib.contextmanager
def exact_numbers() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, exact in (("scale", _scale), ("clip", _clip), ("full_like", _full_like)):
            stack.enter_context(patched(ops, name, _in_traces(exact, getattr(ops, name))))
        yield


def _in_traces(exact: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def op(*args: Any, **kwargs: Any) -> Any:
        if paddle.in_dynamic_mode():  # Another thread.
            return original(*args, **kwargs)
        return exact(functools.partial(original, **kwargs), *args)

    return op


def _loses_digits(number: Any, dtype: Any) -> bool:
    if dtype not in _WIDER_THAN_FLOAT32 or not isinstance(number, int | float | np.number):
        return False
    with np.errstate(over="ignore"):
        return not math.isnan(number) and float(np.float32(number)) != number


def _exact(number: Any, dtype: Any) -> Any:
    return paddle.full([1], number, "float64") if _loses_digits(number, dtype) else number


def _scale(scale: Callable[..., Any], x: Any, factor: Any, bias: Any, bias_after: bool) -> Any:
    factor = _exact(factor, x.dtype)
    if not _loses_digits(bias, x.dtype):
        return scale(x, factor, bias, bias_after)
    # The bias cannot be a tensor. Adding -0.0 changes nothing.
    shift = paddle.full([], bias, x.dtype)
    if bias_after:
        return ops.add(scale(x, factor, -0.0, True), shift)
    return scale(ops.add(x, shift), factor, -0.0, True)


def _clip(clip: Callable[..., Any], x: Any, low: Any, high: Any) -> Any:
    return clip(x, _exact(low, x.dtype), _exact(high, x.dtype))


def _full_like(full_like: Callable[..., Any], x: Any, value: Any, dtype: Any, *rest: Any) -> Any:
    return full_like(x, _exact(value, dtype), dtype, *rest)
