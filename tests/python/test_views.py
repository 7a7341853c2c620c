"""A result shares memory only where eager Paddle's does, and is contiguous wherever that is."""

import ctypes

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import InputSpec
from plugin_checks import arange, assert_same

import canela

WEIGHT = arange(2, 3)
LAYOUTS = {
    "dense": lambda: arange(4, 6),
    "transposed": lambda: arange(6, 4).T,
    "stepped": lambda: arange(4, 12)[:, ::2],
    "cropped": lambda: arange(4, 8)[:, 1:7],
}


def computed(function):
    return lambda x: function(x + 1)


def made_contiguous_if_needed(x):
    y = x.T
    return y if y.is_contiguous() else y.contiguous()


AS_IN_PADDLE = {
    "itself": lambda x: x,
    "contiguous": lambda x: x.contiguous(),
    "crop_contiguous": lambda x: x[:, 1:].contiguous(),
    "row_contiguous": lambda x: x[1].contiguous(),
    "step_contiguous": lambda x: x[:, ::2].contiguous(),
    "contiguous_row": lambda x: x[:, ::2].contiguous()[1],
    "contiguous_if_needed": made_contiguous_if_needed,
    "clone": lambda x: [x.clone(), x.T.clone(), paddle.assign(x), paddle.to_tensor(x)],
    "detach": lambda x: [x.detach(), x.T.detach()],
    "cast": lambda x: [x.cast("float32"), paddle.cast(x, "float32")],
    "astype": lambda x: [x.astype("float32"), x.T.astype("float32")],
    "arithmetic": lambda x: [x + 0, x * 1, x.T * 1, x**1, x / 1, paddle.scale(x, 1.0), x.conj()],
    "reshape": lambda x: [x.reshape([6, 4]), x.reshape([4, 6]), x.unflatten(1, [2, 3])],
    "flatten": lambda x: x.flatten(),
    "flatten_and_back": lambda x: x.flatten().reshape([4, 6]),
    "transposed_split": lambda x: x.T.reshape([3, 2, 4]),
    "transpose": lambda x: [x.T, x.T.T, x.t(), x.moveaxis(0, 1), x.transpose([0, 1])],
    "squeeze": lambda x: [x.squeeze(), x.T.unsqueeze(1), x[None], paddle.atleast_3d(x)],
    "slice": lambda x: [x[...], x[:], x[::2], x[1, 2], x[:, 1].reshape([2, 2]), x[:, 1:3]],
    "gather": lambda x: [x[[0, 1, 2, 3]], x.index_select(paddle.arange(4))],
    "expand": lambda x: [x.expand([2, 4, 6]), x.expand([4, 6]), x.expand_as(x)],
    "broadcast": lambda x: [x.broadcast_to([4, 6]), *paddle.broadcast_tensors([x, x[:1]])],
    "repeat": lambda x: [x.tile([1, 1]), x.repeat_interleave(1, 0)],
    "join_one": lambda x: [paddle.concat([x]), paddle.stack([x]), paddle.add_n([x])],
    "split": lambda x: [*x.split(1), *x.split([2, 4], 1), *x.chunk(2), *x.unstack(1)],
    "unbind": lambda x: x.unbind(1),
    "no_movement": lambda x: [x.roll(0), F.pad(x, [0, 0, 0, 0]), x[None].sum(0), x.flip(0).flip(0)],
    "dropout": lambda x: [F.dropout(x, 0.5, training=False), F.dropout(x, 0.0)],
    "einsum": lambda x: paddle.einsum("ij->ji", x),
    "twice": computed(lambda y: [y, y]),
    "equal_values": lambda x: [x + 1, x + 1],
    "result_clone": computed(lambda y: [y, y.clone(), y.T.contiguous(), y.T.flatten()]),
    "result_views": computed(lambda y: [y, y.contiguous(), y.T, y[1].contiguous(), y.flatten()]),
    "result_step": computed(lambda y: [y, y[:, ::2].contiguous()]),
    "two_reshapes": computed(lambda y: [y.flatten(), y.reshape([6, 4])]),
    "two_copies": computed(lambda y: (lambda t: [t.flatten(), t.reshape([2, 12])])(y.T)),
    "weight": lambda x: [WEIGHT, WEIGHT.T, WEIGHT.clone(), WEIGHT * 1, WEIGHT.T.contiguous()],
    "constants": lambda x: [paddle.ones([3]), paddle.ones([3])],
}
# Canela gives a contiguous copy where Paddle has a view, for some layouts at least.
MAY_COPY = {
    "transposed_contiguous": lambda x: x.T.contiguous(),
    "transposed_flatten": lambda x: x.T.flatten(),
    "there_and_back": lambda x: x.T.flatten().reshape([6, 4]).T,
    "reversed": lambda x: x[::-1],
    "diagonal": lambda x: x.diagonal(),
    "views_of_a_temporary": computed(lambda y: [y.T, y[:3], y[1:]]),
    "a_transpose_and_its_copy": computed(lambda y: (lambda t: [t, t.flatten()])(y.T)),
}


def memory_of(tensor):
    first = np.ctypeslib.as_array((ctypes.c_float * 1).from_address(tensor.data_ptr()))
    return np.lib.stride_tricks.as_strided(first, tensor.shape, [4 * s for s in tensor.strides])


def observe(function, layout):
    """The results, the pairs that share memory, and the results that are strided."""
    x = layout()
    kept = x[None]  # Eager `contiguous` gives x itself new memory.
    results = paddle.utils.flatten(function(x))
    memory = {"x": kept, "weight": WEIGHT, **dict(enumerate(results))}
    shared = {
        (i, other)
        for i, y in enumerate(results)
        for other, z in memory.items()
        if other != i and np.shares_memory(memory_of(y), memory_of(z))
    }
    return results, shared, {i for i, y in enumerate(results) if not y.is_contiguous()}


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("specs", [None, [InputSpec([None, 6])]], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", [*AS_IN_PADDLE, *MAY_COPY])
def test_results_share_memory_as_in_paddle(name, specs):
    function = (AS_IN_PADDLE | MAY_COPY)[name]
    fast = canela.to_static(function, specs, strict=True)
    for kind, layout in [*LAYOUTS.items()] * 2:
        results, shared, strided = observe(fast, layout)
        expected, shared_in_paddle, strided_in_paddle = observe(function, layout)
        assert_same(results, expected)
        assert shared <= shared_in_paddle, kind
        assert strided <= strided_in_paddle, kind
        if name in AS_IN_PADDLE:
            assert (shared, strided) == (shared_in_paddle, strided_in_paddle), kind


def test_a_write_to_a_result_reaches_the_frozen_weight_that_it_views():
    class Scaled(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", arange(2, 3))

        def forward(self, x):
            return [self.weight, self.weight.T, self.weight + x]

    fast = canela.to_static(Scaled(), freeze=True, strict=True)
    for call in range(8):
        weight = arange(2, 3) * 2**call
        results = fast(paddle.zeros([2, 3]))
        assert_same(results, [weight, weight.T, weight])
        results[1].scale_(2)
