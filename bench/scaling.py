"""Times Canela against itself: with dynamic shapes, on more threads, and on larger inputs."""

import argparse
import copy
import os
import re
import statistics
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import paddle
from paddle.static import InputSpec

import canela
from bench import discovery, loaders, memory, report, timing

GROWTH = 10
Call = Callable[[], object]


def calls_of(case: loaders.Case) -> dict[str, Call]:
    """A case whose own specs are static gets ones in which every axis is dynamic."""

    def compiled(specs: list[InputSpec], inputs: list[paddle.Tensor]) -> Call:
        # A layer is changed in place, so each form needs its own.
        function = canela.to_static(copy.deepcopy(case.net), specs, strict=True, freeze=True)
        function(*inputs)
        return partial(function, *inputs)

    def enlarged(x: paddle.Tensor, spec: InputSpec) -> paddle.Tensor:
        is_batched = x.ndim > 0 and spec.shape[0] == -1 and x.shape[0] == case.inputs[0].shape[0]
        return paddle.concat([x] * GROWTH) if is_batched else x

    specs = case.specs or []
    if not any(-1 in spec.shape for spec in specs):
        specs = [InputSpec([-1] * x.ndim, x.dtype) for x in case.inputs]
    static = compiled([InputSpec(x.shape, x.dtype) for x in case.inputs], case.inputs)
    calls = {"static": static, "dynamic": compiled(specs, case.inputs)}
    if tuple(specs[0].shape[:1]) == (-1,):
        calls["larger"] = compiled(specs, list(map(enlarged, case.inputs, specs)))
    return calls


def turn(call: Call, threads: int, seconds: float) -> float:
    canela.set_num_threads(threads)
    return timing.take_turn(call, seconds)


def peak_bytes(call: Call) -> int:
    canela.trim_memory()
    return memory.peak_bytes(call)


def measure(case: loaders.Case, threads: int, seconds: float) -> dict[str, float]:
    calls = calls_of(case)
    turns = {name: partial(turn, call, threads) for name, call in calls.items()}
    turns["alone"] = partial(turn, calls["static"], 1)
    memory.keep_freed_blocks()
    times = timing.interleave(turns, seconds, timing.ROUNDS)
    ratios = {
        "dynamic / static": times["dynamic"] / times["static"],
        f"1 thread / {threads}": times["alone"] / times["static"],
    }
    if "larger" in calls:
        ratios[f"time at {GROWTH}x"] = times["larger"] / times["dynamic"]
        if (peak := peak_bytes(calls["dynamic"])) > report.PEAK_RESOLUTION:
            ratios[f"memory at {GROWTH}x"] = peak_bytes(calls["larger"]) / peak
    return ratios


def table(results: Mapping[str, Mapping[str, float]]) -> str:
    columns = dict.fromkeys(column for ratios in results.values() for column in ratios)
    means = {
        column: statistics.geometric_mean(r[column] for r in results.values() if column in r)
        for column in columns
    }
    return report.table(
        [
            {"case": name, **{c: f"{ratios[c]:.2f}" if c in ratios else "" for c in columns}}
            for name, ratios in {**results, "geometric mean": means}.items()
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.scaling", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="case files, or folders to search")
    parser.add_argument("-k", default="", metavar="REGEX", help="run the cases whose names match")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.4, help="timing per form and case")
    options = parser.parse_args()
    results = {}
    with paddle.no_grad():
        for name, file in discovery.find_files(options.paths).items():
            if re.search(options.k, name):
                print(name, file=sys.stderr)
                case = loaders.load(file, loaders.variants(file)[0])
                label = name.replace("test_sub_graph_", "")
                results[label] = measure(case, options.threads, options.seconds)
    print(table(results) if results else "no case matches")


if __name__ == "__main__":
    main()
