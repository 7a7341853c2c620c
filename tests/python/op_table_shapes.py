"""Rows for the ops that reshape, slice and index."""

import paddle
import paddle.nn.functional as F
from op_rows import NOT_EMPTY, N, bools, each, given, ints, normal, row, static


def sizes_in_tensors(x):
    n, width = paddle.shape(x)[0], paddle.shape(x)[1]
    return [x.reshape([n, 2, width // 2]), x.reshape([n, -1, 3]), x.reshape([n * width])]


def python_slices(x):
    return [x[1:], x[:10], x[4:1], x[-2:], x[:-1], x[-9:2], x[1:-1, 1:3], x[:, -1], x[:, 2]]


def strided_slices(x):
    return [x[::2], x[::-1], x[3::-2], x[-2:0:-1], x[9:-9:-3], x[1::3, ::-2], x[1:4:-1]]


def sliced_at_sizes(x, y):
    n, width = paddle.shape(y)[0], paddle.shape(x)[1]
    return [x[:n], x[n:], x[:, : width // 2], x[:, width // 2 :]]


def assign_numbers(x):
    x[1:3] = 7
    x[:, -1] = -1
    x[::2, 1::2] = 5
    return x + 1


def assign_tensors(x, column, line):
    y = x * 2
    y[:, 1] = column
    y[::-2, 2:] = line
    y[:, None, 0] = column.unsqueeze(1)
    return y


def paddings(x):
    modes = ("constant", "reflect", "replicate", "circular")
    return [
        F.pad(x, [1, 2, 2, 0], mode, 1.5, data_format=f) for mode in modes for f in ("NCHW", "NHWC")
    ]


def shuffles(x):
    ops = (F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle)
    return [op(x, 2, data_format) for op in ops for data_format in ("NCHW", "NHWC")]


RESHAPING = [
    row("reshape full_int_array", lambda x: [x.reshape([-1]), x.reshape([-1, 3, 2])], normal(N, 6)),
    row("reshape", lambda x: x.reshape([-1, 0, 3, 2]), normal(2, 4, 6)),
    row("reshape", lambda x: x.reshape([0, -1]), normal(N, 4, 6)),
    row("reshape", lambda x: x.reshape([0, 0, 2, 3]), normal(N, 4, 6), recompiles=True),
    row("reshape", lambda x: [x.reshape([]), x.reshape([1, 1])], normal(1)),
    row("reshape shape64 slice stack", sizes_in_tensors, normal(N, 6)),
    row(
        "reshape",
        lambda x: x.reshape([paddle.shape(x)[0] * paddle.shape(x)[1], -1]),
        normal(N, 4, 6),
        recompiles=True,
    ),
    row(
        "reshape",
        lambda x, y: x.reshape([paddle.shape(y)[0], -1]),
        normal(10, 3),
        normal(N),
        recompiles=True,
    ),
    row("reshape", paddle.reshape, normal(2, 6), static(given([0, -1, 2], "int32"))),
    row("flatten", lambda x: [x.flatten(), x.flatten(1), x.flatten(0, -2)], normal(N, 2, 3)),
    row(
        "flatten unsqueeze squeeze", lambda x: [x.flatten(), x.unsqueeze(0), x.squeeze()], normal()
    ),
    row("squeeze", lambda x: [x.squeeze([1, -1]), x.squeeze(2)], normal(N, 1, 3, 1)),
    row("squeeze", lambda x: [x.squeeze(0), x.squeeze()], normal(N, 3), recompiles=True),
    row("unsqueeze", lambda x: [x.unsqueeze([2, 0]), x.unsqueeze([-1, -3])], normal(N, 3)),
    row("transpose", lambda x: [x.transpose([2, 0, 1]), x.transpose([0, -1, 1])], bools(N, 3, 4)),
    row("broadcast_tensors", lambda *xs: paddle.broadcast_tensors(xs), normal(N, 1), normal(3)),
    row("expand", lambda x: [x.expand([2, -1, 4]), x.expand([-1, 1])], normal(N, 1)),
    row("expand", lambda x, y: x.expand(paddle.shape(y)), normal(1, 3), normal(N, 3)),
    each("expand_as", normal(3), normal(N, 3)),
    row("tile", lambda x: [x.tile([2]), x.tile([2, 1, 3]), x.tile([1, 1])], normal(N, 3)),
    row("tile", lambda x, y: x.tile([paddle.shape(y)[0], 2]), normal(2, 3), normal(N)),
    row("repeat_interleave", lambda x: x.repeat_interleave(3, 0), normal(N, 2)),
    row("pixel_shuffle pixel_unshuffle channel_shuffle", shuffles, static(normal(N, 4, 6, 8))),
]

SLICING = [
    row("slice", python_slices, normal(N, 4)),
    row("strided_slice", strided_slices, normal(N, 4)),
    row("slice", sliced_at_sizes, normal(3, 5), normal(N)),
    row("slice", lambda x, i: [x[i], x[i:], x[:, :i]], normal(4, 5), given(2, "int64")),
    row("slice", lambda x, i: [x[i], x[i:], x[:, :i]], normal(4, 5), given(-2, "int64")),
    row("set_value", assign_numbers, normal(N, 4)),
    row(
        "set_value_with_tensor", assign_tensors, normal(N, 4), normal(N), normal(2), sizes=NOT_EMPTY
    ),
    row("split split_with_num", lambda x: [x.split([1, -1, 2], 1), x.chunk(3, -1)], normal(N, 6)),
    row(
        "split_with_num",
        lambda x, axis: x.split(2, axis),
        normal(4, 6),
        static(given([1], "int32")),
    ),
    row("unbind unstack", lambda x: [x.unbind(-1), paddle.unstack(x, 1)], static(normal(N, 2, 3))),
    row("concat", lambda x, y: paddle.concat([x, y, x]), normal(N, 3), normal(2, 3)),
    row("concat", lambda x, axis: paddle.concat([x, x], axis), bools(N, 3), given([-1], "int64")),
    row("stack", lambda *xs: [paddle.stack(xs, a) for a in (0, 1, -1)], normal(N, 3), normal(N, 3)),
    row("flip", lambda x: [x.flip(0), x.flip([-1, 0])], normal(N, 3)),
    row("roll", lambda x: [x.roll(2, 0), x.roll([-1, 7], [0, 1]), x.roll(4)], normal(N, 3)),
    row("pad", lambda x: F.pad(x, [1, 0, 2, 3], value=1.5), normal(N, 3)),
    row("pad3d", paddings, normal(N, 3, 4, 5)),
    row("pad3d", lambda x: F.pad(x, [-1, 2, 1, -2]), normal(2, 3, 4, 5)),
]

INDEXING = [
    row("gather", lambda x, i: [x.gather(i), x.gather(i, -1)], normal(4, 3, 4), ints(-4, 4, N)),
    row("gather", paddle.gather, normal(4, 3), ints(0, 4, dtype="int32")),
    row(
        "gather",
        paddle.gather,
        normal(4, 3),
        static(ints(0, 3, N, 1)),
        given([1], "int32"),
        sizes=NOT_EMPTY,
    ),
    row("index_select", lambda x, i: x.index_select(i, 1), normal(N, 4, 2), ints(-4, 4, 6)),
    each("gather_nd", normal(3, 4, 2), static(ints(-3, 3, N, 5, 2))),
    each("gather_nd", normal(3, 4), ints(-3, 3, 6, 2)),
    row(
        "take_along_axis",
        lambda x, i: paddle.take_along_axis(x, i, 1, broadcast=False),
        static(normal(3, 4)),
        static(ints(-4, 4, 2, 6)),
    ),
    each("index_sample", normal(N, 4), ints(0, 4, N, 6)),
    row(
        "embedding",
        lambda x, w: [F.embedding(x, w, p) for p in (None, 2)],
        ints(0, 4, N, 3),
        static(normal(4, 5)),
    ),
    row(
        "unfold",
        lambda x: [F.unfold(x, 3, paddings=1), F.unfold(x, [2, 3], [2, 1], [0, 1, 2, 3], [1, 2])],
        normal(N, 2, 5, 6),
        sizes=NOT_EMPTY,
    ),
]

ROWS = RESHAPING + SLICING + INDEXING
