"""What the bundled cases share. `python -m unittest` in this folder runs them too."""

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


def make_test(layer, inputs, specs=None, atol=1e-5):
    """A unittest in the form of Paddle's `sub_graphs`.

    `inputs` lists the shapes of standard normal inputs, or is a function that draws the inputs.
    `specs` lists the shapes to compile for, with -1 for a dynamic axis. By default all are static.
    """

    class TestLayer(unittest.TestCase):
        __module__ = layer.__module__  # The harness skips classes that a file only imports.

        def setUp(self):
            self.inputs = inputs() if callable(inputs) else list(map(paddle.randn, inputs))
            self.net, self.atol = layer(), atol
            declared = zip(specs or [x.shape for x in self.inputs], self.inputs, strict=True)
            self.input_specs = [InputSpec(shape, x.dtype) for shape, x in declared]

        @paddle.no_grad()
        def test_matches_paddle(self):
            self.net.eval()
            expected = paddle.utils.flatten(self.net(*self.inputs))
            got = paddle.utils.flatten(canela.to_static(self.net, self.input_specs)(*self.inputs))
            for ours, theirs in zip(got, expected, strict=True):
                np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=atol)

    return TestLayer
