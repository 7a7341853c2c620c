"""The kernel suite in PyTorch, for Inductor and ONNX Runtime. `w` holds Paddle's weights."""

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers import Array

Weights = dict[str, Tensor]


class Kernel(torch.nn.Module):
    """One function of this file, with its weights as parameters that a compiler may freeze."""

    def __init__(self, name: str, weights: dict[str, Array]) -> None:
        super().__init__()
        self.function = globals()[name]
        self.names = list(weights)
        self.values = torch.nn.ParameterList(map(torch.tensor, weights.values()))
        self.eval().requires_grad_(False)

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = dict(zip(self.names, self.values, strict=True))
        return self.function(weights, *inputs).contiguous()


def _batch_norm(w: Weights, name: str, x: Tensor) -> Tensor:
    parts = (w[f"{name}.{part}"] for part in ("_mean", "_variance", "weight", "bias"))
    return functional.batch_norm(x, *parts)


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
