"""Checks and times one case in every engine. It runs in a worker, which a GPU fault may end."""

import statistics
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from bench.compare import TOLERANCES
from bench.gpu import bridge, suite
from bench.gpu.suite import Array
from bench.peers import torch_cases
from bench.worker import one_line

ROUNDS = 7
WARM_UP_CALLS = 3
# The calls of a batch queue up behind each other, so its time is the GPU's. Starting the first and
# noticing the last take under 0.1 ms. Events would serve too, but XLA keeps its stream to itself.
BATCH_SECONDS = 0.03
MAX_BATCH = 200


@dataclass(frozen=True)
class Contender:
    call: Callable[[], Any]
    wait: Callable[[Any], object]
    read: Callable[[Any], Array] | None

    def seconds_a_call(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = self.call()
        self.wait(result)
        return (time.perf_counter() - start) / calls


class Timer:
    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True

    def measure(self, name: str, size: suite.Size, peer_device: str) -> dict[str, Any]:
        case = Case(name, size, peer_device)
        makers: dict[str, Callable[[], Contender]] = {
            "canela": partial(case.canela, size),
            "canela_dynamic": partial(case.canela, "dynamic"),
            "inductor": case.inductor,
            "xla": case.xla,
            "copy": case.copy,
        }
        contenders, batches, failures = {}, {}, {}
        for engine, make in makers.items():
            try:
                contender = make()
                contender.seconds_a_call(WARM_UP_CALLS)
                case.check(contender)
                calls = round(BATCH_SECONDS / contender.seconds_a_call(WARM_UP_CALLS))
            except Exception as error:  # The other engines are still worth timing.
                traceback.print_exc()
                failures[engine] = one_line(error)
            else:
                contenders[engine], batches[engine] = contender, min(max(calls, 1), MAX_BATCH)

        rounds = [
            {engine: c.seconds_a_call(batches[engine]) for engine, c in contenders.items()}
            for _ in range(ROUNDS)
        ]
        samples = {engine: [1e6 * times[engine] for times in rounds] for engine in contenders}
        return {
            "shapes": [array.shape for array in case.arguments],
            "bytes": case.bytes,
            "kernels": case.programs[size].kernels() if "canela" in samples else None,
            "time_us": {engine: statistics.median(times) for engine, times in samples.items()},
            "rounds_us": samples,
            "failures": failures,
        }


class Case:
    """Every engine takes the weights as arguments, and multiplies in float32."""

    def __init__(self, name: str, size: suite.Size, peer_device: str) -> None:
        self._name, self._device = name, peer_device
        self.arguments, self._weights = suite.random_inputs(bridge.SUITE, name, size)
        self.programs: dict[str, bridge.Program] = {}
        torch.cuda.empty_cache()  # Three allocators share the memory.
        self._expected = getattr(torch_cases, name)(*self._torch_inputs(torch.float64))
        torch.cuda.empty_cache()
        arrays = [*self.arguments, *self._weights.values()]
        self.bytes = 4 * (sum(array.size for array in arrays) + self._expected.numel())
        """Reading each input once, and writing the result."""

    def check(self, contender: Contender) -> None:
        """Against eager PyTorch in float64."""
        if contender.read:
            got = torch.from_numpy(contender.read(contender.call())).to(self._device).double()
            rtol, atol = TOLERANCES["float32"]
            atol *= self._expected.abs().max().item()
            torch.testing.assert_close(got, self._expected, rtol=rtol, atol=atol)

    def canela(self, form: Any) -> Contender:
        arrays = [*self.arguments, *self._weights.values()]
        inputs = [bridge.Tensor.copy_of(array, on_gpu=True) for array in arrays]
        self.programs[form] = bridge.Program(suite.program_file(bridge.SUITE, self._name, form))
        call = partial(self.programs[form], inputs)
        return Contender(call, bridge.Tensor.wait, bridge.Tensor.numpy)

    def inductor(self) -> Contender:
        function = getattr(torch_cases, self._name)
        torch.backends.cudnn.allow_tf32 = False
        torch.compiler.reset()
        compiled = torch.compile(
            lambda *inputs: function(*inputs).contiguous(), fullgraph=True, dynamic=False
        )
        call = partial(compiled, *self._torch_inputs(torch.float32))
        return Contender(call, self._wait_for_torch, lambda result: result.cpu().numpy())

    def xla(self) -> Contender:
        import jax  # A JAX that does not load costs only its own column.

        from bench.peers import jax_cases

        jax.config.update("jax_default_matmul_precision", "highest")
        inputs = jax.device_put((self._weights, *self.arguments), jax.devices(self._device)[0])
        call = partial(jax.jit(getattr(jax_cases, self._name)), *inputs)
        return Contender(call, jax.block_until_ready, np.array)

    def copy(self) -> Contender:
        source = torch.rand(self.bytes // 8, device=self._device)
        return Contender(
            partial(torch.empty_like(source).copy_, source), self._wait_for_torch, None
        )

    def _torch_inputs(self, dtype: Any) -> list[Any]:
        def moved(array: Array) -> Any:
            return torch.from_numpy(array).to(self._device).to(dtype)

        return [{key: moved(w) for key, w in self._weights.items()}, *map(moved, self.arguments)]

    def _wait_for_torch(self, result: Any) -> None:
        torch.get_device_module(self._device).synchronize()
