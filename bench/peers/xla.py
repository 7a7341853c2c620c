"""XLA through jax.jit, with the weights as constants."""

import time

import jax

from bench.peers import Array, Call, Peer, suite_jax


class Runner(Peer):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        jax.config.update("jax_platforms", "cpu")
        # Every call is waited for, so handing it to another thread would only add latency.
        jax.config.update("jax_cpu_enable_async_dispatch", False)

    def compile(
        self, kernel: str, inputs: list[Array], weights: dict[str, Array]
    ) -> tuple[Call, float]:
        arrays, constants = jax.device_put((inputs, weights))
        jitted = jax.jit(lambda *args: getattr(suite_jax, kernel)(constants, *args))
        lowered = jitted.lower(*arrays)
        start = time.perf_counter()
        lowered.compile()
        return lambda: jitted(*arrays).block_until_ready(), time.perf_counter() - start
