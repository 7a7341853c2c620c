"""Compares a compiled function with eager Paddle."""

import numpy as np
import paddle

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


def check(function, *inputs, **options):
    """Checks results and writes to inputs, in a first call and a repeated one. Gives the report."""
    fast = canela.to_static(function, **options)
    for _ in range(2):
        ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
        paddle.seed(7)
        actual = fast(*ours)
        paddle.seed(7)
        with draws.like_canela(left_to_paddle=canela.explain(fast).fallback_ops):
            assert_same(actual, function(*theirs))
        assert_same(ours, theirs)
    return canela.explain(fast)
