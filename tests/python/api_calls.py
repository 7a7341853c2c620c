"""Finds a valid call of each public function and layer of Paddle's, by its parameters' names."""

import functools
import inspect
import itertools

import numpy as np
import paddle
import paddle.nn.functional as F
from op_rows import Input, N, between, bools, given, ints

# A function's data takes the first of these shapes and dtypes that eager Paddle accepts.
SHAPES = [(N, 4), (N, 4, 4), (N, 4, 6, 6), (N, 4, 4, 4, 4), (N,), (4, 4)]
DATA = [functools.partial(between, 0.1, 0.9), functools.partial(ints, 1, 4), bools]
DATA_NAMES = """a anchor arr b batch1 batch2 end grid input input1 input2 input_tensor inputs key
label logit logits mat1 mat2 negative other positive query sorted_sequence src target tensor tensor1
tensor2 test_x tgt updates value values variance vec vec2 weight x x1 x2 y memory obj data"""
LISTS = """add_n atleast_1d atleast_2d atleast_3d block_diag broadcast_tensors cartesian_prod cat
column_stack concat concatenate dstack hstack meshgrid row_stack stack vstack"""

# What other parameters are given. Several choices are tried in order.
PLAIN = {
    "num_groups axis dim dim0 axis1 source start_axis k p n diagonal pad_width": [1, 0],
    "dim1 axis2 destination start offset": [0, 1],
    "shifts num_or_sections num_or_indices chunks repeats groups kernel_size kernel_sizes"
    " output_size upscale_factor downscale_factor size step stop steps num_rows num length seg_num"
    " num_heads nhead scale_factor": [2, 1],
    "in_channels out_channels in_features out_features in1_features in2_features num_features"
    " num_channels normalized_shape input_size hidden_size embed_dim d_model dim_feedforward"
    " num_embeddings embedding_dim num_classes row col": [4],
    "fill_value threshold max_norm q alpha value probs": [0.5],
    "norm_type": [2.0],
    "shape repeat_times": [[-1, 2], [2, 2], [2, -1, 4]],
    "perm dims": [[1, 0]],
    "axes": [[1]],
    "starts strides": [[1]],
    "ends": [[3]],
    "pad padding": [[1, 1], [1, 1, 1, 1], [1] * 6],
    "dtype shape_or_dtype": ["float64", [-1]],
    "index indices": [given([0, 1], "int64"), ints(0, 2, N, 4), ints(0, 2, N, 1)],
    "mask condition": [bools(N, 4)],
    "label": [ints(0, 4, N), ints(0, 4, N, 1)],
    "weight": [
        between(0, 1, *shape) for shape in [(4,), (4, 4), *[(4, 4, *[2] * n) for n in (1, 2, 3)]]
    ],
    "running_mean running_var vec": [between(0.1, 1, 4)],
}
CHOICES = {name: choices for names, choices in PLAIN.items() for name in names.split()}

ROWS, LINES, IMAGES = (between(0.1, 0.9, *shape) for shape in SHAPES[:3])
PAIR, FOUR = given([0, 1], "int64"), between(0.1, 0.9, 4)
# Where the names do not tell enough.
SPELLED = {
    "affine_grid": (between(-1, 1, 2, 2, 3), [2, 1, 3, 4]),
    "bilinear": (ROWS, ROWS, between(0, 1, 2, 4, 4)),
    "diagonal_scatter": (LINES, ROWS, 0, 1, 2),
    "einsum": ("ij,kj->ik", ROWS, ROWS),
    "fold": (LINES, [3, 3], 2),
    "grid_sample": (IMAGES, between(-1, 1, N, 2, 3, 2)),
    "hsigmoid_loss": (ROWS, ints(0, 4, N, 1), 4, between(0, 1, 3, 4)),
    "increment": (given([1.5]),),
    "index_add": (ROWS, PAIR, 1, between(0, 1, N, 2)),
    "index_fill": (ROWS, PAIR, 1, 2.5),
    "interpolate": (IMAGES, [5, 9], None, "bilinear"),
    "log_loss": (between(0.1, 0.9, N, 1), between(0, 1, N, 1)),
    "lp_pool1d": (LINES, 2.0, 2),
    "lp_pool2d": (IMAGES, 2.0, 2),
    "npair_loss": (ROWS, ROWS, between(0, 1, N)),
    "pow": (ROWS, 1.5),
    "randint": (0, 9, [5]),
    "scatter": (ROWS, PAIR, between(0, 1, 2, 4)),
    "scatter_nd": (ints(0, 3, N, 1), ROWS, [3, 4]),
    "scatter_reduce": (ROWS, 1, ints(0, 4, N, 4), ROWS, "sum"),
    "select_scatter": (ROWS, FOUR, 0, -1),
    "shard_index": (ints(0, 8, N, 1), 8, 2, 0),
    "slice_scatter": (ROWS, between(0, 1, N, 2), [1], [0], [4], [2]),
    "upsample": (IMAGES, None, 2),
    "where": (bools(N, 4), ROWS, ROWS),
}

# These set modes, do I/O, give undefined values or are not about tensors.
LEFT_OUT = [
    "batch",
    "save",
    "load",
    "seed",
    "manual_seed",
    "summary",
    "flops",
    "grad",
    "set_",
    "resize_",
    "from_dlpack",
    "to_dlpack",
    "empty",
    "empty_like",
    "create_parameter",
    "check_shape",
    "finfo",
    "Layer",
    "Module",
    "Sequential",
    "LayerList",
    "LayerDict",
    "ModuleList",
    "ModuleDict",
    "ParameterList",
    "ParameterDict",
    "Parameter",
]


def _names():
    for module in paddle, F, paddle.nn:
        for name in sorted(set(module.__all__)):
            item = getattr(module, name)
            is_layer = inspect.isclass(item) and issubclass(item, paddle.nn.Layer)
            is_mode = name.startswith(("set_", "get_", "enable_", "disable_", "is_compiled"))
            if (is_layer or inspect.isfunction(item)) and name not in LEFT_OUT and not is_mode:
                yield f"{module.__name__}.{name}", item


PUBLIC = dict(_names())


def _required(function):
    parameters = list(inspect.signature(function).parameters.values())
    if parameters[:1] and parameters[0].kind == parameters[0].VAR_POSITIONAL:
        return ["x"]
    is_plain = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [p.name for p in parameters if p.default is p.empty and p.kind in is_plain]


def _choices(names, data):
    """Each way to give them arguments, in which an Input stands for a tensor."""
    options = [[data] * (name in DATA_NAMES.split()) + CHOICES.get(name, []) for name in names]
    return itertools.product(*options)


def _callables(item):
    if inspect.isfunction(item):
        yield item, _required(item)
        return
    for options in _choices(_required(item), None):
        try:
            layer = item(*options)
        except Exception:
            continue
        layer.eval()
        yield layer, _required(layer.forward)


def _calls(name):
    if arguments := SPELLED.get(name.rpartition(".")[2].removesuffix("_")):
        yield _bound(PUBLIC[name], arguments)
    for function, names in _callables(PUBLIC[name]):
        for draw, shape in itertools.product(DATA, SHAPES):
            # The tangent in this one is too steep for two float32 results to agree.
            data = draw(*shape, dtype="float64") if name == "paddle.cauchy_" else draw(*shape)
            if name.rpartition(".")[2] in LISTS.split():
                yield (lambda *xs, function=function: function(list(xs))), [data, data]
            yield from (_bound(function, arguments) for arguments in _choices(names, data))
            # Those that are written in C++ show no parameters.
            if names == ["x"]:
                yield from (_bound(function, (data, more)) for more in (data, 1))


def _bound(function, arguments):
    def call(*tensors):
        remaining = iter(tensors)
        return function(*(next(remaining) if isinstance(x, Input) else x for x in arguments))

    return call, [x for x in arguments if isinstance(x, Input)]


def tensors(inputs, n):
    rng = np.random.default_rng(n)
    return [source.make(rng, n) for source in inputs]


def valid_call(name, sizes):
    """A function of tensors and its Inputs, or None if no call is found."""
    for function, inputs in _calls(name):
        try:
            for n in sizes:
                function(*tensors(inputs, n))
        except Exception:
            continue
        return function, inputs
    return None
