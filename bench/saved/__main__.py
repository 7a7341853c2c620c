"""Checks saved models against Paddle Inference, and times them beside it and other engines."""

import argparse
import dataclasses
import os
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

from bench import compare, report, timing
from bench.peers import Loaded, Model
from bench.worker import CallError, StartError, Worker, Workers

TIMEOUT_SECONDS = 300
PADDLE = "paddle_inference"
# oneDNN and plain kernels, under each of Paddle's two IRs. Each fails on some models.
PADDLE_CONFIGURATIONS = ("onednn", "onednn, old IR", "plain", "plain, old IR")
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
            if done:  # The first round only warms up: each caller allocates its memory there.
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
            # A peer is still timed, since a coarse sigmoid is enough to make it differ. Paddle
            # has other configurations to time instead.
            fate = "left out" if key[0] == PADDLE else "timed"
            print(f"  {fate} {' '.join(key).strip()}, which differs: {problem}", file=sys.stderr)
            if key[0] == PADDLE:
                yield key


def measure(argument: str, pool: Workers, seconds: float, callers: int) -> dict[str, Figures]:
    """Canela's figures are with a warm cache, and Paddle's from its fastest configuration."""
    folder, _, sizes = argument.rpartition(":")
    start = partial(pool.start, timeout=TIMEOUT_SECONDS)
    converter = start("bench.saved.convert:Converter")
    model = converter.call("describe", Path(folder), list(map(int, sizes.split(","))), pool.scratch)
    factories = {("canela", ""): "bench.peers.canela_load:Runner"}
    start(factories["canela", ""]).call("load", model)  # Fills the disk cache.
    for configuration in PADDLE_CONFIGURATIONS:
        factories[PADDLE, configuration] = "bench.peers.paddle_inference:SavedRunner"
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

    turns = {key: partial(worker.call, "turn") for key, worker in workers.items()}
    times = timing.interleave(turns, seconds, timing.ROUNDS)
    slowest_first = sorted(workers, key=lambda key: -times[key])
    shared = {key[0]: w for key, w in workers.items() if callers > 1 and key[0] in THREAD_SAFE}
    traffic = defaultdict(timing.Traffic, serve(shared, callers, seconds))
    return {
        key[0]: Figures(times[key] / 1e3, loads[key], key[1], traffic[key[0]])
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
        table(
            "To the first result, ms", lambda f: f"{f.loaded.first_result_ms:.0f}", "canela", *peers
        ),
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


def folder_and_shape(text: str) -> str:
    if not re.fullmatch(r".+:\d+(,\d+)*", text):
        raise argparse.ArgumentTypeError(f"expected one such as {EXAMPLE}, got {text!r}")
    return text.replace("/:", ":")  # A shell completes a folder's name with a slash.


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
                with Workers(options.threads, options.log, disk_cache=True) as pool:
                    results[argument] = measure(argument, pool, options.seconds, options.callers)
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
