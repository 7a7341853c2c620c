"""EDSR with 8 blocks and two sub-pixel doublings, with a dynamic batch and image size."""

from base import VisionCase
from conv_blocks import Residual
from paddle import nn


def conv(inputs, outputs, gain=1.0):
    """The outputs have about `gain` times the inputs' spread, as nothing here normalizes."""
    weights = nn.initializer.Normal(std=gain * (9 * inputs) ** -0.5)
    return nn.Conv2D(inputs, outputs, 3, padding=1, weight_attr=weights)


def edsr():
    blocks = [Residual(conv(64, 64), nn.ReLU(), conv(64, 64, 0.4)) for _ in range(8)]
    layers = [conv(3, 64), Residual(*blocks, conv(64, 64, 0.4))]
    for _ in range(2):
        layers += [conv(64, 256), nn.PixelShuffle(2)]
    return nn.Sequential(*layers, conv(64, 3))


class TestLayer(VisionCase):
    build = edsr
    shape = 1, 3, 64, 64
    other_shape = 2, 3, 37, 50
