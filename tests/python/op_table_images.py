"""Rows for ops on channels and patches, and for masked softmaxes."""

import paddle
import paddle.nn.functional as F
from op_rows import INF, NAN, NOT_EMPTY, N, given, ints, normal, row, static
from paddle import _C_ops


def antialiased(x):
    sizes = [{"size": [3, 11]}, {"size": [1, 4], "align_corners": True}, {"scale_factor": 0.5}]
    modes = ("bilinear", "bicubic")
    return [F.interpolate(x, mode=mode, antialias=True, **size) for mode in modes for size in sizes]


def causal_softmax(x):
    return F.softmax(x + paddle.full_like(x, -INF).triu(1))


ROWS = [
    row(
        "affine_channel",
        lambda x, a, b: [_C_ops.affine_channel(x, a, b, layout) for layout in ("NCHW", "NHWC")],
        normal(N, 3, 2, 3),
        normal(3),
        normal(3),
        sizes=NOT_EMPTY,
    ),
    row("maxout", lambda x: [F.maxout(x, 2), F.maxout(x, 3, -1)], static(normal(N, 4, 2, 6))),
    row(
        "temporal_shift",
        lambda x: [F.temporal_shift(x, 3), F.temporal_shift(x, 2, 0.3, data_format="NHWC")],
        static(normal(6, 8, N, 5)),
    ),
    row(
        "crop",
        lambda x, at: [paddle.crop(x, [-1, 2], [0, 1]), paddle.crop(x, [1, -1], at)],
        normal(N, 4),
        static(given([0, 3], "int32")),
        sizes=NOT_EMPTY,
    ),
    row(
        "fold",
        lambda x: [
            # F.fold cannot be traced with an unknown batch size.
            _C_ops.fold(x, [4, 6], [2, 3], [1, 1], [0, 0, 0, 0], [1, 1]),
            _C_ops.fold(x, [3, 6], [2, 3], [1, 1], [1, 1, 1, 1], [2, 2]),
            _C_ops.fold(x, [6, 12], [2, 3], [2, 3], [0, 0, 0, 0], [1, 1]),
            _C_ops.fold(x, [9, 8], [3, 2], [2, 2], [1, 0, 1, 1], [2, 3]),
        ],
        static(normal(N, 12, 12)),
        sizes=NOT_EMPTY,
    ),
    row("fold", lambda x: F.fold(x, [1, 3], [1, 2]), given([[[INF, 1], [2, NAN]]], "float64")),
    row(
        "unpool",
        lambda x, at: [F.max_unpool2d(x, at, 2), F.max_unpool3d(x[:, None], at[:, None], 2)],
        static(normal(N, 2, 2, 3)),
        static(ints(0, 24, N, 2, 2, 3, dtype="int32")),
    ),
    row(
        "lp_pool2d",
        lambda x: [F.lp_pool2d(x, 2, 3, 2, 1, ceil_mode=True), F.lp_pool2d(x, 3, 2)],
        normal(N, 2, 6, 5),
    ),
    row("interp_antialias", antialiased, normal(N, 2, 9, 7), sizes=NOT_EMPTY),
    row(
        "fused_softmax_mask",
        paddle.incubate.softmax_mask_fuse,
        normal(N, 2, 3, 4),
        normal(N, 1, 3, 4),
        reference=lambda x, mask: F.softmax(x + mask.detach()),
        recompiles=True,
    ),
    row(
        "fused_softmax_mask_upper_triangle",
        paddle.incubate.softmax_mask_fuse_upper_triangle,
        normal(2, 2, N, N),
        reference=causal_softmax,
    ),
]
