"""Python numbers keep their digits on float64 and integer tensors, as in eager Paddle."""

import paddle
import pytest

import canela

BIG = 2**24 + 1


def on_floats(x):
    return [
        x * 0.1,
        x + 0.1,
        0.1 - x,
        x.clip(1.1, 2.1),
        paddle.full_like(x, 0.1),
        paddle.scale(x, 0.1, 0.3),
        paddle.scale(x, 0.1, 0.3, bias_after_scale=False),
    ]


def on_integers(x):
    return [x * BIG, x + BIG, BIG - x, (x * BIG).clip(0, BIG), paddle.full_like(x, BIG)]


@pytest.mark.parametrize(
    ("function", "dtype"), [(on_floats, "float64"), (on_integers, "int64"), (on_integers, "int32")]
)
def test_numbers_are_not_rounded_to_float32(function, dtype):
    x = paddle.to_tensor([1, 3], dtype)
    results = canela.to_static(function, strict=True)(x)
    for result, expected in zip(results, function(x), strict=True):
        assert result.dtype == expected.dtype
        assert result.tolist() == pytest.approx(expected.tolist(), rel=1e-15, abs=0)
