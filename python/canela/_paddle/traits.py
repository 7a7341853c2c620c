"""What Paddle's ops do beyond computing results. The op table knows only those that Canela has."""

from __future__ import annotations

from typing import Any

import paddle

from canela._core import is_paddle_random, is_paddle_view
from canela._paddle import internals

INTEGER_LIST = "full_int_array"
CONSTANTS = ("full", INTEGER_LIST)
DETACH = "share_data"
CONTIGUOUS = "contiguous"
"""Paddle's tracer lacks this op. It is traced as an `assign` with an attribute of this name."""
BATCH_NORMS = ("batch_norm", "sync_batch_norm")
# Paddle's gradient of these is not their derivative, or is shared among all equal elements.
OWN_GRADIENTS = ("spectral_norm", "median", "nanmedian")
ARRAY = "1.t_dense_tensor_array"
# Paddle declares no gradient for their array, though its elements get theirs.
ARRAY_ACCESSES = ("array_length", "array_pop", "array_read", "array_write_", "slice_array_dense")
FLOATS = ("0.t_f16", "0.t_bf16", "0.t_f32", "0.t_f64", "0.t_c64", "0.t_c128", ARRAY)
"""The types that may have gradients."""

ELEMENTS = {
    paddle.bool: "0.t_bool",
    paddle.int8: "0.t_i8",
    paddle.int16: "0.t_i16",
    paddle.int32: "0.t_i32",
    paddle.int64: "0.t_i64",
    paddle.uint8: "0.t_ui8",
    paddle.float16: "0.t_f16",
    paddle.bfloat16: "0.t_bf16",
    paddle.float32: "0.t_f32",
    paddle.float64: "0.t_f64",
}

# The ops with a strided kernel, and those that pass their operand on.
_VIEWS = frozenset(
    """as_complex as_real as_strided diagonal expand expand_as flatten imag index_select_strided
    real reshape share_data slice split split_with_num squeeze strided_slice tensor_unfold
    transpose unbind unsqueeze view_dtype view_shape view_slice""".split()  # noqa: SIM905
)

# The ops that draw random numbers without having a `seed` attribute.
_RANDOM = frozenset(
    """bernoulli binomial dirichlet exponential fractional_max_pool2d fractional_max_pool3d
    gumbel_softmax multinomial poisson randint random randperm rrelu
    standard_gamma""".split()  # noqa: SIM905
)


def is_view(name: str, op: Any) -> bool:
    """Whether eager Paddle's first result may share the first operand's memory."""
    if name == "cast":
        return op.result(0).dtype == op.operand_source(0).dtype
    return has_view_kernel(name)


def has_view_kernel(name: str) -> bool:
    return name.removesuffix("_") in _VIEWS or is_paddle_view(name)


def _may_draw(name: str, op: Any) -> bool:
    is_random = op.has_attr("seed") or name.removesuffix("_") in _RANDOM
    return is_random and not (op.has_attr("is_test") and op.attrs()["is_test"])


def takes_key(name: str, op: Any) -> bool:
    """Whether Canela draws random numbers for it."""
    return _may_draw(name, op) and is_paddle_random(name)


def has_effect(name: str, op: Any) -> bool:
    """Whether it draws random numbers or acts on the world, and so must keep its turn."""
    return _may_draw(name, op) or name == "print" or op.num_results() == 0


def mutation(name: str, op: Any) -> tuple[str, dict[int, int]]:
    """The op's name, and for each result the operand that it really overwrites."""
    if name == "array_pop":
        return name, {0: 0}
    plain = name.removesuffix("_")
    if plain in BATCH_NORMS:
        # Training updates the running statistics, with or without the underscore.
        return (plain, {}) if _keeps_statistics(op.attrs()) else (f"{plain}_", {1: 1, 2: 2})
    if name in (plain, f"{DETACH}_"):
        return plain, {}
    return name, internals.in_place_info(op)


def _keeps_statistics(attributes: dict[str, Any]) -> bool:
    in_test_mode = attributes["is_test"] and not attributes["trainable_statistics"]
    return in_test_mode or attributes["use_global_stats"]
