"""Arguments and results that are nested in tuples, lists and dicts."""

from __future__ import annotations

import copy
import enum
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import paddle

from canela._paddle.refusal import Refusal

# Bounds the recursion, which also stops at a container that holds itself.
MAX_NESTING = 30
IMMUTABLE = (
    *(type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype),
    *(enum.Enum, type, types.FunctionType, paddle.dtype),
)


def children(node: Any) -> list[tuple[Any, Any]] | None:
    """Each key or index with its item, or None for a leaf."""
    if isinstance(node, dict):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, tuple | list) else None


def maker(node: Any) -> Callable[[list[Any]], Any]:
    """A function that builds a container like this one from other items."""
    if isinstance(node, dict):
        empty = copy.copy(node)
        empty.clear()
        return functools.partial(_fill, empty, list(node))
    return getattr(type(node), "_make", type(node))


def _fill(empty: dict[Any, Any], keys: Iterable[Any], items: list[Any]) -> dict[Any, Any]:
    result = copy.copy(empty)
    for key, item in zip(keys, items, strict=True):
        result[key] = item
    return result


def walk(node: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Every container and leaf with its path, parents first."""
    if len(path) > MAX_NESTING:
        raise Refusal(f"its arguments or results are nested more than {MAX_NESTING} deep")
    yield path, node
    for key, child in children(node) or ():
        yield from walk(child, (*path, key))


def leaves(node: Any) -> list[Any]:
    return [item for _, item in walk(node) if not isinstance(item, tuple | list | dict)]


def map_leaves(function: Callable[[Any], Any], node: Any) -> Any:
    items = children(node)
    if items is None:
        return function(node)
    return maker(node)([map_leaves(function, child) for _, child in items])


def recipe_of(result: Any, output_index: Callable[[Any], int]) -> Any:
    """How `_core.assemble` rebuilds a traced result.

    A recipe is an output's index, `(constant,)` or `(maker, recipes)`.
    """
    if isinstance(result, paddle.pir.Value):
        return output_index(result)
    if (items := children(result)) is not None:
        return maker(result), tuple(recipe_of(child, output_index) for _, child in items)
    if not isinstance(result, IMMUTABLE):
        raise Refusal(f"it returns a {type(result).__name__}")
    return (result,)
