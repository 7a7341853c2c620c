"""Rows for sampling, detection and recurrent ops."""

from itertools import product

import numpy as np
import paddle
import paddle.nn.functional as F
from op_rows import INF, NAN, NOT_EMPTY, Input, N, between, given, ints, normal, row, static
from paddle import _C_ops
from paddle.vision import ops

PADDINGS = ("zeros", "border", "reflection")
# In pixels of a row of 5, these lie halfway between two, or outside.
AWKWARD = [[x / 2 - 1, 0] for x in (-0.7, -0.5, 0.5, 1.5, 4.3, 4.5, 4.7, 9, NAN, INF)]
ODD_BOXES = [[1, 1, 1, 1], [1, 1, 1, 1], [4, 4, 2, 2], [0, 0, 3, 3], [0, 0, 3, 3], [3, 0, 5, 3]]


def boxes(*shape, reach=20, size=12, dtype="float32"):
    def draw(rng, sizes):
        corner = rng.uniform(-2, reach, [*sizes[:-1], 2])
        return np.concatenate([corner, corner + rng.uniform(0.5, size, corner.shape)], -1)

    return Input(draw, (*shape, 4), dtype)


def grid_samples(*settings):
    return lambda x, grid: [F.grid_sample(x, grid, *setting) for setting in settings]


def split_in_two(rois):
    count = paddle.shape(rois)[:1].astype("int32")
    return paddle.concat([count // 3, count - count // 3])


def aligned_regions(x, rois):
    counts = split_in_two(rois)
    return [
        ops.roi_align(x, rois, counts, (2, 3), 0.5),
        ops.roi_align(x, rois, counts, 2, 0.7, sampling_ratio=2, aligned=False),
    ]


def deformed(x, offset, weight, mask=None):
    return ops.deform_conv2d(x, offset, weight, None, (2, 1), (1, 0), (1, 2), 2, 3, mask)


def prior_boxes(x, image):
    return [
        ops.prior_box(x, image, [2.0, 4.0], [5.0, 9.0], [2.0, 1.0, 0.5, 3.0], flip=True, clip=True),
        ops.prior_box(
            x, image, [3.0], [7.0], [2.0], steps=[4.0, 3.0], min_max_aspect_ratios_order=True
        ),
    ]


def coded_boxes(priors, variances, targets, deltas):
    return [
        ops.box_coder(priors, variances, targets),
        ops.box_coder(priors, [0.1, 0.1, 0.2, 0.3], targets, box_normalized=False),
        ops.box_coder(priors, variances, deltas, "decode_center_size", False),
        ops.box_coder(priors, [1.0] * 4, deltas.transpose([1, 0, 2]), "decode_center_size", axis=1),
    ]


def proposals(*inputs):
    settings = [(40, 12, 0.5, 3.0, 1.0, False), (-1, -1, 0.8, 0.0, 0.9, True)]
    settings += [(9, 9, 0.5, 99.0, 1.0, True)]
    return [ops.generate_proposals(*inputs, *one, return_rois_num=True) for one in settings]


def multiclass(bboxes, scores):
    settings = [(0.3, 20, 15, 0.3, True, 1.0, 0), (0.1, -1, -1, 0.7, False, 0.8, -1)]
    settings += [(9.0, 5, 5, 0.3, True, 1.0, 0)]
    return [_C_ops.multiclass_nms3(bboxes, scores, None, *one) for one in settings]


def matrix(bboxes, scores):
    return [
        ops.matrix_nms(bboxes, scores, 0.3, 0.25, 20, 15, return_index=True),
        ops.matrix_nms(bboxes, scores, 0.1, 0.4, -1, -1, True, 1.5, -1, False, True),
    ]


def recurrent(mode, layers, directions, hidden, *lengths, dtype="float32", batch=3):
    gates = {"LSTM": 4, "GRU": 3}.get(mode, 1) * hidden
    states = 2 if mode == "LSTM" else 1
    features = [5] * directions + [directions * hidden] * directions * (layers - 1)
    shapes = [(gates, size) for inputs in features for size in (inputs, hidden)]
    shapes += [(gates,)] * len(shapes)

    def run(x, *rest):
        weights = list(rest[states : states + len(shapes)])
        return _C_ops.rnn(
            *(x, list(rest[:states]), weights, rest[-1] if lengths else None),
            *(
                paddle.zeros([1], "uint8"),
                0.0,
                directions == 2,
                5,
                hidden,
                layers,
                mode,
                0,
                False,
            ),
        )

    return row(
        "rnn",
        run,
        normal(N, batch, 5, dtype=dtype),
        *[normal(layers * directions, batch, hidden, dtype=dtype)] * states,
        *(static(between(-0.4, 0.4, *shape, dtype=dtype)) for shape in shapes),
        *lengths,
        sizes=(6, 4) if lengths else NOT_EMPTY,
        trains=not lengths,
    )


def ctc(blank, norm_by_times, dtype):
    """The labels repeat classes, are empty, are too long for their steps, and have padding."""
    return row(
        "warpctc",
        lambda *operands: _C_ops.warpctc(*operands, blank, norm_by_times),
        normal(N, 5, 6, dtype=dtype),
        given([[1, 1, 2], [3, 2, 3], [4, 4, 4], [2, 9, -1], [1, 2, 3]], "int32"),
        given([5, 3, 4, 2, 4], "int64"),
        given([3, 3, 3, 1, 0], "int64"),
        sizes=(5, 8),
    )


def best_paths(*inputs):
    return [paddle.text.viterbi_decode(*inputs, has_ends) for has_ends in (True, False)]


def whole(*shape, dtype="float32"):
    return ints(-2, 3, *shape, dtype=dtype)


ROWS = [
    row(
        "affine_grid",
        lambda flat, solid: [
            F.affine_grid(flat, [2, 1, 3, 4]),
            F.affine_grid(solid, [2, 1, 2, 1, 5], align_corners=False),
        ],
        static(normal(2, 2, 3)),
        static(normal(2, 3, 4, dtype="float64")),
    ),
    row(
        "grid_sample",
        grid_samples(*product(["bilinear", "nearest"], PADDINGS, [True, False])),
        normal(2, 3, N, 6),
        between(-2.5, 2.5, 2, 4, 5, 2),
        sizes=NOT_EMPTY,
    ),
    row(
        "grid_sample",
        grid_samples(("bilinear", "zeros", False), ("nearest", "reflection", True)),
        normal(N, 2, 3, 4, 5, dtype="float64"),
        between(-1.5, 1.5, N, 2, 3, 4, 3, dtype="float64"),
    ),
    row(
        "grid_sample",
        grid_samples(("bilinear", "zeros", False), ("nearest", "border", True)),
        static(normal(2, 9, 4, 6)),
        between(-1.5, 1.5, 2, N, 3, 2),
        sizes=NOT_EMPTY,
    ),
    row(
        "grid_sample",
        grid_samples(*product(["bilinear", "nearest"], PADDINGS)),
        given([[[[1, 2, 3, 4, 5]]]]),
        given([[AWKWARD]]),
    ),
    row(
        "deformable_conv",
        lambda x, offset, weight, mask: [
            deformed(x, offset, weight),
            deformed(x, offset, weight, mask),
        ],
        static(normal(N, 6, 7, 8)),
        normal(N, 24, 4, 6),
        static(normal(12, 2, 3, 2)),
        normal(N, 12, 4, 6),
        sizes=NOT_EMPTY,
    ),
    # The small images are copied, and the large are read in place.
    row("roi_align", aligned_regions, normal(2, 11, 9, 10), boxes(N), sizes=(7, 1, 0)),
    row(
        "roi_align",
        aligned_regions,
        normal(2, 3, 40, 50, dtype="float64"),
        boxes(N, reach=90, dtype="float64"),
        sizes=(3, 200),
    ),
    row(
        "roi_align",
        aligned_regions,
        normal(2, 1, 4, 4),
        given([[2, 2, 2, 2], [3, 3, 2, 5], [-9, -9, 30, 30]]),
    ),
    row(
        "roi_pool",
        lambda x, rois: ops.roi_pool(x, rois.round(), split_in_two(rois), (2, 3), 0.5),
        normal(2, 9, 12, 11),
        static(boxes(N, reach=26)),
        sizes=(20, 1, 0),
    ),
    row(
        "distribute_fpn_proposals",
        lambda rois: [
            ops.distribute_fpn_proposals(rois, 2, 5, 4, 16, False, split_in_two(rois)),
            ops.distribute_fpn_proposals(rois, 1, 2, 2, 20, True, split_in_two(rois[1:])),
        ],
        boxes(N, size=50),
        sizes=(40, 4),
    ),
    *(
        row(
            "distribute_fpn_proposals",
            lambda rois, count: ops.distribute_fpn_proposals(rois, 2, 3, 3, 8, False, count),
            boxes(3),
            given(count, "int32"),
        )
        for count in (3, [[3]])
    ),
    row("prior_box", prior_boxes, normal(1, 2, N, 3), normal(1, 3, 20, 12), sizes=NOT_EMPTY),
    row(
        "yolo_box",
        lambda x, sizes: [
            ops.yolo_box(x[:, 2:], sizes, [10, 13, 16, 30], 3, 0.4, 8, scale_x_y=1.1),
            ops.yolo_box(x, sizes, [3, 5, 6, 2], 3, 0.3, 4, False, None, 1.0, True, 0.4),
        ],
        static(normal(N, 18, 3, 4)),
        static(ints(20, 60, N, 2, dtype="int32")),
        sizes=NOT_EMPTY,
    ),
    row(
        "box_coder",
        coded_boxes,
        static(boxes(3)),
        static(between(0.1, 1, 3, 4)),
        static(boxes(N)),
        static(normal(N, 3, 4)),
        sizes=NOT_EMPTY,
    ),
    row("nms", lambda x: ops.nms(x, 0.3), boxes(N, reach=40), sizes=(300, 1, 0)),
    row("nms", lambda x: ops.nms(x, 0.0), given([*ODD_BOXES, [NAN, 0, 3, 3]], "float64")),
    row(
        "generate_proposals",
        proposals,
        normal(N, 3, 4, 5),
        normal(N, 12, 4, 5),
        between(20, 30, N, 2),
        boxes(4, 5, 3),
        between(0.1, 0.5, 4, 5, 3, 4),
        sizes=NOT_EMPTY,
    ),
    row("multiclass_nms3", multiclass, boxes(2, N), between(0, 1, 2, 3, N), sizes=(60, 1)),
    row("multiclass_nms3", multiclass, given([ODD_BOXES]), given(np.ones([1, 3, 6]))),
    row("matrix_nms", matrix, boxes(2, N), between(0, 1, 2, 3, N), sizes=(40, 1)),
    ctc(0, False, "float32"),
    ctc(5, True, "float64"),
    recurrent("LSTM", 2, 2, 9),
    recurrent("LSTM", 1, 2, 4, given([4, 1, 0], "int32")),
    recurrent("LSTM", 1, 2, 4, dtype="float64"),
    recurrent("GRU", 2, 2, 17, batch=11),
    recurrent("GRU", 1, 2, 2, ints(1, 5, 11, dtype="int32"), batch=11),
    recurrent("RNN_TANH", 1, 1, 33),
    recurrent("RNN_RELU", 2, 1, 3, batch=1),
    recurrent("GRU", 1, 1, 2, given([[4], [1], [2]], "int32")),
    row(
        "viterbi_decode", best_paths, normal(N, 9, 13), normal(13, 13), ints(1, 8, N), sizes=(6, 1)
    ),
    # Whole scores tie. Paddle scores a sequence of no steps by its first step.
    row(
        "viterbi_decode",
        best_paths,
        whole(6, N, 4, dtype="float64"),
        whole(4, 4, dtype="float64"),
        given([5, 1, 0, 2, 5, -1], "int64"),
        sizes=(5, 8),
    ),
    row(
        "viterbi_decode",
        best_paths,
        normal(3, 5, 4),
        given([[0, -INF, 1, 0], [NAN, 1, -INF, 0], [1, 0, 2, 0], [0, 1, 0, 2]]),
        given([5, 2, 1], "int64"),
    ),
]
