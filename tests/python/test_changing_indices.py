"""An index, a bound or a count that arrives in a tensor may change, and soon compiles nothing."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec
from plugin_checks import arange, assert_raises_alike, assert_same, backward, rand

import canela

INDICES = range(-5, 5)
BOUNDS = range(-8, 9)
COUNTS = range(1, 6)
TABLE = [3, -1, 0, -5, 4, 2, -2]


def number(i):
    return paddle.to_tensor(i, "int64")


def assigned(x, key, value):
    y = x * 1
    y[key] = value
    return y


def looked_up(i):
    return paddle.to_tensor(TABLE)[i]


def padded(x, i):
    amounts = paddle.stack([i, 2 - i]).astype("int32")
    return paddle.nn.functional.pad(x[None], amounts, data_format="NCL")


# Each takes a [5, 6] tensor and a number.
CASES = {
    "row": (lambda x, i: x[i], INDICES),
    "column": (lambda x, i: x[:, i], INDICES),
    "negated": (lambda x, i: x[-i], range(-4, 6)),
    "element": (lambda x, i: x[i, -1 - i], INDICES),
    "pair": (lambda x, i: x[i : i + 2], BOUNDS),
    "head": (lambda x, i: x[:i], BOUNDS),
    "block": (lambda x, i: x[i:, 1 - i : i + 3], BOUNDS),
    "strided": (lambda x, i: x[i::2, i::-2], INDICES),
    "step": (lambda x, i: paddle.strided_slice(x, [1], [1], [6], [i]), range(1, 9)),
    "set_row": (lambda x, i: assigned(x, i, x[0] * 3), INDICES),
    "set_head": (lambda x, i: assigned(x, (slice(None), slice(i)), 7.0), BOUNDS),
    "set_step": (lambda x, i: assigned(x, slice(1, 5, i), 7.0), range(1, 9)),
    "gather": (lambda x, i: paddle.gather(x, i), range(5)),
    "roll": (lambda x, i: paddle.roll(x, i, 0), BOUNDS),
    "split": (lambda x, i: paddle.split(x, [i, -1])[1], range(1, 5)),
    "pad": (padded, range(3)),
    "tile": (lambda x, i: paddle.tile(x, [i, 1]), COUNTS),
    "arange": (lambda x, i: x[0, 0] * paddle.arange(i).astype("float32"), COUNTS),
    "topk": (lambda x, i: paddle.topk(x, i)[0], COUNTS),
    "quotient": (lambda x, i: x[i // number(2), (i - 1) % number(6)], BOUNDS),
    "from_a_table": (lambda x, i: x[looked_up(i)], range(-7, 7)),
    "from_a_range": (lambda x, i: x[paddle.arange(-4, paddle.shape(x)[0])[i]], range(-9, 9)),
    "from_the_shape": (lambda x, i: x[:, paddle.shape(x)[i] - 2], range(-2, 2)),
    "from_a_gather": (lambda x, i: x[paddle.gather(paddle.to_tensor(TABLE), i)], range(7)),
    "from_data": (lambda x, i: x[(x[0, 0] + i).astype("int64")], INDICES),
}


def specs(shape):
    return [InputSpec(shape, name="x"), InputSpec([], "int64", name="i")]


def loaded(function, spec, folder):
    path = str(folder / "m")
    paddle.jit.save(paddle.jit.to_static(function, spec, full_graph=True), path)
    return canela.load(path, compile_in_run=False)


@pytest.mark.parametrize("shape", [[5, 6], [None, None]], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_from_few_compilations(name, shape):
    function, values = CASES[name]
    fast = canela.to_static(function, specs(shape), strict=True)

    def step(call, i):
        x = arange(5, 6)
        x.stop_gradient = False
        y = call(x, number(i))
        if y.size > 0:
            backward(y)
        return y, x.grad

    for i in values:
        assert_same(step(fast, i), step(function, i))
    assert canela.explain(fast).compilations <= 3


@pytest.mark.parametrize("name", CASES)
def test_a_saved_model_needs_no_compiling_in_a_call(name, tmp_path):
    function, values = CASES[name]

    def forward(x, i):  # Paddle cannot read the source of a lambda in a dict.
        return paddle.jit.not_to_static(function)(x, i)

    model, x = loaded(forward, specs([None, 6]), tmp_path), arange(5, 6)
    for i in values:
        assert_same(paddle.to_tensor(model(x.numpy(), np.array(i))[0]), function(x, number(i)))


def over_a_range(x):
    h = paddle.zeros([4])
    for i in range(x.shape[0]):
        h = h * 0.5 + x[i] - x[-i] * x[:i].sum()
    return h


def over_rows(x):
    h = paddle.zeros([4])
    for i, row in enumerate(x):
        h = h * 0.5 + row * x[i]
    return h


def along_a_permutation(x):
    order, y = paddle.argsort(x[:, 0]), paddle.zeros_like(x)
    for i in range(x.shape[0] - 1, -1, -1):
        y[i] = x[order[i]]
    return y


@pytest.mark.parametrize("function", [over_a_range, over_rows, along_a_permutation])
def test_a_loop_stops_compiling(function, tmp_path):
    spec = [InputSpec([None, 4])]
    model = loaded(function, spec, tmp_path)
    fast = canela.to_static(function, spec, strict=True)
    compilations = []
    for rows in 20, 3, 1, *range(4, 19):
        x = rand(rows, 4)
        assert_same(fast(x), function(x))
        assert_same(paddle.to_tensor(model(x.numpy())[0]), function(x))
        compilations.append(canela.explain(fast).compilations)
    assert compilations[-1] == compilations[7]


@pytest.mark.parametrize(
    ("name", "i", "message"),
    [
        ("row", 5, r"index \[5\], the size of axis 0: .* got 5.* element 0 of input 'i'"),
        ("row", -6, r"index \[-6\], the size of axis 0: .* got 5"),
        ("set_row", 5, r"index \[5\], the size of axis 0: .* got 5"),
        ("quotient", 11, r"index \[5\], the size of axis 0: expected at least 6, got 5"),
        ("from_a_table", 7, r"index \[7\], the size of axis 0: .* got 7"),
        ("from_data", -6, r"index \[-6\], the size of axis 0: .* got 5"),
        ("step", 0, r"the magnitude of the step on axis 1: expected at least 1, got 0"),
    ],
)
def test_an_index_out_of_range_is_an_error(name, i, message, tmp_path):
    function, x = CASES[name][0], arange(5, 6)

    def forward(x, i):
        return paddle.jit.not_to_static(function)(x, i)

    with pytest.raises(canela.Error, match=message):
        loaded(forward, specs([None, 6]), tmp_path)(x.numpy(), np.array(i))
    fast = canela.to_static(function, specs([None, 6]), strict=True)
    assert_same(fast(x, number(1)), function(x, number(1)))
    assert_raises_alike(fast, function, x, number(i))
