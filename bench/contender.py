"""One way to run a case (eager, static or Canela), on its own copy of the case's tensors."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import paddle

from bench import draws
from bench.compare import Value, Values
from bench.loaders import SEED, Case


class Contender:
    def __init__(self, case: Case, wrap: Callable[[paddle.nn.Layer], Any] | None = None) -> None:
        """Without `wrap` it is eager Paddle, which draws Canela's random numbers when observed."""
        self._case = case
        self._net = copy.deepcopy(case.net)
        self._is_eager = wrap is None
        self.function = wrap(self._net) if wrap else self._net
        self.inputs: list[paddle.Tensor] = []
        self.returns_view = False

    def reset(self, inputs: list[paddle.Tensor] | None = None) -> None:
        """Undoes whatever calls have written to the inputs and weights."""
        self.inputs[:] = [x.detach().clone() for x in inputs or self._case.inputs]
        ours = weights(self._net)
        for name, original in weights(self._case.net).items():
            paddle.assign(original, ours[name])

    def observe(self, inputs: list[paddle.Tensor] | None = None) -> Values:
        """Makes one call from the case's initial state, with a fixed seed."""
        self.reset(inputs)
        paddle.seed(SEED)
        with draws.like_canela(self._case.left_to_paddle) if self._is_eager else nullcontext():
            outputs = paddle.utils.flatten(self.function(*self.inputs))
        returned = {f"output {i}": _to_value(y) for i, y in enumerate(outputs) if y is not None}
        self.returns_view = any(
            isinstance(y, paddle.Tensor) and y._is_shared_buffer_with(x)
            for y in outputs
            for x in self.inputs
        )
        return {**returned, **state(self._net, self.inputs)}


def weights(net: paddle.nn.Layer) -> dict[str, paddle.Tensor]:
    return dict([*net.named_parameters(), *net.named_buffers()])


def state(net: paddle.nn.Layer, inputs: list[paddle.Tensor]) -> Values:
    """Copies all that a call could write to."""
    return {
        **{f"input {i}": _to_value(x) for i, x in enumerate(inputs)},
        **{f"weight {name}": _to_value(w) for name, w in weights(net).items()},
    }


def _to_value(x: object) -> Value:
    if not isinstance(x, paddle.Tensor):
        array = np.asarray(x)
        return Value(array.dtype.name, array)
    dtype = str(x.dtype).removeprefix("paddle.")
    return Value(dtype, (x.astype("float32") if dtype == "bfloat16" else x).numpy())
