"""Arguments and results that are nested in tuples, lists, dicts and slices."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any

# Bounds the recursion, which also stops at a container that holds itself.
MAX_NESTING = 30


def children(node: Any) -> list[tuple[Any, Any]] | None:
    """Returns each key or index with its item, or None if the node is not a container."""
    if isinstance(node, dict):
        return list(node.items())
    if isinstance(node, slice):
        return list(enumerate((node.start, node.stop, node.step)))
    return list(enumerate(node)) if isinstance(node, tuple | list) else None


def walk(node: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yields the node and everything in it, each with its path, parents first."""
    yield path, node
    for key, child in children(node) or () if len(path) < MAX_NESTING else ():
        yield from walk(child, (*path, key))


def maker(node: Any) -> Callable[[list[Any]], Any] | None:
    """Returns a function that rebuilds the container from items, or None if it may hold more."""
    kind = type(node)
    if kind in (dict, collections.OrderedDict):
        return functools.partial(_mapping, kind, list(node))
    if kind is slice:
        return lambda items: slice(*items)
    if kind in (tuple, list):
        return kind
    return getattr(kind, "_make", None) if kind.__bases__ == (tuple,) else None


def _mapping(kind: type, keys: list[Any], items: list[Any]) -> Any:
    return kind(zip(keys, items, strict=True))


def replaced(node: Any, kind: Any, function: Callable[[Any], Any]) -> Any:
    """Maps `function` over each `kind` in the node, in order. Container subclasses turn plain."""
    if isinstance(node, kind):
        return function(node)
    if isinstance(node, slice):
        return slice(*replaced((node.start, node.stop, node.step), kind, function))
    if isinstance(node, dict):
        return {key: replaced(item, kind, function) for key, item in node.items()}
    if isinstance(node, tuple | list):
        items = [replaced(item, kind, function) for item in node]
        return items if isinstance(node, list) else tuple(items)
    return node
