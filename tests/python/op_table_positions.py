"""Rows for the ops that scatter, order, total and select."""

import numpy as np
import paddle
from op_rows import INF, NAN, NOT_EMPTY, Input, N, between, bools, given, ints, normal, row, static

C = paddle._C_ops
ODD = [[2, NAN, 1, 3, NAN, -INF], [NAN] * 6, [-INF] * 6, [0, INF, 5, INF, -1, 4]]


def ties(*shape, dtype="float32"):
    return ints(-2, 3, *shape, dtype=dtype)


def ascending(*shape):
    return Input(lambda rng, sizes: np.sort(rng.integers(-4, 5, sizes)), shape, "float32")


def masked_reads(x, rows, columns):
    return [x[x > 0], x[x > 99], x[rows], x[:, columns], x[rows, 1:], x[..., x[0, 0] > 0]]


def repeated_masks(x, mask):
    tiled = mask.astype("int32").unsqueeze(-1).tile([1, 1, 4]).astype("bool")
    masks = (tiled, mask.unsqueeze(-1), mask[:, :1, None], paddle.arange(4) > 0)
    return [x.masked_select(m) for m in masks] + [tiled.nonzero()]


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def masked_writes(x, rows, line):
    is_positive = x > 0
    return [
        assigned(x, is_positive, 7),
        assigned(x, is_positive, x[is_positive] * 2),
        assigned(x, rows, line),
        assigned(x, rows, -x[rows]),
        assigned(x, (slice(None), line > 0), 0),
        paddle.index_put(x, (rows,), line, accumulate=True),
    ]


def indexed_reads(x, i, j):
    return [x[i], x[i, j], x[i, :, j], x[:, i[:, None], j], x[[0, -1]], x[i, 1], x[None, ..., j]]


def indexed_writes(x, i, j, value):
    return [
        assigned(x, i, 1),
        assigned(x, (i, j), value),
        assigned(x, (i, slice(None), j), value),
        assigned(x, (i[:, None], slice(1, 3), j), 2),
        paddle.index_put(x, (i, j), value, accumulate=True),
        paddle.index_fill(x, j, 1, 3),
    ]


def put_every_way(x, i, values):
    return [
        paddle.put_along_axis(x, i, values, 1, reduce, include_self, broadcast=False)
        for reduce in ("assign", "add", "mul", "mean", "amax", "amin")
        for include_self in (True, False)
    ]


def scatters(x, i, updates):
    return [paddle.scatter(x, i, updates, overwrite) for overwrite in (True, False)]


def extreme_positions(x):
    return [
        [find(x, 1), find(x, 0, keepdim=True, dtype="int32"), find(x), find(x, keepdim=True)]
        for find in (paddle.argmax, paddle.argmin)
    ]


def sorts(x):
    return [C.argsort(x, axis, descending, True) for axis, descending in ((-1, False), (0, True))]


def top_ones(x):
    return [paddle.topk(x, 1, axis, largest) for axis in (0, -1) for largest in (True, False)]


def medians(x):
    return [
        [middle(x, 1), middle(x, 0, keepdim=True), middle(x), middle(x, -1, mode="min")[0]]
        for middle in (paddle.median, paddle.nanmedian)
    ]


def searches(keys, values):
    return [paddle.searchsorted(keys, values), paddle.searchsorted(keys, values, True, True)]


def directed(total, x):
    return [
        total(x, exclusive, reverse) for exclusive in (False, True) for reverse in (False, True)
    ]


def running_extremes(x):
    return [paddle.cummax(x, 1), paddle.cummin(x, 0, "int32"), paddle.cummin(x)]


def histograms(x):
    return [
        paddle.histogram(x, 7),
        paddle.histogram(x, 3, -1, 2),
        paddle.histogram(x, 4, weight=x * x),
        paddle.histogram(x, 4, -3, 3, density=True),
    ]


SELECTION = [
    row("nonzero", lambda x: [x.nonzero(), paddle.where(x[:, 0] > 0)], ties(N, 3, 2)),
    row("nonzero", lambda x: [x.nonzero(), (x > INF).nonzero()], given([0, NAN, -0.0, INF, 1e-30])),
    row(
        "masked_select nonzero", masked_reads, normal(N, 3, 4), bools(N), bools(3), sizes=NOT_EMPTY
    ),
    row("masked_select", repeated_masks, normal(N, 3, 4, dtype="float64"), bools(N, 3)),
    row("masked_select", paddle.masked_select, normal(), given(True, "bool")),
    row(
        "repeat_interleave_with_tensor_index",
        lambda x, r: [x.repeat_interleave(r, 1), x.repeat_interleave(r * 0, -1)],
        normal(2, N),
        ints(0, 4, N, dtype="int32"),
        sizes=NOT_EMPTY,
    ),
    row("unique", lambda x: x.unique(True, True, True, dtype="int32"), ties(N, 4), sizes=NOT_EMPTY),
    row(
        "unique",
        lambda x: [x.unique(), x.unique(return_counts=True)],
        ties(N, dtype="int64"),
        recompiles=True,
    ),
    row("unique", lambda x: [x.unique(), x[0].unique()], given([2, NAN, 1, 2, NAN, -INF])),
    row(
        "unique",
        lambda x: x.unique(False, True, True, axis=1),
        ints(0, 2, 3, N, 1),
        sizes=(30, 1),
    ),
    row(
        "unique_consecutive",
        lambda x: [x.unique_consecutive(True, True), x.unique_consecutive(True, True, 0, "int32")],
        ints(0, 2, N, 2),
        sizes=(20, 1),
    ),
    row("bincount", lambda x: [x.bincount(), x.bincount(minlength=5)], ints(0, 9, N)),
    row(
        "bincount",
        lambda x, w: [x.bincount(w), x.bincount(x)],
        ints(0, 4, N, dtype="int32"),
        normal(N),
        sizes=NOT_EMPTY,
    ),
    row(
        "cumsum",
        paddle.masked_scatter,
        normal(N, 3),
        static(bools(N, 3)),
        normal(20),
        sizes=NOT_EMPTY,
    ),
]

SCATTERING = [
    row(
        "scatter",
        scatters,
        normal(3, 40),
        ints(-3, 3, N),
        normal(6, 40),
        # Paddle's backward kernel takes no spare rows of updates.
        reference=lambda x, i, new: scatters(x, i, new if new.stop_gradient else new[: len(i)]),
    ),
    row("scatter", scatters, normal(3, 4), given([-1, 0], "int64"), normal(3, 4), trains=False),
    row("scatter", scatters, normal(3, 4), ints(0, 3, N), normal(N, 4)),
    row("scatter", scatters, ties(3, dtype="int32"), ints(0, 3, 4, 1), ties(4, dtype="int32")),
    row("scatter", scatters, normal(3, 2), given(1, "int32"), normal(2)),
    row(
        "scatter_nd_add",
        lambda x, i, u: [paddle.scatter_nd_add(x, i, u), paddle.scatter_nd(i, u, [3, 4, 2])],
        normal(3, 4, 2),
        static(ints(-3, 3, N, 3, 2)),
        static(normal(N, 3, 2)),
        sizes=NOT_EMPTY,
    ),
    row(
        "index_add",
        lambda x, i, u: paddle.index_add(x, i, -2, u),
        normal(2, 3, 4, dtype="float64"),
        ints(-3, 3, N, dtype="int32"),
        normal(2, N, 4, dtype="float64"),
    ),
    row("index_put", masked_writes, normal(N, 4), bools(N), normal(4), sizes=(5, 9)),
    row("gather_nd", indexed_reads, normal(3, 4, 4), ints(-3, 3, N), ints(-4, 4, N), sizes=(5,)),
    row(
        "index_put",
        indexed_writes,
        normal(3, 4, 4),
        ints(-3, 3, N),
        ints(-4, 4, N),
        normal(4),
        sizes=NOT_EMPTY,
    ),
    row(
        "index_put",
        lambda x, m, i: [assigned(x, (m, i), True), paddle.index_put(x, (i,), m, accumulate=True)],
        bools(3, 3),
        given([True, False, True], "bool"),
        ints(0, 3, 2),
    ),
    row(
        "put_along_axis",
        put_every_way,
        static(normal(3, 4)),
        static(ints(-4, 4, 2, 4)),
        static(normal(2, 4)),
    ),
    row(
        "put_along_axis",
        put_every_way,
        static(ints(-9, 9, 2, 3)),
        static(ints(0, 3, 2, 3)),
        static(ints(-9, 9, 2, 3)),
    ),
    row(
        "put_along_axis",
        lambda x, i, v: [x.put_along_axis(i, v, 0, r) for r in ("amax", "amin")],
        static(given([1, NAN, 1, 0])),
        static(given([0, 1, 2, 2], "int64")),
        static(given([NAN, 1, NAN, 3])),
    ),
    row(
        "put_along_axis",
        lambda x, i: x.put_along_axis(i, 2.0, 1),
        static(normal(N, 4)),
        static(ints(0, 4, 1, 2)),
        sizes=NOT_EMPTY,
    ),
    row(
        "index_select",
        lambda x, i: [x.take(i, mode) for mode in ("raise", "wrap", "clip")],
        static(normal(3, 4)),
        ints(-12, 12, N),
    ),
    row(
        "index_select",
        lambda x, i: [x.take(i), x.take(i * 5, "wrap")],
        normal(N, 4),
        ints(-4, 4, 2, 9, dtype="int32"),
        sizes=NOT_EMPTY,
    ),
    row("index_select", lambda x, i: x.take(i, "clip"), normal(3, 4), ints(-20, 20, 9)),
    row("histogram", histograms, normal(N, 9), sizes=NOT_EMPTY),
    row("histogram", histograms, ints(-5, 9, 20)),
    row("histogram", lambda x: [x.histogram(2, 1, 3), x[0, 0].histogram(3)], given(ODD)),
    row(
        "fill_diagonal",
        lambda x: [C.fill_diagonal(x, 7, k, wrap) for k in (0, 1, -1) for wrap in (False, True)],
        normal(N, 3),
        sizes=(9, 2, 0),
    ),
    row("fill_diagonal", lambda x: C.fill_diagonal(x, 7, 0, True), ties(3, 3, 3, dtype="int64")),
    row(
        "set_value_with_tensor",
        lambda x, v: [
            paddle.select_scatter(x, v, 1, 2),
            paddle.slice_scatter(x, v[:, None], [1], [0], [4], [2]),
        ],
        static(normal(3, 4)),
        static(normal(3)),
    ),
]

ORDERING = [
    row("argmax argmin", extreme_positions, ties(N, 37), sizes=NOT_EMPTY),
    row("argmax argmin", extreme_positions, given(ODD)),
    row("argmax argmin", lambda x: [x.argmax(1), x.argmin(-1)], ties(N, 4, 3, dtype="int64")),
    row("argmax argmin", lambda x: [x.argmax(), x.argmin(0)], normal()),
    row("argsort", sorts, ties(N, 2, 130)),
    row("argsort", sorts, given(ODD, "float64")),
    row("argsort", sorts, ties(4, 5, dtype="int32")),
    row(
        "argsort topk kthvalue mode",
        lambda x: [sorts(x), x.topk(1), x.topk(2), x.kthvalue(1), x.mode()],
        normal(),
        trains=False,
    ),
    row("topk", lambda x: [x.topk(3), x.topk(2, 1, False), x.topk(40)], normal(N, 3, 50)),
    row("topk", lambda x: [x.topk(1), x.topk(2)], normal(2, N), sizes=(5, 0), recompiles=True),
    row(
        "repeat_interleave_with_tensor_index",
        lambda x, repeats: x.repeat_interleave(repeats, 0),
        normal(3, 2),
        ints(0, 3, 3, 1),
    ),
    row("topk", lambda x: [x.topk(k)[0] for k in (2, 32, 40)], ties(N, 333, dtype="int32")),
    row("topk", lambda x, y: x.topk(paddle.shape(y)[0]), normal(2, 9), normal(N), sizes=NOT_EMPTY),
    row("topk", lambda x: [x.topk(4)[0], x.topk(5, largest=False)[0]], given(ODD), trains=False),
    # Only on an axis longer than 64 k does Paddle take the first of equal elements.
    row("topk", top_ones, ties(N, 70, dtype="int64"), sizes=(66, 1)),
    row("topk", lambda x: [best for best, _ in top_ones(x)], given(ODD), trains=False),
    row("topk", lambda x: top_ones(x)[2:], given(np.tile(ODD, 11))),
    row("kthvalue", lambda x: [x.kthvalue(2), x.kthvalue(3, 1, True)], normal(N, 3, 4)),
    row("kthvalue", lambda x: [x.kthvalue(k)[0] for k in (1, 5)], given(ODD), trains=False),
    row("mode", lambda x: [x.mode(), x.mode(0, True)], ties(N, 9), sizes=NOT_EMPTY),
    row("median nanmedian", medians, normal(N, 6), sizes=NOT_EMPTY),
    row("median nanmedian", medians, given(ODD)),
    row("median nanmedian", medians, ints(-9, 9, 3, 4)),
    row("median nanmedian", lambda x: [x.median(0, mode="min"), x.nanmedian(0)], normal(N, 3)),
    row("searchsorted", searches, ascending(N, 7), ties(N, 4)),
    row("searchsorted", searches, ascending(N), given(ODD, "float64")),
    row("searchsorted", paddle.bucketize, ties(N, 2, dtype="int32"), ascending(5)),
]

CUMULATIVE = [
    row("cumsum", lambda x: [x.cumsum(), x.cumsum(0), x.cumsum(-1, "float64")], normal(N, 3, 9)),
    row("cumsum", lambda x: directed(lambda x, *how: C.cumsum(x, 0, False, *how), x), normal(N, 3)),
    row("cumsum cumprod", lambda x: [x.cumsum(1), x.cumprod(0)], ties(N, 4, dtype="int32")),
    row("cumsum cumprod", lambda x: [x.cumsum(1), x.cumprod(1)], given(ODD)),
    row(
        "cumsum cumprod cummax logcumsumexp",
        lambda x: [x.cumsum(), x.cumsum(0), x.cumprod(0), x.cummax(0), x.logcumsumexp()],
        normal(),
        trains=False,
    ),
    row("cumprod", lambda x: directed(lambda x, *how: C.cumprod(x, 1, *how), x), normal(N, 4)),
    row(
        "logcumsumexp",
        lambda x: x.logcumsumexp(0),
        between(-2000, 2000, N, 3),
        sizes=(70, 1, 0),
        trains=False,
    ),
    row("logcumsumexp", lambda x: x.logcumsumexp(1), static(normal(2, 37, dtype="float64"))),
    row("logcumsumexp", paddle.logcumsumexp, static(given([-INF, -INF, 1, -INF, INF]))),
    row("cummax cummin", running_extremes, ties(N, 7, dtype="int64")),
    row("cummax cummin", running_extremes, given(ODD)),
]

ROWS = SELECTION + SCATTERING + ORDERING + CUMULATIVE
