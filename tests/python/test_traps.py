"""Cases on which fusion compilers go wrong. Canela and eager Paddle must give the stated value.

test_aliasing.py has those about the order of writes, strides and results that share memory.
"""

import math

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import InputSpec
from plugin_checks import assert_raises_alike, canelas

import canela

INF, NAN = math.inf, math.nan


def t(values, dtype="float32"):
    return np.array(values, dtype)


def write_under_a_view(x):
    view = x.reshape([4])
    x[1, 1] = 99
    return view.sum()


def slices(x):
    return x[..., 3::-2], x[..., :10], x[..., 4:1]


def scatters(x, index, updates):
    return [paddle.scatter(x, index, updates, overwrite=flag) for flag in (True, False)]


def interpolations(x):
    options = {"align_mode": 0}, {"align_mode": 1}, {"align_corners": True}
    return [F.interpolate(x, [4], mode="linear", data_format="NCW", **each) for each in options]


def zero_size(x, flags, y):
    return x.sum(1), flags.all(1), y.mean(1)


def dropouts(x):
    modes = "upscale_in_train", "downscale_in_infer"
    return [F.dropout(x, 0.25, training=False, mode=mode) for mode in modes] + [F.dropout(x, 1.0)]


def batch_norm(x, mean, variance):
    return F.batch_norm(x, mean, variance, training=True, momentum=0.75, epsilon=0), mean, variance


def padded_averages(x):
    return [F.avg_pool1d(x, 3, 3, 1, exclusive=flag) for flag in (True, False)]


def nearest(x):
    return [F.interpolate(x, [1, 5], mode="nearest")]


ROW = t([[[1, 2, 3, 4, 5]]])
# The function, its arguments and its results.
TRAPS = {
    "maximum of NaN": (paddle.maximum, [t([NAN, 1]), t([1, NAN])], [t([NAN, NAN])]),
    "max of NaN": (paddle.max, [t([NAN, 1])], [t(NAN)]),
    "argmax of NaN": (paddle.argmax, [t([8, NAN, 3])], [t(0, "int64")]),  # NumPy gives 1.
    "clip of NaN": (lambda x: x.clip(0, 1), [t([NAN])], [t([NAN])]),
    "times zero": (lambda x: x * 0, [t([INF, NAN])], [t([NAN, NAN])]),
    "log of exp": (lambda x: x.exp().log(), [t([89])], [t([INF])]),
    "recomputed logits": (lambda x: F.softmax(x * 0.3), [t([3e10, 1e10])], [t([1, math.exp(-64)])]),
    "signed zero": (lambda x: 1 / (x.ceil() + paddle.zeros([1])), [t([-0.5])], [t([INF])]),
    "integer division": (
        lambda x, y: (x // y, x % y),
        [t([-7, 7], "int32"), t([2, -2], "int32")],
        [t([-4, -4], "int32"), t([1, -1], "int32")],
    ),
    "float division": (paddle.floor_divide, [t([1, 1]), t([0.1, 0])], [t([9, INF])]),
    "round": (paddle.round, [t([0.5, 1.5, 2.5, -2.5])], [t([0, 2, 2, -2])]),
    "cast to int32": (lambda x: x.astype("int32"), [t([-1.7, 2.9])], [t([-1, 2], "int32")]),
    "cast to bool": (lambda x: x.astype("bool"), [t([0.5, NAN, -0.0])], [t([1, 1, 0], "bool")]),
    "half rounding": (lambda x: x.astype("float16").astype("float32"), [t([2049])], [t([2048])]),
    "half sum": (paddle.sum, [np.ones(4096, "float16")], [t(4096, "float16")]),
    "sum widens": (
        lambda x, y: (x.sum(), y.sum()),
        [t([1, 1], "bool"), t([2**31 - 1, 1], "int32")],
        [t(2, "int64"), t(2**31, "int64")],
    ),
    "variance": (lambda x: x.var(unbiased=False), [t([10000, 10001, 10002])], [t(2 / 3)]),
    "long sum": (paddle.sum, [np.full(1_000_000, 0.1, "float32")], [t(100_000)]),
    "tail of a remainder": (
        paddle.remainder,
        [t([[0, 1, 2], [3, 4, 5]], "int64"), t([16] * 3, "int64")],
        [t([[0, 1, 2], [3, 4, 5]], "int64")],
    ),
    "tail of a maximum": (paddle.max, [t([-5] * 17, "int32")], [t(-5, "int32")]),
    "zero size": (
        zero_size,
        [np.ones([128, 0], "float32"), np.ones([128, 0], "bool"), np.ones([2, 0, 4], "float32")],
        [t([0] * 128), t([1] * 128, "bool"), t([[NAN] * 4] * 2)],
    ),
    "0-D": (lambda x, y: (x + y, x.sum()), [t(2), t([3])], [t([5]), t(2)]),
    "run-time 1": (paddle.add, [t([[1, 2, 3]] * 4), t([[10, 20, 30]])], [t([[11, 22, 33]] * 4)]),
    "reshape": (
        lambda x: x.reshape([-1, 0, 3, 2]),
        [t(range(48)).reshape(2, 4, 6)],
        [t(range(48)).reshape(2, 4, 3, 2)],
    ),
    "slices": (slices, [t(range(5))], [t([3, 1]), t(range(5)), t([])]),
    "scatter": (
        scatters,
        [t([1, 1, 1]), t([1, 1], "int64"), t([2, 3])],
        [t([1, 3, 1]), t([1, 5, 1])],
    ),
    "gather": (paddle.gather, [t([10, 20, 30]), t([-1], "int64")], [t([30])]),
    "embedding": (
        lambda ids, table: F.embedding(ids, table, padding_idx=1),
        [t([0, 1], "int64"), t([[5], [NAN]])],
        [t([[5], [0]])],
    ),
    "views": (write_under_a_view, [t([[0, 1], [2, 3]])], [t(102)]),
    "dropout": (dropouts, [t([[4, INF]])], [t([[4, INF]]), t([[3, INF]]), t([[0, 0]])]),
    "hardsigmoid": (lambda x: F.hardsigmoid(x, 0.1, 0.5), [t([-4, 4, 6])], [t([0.1, 0.9, 1])]),
    "batch_norm": (
        batch_norm,
        [t([[1], [5]]), t([7]), t([8])],
        [t([[-1], [1]]), t([6]), t([7])],
    ),
    "batch_norm of one value": (batch_norm, [t([[5]]), t([7]), t([8])], [t([[5]]), t([7]), t([8])]),
    "padded average": (padded_averages, [ROW], [t([[[1.5, 4]]]), t([[[1, 4]]])]),
    "ceil_mode": (
        lambda x: F.avg_pool1d(x, 3, 2, exclusive=False, ceil_mode=True),
        [ROW[..., :4]],
        [t([[[2, 3.5]]])],
    ),
    "a window past the end": (
        lambda x: paddle.shape(F.max_pool1d(x, 3, 5, ceil_mode=True)),
        [np.ones([1, 1, 15], "float32")],
        [t([1, 1, 4], "int64")],
    ),
    "adaptive": (lambda x: F.adaptive_avg_pool1d(x, 3), [ROW], [t([[[1.5, 3, 4.5]]])]),
    "linear": (
        interpolations,
        [t([[[0, 1]]])],
        [t([[[0, 0.25, 0.75, 1]]]), t([[[0, 0.5, 1, 1]]]), t([[[0, 1 / 3, 2 / 3, 1]]])],
    ),
    "nearest": (nearest, [t([[[[0, 1, 2]]]])], [t([[[[0, 0, 1, 1, 2]]]])]),
}


def compiled(function, arrays, is_dynamic):
    specs = [InputSpec([-1] * x.ndim if is_dynamic else x.shape, x.dtype.name) for x in arrays]
    return canela.to_static(function, specs, strict=True)


def results(function, arrays):
    return [y.numpy() for y in paddle.utils.flatten(function(*map(paddle.to_tensor, arrays)))]


@pytest.mark.parametrize("name", TRAPS)
def test_the_value(name):
    function, arrays, expected = TRAPS[name]
    sides = {
        "Paddle": function,
        "static": compiled(function, arrays, False),
        "dynamic": compiled(function, arrays, True),
    }
    for side, call in sides.items():
        for got, wanted in zip(results(call, arrays), expected, strict=True):
            rtol = 1e-4 if wanted.dtype == "float32" else 0
            np.testing.assert_allclose(got, wanted, rtol=rtol, strict=True, err_msg=side)


# The function, arguments that it refuses, the op to blame, and arguments that it takes.
ERRORS = {
    "division by zero": (paddle.floor_divide, t([1], "int64"), [0], "floor_divide"),
    "remainder by zero": (paddle.remainder, t([1], "int64"), [0], "remainder"),
    "gather past the end": (paddle.gather, t([10, 20, 30]), [3], "gather"),
    "gather before the start": (paddle.gather, t([10, 20, 30]), [-4], "gather"),
    "a negative id": (lambda table, ids: F.embedding(ids, table), t([[1], [2]]), [-2], "embedding"),
}


@pytest.mark.parametrize("name", ERRORS)
def test_the_error_names_the_op_and_the_next_call_works(name):
    function, x, numbers, op = ERRORS[name]
    bad, good = [x, t(numbers, "int64")], [x, t([1], "int64")]
    fast = compiled(function, bad, is_dynamic=True)
    assert op in canelas(assert_raises_alike(fast, function, *map(paddle.to_tensor, bad)))
    np.testing.assert_array_equal(results(fast, good), results(function, good))


def test_the_lowest_integer_over_minus_one_wraps():
    # Eager Paddle is not asked: its process dies of this.
    arrays = [t([-(2**31)], "int32"), t([-1], "int32")]
    fast = compiled(lambda x, y: (x // y, x % y), arrays, is_dynamic=False)
    assert [y.tolist() for y in results(fast, arrays)] == [[-(2**31)], [0]]


def test_the_tail_of_a_maximum_of_int8(tmp_path):
    # Paddle can neither run nor trace this.
    path = tmp_path / "max.txt"
    path.write_text("canela 1\ninput %x: int8[n]\n%y = max(%x)\nreturn %y\n")
    assert canela.load(path)(t([-5] * 17, "int8")) == [-5]


def test_an_index_wider_than_32_bits():
    # Eager Paddle is not asked: it would store all 16 GB.
    arrays = [t([1], "int64")]
    fast = compiled(lambda x: x.expand([65537, 32768]).sum(), arrays, is_dynamic=False)
    assert results(fast, arrays) == [2_147_516_416]


def test_dropout_scales_what_it_keeps_and_draws_a_fresh_mask():
    ones = [np.ones(200, "float32")]
    for function in F.dropout, compiled(F.dropout, ones, is_dynamic=True):
        (first,), (second,) = results(function, ones), results(function, ones)
        assert set(first) == set(second) == {0, 2}
        assert (first != second).any()
