"""Solves Poisson's equation on a square with a neural network, in eager Paddle and with Canela.

The loss holds second derivatives of the network, so a training step takes third ones.
"""

import copy
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import paddle
from paddle import Tensor, nn

import canela

STEPS = 400
TURN = 50
POINTS = 2048


def solution(points: Tensor) -> Tensor:
    return (math.pi * points).sin().prod(axis=1, keepdim=True)


class Poisson(nn.Layer):
    """The Laplacian of u must be -2 pi^2 sin(pi x) sin(pi y), and u must be 0 on the boundary."""

    def __init__(self) -> None:
        super().__init__()
        hidden = [layer for _ in range(2) for layer in (nn.Linear(64, 64), nn.Tanh())]
        self.u = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), *hidden, nn.Linear(64, 1))

    def forward(self, x: Tensor, y: Tensor, boundary: Tensor) -> Tensor:
        points = paddle.concat([x, y], axis=1)
        u_x, u_y = paddle.grad(self.u(points), [x, y], create_graph=True)
        (u_xx,) = paddle.grad(u_x, x, create_graph=True)
        (u_yy,) = paddle.grad(u_y, y, create_graph=True)
        residual = u_xx + u_yy + 2 * math.pi**2 * solution(points.detach())
        return residual.square().mean() + 100 * self.u(boundary).square().mean()


def trainer(model: Poisson, wrap: Callable[[Any], Any]) -> Callable[..., float]:
    optimizer = paddle.optimizer.Adam(3e-3, parameters=model.parameters())
    loss_of = wrap(model)

    def step(*batch: Tensor) -> float:
        loss = loss_of(*batch)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    return step


def draw_batch() -> tuple[Tensor, Tensor, Tensor]:
    x, y = paddle.rand([POINTS, 1]), paddle.rand([POINTS, 1])
    x.stop_gradient = y.stop_gradient = False
    along, side = paddle.rand([128, 1]), paddle.rand([128, 1]).round()
    return x, y, paddle.concat([paddle.concat(pair, 1) for pair in ([along, side], [side, along])])


def main() -> None:
    paddle.seed(0)
    models = {"Paddle": Poisson()}
    models["Canela"] = copy.deepcopy(models["Paddle"])
    steps = {
        "Paddle": trainer(models["Paddle"], lambda model: model),
        "Canela": trainer(models["Canela"], canela.to_static),
    }
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for done in range(TURN, STEPS + 1, TURN):
        batches, losses = [draw_batch() for _ in range(TURN)], {}
        for name, step in steps.items():
            for batch in batches:
                start = time.perf_counter()
                losses[name] = step(*batch)
                seconds[name].append(time.perf_counter() - start)
        print(f"step {done}:", ", ".join(f"{name} {loss:.4f}" for name, loss in losses.items()))

    points = paddle.rand([4096, 2])
    for name, model in models.items():
        error = float((model.u(points) - solution(points)).abs().mean())
        step_ms = 1e3 * statistics.median(seconds[name])
        print(f"{name}: mean error {error:.3f}, {step_ms:.1f} ms a step")


if __name__ == "__main__":
    main()
