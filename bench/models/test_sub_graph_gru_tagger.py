"""A tagger with two bidirectional GRU layers, with a dynamic batch and sequence length."""

import unittest

import paddle
from base import randomize
from paddle import nn
from paddle.static import InputSpec

WORDS = 20000


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 128, weight_attr=nn.initializer.Normal())
        self.gru = nn.GRU(128, 256, 2, direction="bidirect")
        self.head = nn.Linear(512, 57)

    def forward(self, words):
        return self.head(self.gru(self.embedding(words))[0])


class TestLayer(unittest.TestCase):
    def setUp(self):
        self.net = randomize(Tagger())
        self.input_specs = [InputSpec([-1, -1], "int64")]
        self.inputs = (paddle.randint(0, WORDS, [8, 64]),)
        self.other_inputs = (paddle.randint(0, WORDS, [3, 37]),)
