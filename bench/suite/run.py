"""Lets the three trainings of each model take turns, and reports on them."""

import importlib.util
import re
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import report
from bench.worker import CallError, StartError, Workers

SIDES = ("canela", "paddle", "nudged")
WARM_UP_STEPS = 15
# Two runs that differ only by rounding drift apart by chance, so neither bounds the other exactly.
DRIFT_FACTOR = 4
LEAST_DRIFT = 1e-5
STEP_TIMEOUT_SECONDS = 1800  # Only ends a hang: the slowest first step takes about 20 s.


@dataclass(frozen=True)
class Step:
    loss: float
    seconds: float
    seconds_in_kernels: float
    compilations: int
    compile_ms: float
    """Totals since the first step. A backward pass adds to the time, but not to the count."""
    fallback_ops: list[str]


@dataclass(frozen=True)
class Outcome:
    steps: dict[str, list[Step]]
    peak_bytes: dict[str, int]

    def steady(self, side: str) -> list[Step]:
        steps = self.steps[side]
        return steps[min(WARM_UP_STEPS, len(steps) // 2) :]

    @property
    def speed_up(self) -> float:
        """Sizes change from step to step, so each step is compared with the same step of Paddle."""
        pairs = zip(self.steady("paddle"), self.steady("canela"), strict=True)
        return statistics.median(theirs.seconds / ours.seconds for theirs, ours in pairs)

    def drift(self, side: str) -> float:
        """The mean relative difference from eager Paddle's loss."""
        pairs = zip(self.steps[side], self.steps["paddle"], strict=True)
        return statistics.fmean(abs(a.loss - b.loss) / abs(b.loss) for a, b in pairs)

    @property
    def is_correct(self) -> bool:
        return self.drift("canela") <= max(DRIFT_FACTOR * self.drift("nudged"), LEAST_DRIFT)

    def cells(self) -> dict[str, str]:
        ours, steady = self.steps["canela"], self.steady("canela")
        totals = [step.compile_ms for step in ours]
        medians = {
            side: statistics.median(s.seconds for s in self.steady(side)) for side in SIDES[:2]
        }
        share = sum(s.seconds_in_kernels for s in steady) / sum(s.seconds for s in steady)
        return {
            "First step, s": f"{ours[0].seconds:.1f}",
            **{f"{side.title()}, ms": f"{1e3 * seconds:.0f}" for side, seconds in medians.items()},
            "Speed-up": f"{self.speed_up:.2f}x",
            "In kernels": f"{share:.0%}",
            "Compilations": f"{ours[-1].compilations}, until step {totals.index(totals[-1]) + 1}",
            "Drift, Canela": f"{self.drift('canela'):.1e}{'' if self.is_correct else ' (wrong)'}",
            "Drift, nudged": f"{self.drift('nudged'):.1e}",
            **{
                f"Peak, {side.title()}, MB": f"{n / 2**20:.0f}"
                for side, n in self.peak_bytes.items()
            },
            "Left to Paddle": report.listed(sorted({op for s in ours for op in s.fallback_ops})),
        }


def train(model: str, steps: int, compiles_optimizer: bool, workers: Workers) -> Outcome:
    trainers = {
        s: workers.start("bench.suite.trainer:Trainer", STEP_TIMEOUT_SECONDS) for s in SIDES
    }
    for side, trainer in trainers.items():
        trainer.call("build", model, side, compiles_optimizer)
    taken: dict[str, list[Step]] = {side: [] for side in SIDES}
    for number in range(steps):
        for side, trainer in trainers.items():
            taken[side].append(trainer.call("step", number))
    peaks = {side: trainers[side].call("peak_bytes", steps - 1) for side in SIDES[:2]}
    return Outcome(taken, peaks)


def _report(outcomes: dict[str, Outcome], failures: list[str]) -> str:
    lines = []
    if outcomes:
        rows = [{"Model": model} | outcome.cells() for model, outcome in outcomes.items()]
        mean = statistics.geometric_mean(outcome.speed_up for outcome in outcomes.values())
        lines = [
            report.table(rows),
            "",
            f"- Speed-up of a steady step, geometric mean: {mean:.2f}x",
        ]
    return "\n".join([*lines, *failures, ""])


def main(
    pattern: re.Pattern[str], steps: int, compiles_optimizer: bool, threads: int, folder: Path
) -> int:
    from bench.suite.models import MODELS  # Imports Paddle, which other runs keep in workers.

    if not any(map(pattern.search, MODELS)):
        print(f"none of {', '.join(MODELS)} matches {pattern.pattern!r}", file=sys.stderr)
        return 2
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "workers.log"
    log.write_bytes(b"")
    outcomes: dict[str, Outcome] = {}
    failures = []
    for model in filter(pattern.search, MODELS):
        print(f"{model}: ", end="", file=sys.stderr, flush=True)
        try:
            if not importlib.util.find_spec(package := MODELS[model][1]):
                raise ImportError(f"it needs the package {package}")
            with Workers(threads, log) as workers:
                outcomes[model] = train(model, steps, compiles_optimizer, workers)
            print(f"{outcomes[model].speed_up:.2f}x", file=sys.stderr)
        except (ImportError, CallError, StartError) as error:
            failures.append(f"- {model} failed: {error}")
            print("failed", file=sys.stderr)
        (folder / "results.md").write_text(_report(outcomes, failures), encoding="utf-8")
    print(_report(outcomes, failures))
    return int(bool(failures) or not all(outcome.is_correct for outcome in outcomes.values()))
