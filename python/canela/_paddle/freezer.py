"""The snapshots that `freeze=True` compiles in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import paddle
from paddle.nn import Layer

from canela._core import copy_to_disk, device_of
from canela._paddle import internals

# Most large weights are read only to be packed, so their snapshots wait on disk, if there are
# enough of them to be worth a file.
LARGE_BYTES = 16 << 10
LEAST_FILE_BYTES = 1 << 20

Held = tuple[object, str, paddle.Tensor]
"""An owner, a name within it, and the weight that is there now."""


class Freezer:
    """A weight belongs to its place in a layer, so replacing it does not change its snapshot."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        self._snapshots: dict[tuple[int, str], tuple[object, paddle.Tensor]] = {}
        self._take(list(_places(layers)))

    def snapshots(
        self, weights: Iterable[paddle.Tensor], layers: Iterable[Layer]
    ) -> list[paddle.Tensor]:
        places = {id(place[2]): place for place in _places(layers)}
        return self._take([places.get(id(weight), (weight, "", weight)) for weight in weights])

    def _take(self, places: list[Held]) -> list[paddle.Tensor]:
        new = [place for place in places if (id(place[0]), place[1]) not in self._snapshots]
        copies = _copies([weight.detach().contiguous() for _, _, weight in new])
        for (owner, name, _), copy in zip(new, copies, strict=True):
            self._snapshots[id(owner), name] = owner, copy
        return [self._snapshots[id(owner), name][1] for owner, name, _ in places]


def _places(layers: Iterable[Layer]) -> Iterator[Held]:
    for layer in layers:
        for name, weight in internals.weights_of(layer):
            if isinstance(weight, paddle.Tensor) and internals.has_memory(weight):
                yield layer, name, weight


def _copies(weights: list[paddle.Tensor]) -> list[paddle.Tensor]:
    large = [
        weight for weight in weights if device_of(weight) == "cpu" and _bytes(weight) >= LARGE_BYTES
    ]
    copies = copy_to_disk(large) if sum(map(_bytes, large)) >= LEAST_FILE_BYTES else None
    on_disk = dict(zip(map(id, large), copies or (), strict=False))
    return [on_disk[id(weight)] if id(weight) in on_disk else weight.clone() for weight in weights]


def _bytes(weight: paddle.Tensor) -> int:
    return int(weight.size * weight.element_size())
