"""The bundled cases in JAX. `w` holds Paddle's weights, as NumPy arrays."""

import jax.numpy as jnp
from jax import Array, lax, nn

from bench.peers.networks import Networks

Weights = dict[str, Array]


def _scale_and_shift(w: Weights, name: str, epsilon: float = 1e-5) -> tuple[Array, Array]:
    scale = w[f"{name}.weight"] / (w[f"{name}._variance"] + epsilon) ** 0.5
    return scale, w[f"{name}.bias"] - w[f"{name}._mean"] * scale


def _batch_norm(w: Weights, name: str, x: Array) -> Array:
    scale, shift = _scale_and_shift(w, name)
    return x * scale[:, None, None] + shift[:, None, None]


def _layer_norm(x: Array, scale: Array, bias: Array) -> Array:
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale + bias


def _conv(w: Weights, name: str, x: Array, groups: int = 1) -> Array:
    weight = w[f"{name}.weight"]
    return lax.conv_general_dilated(x, weight, (1, 1), "SAME", feature_group_count=groups)


def a_layer_norm(w: Weights, x: Array, residual: Array) -> Array:
    return _layer_norm(x + residual, w["scale"], w["bias"])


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


def matmul(w: Weights, x: Array, y: Array | None = None) -> Array:
    return x @ (w["matrix"] if y is None else y)


def resnet18(w: Weights, x: Array) -> Array:
    return _Networks(w).resnet(x)


resnet50 = resnet18


def mobilenet_v3_small(w: Weights, x: Array) -> Array:
    return _Networks(w).mobilenet_v3_small(x)


def bert_encoder(w: Weights, x: Array) -> Array:
    return _Networks(w).bert_encoder(x)


class _Networks(Networks):
    """Images are channels last, the one layout that XLA's CPU convolutions have."""

    def image(self, x: Array) -> Array:
        return x.transpose(0, 2, 3, 1)

    def conv(self, name: str, x: Array, stride: int = 1) -> Array:
        weight, bias = self.w[f"{name}.weight"].transpose(2, 3, 1, 0), self.w.get(f"{name}.bias")
        y = lax.conv_general_dilated(
            x,
            weight,
            (stride, stride),
            [(len(weight) // 2,) * 2] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=x.shape[3] // weight.shape[2],
        )
        return y if bias is None else y + bias

    def batch_norm(self, name: str, x: Array, epsilon: float = 1e-5) -> Array:
        scale, shift = _scale_and_shift(self.w, name, epsilon)
        return x * scale + shift

    def layer_norm(self, name: str, x: Array) -> Array:
        return _layer_norm(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def linear(self, name: str, x: Array) -> Array:
        return x @ self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def max_pool(self, x: Array) -> Array:
        padding = (0, 0), (1, 1), (1, 1), (0, 0)
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    def global_pool(self, x: Array) -> Array:
        return x.mean((1, 2), keepdims=True)

    def attention(self, q: Array, k: Array, v: Array) -> Array:
        return nn.softmax(q * q.shape[-1] ** -0.5 @ k.swapaxes(2, 3)) @ v

    def activate(self, name: str, x: Array) -> Array:
        return _gelu(x) if name == "gelu" else getattr(nn, name.replace("hard", "hard_"))(x)
