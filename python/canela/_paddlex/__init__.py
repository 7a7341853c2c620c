"""Canela as the inference engine of PaddleX, and so of PaddleOCR 3."""

import functools
import warnings
from importlib import metadata

from canela._core import Error

# PaddleX 3.5 is the first that has engines.
OLDEST, NEWEST = (3, 5), (3, 7)


@functools.cache
def register() -> None:
    tested = "Canela is tested with PaddleX and PaddleOCR {}.{} to {}.{}".format(*OLDEST, *NEWEST)
    try:
        version = metadata.version("paddlex")
    except metadata.PackageNotFoundError:
        raise Error(f"PaddleX is not installed. {tested}") from None
    release = tuple(map(int, version.split(".")[:2]))
    if release < OLDEST:
        raise Error(f"PaddleX {version} is too old. {tested}")
    if release > NEWEST:
        warnings.warn(f"PaddleX {version} may not work. {tested}", stacklevel=3)

    from canela._paddlex import engine

    engine.install()
