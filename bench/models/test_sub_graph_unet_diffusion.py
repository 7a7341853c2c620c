"""A denoising U-Net on latents, with a dynamic batch and size."""

import unittest
from itertools import pairwise

import paddle
from base import randomize
from paddle import nn
from paddle.static import InputSpec
from token_blocks import SelfAttention

WIDTHS = 64, 128, 256
TIME = 256


def norm_conv(inputs, outputs):
    conv = nn.Conv2D(inputs, outputs, 3, padding=1)
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.Silu(), conv)


class Block(nn.Layer):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = norm_conv(inputs, outputs)
        self.time = nn.Linear(TIME, outputs)
        self.second = norm_conv(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2D(inputs, outputs, 1)

    def forward(self, x, time):
        return self.shortcut(x) + self.second(self.first(x) + self.time(time).unsqueeze([2, 3]))


class UNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("frequencies", 1e-4 ** (paddle.arange(32.0) / 32))
        self.time = nn.Sequential(nn.Linear(64, TIME), nn.Silu(), nn.Linear(TIME, TIME), nn.Silu())
        self.stem = nn.Conv2D(4, WIDTHS[0], 3, padding=1)
        self.down = nn.LayerList(Block(a, a) for a in WIDTHS[:-1])
        self.halve = nn.LayerList(nn.Conv2D(a, b, 3, 2, 1) for a, b in pairwise(WIDTHS))
        width = WIDTHS[-1]
        self.before, self.after = Block(width, width), Block(width, width)
        self.norm, self.attention = nn.GroupNorm(32, width), SelfAttention(width, 4)
        rising = list(pairwise(reversed(WIDTHS)))
        self.enlarge = nn.LayerList(nn.Conv2D(a, b, 3, padding=1) for a, b in rising)
        self.up = nn.LayerList(Block(2 * b, b) for _, b in rising)
        self.head = norm_conv(WIDTHS[0], 4)

    def forward(self, x, step):
        angles = step.unsqueeze(1) * self.frequencies
        time = self.time(paddle.concat([angles.sin(), angles.cos()], 1))
        x, skips = self.stem(x), []
        for i in range(len(self.down)):
            skips.append(self.down[i](x, time))
            x = self.halve[i](skips[-1])
        x = self.before(x, time)
        tokens = self.attention(self.norm(x).flatten(2).transpose([0, 2, 1]))
        x = self.after(x + tokens.transpose([0, 2, 1]).reshape(x.shape), time)
        for i in range(len(self.up)):
            skip = skips.pop()
            x = self.enlarge[i](nn.functional.interpolate(x, skip.shape[2:]))
            x = self.up[i](paddle.concat([x, skip], 1), time)
        return self.head(x)


class TestLayer(unittest.TestCase):
    def setUp(self):
        self.net = randomize(UNet())
        self.input_specs = [InputSpec([-1, 4, -1, -1]), InputSpec([-1])]
        self.inputs = paddle.randn([1, 4, 64, 64]), paddle.to_tensor([500.0])
        self.other_inputs = paddle.randn([2, 4, 28, 44]), paddle.to_tensor([20.0, 981.0])
