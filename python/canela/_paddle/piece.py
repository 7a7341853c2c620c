"""The part of a program that Canela compiles."""

from __future__ import annotations

import threading
from collections.abc import Set

import paddle

from canela._core import Executable, Unsupported
from canela._paddle import autograd, gradient_flow
from canela._paddle.eager import Tensors
from canela._paddle.place import Place
from canela._paddle.program import Op, Program
from canela._paddle.schedule import Cut
from canela._paddle.writer import Writer


class Piece:
    """Is read at its first call, when the tensors that Paddle's ops give it are known."""

    def __init__(
        self,
        program: Program,
        cut: Cut,
        frozen: Tensors,
        differentiated: Set[int] | None,
        place: Place,
    ) -> None:
        """`differentiated` is None if no input of the whole program wants gradients."""
        self.cut = cut
        self.inputs = [tensor for tensor in cut.inputs if tensor not in frozen]
        self.draws = sum(op.takes_key for op in cut.ops)
        self.executable: Executable | None = None
        self._program = program
        self._frozen = frozen
        self._place = place
        self._origins: list[Op | None] = []
        self._lock = threading.RLock()  # A signal handler may call the function again.

        self._is_training = differentiated is not None
        carrying = differentiated or frozenset()
        self._differentiated = [i for i, tensor in enumerate(self.inputs) if tensor in carrying]
        names = program.names
        self._names = [f"'{names[t]}'" if t in names else "a tensor" for t in self.inputs]
        # Autograd must see these writes, so they become results, which Paddle then assigns.
        overwritten = {tensor for op in cut.ops for tensor in gradient_flow.overwritten(op)}
        self._assigned = [t for t in self.inputs if t in overwritten and t in carrying]

    def run(self, tensors: Tensors, seed: int | None) -> None:
        executable = self.executable or self._read(tensors)
        inputs = [tensors[tensor] for tensor in self.inputs]
        if self._differentiated:
            for tensor in self._assigned:
                inputs[self.inputs.index(tensor)] = tensors[tensor].clone()
            results, tape = executable.record_on_paddle(inputs, seed)
            autograd.join(tape, inputs, self._names, self._differentiated, results)
            for tensor in reversed(self._assigned):
                new, old = results.pop(), tensors[tensor]
                # Assigning a constant would leave the old elements their gradient.
                paddle.assign(new, old.zero_() if new.stop_gradient else old)
        elif self._is_training:
            with paddle.no_grad():  # Or a view of an input would pass gradients on.
                results = executable.run_on_paddle(inputs, seed)
        else:
            results = executable.run_on_paddle(inputs, seed)
        tensors.update(zip(self.cut.outputs, results, strict=True))

    def culprits(self, error: Unsupported) -> list[Op]:
        culprit = self._origins[error.position] if error.position >= 0 else None
        return [culprit] if culprit else self.cut.ops

    def _read(self, tensors: Tensors) -> Executable:
        writer = Writer(self._program, bool(self._differentiated))
        constants = {}
        for tensor in self.cut.inputs:
            name = writer.add_input(tensor, tensors[tensor])
            if tensor in self._frozen:
                constants[name] = self._frozen[tensor]
        for tensor in self._assigned:
            writer.add_copy(tensor)
        for op in self.cut.ops:
            writer.add_op(op)
        for column, tensor in enumerate(self.cut.outputs + self._assigned):
            writer.add_output(column, tensor)
        self._origins = writer.origins
        with self._lock:
            if self.executable is None:
                self.executable = Executable.from_paddle_json(
                    writer.text(), constants, self._differentiated, *self._place
                )
            return self.executable
