"""TorchInductor: static shapes, frozen weights, channels-last convolutions."""

from functools import partial

import torch
from torch._inductor import config
from torch._inductor.cpu_vec_isa import pick_vec_isa

from bench.peers import Call, Model, pytorch, timed

VECTOR_BITS = {"AVX2": 256, "AVX512": 512}


class Runner(pytorch.Runner):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        config.compile_threads = 1  # Starts no pool of processes to run beside the timings.
        # When its probe fails to compile, Inductor silently emits narrower or scalar code.
        host, picked = torch.backends.cpu.get_cpu_capability(), pick_vec_isa()
        if picked.bit_width() < VECTOR_BITS.get(host, 1):
            raise RuntimeError(f"Inductor picked the instruction set {picked} on a {host} host")

    def compile(self, model: Model) -> tuple[Call, float]:
        torch.compiler.reset()  # All cases share one `forward`, whose variants are capped.
        config.freezing = not model.cotangents
        case = pytorch.Case(model)
        compiled = torch.compile(case, fullgraph=True, dynamic=False)
        call: Call = partial(compiled, *map(torch.from_numpy, model.inputs))
        if model.cotangents:
            call = pytorch.training_step(case, compiled, model)
        return call, timed(call)[1]
