"""Four layers of the BERT-base encoder, with a dynamic batch and sequence length."""

import unittest

import paddle
from base import randomize
from paddle.static import InputSpec


class TestLayer(unittest.TestCase):
    def setUp(self):
        layer = paddle.nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu")
        self.net = randomize(paddle.nn.TransformerEncoder(layer, 4))
        self.input_specs = [InputSpec([-1, -1, 768])]
        self.inputs = (paddle.randn([1, 128, 768]),)
        self.other_inputs = (paddle.randn([3, 37, 768]),)
