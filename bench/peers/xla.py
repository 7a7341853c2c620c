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

    def prepare(self, model: Model) -> None:
        """Times compiling with the weights as arguments: large constants slow it down 3-5x."""
        traced = jax.make_jaxpr(_function(model))(*model.inputs)
        jitted = jax.jit(partial(jax.core.eval_jaxpr, traced.jaxpr))
        _, self._seconds = timed(jitted.lower(traced.consts, *model.inputs).compile)

    def compile(self, model: Model) -> tuple[Call, float]:
        arrays, jitted = jax.device_put(model.inputs), jax.jit(_function(model))
        _, seconds = timed(jitted.lower(*arrays).compile)
        return lambda: [jitted(*arrays).block_until_ready()], min(seconds, self._seconds)


def _function(model: Model) -> partial[jax.Array]:
    # The weights stay NumPy's, so that arithmetic on them alone costs XLA no compile time.
    return partial(jax_cases.Cases.function(model.definition), model.weights)
