"""Counts the operations of a case's products and convolutions, by the direct algorithm."""

import copy
from math import prod
from typing import Any

from paddle.static import InputSpec

from bench.loaders import Case, paddle_static

PRODUCTS = ("matmul", "bmm", "linear_v2")
CONVOLUTIONS = ("conv2d", "conv3d", "depthwise_conv2d")
TRANSPOSED_CONVOLUTIONS = tuple(f"{name}_transpose" for name in CONVOLUTIONS)


def count(case: Case) -> int:
    """Skips ops under control flow or with data-dependent sizes, which only lowers the floor."""
    specs = [InputSpec(x.shape, x.dtype) for x in case.inputs]
    net = paddle_static(copy.deepcopy(case.net), specs)
    traced, _ = net.forward.get_concrete_program(*case.inputs)
    factors = map(_multiplications, traced.main_program.global_block().ops)
    return sum(2 * prod(sizes) for sizes in factors if -1 not in sizes)


def _multiplications(op: Any) -> list[int]:
    """Sizes whose product is the number of multiplications that `op` does."""
    name = op.name().removeprefix("pd_op.")
    if name in PRODUCTS:
        left = op.operand_source(0).shape
        depth = left[-2:][0] if op.attrs().get("transpose_x") else left[-1]
        return [*op.result(0).shape, depth]
    if name in CONVOLUTIONS:
        return [*op.result(0).shape, *op.operand_source(1).shape[1:]]
    if name in TRANSPOSED_CONVOLUTIONS:
        return [*op.operand_source(0).shape, *op.operand_source(1).shape[1:]]
    return [0]
