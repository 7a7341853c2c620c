"""Why a whole call runs in Paddle."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from canela._core import Error

log = logging.getLogger("canela")


class Refusal(Exception):
    """Only Paddle can be trusted with this call. It never reaches the user."""

    def __init__(self, reason: str, ops: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.ops = list(ops) or ["<untraced>"]

    def detached(self) -> Refusal:
        """A copy that can be stored, since it holds no frames and so no tensors."""
        return Refusal(self.reason, self.ops)


class Announcer:
    """Tells the user that a function runs in Paddle, once for each reason."""

    def __init__(self, name: str, strict: bool) -> None:
        self._name = name
        self._strict = strict
        self._logged: set[str] = set()

    def announce(self, refusal: Refusal) -> None:
        reason = refusal.reason
        if self._strict:
            raise Error(f"{self._name} would run in Paddle, which strict=True forbids: {reason}")
        if reason not in self._logged:
            self._logged.add(reason)
            log.warning("%s runs in Paddle, not Canela: %s", self._name, reason)
