"""One way to run a case (eager, static or Canela), on its own copy of the case's tensors."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from bench import draws
from bench.compare import GRADIENT, Value, Values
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
        self._leaves: list[paddle.Tensor] = []
        self._cotangents: dict[int, paddle.Tensor] = {}
        self._writes_inputs = False

    @paddle.no_grad()
    def reset(self, inputs: list[paddle.Tensor] | None = None) -> None:
        """Undoes whatever calls have written to the inputs and weights."""
        self.inputs[:] = [x.detach().clone() for x in inputs or self._case.inputs]
        ours = weights(self._net)
        for name, original in weights(self._case.net).items():
            # Setting a frozen weight, even to its own value, would compile the case again.
            if original.numpy().tobytes() != ours[name].numpy().tobytes():
                paddle.assign(original, ours[name])
        if self._case.trains:
            for x in self.inputs:
                x.stop_gradient = not x.is_floating_point()
            self._leaves = list(trained(self._net, self.inputs).values())
            self._clear_gradients()

    def call(self) -> Callable[[], object]:
        """The function to time. It uses the new inputs after each `reset`."""
        function, inputs = self.function, self.inputs
        return self._step if self._case.trains else lambda: function(*inputs)

    def observe(self, inputs: list[paddle.Tensor] | None = None) -> Values:
        """Makes one call from the case's initial state, with a fixed seed."""
        self.reset(inputs)
        # Autograd allows no write to a leaf.
        arguments = [x.clone() for x in self.inputs] if self._case.trains else self.inputs
        paddle.seed(SEED)
        with draws.like_canela(self._case.left_to_paddle) if self._is_eager else nullcontext():
            outputs = paddle.utils.flatten(self.function(*arguments))
        values = {f"output {i}": _to_value(y) for i, y in enumerate(outputs) if y is not None}
        # Only the first difference is reported, so the state comes before the gradients: their
        # rounding must not hide a wrong running statistic.
        values |= state(self._net, arguments)
        tensors = {i: y for i, y in enumerate(outputs) if isinstance(y, paddle.Tensor)}
        self.returns_view = any(
            y._is_shared_buffer_with(x) for y in tensors.values() for x in arguments
        )
        if self._case.trains:
            self._writes_inputs = any(x.inplace_version for x in arguments)
            cotangents = {
                i: paddle.to_tensor(cotangent(i, y.shape)).astype(y.dtype)
                for i, y in tensors.items()
                if y.is_floating_point() and not y.stop_gradient
            }
            _backward(outputs, cotangents)
            if inputs is None:
                self._cotangents = cotangents
            for name, x in trained(self._net, self.inputs).items():
                values[GRADIENT + name] = _to_value(_dense_gradient(x))
        return values

    def _step(self) -> object:
        self._clear_gradients()
        arguments = [x.clone() for x in self.inputs] if self._writes_inputs else self.inputs
        outputs = self.function(*arguments)
        flat = [outputs] if type(outputs) is paddle.Tensor else paddle.utils.flatten(outputs)
        _backward(flat, self._cotangents)
        return outputs

    def _clear_gradients(self) -> None:
        for x in self._leaves:
            x.clear_gradient(False)


def _backward(outputs: Sequence[Any], cotangents: dict[int, paddle.Tensor]) -> None:
    """Adds up the cotangents of a repeated output, since Paddle takes each tensor only once."""
    roots: dict[int, tuple[paddle.Tensor, paddle.Tensor]] = {}
    for i, seed in cotangents.items():
        key = id(outputs[i])
        roots[key] = outputs[i], roots[key][1] + seed if key in roots else seed
    if roots:
        paddle.autograd.backward(*map(list, zip(*roots.values(), strict=True)))


def cotangent(output: int, shape: Sequence[int]) -> NDArray[np.float32]:
    """Random multiples of 1/64, which are exact in any float dtype.

    All ones would give no gradient through a softmax or a norm.
    """
    steps = np.random.default_rng([SEED, output]).integers(-64, 65, tuple(shape), np.int8)
    return np.asarray(steps / np.float32(64), np.float32)


def weights(net: paddle.nn.Layer) -> dict[str, paddle.Tensor]:
    """Parameters and buffers, except empty buffers such as a recurrent layer's dropout state."""
    buffers = [(name, x) for name, x in net.named_buffers() if x._is_initialized()]
    return dict([*net.named_parameters(), *buffers])


def trained(net: paddle.nn.Layer, inputs: list[paddle.Tensor]) -> dict[str, paddle.Tensor]:
    return {
        name: x
        for name, x in _named(net, inputs).items()
        if x.is_floating_point() and x.is_leaf and not x.stop_gradient
    }


def state(net: paddle.nn.Layer, inputs: list[paddle.Tensor]) -> Values:
    """Copies all that a call could write to."""
    return {name: _to_value(x) for name, x in _named(net, inputs).items()}


def _named(net: paddle.nn.Layer, inputs: list[paddle.Tensor]) -> dict[str, paddle.Tensor]:
    return {
        **{f"input {i}": x for i, x in enumerate(inputs)},
        **{f"weight {name}": w for name, w in weights(net).items()},
    }


def _dense_gradient(x: paddle.Tensor) -> paddle.Tensor:
    if x.grad is None:
        return paddle.zeros_like(x)
    if not x.grad.is_selected_rows():
        return x.grad
    rows = paddle.to_tensor(x.grad.rows())
    return paddle.index_add(paddle.zeros_like(x), rows, 0, x.grad._get_tensor_from_selected_rows())


def _to_value(x: object) -> Value:
    if not isinstance(x, paddle.Tensor):
        return Value.of(x)
    dtype = str(x.dtype).removeprefix("paddle.")
    return Value(dtype, (x.astype("float32") if dtype == "bfloat16" else x).numpy())
