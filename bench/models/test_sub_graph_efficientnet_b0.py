"""EfficientNet-B0, with a dynamic batch and image size."""

from base import VisionCase
from conv_blocks import Residual, SqueezeExcite, classifier, conv_bn
from paddle import nn

# Expansion, kernel, stride, width and depth.
STAGES = [
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
]


def block(inputs, width, expansion, kernel, stride):
    inner = inputs * expansion
    layers = [conv_bn(inputs, inner, act=nn.Silu)] if expansion > 1 else []
    layers += [
        conv_bn(inner, inner, kernel, stride, groups=inner, act=nn.Silu),
        SqueezeExcite(inner, inputs // 4, nn.Silu),
        conv_bn(inner, width, act=None),
    ]
    return Residual(*layers) if inputs == width else nn.Sequential(*layers)


def efficientnet():
    layers, inputs = [conv_bn(3, 32, 3, 2, act=nn.Silu)], 32
    for expansion, kernel, stride, width, depth in STAGES:
        layers.append(block(inputs, width, expansion, kernel, stride))
        layers += [block(width, width, expansion, kernel, 1) for _ in range(depth - 1)]
        inputs = width
    return nn.Sequential(*layers, conv_bn(inputs, 1280, act=nn.Silu), classifier(1280))


class TestLayer(VisionCase):
    build = efficientnet
