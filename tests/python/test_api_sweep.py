"""The public functions of `paddle`, `paddle.nn.functional` and `paddle.nn` against eager mode."""

import numpy as np
import paddle
import pytest
from api_calls import PUBLIC, tensors, valid_call
from paddle.static import InputSpec

import canela
from bench import draws

SIZES = (3, 5, 2)
# Of the ops that these calls reach, those that Canela lacks.
LEFT_TO_PADDLE = set(
    """fractional_max_pool2d fractional_max_pool3d gammaincc hsigmoid_loss poisson polygamma
    standard_gamma tensor_unfold view_dtype""".split()  # noqa: SIM905
)


def flat(results):
    return [y.numpy() if isinstance(y, paddle.Tensor) else y for y in paddle.utils.flatten(results)]


@pytest.fixture(autouse=True)
def no_grad():
    with paddle.no_grad():
        yield


@pytest.mark.parametrize("name", PUBLIC)
def test_it_gives_what_it_gives_eagerly(name):
    if not (found := valid_call(name, SIZES)):
        pytest.skip("no valid call was found")
    function, inputs = found
    dynamic = [InputSpec([-1] * len(x.shape), x.dtype) for x in inputs]
    for specs in None, dynamic:
        fast = canela.to_static(function, specs)
        for n in (*SIZES, *SIZES[-1:] * 2):
            ours, theirs = tensors(inputs, n), tensors(inputs, n)
            paddle.seed(n)
            actual = flat([fast(*ours), ours])
            left = canela.explain(fast).fallback_ops
            paddle.seed(n)
            with draws.like_canela(left):
                expected = flat([function(*theirs), theirs])
            for got, wanted in zip(actual, expected, strict=True):
                if isinstance(wanted, np.ndarray) and wanted.dtype.kind in "fc":
                    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)
                else:
                    np.testing.assert_array_equal(got, wanted, strict=True)
            assert {op.removesuffix("_") for op in left} <= LEFT_TO_PADDLE, canela.explain(fast)
