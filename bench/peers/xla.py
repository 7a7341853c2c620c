"""XLA through jax.jit, with the weights as constants."""

from functools import partial

import jax

from bench.peers import Call, Model, Peer, jax_cases, timed


class Runner(Peer):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        jax.config.update("jax_platforms", "cpu")
        # Every call is waited for, so handing it to another thread would only add latency.
        jax.config.update("jax_cpu_enable_async_dispatch", False)

    def compile(self, model: Model) -> tuple[Call, float]:
        arrays = jax.device_put(model.inputs)
        # The weights stay NumPy's, so that arithmetic on them alone costs XLA no compile time.
        jitted = jax.jit(partial(getattr(jax_cases, model.definition), model.weights))
        _, seconds = timed(jitted.lower(*arrays).compile)
        return lambda: [jitted(*arrays).block_until_ready()], seconds
