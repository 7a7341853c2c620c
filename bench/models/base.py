"""What the whole models share: weights like those of a trained model, and two sizes of input."""

import unittest
from collections.abc import Callable

import paddle
from paddle.static import InputSpec

# DenseNet in paddle.vision.models uses the older class.
BATCH_NORMS = paddle.nn.BatchNorm2D | paddle.nn.BatchNorm


def randomize(net: paddle.nn.Layer) -> paddle.nn.Layer:
    """Moves biases and the scales of norms off 0 and 1, where a missing one would not show.

    Turns dropout off, since a peer that trains cannot draw the same masks.
    """
    for layer in net.sublayers():
        if isinstance(layer, paddle.nn.Dropout):
            layer.p = 0.0
        if isinstance(layer, paddle.nn.MultiHeadAttention):
            layer.dropout = 0.0
        if getattr(layer, "bias", None) is not None:
            layer.bias.set_value(paddle.uniform(layer.bias.shape, min=-0.2, max=0.2))
        if isinstance(layer, BATCH_NORMS | paddle.nn.LayerNorm | paddle.nn.GroupNorm):
            layer.weight.set_value(paddle.uniform(layer.weight.shape, min=0.3, max=0.9))
    return net


@paddle.no_grad()
def calibrate(net: paddle.nn.Layer, images: paddle.Tensor) -> paddle.nn.Layer:
    """Gives each batch norm the statistics of `images`, which keeps activations near 1."""
    net.eval()
    for layer in net.sublayers():
        if isinstance(layer, BATCH_NORMS):
            layer._momentum = 0.0
            layer.train()
    net(images)
    return net


class VisionCase(unittest.TestCase):
    build: Callable[[], paddle.nn.Layer]
    """A subclass sets it to a layer's class, or to a function of paddle.vision.models."""

    shape = 1, 3, 224, 224
    other_shape = 3, 3, 97, 130
    spec = -1, 3, -1, -1
    calibration_shape = 2, 3, 160, 160

    def setUp(self) -> None:
        net = randomize(type(self).build())
        if any(isinstance(layer, BATCH_NORMS) for layer in net.sublayers()):
            calibrate(net, paddle.randn(self.calibration_shape))
        self.net = net
        self.input_specs = [InputSpec(self.spec)]
        self.inputs = (paddle.randn(self.shape),)
        self.other_inputs = (paddle.randn(self.other_shape),)
