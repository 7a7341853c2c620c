"""One rank of test_training.py's data-parallel job. It saves its gradients in the given folder."""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

import canela

ROWS = 4


def problem():
    paddle.seed(0)
    net = nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    return net, paddle.randn([2 * ROWS, 5])


def gradients(net, batch):
    for _ in range(2):
        net.clear_gradients()
        net(batch).square().mean().backward()
    return [weight.grad.numpy() for weight in net.parameters()]


if __name__ == "__main__":
    paddle.distributed.init_parallel_env()
    canela.register()
    rank = paddle.distributed.get_rank()
    net, batch = problem()
    net = paddle.jit.to_static(net, backend="canela", full_graph=rank == 0, strict=True)
    share = batch[rank * ROWS : (rank + 1) * ROWS]
    np.savez(Path(sys.argv[1], f"rank{rank}"), *gradients(paddle.DataParallel(net), share))
    assert canela.explain(net).kernels > 0
