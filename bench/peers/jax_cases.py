"""The bundled cases in JAX. The weights may be NumPy arrays."""

import jax.numpy as jnp
from jax import Array, lax, nn

from bench.peers.definitions import Definitions

Weights = dict[str, Array]


def _scale_and_shift(w: Weights, name: str, epsilon: float = 1e-5) -> tuple[Array, Array]:
    scale = w[f"{name}.weight"] / (w[f"{name}._variance"] + epsilon) ** 0.5
    return scale, w[f"{name}.bias"] - w[f"{name}._mean"] * scale


def _layer_norm(x: Array, scale: Array, bias: Array) -> Array:
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale + bias


def _conv(w: Weights, name: str, x: Array) -> Array:
    """Takes channels first, as the kernel suite's inputs are. So does `_batch_norm`."""
    weight = w[f"{name}.weight"]
    groups = x.shape[1] // weight.shape[1]
    return lax.conv_general_dilated(x, weight, (1, 1), "SAME", feature_group_count=groups)


def _batch_norm(w: Weights, name: str, x: Array) -> Array:
    scale, shift = _scale_and_shift(w, name)
    return x * scale[:, None, None] + shift[:, None, None]


def _gelu(x: Array) -> Array:
    # nn.gelu goes through erfc, which costs XLA more than the erf that the others use.
    return 0.5 * x * (1 + lax.erf(x * 0.5**0.5))


class Cases(Definitions):
    """The models' images are channels last, the one layout that XLA's CPU convolutions have."""

    xp = jnp

    def a_layer_norm(self, x: Array, residual: Array) -> Array:
        return _layer_norm(x + residual, self.w["scale"], self.w["bias"])

    def b1_rms_norm(self, x: Array) -> Array:
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * self.w["scale"]

    b2_rms_norm = b1_rms_norm

    def c_softmax(self, scores: Array, mask: Array) -> Array:
        return nn.softmax(scores / 8 + mask)

    def f_batch_norm(self, x: Array, residual: Array) -> Array:
        return nn.hard_swish(_batch_norm(self.w, "norm", x)) + residual

    def i_transpose(self, x: Array, y: Array) -> Array:
        return x.transpose(0, 2, 1, 3) + y

    def j_squeeze_excite(self, x: Array) -> Array:
        w = self.w
        squeezed = nn.relu(x.mean((2, 3)) @ w["squeeze.weight"][..., 0, 0].T + w["squeeze.bias"])
        gate = nn.sigmoid(squeezed @ w["excite.weight"][..., 0, 0].T + w["excite.bias"])
        return x * gate[..., None, None]

    def l_linear(self, x: Array) -> Array:
        return _gelu(x @ self.w["matrix"] + self.w["bias"])

    def m_conv(self, x: Array) -> Array:
        return nn.relu(_batch_norm(self.w, "norm", _conv(self.w, "conv", x)))

    def n_separable(self, x: Array) -> Array:
        x = nn.relu(_batch_norm(self.w, "depthwise_norm", _conv(self.w, "depthwise", x)))
        return nn.relu(_batch_norm(self.w, "pointwise_norm", _conv(self.w, "pointwise", x)))

    def columns(self, x: Array) -> list[Array]:
        return jnp.split(x, x.shape[-1], -1)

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
