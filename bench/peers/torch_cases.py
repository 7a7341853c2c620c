"""The bundled cases in PyTorch. `w` holds Paddle's weights."""

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.networks import Networks

Weights = dict[str, Tensor]


def _batch_norm(w: Weights, name: str, x: Tensor, epsilon: float = 1e-5) -> Tensor:
    parts = (w[f"{name}.{part}"] for part in ("_mean", "_variance", "weight", "bias"))
    return functional.batch_norm(x, *parts, training=torch.is_grad_enabled(), eps=epsilon)


def a_layer_norm(w: Weights, x: Tensor, residual: Tensor) -> Tensor:
    return functional.layer_norm(x + residual, w["scale"].shape, w["scale"], w["bias"])


def b1_rms_norm(w: Weights, x: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * w["scale"]


b2_rms_norm = b1_rms_norm


def c_softmax(w: Weights, scores: Tensor, mask: Tensor) -> Tensor:
    return (scores / 8 + mask).softmax(-1)


def d_gelu(w: Weights, x: Tensor) -> Tensor:
    return functional.gelu(x + w["bias"])


def e_rotary(w: Weights, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + torch.cat([-x[..., 48:], x[..., :48]], -1) * sin


def f_batch_norm(w: Weights, x: Tensor, residual: Tensor) -> Tensor:
    return functional.hardswish(_batch_norm(w, "norm", x)) + residual


def g_giou(w: Weights, a: Tensor, b: Tensor) -> Tensor:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.split(1, -1), b.split(1, -1)
    low, high = torch.minimum, torch.maximum
    overlap = (low(ax2, bx2) - high(ax1, bx1)).clip(0) * (low(ay2, by2) - high(ay1, by1)).clip(0)
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - overlap + 1e-10
    hull = (high(ax2, bx2) - low(ax1, bx1)) * (high(ay2, by2) - low(ay1, by1)) + 1e-10
    return (1 - overlap / union + (hull - union) / hull).sum()


def h_column_sum(w: Weights, x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(0)


def i_transpose(w: Weights, x: Tensor, y: Tensor) -> Tensor:
    return y + x.permute(0, 2, 1, 3)  # The sum takes the first operand's layout.


def j_squeeze_excite(w: Weights, x: Tensor) -> Tensor:
    pooled = functional.adaptive_avg_pool2d(x, 1)
    squeezed = functional.conv2d(pooled, w["squeeze.weight"], w["squeeze.bias"]).relu()
    return x * functional.conv2d(squeezed, w["excite.weight"], w["excite.bias"]).sigmoid()


def k_overhead(w: Weights, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return a * b + c


def l_linear(w: Weights, x: Tensor) -> Tensor:
    return functional.gelu(torch.addmm(w["bias"], x, w["matrix"]))


def m_conv(w: Weights, x: Tensor) -> Tensor:
    return _batch_norm(w, "norm", functional.conv2d(x, w["conv.weight"], padding=1)).relu()


def n_separable(w: Weights, x: Tensor) -> Tensor:
    x = functional.conv2d(x, w["depthwise.weight"], padding=1, groups=128)
    x = functional.conv2d(_batch_norm(w, "depthwise_norm", x).relu(), w["pointwise.weight"])
    return _batch_norm(w, "pointwise_norm", x).relu()


def matmul(w: Weights, x: Tensor, y: Tensor | None = None) -> Tensor:
    return x @ (w["matrix"] if y is None else y)


def resnet18(w: Weights, x: Tensor) -> Tensor:
    return _Networks(w).resnet(x)


resnet50 = resnet18


def mobilenet_v3_small(w: Weights, x: Tensor) -> Tensor:
    return _Networks(w).mobilenet_v3_small(x)


def bert_encoder(w: Weights, x: Tensor) -> Tensor:
    return _Networks(w).bert_encoder(x)


def causal_attention(w: Weights, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    heads = (x.swapaxes(1, 2) for x in (q, k, v))
    return functional.scaled_dot_product_attention(*heads, is_causal=True).swapaxes(1, 2)


class _Networks(Networks):
    def image(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last)

    def conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        weight, bias = self.w[f"{name}.weight"], self.w.get(f"{name}.bias")
        padding, groups = weight.shape[2] // 2, x.shape[1] // weight.shape[1]
        return functional.conv2d(x, weight, bias, stride, padding, groups=groups)

    def batch_norm(self, name: str, x: Tensor, epsilon: float = 1e-5) -> Tensor:
        return _batch_norm(self.w, name, x, epsilon)

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.w[f"{name}.weight"], self.w[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.w[f"{name}.weight"].T, self.w[f"{name}.bias"])

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def global_pool(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1)

    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v)

    def activate(self, name: str, x: Tensor) -> Tensor:
        return getattr(functional, name)(x)
