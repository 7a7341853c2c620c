"""ResNet-50, with a dynamic batch and image size."""

from base import VisionCase

import paddle


class TestLayer(VisionCase):
    build = paddle.vision.models.resnet50
