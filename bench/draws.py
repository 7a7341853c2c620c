"""Canela's documented random numbers in NumPy, for eager Paddle to draw while it is the reference.

Each op below has the signature of its namesake in `paddle._C_ops`, after a `Stream`.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Container, Iterator, Sequence
from statistics import NormalDist
from typing import Any
from unittest import mock

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor, _C_ops

Array = NDArray[Any]
Shape = Sequence[int]

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def mix(z: Array) -> Array:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def bits(key: int, shape: Shape) -> Array:
    start = mix(np.array([key % 2**64], np.uint64))
    steps = np.arange(1, math.prod(shape) + 1, dtype=np.uint64)
    return mix(start + steps * GOLDEN_GAMMA).reshape(shape)


def fraction(words: Array, dtype: Any) -> Array:
    kind, count = ("float64", 53) if dtype == paddle.float64 else ("float32", 24)
    return np.asarray((words >> np.uint64(64 - count)).astype(kind) * 2.0**-count)


class Stream:
    """Gives each random op of one call the next key, and the random bits of that key."""

    def __init__(self) -> None:
        self._keys: Iterator[int] | None = None

    def next(self, shape: Any, seed: int = 0) -> Array:
        if self._keys is None:
            self._keys = itertools.count(paddle.base.core.default_cpu_generator().random())
        key = next(self._keys)
        sizes = shape.reshape([-1]).tolist() if isinstance(shape, Tensor) else shape
        return bits(seed or key, [_number(size) for size in sizes])


def _tensor(values: Any, dtype: Any) -> Tensor:
    return paddle.to_tensor(np.asarray(values)).astype(dtype)


def _array(x: Tensor) -> Array:
    return np.asarray(_wide(x).numpy())


def _wide(x: Tensor) -> Tensor:
    """Ops that have a gradient compute with tensors, so that autograd sees them."""
    return x if x.dtype == paddle.float64 else x.astype("float32")


def _fill(x: Tensor, values: Tensor) -> Tensor:
    """`paddle.assign` alone would leave x the gradient of its old elements."""
    return paddle.assign(values, x.zero_())


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else value


def _single(number: Any) -> float:
    """Paddle's programs hold these parameters in float32."""
    return float(np.float32(_number(number)))


def _spread(words: Array, low: Any, high: Any, dtype: Any) -> Array:
    u = fraction(words, dtype)
    low, high = u.dtype.type(_single(low)), u.dtype.type(_single(high))
    return np.asarray(u * (high - low) + low)


def _waits(words: Array, dtype: Any) -> Array:
    return np.asarray(np.abs(np.log(1 - fraction(words, dtype))))


def uniform(s: Stream, shape: Any, dtype: Any, low: Any, high: Any, seed: int, *_: Any) -> Tensor:
    return _tensor(_spread(s.next(shape, seed), low, high, dtype), dtype)


def uniform_inplace_(s: Stream, x: Tensor, low: float, high: float, seed: int, *_: Any) -> Tensor:
    return _fill(x, uniform(s, x.shape, x.dtype, low, high, seed))


def uniform_random_batch_size_like(s: Stream, x: Tensor, shape: Shape, *options: Any) -> Tensor:
    source, target, low, high, seed, *_, dtype = options
    sizes = list(shape)
    sizes[target] = x.shape[source]
    return uniform(s, sizes, dtype, low, high, seed)


def gaussian(
    s: Stream, shape: Any, mean: float, std: float, seed: int, dtype: Any, *_: Any
) -> Tensor:
    words = s.next(shape, seed)
    angle = fraction(words << np.uint64(32), dtype) * (2 * math.pi)
    standard = np.sqrt(2 * _waits(words, dtype)) * np.cos(angle)
    return _tensor(standard * _single(std) + _single(mean), dtype)


def gaussian_inplace_(s: Stream, x: Tensor, mean: float, std: float, seed: int) -> Tensor:
    return _fill(x, gaussian(s, x.shape, mean, std, seed, x.dtype))


def truncated_gaussian_random(s: Stream, shape: Shape, *options: Any) -> Tensor:
    mean, std, seed, a, b, dtype, _ = options
    normal = NormalDist(_single(mean), _single(std))
    low, high = normal.cdf(_single(a)), normal.cdf(_single(b))
    shares = low + (high - low) * fraction(s.next(shape, seed), paddle.float64)
    return _tensor(np.vectorize(normal.inv_cdf, otypes=[float])(shares), dtype)


def exponential_(s: Stream, x: Tensor, lam: float) -> Tensor:
    return _fill(x, _tensor(_waits(s.next(x.shape), x.dtype) / _single(lam), x.dtype))


def randint(s: Stream, low: int, high: int, shape: Any, dtype: Any, *_: Any) -> Tensor:
    return _tensor((s.next(shape) >> np.uint64(1)).astype(np.int64) % (high - low) + low, dtype)


def randperm(s: Stream, n: int, dtype: Any, *_: Any) -> Tensor:
    return _tensor(np.argsort(s.next([n]).view(np.int64), kind="stable"), dtype)


def bernoulli(s: Stream, x: Tensor) -> Tensor:
    return _tensor(fraction(s.next(x.shape), x.dtype) < _array(x), x.dtype)


def multinomial(s: Stream, x: Tensor, count: Any, replacement: bool) -> Tensor:
    weights = _array(x).astype(np.float64)
    if replacement:
        running = weights.cumsum(-1)
        points = fraction(s.next([*x.shape[:-1], count]), paddle.float64) * running[..., -1:]
        return _tensor((running[..., None, :] <= points[..., None]).sum(-1), "int64")
    with np.errstate(divide="ignore"):
        times = _waits(s.next(x.shape), paddle.float64) / np.abs(weights)
    return _tensor(np.argsort(times, kind="stable")[..., : _number(count)], "int64")


def dropout(s: Stream, x: Tensor, seed_tensor: Tensor | None, p: Any, *options: Any) -> Any:
    is_test, mode, seed, fix_seed = options
    if is_test:
        return paddle.core.eager.ops.dropout(x, seed_tensor, p, *options)
    seed = seed * fix_seed if seed_tensor is None else _number(seed_tensor)
    share, kept = np.float32(_number(p)), _wide(x)
    is_dropped = fraction(s.next(x.shape, seed), paddle.float32) < share
    if mode == "upscale_in_train" and share != 1:
        kept = kept / _tensor(np.float32(1) - share, kept.dtype)
    return paddle.where(_tensor(is_dropped, "bool"), paddle.zeros_like(kept), kept).astype(x.dtype)


def dropout_(s: Stream, x: Tensor, *options: Any) -> Tensor:
    return _fill(x, dropout(s, x.clone(), *options))


def rrelu(s: Stream, x: Tensor, lower: float, upper: float, is_test: bool) -> Any:
    if is_test:
        return paddle.core.eager.ops.rrelu(x, lower, upper, is_test)
    values, slopes = _wide(x), _spread(s.next(x.shape), lower, upper, x.dtype)
    return paddle.where(values < 0, values * _tensor(slopes, values.dtype), values).astype(x.dtype)


def gumbel_softmax(s: Stream, x: Tensor, temperature: float, hard: bool, axis: int) -> Tensor:
    shortest = 2.0**-54 if x.dtype == paddle.float64 else 2.0**-25
    noise = -np.log(np.maximum(_waits(s.next(x.shape), x.dtype), shortest))
    values = _wide(x)
    logits = (values + _tensor(noise, values.dtype)) / _tensor(_single(temperature), values.dtype)
    y = paddle.nn.functional.softmax(paddle.atleast_1d(logits), axis)
    if hard:
        chosen = np.zeros(y.shape)
        np.put_along_axis(chosen, y.numpy().argmax(axis, keepdims=True), 1, axis)
        y = _tensor(chosen, y.dtype) + (y - y.detach())
    return y.reshape(x.shape).astype(x.dtype)


def rnn(s: Stream, x: Tensor, states: Any, weights: Any, lengths: Any, *options: Any) -> Any:
    run = paddle.core.eager.ops.rnn
    kept, p, is_bidirectional, _, hidden, layers, mode, seed, is_test = options
    if p == 0 or is_test:
        return run(x, states, weights, lengths, *options)
    count, last_states = 1 + is_bidirectional, []
    for i in range(layers):
        x = dropout(s, x, None, p, False, "upscale_in_train", 0, False) if i else x
        own = [w for at in (i, layers + i) for w in weights[2 * count * at : 2 * count * (at + 1)]]
        first = [state[count * i : count * (i + 1)] for state in states]
        sizes = x.shape[2], hidden, 1
        x, mask, last = run(
            x, first, own, lengths, kept, 0.0, count == 2, *sizes, mode, seed, False
        )
        last_states.append(last)
    return x, mask, [paddle.concat(parts) for parts in zip(*last_states, strict=True)]


OPS: tuple[Callable[..., Any], ...] = (
    *(uniform, uniform_inplace_, uniform_random_batch_size_like, exponential_),
    *(gaussian, gaussian_inplace_, truncated_gaussian_random),
    *(randint, randperm, bernoulli, multinomial, dropout, dropout_, rrelu, gumbel_softmax, rnn),
)


def replaced(left_to_paddle: Container[str] = ()) -> list[Callable[..., Any]]:
    """The ops that Canela draws for, given a report's `fallback_ops`."""
    return [op for op in OPS if op.__name__ not in left_to_paddle]


@contextlib.contextmanager
def like_canela(left_to_paddle: Container[str] = ()) -> Iterator[None]:
    """Makes eager Paddle draw what one call of a compiled function would draw from here on."""
    stream = Stream()

    def replacement(op: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, out: Tensor | None = None) -> Any:
            return op(stream, *args) if out is None else paddle.assign(op(stream, *args), out)

        return call

    with contextlib.ExitStack() as stack:
        for op in replaced(left_to_paddle):
            stack.enter_context(mock.patch.object(_C_ops, op.__name__, replacement(op)))
        yield
