"""Runs a program as compiled pieces, with Paddle's ops between them."""

from __future__ import annotations

import os
from collections.abc import Sequence

import paddle

from canela._core import Error, Executable, Unsupported, draw_seed, has_paddle_op
from canela._paddle import gradient_flow, traits
from canela._paddle.eager import PaddleStep
from canela._paddle.piece import Piece
from canela._paddle.place import Place
from canela._paddle.program import Op, Program, flatten
from canela._paddle.refusal import Refusal
from canela._paddle.schedule import schedule
from canela._report import count, section

Step = Piece | PaddleStep
Direct = tuple[Executable, list[int], list[int]]


class Plan:
    def __init__(
        self,
        program: Program,
        frozen: dict[int, paddle.Tensor],
        wanted: Sequence[int],
        place: Place,
        strict: bool,
    ) -> None:
        """`wanted` are the inputs that want gradients."""
        self.program = program
        self.inputs = program.inputs + program.lifted
        self.written = [i for i, tensor in enumerate(self.inputs) if tensor in program.written]
        self.pieces: list[Piece] = []
        """Every piece that it has had."""
        self._frozen = frozen
        # They are copied, since the caller may write to a result.
        self._frozen_outputs = [t for t in program.outputs if program.owner(t) in frozen]
        self._differentiated = gradient_flow.differentiated(program, wanted) if wanted else None
        self._place = place
        self._strict = strict
        self._reasons: dict[Op, str] = {}
        denied = os.environ.get("CANELA_DENY_OPS", "").replace(",", " ").split()
        denied = [name.removeprefix("pd_op.") for name in denied]
        for op in program.all_ops:
            if reason := self._reason_to_refuse(op, denied):
                self._refuse(op, reason)
        self._steps = self._cut(program.ops)

    def run(self, inputs: Sequence[paddle.Tensor]) -> list[paddle.Tensor]:
        tensors = dict(zip(self.inputs, inputs, strict=True))
        steps = self._steps
        done = 0
        # The pieces share one run of keys, so that the numbers do not depend on where the cuts are.
        seed: int | None = None
        while done < len(steps):
            step = steps[done]
            try:
                if isinstance(step, PaddleStep):
                    step.run(tensors)
                elif step.draws:
                    seed = draw_seed() if seed is None else seed
                    step.run(tensors, seed)
                    seed = (seed + step.draws) % 2**64
                else:
                    step.run(tensors, None)
            except Unsupported as error:
                steps = self._steps = self._cut_again(steps, done, error)
                continue
            for tensor in step.cut.last_uses:
                del tensors[tensor]
            done += 1
        tensors |= {tensor: tensors[tensor].clone() for tensor in self._frozen_outputs}
        return [tensors[tensor] for tensor in self.program.outputs]

    def direct(self) -> Direct | None:
        """For one piece without gradients: its executable, the inputs it takes, and each output's
        place among the inputs and the piece's results."""
        match self._steps:
            case [Piece(executable=Executable() as executable) as piece] if (
                self._differentiated is None and not self._frozen_outputs
            ):
                places = {tensor: i for i, tensor in enumerate(self.inputs + piece.cut.outputs)}
                outputs = [places[tensor] for tensor in self.program.outputs]
                return executable, [places[tensor] for tensor in piece.inputs], outputs
        return None

    def fallback_ops(self) -> list[str]:
        return [step.cut.ops[0].name for step in self._steps if step.cut.in_paddle]

    def kernels(self) -> int:
        pieces = (step for step in self._steps if isinstance(step, Piece))
        return sum(piece.executable.report().kernels for piece in pieces if piece.executable)

    def describe(self) -> str:
        match self._steps:
            case [Piece(executable=Executable() as executable)]:
                return executable.report().text
        lines = []
        for step in self._steps:
            op = step.cut.ops[0]
            if isinstance(step, PaddleStep):
                lines.append(f"Paddle runs {op.name}: {self._reasons[op]}")
            else:
                text = step.executable.report().text if step.executable else "not compiled yet"
                lines.append(section(f"Canela runs {count(len(step.cut.ops), 'op')}:", text))
        return "\n".join(lines)

    def _reason_to_refuse(self, op: Op, denied: list[str]) -> str | None:
        if op.name in denied or op.name.removesuffix("_") in denied:
            return "it is in CANELA_DENY_OPS"
        if not has_paddle_op(op.name):
            return "Canela does not have this op"
        if op.name.startswith("sync_batch_norm") and paddle.distributed.get_world_size() > 1:
            return "its statistics span several processes"
        if op.name in traits.OWN_GRADIENTS and set(op.defines) & (self._differentiated or set()):
            return "Paddle has a rule of its own for its gradient"
        elements = {self.program.types[t].element for t in flatten(op.operands + op.results)}
        if not elements.issubset([*traits.ELEMENTS.values(), traits.ARRAY]):
            return "Canela does not have its dtype"
        return None

    def _refuse(self, op: Op, reason: str) -> None:
        if self._strict:
            raise Error(f"{op.name} would run in Paddle, which strict=True forbids: {reason}")
        if self.program.has_flow:
            raise Refusal(f"it has control flow, and {op.name}: {reason}", self.program.op_names())
        self._reasons[op] = reason

    def _cut(self, ops: list[Op]) -> list[Step]:
        try:
            steps: list[Step] = [
                PaddleStep(self.program, cut, self._place)
                if cut.in_paddle
                else Piece(self.program, cut, self._frozen, self._differentiated, self._place)
                for cut in schedule(self.program, ops, set(self._reasons))
            ]
        except Refusal as refusal:
            raise Refusal(refusal.reason, self.program.op_names()) from None
        self.pieces += [step for step in steps if isinstance(step, Piece)]
        return steps

    def _cut_again(self, steps: list[Step], done: int, error: Unsupported) -> list[Step]:
        """Hands the op to Paddle. The piece has written nothing, so the call goes on from here."""
        piece = steps[done]
        assert isinstance(piece, Piece)
        for op in piece.culprits(error):
            self._refuse(op, str(error).removeprefix(f"{op.name}: "))
        try:
            return steps[:done] + self._cut([op for step in steps[done:] for op in step.cut.ops])
        except Refusal as refusal:
            if any(op.writes or op.has_effect for step in steps[:done] for op in step.cut.ops):
                raise Error(f"{error}; and {refusal.reason}") from None
            raise
