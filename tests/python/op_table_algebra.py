"""Rows for special functions, diagonals, norms and the less common products."""

import numpy as np
import paddle
from op_rows import INF, NAN, NOT_EMPTY, N, between, bools, each, given, ints, normal, row, static
from paddle import _C_ops

GAMMA_AND_BESSEL = "lgamma digamma i0 i0e i1 i1e"
EDGES = given([NAN, INF, -INF, 0.0, -0.0, 1, -1, 2, -3, 0.5, -2.5, 1e-20, 80, -100.5, 3e20])


def diagonals(x):
    planes = [(0, 0, 1), (1, 2, 0), (-2, -2, -1), (9, 0, 2)]
    return [f(x, *plane) for f in (paddle.diagonal, paddle.trace) for plane in planes]


def triangle_indices(x):
    matrices = [(4, 3, 1), (2, 5, -1), (3, 3, 7), (3, 2, -7, "int32"), (0, 2, 0)]
    return [x, *(f(*m) for f in (paddle.tril_indices, paddle.triu_indices) for m in matrices)]


def chains(x, m, v):
    return [paddle.linalg.multi_dot(xs) for xs in ([x, m, m.T, x.T], [x, m, v], [v, m.T, m, v])]


SPECIAL_FUNCTIONS = [
    each(GAMMA_AND_BESSEL + " erfinv", EDGES),
    each(GAMMA_AND_BESSEL, given(np.linspace(-30.13, 30, 151), "float64")),
    each("erfinv", given([-0.99999, -0.6, 1e-3, 0.3, 0.9, 0.999], "float64")),
    each("lgamma erfinv", between(-1, 1, N, 9)),
    row("lgamma digamma", lambda x: [paddle.gammaln(x), paddle.digamma(x)], between(1, 9)),
]


def legacy_norms(x, is_test):
    clipped = [_C_ops.clip_by_norm(x, limit) for limit in (1.0, 99.0)]
    return [_C_ops.l1_norm(x), _C_ops.norm(x, 1, 0.5, is_test)[0], *clipped]


DIAGONALS = [
    row("diagonal trace", diagonals, normal(N, 3, 4)),
    row("diagonal trace", diagonals, ints(-9, 9, 2, 3, 4, dtype="int32")),
    row(
        "diag",
        lambda m, v, s: [m.diag(), m.diag(-2), v.diag(), paddle.diag(v, -2, 1.5), s.diag(1)],
        normal(N, 4),
        normal(N),
        normal(),
    ),
    row("diag", lambda v: paddle.diag(v, 1), given([NAN, INF, -0.0], "float64")),
    row(
        "diag_embed",
        lambda x: [paddle.diag_embed(x, *plane) for plane in [(), (1, 0, 2), (-2, 2, 0)]],
        normal(N, 3),
    ),
    row(
        "fill_diagonal_tensor",
        lambda x, y: [paddle.diagonal_scatter(x, y, *plane) for plane in [(1, 0, 2), (0, 2, 0)]],
        static(normal(3, 2, 4)),
        static(normal(2, 3)),
    ),
    row("tril_indices triu_indices", triangle_indices, normal()),
]

NORMS = [
    row(
        "dist",
        lambda x, y: [paddle.dist(x, y, p) for p in (0, 1, 2, 3.5, INF, -INF)],
        normal(N, 4),
        normal(4),
    ),
    each("dist", given([1, INF]), given([NAN, 2])),
    row(
        "l1_norm l2_normalize clip_by_norm",
        lambda x: legacy_norms(x, is_test=True),
        normal(N, 4),
        # In test mode Paddle keeps nothing for the backward pass.
        reference=lambda x: legacy_norms(x, is_test=False),
        sizes=NOT_EMPTY,
    ),
    row("renorm", lambda x: [x.renorm(2, 0, 7), x.renorm(1.5, -1, 9)], normal(N, 3, 4)),
    row(
        "spectral_norm",
        lambda w, u, v: [_C_ops.spectral_norm(w, u, v, 1, steps, 1e-12) for steps in (0, 2)],
        normal(2, 3, 4),
        normal(3),
        normal(8),
    ),
]

PRODUCTS = [
    row("multi_dot", chains, normal(N, 3), normal(3, 4), normal(4)),
    row(
        "matrix_power",
        lambda x: [paddle.linalg.matrix_power(x, n) for n in (0, 1, 5)],
        normal(2, 3, 3, dtype="float64"),
    ),
    each("bilinear", *(static(normal(*shape)) for shape in [(N, 3), (N, 4), (2, 3, 4), (1, 2)])),
    row(
        "kron",
        lambda x, y, s: [x.kron(y), y.kron(x), s.kron(s)],
        normal(N, 3),
        normal(2),
        ints(1, 9),
    ),
    row("cross", lambda x, y: paddle.cross(x, y, 1), *[static(normal(N, 3, 2))] * 2),
    each("cross", *[static(ints(-9, 9, 2, 3, 3))] * 2),
    row(
        "reduce_as",
        lambda x, flags: [paddle.reduce_as(x, x[0, :, :1]), paddle.reduce_as(flags, flags[0])],
        normal(2, 3, 4),
        bools(2, 3),
    ),
]

ROWS = SPECIAL_FUNCTIONS + DIAGONALS + NORMS + PRODUCTS
