"""Replaces parts of Paddle for the length of a trace, and tells who is calling them."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle

_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (paddle.__file__, np.__file__, __file__))
ABSENT = object()


def is_users_code(code: types.CodeType) -> bool:
    return not code.co_filename.startswith(_LIBRARIES)


@contextlib.contextmanager
def patched(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner).get(name, ABSENT)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if original is ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
