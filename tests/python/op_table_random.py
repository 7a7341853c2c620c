"""Random ops. The reference draws Canela's documented numbers; test_random.py judges those."""

import paddle
import paddle.nn.functional as F
from op_rows import INF, NAN, NOT_EMPTY, N, between, given, normal, row, static
from paddle import _C_ops

MODES = ("upscale_in_train", "downscale_in_infer")


def from_shape(x):
    shape = paddle.shape(x)
    return [
        paddle.rand(shape, x.dtype),
        paddle.uniform(shape, x.dtype, -2, 5, seed=3),
        paddle.randn(shape, x.dtype),
        paddle.normal(1.5, 0.25, shape),
        paddle.randint(-3, 10, shape, "int32"),
    ]


def of_fixed_shape():
    truncated = _C_ops.truncated_gaussian_random
    return [
        paddle.rand([]),
        paddle.randn([0, 2]),
        paddle.randint(-(2**31), 2**31 - 1, [19]),
        paddle.randperm(1),
        paddle.randperm(21, "float32"),
        truncated([19], 1.0, 2.0, 0, -2.0, 2.0, paddle.float32, paddle.CPUPlace()),
        truncated([19], 0.0, 1.0, 5, -INF, 9.0, paddle.float64, paddle.CPUPlace()),
    ]


def likes(x):
    batch_like = paddle.tensor.random.uniform_random_batch_size_like
    return (
        paddle.rand_like(x),
        paddle.randn_like(x),
        paddle.randint_like(x, 7),
        batch_like(x, [1, 2]),
    )


def fills(a, b, c, d, e):
    a.uniform_(-1, 3)
    b.normal_(2, 0.5)
    c.exponential_(4)
    paddle.bernoulli_(d, 0.3)
    return a + b, e.log_normal_(0, 0.5)


def dropouts(x):
    cases = [(0.25, False), (0.25, True), (1.0, True)]
    return [F.dropout(x, p, training=flag, mode=mode) for p, flag in cases for mode in MODES]


def other_dropouts(x, p, seed):
    return [
        F.dropout(x, 0.5, inplace=True),  # First, since the others save x for their gradients.
        F.dropout(x, 0.4, axis=[0, 2]),
        F.dropout2d(x),
        F.dropout(x, p),
        _C_ops.dropout(x, seed, 0.5, False, "upscale_in_train", 0, False),
        _C_ops.dropout(x, None, 0.5, False, "upscale_in_train", 9, True),
    ]


def rrelus(x):
    return F.rrelu(x), F.rrelu(x, 0.1, 0.9, training=False)


def gumbels(x):
    return F.gumbel_softmax(x, 0.5), F.gumbel_softmax(x, hard=True, axis=0)


def multinomials(x):
    return paddle.multinomial(x, 3), paddle.multinomial(x, 11, replacement=True)


ROWS = [
    *(
        row("uniform gaussian randint", from_shape, normal(N, 9, dtype=t))
        for t in ("float32", "float64")
    ),
    row("uniform gaussian", lambda: [paddle.rand([9], "float16"), paddle.randn([9], "bfloat16")]),
    row("randperm truncated_gaussian_random", of_fixed_shape),
    row("uniform_random_batch_size_like", likes, normal(N, 3)),
    row("uniform_inplace gaussian_inplace exponential", fills, *[normal(N, 3)] * 5),
    row(
        "bernoulli",
        lambda *xs: [paddle.bernoulli(x) for x in xs],
        between(0, 1, N, 9),
        given([0, 1] * 5, "float64"),
        given(0.5),
    ),
    row("multinomial", multinomials, between(0, 1, N, 7), sizes=NOT_EMPTY),
    row("multinomial", multinomials, given([0, 2, -0.0, 1e-30, 5, 0], "float64")),
    row("dropout", dropouts, normal(N, 4)),
    row(
        "dropout",
        lambda *xs: [F.dropout(x, 0.3) for x in xs],
        given([NAN, INF, -INF] * 4),
        normal(N, 5, dtype="float16"),
        normal(N, 5, dtype="float64"),
        given(3),
    ),
    row("dropout", other_dropouts, normal(N, 3, 2, 2), given([0.7]), given([4], "int32")),
    row("uniform", F.alpha_dropout, static(normal(3, 4))),
    row("rrelu", lambda x, y: [rrelus(x), rrelus(y)], normal(N, 9), given([NAN, INF, -INF])),
    row("gumbel_softmax", gumbels, normal(N, 6), sizes=NOT_EMPTY),
    row("gumbel_softmax", gumbels, given(2, "float64")),
]
