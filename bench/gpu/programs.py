"""A program in a pack: its text IR or saved model, and a description of its inputs.

Large inputs are kept as statistics, from which like ones are drawn.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

PACK = Path(__file__).resolve().parents[2]
CHECKED, TIMED = "checked", "timed"
"""The folders of a pack that hold programs."""
MOST_KEPT_ELEMENTS = 4096


@dataclass(frozen=True)
class Input:
    dtype: str
    shape: list[int]
    values: list[Any] | None = None
    mean: float = 0
    std: float = 1
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def like(cls, array: NDArray[Any]) -> Self:
        if array.size > MOST_KEPT_ELEMENTS:
            return cls.distributed_like(array)
        return cls(array.dtype.name, list(array.shape), array.ravel().tolist())

    @classmethod
    def distributed_like(cls, array: NDArray[Any]) -> Self:
        finite = array[np.isfinite(array)].astype(np.float64)
        statistics = finite.mean(), finite.std(), finite.min(), finite.max()
        return cls(array.dtype.name, list(array.shape), None, *map(float, statistics))

    def draw(self, rng: np.random.Generator) -> NDArray[Any]:
        if self.values is not None:
            return np.array(self.values, self.dtype).reshape(self.shape)
        drawn = rng.normal(self.mean, self.std, self.shape).clip(self.low, self.high)
        return (drawn if "float" in self.dtype else drawn.round()).astype(self.dtype)


def write(stem: Path, text: str, inputs: Mapping[str, Input]) -> None:
    write_inputs(stem, inputs)
    stem.with_name(f"{stem.name}.canela").write_text(text, encoding="utf-8")


def write_inputs(stem: Path, inputs: Mapping[str, Input]) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    described = json.dumps({name: asdict(each) for name, each in inputs.items()})
    stem.with_name(f"{stem.name}.json").write_text(described, encoding="utf-8")


def read(stem: Path) -> tuple[Path, dict[str, Input]]:
    """What `canela.load` takes, and the inputs in their order."""
    described = json.loads(stem.with_name(f"{stem.name}.json").read_bytes())
    program = stem if stem.is_dir() else stem.with_name(f"{stem.name}.canela")
    return program, {name: Input(**each) for name, each in described.items()}


def stems_in(folder: Path) -> list[Path]:
    return sorted(file.with_suffix("") for file in folder.glob("*.json"))
