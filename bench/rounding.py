"""Measures how far rounding takes networks of 3x3 convolutions from their float64 results.

Winograd's schedule rounds more than a direct sum does, and later layers magnify that. Batch norms
hold the statistics of real activations here, with which errors grow fastest.
"""

import argparse
import copy
import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import paddle
from paddle import nn
from paddle.vision import models

import canela
from bench import compare, report
from bench.models.base import calibrate, randomize


def block(inputs: int, outputs: int, kernel: int = 3) -> nn.Layer:
    convolution = nn.Conv2D(inputs, outputs, kernel, padding=kernel // 2, bias_attr=False)
    return nn.Sequential(convolution, nn.BatchNorm2D(outputs), nn.ReLU())


def dncnn(depth: int) -> nn.Layer:
    middle = [block(64, 64) for _ in range(depth - 2)]
    return nn.Sequential(block(3, 64), *middle, nn.Conv2D(64, 3, 3, padding=1))


def darknet19() -> nn.Layer:
    layers = [block(3, 32)]
    for width, bottlenecks in ((64, 0), (128, 1), (256, 1), (512, 2), (1024, 2)):
        layers += [nn.MaxPool2D(2), block(width // 2, width)]
        for _ in range(bottlenecks):
            layers += [block(width, width // 2, 1), block(width // 2, width)]
    return nn.Sequential(*layers, nn.Conv2D(1024, 1000, 1), nn.AdaptiveAvgPool2D(1))


class UNet(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256, 512]
        self.down = nn.LayerList(self.stage(a, b) for a, b in pairwise([3, *widths]))
        self.up = nn.LayerList(self.stage(a + b, b) for a, b in pairwise(widths[::-1]))
        self.head = nn.Conv2D(widths[0], 2, 1)

    @staticmethod
    def stage(inputs: int, outputs: int) -> nn.Layer:
        return nn.Sequential(block(inputs, outputs), block(outputs, outputs))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        skips: list[paddle.Tensor] = []
        for stage in self.down:
            x = stage(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for stage, skip in zip(self.up, skips[-2::-1], strict=True):
            x = stage(paddle.concat([nn.functional.interpolate(x, scale_factor=2), skip], 1))
        return self.head(x)


def vgg(build: Callable[..., nn.Layer]) -> nn.Layer:
    return build(batch_norm=True, num_classes=0, with_pool=False)


NETWORKS: dict[str, Callable[[], nn.Layer]] = {
    "VGG-11-BN": partial(vgg, models.vgg11),
    "VGG-16-BN": partial(vgg, models.vgg16),
    "ResNet-34": models.resnet34,
    "ResNet-101": models.resnet101,
    "Wide ResNet-50": models.wide_resnet50_2,
    "DenseNet-121": models.densenet121,
    "SqueezeNet 1.1": models.squeezenet1_1,
    "Darknet-19": darknet19,
    "U-Net": UNet,
    "DnCNN-10": partial(dncnn, 10),
    "DnCNN-20": partial(dncnn, 20),
    "DnCNN-40": partial(dncnn, 40),
}


@paddle.no_grad()
def measure(build: Callable[[], nn.Layer]) -> tuple[float, float, str | None]:
    """Gives Paddle's and Canela's relative RMS errors, and how the harness finds Canela wrong."""
    paddle.seed(0)
    net = calibrate(randomize(build()), paddle.randn([2, 3, 224, 224])).eval()
    x = paddle.randn([1, 3, 224, 224])
    exact = copy.deepcopy(net).to(dtype="float64")(x.astype("float64")).numpy()
    eager = net(x).numpy()
    compiled = canela.to_static(net, strict=True, freeze=True)(x).numpy()
    got, expected, truth = ({"y": compare.Value.of(y)} for y in (compiled, eager, exact))
    errors = [float(np.linalg.norm(y - exact) / np.linalg.norm(exact)) for y in (eager, compiled)]
    return errors[0], errors[1], compare.difference(got, expected, lambda: truth)


def main() -> int:
    argparse.ArgumentParser(prog="python -m bench.rounding", description=__doc__).parse_args()
    warnings.filterwarnings("ignore", module="paddle")
    rows = []
    for name, build in NETWORKS.items():
        print(name, file=sys.stderr)
        theirs, ours, fault = measure(build)
        errors = {"Paddle's error": f"{theirs:.1e}", "Canela's": f"{ours:.1e}"}
        verdict = {"Ratio": f"{ours / theirs:.2f}", "Correct": fault or "Yes"}
        rows.append({"Network": name, **errors, **verdict})
    print(report.table(rows))
    return int(any(row["Correct"] != "Yes" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
