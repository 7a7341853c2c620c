"""Rows for arithmetic, math, logic, creation and reduction ops."""

import numpy as np
import paddle
import paddle.nn.functional as F
from op_rows import INF, NAN, NOT_EMPTY, N, between, bools, each, given, ints, normal, row, static
from paddle import _C_ops

SPECIAL = given([NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, -2.5, 1e-20, 3e20])
PAIRS = [(x, y) for x in (NAN, INF, -INF, 0.0, -0.0, 1, -7) for y in (NAN, INF, 0.0, 0.1, -2, 1)]
LEFT, RIGHT = (given(side) for side in zip(*PAIRS, strict=True))
COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"
BINARY = "add subtract multiply divide maximum minimum"
UNARY = "abs sign floor ceil trunc round square reciprocal exp expm1 erf tanh atan asinh"


def from_numpy(function):
    """For where Paddle's kernel is imprecise, or treats infinity by its position in a vector."""
    return lambda *xs: paddle.to_tensor(function(*(x.numpy() for x in xs)))


def integer_division(x, y):
    return [x // y, x % y]


def powers(x):
    return [paddle.pow(x, y) for y in (0, 1, 2, 4, -2, 0.5, -0.5, 1.7, 12)]


def in_place(x, y):
    x.add_(x.flip(0))
    y.scale_(2.0, 1.0).clip_(0.0, 3.0).sqrt_()
    return x * y


def overwrite(x, y, z):
    # Paddle leaves out of a saved model an assignment whose own result is not used.
    written = paddle.assign(x * 2, y) - 1
    return written, y + 1, paddle.assign(np.array([1.5, 2.5], "float32"), z) * 2


def ranges(x):
    n = paddle.shape(x)[0]
    return [paddle.arange(n), paddle.arange(n, -1, -2), paddle.arange(n, dtype="float32")]


def shifts(x, y):
    functions = (paddle.bitwise_left_shift, paddle.bitwise_right_shift)
    return [shift(x, y, is_arithmetic) for shift in functions for is_arithmetic in (True, False)]


def neighbours(dtype):
    """Every step must be exact, so it is compared with NumPy's for equality."""
    limits = np.finfo(dtype)
    small = [limits.smallest_subnormal, *(limits.tiny * k for k in (1, 2, 3, 2**20, 2**60))]
    x = np.array([0, 1, 1.5, 2 - limits.eps, limits.max, INF, *small], dtype)
    x, y = np.meshgrid([*x, *-x], np.array([-INF, 0, 1, INF], dtype))
    with np.errstate(over="ignore"):
        expected = np.nextafter(x, y)
    return row(
        "nextafter",
        lambda x, y, z: [paddle.nextafter(x, y) < z, paddle.nextafter(x, y) <= z],
        *(given(values, dtype) for values in (x, y, expected)),
    )


def reduced(ops, *inputs, **options):
    axes = [(None, False), (0, False), (-1, True), ([0, 2], False)]
    functions = [getattr(paddle, op) for op in ops.split()]
    return row(
        ops,
        lambda x: [f(x, axis=axis, keepdim=keep) for f in functions for axis, keep in axes],
        *inputs,
        **options,
    )


ARITHMETIC = [
    each(BINARY, normal(N, 3, 4), normal(3, 1)),
    each(BINARY, normal(), normal(1)),
    each(BINARY, normal(N, dtype="float64"), normal(N)),
    each(BINARY, normal(N), normal(dtype="float64")),
    each(BINARY, ints(-9, 9, N, dtype="int32"), ints(1, 9, N, dtype="int32")),
    each("multiply", normal(N, dtype="bfloat16"), normal(N, dtype="bfloat16")),
    each("add multiply", bools(N, 4), bools(4)),
    each(BINARY + " fmax fmin atan2 copysign heaviside", LEFT, RIGHT),
    each("copysign", ints(-9, 9, N), ints(-9, 9, N)),
    each("atan2", ints(-9, 9, N), ints(1, 9, N), reference=from_numpy(np.arctan2)),
    row("floor_divide remainder", integer_division, LEFT, RIGHT, trains=False),
    row("floor_divide remainder", integer_division, normal(N, 4), between(0.5, 2, 4)),
    row(
        "floor_divide remainder",
        integer_division,
        given([-7, 7, 7, -7, 0, 6], "int64"),
        given([2, -2, 2, -2, 3, -3], "int64"),
    ),
    row("pow", powers, SPECIAL),
    row("pow", lambda x: x.pow(3), SPECIAL, reference=from_numpy(lambda x: x**3)),
    row("pow", lambda x: x.pow(-1), SPECIAL, reference=from_numpy(np.reciprocal)),
    row("pow", lambda x: [paddle.pow(x, y) for y in (0, 2, 5)], ints(-9, 9, N)),
    row("elementwise_pow", lambda x: [x**2, x**0.5, x**-1, 2**x, x**x], between(0.1, 3, N, 4)),
    row("elementwise_pow", paddle.pow, ints(-5, 5, N, 4), ints(0, 9, 4)),
    *(
        row("elementwise_pow", paddle.pow, given([[0], [1], [-1], [2]], d), given([-1, -2, 0], d))
        for d in ("int32", "int64")
    ),
    # Eager Paddle never returns from a negative Python exponent.
    row(
        "pow",
        lambda x: [paddle.pow(x, y) for y in (-1, -2)],
        given([0, 1, -1, 2], "int64"),
        reference=lambda x: [paddle.pow(x, paddle.to_tensor(y)) for y in (-1, -2)],
    ),
    row("scale", lambda x: [x * 0, 1 / (x + 0), 1 / -x, 2 - x, x / 4], SPECIAL),
    row("scale", lambda x: paddle.scale(x, 2.5, 1.5, bias_after_scale=False), ints(-9, 9, N)),
    row("scale", lambda x, s: paddle.scale(x, s, 1.0), normal(N, dtype="float16"), normal(1)),
    row("clip", lambda x: [x.clip(0, 1), x.clip(-1, 1e30)], SPECIAL),
    row("clip", lambda x: [x.clip(min=2), x.clip(max=2)], ints(-9, 9, N, dtype="int32")),
    row("clip", paddle.clip, normal(N, 4), given([-1]), given([0.5])),
    row("add_n", lambda x, y: paddle.add_n([x, y, x]), normal(N, 4), normal(N, 4)),
    row(
        "add_n",
        lambda x, y: [paddle.add_n(xs) for xs in ([x, y], [y, x, y], [x, x, y[None]])],
        normal(),
        normal(1),
        trains=False,
    ),
    each("lerp", normal(N, 4), normal(4), between(0, 1, N, 1)),
    row("trunc_divide", lambda x, y: paddle.divide(x, y, rounding_mode="trunc"), LEFT, RIGHT),
    row(
        "trunc_divide",
        lambda x, y: paddle.divide(x, y, rounding_mode="trunc"),
        ints(-9, 9, N),
        ints(2, 5),
    ),
    row(
        "increment",
        lambda x, n: [paddle.increment(x, 0.5) * 2, paddle.increment(n, 2.5) * 2],
        normal(),
        ints(0, 9, 1),
    ),
    each("copysign", bools(N), bools(2, N)),
    each("nextafter", LEFT, RIGHT),
    neighbours("float32"),
    neighbours("float64"),
    row("add scale clip sqrt", in_place, normal(N, 40), normal(N, 40)),
]

MATH = [
    each(UNARY + " sin cos tan sinh cosh", normal(N, 7)),
    each(UNARY + " angle conj", SPECIAL),
    each("exp tanh erf asinh sqrt log log2 acosh", between(1, 9, N, dtype="float64")),
    each("sqrt", SPECIAL, reference=from_numpy(np.sqrt)),
    each("rsqrt log log2 log10 log1p acosh asin acos atanh", SPECIAL),
    each("asin acos atanh logit", between(0.01, 0.99, N, 7)),
    each("abs sign floor square exp sqrt log", ints(1, 9, N)),
    each("abs sign exp", normal()),
    row("log2 log10", lambda x: [x.log2().floor(), x.log10().floor()], given([8, 1000, 2**29])),
    row("round", lambda x: [x.round(), x.round(1), x.round(-1)], given([0.5, 1.5, -2.5, 14.26])),
    row("logit", lambda x: [paddle.logit(x), paddle.logit(x, 0.25)], given([0, 1, 2, 0.4, NAN])),
]

LOGIC = [
    each(COMPARISONS + " isclose", LEFT, RIGHT),
    each(COMPARISONS, ints(0, 3, N, 4), ints(0, 3, 4)),
    each("equal not_equal", given([0, 1e-9, 0]), given([1e-9, 1e-9, 1e-20])),
    each("equal less_than", bools(N), bools(N)),
    each("isnan isinf isfinite logical_not", SPECIAL),
    each("isnan isinf isfinite logical_not bitwise_not", ints(-2, 2, N, dtype="int32")),
    row("isclose", lambda x, y: paddle.isclose(x, y, 0.5, 0.2, equal_nan=True), LEFT, RIGHT),
    each("logical_and logical_or logical_xor", LEFT, RIGHT),
    each("logical_and bitwise_and bitwise_or bitwise_xor", bools(N, 4), bools(4)),
    each("bitwise_and bitwise_or bitwise_xor", *[ints(0, 256, N, dtype="uint8")] * 2),
    row("bitwise_left_shift bitwise_right_shift", shifts, ints(-99, 99, N, 9), ints(-2, 66, 9)),
    *(
        row(
            "bitwise_left_shift bitwise_right_shift",
            shifts,
            ints(-128, 128, 6, 1, dtype=dtype),
            ints(0, 10, 40, dtype=dtype),
        )
        for dtype in ("int8", "uint8")
    ),
    row(
        "allclose equal_all is_empty",
        lambda x, y: [
            *(paddle.allclose(x, x + 0.25, atol=atol) for atol in (0.1, 0.5)),
            *(paddle.equal_all(x, other) for other in (x, x + 1, y, y[0])),
            paddle.is_empty(x),
        ],
        normal(N, 2),
        normal(1, 2),
    ),
    each("equal_all", normal(N), ints(0, 2, 0)),
    each("equal_all", given(1.0), given([1], "int32")),
    each("allclose equal_all", given([NAN, 1]), given([NAN, 1])),
    each("allclose equal_all", given([INF, 1e-20]), given([INF, 0])),
    each("allclose equal_all", given(2**40, "int64"), given(2**40 + 1, "int64")),
    row(
        "multiplex",
        lambda x, y, index: paddle.multiplex([x, y, -x], index),
        *[static(normal(N, 2, 3))] * 2,
        static(ints(0, 3, N, 1, dtype="int32")),
        sizes=NOT_EMPTY,
    ),
    each("where", bools(N, 4), normal(N, 4), normal(N, 4)),
    row("where", lambda x, y: paddle.where(x > 0, x, y), normal(N, 4), normal(4), sizes=NOT_EMPTY),
    row("masked_fill", lambda x, mask: x.masked_fill(mask, -INF), normal(N, 4), bools(4)),
]

CREATION = [
    row(
        "cast",
        lambda x: [x.cast(to) for to in ("int32", "int8", "bool", "float16", "bfloat16")],
        given([-1.7, 2.9, 0.5, -0.0, 100.25]),
    ),
    row("cast", lambda x: [x.cast("bool"), x.cast("float16").cast("float32")], given([NAN, 2049])),
    row("assign stop_gradient", lambda x: [paddle.assign(x), x.detach() + 1], normal(N)),
    row("assign_out assign_value_over", overwrite, normal(N), normal(N), normal(2), trains=False),
    row(
        "assign_value",
        lambda x: [x + paddle.assign(np.array([[1, 0], [0, 7]], t)).cast(x.dtype) for t in "?ilf"],
        normal(2),
    ),
    row(
        "full full_like",
        lambda x: [paddle.full([2, 0], 1), paddle.full([], 3, "int8"), paddle.full_like(x, -INF)],
        normal(N, 2),
    ),
    row("full_like", lambda x: [paddle.ones_like(x, "bool"), paddle.zeros_like(x)], ints(0, 2, N)),
    row(
        "full_over",
        lambda x: _C_ops.full_(x, [2, 3], 7.0, paddle.float32, paddle.CPUPlace()) + 1,
        normal(2, 3),
        trains=False,
    ),
    row("full_with_tensor", lambda x, v: paddle.full(paddle.shape(x), v), normal(N, 2), normal()),
    row(
        "full_batch_size_like",
        lambda x: _C_ops.full_batch_size_like(x, [2, -1], x.dtype, 3.0, 0, 1, paddle.CPUPlace()),
        normal(N, 4),
        reference=lambda x: paddle.full([2, len(x)], 3.0),  # Paddle misshapes an empty result.
    ),
    row("fill", lambda x: _C_ops.fill(x, 2.0), normal(N, 2)),
    row("arange shape64", ranges, normal(N)),
    row(
        "arange",
        lambda x: [
            x,
            *(paddle.arange(*r) for r in [(0, 1, 0.1), (1, 1.3, 0.1), (5, 0), (9, 1, -3)]),
        ],
        normal(),
    ),
    row("arange", lambda end: paddle.arange(2, end, 3), given(12, "int64")),
    row(
        "linspace",
        lambda a, b: [paddle.linspace(a, b, n, t) for n in (1, 2, 7) for t in ("float32", "int32")],
        given([0.5]),
        given([9.5]),
    ),
    row("arange", lambda end: paddle.arange(0.5, end, 0.25, "float32"), between(-1, 3)),
    row(
        "logspace",
        lambda a, b: [paddle.logspace(a, b, n, 2, t) for n in (1, 6) for t in ("float32", "int64")],
        given([0.5]),
        given([9.5]),
    ),
    row("empty", lambda x: paddle.zeros_like(paddle.empty_like(x, "int32")), normal(N, 2)),
    row(
        "sequence_mask",
        lambda x: [F.sequence_mask(x), F.sequence_mask(x, 4, "bool")],
        ints(0, 7, N, 2),
    ),
    row("sequence_mask", F.sequence_mask, given(2.5)),
    row("shard_index", lambda x: paddle.shard_index(x, 10, 3, 1), static(ints(0, 10, N, 1))),
    row("meshgrid", lambda x, y, z: paddle.meshgrid(x, y, z), normal(N), normal(3), normal()),
    row("one_hot", lambda x: F.one_hot(x, 6), ints(0, 6, N, 2)),
    row("eye", lambda x: [x, paddle.eye(3), paddle.eye(2, 4, "int32")], normal()),
    row("tril triu", lambda x: [x.tril(), x.tril(-1), x.triu(2)], normal(2, N, 4)),
    row(
        "shape shape64 numel", lambda x: [_C_ops.shape(x), paddle.shape(x), x.numel()], bools(N, 3)
    ),
]

REDUCTION = [
    reduced("sum mean", normal(N, 3, 4)),
    reduced("prod logsumexp", normal(N, 3, 4), sizes=NOT_EMPTY),
    reduced("max min amax amin", normal(N, 3, 4), sizes=NOT_EMPTY),
    reduced("all any", bools(N, 1, 2)),
    row(
        "sum mean all prod",
        lambda x: [x.sum(1), x.mean(1), (x > 0).all(1), x.prod(1)],
        normal(3, N),
    ),
    each("sum mean max prod logsumexp", normal()),
    each("sum max min amax logsumexp", given([1, NAN, 3])),
    each("sum mean max min prod", ints(-5, -1, 17, dtype="int32")),
    row("sum", lambda x: [x.sum(), x.sum(0, dtype="float32")], bools(5, 4)),
    row("sum", lambda x: [x.sum(dtype="int32"), x.sum(dtype="float64")], normal(5, 4)),
    row("sum", paddle.sum, given([1] * 4096, "float16")),
    row(
        "sum max",
        lambda x, axis: [x.sum(axis), x.max(axis)],
        normal(N, 4),
        static(given([-1], "int64")),
        reference=lambda x, axis: [x.sum(-1), x.max(-1)],  # Only a traced axis may be a tensor.
    ),
    row("mean", lambda x: [x.mean(0), (x > 0).mean(0)], ints(-9, 3, N, 4)),
    row("mean_all", lambda x: _C_ops.mean_all(x), normal(N, 3)),
    row(
        "p_norm",
        lambda x: [paddle.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3.5, INF, -INF)],
        normal(N, 4),
    ),
    row("p_norm", lambda x: paddle.linalg.vector_norm(x, keepdim=True), normal(3, 4)),
    row("p_norm", lambda x: [paddle.linalg.vector_norm(x, p) for p in (-1, -INF)], normal(N)),
    row("frobenius_norm", lambda x: paddle.linalg.norm(x, "fro", [1, 2]), normal(N, 3, 4)),
    row("squared_l2_norm", lambda x: _C_ops.squared_l2_norm(x), normal(N, 3), sizes=NOT_EMPTY),
    row("variance", lambda x: _C_ops.variance(x, [0], False), given([10000, 10001, 10002])),
    row("mean sum numel", lambda x: [x.var(1), x.std()], normal(N, 4), sizes=NOT_EMPTY),
]

ROWS = ARITHMETIC + MATH + LOGIC + CREATION + REDUCTION
