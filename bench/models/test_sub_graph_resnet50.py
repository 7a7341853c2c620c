"""ResNet-50, with a dynamic batch and image size."""

import paddle
from base import VisionCase


class TestLayer(VisionCase):
    build = paddle.vision.models.resnet50
