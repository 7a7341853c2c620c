"""MobileNetV3-small, with a dynamic batch and image size."""

from base import VisionCase

import paddle


class TestLayer(VisionCase):
    build = paddle.vision.models.mobilenet_v3_small
