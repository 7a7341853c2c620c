"""Products, convolutions, pooling and resampling, with random shapes and attributes.

CANELA_EXAMPLES sets the number of examples of each family.
"""

import os
import random
import re

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
import window_cases as cases
from paddle.static import InputSpec
from plugin_checks import assert_same, check, rand

import canela
from bench.compare import TOLERANCES

EXAMPLES = int(os.environ.get("CANELA_EXAMPLES", "8"))
FAMILIES = [
    cases.matmul,
    cases.einsum,
    cases.convolution,
    cases.transposed_convolution,
    cases.pooling,
    cases.adaptive_pooling,
    cases.resampling,
    cases.unfolding,
]
# Paddle has few kernels for half types, and hangs on some batches of integers.
CHECKED_IN_FLOAT64 = ("bfloat16", "int32", "int64")


def compiled(function, specs=None):
    return canela.to_static(function, specs, strict=True)


def draw_inputs(rng, case, dtype):
    drawn = {}

    def number(size):
        return (
            size
            if isinstance(size, int)
            else drawn.setdefault(size, rng.randint(size.low, size.high))
        )

    numbers = np.random.default_rng(rng.getrandbits(32))
    arrays = [numbers.standard_normal([number(size) for size in shape]) for shape in case.shapes]
    return [paddle.to_tensor(x * (9 if "int" in dtype else 1)).astype(dtype) for x in arrays]


def assert_close(got, expected, dtype, what):
    assert got.shape == expected.shape, what
    is_index = expected.dtype == paddle.int32
    assert got.dtype == (paddle.int32 if is_index else getattr(paddle, dtype)), what
    rtol, atol = (0, 0) if is_index else TOLERANCES.get(dtype, (0, 0))
    got, expected = (x.astype("float64").numpy() for x in (got, expected))
    scale = min(np.abs(expected[np.isfinite(expected)]).max(initial=1), 10)
    np.testing.assert_allclose(got, expected, rtol=rtol, atol=atol * scale, err_msg=what)


@pytest.mark.parametrize("seed", range(EXAMPLES))
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_agrees_with_eager_paddle(family, seed):
    rng = random.Random(f"{family.__name__} {seed}")
    case = family(rng)
    dtype = rng.choice(case.dtypes)
    is_dynamic = seed % 2 == 1
    shapes = [[size if isinstance(size, int) else -1 for size in shape] for shape in case.shapes]
    specs = [InputSpec(shape, dtype) for shape in shapes] if is_dynamic else None
    fast, reference = compiled(case.function, specs), case.reference or case.function
    for _ in range(3 if is_dynamic else 2):
        inputs = draw_inputs(rng, case, dtype)
        what = f"{case.function} of {dtype} {[x.shape for x in inputs]}"
        widened = [x.astype("float64") if dtype in CHECKED_IN_FLOAT64 else x for x in inputs]
        results = (paddle.utils.flatten(y) for y in (fast(*inputs), reference(*widened)))
        for got, expected in zip(*results, strict=True):
            assert_close(got, expected, dtype, what)


HALF_OPS = {
    "matmul(%x, %x, transpose_y=true)": lambda x, w: paddle.matmul(x, x, transpose_y=True),
    "conv2d(%x, %w, paddings=[1, 1])": lambda x, w: F.conv2d(x, w, padding=1),
    "conv2d_transpose(%x, %w, strides=[2, 2])": lambda x, w: F.conv2d_transpose(x, w, stride=2),
    'pool2d(%x, kernel_size=[3, 3], pooling_type="avg")': lambda x, w: F.avg_pool2d(x, 3, 1),
    "pool2d(%x, kernel_size=[3, 3], paddings=[1, 1])": lambda x, w: F.max_pool2d(x, 3, 1, 1),
    'interpolate(%x, interp_method="bicubic", scale=[1.5])': lambda x, w: F.interpolate(
        x, scale_factor=1.5, mode="bicubic"
    ),
}


@pytest.mark.parametrize("call", HALF_OPS)
def test_float16_which_paddle_cannot_trace_on_a_cpu(tmp_path, call):
    path = tmp_path / "half.txt"
    path.write_text(
        "canela 1\ninput %x: float16[n, 32, h, w]\ninput %w: float16[32, 32, 3, 3]\n"
        f"%y = {call}\nreturn %y\n"
    )
    # Sums of positive numbers, which would drift if they were rounded at each step.
    rng = np.random.default_rng(0)
    inputs = [rng.random(shape).astype("float16") for shape in ([2, 32, 5, 6], [32, 32, 3, 3])]
    (y,) = canela.load(path)(*inputs)
    expected = HALF_OPS[call](*(paddle.to_tensor(x, "float64") for x in inputs))
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, expected.numpy(), rtol=2**-10, atol=1e-6)


MISMATCHES = {
    "inner size": (paddle.matmul, [2, 3], [4, 5]),
    "batch size": (paddle.matmul, [2, 3, 4], [5, 4, 6]),
    "size of a label": (lambda x, y: paddle.einsum("ij,jk->ik", x, y), [2, 3], [4, 5]),
    "input channels": (F.conv2d, [1, 3, 8, 8], [4, 2, 3, 3]),
    "channels .* groups=1": (F.conv2d_transpose, [1, 3, 8, 8], [4, 2, 3, 3]),
}


@pytest.mark.parametrize("cause", MISMATCHES)
def test_a_mismatch_at_the_call_gives_both_shapes(cause):
    function, *shapes = MISMATCHES[cause]
    fast = compiled(function, [InputSpec([-1] * len(shape)) for shape in shapes])
    with pytest.raises(ValueError, match=cause) as error:
        fast(*(rand(*shape) for shape in shapes))
    error.match(re.escape(f"{shapes[0]} and {shapes[1]}"))


@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_an_axis_shorter_than_the_window(length):
    def function(x, w):
        return F.conv2d(x, w, stride=2), F.max_pool2d(x, 3, 2), F.conv2d(x, w, padding="SAME")

    specs = [InputSpec([1, 2, -1, 6]), InputSpec([4, 2, 3, 3])]
    inputs = rand(1, 2, length, 6), rand(4, 2, 3, 3)
    check(function, *inputs, input_spec=specs, strict=True, runs_kernels=length > 0)


def test_nearest_rounds_as_paddle_does():
    # In float32, 41 * (1 / 41) is below 1. In float64, 100 * 0.29 is below 29.
    def function(x):
        return F.interpolate(x, scale_factor=[1, 41]), F.interpolate(x, scale_factor=0.29)

    fast = compiled(function, [InputSpec([1, 1, -1, -1])])
    for size in 7, 100, 99:
        x = rand(1, 1, size, size)
        assert_same(fast(x), function(x))


def test_an_index_passes_over_nan():
    x = paddle.to_tensor([[[[np.nan, 1, -np.inf, np.nan], [3, 3, -np.inf, -np.inf]]]], "float32")
    check(lambda x: F.max_pool2d(x, 2, return_mask=True), x, strict=True)
