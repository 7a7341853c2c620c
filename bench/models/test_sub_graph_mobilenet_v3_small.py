"""MobileNetV3-small, with a dynamic batch and image size."""

import paddle
from base import VisionCase


class TestLayer(VisionCase):
    build = paddle.vision.models.mobilenet_v3_small
