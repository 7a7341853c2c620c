"""The kernel suite in JAX, for XLA. `w` holds Paddle's weights."""

import jax.numpy as jnp
from jax import Array, lax, nn

Weights = dict[str, Array]


def _batch_norm(w: Weights, name: str, x: Array) -> Array:
    mean, variance, scale, bias = (
        w[f"{name}.{part}"][:, None, None] for part in ("_mean", "_variance", "weight", "bias")
    )
    return (x - mean) * (lax.rsqrt(variance + 1e-5) * scale) + bias


def _conv(w: Weights, name: str, x: Array, groups: int = 1) -> Array:
    weight = w[f"{name}.weight"]
    return lax.conv_general_dilated(x, weight, (1, 1), "SAME", feature_group_count=groups)


def a_layer_norm(w: Weights, x: Array, residual: Array) -> Array:
    x = x + residual
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w["scale"] + w["bias"]


def b1_rms_norm(w: Weights, x: Array) -> Array:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w["scale"]


b2_rms_norm = b1_rms_norm


def c_softmax(w: Weights, scores: Array, mask: Array) -> Array:
    return nn.softmax(scores / 8 + mask)


def d_gelu(w: Weights, x: Array) -> Array:
    return _gelu(x + w["bias"])


def _gelu(x: Array) -> Array:
    # nn.gelu goes through erfc, which costs XLA more than the erf that the others use.
    return 0.5 * x * (1 + lax.erf(x * 0.5**0.5))


def e_rotary(w: Weights, x: Array, cos: Array, sin: Array) -> Array:
    return x * cos + jnp.concatenate([-x[..., 48:], x[..., :48]], -1) * sin


def f_batch_norm(w: Weights, x: Array, residual: Array) -> Array:
    return nn.hard_swish(_batch_norm(w, "norm", x)) + residual


def g_giou(w: Weights, a: Array, b: Array) -> Array:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = jnp.split(a, 4, -1), jnp.split(b, 4, -1)
    low, high = jnp.minimum, jnp.maximum
    overlap = (low(ax2, bx2) - high(ax1, bx1)).clip(0) * (low(ay2, by2) - high(ay1, by1)).clip(0)
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - overlap + 1e-10
    hull = (high(ax2, bx2) - low(ax1, bx1)) * (high(ay2, by2) - low(ay1, by1)) + 1e-10
    return (1 - overlap / union + (hull - union) / hull).sum()


def h_column_sum(w: Weights, x: Array, y: Array) -> Array:
    return (x * y).sum(0)


def i_transpose(w: Weights, x: Array, y: Array) -> Array:
    return x.transpose(0, 2, 1, 3) + y


def j_squeeze_excite(w: Weights, x: Array) -> Array:
    squeezed = nn.relu(x.mean((2, 3)) @ w["squeeze.weight"][..., 0, 0].T + w["squeeze.bias"])
    gate = nn.sigmoid(squeezed @ w["excite.weight"][..., 0, 0].T + w["excite.bias"])
    return x * gate[..., None, None]


def k_overhead(w: Weights, a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def l_linear(w: Weights, x: Array) -> Array:
    return _gelu(x @ w["matrix"] + w["bias"])


def m_conv(w: Weights, x: Array) -> Array:
    return nn.relu(_batch_norm(w, "norm", _conv(w, "conv", x)))


def n_separable(w: Weights, x: Array) -> Array:
    x = nn.relu(_batch_norm(w, "depthwise_norm", _conv(w, "depthwise", x, groups=128)))
    return nn.relu(_batch_norm(w, "pointwise_norm", _conv(w, "pointwise", x)))
