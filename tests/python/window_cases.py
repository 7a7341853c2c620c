"""Draws random matrix products, convolutions, poolings and resamplings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F

FLOATS = ("float32", "float32", "float64")
NUMBERS = (*FLOATS, "bfloat16", "int32", "int64")


@dataclass(frozen=True, eq=False)
class Free:
    """A size that each call draws anew."""

    low: int
    high: int


@dataclass(frozen=True)
class Case:
    function: Callable
    shapes: list[list[int | Free]]
    dtypes: tuple[str, ...] = FLOATS
    reference: Callable | None = None


def some(rng, count, *choices):
    return [rng.choice(choices) for _ in range(count)]


def matmul(rng):
    rows, inner, columns = (rng.choice([Free(0, 9), Free(1, 40), 1, 17, 33]) for _ in range(3))
    batch = some(rng, 2, Free(1, 3), 2, 1)
    options, shapes = {}, []
    for name, matrix in ("transpose_x", [rows, inner]), ("transpose_y", [inner, columns]):
        options[name] = rng.random() < 0.5
        leading = [rng.choice([size, size, 1]) for size in batch[rng.randint(0, 2) :]]
        is_vector = rng.random() < 0.2
        shapes.append([inner] if is_vector else leading + matrix[:: -1 if options[name] else 1])
    return Case(partial(paddle.matmul, **options), shapes, NUMBERS)


def einsum(rng):
    sizes = {label: rng.choice([Free(1, 6), 3, 17]) for label in "abcde"}
    batch = some(rng, rng.randint(0, 2), Free(1, 3), 2)
    terms, shapes = [], []
    for _ in range(rng.randint(1, 3)):
        labels = some(rng, rng.randint(1, 3), *sizes)
        terms.append(("..." if batch else "") + "".join(labels))
        leading = [rng.choice([size, size, 1]) for size in batch]
        shapes.append(leading + [sizes[label] for label in labels])
    used = sorted(set("".join(terms)) - {"."})
    result = ("..." if batch else "") + "".join(rng.sample(used, rng.randint(0, len(used))))
    equation = ",".join(terms) + rng.choice(["->" + result] * 3 + [""])

    # Eager Paddle fails on some repeated labels.
    def reference(*inputs):
        return paddle.to_tensor(np.asarray(np.einsum(equation, *(x.numpy() for x in inputs))))

    return Case(partial(paddle.einsum, equation), shapes, reference=reference)


def image(rng, channels, lengths):
    """A shape with channels first or last, and its `data_format`."""
    names = ("L", "HW", "DHW")[len(lengths) - 1]
    batch = rng.choice([1, Free(1, 2), Free(0, 2)])
    if rng.random() < 0.6:
        return [batch, channels, *lengths], f"NC{names}"
    return [batch, *lengths, channels], f"N{names}C"


def padding(rng, rank, most):
    numbers = some(rng, rank * rng.randint(1, 2), *range(most + 1))
    return rng.choice([numbers, numbers, numbers, 0, "SAME", "VALID"])


def convolution_options(rng, rank):
    return {
        "stride": some(rng, rank, 1, 1, 2, 2, 3, 4),
        "dilation": some(rng, rank, 1, 1, 1, 2, 3),
        "padding": padding(rng, rank, 2),
    }


def channels(rng):
    """Groups, and the inputs and outputs of each."""
    dense = 1, rng.choice([1, 3, 16, 19]), rng.choice([1, 5, 16, 35])
    grouped = rng.randint(2, 3), rng.choice([2, 16]), rng.choice([1, 3, 16])
    depthwise = rng.choice([2, 8, 19]), 1, rng.choice([1, 1, 2])
    return rng.choice([dense, dense, grouped, depthwise])


def convolution(rng):
    rank = rng.choice([1, 2, 2, 2, 3])
    groups, inputs, outputs = channels(rng)
    kernel = rng.choice([[1] * rank, [3] * rank, *[some(rng, rank, 1, 2, 3, 4)] * 2])
    options = convolution_options(rng, rank)
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, options["dilation"], strict=True)]
    shape, layout = image(rng, groups * inputs, [Free(span, span + 18 // rank) for span in spans])
    function = partial(getattr(F, f"conv{rank}d"), groups=groups, data_format=layout, **options)
    return Case(function, [shape, [groups * outputs, inputs, *kernel]])


def transposed_convolution(rng):
    rank = rng.choice([1, 2, 2, 2, 3])
    groups, inputs, outputs = channels(rng)
    options = convolution_options(rng, rank)
    if rank == 3:
        options["stride"] = some(rng, rank, 1, 2)
    if rank > 1:
        options["output_padding"] = [rng.randrange(stride) for stride in options["stride"]]
    shape, layout = image(rng, groups * inputs, [Free(5, 8) for _ in range(rank)])
    function = getattr(F, f"conv{rank}d_transpose")
    function = partial(function, groups=groups, data_format=layout, **options)
    return Case(function, [shape, [groups * inputs, outputs, *some(rng, rank, 1, 2, 3, 4)]])


def pooling(rng):
    rank = rng.choice([1, 2, 2, 2, 3])
    kind = rng.choice(["max", "avg"])
    kernel = some(rng, rank, 1, 2, 3, 3, 5)
    options = {"kernel_size": kernel, "stride": some(rng, rank, 1, 2, 2, 3)}
    options["padding"] = padding(rng, rank, min(kernel) // 2)
    options["ceil_mode"] = options["padding"] != "VALID" and rng.random() < 0.4
    lengths = [Free(size, size + 24 // rank) for size in kernel]
    shape, layout = image(rng, rng.choice([1, 3, 19]), lengths)
    if rank > 1:
        options["data_format"] = layout
    else:
        shape = [Free(0, 2), 3, *lengths]
    if kind == "avg":
        options["exclusive"] = rng.random() < 0.5
    elif layout.startswith("NC") and rng.random() < 0.4:
        options |= {"return_mask": True, "padding": [size // 2 for size in kernel]}
    return Case(partial(getattr(F, f"{kind}_pool{rank}d"), **options), [shape])


def adaptive_pooling(rng):
    rank = rng.choice([1, 2, 2, 3])
    kind = rng.choice(["max", "avg"])
    lengths = [rng.choice([Free(1, 30 // rank), 6, 12]) for _ in range(rank)]
    sizes = rng.choice([[1] * rank, some(rng, rank, 1, 2, 3, 6), some(rng, rank, 2, 4, 5, 7)])
    options = {"output_size": sizes if rank > 1 else sizes[0]}
    shape = [Free(0, 2), 3, *lengths]
    if kind == "max":
        options["return_mask"] = rng.random() < 0.5
    elif rank > 1:
        shape, options["data_format"] = image(rng, rng.choice([3, 19]), lengths)
    return Case(partial(getattr(F, f"adaptive_{kind}_pool{rank}d"), **options), [shape])


def resampling(rng):
    modes = ["linear"], ["nearest", "bilinear", "bicubic"], ["nearest", "trilinear"]
    rank = rng.choice([1, 2, 2, 2, 3])
    options = {"mode": rng.choice(modes[rank - 1]), "align_mode": rng.randint(0, 1)}
    options["align_corners"] = options["mode"] != "nearest" and rng.random() < 0.4
    if rng.random() < 0.5:
        options["size"] = some(rng, rank, 1, *range(1, 60 // rank))
    else:
        scales = 0.29, 0.5, 0.7, 1, 1.05, 1.5, 2, 3, 2**0.5
        options["scale_factor"] = rng.choice([some(rng, rank, *scales), rng.choice(scales)])
    shape, layout = image(rng, 3, [Free(4, 50 // rank) for _ in range(rank)])
    function = partial(F.interpolate, data_format=layout.replace("L", "W"), **options)
    return Case(function, [shape])


def unfolding(rng):
    options = {
        "kernel_sizes": some(rng, 2, 1, 2, 3),
        "strides": some(rng, 2, 1, 2, 3),
        "paddings": some(rng, 4, 0, 1, 2),
        "dilations": some(rng, 2, 1, 2),
    }
    return Case(partial(F.unfold, **options), [[Free(1, 2), 3, Free(5, 9), Free(5, 19)]])
