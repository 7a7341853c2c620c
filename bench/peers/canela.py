"""Canela, loaded as a peer is, so that its memory is measured as a peer's is."""

import paddle

import canela
from bench import loaders
from bench.peers import Call, Model, Peer


class Runner(Peer):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        loaders.start_paddle(threads)
        canela.set_num_threads(threads)

    def prepare(self, model: Model) -> None:
        self._case = loaders.load(model.file, model.variant)
        paddle.set_grad_enabled(False)

    def compile(self, model: Model) -> tuple[Call, None]:
        fast = canela.to_static(self._case.net, self._case.specs, freeze=True)
        return lambda: paddle.utils.flatten(fast(*self._case.inputs)), None
