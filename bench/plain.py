"""Runs a case as its author would, to tell Paddle's failures from those of the harness."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle

from bench import loaders
from bench.worker import one_line


class Plain:
    """Its process has no Canela and patches nothing. It copies no layer, and cuts no input."""

    def __init__(self, threads: int) -> None:
        loaders.start_paddle(threads)

    def failure(self, file: Path, variant: str, trains: bool) -> str | None:
        """Eager Paddle's error, if `to_static` fails too. None if nothing is Paddle's fault."""
        print(f"--- {file} {variant}, in Paddle alone")
        errors = []
        for is_static in False, True:
            loaders.reset_paddle(trains)
            try:
                case = loaders.load(file, variant, trains=trains)
            except Exception as error:
                traceback.print_exc()
                return one_line(error) if _is_raised_under(error, file.parent) else None
            try:
                _call(loaders.paddle_static(case.net, case.specs) if is_static else case.net, case)
            except Exception as error:
                traceback.print_exc()
                errors.append(one_line(error))
            else:
                return None
        return errors[0]


def _call(function: Callable[..., Any], case: loaders.Case) -> None:
    if not case.trains:
        function(*case.inputs)
        return
    for x in case.inputs:
        x.stop_gradient = not x.is_floating_point()
    # Autograd allows no write to a leaf.
    outputs = paddle.utils.flatten(function(*(x.clone() for x in case.inputs)))
    losses = [
        y.astype("float64").sum()
        for y in outputs
        if isinstance(y, paddle.Tensor) and y.is_floating_point() and not y.stop_gradient
    ]
    if losses:
        paddle.add_n(losses).backward()


def _is_raised_under(error: Exception, folder: Path) -> bool:
    """Whether the case's own code was running, and not only the loader's."""
    frames = traceback.extract_tb(error.__traceback__)
    return any(Path(frame.filename).parent == folder for frame in frames)
