"""Compares a compiled function with eager Paddle."""

import contextlib
import copy

import numpy as np
import paddle
import pytest

import canela
from bench import draws


def rand(*shape):
    return paddle.rand(shape, "float32") - 0.5


def arange(*shape):
    return paddle.arange(int(np.prod(shape)), dtype="float32").reshape(shape).clone()


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, tuple | list):
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted)
    elif isinstance(expected, paddle.Tensor):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5)
    else:
        assert actual == expected


def assert_raises_alike(fast, function, *inputs):
    """Gives the error."""
    with pytest.raises(Exception) as eager:
        function(*inputs)
    with pytest.raises(eager.type) as compiled:
        fast(*inputs)
    assert compiled.type is eager.type
    return compiled.value


def canelas(error):
    """Canela's account of an error, which may have come out as eager Paddle's own."""
    if isinstance(error, canela.Error):
        return str(error)
    return " ".join(getattr(error, "__notes__", [str(error.__context__)]))


def assert_kernels_ran(fast, expected=True):
    """A call that is quietly left to Paddle agrees with Paddle, and so proves nothing."""
    report = canela.explain(fast)
    assert (report.kernels > 0) == expected, report


def check(function, *inputs, runs_kernels=True, **options):
    """Checks results and writes to inputs, in calls that run Python and one that may not.

    `runs_kernels` is False for a function that only makes views, or that Paddle runs whole. Gives
    the report.
    """
    fast = canela.to_static(function, **options)
    for _ in range(3):
        ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
        paddle.seed(7)
        actual = fast(*ours)
        assert_kernels_ran(fast, runs_kernels)
        paddle.seed(7)
        with draws.like_canela(left_to_paddle=canela.explain(fast).fallback_ops):
            assert_same(actual, function(*theirs))
        assert_same(ours, theirs)
    return canela.explain(fast)


def leaf(*shape, dtype="float32"):
    x = rand(*shape).astype(dtype)
    x.stop_gradient = False
    return x


def backward(outputs):
    """From uneven cotangents, under which a wrong gradient cannot cancel."""
    outputs = [y for y in paddle.utils.flatten(outputs) if not y.stop_gradient]
    sum(
        (y * arange(*y.shape).cos().astype(y.dtype)).sum().astype("float64") for y in outputs
    ).backward()


def check_training(function, *inputs, use=backward, runs_kernels=True, **options):
    """As `check`, with the gradients that `use(outputs)` leaves. Gives the report."""
    twin = copy.deepcopy(function)
    fast = canela.to_static(twin, **options)

    def step(call, owner, drawing):
        leaves = [x.detach().clone() for x in inputs]
        for x, original in zip(leaves, inputs, strict=True):
            x.stop_gradient = original.stop_gradient
        arguments = [x.clone() for x in leaves]
        paddle.seed(7)
        with drawing:
            outputs = call(*arguments)
        flags = [y.stop_gradient for y in paddle.utils.flatten(outputs)]
        used = use(outputs)
        weights = list(owner.state_dict().values()) if isinstance(owner, paddle.nn.Layer) else []
        return outputs, flags, used, arguments, weights, [x.grad for x in leaves + weights]

    for _ in range(3):
        actual = step(fast, twin, contextlib.nullcontext())
        assert_kernels_ran(fast, runs_kernels)
        drawing = draws.like_canela(left_to_paddle=canela.explain(fast).fallback_ops)
        assert_same(actual, step(function, function, drawing))
    return canela.explain(fast)
