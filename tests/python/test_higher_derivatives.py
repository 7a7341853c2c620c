"""Derivatives of derivatives, taken within a compiled function or from outside it."""

import copy

import paddle
import pytest
from paddle import nn
from plugin_checks import assert_same, backward, check_training, leaf, rand

import canela


def slope(y, x, **options):
    return paddle.grad(y, x, create_graph=True, **options)[0]


class Physics(nn.Layer):
    def __init__(self, order):
        super().__init__()
        self.order = order
        self.net = nn.Sequential(
            nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)
        )

    def forward(self, x):
        u = self.net(x)
        for _ in range(self.order):
            u = slope(u, x)[:, :1]
        return (u + x.sin()).square().mean()


@pytest.mark.parametrize("is_whole", [True, False], ids=["within", "outside"])
def test_a_third_derivative_has_gradients(is_whole):
    """Eager Paddle stops one order before this."""
    compiled = canela.to_static if is_whole else lambda function: function
    u = (lambda x, w: (w * x).sin()) if is_whole else canela.to_static(lambda x, w: (w * x).sin())
    x, w = leaf(4), leaf(4)
    third = compiled(lambda x, w: slope(slope(slope(u(x, w), x), x), x))(x, w)
    expected = -(w**3) * (w * x).cos()
    assert_same([third, paddle.grad(third, [x, w])], [expected, paddle.grad(expected, [x, w])])


@pytest.mark.parametrize("is_whole", [True, False], ids=["within", "outside"])
@pytest.mark.parametrize("order", [1, 2])
def test_a_loss_with_derivatives_trains(order, is_whole):
    eager = Physics(order)
    fast = copy.deepcopy(eager)
    compiled = canela.to_static(fast if is_whole else fast.net, strict=True)
    counts = []
    for rows in 5, 6, 7, 9:
        x = leaf(rows, 2)
        results = []
        for model in fast, eager:
            model.clear_gradients(False)
            (loss := model(x)).backward()
            results.append([loss, [weight.grad for weight in model.parameters()]])
        assert_same(*results)
        counts.append(canela.explain(compiled).compilations)
    assert counts[0] == (1 if is_whole else 1 + order)
    assert counts[1] == counts[-1]


def of_an_intermediate(x, w):
    h = (x * w).tanh()
    return slope((h * h * x).sum() + x.sum(), h) * w


def with_cotangents(x, w):
    return paddle.grad([x.tanh() * w, x * x], [x, w], [w.exp(), None], create_graph=True)


def with_stops(x, w):
    h = x.exp()
    return slope(h * x * w, x, no_grad_vars=[h])


def with_an_unused_input(x, w):
    of_x, of_w = paddle.grad(x.tanh(), [x, w], create_graph=True, allow_unused=True)
    assert of_w is None
    return of_x * w


def as_a_constant(x, w):
    with paddle.no_grad():
        factor = x.exp()
    return paddle.grad(x * x * factor, x)[0] * w


def across_a_flush(x, w):
    h = (x * w).tanh()
    return slope(h * h if h.sum() > -100 else h, x)


def of_a_new_leaf(x, w):
    points = x.detach() * 2
    points.stop_gradient = False
    return slope((points * w).tanh(), points)


def with_its_value(x, w):
    u = (x * w).tanh()
    return u, slope(u, x), slope(u, w)


def jacobian(x, w):
    return paddle.autograd.jacobian((x * w).tanh() * x.sum(), x)[:]


def hessian(x, w):
    return paddle.autograd.hessian(((x * w).tanh() * x.sum()).sum(), x)[:]


@pytest.mark.parametrize(
    "function",
    [
        *(of_an_intermediate, with_cotangents, with_stops, with_an_unused_input, as_a_constant),
        *(across_a_flush, of_a_new_leaf, with_its_value, jacobian, hessian),
    ],
)
def test_gradients_within_a_function(function):
    fast, inputs, results = canela.to_static(function, strict=True), (leaf(3), leaf(3)), []
    for call in fast, fast, fast, fast, function:
        backward(outputs := call(*inputs))
        results.append([outputs, [x.grad if x.grad is None else x.grad.clone() for x in inputs]])
        for x in inputs:
            x.clear_gradient(False)
    assert_same(results[:-1], results[-1:] * 4)
    assert ("a segment" in canela.explain(fast).details) == (
        function in (across_a_flush, of_a_new_leaf)
    )
    if function is not with_stops:
        check_training(function, *inputs, strict=True)  # Its arguments have histories.


def test_an_argument_may_follow_from_another():
    x = leaf(3)
    function = lambda x, h: slope(x * h.tanh(), x)  # noqa: E731
    fast = canela.to_static(function, strict=True)
    for _ in range(5):
        fast(x, leaf(3))
    for _ in range(4):
        assert_same(*(f(x, x.exp()) for f in (fast, function)))


def test_the_hook_of_a_target_runs():
    function = lambda x: slope(x.tanh(), x)  # noqa: E731
    fast = canela.to_static(function, strict=True)
    for _ in range(5):
        fast(leaf(3))
    x = leaf(3) * 1
    x.register_hook(lambda gradient: gradient * 2)
    assert_same(fast(x), function(x))


def test_only_the_wanted_gradients_are_computed():
    x, w = leaf(3), leaf(3)
    y = canela.to_static(lambda x, h: (x * h).tanh(), strict=True)(x, w[::-1].cumprod(0))
    assert slope(y, x).shape == [3]  # Paddle has no second derivative of `cumprod`.


def test_an_unused_input_raises_as_in_paddle():
    with pytest.raises(ValueError, match="allow_unused"):
        canela.to_static(lambda x, w: slope(x.tanh(), w))(leaf(3), leaf(3))


def test_jacobian_and_hessian_of_a_compiled_function():
    def function(x):
        return (x * x.sum()).tanh()

    x = leaf(3)
    results = [
        [paddle.autograd.jacobian(f(x), x)[:], paddle.autograd.hessian(f(x).sum(), x)[:]]
        for f in (canela.to_static(function, strict=True), function)
    ]
    assert_same(*results)


def test_a_gradient_penalty_sees_the_calls_own_mask_and_statistics():
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4), nn.Dropout(0.5), nn.Tanh())
    x, cotangent = leaf(6, 4), rand(6, 4)
    y = canela.to_static(net, strict=True)(x)
    mean = net[1]._mean.clone()
    assert_same(slope(y, x, grad_outputs=cotangent), paddle.grad(y, x, cotangent)[0])
    assert_same(net[1]._mean.clone(), mean)
