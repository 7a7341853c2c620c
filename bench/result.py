"""What the harness learns about one case. Its fields are the keys of the JSON."""

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["pass", "wrong", "error", "invalid"]

PEERS = ("inductor", "xla", "onnxruntime")


@dataclass
class Result:
    case: str
    status: Status = "error"
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
    passes_own_atol: bool | None = None
    fallback_ops: list[str] = field(default_factory=list)
    kernels: int | None = None
    compilations: int | None = None
    compile_ms: float | None = None
    peer_compile_ms: dict[str, float] = field(default_factory=dict)
    input_bytes: int = 0
    time_us: dict[str, float] = field(default_factory=dict)
    paddle_time_us: dict[str, float] = field(default_factory=dict)
    floor_us: float | None = None
    peak_bytes: dict[str, int] = field(default_factory=dict)
    page_faults: int | None = None
    version: int = 1

    @property
    def covered(self) -> bool:
        return self.status == "pass" and not self.fallback_ops

    @property
    def why_uncovered(self) -> str:
        if self.status == "pass":
            return "Paddle runs " + ", ".join(self.fallback_ops)
        return f"{self.status}: {self.reason}"

    @property
    def speedup(self) -> float | None:
        """Paddle's time over Canela's."""
        return self._best_over_canela(("paddle",))

    @property
    def peer_speedup(self) -> float | None:
        """The fastest further peer's time over Canela's."""
        return self._best_over_canela(PEERS)

    @property
    def label(self) -> str:
        return self.case.replace("test_sub_graph_", "")

    def _best_over_canela(self, others: tuple[str, ...]) -> float | None:
        times = [self.time_us[name] for name in others if name in self.time_us]
        return min(times) / self.time_us["canela"] if times else None
