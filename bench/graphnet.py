"""Makes the data that a class of a GraphNet `*_meta.py` file describes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# GraphNet draws floats with this fraction of the recorded deviation.
DEVIATION_SCALE = 0.2


def sample(meta: Any, rng: np.random.Generator) -> NDArray[Any]:
    """Returns values of the right kind and shape; the caller casts them to `meta.dtype`."""
    shape = [1 if size is None else size for size in meta.shape]
    if getattr(meta, "data", None) is not None:
        return np.reshape(meta.data, shape)
    if meta.dtype == "bool":
        return rng.integers(0, 1, shape, endpoint=True)
    low, high = getattr(meta, "min_val", 0), getattr(meta, "max_val", 2)
    if "int" in meta.dtype:
        return rng.integers(low, high, shape, endpoint=True)
    mean, deviation = getattr(meta, "mean", None), getattr(meta, "std", None)
    if mean is None or deviation is None:
        return rng.uniform(low, high, shape)
    return np.asarray(np.clip(rng.normal(mean, DEVIATION_SCALE * deviation, shape), low, high))
