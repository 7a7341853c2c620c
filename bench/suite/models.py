"""The models, with random weights and data. Each is built by its own package, unmodified."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import paddle
from paddle import Tensor, nn, optimizer

Random = np.random.Generator


@dataclass(frozen=True)
class Task:
    net: nn.Layer
    batch: Callable[[Random], tuple[Any, ...]]
    """Draws the arguments of a step, with sizes that change from step to step."""
    loss: Callable[..., Tensor]
    """Computes the loss from the net and the batch."""
    uses_adam: bool = False

    def optimizer(self) -> optimizer.Optimizer:
        options = {"parameters": self.net.parameters(), "weight_decay": 1e-4}
        options["grad_clip"] = nn.ClipGradByGlobalNorm(1.0)
        if self.uses_adam:
            return optimizer.AdamW(1e-4, **options)
        return optimizer.Momentum(1e-3, 0.9, **options)


def _stand_in_for(*modules: str) -> None:
    """The packages import these for their data pipelines and downloads, which never run here."""
    sys.modules.update({name: mock.MagicMock() for name in modules})


def _images(random: Random, count: int, height: int, width: int) -> Tensor:
    return paddle.to_tensor(random.standard_normal([count, 3, height, width], np.float32))


def _side(random: Random, low: int, high: int) -> int:
    return 32 * int(random.integers(low // 32, high // 32 + 1))


def _integers(random: Random, limit: int, *shape: Any) -> Tensor:
    return paddle.to_tensor(random.integers(1, limit, shape))


def _classified(net: nn.Layer, x: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(net(x), labels)


def lcnet() -> Task:
    _stand_in_for("faiss")
    from paddleclas.ppcls.arch.backbone import PPLCNet_x1_0

    def batch(random: Random) -> tuple[Tensor, Tensor]:
        count, side = int(random.integers(6, 11)), _side(random, 160, 224)
        return _images(random, count, side, side), _integers(random, 1000, count)

    return Task(PPLCNet_x1_0(dropout_prob=0.0), batch, _classified)


def liteseg() -> Task:
    from paddleseg import models

    def batch(random: Random) -> tuple[Tensor, Tensor]:
        sides = _side(random, 192, 256), _side(random, 256, 384)
        return _images(random, 2, *sides), _integers(random, 19, 2, *sides)

    # PaddleSeg's loss fails in Paddle 3.3, which cannot multiply a float by an integer tensor.
    criterion = nn.CrossEntropyLoss()
    return Task(
        models.PPLiteSeg(19, models.backbones.STDC1()),
        batch,
        lambda net, x, labels: sum(criterion(y.transpose([0, 2, 3, 1]), labels) for y in net(x)),
    )


def _detector(config: str, annotate: Callable[..., dict[str, Any]], **options: Any) -> Task:
    parts = "", ".augmenters", ".augmentables", ".augmentables.lines", ".augmentables.segmaps"
    _stand_in_for(*(f"imgaug{part}" for part in parts))
    from ppdet.core import workspace

    package: Any = importlib.util.find_spec("ppdet")
    settings = workspace.load_config(str(Path(package.origin).parents[1] / "configs" / config))
    settings.norm_type = "bn"

    def batch(random: Random) -> tuple[dict[str, Any]]:
        side = _side(random, 224, 320)
        # The centre and the sides of each box, as shares of the image's.
        boxes = [
            np.hstack([random.uniform(0.3, 0.7, [n, 2]), random.uniform(0.1, 0.5, [n, 2])])
            for n in random.integers(1, 12, 2)
        ]
        classes = [random.integers(0, 80, [len(each), 1], np.int32) for each in boxes]
        labels = annotate([each.astype(np.float32) for each in boxes], classes, side)
        tensors = paddle.utils.map_structure(paddle.to_tensor, labels)
        return ({"image": _images(random, 2, side, side), "epoch_id": 100, **tensors},)

    net = workspace.create(settings.architecture)
    return Task(net, batch, lambda net, inputs: net(inputs)["loss"], **options)


def _padded(arrays: list[Any]) -> Any:
    most = max(map(len, arrays))
    return np.stack([np.pad(each, [(0, most - len(each)), (0, 0)]) for each in arrays])


def yolov3() -> Task:
    def annotate(boxes: list[Any], classes: list[Any], side: int) -> dict[str, Any]:
        labels = {"gt_bbox": _padded(boxes)}
        for level, stride in enumerate((32, 16, 8)):
            cells = side // stride
            target = labels[f"target{level}"] = np.zeros([2, 3, 86, cells, cells], np.float32)
            for image, (own, kinds) in enumerate(zip(boxes, classes, strict=True)):
                for (x, y, w, h), (kind,) in zip(own[level::3], kinds[level::3], strict=True):
                    cell = target[image, kind % 3, :, int(y * cells), int(x * cells)]
                    cell[:6] = (
                        x * cells % 1,
                        y * cells % 1,
                        np.log(3 * w),
                        np.log(3 * h),
                        2 - w * h,
                        1,
                    )
                    cell[6 + kind] = 1
        return labels

    return _detector("yolov3/yolov3_darknet53_270e_coco.yml", annotate)


def ppyoloe() -> Task:
    def annotate(boxes: list[Any], classes: list[Any], side: int) -> dict[str, Any]:
        corners = [
            side * np.hstack([b[:, :2] - b[:, 2:] / 2, b[:, :2] + b[:, 2:] / 2]) for b in boxes
        ]
        is_real = [np.ones([len(each), 1], np.float32) for each in boxes]
        return {
            "gt_bbox": _padded(corners),
            "gt_class": _padded(classes),
            "pad_gt_mask": _padded(is_real),
        }

    return _detector("ppyoloe/ppyoloe_plus_crn_s_80e_coco.yml", annotate)


def rtdetr() -> Task:
    return _detector(
        "rtdetr/rtdetr_r18vd_6x_coco.yml",
        lambda boxes, classes, _: {"gt_bbox": boxes, "gt_class": classes},
        uses_adam=True,
    )


def ernie() -> Task:
    import aistudio_sdk.hub

    aistudio_sdk.hub.download = None
    from paddlenlp.transformers import ErnieConfig, ErnieForSequenceClassification

    def batch(random: Random) -> tuple[Tensor, Tensor]:
        return _integers(random, 40000, 4, random.integers(64, 129)), _integers(random, 4, 4)

    config = ErnieConfig(
        vocab_size=40000,
        num_hidden_layers=6,
        num_labels=4,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    return Task(ErnieForSequenceClassification(config), batch, _classified, uses_adam=True)


def llama() -> Task:
    from paddleformers.transformers import LlamaConfig, LlamaForCausalLM

    def batch(random: Random) -> tuple[Tensor, Tensor]:
        tokens = _integers(random, 8000, 2, random.integers(128, 257))
        return tokens[:, :-1].clone(), tokens[:, 1:].clone()

    config = LlamaConfig(
        vocab_size=8000,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=6,
        num_attention_heads=9,
        num_key_value_heads=3,
        fuse_rms_norm=False,  # Paddle has no such kernel for a CPU.
        use_cache=False,
    )
    return Task(
        LlamaForCausalLM(config), batch, lambda net, x, y: net(x, labels=y)[0], uses_adam=True
    )


class Crnn(nn.Layer):
    """Shi et al.'s text recognizer, with a smaller CNN."""

    def __init__(self) -> None:
        super().__init__()
        stages = []
        for inputs, outputs, pool in (3, 32, 2), (32, 64, 2), (64, 128, (2, 1)), (128, 256, (4, 1)):
            convolution = nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False)
            stages += [convolution, nn.BatchNorm2D(outputs), nn.ReLU(), nn.MaxPool2D(pool)]
        self.cnn = nn.Sequential(*stages)
        self.lstm = nn.LSTM(256, 128, 2, "bidirect")
        self.head = nn.Linear(256, 100)

    def forward(self, images: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        columns = self.cnn(images).squeeze(2).transpose([0, 2, 1])
        logits = self.head(self.lstm(columns)[0]).transpose([1, 0, 2])
        steps = paddle.full([logits.shape[1]], logits.shape[0], "int64")
        return nn.functional.ctc_loss(logits, labels, steps, lengths)


def crnn() -> Task:
    def batch(random: Random) -> tuple[Tensor, ...]:
        labels = _integers(random, 100, 8, 16).astype("int32")
        return _images(random, 8, 32, _side(random, 128, 320)), labels, _integers(random, 17, 8)

    return Task(Crnn(), batch, lambda net, *batch: net(*batch), uses_adam=True)


MODELS = {
    "PP-LCNet": (lcnet, "paddleclas"),
    "PP-LiteSeg": (liteseg, "paddleseg"),
    "YOLOv3": (yolov3, "ppdet"),
    "PP-YOLOE+": (ppyoloe, "ppdet"),
    "RT-DETR": (rtdetr, "ppdet"),
    "ERNIE": (ernie, "paddlenlp"),
    "Llama": (llama, "paddleformers"),
    "CRNN": (crnn, "paddle"),
}
"""Each model's builder, and the package that it needs."""
