"""Canela on a saved model's files, in a process without Paddle."""

from functools import partial

import canela
from bench.peers import Call, Model, Peer, timed


class Runner(Peer):
    def compile(self, model: Model) -> tuple[Call, float]:
        """The time runs from the files to the first result."""
        canela.set_num_threads(self.threads)
        loaded, loading = timed(canela.load, model.file)
        call = partial(loaded, *model.inputs)
        return call, loading + timed(call)[1]
