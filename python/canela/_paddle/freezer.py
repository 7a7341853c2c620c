"""The snapshots that `freeze=True` compiles in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import paddle
from paddle.nn import Layer


class Freezer:
    """A weight belongs to its place in a layer, so replacing it does not change its snapshot."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        self._snapshots: dict[tuple[int, str], tuple[object, paddle.Tensor]] = {}
        for layer, name, weight in _weights(layers):
            self._take(layer, name, weight)

    def snapshots(
        self, weights: Iterable[paddle.Tensor], layers: Iterable[Layer]
    ) -> list[paddle.Tensor]:
        places = {id(weight): (layer, name) for layer, name, weight in _weights(layers)}
        return [self._take(*places.get(id(weight), (weight, "")), weight) for weight in weights]

    def _take(self, owner: object, name: str, weight: paddle.Tensor) -> paddle.Tensor:
        key = id(owner), name
        if key not in self._snapshots:
            self._snapshots[key] = owner, weight.detach().contiguous().clone()
        return self._snapshots[key][1]


def _weights(layers: Iterable[Layer]) -> Iterator[tuple[Layer, str, paddle.Tensor]]:
    for layer in layers:
        for name, weight in (*layer._parameters.items(), *layer._buffers.items()):
            if isinstance(weight, paddle.Tensor) and weight._is_initialized():
                yield layer, name, weight
