"""Mutation, as Paddle's users write it, compiles whole."""

import os
import random

import numpy as np
import paddle
import pytest
from plugin_checks import arange, assert_same, check, rand

import canela

POSITIONS = [2, 0]
KEYS = {
    "integer": lambda x: 1,
    "integers": lambda x: (-1, 2),
    "slices": lambda x: (slice(None, None, -2), slice(1, None)),
    "ellipsis": lambda x: (..., None, 0),
    "everything": lambda x: ...,
    "list": lambda x: POSITIONS,
    "tensors": lambda x: (paddle.to_tensor(POSITIONS), paddle.to_tensor([1, -1])),
    "slice and tensor": lambda x: (slice(1, 3), paddle.to_tensor(POSITIONS)),
    "computed position": lambda x: x[:, 0].argmax(),
    "mask": lambda x: x > 4,
    "mask of columns": lambda x: (slice(None), x[0] > 1),
    "true": lambda x: True,
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_item_assignment(key):
    def function(x, y, z):
        x[key(x)] = -1
        y[key(y)] = z[key(y)] * 2
        z[key(z)] += 3
        return x + y + z

    check(function, arange(3, 4), arange(3, 4), arange(3, 4), strict=True)


def assign_to_an_input(x, y):
    paddle.assign(x * 2, y)
    return y + 1


def swap(x, y):
    old = paddle.assign(x)
    paddle.assign(y, x)
    paddle.assign(old, y)
    return old


def assign_to_a_temporary(x, y):
    total = paddle.zeros_like(x)
    paddle.assign(x + y, output=total)
    total += 1
    return total


def assign_an_array(x, y):
    paddle.assign(POSITIONS_AS_FLOATS, y)
    return x + y


def change_a_copy(x, y):
    copy = x.clone()
    copy[0] = 9
    copy.add_(y)
    return copy, x + 0


def chain_in_place_ops(x, y):
    before = x * 1
    x.add_(y).scale_(2).clip_(-1, 1)
    y.subtract_(x)
    return before, x * y


def count_up(x, y):
    steps = paddle.zeros([1], "int64")
    paddle.increment(steps)
    paddle.increment(steps, 2)
    return steps, paddle.increment(x[:1] * 2, 0.5)


def scatter_in_place(x, y):
    index = paddle.to_tensor([1, 1])
    paddle.scatter_(x, index, y, overwrite=False)
    paddle.index_add_(y, index, 0, x)
    paddle.index_put_(x, (index,), y, accumulate=True)
    paddle.tensor.put_along_axis_(y, index, x, 0, "mul")
    paddle.cumsum_(x, 0)
    return x - y


POSITIONS_AS_FLOATS = arange(2).numpy()


@pytest.mark.parametrize(
    "function",
    [
        assign_to_an_input,
        swap,
        assign_to_a_temporary,
        assign_an_array,
        change_a_copy,
        chain_in_place_ops,
        count_up,
        scatter_in_place,
    ],
)
def test_a_mutating_function(function):
    check(function, rand(2), rand(2), strict=True)


def test_a_counter_that_is_passed_in_advances():
    fast, steps = canela.to_static(paddle.increment, strict=True), paddle.zeros([1], "int64")
    for _ in range(3):
        fast(steps)
    assert steps.tolist() == [3]


def test_a_copy_never_shares_memory():
    def function(x, y):
        paddle.assign(x, y)
        nowhere = paddle.zeros([0], "int64")
        return [
            paddle.assign(x),
            x.clone(),
            paddle.concat([x]),
            x.tile([1]),
            x[x > -1],
            x.topk(1)[0],
            paddle.scatter(x, nowhere, x[:0]),
        ]

    x, y = arange(1), arange(1) + 5
    results = canela.to_static(function, strict=True)(x, y)
    for i, tensor in enumerate([y, *results]):
        tensor.add_(paddle.full([1], i + 1.0))
    assert_same(paddle.concat([x, y, *results]), arange(len(results) + 2))


def random_index(rng, size):
    start = rng.randrange(-size, size)
    short = slice(start, start + rng.randrange(4) or None)
    strided = slice(start, None, rng.choice([-7, -5, 6, 11]))
    return rng.choice([start, short, short, strided, slice(None)])


@pytest.mark.parametrize("seed", range(int(os.environ.get("CANELA_FUZZ_COUNT", "24"))))
def test_small_writes_into_a_large_input(seed):
    """These become scatters that work in place."""
    rng = random.Random(seed)
    shape = rng.choice([(40, 300), (3, 50, 64), (5, 6, 17, 20), (9000,)])
    dtype = rng.choice(["float32", "float32", "float64", "int64", "int32"])
    places = [tuple(random_index(rng, n) for n in shape[: rng.randint(1, 4)]) for _ in range(3)]
    reads_between, trains = rng.random() < 0.3, "float" in dtype and rng.random() < 0.4

    def function(x, v):
        x[places[0]] = v
        seen = x.sum() if reads_between else v * 1
        x[places[1]] = x[places[1]].clone() * v
        x[places[2]] = 3
        return seen, x.flatten()[::97] * v

    def outcome(call, step):
        x = paddle.to_tensor(np.arange(np.prod(shape)).reshape(shape) % 11 + step, dtype)
        v = paddle.to_tensor(2 + step, dtype, stop_gradient=not trains)
        results = [*call(x, v), x]
        if trains:
            results += paddle.grad([results[1].sum()], [v])
        return [result.numpy() for result in results]

    compiled = canela.to_static(function, strict=True)
    for step in range(2):
        for actual, expected in zip(outcome(compiled, step), outcome(function, step), strict=True):
            np.testing.assert_array_equal(actual, expected)
    assert canela.explain(compiled).kernels > 0


def test_a_small_write_into_a_large_temporary_takes_no_copy(tmp_path, monkeypatch):
    def function(x, w, row):
        product, sums = paddle.tanh(x @ w), paddle.cumsum(x, 0)
        product[3:5, 8:] = row
        sums[7, :2] = 0
        return product, sums

    monkeypatch.setenv("CANELA_DUMP", str(tmp_path))
    inputs = [rand(600, 512), rand(512, 512) / 20, rand(504)]
    for got, expected in zip(canela.to_static(function)(*inputs), function(*inputs), strict=True):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-4, atol=1e-4)
    lines = next(tmp_path.glob("*.kernels")).read_text().splitlines()
    large = [line for line in lines if line.startswith("temporary") and "[307200]" in line]
    assert large
    assert all(" in result" in line for line in large), large
