"""DenseNet-121, with a dynamic batch and image size."""

import paddle
from base import VisionCase


class TestLayer(VisionCase):
    build = paddle.vision.models.densenet121
