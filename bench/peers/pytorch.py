"""PyTorch eager, with channels-last convolutions."""

from collections.abc import Callable
from functools import partial

import torch

from bench.peers import Call, Model, Peer
from bench.peers.torch_cases import Cases


class Case(torch.nn.Module):
    """A bundled case, with its weights as parameters that a compiler may freeze."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.function = Cases.function(model.definition)
        self.names = list(model.weights)
        self.values = torch.nn.ParameterList(map(torch.tensor, model.weights.values()))
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)
        for name in model.trained:
            self.weights()[name].requires_grad_()

    def weights(self) -> dict[str, torch.Tensor]:
        return dict(zip(self.names, self.values, strict=True))

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        return [self.function(self.weights(), *inputs).contiguous()]


def training_step(case: Case, forward: Callable[..., list[torch.Tensor]], model: Model) -> Call:
    inputs = [torch.from_numpy(array).requires_grad_() for array in model.inputs]
    leaves = inputs + [case.weights()[name] for name in model.trained]
    cotangents = list(map(torch.from_numpy, model.cotangents))

    @torch.enable_grad()
    def step() -> list[torch.Tensor]:
        outputs = forward(*inputs)
        gradients = torch.autograd.grad(outputs, leaves, cotangents)
        return [*(y.detach() for y in outputs), *gradients]

    return step


class Runner(Peer):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)

    def compile(self, model: Model) -> tuple[Call, float | None]:
        case = Case(model)
        if model.cotangents:
            return training_step(case, case, model), None
        method = getattr(Cases(case.weights()), model.definition)  # Bound once, outside the timing.
        call = partial(method, *map(torch.from_numpy, model.inputs))
        return lambda: [call().contiguous()], None
