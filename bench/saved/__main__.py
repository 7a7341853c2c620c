"""Checks saved models against Paddle Inference, and times them beside it and other engines."""

import argparse
import dataclasses
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench import compare, random_weights, report, timing
from bench.peers import Loaded, Model
from bench.saved.engines import PADDLE_CONFIGURATIONS
from bench.worker import CallError, Worker, thread_environment

TIMEOUT_SECONDS = 300
PADDLE = "paddle_inference"
ONNX_PEERS = ("onnxruntime", "openvino")
THREAD_SAFE = ("canela", "onnxruntime")


@dataclasses.dataclass(frozen=True)
class Figures:
    call_ms: float
    loaded: Loaded
    configuration: str
    traffic: timing.Traffic


def describe(argument: str, scratch: Path) -> Model:
    folder, _, sizes = argument.rpartition(":")
    file = random_weights.complete(Path(folder), scratch / "weighted")
    shape = [int(size) for size in sizes.split(",")]
    x = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    return Model(file, "", [x], {}, scratch / "model")


def serve(workers: Mapping[str, Worker], callers: int, seconds: float) -> dict[str, timing.Traffic]:
    totals = dict.fromkeys(workers, timing.Traffic())
    for done in range(timing.ROUNDS + 1):
        for name, worker in workers.items():
            traffic = worker.call("serve", callers, seconds / timing.ROUNDS)
            if done:  # The first round gives each caller its memory.
                totals[name] += traffic
    return totals


def measure(
    model: Model, start: Callable[[str], Worker], seconds: float, callers: int
) -> dict[str, Figures]:
    """Canela's figures are with a warm cache, and Paddle's from its fastest configuration."""
    start("bench.saved.engines:Canela").call("load", model)
    converter = start("bench.saved.convert:Converter")
    converter.call("convert", model)
    run_float64 = cache(partial(converter.call, "run_float64", model))
    factories = {
        ("canela", ""): "bench.saved.engines:Canela",
        **{(PADDLE, c): "bench.saved.engines:PaddleInference" for c in PADDLE_CONFIGURATIONS},
        **{(name, ""): f"bench.peers.{name}:Runner" for name in ONNX_PEERS},
    }
    workers, loads = {}, {}
    for key, factory in factories.items():
        try:
            worker = start(factory)
            loads[key] = worker.call("load", dataclasses.replace(model, variant=key[1]))
            workers[key] = worker
        except CallError as error:
            if key in (("canela", ""), (PADDLE, "plain")):
                raise
            print(f"  left out {' '.join(key)}: {error}"[:200], file=sys.stderr)
    for key, loaded in loads.items():
        if problem := compare.difference(
            loaded.outputs, loads[PADDLE, "plain"].outputs, run_float64
        ):
            if key[0] == "canela":
                raise CallError(f"Canela is wrong: {problem}")
            # A peer's coarse sigmoid must not hide its speed. Paddle has other configurations.
            fate = "left out" if key[0] == PADDLE else "timed"
            print(f"  {fate} {' '.join(key).strip()}, which differs: {problem}", file=sys.stderr)
            if key[0] == PADDLE:
                del workers[key]

    turns = {repr(key): partial(worker.call, "turn") for key, worker in workers.items()}
    times = timing.interleave(turns, seconds, timing.ROUNDS)
    slowest_first = sorted(workers, key=lambda key: -times[repr(key)])
    shared = {key[0]: w for key, w in workers.items() if callers > 1 and key[0] in THREAD_SAFE}
    traffic = defaultdict(timing.Traffic, serve(shared, callers, seconds))
    return {
        key[0]: Figures(times[repr(key)] / 1e3, loads[key], key[1], traffic[key[0]])
        for key in slowest_first
    }


def tables(results: Mapping[str, Mapping[str, Figures]], callers: int) -> str:
    def table(title: str, cell: Callable[[Figures], str], *names: str) -> str:
        rows = [
            {
                "case": case,
                **{name: cell(figures[name]) if name in figures else "" for name in names},
            }
            for case, figures in results.items()
        ]
        return f"{title}\n\n{report.table(rows)}"

    peers = (PADDLE, *ONNX_PEERS)
    parts = [
        table("A call, ms", lambda f: f"{f.configuration} {f.call_ms:.3g}", "canela", *peers),
        table("Footprint, MB", lambda f: f"{f.loaded.footprint_bytes / 1e6:.0f}", "canela", *peers),
        table("To the first result, ms", lambda f: f"{f.loaded.compile_ms:.0f}", "canela", PADDLE),
    ]
    if callers > 1:
        parts += [
            table("Calls a second", lambda f: f"{f.traffic.calls_a_second:.1f}", *THREAD_SAFE),
            table("99th percentile, ms", lambda f: f"{f.traffic.p99_ms:.3g}", *THREAD_SAFE),
        ]
    for peer in peers:
        if ratios := [r[peer].call_ms / r["canela"].call_ms for r in results.values() if peer in r]:
            mean = statistics.geometric_mean(ratios)
            parts.append(f"Over {peer}, geometric mean: {mean:.2f}x (n={len(ratios)})")
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.saved", description=__doc__)
    parser.add_argument(
        "models", nargs="+", metavar="FOLDER:SHAPE", help="such as PP-OCRv5_mobile_det:1,3,640,640"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=2, help="timing per engine and model")
    parser.add_argument("--callers", type=int, default=1, help="also time this many at once")
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="the engines' output")
    options = parser.parse_args()
    results = {}
    for argument in options.models:
        print(argument, file=sys.stderr)
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            env = {**thread_environment(options.threads), "CANELA_CACHE_DIR": str(scratch)}

            def start(factory: str, stack: ExitStack = stack, env: dict[str, str] = env) -> Worker:
                worker = Worker(factory, options.threads, env, options.log, TIMEOUT_SECONDS)
                stack.callback(worker.close)
                return worker

            try:
                model = describe(argument, scratch)
                figures = measure(model, start, options.seconds, options.callers)
            except CallError as error:
                sys.exit(f"{argument}: {error}")
        results[Path(argument).name] = figures
    print(tables(results, options.callers))


if __name__ == "__main__":
    main()
