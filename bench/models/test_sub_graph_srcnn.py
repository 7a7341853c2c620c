"""SRCNN with dense 9x9, 5x5 and 5x5 kernels, with a dynamic batch and image size."""

from base import VisionCase
from paddle import nn


def srcnn():
    return nn.Sequential(
        nn.Conv2D(3, 64, 9, padding=4),
        nn.ReLU(),
        nn.Conv2D(64, 32, 5, padding=2),
        nn.ReLU(),
        nn.Conv2D(32, 3, 5, padding=2),
    )


class TestLayer(VisionCase):
    build = srcnn
