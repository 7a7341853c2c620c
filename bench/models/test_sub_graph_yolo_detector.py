"""A YOLO-style detector with box decoding, top-k and NMS, with a dynamic batch and image size.

Few boxes are kept, so that the scores which decide a choice lie far apart compared with rounding.
It uses ReLU: with SiLU, random weights amplify outliers until the best scores all round to 1.
"""

import paddle
from base import VisionCase
from conv_blocks import Residual, conv_bn
from paddle import nn

CLASSES, CANDIDATES, KEPT = 20, 100, 20


class CrossStage(nn.Layer):
    def __init__(self, inputs, outputs, depth=1):
        super().__init__()
        half = outputs // 2
        blocks = (Residual(conv_bn(half, half), conv_bn(half, half, 3)) for _ in range(depth))
        self.deep, self.shallow = (
            nn.Sequential(conv_bn(inputs, half), *blocks),
            conv_bn(inputs, half),
        )
        self.join = conv_bn(outputs, outputs)

    def forward(self, x):
        return self.join(paddle.concat([self.deep(x), self.shallow(x)], 1))


def stage(width, depth):
    return nn.Sequential(conv_bn(width // 2, width, 3, 2), CrossStage(width, width, depth))


def joined(coarse, fine):
    return paddle.concat([nn.functional.interpolate(coarse, fine.shape[2:]), fine], 1)


class Head(nn.Layer):
    def __init__(self, width, stride):
        super().__init__()
        self.stride = stride
        self.sides = nn.Sequential(conv_bn(width, 64, 3), nn.Conv2D(64, 4, 1))
        self.classes = nn.Sequential(conv_bn(width, 64, 3), nn.Conv2D(64, CLASSES, 1))

    def forward(self, x):
        """Returns [batch, places, 4 + CLASSES]: the corners in pixels, then the scores."""
        rows = paddle.arange(x.shape[2]).astype(x.dtype).unsqueeze(1) + 0.5
        columns = paddle.arange(x.shape[3]).astype(x.dtype) + 0.5
        left, top, right, bottom = (nn.functional.sigmoid(self.sides(x)) * 8).chunk(4, 1)
        boxes = paddle.concat([columns - left, rows - top, columns + right, rows + bottom], 1)
        scores = nn.functional.sigmoid(self.classes(x) - 3)
        return paddle.concat([boxes * self.stride, scores], 1).flatten(2).transpose([0, 2, 1])


class Detector(nn.Layer):
    def __init__(self):
        super().__init__()
        self.to8 = nn.Sequential(conv_bn(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.to16, self.to32 = stage(128, 3), stage(256, 1)
        self.mix16, self.mix8 = CrossStage(384, 128), CrossStage(192, 64)
        self.head8, self.head16, self.head32 = Head(64, 8), Head(128, 16), Head(256, 32)

    def forward(self, x):
        """Returns rows of class, score and corners, and the number of rows for each image."""
        x8 = self.to8(x)
        x16 = self.to16(x8)
        x32 = self.to32(x16)
        x16 = self.mix16(joined(x32, x16))
        x8 = self.mix8(joined(x16, x8))
        found = paddle.concat([self.head8(x8), self.head16(x16), self.head32(x32)], 1)
        _, best = found[:, :, 4:].max(2).topk(CANDIDATES)
        found = paddle.take_along_axis(found, best.unsqueeze(2).tile([1, 1, 4 + CLASSES]), 1, False)
        boxes, scores = found[:, :, :4], found[:, :, 4:].transpose([0, 2, 1])
        rows, _, counts = paddle._C_ops.multiclass_nms3(
            boxes, scores, None, 0.05, CANDIDATES, KEPT, 0.5, True, 1.0, -1
        )
        return rows, counts


class TestLayer(VisionCase):
    build = Detector
    shape = calibration_shape = 1, 3, 384, 384
    other_shape = 2, 3, 288, 352
