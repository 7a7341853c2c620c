"""Takes each case through its steps in the workers, and decides whose fault a failure is."""

import argparse
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import limits, timing
from bench.compare import GRADIENT
from bench.discovery import is_graphnet
from bench.lineup import Lineup
from bench.result import Result
from bench.worker import CallError, WorkerLostError, Workers

# A case that falls back counts towards no speed-up, so it gets this share of the time.
FALLBACK_SHARE = 0.2
# Inductor takes longer over a model than any step of Canela or Paddle should.
PEER_TIMEOUTS = 3


class Options(argparse.Namespace):
    """The command-line options that apply to each case."""

    threads: int
    seconds: float | None  # To time each contender on each case. None: check only.
    timeout: float
    peers: tuple[str, ...]
    freeze: bool
    device: str
    shrink: int | None
    train: bool
    own_tests: bool
    tune: bool


@dataclass(frozen=True)
class Job:
    name: str
    file: Path
    variant: str


class Runner:
    def __init__(self, options: Options, workers: Workers) -> None:
        self._options = options
        self._session = workers.start("bench.session:Session", options.timeout)
        self._plain = workers.start("bench.plain:Plain", options.timeout)
        start_peer = partial(workers.start, timeout=PEER_TIMEOUTS * options.timeout)
        self._lineup = Lineup(options.peers, start_peer, workers.scratch, options.train)

    def plan(self, files: Mapping[str, Path], pattern: re.Pattern[str]) -> list[Job | Result]:
        """Lists the cases whose names match. A file that yields none is already a result."""
        planned: list[Job | Result] = []
        for name, file in files.items():
            try:
                variants = self._session.call("variants", file)
            except CallError as error:
                planned.append(Result(name, "error", f"cannot import the file: {error}"))
                continue
            if not variants:
                reason = "the file has no unittest class, and no LayerCase with create_numpy_inputs"
                planned.append(Result(name, "error", reason))
            for variant in variants:
                planned.append(Job(f"{name}::{variant}" if variants[1:] else name, file, variant))
        return [p for p in planned if pattern.search(p.name if isinstance(p, Job) else p.case)]

    def run(self, job: Job) -> Result:
        result = self._compare(job)
        if self._options.own_tests:
            try:
                failure = self._session.call("own_test_failure", job.file, job.variant)
            except CallError as error:
                failure = str(error)
            result.passes_own_test = failure is None
            if failure:
                result.notes.append(f"its own test does not pass: {failure}")
        return result

    def _load(self, job: Job) -> tuple[int, int | None, list[str]]:
        options = self._options
        return self._session.call("load", job.file, job.variant, options.shrink, options.train)

    def _compare(self, job: Job) -> Result:
        result = Result(job.name, is_graphnet=is_graphnet(job.file))
        result.frozen, result.trained = self._options.freeze, self._options.train
        try:
            result.input_bytes, result.flops, result.notes = self._load(job)
        except CallError as error:
            if failure := self._paddles_failure(job):
                result.status, result.reason = "invalid", f"Paddle cannot run it: {failure}"
            else:
                result.status, result.reason = "error", f"the harness cannot run it: {error}"
            return result
        try:
            self._check(result)
            is_right_forward = result.status == "pass" or str(result.reason).startswith(GRADIENT)
            if is_right_forward and result.status == "wrong":
                with suppress(CallError):
                    gap = self._session.call("float64_gap")
                    result.notes.append(
                        f"in float64 the gradients differ by {gap:.0e} of the largest"
                    )
            if is_right_forward and self._options.seconds is not None:
                self._measure(job, result, self._options.seconds)
        except CallError as error:
            result.status, result.reason = "error", str(error)
        return result

    def _paddles_failure(self, job: Job) -> str | None:
        try:
            return self._plain.call("failure", job.file, job.variant, self._options.train)
        except WorkerLostError as error:
            return str(error)

    def _check(self, result: Result) -> None:
        call = self._session.call
        result.reason, result.passes_own_atol = call(
            "check", result.frozen, self._options.device, self._options.tune
        )
        result.status = "wrong" if result.reason else "pass"
        result.kernels, result.fallback_ops, result.compilations, result.compile_ms = call(
            "explain"
        )

    def _measure(self, job: Job, result: Result, seconds: float) -> None:
        call = self._session.call
        try:
            call("add_static")
        except CallError as error:
            result.notes.append(f"Paddle's to_static cannot run it: {error}")
            if isinstance(error, WorkerLostError):
                self._load(job)
                call("check", result.frozen, self._options.device, self._options.tune)
        modes = call("paddle_modes")

        if not result.fallback_ops:
            result.peak_bytes = {
                "paddle": min(call("peak_bytes", mode) for mode in modes),
                "canela": call("peak_bytes", "canela"),
            }
            result.page_faults = call("page_faults")

        turns: dict[str, timing.Turn] = {
            name: partial(call, "turn", name) for name in ("canela", *modes)
        }
        if self._options.peers:
            turns |= self._lineup.enter(job.file, job.variant, result, partial(call, "check_peer"))
            turns["floor"] = limits.copy_turn(call("least_traffic"), self._options.threads)
            if result.flops is None and not result.trained and "static" in modes:
                try:
                    result.flops = call("count_flops") or None
                except CallError as error:
                    if isinstance(error, WorkerLostError):
                        raise
                    result.notes.append(f"its floor leaves out arithmetic: {error}")
        if result.flops:
            turns["fma"] = limits.fma_turn(result.flops, self._options.threads)

        if not result.fallback_ops:
            times = timing.interleave(turns, seconds, min_rounds=3)
        else:
            times = timing.interleave(turns, seconds * FALLBACK_SHARE, min_rounds=1)
        times = {name: time for name, time in times.items() if name not in result.peers_left_out}
        result.floor_us, result.fma_us = times.pop("floor", None), times.pop("fma", None)
        result.paddle_time_us = {mode: times.pop(mode) for mode in modes}
        result.time_us = {"paddle": min(result.paddle_time_us.values()), **times}
