"""RegNetY-400MF, whose groups have 8 channels, with a dynamic batch and image size."""

from base import VisionCase
from conv_blocks import Residual, SqueezeExcite, classifier, conv_bn
from paddle import nn


def block(inputs, width, stride):
    residual = Residual(
        conv_bn(inputs, width),
        conv_bn(width, width, 3, stride, groups=width // 8),
        SqueezeExcite(width, inputs // 4),
        conv_bn(width, width, act=None),
        shortcut=conv_bn(inputs, width, 1, stride, act=None) if stride > 1 else None,
    )
    return nn.Sequential(residual, nn.ReLU())


def regnet():
    layers, inputs = [conv_bn(3, 32, 3, 2)], 32
    for width, depth in (48, 1), (104, 3), (208, 6), (440, 6):
        layers += [block(inputs, width, 2), *(block(width, width, 1) for _ in range(depth - 1))]
        inputs = width
    return nn.Sequential(*layers, classifier(inputs))


class TestLayer(VisionCase):
    build = regnet
