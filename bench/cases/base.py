"""The base class of the bundled cases. `python -m unittest` in this folder runs them too."""

import unittest

import numpy as np
import paddle
from paddle.static import InputSpec

import canela


def normal_parameter(*shape, mean=0.0, std=1.0):
    initializer = paddle.nn.initializer.Normal(mean, std)
    return paddle.create_parameter(shape, "float32", default_initializer=initializer)


def trained_batch_norm(channels):
    """A batch norm whose statistics are not the identity's."""
    norm = paddle.nn.BatchNorm2D(channels)
    for scale in (norm.weight, norm._variance):
        scale.set_value(paddle.uniform([channels], min=0.5, max=1.5))
    for shift in (norm.bias, norm._mean):
        shift.set_value(paddle.uniform([channels], min=-0.5, max=0.5))
    return norm


def random_boxes(*leading):
    """Boxes as (x1, y1, x2, y2)."""
    corner = paddle.rand([*leading, 2]) * 64
    return paddle.concat([corner, corner + 1 + paddle.rand([*leading, 2]) * 64], axis=-1)


class TestBase(unittest.TestCase):
    """`init` sets `net` (a Layer class), `inputs` and, for dynamic shapes, `input_specs`."""

    def setUp(self):
        self.net = None
        self.inputs = ()
        self.input_specs = None
        self.atol = 1e-5
        self.init()
        if self.input_specs is None:
            self.input_specs = [InputSpec(x.shape, x.dtype) for x in self.inputs]

    def init(self):
        pass

    @paddle.no_grad()
    def test_matches_paddle(self):
        if self.net is None:
            self.skipTest("the base class holds no case")
        net = self.net()
        net.eval()
        expected = paddle.utils.flatten(net(*self.inputs))
        got = paddle.utils.flatten(canela.to_static(net, self.input_specs)(*self.inputs))
        for ours, theirs in zip(got, expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=self.atol)
