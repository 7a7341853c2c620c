"""Blocks that work on the last axis, with attention written out in primitives."""

import paddle
from paddle import nn


def mlp(width):
    """A layer norm, then two linear layers with four times the width between them."""
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
    )


def attend(q, k, v, bias=None):
    """The operands are [batch, heads, tokens, features]; the result has its heads side by side."""
    heads, features = q.shape[1], q.shape[3]
    scores = paddle.matmul(q, k, transpose_y=True) * features**-0.5
    if bias is not None:
        scores = scores + bias
    mixed = paddle.matmul(nn.functional.softmax(scores), v)
    return mixed.transpose([0, 2, 1, 3]).reshape([0, 0, heads * features])


class SelfAttention(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.split = [0, 0, 3, heads, width // heads]
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x, bias=None):
        qkv = self.qkv(x).reshape(self.split).transpose([2, 0, 3, 1, 4])
        return self.out(attend(qkv[0], qkv[1], qkv[2], bias))
