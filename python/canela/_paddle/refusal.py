"""Why a whole call runs in Paddle."""

from __future__ import annotations

from collections.abc import Sequence


class Refusal(Exception):
    """Only Paddle can be trusted with this call. It never reaches the user."""

    def __init__(self, reason: str, ops: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.ops = list(ops) or ["<untraced>"]

    def detached(self) -> Refusal:
        """A copy that can be stored, since it holds no frames and so no tensors."""
        return Refusal(self.reason, self.ops)
