"""Checks saved models against Paddle Inference, and times them beside it and other engines."""

import argparse
import dataclasses
import os
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from bench import compare, report, timing
from bench.peers import Loaded, Model
from bench.saved.engines import PADDLE_CONFIGURATIONS
from bench.worker import CallError, StartError, Worker, thread_environment

TIMEOUT_SECONDS = 300
PADDLE = "paddle_inference"
ONNX_PEERS = ("onnxruntime", "openvino")
THREAD_SAFE = ("canela", "onnxruntime")
EXAMPLE = "PP-OCRv5_mobile_det:1,3,640,640"
INTERRUPTED = 130

# An engine's name, and its configuration.
Key = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class Figures:
    call_ms: float
    loaded: Loaded
    configuration: str
    traffic: timing.Traffic


def serve(workers: Mapping[str, Worker], callers: int, seconds: float) -> dict[str, timing.Traffic]:
    totals = dict.fromkeys(workers, timing.Traffic())
    for done in range(timing.ROUNDS + 1):
        for name, worker in workers.items():
            traffic = worker.call("serve", callers, seconds / timing.ROUNDS)
            if done:  # The first round gives each caller its memory.
                totals[name] += traffic
    return totals


def run_float64(converter: Worker, model: Model) -> compare.Values:
    try:
        return converter.call("run_float64", model)
    except CallError as error:
        raise compare.NoArbiterError(f"Paddle cannot run it in float64: {error}") from error


def check(loads: Mapping[Key, Loaded], arbiter: Callable[[], compare.Values]) -> Iterator[Key]:
    """Yields the configurations of Paddle that are too far from its plain kernels to be timed."""
    reference = next((loads[key] for key in loads if key[1].startswith("plain")), None)
    if reference is None:
        raise CallError("Paddle Inference cannot run it, so nothing checks Canela")
    for key, loaded in loads.items():
        if problem := compare.difference(loaded.outputs, reference.outputs, arbiter):
            if key[0] == "canela":
                raise CallError(f"Canela is wrong: {problem}")
            # A peer's coarse sigmoid must not hide its speed. Paddle has other configurations.
            fate = "left out" if key[0] == PADDLE else "timed"
            print(f"  {fate} {' '.join(key).strip()}, which differs: {problem}", file=sys.stderr)
            if key[0] == PADDLE:
                yield key


def measure(
    argument: str, scratch: Path, start: Callable[[str], Worker], seconds: float, callers: int
) -> dict[str, Figures]:
    """Canela's figures are with a warm cache, and Paddle's from its fastest configuration."""
    folder, _, sizes = argument.rpartition(":")
    converter = start("bench.saved.convert:Converter")
    model = converter.call("describe", Path(folder), list(map(int, sizes.split(","))), scratch)
    start("bench.saved.engines:Canela").call("load", model)
    factories = {
        ("canela", ""): "bench.saved.engines:Canela",
        **{(PADDLE, c): "bench.saved.engines:PaddleInference" for c in PADDLE_CONFIGURATIONS},
    }
    try:
        converter.call("convert", model)
        factories |= {(name, ""): f"bench.peers.{name}:Runner" for name in ONNX_PEERS}
    except CallError as error:
        print(f"  left out {' and '.join(ONNX_PEERS)}: {error}"[:200], file=sys.stderr)
    workers, loads = {}, {}
    for key, factory in factories.items():
        try:
            worker = start(factory)
            loads[key] = worker.call("load", dataclasses.replace(model, variant=key[1]))
            workers[key] = worker
        except (CallError, StartError) as error:
            if key[0] == "canela":
                raise
            print(f"  left out {' '.join(key).strip()}: {error}"[:200], file=sys.stderr)
    for key in check(loads, cache(partial(run_float64, converter, model))):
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
                "case": Path(case).name,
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


def run(argument: str, options: argparse.Namespace) -> dict[str, Figures]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = {**thread_environment(options.threads), "CANELA_CACHE_DIR": str(scratch)}

        def start(factory: str) -> Worker:
            worker = Worker(factory, options.threads, env, options.log, TIMEOUT_SECONDS)
            stack.callback(worker.close)
            return worker

        return measure(argument, scratch, start, options.seconds, options.callers)


def folder_and_shape(text: str) -> str:
    if not re.fullmatch(r".+:\d+(,\d+)*", text):
        raise argparse.ArgumentTypeError(f"expected one such as {EXAMPLE}, got {text!r}")
    return text.replace("/:", ":")  # As a shell completes a folder's name.


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.saved", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=folder_and_shape, metavar="FOLDER:SHAPE", help=EXAMPLE)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--seconds", type=float, default=2, help="timing per engine and model")
    add("--callers", type=int, default=1, help="also time this many at once")
    add("--log", type=Path, default=Path(os.devnull), help="the engines' output")
    options = parser.parse_args()
    results, failures, status = {}, [], 0
    try:
        for argument in options.models:
            print(argument, file=sys.stderr)
            try:
                results[argument] = run(argument, options)
            except (CallError, StartError, OSError) as error:
                print(f"  failed: {error}", file=sys.stderr)
                failures.append(f"Failed, {argument}: {error}")
                status = 1
    except KeyboardInterrupt:
        status = INTERRUPTED
    parts = [tables(results, options.callers)] if results else []
    print("\n\n".join(parts + failures))
    return status


if __name__ == "__main__":
    sys.exit(main())
