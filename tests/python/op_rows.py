"""The vocabulary of the op table: a row, and the inputs it is called with."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle

N = "n"
"""In a shape, the size that changes from call to call."""
USUAL_SIZES = (5, 1, 0)
NOT_EMPTY = (5, 1)
INF, NAN = float("inf"), float("nan")


@dataclass(frozen=True)
class Input:
    draw: Callable
    shape: tuple
    dtype: str
    is_static: bool = False

    def make(self, rng, n):
        shape = [n if size == N else size for size in self.shape]
        values = np.asarray(self.draw(rng, shape))
        if self.dtype == "bfloat16":
            return paddle.to_tensor(values.astype("float32")).astype(self.dtype)
        return paddle.to_tensor(values.astype(self.dtype))


def normal(*shape, dtype="float32"):
    return Input(lambda rng, sizes: 2 * rng.standard_normal(sizes), shape, dtype)


def between(low, high, *shape, dtype="float32"):
    return Input(lambda rng, sizes: rng.uniform(low, high, sizes), shape, dtype)


def ints(low, high, *shape, dtype="int64"):
    return Input(lambda rng, sizes: rng.integers(low, high, sizes), shape, dtype)


def bools(*shape):
    return ints(0, 2, *shape, dtype="bool")


def given(values, dtype="float32"):
    return Input(lambda rng, sizes: values, np.shape(values), dtype)


def static(source):
    """For a Paddle API that cannot be traced with these sizes unknown."""
    return Input(source.draw, source.shape, source.dtype, is_static=True)


@dataclass(frozen=True)
class Row:
    ops: list[str]
    function: Callable
    inputs: tuple[Input, ...]
    sizes: tuple[int, ...]
    reference: Callable
    recompiles: bool
    trains: bool
    gradient_error: str | None


def row(
    ops,
    function,
    *inputs,
    sizes=USUAL_SIZES,
    reference=None,
    recompiles=False,
    trains=True,
    gradient_error=None,
):
    """`function` must trace to all of `ops`, and give what it gives in eager Paddle.

    `reference` stands in where eager Paddle has no CPU kernel. `recompiles` allows one of `sizes`
    to cost another compilation. `trains` is False where Paddle's gradient is undefined, or is
    listed in docs/differences.md; difference quotients then take its place. `gradient_error` is
    a pattern for what Paddle's backward pass must raise.
    """
    if not any(N in source.shape for source in inputs):
        sizes = sizes[:1]
    reference = reference or function
    return Row(ops.split(), function, inputs, sizes, reference, recompiles, trains, gradient_error)


def each(ops, *inputs, **options):
    """A row that calls the public function of each op's name."""
    modules = (paddle, paddle.nn.functional)
    functions = [next(getattr(m, op) for m in modules if hasattr(m, op)) for op in ops.split()]
    return row(ops, lambda *xs: [function(*xs) for function in functions], *inputs, **options)


def all_rows():
    tables = sorted(Path(__file__).parent.glob("op_table_*.py"))
    return [row for table in tables for row in importlib.import_module(table.stem).ROWS]
