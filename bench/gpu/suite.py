"""The suite as text IR, with sizes that fill a GPU and sizes that an interpreter can check."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Size = Literal["small", "large"]
MANIFEST = "suite.json"
VERSION = 1


@dataclass(frozen=True)
class Axis:
    """One that the dynamic form of a program leaves open."""

    name: str
    small: int
    large: int


Shape = tuple[Axis | int, ...]


def _shapes() -> dict[str, list[Shape]]:
    def batch(large: int) -> Axis:
        return Axis("batch", 2, large)

    seq, long, height = Axis("seq", 5, 128), Axis("seq", 5, 1024), Axis("height", 3, 56)
    return {
        "a_layer_norm": [(batch(1024), seq, 768)] * 2,
        "b1_rms_norm": [(1, Axis("seq", 3, 32768), 4096)],
        "b2_rms_norm": [(batch(1024), seq, 768)],
        "c_softmax": [(batch(512), 12, seq, 128), (batch(512), 1, 1, 128)],
        "d_gelu": [(batch(256), seq, 3072)],
        "e_rotary": [(batch(128), long, 8, 96), *[(1, long, 1, 96)] * 2],
        "f_batch_norm": [(batch(512), 64, height, 56)] * 2,
        "g_giou": [(Axis("boxes", 8400, 1 << 25), 4)] * 2,
        "h_column_sum": [(Axis("rows", 70, 1 << 17), 768)] * 2,
        "i_transpose": [(batch(1024), seq, 12, 64), (batch(1024), 12, seq, 64)],
        "j_squeeze_excite": [(batch(2048), 240, Axis("height", 3, 14), 14)],
        "l_linear": [(Axis("rows", 2, 16384), 768)],
        "m_conv": [(Axis("batch", 1, 64), 64, height, 56)],
        "n_separable": [(Axis("batch", 1, 64), 128, height, 56)],
    }


# Of each case's arguments. A large memory-bound case moves about 1 GB, twenty times any L2 cache.
SHAPES = _shapes()
MEMORY_BOUND = [name for name in SHAPES if name < "j"]


def sized(shape: Shape, size: Size) -> list[int]:
    return [axis if isinstance(axis, int) else getattr(axis, size) for axis in shape]


def program_file(folder: Path, name: str, form: Size | Literal["dynamic", "backward"]) -> Path:
    return folder / f"{name}.{form}.canela"


def random_inputs(folder: Path, name: str, size: Size) -> tuple[list[Array], dict[str, Array]]:
    """The arguments, and the weights by Paddle's names. A program takes them in this order."""
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["version"] != VERSION:
        raise ValueError(f"{folder / MANIFEST}: expected version {VERSION}")
    rng = np.random.default_rng(0)
    arguments = [_uniform(rng, sized(shape, size), mean=0, std=1) for shape in SHAPES[name]]
    if name == "g_giou":
        for boxes in arguments:
            boxes[:, 2:] = boxes[:, :2] + np.abs(boxes[:, 2:]) + 0.1
    return arguments, {key: _uniform(rng, **w) for key, w in manifest["weights"][name].items()}


def _uniform(rng: Any, shape: list[int], mean: float, std: float) -> Array:
    values = rng.random(shape, np.float32)
    values *= std * 12**0.5
    values += mean - std * 3**0.5
    return values
