"""Whole networks: coverage, kernel counts, and what happens to their weights."""

import copy

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec
from paddle.vision import models
from plugin_checks import assert_kernels_ran

import canela

IMAGES = [InputSpec([None, 3, None, None])]


@pytest.fixture(autouse=True)
def inference():
    paddle.seed(1)
    with paddle.no_grad():
        yield


def with_statistics(net):
    """Gives each batch norm statistics that are not the identity."""
    for layer in net.sublayers():
        if isinstance(layer, nn.BatchNorm2D):
            for vector in layer.weight, layer._variance:
                vector.set_value(paddle.uniform(vector.shape, min=0.5, max=1.2))
            for vector in layer.bias, layer._mean:
                vector.set_value(paddle.uniform(vector.shape, min=-0.2, max=0.2))
    net.eval()
    return net


def assert_agree(fast, net, shape):
    x = paddle.randn(shape)
    expected = net(x).numpy()
    for _ in range(2):
        np.testing.assert_allclose(fast(x).numpy(), expected, 1e-4, 1e-5 * np.abs(expected).max())
        assert_kernels_ran(fast)


class Residual(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(24, 24, 3, padding=1)
        self.norm = nn.BatchNorm2D(24)

    def forward(self, x):
        return nn.functional.relu(self.norm(self.conv(x)) + x)


@pytest.mark.parametrize("freeze", [False, True])
def test_resnet_is_one_kernel_for_each_layer_at_every_size(freeze):
    net = with_statistics(models.resnet18(num_classes=10))
    fast = canela.to_static(copy.deepcopy(net), IMAGES, strict=True, freeze=freeze)
    for shape in [1, 3, 64, 64], [2, 3, 33, 47]:
        assert_agree(fast, net, shape)
    report = canela.explain(fast)
    convolutions, pools, linears = 20, 2, 1
    # The last norm runs within the pooling, so live statistics need a kernel for its factors.
    assert report.kernels == convolutions + pools + linears + (0 if freeze else 1)
    assert report.compilations == 1


def test_mobilenet_is_covered_at_every_size():
    net = with_statistics(models.mobilenet_v3_small(num_classes=10))
    fast = canela.to_static(copy.deepcopy(net), IMAGES, strict=True, freeze=True)
    for shape in [1, 3, 64, 64], [2, 3, 33, 47]:
        assert_agree(fast, net, shape)
    assert canela.explain(fast).compilations == 1


def test_an_encoder_is_covered_at_every_length():
    net = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, activation="gelu"), 2)
    net.eval()
    spec = [InputSpec([None, None, 64])]
    fast = canela.to_static(copy.deepcopy(net), spec, strict=True, freeze=True)
    for shape in [1, 40, 64], [3, 7, 64], [2, 1, 64]:
        assert_agree(fast, net, shape)
    report = canela.explain(fast)
    products, softmaxes, norms = 8, 1, 2
    assert report.kernels == 2 * (products + softmaxes + norms)
    assert report.compilations == 1


@pytest.mark.parametrize("freeze", [False, True])
def test_new_weights_reach_a_convolution_even_if_it_is_frozen(freeze):
    before, after = with_statistics(Residual()), with_statistics(Residual())
    fast = canela.to_static(copy.deepcopy(before), strict=True, freeze=freeze)
    assert_agree(fast, before, [2, 24, 9, 9])
    assert canela.explain(fast).kernels == 1
    fast.set_state_dict(after.state_dict())
    for shape in [2, 24, 9, 9], [1, 24, 5, 20]:
        assert_agree(fast, after, shape)
