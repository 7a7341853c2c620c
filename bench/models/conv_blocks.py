"""Blocks that the convolutional models share."""

from paddle import nn


def conv_bn(inputs, outputs, kernel=1, stride=1, groups=1, act=nn.ReLU):
    """A convolution padded by half its kernel, a batch norm, and `act` unless it is None."""
    conv = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), *([act()] if act else []))


def classifier(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(channels, 1000))


class Residual(nn.Layer):
    def __init__(self, *layers, shortcut=None):
        super().__init__()
        self.body = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, x):
        return self.shortcut(x) + self.body(x)


class SqueezeExcite(nn.Layer):
    def __init__(self, channels, squeezed, act=nn.ReLU):
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2D(1),
            nn.Conv2D(channels, squeezed, 1),
            act(),
            nn.Conv2D(squeezed, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x):
        return x * self.gate(x)
