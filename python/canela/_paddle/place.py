"""Where a call runs."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import paddle

from canela._core import Error, device_of
from canela._paddle.options import Options
from canela._paddle.program import Program

# A CPU tensor of up to this many elements, such as a shape or a scalar, may join GPU tensors.
MAX_CPU_ELEMENTS = 64


class Place(NamedTuple):
    device: str
    """Of Canela's kernels."""
    is_staged: bool
    """Whether that is a GPU although Paddle's tensors are on the CPU."""
    allow_tf32: bool

    def for_op(self, attributes: dict[str, Any]) -> Any:
        """Where one of Paddle's ops makes a tensor from nothing."""
        wants_cpu = "place" in attributes and attributes["place"].is_cpu_place()
        if self.device == "cpu" or self.is_staged or wants_cpu:
            return paddle.CPUPlace()
        return paddle.CUDAPlace(int(self.device.removeprefix("cuda:")))


def place_of(
    program: Program, tensors: Sequence[paddle.Tensor], frozen: Container[int], options: Options
) -> Place:
    """`tensors` are the program's inputs. Frozen ones are compiled in, from wherever they are."""
    inputs = [
        (number, device_of(tensor) or "cpu", tensor.size)
        for number, tensor in zip(program.inputs, tensors, strict=True)
    ]
    inputs.sort(key=lambda entry: entry[0] in frozen)
    on_gpus = [(number, device) for number, device, _ in inputs if device != "cpu"]
    if not on_gpus:
        kind, _, index = paddle.get_device().partition(":")
        if not inputs and kind == "gpu":
            return Place(f"cuda:{index}", False, options.allow_tf32)
        return Place(options.device, options.device != "cpu", options.allow_tf32)

    first, gpu = on_gpus[0]
    for number, device, size in inputs:
        may_join = number in frozen or (device == "cpu" and size <= MAX_CPU_ELEMENTS)
        if device != gpu and not may_join:
            raise Error(
                f"'{program.names[number]}' is on {_name(device)} but '{program.names[first]}' is "
                f"on {_name(gpu)}; only a CPU tensor of up to {MAX_CPU_ELEMENTS} elements may join "
                "tensors on a GPU"
            )
    return Place(gpu, False, options.allow_tf32)


def _name(device: str) -> str:
    return device.replace("cuda", "gpu")
