"""TorchInductor: static shapes, frozen weights, channels-last convolutions."""

import time
from functools import partial

import torch
from torch._inductor import config
from torch._inductor.cpu_vec_isa import pick_vec_isa

from bench.peers import Array, Call, Peer
from bench.peers.suite_torch import Kernel

VECTOR_BITS = {"AVX2": 256, "AVX512": 512}


class Runner(Peer):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        config.freezing = True
        config.compile_threads = 1  # Starts no pool of processes to run beside the timings.
        # When its probe fails to compile, Inductor silently emits narrower or scalar code.
        host, picked = torch.backends.cpu.get_cpu_capability(), pick_vec_isa()
        if picked.bit_width() < VECTOR_BITS.get(host, 1):
            raise RuntimeError(f"Inductor picked the instruction set {picked} on a {host} host")

    def compile(
        self, kernel: str, inputs: list[Array], weights: dict[str, Array]
    ) -> tuple[Call, float]:
        torch.compiler.reset()  # All kernels share one `forward`, whose variants are capped.
        module = Kernel(kernel, weights).to(memory_format=torch.channels_last)
        compiled = torch.compile(module, fullgraph=True, dynamic=False)
        call = partial(compiled, *map(torch.tensor, inputs))
        start = time.perf_counter()
        call()
        return call, time.perf_counter() - start
