"""Times whole Python calls in interleaved rounds."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from bench import memory

ROUNDS = 7
MAX_WARM_UP_CALLS = 10
WARM_UP_TURNS = 30  # Warming up stops after the time of this many turns.
STRAY_FAULTS = 16  # Small allocations cause a few page faults in any call.
# Calls are batched to last this long, a thousand times what reading the clock costs.
SAMPLE_SECONDS = 1e-4
# Longer than two scheduler ticks, at which other threads' CPU time is brought up to date.
QUIET_SECONDS = 0.01
MAX_QUIET_WAITS = 30

# Runs for about the given seconds, and returns the median seconds of a call.
Turn = Callable[[float], float]
Key = TypeVar("Key")


@dataclass(frozen=True)
class Traffic:
    """The latency of each call that concurrent callers made, and the seconds that all took."""

    latencies: tuple[float, ...] = ()
    seconds: float = 0

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(self.latencies + other.latencies, self.seconds + other.seconds)

    @property
    def calls_a_second(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def p99_ms(self) -> float:
        return 1e3 * statistics.quantiles(self.latencies, n=100, method="inclusive")[-1]


def interleave(turns: Mapping[Key, Turn], seconds_each: float, min_rounds: int) -> dict[Key, float]:
    """Gives each contender a turn a round; returns the median of its turns, in microseconds."""
    medians: dict[Key, list[float]] = {name: [] for name in turns}
    deadline = 0.0
    for done in range(1, ROUNDS + 1):
        for name, turn in turns.items():
            medians[name].append(turn(seconds_each / ROUNDS))
        if done == 1:  # The first round holds most of the warming up.
            deadline = time.monotonic() + len(turns) * (2 * seconds_each + ROUNDS * QUIET_SECONDS)
        if done >= min_rounds and time.monotonic() > deadline:
            break  # Calls too slow for their turns get fewer rounds.
    return {name: 1e6 * statistics.median(values) for name, values in medians.items()}


def take_turn(
    call: Callable[[], object], seconds: float, reset: Callable[[], object] | None = None
) -> float:
    """Returns the median seconds of a call. `reset` runs, untimed, before every call."""
    median = median_seconds(call, seconds, reset)
    wait_until_quiet()
    return median


def call_at_once(call: Callable[[], object], callers: int, seconds: float) -> Traffic:
    """Each caller is a thread, which starts a call as soon as its last one ends."""

    def keep_calling(_: int) -> list[float]:
        timer = timeit.Timer(call)
        latencies = [timer.timeit(1)]
        while time.perf_counter() < start + seconds:
            latencies.append(timer.timeit(1))
        return latencies

    with ThreadPoolExecutor(callers) as threads:
        start = time.perf_counter()
        latencies = tuple(x for each in threads.map(keep_calling, range(callers)) for x in each)
        traffic = Traffic(latencies, time.perf_counter() - start)
    wait_until_quiet()
    return traffic


def median_seconds(
    call: Callable[[], object], seconds: float, reset: Callable[[], object] | None = None
) -> float:
    timer = timeit.Timer(call, setup=reset or "pass")
    warm = _warm_up(timer, WARM_UP_TURNS * seconds)
    if warm > 4 * seconds:
        return warm  # Too slow to repeat, and to be changed by cold caches or sleeping threads.
    deadline = time.perf_counter() + seconds
    samples = [timer.timeit(1)]
    batch = 1 if reset else max(1, round(SAMPLE_SECONDS / samples[0]))
    while time.perf_counter() < deadline:
        samples.append(timer.timeit(batch) / batch)
    return statistics.median(samples)


def _warm_up(timer: timeit.Timer, seconds: float) -> float:
    """Calls until the heap stops growing, and returns the time of the last call.

    glibc reuses an aligned block only after several calls, and until then the page faults can
    cost five times the work.
    """
    deadline = time.perf_counter() + seconds
    for _ in range(MAX_WARM_UP_CALLS):
        before = memory.faults_so_far()
        last = timer.timeit(1)
        if memory.faults_so_far() - before <= STRAY_FAULTS or time.perf_counter() > deadline:
            break
    return last


def wait_until_quiet() -> None:
    """Sleeps until this process's thread pools have stopped spinning."""
    for _ in range(MAX_QUIET_WAITS):
        before = time.process_time()
        time.sleep(QUIET_SECONDS)
        if time.process_time() - before < QUIET_SECONDS / 10:
            return
