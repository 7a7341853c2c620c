"""Rows for activations, normalizations and losses."""

import paddle.nn.functional as F
from op_rows import INF, NAN, NOT_EMPTY, N, between, each, given, ints, normal, row, static
from paddle import _C_ops

ACTIVATIONS = (
    "relu relu6 leaky_relu elu celu selu gelu sigmoid silu swish softplus mish softsign stanh "
    "hardsigmoid hardswish hardtanh hardshrink softshrink thresholded_relu"
)
MASKED = given([[0, -INF, -100], [-INF, -INF, -INF], [INF, 0, 0], [NAN, 0, 0], [9e9, 3e9, 0]])
CHANNELS = [static(normal(4))] * 2
RUNNING = [static(normal(4)), static(between(0.5, 2, 4))]


def tuned_activations(x):
    return [
        F.gelu(x, approximate=True),
        F.leaky_relu(x, 2.0),
        F.elu(x, 0.5),
        F.celu(x, 0.5),
        F.softplus(x, 2, 3),
        F.hardsigmoid(x, 0.2, 0.4),
        F.hardtanh(x, -2, 3),
        F.thresholded_relu(x, 0.5, 3.0),
        F.log_sigmoid(x),
        F.tanhshrink(x),
    ]


def softmaxes(x):
    return [op(x, axis) for op in (F.softmax, F.log_softmax) for axis in (0, -1)]


def batch_norm(**options):
    return lambda *tensors: F.batch_norm(*tensors, momentum=0.8, **options)


def in_float32(function):
    return lambda x, *rest: function(x.cast("float32"), *rest).cast(x.dtype)


def layer_norm(x, scale, bias):
    return F.layer_norm(x, 4, scale, bias)


def reductions(loss, **options):
    return lambda *xs: [loss(*xs, reduction=how, **options) for how in ("none", "sum", "mean")]


ACTIVATION = [
    each(ACTIVATIONS, normal(N, 9)),
    each(ACTIVATIONS, given([NAN, INF, -INF, 0, 0.5, -0.5, 1, 3, -3, 6, 30, -30])),
    each("gelu sigmoid softplus hardswish", normal(N, dtype="float64")),
    each("relu gelu sigmoid", normal()),
    row("logsigmoid tanh_shrink", tuned_activations, normal(N, 9)),
    row(
        "prelu",
        lambda x, a, b: [F.prelu(x, a), F.prelu(x, b), F.prelu(x, b, "NHWC")],
        static(normal(N, 4, 2, 4)),
        static(normal(1)),
        static(normal(4)),
    ),
    row(
        "swiglu", lambda x: [_C_ops.swiglu(x, None), _C_ops.swiglu(x, x + 1)], static(normal(N, 6))
    ),
    row("softmax log_softmax", softmaxes, normal(N, 7)),
    row("softmax log_softmax", softmaxes, MASKED),
    row("softmax log_softmax", softmaxes, normal()),
    row("softmax", lambda x: F.softmax(x * 0.3), given([3e10, 1e10])),
    row("softmax", F.softmax, normal(N, 70, dtype="bfloat16"), reference=in_float32(F.softmax)),
]

NORMALIZATION = [
    row("layer_norm", layer_norm, static(normal(N, 3, 4)), *CHANNELS),
    row(
        "layer_norm",
        lambda x: F.layer_norm(x + 100, [3, 4]),
        static(normal(N, 3, 4, dtype="float64")),
    ),
    row(
        "layer_norm",
        layer_norm,
        static(normal(N, 4, dtype="bfloat16")),
        *CHANNELS,
        reference=in_float32(layer_norm),
    ),
    row(
        "instance_norm",
        lambda x, w, b: [F.instance_norm(x), F.instance_norm(x, weight=w, bias=b)],
        static(normal(N, 4, 3, 5)),
        *CHANNELS,
    ),
    row(
        "group_norm",
        lambda x, w, b: [F.group_norm(x, 2, 1e-5, w, b, f) for f in ("NCHW", "NHWC")],
        static(normal(N, 4, 3, 4)),
        *CHANNELS,
    ),
    row("batch_norm", batch_norm(), normal(N, 4, 3, 2), *RUNNING, *CHANNELS),
    row("batch_norm", batch_norm(training=True), normal(N, 4, 3, 2), *RUNNING, *CHANNELS),
    row("batch_norm", batch_norm(training=True), normal(N, 4), *RUNNING, *CHANNELS),
    row("batch_norm", batch_norm(training=True, data_format="NLC"), normal(N, 3, 4), *RUNNING),
    row("batch_norm", batch_norm(training=True, use_global_stats=True), normal(N, 4), *RUNNING),
]

LOSS = [
    row(
        "cross_entropy_with_softmax",
        reductions(F.cross_entropy, ignore_index=2),
        normal(N, 3, 6),
        ints(0, 6, N, 3),
        sizes=NOT_EMPTY,
    ),
    row(
        "cross_entropy_with_softmax",
        lambda x, label: F.softmax_with_cross_entropy(x, label, return_softmax=True),
        MASKED,
        given([[1], [0], [1], [-100], [2]], "int64"),
    ),
    row(
        "cross_entropy_with_softmax",
        lambda x, label: F.softmax_with_cross_entropy(x, label, soft_label=True, axis=1),
        normal(N, 6, 3),
        between(0, 1, N, 6, 3),
    ),
    row(
        "cross_entropy_with_softmax",
        reductions(F.cross_entropy, use_softmax=False),
        given([[0, 1], [0.25, 0.75]]),
        given([0, 1], "int64"),
    ),
    row(
        "sigmoid_cross_entropy_with_logits",
        lambda x, label, weight: [
            _C_ops.sigmoid_cross_entropy_with_logits(x, label, weight, False, -100),
            _C_ops.sigmoid_cross_entropy_with_logits(x, label, None, True, -100),
        ],
        given([1, -2, 3, 90, -90]),
        given([0.3, 1, -100, 0, 1]),
        between(1, 3, 5),
    ),
    row("bce_loss", reductions(F.binary_cross_entropy), between(0, 1, N, 3), between(0, 1, N, 3)),
    row("bce_loss", reductions(F.binary_cross_entropy), given([0, 1, 1]), given([1, 0, 1])),
    row("hinge_loss", lambda x, y: _C_ops.hinge_loss(x, y), normal(5, 1), between(0, 1, 5, 1)),
    row(
        "accuracy",
        lambda x, found, label: _C_ops.accuracy(x, found, label),
        normal(N, 2),
        ints(0, 3, N, 2),
        ints(0, 3, N, 1),
        sizes=NOT_EMPTY,
    ),
    each("log_loss", between(0, 1, N, 1), between(0, 1, N, 1)),
    row("huber_loss", reductions(F.smooth_l1_loss, delta=1.5), normal(N, 3), normal(N, 3)),
    row("kldiv_loss", reductions(F.kl_div), normal(N, 3), between(-0.5, 1, N, 3), sizes=NOT_EMPTY),
    row(
        "kldiv_loss",
        lambda x, y: _C_ops.kldiv_loss(x, y, "batchmean", True),
        normal(4, 3),
        normal(4, 3),
    ),
    row("nll_loss", reductions(F.nll_loss), normal(3, 4), ints(0, 4, 3, 1)),
    row(
        "cross_entropy_with_softmax",
        F.cross_entropy,
        normal(3, 4),
        given([0, 3, 1]),
        trains=False,
    ),
    row(
        "sigmoid_cross_entropy_with_logits",
        lambda *xs: _C_ops.sigmoid_cross_entropy_with_logits(*xs, False, -100),
        normal(5),
        between(0, 1, 5),
        between(1, 3, 5, 1),
    ),
    row("kldiv_loss", lambda x, y: F.kl_div(x, y, "batchmean"), normal(), between(0, 1)),
    row("label_smooth", F.label_smooth, between(0, 1), between(0, 1)),
    row("nll_loss", reductions(F.nll_loss), normal(3, 4), given([-100] * 3, "int64")),
    row(
        "nll_loss",
        reductions(F.nll_loss, ignore_index=1),
        normal(6, 4),
        ints(0, 4, 6),
        between(1, 2, 4),
    ),
    row(
        "nll_loss",
        F.nll_loss,
        static(normal(5, 4, 2, 3)),
        static(ints(0, 4, 5, 2, 3)),
        # Eager Paddle corrupts its heap on some 4-D inputs.
        reference=lambda x, label: F.nll_loss(x.moveaxis(1, -1).reshape([-1, 4]), label.flatten()),
    ),
    row(
        "label_smooth",
        lambda x, prior: [F.label_smooth(x), F.label_smooth(x, prior, 0.25)],
        between(0, 1, N, 4),
        between(0, 1, 1, 4),
    ),
]

ROWS = ACTIVATION + NORMALIZATION + LOSS
