"""ResNet-18, with a dynamic batch and image size."""

from base import VisionCase

import paddle


class TestLayer(VisionCase):
    build = paddle.vision.models.resnet18
