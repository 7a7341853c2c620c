"""Averages the tokens before each sequence's end, and scales to unit length."""

import paddle
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, tokens, lengths):
        positions = paddle.arange(paddle.shape(tokens)[1]).unsqueeze(0)
        mask = (positions < lengths.unsqueeze(1)).astype("float32").unsqueeze(2)
        mean = (tokens * mask).sum(axis=1) / mask.sum(axis=1)
        return mean * paddle.rsqrt((mean * mean).sum(axis=-1, keepdim=True) + 1e-12)


TestLayer = make_test(
    LayerCase,
    lambda: [paddle.randn([8, 50, 384]), paddle.randint(1, 51, [8])],
    specs=[[-1, -1, 384], [-1]],
)
