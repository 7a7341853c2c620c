"""VGG-11 with batch norms, with a dynamic batch and image size."""

import paddle
from base import VisionCase


class TestLayer(VisionCase):
    @staticmethod
    def build():
        return paddle.vision.models.vgg11(batch_norm=True)
