"""Canela on a saved model's files, in a process without Paddle."""

from functools import partial

import canela
from bench.peers import Call, Model, Peer, timed


class Runner(Peer):
    def compile(self, model: Model) -> tuple[Call, float]:
        canela.set_num_threads(self.threads)
        loaded, seconds = timed(canela.load, model.file)
        return partial(loaded, *model.inputs), seconds
