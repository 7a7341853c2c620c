"""ResNeXt-50 with 32 groups, with a dynamic batch and image size."""

import paddle
from base import VisionCase


class TestLayer(VisionCase):
    build = paddle.vision.models.resnext50_32x4d
