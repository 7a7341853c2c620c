"""The callable that `to_static` makes of a whole function."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

from canela._paddle.arguments import Arguments, Parameters
from canela._paddle.callee import Callee
from canela._paddle.options import Options
from canela._paddle.refusal import Announcer, Refusal
from canela._paddle.variants import Family, Planner, Variant
from canela._paddle.wrapper import Wrapper, report_on
from canela._report import Report

# Bounds the traces that are kept. Further kinds of arguments run in Paddle.
MAX_FAMILIES = 64

# Paddle traces into one default program for the whole process. A fork waits for a trace to end.
tracing = threading.RLock()
os.register_at_fork(
    before=tracing.acquire, after_in_parent=tracing.release, after_in_child=tracing.release
)


class Function(Wrapper, Callee):
    def __init__(
        self,
        function: Callable[..., Any],
        options: Options,
        shared: tuple[Planner, Announcer] | None = None,
    ) -> None:
        self._wrap(function, options)
        self._planner, announcer = shared or self._new_state()
        Callee.__init__(self, function, Parameters(function, options.input_spec), announcer)
        self._families: dict[Hashable, Family] = {}

    def _variant_for(self, arguments: Arguments) -> Variant:
        kind = arguments.kind, self.layer is not None and self.layer.training
        with tracing:
            if kind not in self._families:
                if len(self._families) >= MAX_FAMILIES and not self.options.strict:
                    return Variant(Refusal("it is called with too many kinds of arguments"))
                self._families[kind] = Family(self.function, self._planner, self.options.strict)
            family = self._families[kind]
            if variant := family.find(arguments):
                return variant
            if family.drop_outdated():
                self._forget()
            self._note_example(arguments.args, arguments.kwargs)
            return family.add(arguments)

    def _explain(self) -> Report:
        return report_on([self._latest.outcome] if self._latest else [], self._planner.plans)
