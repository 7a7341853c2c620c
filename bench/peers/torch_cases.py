"""The bundled cases in PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.definitions import Definitions


class Cases(Definitions):
    xp = torch

    def a_layer_norm(self, x: Tensor, residual: Tensor) -> Tensor:
        scale, bias = self.w["scale"], self.w["bias"]
        return functional.layer_norm(x + residual, scale.shape, scale, bias)

    def b1_rms_norm(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * self.w["scale"]

    b2_rms_norm = b1_rms_norm

    def c_softmax(self, scores: Tensor, mask: Tensor) -> Tensor:
        return (scores / 8 + mask).softmax(-1)

    def f_batch_norm(self, x: Tensor, residual: Tensor) -> Tensor:
        return functional.hardswish(self.batch_norm("norm", x)) + residual

    def i_transpose(self, x: Tensor, y: Tensor) -> Tensor:
        return y + x.permute(0, 2, 1, 3)  # The sum takes the first operand's layout.

    def j_squeeze_excite(self, x: Tensor) -> Tensor:
        squeezed = self.conv("squeeze", self.global_pool(x)).relu()
        return x * self.conv("excite", squeezed).sigmoid()

    def l_linear(self, x: Tensor) -> Tensor:
        return functional.gelu(torch.addmm(self.w["bias"], x, self.w["matrix"]))

    def m_conv(self, x: Tensor) -> Tensor:
        return self.batch_norm("norm", self.conv("conv", x)).relu()

    def n_separable(self, x: Tensor) -> Tensor:
        x = self.batch_norm("depthwise_norm", self.conv("depthwise", x)).relu()
        return self.batch_norm("pointwise_norm", self.conv("pointwise", x)).relu()

    def causal_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        heads = (x.swapaxes(1, 2) for x in (q, k, v))
        return functional.scaled_dot_product_attention(*heads, is_causal=True).swapaxes(1, 2)

    def columns(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.split(1, -1)

    def image(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last)

    def conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        weight, bias = self.w[f"{name}.weight"], self.w.get(f"{name}.bias")
        padding, groups = weight.shape[2] // 2, x.shape[1] // weight.shape[1]
        return functional.conv2d(x, weight, bias, stride, padding, groups=groups)

    def batch_norm(self, name: str, x: Tensor, epsilon: float = 1e-5) -> Tensor:
        parts = (self.w[f"{name}.{part}"] for part in ("_mean", "_variance", "weight", "bias"))
        return functional.batch_norm(x, *parts, training=torch.is_grad_enabled(), eps=epsilon)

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
