"""Sigmoid focal loss, normalized by the count of positive labels."""

import paddle
import paddle.nn.functional as F
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, logits, labels):
        p = F.sigmoid(logits)
        entropy = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        miss = p * (1 - labels) + (1 - p) * labels
        balance = 0.25 * labels + 0.75 * (1 - labels)
        return (balance * miss.pow(2) * entropy).sum() / labels.sum().clip(min=1)


def inputs():
    labels = (paddle.rand([2, 3549, 80]) < 0.02).astype("float32")
    return [paddle.randn([2, 3549, 80]) - 2, labels]


TestLayer = make_test(LayerCase, inputs, specs=[[-1, -1, 80], [-1, -1, 80]])
