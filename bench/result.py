"""What the harness learns about one case. Its fields are the keys of the JSON."""

from dataclasses import dataclass, field
from typing import Literal

from bench.peers import PEERS

Status = Literal["pass", "wrong", "error", "invalid"]
# A case this close to its floor cannot be expected to go faster, and has met any target.
NEAR_FLOOR = 1.15


@dataclass
class Result:
    case: str
    status: Status = "error"
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
    is_graphnet: bool = False
    frozen: bool = False
    trained: bool = False
    passes_own_atol: bool | None = None
    passes_own_test: bool | None = None
    fallback_ops: list[str] = field(default_factory=list)
    kernels: int | None = None
    compilations: int | None = None
    compile_ms: float | None = None
    peer_compile_ms: dict[str, float] = field(default_factory=dict)
    peers_left_out: dict[str, str] = field(default_factory=dict)
    input_bytes: int = 0
    flops: int | None = None
    time_us: dict[str, float] = field(default_factory=dict)
    paddle_time_us: dict[str, float] = field(default_factory=dict)
    floor_us: float | None = None
    fma_us: float | None = None
    peak_bytes: dict[str, int] = field(default_factory=dict)
    footprint_bytes: dict[str, int] = field(default_factory=dict)
    held_bytes: dict[str, int] = field(default_factory=dict)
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
        """The fastest time of the peers and Paddle over Canela's, if a peer was timed."""
        has_peer = any(name in self.time_us for name in PEERS)
        return self._best_over_canela(("paddle", *PEERS)) if has_peer else None

    @property
    def share_of_peak(self) -> float | None:
        return self.fma_us and self.fma_us / self.time_us["canela"]

    @property
    def least_us(self) -> float | None:
        """The floor: the longer of the times to copy its bytes and to do its arithmetic."""
        return max(filter(None, (self.floor_us, self.fma_us)), default=None)

    @property
    def is_near_floor(self) -> bool:
        return self.least_us is not None and self.time_us["canela"] <= NEAR_FLOOR * self.least_us

    @property
    def label(self) -> str:
        return self.case.replace("test_sub_graph_", "")

    def _best_over_canela(self, others: tuple[str, ...]) -> float | None:
        times = [self.time_us[name] for name in others if name in self.time_us]
        return min(times) / self.time_us["canela"] if times else None
