"""The bundled cases that are written once, over the layers that PyTorch and JAX each supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

Tensor = Any

MOBILENET_STRIDES = (2, 2, 1, 2, 1, 1, 1, 1, 2, 1, 1)
MOBILENET_RELU_BLOCKS = 3
MOBILENET_EPSILON = 1e-3
BERT_HEADS = 12


class Definitions(ABC):
    """Each case is a method. A subclass adds the cases whose fastest form is its framework's own.

    Layers find Paddle's weights in `w` by name. Images are in the layout that `image` gives.
    """

    xp: Any
    """The array module: torch or jax.numpy."""

    def __init__(self, w: dict[str, Tensor]) -> None:
        self.w = w

    @classmethod
    def function(cls, case: str) -> Callable[..., Tensor]:
        """The case as a function of the weights and then the inputs."""
        return lambda w, *inputs: getattr(cls(w), case)(*inputs)

    @abstractmethod
    def columns(self, x: Tensor) -> Sequence[Tensor]: ...
    @abstractmethod
    def image(self, x: Tensor) -> Tensor: ...
    @abstractmethod
    def conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        """Pads by half the kernel, and takes the groups from the weight's shape."""

    @abstractmethod
    def batch_norm(self, name: str, x: Tensor, epsilon: float = 1e-5) -> Tensor: ...
    @abstractmethod
    def layer_norm(self, name: str, x: Tensor) -> Tensor: ...
    @abstractmethod
    def linear(self, name: str, x: Tensor) -> Tensor: ...
    @abstractmethod
    def max_pool(self, x: Tensor) -> Tensor:
        """Over 3x3 windows, with a stride of 2 and a padding of 1."""

    @abstractmethod
    def global_pool(self, x: Tensor) -> Tensor: ...
    @abstractmethod
    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Of [batch, head, token, feature] tensors."""

    @abstractmethod
    def activate(self, name: str, x: Tensor) -> Tensor:
        """By relu, gelu, hardswish or hardsigmoid."""

    def d_gelu(self, x: Tensor) -> Tensor:
        return self.activate("gelu", x + self.w["bias"])

    def e_rotary(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return x * cos + self.xp.concatenate([-x[..., 48:], x[..., :48]], -1) * sin

    def g_giou(self, a: Tensor, b: Tensor) -> Tensor:
        (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = self.columns(a), self.columns(b)
        low, high = self.xp.minimum, self.xp.maximum
        width = (low(ax2, bx2) - high(ax1, bx1)).clip(0)
        overlap = width * (low(ay2, by2) - high(ay1, by1)).clip(0)
        union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - overlap + 1e-10
        hull = (high(ax2, bx2) - low(ax1, bx1)) * (high(ay2, by2) - low(ay1, by1)) + 1e-10
        return (1 - overlap / union + (hull - union) / hull).sum()

    def h_column_sum(self, x: Tensor, y: Tensor) -> Tensor:
        return (x * y).sum(0)

    def k_overhead(self, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return a * b + c

    def matmul(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        return x @ (self.w["matrix"] if y is None else y)

    def resnet18(self, x: Tensor) -> Tensor:
        x = self.batch_norm("bn1", self.conv("conv1", self.image(x), 2))
        x = self.max_pool(self.activate("relu", x))
        for stage in (1, 2, 3, 4):
            for index, block in enumerate(self._children(f"layer{stage}")):
                x = self._residual_block(block, x, 2 if stage > 1 and index == 0 else 1)
        return self.linear("fc", self.global_pool(x).reshape(len(x), -1))

    resnet50 = resnet18  # The weights say how many blocks there are, and of which kind.

    def mobilenet_v3_small(self, x: Tensor) -> Tensor:
        x = self.activate("hardswish", self._conv_norm("conv", self.image(x), 2))
        for index, stride in enumerate(MOBILENET_STRIDES):
            activation = "relu" if index < MOBILENET_RELU_BLOCKS else "hardswish"
            x = self._inverted_block(f"blocks.{index}", x, stride, activation)
        x = self.global_pool(self.activate("hardswish", self._conv_norm("lastconv", x)))
        x = self.activate("hardswish", self.linear("classifier.0", x.reshape(len(x), -1)))
        return self.linear("classifier.3", x)

    def bert_encoder(self, x: Tensor) -> Tensor:
        for layer in self._children("layers"):
            parts = (self.linear(f"{layer}.self_attn.{part}_proj", x) for part in "qkv")
            heads = (y.reshape(*x.shape[:2], BERT_HEADS, -1).swapaxes(1, 2) for y in parts)
            y = self.attention(*heads).swapaxes(1, 2).reshape(x.shape)
            x = self.layer_norm(f"{layer}.norm1", x + self.linear(f"{layer}.self_attn.out_proj", y))
            y = self.activate("gelu", self.linear(f"{layer}.linear1", x))
            x = self.layer_norm(f"{layer}.norm2", x + self.linear(f"{layer}.linear2", y))
        return x

    def _residual_block(self, name: str, x: Tensor, stride: int) -> Tensor:
        strides = (1, stride, 1) if self._has(f"{name}.conv3") else (stride, 1)
        y = x
        for i, step in enumerate(strides, 1):
            y = y if i == 1 else self.activate("relu", y)
            y = self.batch_norm(f"{name}.bn{i}", self.conv(f"{name}.conv{i}", y, step))
        if self._has(f"{name}.downsample.0"):
            x = self.conv(f"{name}.downsample.0", x, stride)
            x = self.batch_norm(f"{name}.downsample.1", x)
        return self.activate("relu", y + x)

    def _inverted_block(self, name: str, x: Tensor, stride: int, activation: str) -> Tensor:
        y = x
        if self._has(f"{name}.expand_conv.0"):
            y = self.activate(activation, self._conv_norm(f"{name}.expand_conv", y))
        y = self.activate(activation, self._conv_norm(f"{name}.bottleneck_conv", y, stride))
        if self._has(f"{name}.mid_se.fc1"):
            squeezed = self.activate("relu", self.conv(f"{name}.mid_se.fc1", self.global_pool(y)))
            y = y * self.activate("hardsigmoid", self.conv(f"{name}.mid_se.fc2", squeezed))
        y = self._conv_norm(f"{name}.linear_conv", y)
        return x + y if x.shape == y.shape else y

    def _conv_norm(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        return self.batch_norm(f"{name}.1", self.conv(f"{name}.0", x, stride), MOBILENET_EPSILON)

    def _has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.w

    def _children(self, name: str) -> list[str]:
        """The names of the layers in a list of layers."""
        indices = {key.split(".")[1] for key in self.w if key.startswith(f"{name}.")}
        return [f"{name}.{index}" for index in range(len(indices))]
