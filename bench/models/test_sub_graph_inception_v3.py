"""Inception-v3, with a dynamic batch and image size."""

import paddle
from base import VisionCase


class TestLayer(VisionCase):
    build = paddle.vision.models.inception_v3
    shape = 1, 3, 299, 299
    calibration_shape = 2, 3, 299, 299
