"""A CRNN text reader with two bidirectional LSTM layers, with a dynamic batch and width."""

from base import VisionCase
from conv_blocks import conv_bn
from paddle import nn


class CRNN(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            conv_bn(3, 64, 3),
            nn.MaxPool2D(2),
            conv_bn(64, 128, 3),
            nn.MaxPool2D(2),
            conv_bn(128, 256, 3),
            conv_bn(256, 256, 3),
            nn.MaxPool2D((2, 1)),
            conv_bn(256, 512, 3),
            conv_bn(512, 512, 3),
            nn.MaxPool2D((2, 1)),
            nn.Conv2D(512, 512, 2),
            nn.BatchNorm2D(512),
            nn.ReLU(),
        )
        self.lstm = nn.LSTM(512, 256, 2, direction="bidirect")
        self.head = nn.Linear(512, 97)

    def forward(self, x):
        columns = self.features(x).squeeze(2).transpose([0, 2, 1])
        return nn.functional.softmax(self.head(self.lstm(columns)[0]))


class TestLayer(VisionCase):
    build = CRNN
    shape = 1, 3, 32, 320
    other_shape = calibration_shape = 3, 3, 32, 100
    spec = -1, 3, 32, -1
