"""Paddle runs the ops that Canela lacks, between compiled segments."""

import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import InputSpec
from plugin_checks import arange, assert_same, check, check_training, leaf, rand

import canela


@pytest.fixture
def deny(monkeypatch):
    return lambda names: monkeypatch.setenv("CANELA_DENY_OPS", names)


def test_a_denied_op_runs_between_two_kernels(deny):
    deny("tanh, pd_op.erf")
    report = check(lambda x: paddle.erf(paddle.tanh(x * 2 + 1)) * x - 3, rand(5))
    assert (report.kernels, report.fallback_ops) == (2, ["tanh", "erf"])
    assert "Paddle runs tanh: it is in CANELA_DENY_OPS" in str(report)


def test_strict_names_the_op(deny):
    deny("tanh")
    with pytest.raises(canela.Error, match=r"tanh would run in Paddle.*CANELA_DENY_OPS"):
        canela.to_static(lambda x: x.tanh() + 1, strict=True)(rand(5))


def test_an_op_on_real_tensors_does_not_end_a_segment(deny):
    deny("tanh")
    assert check(lambda x, y: (x.exp() + y.tanh()) * x.tanh(), rand(5), rand(5)).kernels == 1


def test_random_ops_draw_in_their_own_order(deny):
    def function(x):
        late = paddle.bernoulli((x.tanh() + 1).tanh().abs())
        paddle.rand([3])
        early = paddle.randn(x.shape)
        return late + early * paddle.uniform(x.shape), F.dropout(x, 0.5)

    deny("tanh,bernoulli,gaussian,uniform,dropout")
    assert {"bernoulli", "gaussian", "uniform"} <= set(check(function, rand(40)).fallback_ops)


@pytest.mark.parametrize("denied", ["tanh", "tanh,set_value_with_tensor", "tanh,slice", "tanh,add"])
def test_writes_keep_their_turn(deny, denied):
    def function(x):
        y = x + 1
        before = (y[1] * 2).tanh() + y.tanh().sum(0)
        y[1] = 5
        x.add_(y.tanh())
        return before, y * x

    deny(denied)
    assert check(function, arange(2, 2)).kernels > 0


EVERY_KIND_OF_ARGUMENT = {
    "conv2d": lambda x: F.conv2d(x, x[:, :, :3, :3], stride=2),
    "pool2d": lambda x: F.max_pool2d(x, 2),
    "bilinear_interp": lambda x: F.interpolate(x, [x.shape[2] * 2, 5], mode="bilinear"),
    "topk": lambda x: paddle.topk(x, 2)[1],
    "nonzero": lambda x: paddle.nonzero(x > 0),
    "split": lambda x: paddle.split(x, [1, -1], axis=1)[1],
    "concat": lambda x: paddle.concat([x, x * 2], -1),
    "add_n": lambda x: paddle.add_n([x, x * 2]),
    "slice": lambda x: x[: paddle.shape(x)[0] - 1][0, 1:],
    "tile": lambda x: x.tile(paddle.shape(x)[:2]),
    "matmul": lambda x: paddle.matmul(x, x, transpose_y=True),
    "conv3d": lambda x: F.conv3d(x[None], x[None, :, :2, :2, :2]),
    "cast": lambda x: x.astype("int32"),
    "full_like": lambda x: x + paddle.full_like(x, 2),
    "unique": lambda x: paddle.unique(x.round()),
    "reshape": lambda x: x.reshape([paddle.shape(x)[0], -1]),
    "layer_norm": lambda x: F.layer_norm(x, [6]),
    "einsum": lambda x: paddle.einsum("abcd,abce->de", x, x),
    "arange": lambda x: paddle.arange(paddle.shape(x)[0]),
    "full": lambda x: x * paddle.full([6], 3.0),
    "fft_r2c": lambda x: paddle.fft.rfft(x).abs(),
}


@pytest.mark.parametrize("name", EVERY_KIND_OF_ARGUMENT)
def test_paddle_is_given_every_kind_of_argument(deny, name):
    deny(name)
    op = EVERY_KIND_OF_ARGUMENT[name]
    specs = [InputSpec([None, 3, 6, 6])]
    report = check(lambda x: op(x * 2) + 1, rand(2, 3, 6, 6), input_spec=specs)
    assert name in report.fallback_ops


def test_a_size_that_paddles_op_gives_may_change(deny):
    def function(x):
        return paddle.masked_select(x, x > 0).exp().sum()

    deny("masked_select")
    fast = canela.to_static(function)
    for x in rand(9), rand(9), -arange(9), arange(9):
        assert_same(fast(x), function(x))
    assert canela.explain(fast).compilations == 3


def test_an_op_refused_during_a_call_repeats_no_earlier_effect(deny):
    def function(x):
        x.add_(paddle.rand([2, 3]))
        y = x.tanh() + paddle.rand([2, 3])
        return paddle._C_ops.dropout(y, None, 0.5, True, "unknown", 0, False) * paddle.rand([3]) + x

    deny("tanh")
    report = check(function, rand(2, 3))
    assert report.fallback_ops == ["tanh", "dropout"]
    assert report.kernels >= 3


def test_the_users_own_error_comes_through():
    def function(x):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        canela.to_static(function)(rand(3))
    assert paddle.in_dynamic_mode()


class Square(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x * x

    @staticmethod
    def backward(context, gradient):
        return gradient


def test_a_py_layer_runs_between_segments_inside_a_loop():
    def function(x):
        for _ in range(3):
            x = Square.apply(x.tanh()) + 1
        return x

    report = check_training(function, leaf(4, 3))
    assert report.fallback_ops == ["Square"]
    assert f"test_fallback.py:{function.__code__.co_firstlineno + 2}), 3 times" in report.details


def test_strict_raises_even_if_the_function_catches_that(deny):
    def function(x):
        try:
            return x.tanh()
        except Exception:
            return x + 1

    deny("tanh")
    with pytest.raises(canela.Error, match="strict=True"):
        canela.to_static(function, strict=True)(rand(3))


def test_a_call_without_a_kernel_is_counted_and_logged_once(deny, caplog):
    deny("tanh")
    assert check(paddle.tanh, rand(3), runs_kernels=False).eager_calls == 3
    assert caplog.text.count("runs in Paddle, not Canela") == 1


def test_a_result_that_only_paddle_computes_is_left_to_it():
    def function(x, w):
        return paddle._C_ops.batch_norm(
            x * 2, w + 0, w + 1, w, w, False, 0.9, 0.1, "NCHW", False, False
        )[3]

    fast, x, w = canela.to_static(function), rand(4, 3, 2, 2), rand(3)
    for _ in range(3):
        assert_same(fast(x, w), function(x, w))
    report = canela.explain(fast)
    assert (report.kernels > 0, report.fallback_ops) == (True, ["batch_norm"])


def test_a_size_that_depends_on_data_can_be_read():
    def function(x):
        return x * paddle.nonzero(x > 0).shape[0]

    assert check(function, rand(4, 3)).kernels > 0
