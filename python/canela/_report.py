"""What `explain` tells."""

import textwrap
from dataclasses import dataclass
from typing import Any

from canela._core import Error


@dataclass(frozen=True, repr=False)
class Report:
    """How the most recent call ran, and what has been compiled so far."""

    kernels: int
    """Canela's kernels in the most recent call."""
    fallback_ops: list[str]
    """The names of the ops that Paddle ran in that call, each once."""
    compilations: int
    """The number of compilations over all calls."""
    compile_ms: float
    """The time that those compilations took."""
    details: str
    traces: int = 0
    """The distinct sequences of ops that calls have recorded, whatever their sizes and numbers."""
    python_calls: int = 0
    """The calls in which the function's Python has run."""
    trace_ms: float = 0
    """What those calls spent outside compiled code."""
    eager_calls: int = 0
    """The calls in which Paddle ran ops and Canela no kernel."""
    eager_ms: float = 0

    def __repr__(self) -> str:
        summary = (
            f"{count(self.kernels, 'kernel')}, "
            f"{count(self.compilations, 'compilation')} in {self.compile_ms:.0f} ms"
        )
        if self.python_calls:
            summary += (
                f"; {count(self.traces, 'trace')}, Python in {count(self.python_calls, 'call')} "
                f"for {self.trace_ms:.0f} ms; "
                f"{count(self.eager_calls, 'eager call')} in {self.eager_ms:.0f} ms"
            )
        fallback = f"in Paddle: {', '.join(self.fallback_ops)}" if self.fallback_ops else ""
        return "\n".join(part for part in (summary, fallback, self.details.rstrip()) if part)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def section(title: str, body: str) -> str:
    return f"{title}\n{textwrap.indent(body, '  ')}".rstrip()


def explain(compiled: Any) -> Report:
    """Reports on a result of `to_static` or `load`."""
    for candidate in (compiled, getattr(compiled, "forward", None)):
        if hasattr(type(candidate), "_explain"):
            return candidate._explain()  # type: ignore[union-attr]
    raise Error(
        f"explain: expected a result of canela.to_static or canela.load, "
        f"got {type(compiled).__name__}"
    )
