"""A small Llama-style decoder that reads a prompt, with a dynamic batch and sequence length."""

import unittest

import paddle
from paddle import nn
from paddle.static import InputSpec
from token_blocks import attend

WORDS, WIDTH, INNER, LONGEST = 8000, 384, 1024, 2048
HEADS, KEY_HEADS, FEATURES = 6, 2, 64


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias_attr=False)


def split_heads(x, heads):
    return x.reshape([0, 0, heads, FEATURES]).transpose([0, 2, 1, 3])


def share_heads(x):
    return x.unsqueeze(2).tile([1, 1, HEADS // KEY_HEADS, 1, 1]).flatten(1, 2)


def rotate(x, cos, sin):
    low, high = x.chunk(2, 3)
    return x * cos + paddle.concat([-high, low], 3) * sin


class RMSNorm(nn.Layer):
    def __init__(self):
        super().__init__()
        uniform = nn.initializer.Uniform(0.3, 0.9)
        self.weight = self.create_parameter([WIDTH], default_initializer=uniform)

    def forward(self, x):
        return x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * self.weight


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = RMSNorm(), RMSNorm()
        self.q, self.out = linear(WIDTH, WIDTH), linear(WIDTH, WIDTH)
        self.k, self.v = (linear(WIDTH, KEY_HEADS * FEATURES) for _ in range(2))
        self.gate, self.up = linear(WIDTH, INNER), linear(WIDTH, INNER)
        self.down = linear(INNER, WIDTH)

    def forward(self, x, cos, sin, mask):
        y = self.attention_norm(x)
        q = rotate(split_heads(self.q(y), HEADS), cos, sin)
        k = rotate(split_heads(self.k(y), KEY_HEADS), cos, sin)
        v = split_heads(self.v(y), KEY_HEADS)
        x = x + self.out(attend(q, share_heads(k), share_heads(v), mask))
        y = self.mlp_norm(x)
        return x + self.down(nn.functional.silu(self.gate(y)) * self.up(y))


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH, weight_attr=nn.initializer.Normal())
        frequencies = 1e-4 ** (paddle.arange(0.0, FEATURES, 2.0) / FEATURES)
        angles = paddle.outer(paddle.arange(float(LONGEST)), frequencies).tile([1, 2])
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())
        self.blocks = nn.LayerList(Block() for _ in range(3))
        self.norm, self.head = RMSNorm(), linear(WIDTH, WORDS)

    def forward(self, words):
        """Returns each token's state, and the logits of the next word."""
        x, length = self.embedding(words), words.shape[1]
        places = paddle.arange(length)
        mask = (places.unsqueeze(0) > places.unsqueeze(1)).astype(x.dtype) * -1e9
        cos, sin = self.cos[:length], self.sin[:length]
        for block in self.blocks:
            x = block(x, cos, sin, mask)
        x = self.norm(x)
        return x, self.head(x[:, -1])


class TestLayer(unittest.TestCase):
    def setUp(self):
        self.net = Decoder()
        self.input_specs = [InputSpec([-1, -1], "int64")]
        self.inputs = (paddle.randint(0, WORDS, [1, 1024]),)
        self.other_inputs = (paddle.randint(0, WORDS, [3, 37]),)
