"""Rows for matrix products, convolutions, pooling and resampling."""

import paddle
import paddle.nn.functional as F
from op_rows import N, each, given, ints, normal, row, static
from paddle import _C_ops

PRODUCTS = [
    row("matmul", lambda x, y: x @ y, normal(N, 4), ints(-3, 3, 4, dtype="float64")),
    each("matmul", normal(N, 3, 7), normal(7, 4)),
    each("matmul", normal(3, N), normal(N, 4)),
    each(
        "matmul",
        ints(-9, 9, 2, 1, N, 3),
        ints(-9, 9, 4, 3, 2),
        # Eager Paddle hangs on some batches of integers.
        reference=lambda x, y: paddle.to_tensor(x.numpy() @ y.numpy()),
    ),
    row(
        "matmul",
        lambda x, v: [paddle.matmul(x, x, True), paddle.matmul(x, x, False, True), x @ v, v @ v],
        normal(N, 4),
        normal(4),
    ),
    row(
        "matmul", lambda x, y: [paddle.inner(x, y), paddle.outer(x, y)], *[static(normal(2, 3))] * 2
    ),
    row(
        "linear",
        lambda x, w, b: [_C_ops.linear_v2(x, w, b, False), _C_ops.linear_v2(x, w.T, b, True)],
        normal(N, 3),
        normal(3, 4),
        normal(4),
        reference=lambda x, w, b: [F.linear(x, w, b)] * 2,
    ),
    each("bmm", normal(N, 2, 3), normal(N, 3, 4)),
    each("mv", normal(N, 3), normal(3)),
    each("dot", normal(N), normal(N)),
    each("dot", normal(N, 3), normal(N, 3)),
    row(
        "addmm",
        lambda b, x, y: [paddle.addmm(b, x, y), paddle.addmm(b, x, y, beta=0.5, alpha=-2)],
        normal(N, 4),
        normal(N, 3),
        normal(3, 4),
    ),
    row(
        "baddbmm",
        lambda b, x, y: paddle.baddbmm(b, x, y, beta=2, alpha=0.5),
        normal(2, 5, 4),
        normal(2, 5, 3),
        normal(2, 3, 4),
    ),
    row(
        "einsum",
        lambda x, y: [
            paddle.einsum("...j,jk", x, y),
            paddle.einsum("bij,jk,jl->lb", x, y, y),
            paddle.einsum("jj->j", y),
        ],
        normal(N, 2, 3),
        normal(3, 3),
        recompiles=True,
    ),
]

CONVOLUTIONS = [
    row(
        "conv2d",
        lambda x, w: [
            F.conv2d(x, w, stride=2, padding=1),
            F.conv2d(x, w, padding="SAME"),
            F.conv2d(x, w[:, :, :1, :1], stride=(1, 2)),
        ],
        normal(N, 3, 7, 6),
        normal(4, 3, 3, 2),
    ),
    row(
        "conv2d",
        lambda x, w: F.conv2d(x, w, padding=2, dilation=2, groups=4, data_format="NHWC"),
        normal(N, 6, 5, 4),
        static(normal(8, 1, 3, 3)),
    ),
    row("conv2d", F.conv1d, normal(N, 2, 9), normal(3, 2, 4)),
    each("conv3d", normal(N, 2, 4, 5, 3), normal(3, 2, 2, 3, 2)),
    row(
        "conv2d_transpose",
        lambda x, w: [
            F.conv2d_transpose(x, w, stride=2, padding=1, output_padding=1),
            F.conv2d_transpose(x, w, stride=2, output_size=[8, 10], groups=2),
        ],
        normal(N, 2, 3, 4),
        normal(2, 3, 3, 4),
    ),
    each("conv3d_transpose", normal(N, 2, 3, 2, 3), normal(2, 3, 2, 3, 2)),
]

POOLING = [
    row("pool2d", lambda x: [F.adaptive_avg_pool2d(x, n) for n in (1, [2, 3])], normal(1, 2, N, 4)),
    row(
        "pool2d",
        lambda x: [
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, [7, 5], 1, [3, 2]),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
            F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool2d(x, [None, 4]),
        ],
        normal(N, 2, 8, 7),
    ),
    # The last window starts beyond the input.
    row("pool2d", lambda x: F.max_pool1d(x, 3, 5, ceil_mode=True), normal(1, 2, 15)),
    row(
        "pool3d",
        lambda x: [F.max_pool3d(x, 2), F.adaptive_avg_pool3d(x, 2)],
        normal(N, 2, 4, 5, 3),
    ),
    row(
        "max_pool2d_with_index",
        lambda x: [F.max_pool2d(x, 3, 2, 1, return_mask=True), F.adaptive_max_pool2d(x, 3, True)],
        ints(0, 4, N, 2, 6, 7, dtype="float32"),
    ),
    row(
        "max_pool3d_with_index",
        lambda x: F.max_pool3d(x, 2, return_mask=True),
        normal(N, 2, 4, 5, 3),
    ),
]


def resized_by_tensors(x, size):
    return [
        F.interpolate(x, size, mode="bilinear"),
        F.interpolate(x, [paddle.shape(x)[2] * 2, 3], mode="bicubic"),
        F.interpolate(x, scale_factor=paddle.to_tensor([1.5, 2.25])),
    ]


RESAMPLING = [
    row(
        "interpolate",
        lambda x: [
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, [7, 3]),
            F.interpolate(x, scale_factor=1.5, mode="bilinear"),
            F.interpolate(x, scale_factor=[4, 3], mode="bilinear"),
            F.interpolate(x, [7, 3], mode="bicubic", align_corners=True),
            F.interpolate(x[0:1].sum(0), [9], mode="linear", align_mode=1, data_format="NCW"),
            F.interpolate(x[None], [2, 3, 4], mode="trilinear", data_format="NDHWC"),
        ],
        normal(2, 3, 4, 5),
    ),
    row(
        "interpolate",
        resized_by_tensors,
        normal(N, 3, 4, 5),
        static(given([6, 2], "int32")),
        recompiles=True,
    ),
]

ROWS = PRODUCTS + CONVOLUTIONS + POOLING + RESAMPLING
