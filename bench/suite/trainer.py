"""One model's training, in a process of its own."""

import contextlib
import time
from collections.abc import Iterator
from unittest import mock

import numpy as np
import paddle
from paddle import Tensor

import canela
from bench import draws, memory, timing
from bench.suite.models import MODELS
from bench.suite.run import Step
from canela import _core

# The relative size of the noise that moves the weights of the second eager run.
NUDGE = 1e-7


def _stable_topk(x: Tensor, k: int, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    order = paddle.slice(paddle.argsort(x, axis, largest, stable=True), [axis], [0], [k]).clone()
    return paddle.take_along_axis(x, order, axis), order


@contextlib.contextmanager
def _choosing_like_canela() -> Iterator[None]:
    """Paddle leaves the order of equal values open, and a new detector's scores are all equal."""
    with draws.like_canela(), mock.patch.object(paddle, "topk", _stable_topk):
        yield


class Trainer:
    def __init__(self, threads: int) -> None:
        canela.set_num_threads(threads)

    def build(self, model: str, side: str, compiles_optimizer: bool) -> None:
        """`side` is "canela", "paddle" or "nudged"."""
        paddle.seed(0)
        np.random.seed(0)
        self._task = MODELS[model][0]()
        self._task.net.train()
        for weight in self._task.net.parameters() if side == "nudged" else ():
            weight.set_value(
                weight * (1 + NUDGE * paddle.randn(weight.shape, "float64")).astype(weight.dtype)
            )
        self._optimizer = self._task.optimizer()
        self._update = self._optimizer.step
        self._compiled = [canela.to_static(self._task.net)] if side == "canela" else []
        if self._compiled and compiles_optimizer:
            self._update = canela.to_static(self._update)
            self._compiled.append(self._update)
        memory.keep_freed_blocks()

    def step(self, number: int) -> Step:
        batch = self._task.batch(np.random.default_rng(number))
        paddle.seed(number)
        with contextlib.nullcontext() if self._compiled else _choosing_like_canela():
            in_kernels, start = _core.seconds_in_kernels(), time.perf_counter()
            loss = self._task.loss(self._task.net, *batch)
            loss.backward()
            self._update()
            self._optimizer.clear_grad()
            seconds = time.perf_counter() - start
        in_kernels = _core.seconds_in_kernels() - in_kernels
        timing.wait_until_quiet()
        reports = list(map(canela.explain, self._compiled))
        compilations = sum(report.compilations for report in reports)
        compile_ms = sum(report.compile_ms for report in reports)
        fallback_ops = [op for report in reports for op in report.fallback_ops]
        return Step(
            loss.item(), seconds, in_kernels, compilations, round(compile_ms, 3), fallback_ops
        )

    def peak_bytes(self, number: int) -> int:
        canela.trim_memory()
        return memory.peak_bytes(lambda: self.step(number))
