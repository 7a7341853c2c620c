"""Trains a small CNN and a small transformer in eager Paddle and through Canela.

Both runs start from the same weights and see the same batches, so their losses should agree.
The CNN finds the brightest quadrant of noise, and the transformer reverses a random sequence.
"""

import argparse
import copy
import time
from collections.abc import Callable

import numpy as np
import paddle
from paddle import Tensor, nn

import canela

BATCH, TOKENS, LENGTH, WIDTH = 32, 12, 8, 32
Batches = Callable[[np.random.Generator], tuple[Tensor, Tensor]]


def cnn() -> nn.Layer:
    return nn.Sequential(
        *(nn.Conv2D(1, 8, 3, padding=1, bias_attr=False), nn.BatchNorm2D(8), nn.ReLU()),
        nn.MaxPool2D(2),
        *(nn.Conv2D(8, 16, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(16 * 4 * 4, 4)),
    )


def images(rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    labels = rng.integers(0, 4, BATCH)
    bright = np.kron(np.eye(4)[labels].reshape(BATCH, 1, 2, 2), np.ones((8, 8)))
    pixels = rng.standard_normal(bright.shape) + 0.5 * bright
    return paddle.to_tensor(pixels, "float32"), paddle.to_tensor(labels)


class Transformer(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, WIDTH)
        self.positions = self.create_parameter([LENGTH, WIDTH])
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(WIDTH, TOKENS)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.encoder(self.tokens(tokens) + self.positions))


def sequences(rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    tokens = rng.integers(0, TOKENS, (BATCH, LENGTH))
    return paddle.to_tensor(tokens), paddle.to_tensor(tokens[:, ::-1].copy())


TASKS: dict[str, tuple[Callable[[], nn.Layer], Batches]] = {
    "cnn": (cnn, images),
    "transformer": (Transformer, sequences),
}


def train(net: nn.Layer, batches: Batches, steps: int) -> tuple[list[float], float]:
    """Gives the losses, and the median seconds of a step."""
    optimizer = paddle.optimizer.Adam(0.003, parameters=net.parameters())
    rng = np.random.default_rng(0)
    losses, seconds = [], []
    for _ in range(steps):
        inputs, labels = batches(rng)
        start = time.perf_counter()
        loss = nn.functional.cross_entropy(net(inputs), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    return losses, float(np.median(seconds))


def twins(build: Callable[[], nn.Layer]) -> tuple[nn.Layer, nn.Layer]:
    paddle.seed(0)
    eager = build()
    canela.register()
    return eager, paddle.jit.to_static(copy.deepcopy(eager), backend="canela", full_graph=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = max(1, parser.parse_args().steps)
    for name, (build, batches) in TASKS.items():
        (theirs, their_time), (ours, our_time) = (train(n, batches, steps) for n in twins(build))
        print(f"\n{name:12}{'Paddle':>10}{'Canela':>10}")
        for step in range(0, steps, max(1, steps // 10)):
            print(f"{f'step {step}':12}{theirs[step]:10.5f}{ours[step]:10.5f}")
        print(f"{'ms a step':12}{1e3 * their_time:10.1f}{1e3 * our_time:10.1f}")


if __name__ == "__main__":
    main()
