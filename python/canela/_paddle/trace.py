"""Turns a Python function into a Program, with Paddle's tracer."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import paddle

from canela._core import device_of
from canela._paddle import internals, mending, nested, reader, signals
from canela._paddle.arguments import UNREADABLE, Arguments, Sizes, dtype_name
from canela._paddle.gradient_marks import gradient_marks
from canela._paddle.program import Program
from canela._paddle.refusal import Refusal
from canela._paddle.watch import Watch


@dataclass(frozen=True)
class Traced:
    program: Program
    """Its inputs are the tensor arguments, then the weights."""
    weights: list[paddle.Tensor]
    recipe: Any


class _Run(NamedTuple):
    inputs: list[Any]
    weights: list[paddle.Tensor]
    weight_values: list[Any]
    result: Any
    switches: list[int]


class _NeedsRewriting(Refusal):
    """Paddle's rewriting of the source may help."""


def trace(
    function: Callable[..., Any], arguments: Arguments, sizes: list[Sizes], watch: Watch
) -> Traced:
    """Traces with the given sizes for the tensor arguments. Raises Refusal if it cannot.

    Rewriting the source takes ten times as long as tracing, so it is done only for a function that
    needs it to handle an unknown size or to branch on a tensor.
    """
    try:
        return trace_as_written(function, arguments, sizes, watch)
    except _NeedsRewriting as refusal:
        try:
            rewritten = converted(function)
        except Exception as error:  # Paddle's rewriter does not know all of Python.
            if signals.is_from_a_handler(error):
                raise
            raise refusal from None
    watch.saw_placeholder = False
    return trace_as_written(rewritten, arguments, sizes, watch)


def trace_as_written(
    function: Callable[..., Any], arguments: Arguments, sizes: list[Sizes], watch: Watch
) -> Traced:
    source = paddle.static.Program()
    try:
        run = _run(function, arguments, sizes, watch, source)
    except Refusal:
        raise
    except Exception as error:  # If the fault is the user's, Paddle's eager run reports it better.
        if signals.is_from_a_handler(error):
            raise
        summary = next(iter(str(error).strip().splitlines()), "")
        raise _NeedsRewriting(
            f"Paddle cannot trace it: {type(error).__name__}: {summary}"
        ) from None
    finally:
        internals.forget_program(source)
    traced = _read(source, arguments.names, run)
    if watch.saw_placeholder:
        raise _NeedsRewriting("it reads a size that only a call tells", traced.program.op_names())
    if watch.changed:
        raise Refusal(f"it sets the attribute '{watch.changed}'", traced.program.op_names())
    return traced


def _read(source: Any, names: list[str], run: _Run) -> Traced:
    inputs, weights, weight_values, result, switches = run
    outputs: list[Any] = []

    def output_index(value: Any) -> int:
        outputs.append(value)
        return len(outputs) - 1

    nested.leaves(result)  # Refuses nesting that is too deep to recurse into.
    recipe = nested.recipe_of(result, output_index)
    names = names + [weight.name for weight in weights]
    read = reader.read(source, inputs + weight_values, names, outputs, switches)

    # An unused weight must not make a call need gradients. They are ordered by first use, because
    # Paddle orders them by name, and a name changes when a weight is replaced.
    used = dict.fromkeys([*(tensor for op in read.ops for tensor in op.reads), *read.outputs])
    weight_of = dict(zip(read.inputs[len(inputs) :], weights, strict=True))
    read.inputs[len(inputs) :] = [tensor for tensor in used if tensor in weight_of]
    weights = [_readable(weight_of[tensor]) for tensor in read.inputs[len(inputs) :]]
    for weight in weights:
        if not device_of(weight):
            raise Refusal(f"'{weight.name}' {UNREADABLE}", read.op_names())
    return Traced(read, weights, recipe)


def _readable(weight: paddle.Tensor) -> paddle.Tensor:
    """A recurrent layer's dropout state is scratch space, which starts with no memory."""
    is_scratch = weight.name.endswith(internals.SCRATCH_SUFFIX)
    return paddle.zeros(weight.shape, weight.dtype) if is_scratch else weight


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rewritten by Paddle to handle unknown sizes and control flow, if it has source code."""
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        return internals.convert_call(function)
    try:
        return internals.convert_to_static(function)
    except OSError:
        return function


@mending.static_mode_in_this_thread()
def _run(
    function: Callable[..., Any],
    arguments: Arguments,
    sizes: list[Sizes],
    watch: Watch,
    source: Any,
) -> _Run:
    source.random_seed = paddle.static.default_main_program().random_seed
    with (
        paddle.static.program_guard(source, paddle.static.Program()),
        internals.graph_tracing_guard(source) as context,
    ):
        inputs = [
            paddle.static.data(f"input{i}", list(shape), dtype_name(tensor.dtype))
            for i, (tensor, shape) in enumerate(zip(arguments.tensors, sizes, strict=True))
        ]
        for value, wants in zip(inputs, arguments.wanted, strict=False):
            value.stop_gradient = not wants
        # The function gets handles of its own, since it may make them stand for other values.
        pending = (value.get_defining_op().result(0) for value in inputs)
        args, kwargs = nested.map_leaves(
            lambda leaf: next(pending) if isinstance(leaf, paddle.Tensor) else leaf,
            (arguments.args, arguments.kwargs),
        )
        with watch.active(), mending.like_eager(), gradient_marks() as switches:
            result = function(*args, **kwargs)
        result = nested.map_leaves(internals.into_value, result)
    weights, weight_values = context.get_params_with_values()
    return _Run(inputs, weights, weight_values, result, switches)
