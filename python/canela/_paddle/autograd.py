"""Joins a recorded call of a piece to Paddle's autograd graph.

A PyLayer cannot do it. In Paddle 3.3 a second backward pass through one crashes, and `paddle.grad`
for some of its inputs raises. So the graph is made of Paddle's own ops on a token of one element,
and hooks exchange the token's gradients for the real ones:

    input -> view -(hook)-+                 +-(hook)-> view -> output
                          +- join -(hook) --+
    input -> view -(hook)-+                 +-(hook)-> view -> output

The views keep these hooks apart from the user's, and from other uses of an input. The join saves
the tape's key, so the tape lasts as long as Paddle would keep an op's saved tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from canela._core import Error, Tape
from canela._paddle.internals import (
    add_gradient_hook,
    after_backward,
    eager_ops,
    lend_elements,
    version_of,
)
from canela._paddle.signals import hook

_view = eager_ops.transpose
_IDENTITIES = [list(range(rank)) for rank in range(10)]  # Paddle has up to nine axes.
_tokens: dict[int | None, Tensor] = {}


def join(
    tape: Tape,
    inputs: Sequence[Tensor],
    names: Sequence[str],
    differentiated: Sequence[int],
    outputs: list[Tensor],
) -> None:
    """Replaces the differentiable outputs by tensors whose gradients reach the inputs."""
    carrying = tape.differentiable_outputs
    if not carrying:
        return
    first = outputs[carrying[0]]
    token = _token(first)
    backward = _Backward(tape, len(outputs), token)

    links = [token]
    for i, position in enumerate(differentiated):
        tensor = inputs[position]
        if tensor.stop_gradient:
            continue
        shape = tensor.shape
        if 0 in shape:
            # Paddle ignores an empty gradient from a hook, and a sum's is the right one.
            links.append(tensor.sum().astype(token.dtype).reshape(token.shape))
            continue
        links.append(link := _view(tensor, _IDENTITIES[len(shape)]))
        leaf = tensor if tensor.is_leaf else None
        add_gradient_hook(link, hook(backward.give, i, shape, tensor.dtype, leaf))
        lend_elements(token, link)
    if len(links) == 1:
        return
    joined = eager_ops.multiplex(links, tape.key())
    for i in tape.saved_inputs:
        backward.saved.append((inputs[i].detach(), version_of(inputs[i]), names[i]))
    for i in tape.saved_outputs:
        backward.saved.append((outputs[i], version_of(outputs[i]), "a result"))

    is_alone = len(carrying) == 1 and first.dtype == paddle.float32
    add_gradient_hook(joined, hook(backward.run, carrying[0] if is_alone else None))
    for i in carrying:
        output, link = outputs[i], joined
        if not is_alone:
            dtype = output.dtype
            link = _view(link, [0, 1]) if dtype == paddle.float32 else eager_ops.cast(link, dtype)
            add_gradient_hook(link, hook(backward.take, i, link.detach()))
        lend_elements(output, link)
        outputs[i] = _view(link, _IDENTITIES[len(output.shape)])


class _Backward:
    """The hooks of one call. It must hold no tensor whose history includes them."""

    def __init__(self, tape: Tape, outputs: int, token: Tensor) -> None:
        self.saved: list[tuple[Tensor, int, str]] = []
        """What the tape reads of the call's tensors, each with its version and its name."""
        self._tape: Tape | None = tape
        self._token = token
        self._cotangents: list[Tensor | None] = [None] * outputs
        self._gradients: list[Tensor | None] = []
        self._paddle_had_key = False

    def take(self, output: int, stand_in: Tensor, cotangent: Tensor) -> Tensor:
        self._cotangents[output] = cotangent
        return stand_in

    def run(self, only_output: int | None, cotangent: Tensor) -> Tensor:
        """With only one output, the join stands in for it."""
        cotangents, self._cotangents = self._cotangents, [None] * len(self._cotangents)
        if only_output is not None:
            cotangents[only_output] = cotangent
        if self._tape is None:
            raise Error("a second backward pass needs retain_graph=True in the first")
        for tensor, version, name in self.saved:
            if version_of(tensor) != version:
                raise Error(
                    f"the backward pass reads {name} of a compiled function, which has been "
                    "modified by an inplace operation since the call; modify a clone instead"
                )
        # Under `saved_tensors_hooks` it never has.
        self._paddle_had_key = self._tape.has_key()
        self._gradients = self._tape.backward(cotangents)
        return self._token

    def give(self, input_: int, shape: Any, dtype: Any, leaf: Tensor | None, _: Tensor) -> Tensor:
        if self._paddle_had_key and self._tape is not None and not self._tape.has_key():
            self._tape, self.saved = None, []
        gradient, self._gradients[input_] = self._gradients[input_], None
        if gradient is not None:
            return gradient
        if leaf is not None and leaf.grad is None:
            after_backward(hook(_forget_zeros, leaf))
        return eager_ops.full(shape, 0, dtype, self._token.place)


def _forget_zeros(leaf: Tensor) -> None:
    """A hook has to give a gradient, but an optimizer must skip a weight that none reached."""
    if leaf.grad is not None and not (leaf.grad != 0).any():
        leaf.clear_gradient(False)


def _token(near: Tensor) -> Tensor:
    place = near.place
    gpu = place.gpu_device_id() if place.is_gpu_place() else None
    if gpu not in _tokens:
        _tokens[gpu] = eager_ops.full([1, 1], 0, paddle.float32, place)
    return _tokens[gpu]
