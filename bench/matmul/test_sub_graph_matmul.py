"""Products of an [M, K] and a [K, N] matrix. Each is a case named MxKxN."""

import unittest

import paddle
from paddle.static import InputSpec

SQUARE = [(size, size, size) for size in (64, 128, 256, 512, 1024, 2048)]
TALL = [(8192, 64, 64), (4096, 512, 16)]
FLAT = [(16, 512, 4096), (64, 8192, 64)]
ONE_ROW = [(1, 1024, 1024)]
ODD = [(67, 129, 35), (511, 769, 1001)]
BY_A_WEIGHT = [(1, 2048, 1000), (128, 3072, 768), (3136, 64, 256)]


class Product(paddle.nn.Layer):
    def forward(self, x, y):
        return paddle.matmul(x, y)


class ByWeight(paddle.nn.Layer):
    def __init__(self, k, n):
        super().__init__()
        self.matrix = self.create_parameter([k, n])

    def forward(self, x):
        return paddle.matmul(x, self.matrix)


def add_case(m, k, n, by_weight):
    class Case(unittest.TestCase):
        def setUp(self):
            self.net = ByWeight(k, n) if by_weight else Product()
            shapes = [[m, k]] if by_weight else [[m, k], [k, n]]
            self.inputs = [paddle.randn(shape) for shape in shapes]
            self.input_specs = [InputSpec(shape) for shape in shapes]
            self.flops = 2 * m * k * n

    globals()[f"{m}x{k}x{n}{'_weight' if by_weight else ''}"] = Case


for sizes in SQUARE + TALL + FLAT + ONE_ROW + ODD:
    add_case(*sizes, by_weight=False)
for sizes in BY_A_WEIGHT:
    add_case(*sizes, by_weight=True)
