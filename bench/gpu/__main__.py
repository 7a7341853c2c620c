"""The command of a pack: checks, timings and compute-sanitizer, each phase until its deadline."""

import argparse
import itertools
import json
import math
import os
import shutil
import sys
import sysconfig
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.gpu import bridge, output, report, suite
from bench.gpu.jobs import Jobs, Outcome
from bench.worker import CallError, StartError, Worker, one_line

VERSION = 1
SECONDS = 460  # Leaves 20 s of the pack's 8 minutes for writing the results.
# Of the time. What a phase leaves goes to the later ones.
SHARES = {"checks": 0.27, "timings": 0.5, "sanitizer": 0.23}
# One check, or one timed case, may take this share of the time.
STEP_SHARE = 0.18
# Each has a CUDA context of its own.
MAX_PROCESSES = 8
REHEARSED_SEEDS = 2
TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
SANITIZER_OPTIONS = (
    "--error-exitcode=99",
    "--require-cuda-init=no",  # Some tests only generate code.
    "--report-api-errors=no",  # Canela checks each status itself, and recovers from some.
)
# -P: the current folder may be a checkout, whose `bench` is not the pack's.
CHECK = (sys.executable, "-P", "-m", "bench.gpu.check")
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


class Phases:
    def __init__(self, args: argparse.Namespace, scratch: str) -> None:
        self._args = args
        # The stand-ins are so slow that no duration shows a hang.
        self._limit = math.inf if args.rehearse else STEP_SHARE * args.seconds
        self._cpus = len(os.sched_getaffinity(0))
        self._env = _environment(scratch)
        if args.rehearse:
            self._env.setdefault("CANELA_FUZZ_COUNT", str(REHEARSED_SEEDS))
        self._scratch, self._logs = Path(scratch), Path(scratch, "logs")
        self._logs.mkdir()
        self._jobs = Jobs(self._env, self._logs, min(self._cpus, MAX_PROCESSES))
        self._cases = [name for name in suite.SHAPES if args.k in name]

    def logs(self) -> list[Path]:
        """With the programs on which a fuzzer failed."""
        return [*self._logs.iterdir(), *self._scratch.glob("seed*.canela")]

    def machine(self, deadline: float) -> str:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        if (
            shutil.which(query[0])
            and self._jobs.run("gpu", query, 10, deadline)["status"] == "pass"
        ):
            return self._jobs.log("gpu").read_text(encoding="utf-8").strip()
        return "unknown to nvidia-smi"

    def checks(self, deadline: float) -> Iterator[Outcome]:
        commands = {name: [*CHECK, argument] for name, argument in self._checks(deadline).items()}
        return self._jobs.run_all(commands, self._limit, deadline)

    def sanitizer(self, deadline: float) -> Iterator[Outcome]:
        program = shutil.which("compute-sanitizer", path=self._env["PATH"])
        if program is None:
            raise FileNotFoundError(f"compute-sanitizer is neither on PATH nor in {TOOLKIT}/bin")
        commands = {
            f"{tool} {name}": [program, f"--tool={tool}", *SANITIZER_OPTIONS, *CHECK, argument]
            for (name, argument), tool in itertools.product(self._checks(deadline).items(), TOOLS)
        }
        # It slows a kernel down many times, so no duration shows a hang.
        return self._jobs.run_all(commands, math.inf, deadline)

    def timings(self, deadline: float) -> Iterator[Outcome]:
        log, size = self._logs / "timings.log", "small" if self._args.rehearse else "large"
        worker = Worker("bench.gpu.timer:Timer", self._cpus, self._env, log, self._limit, deadline)
        try:
            for name in self._cases:
                outcome = {"name": name, "status": "skipped", "reason": "no time was left"}
                if time.monotonic() < deadline:
                    outcome = self._time(worker, name, size, deadline)
                yield outcome
        finally:
            worker.close(wait=2)

    def _time(self, worker: Worker, name: str, size: str, deadline: float) -> Outcome:
        try:
            figures = worker.call("measure", name, size, "cpu" if self._args.rehearse else "cuda")
        except (CallError, StartError) as error:
            worker.close(wait=0)  # A fault on the GPU spoils its process for good.
            status = "fail" if time.monotonic() < deadline else "skipped"
            return {"name": name, "status": status, "reason": str(error)}
        ours = [f"{k}: {why}" for k, why in figures["failures"].items() if k.startswith("canela")]
        if ours:
            return {"name": name, "status": "fail", "reason": "; ".join(ours), **figures}
        return {"name": name, "status": "pass", **figures}

    def _checks(self, deadline: float) -> dict[str, str]:
        """The argument of each: the suite's cases, then the C++ tests, from each group in turn."""
        listing = self._scratch / "tests.json"
        if not listing.exists():
            command = [*CHECK, "--gtest_list_tests", f"--gtest_output=json:{listing}"]
            outcome = self._jobs.run("list", command, self._limit, deadline)
            if outcome["status"] != "pass":
                raise RuntimeError(f"cannot list the tests: {outcome}")
        groups = [
            [f"{group['name']}.{test['name']}" for test in group["testsuite"]]
            for group in json.loads(listing.read_bytes())["testsuites"]
        ]
        tests = filter(None, itertools.chain(*itertools.zip_longest(*groups)))
        filters = {name: f"--gtest_filter={name}" for name in tests if self._args.k in name}
        return {name: name for name in self._cases} | filters


def _environment(scratch: str) -> dict[str, str]:
    def joined(*parts: Path | str | None) -> str:
        return os.pathsep.join(str(part) for part in parts if part)

    # PyTorch's wheels bring cuDNN, which the toolkit lacks. They come first so that all engines
    # use the same libraries.
    wheels = sorted(Path(sysconfig.get_path("platlib")).glob("nvidia/*/lib"))
    return {
        **os.environ,
        "PATH": joined(os.environ.get("PATH"), TOOLKIT / "bin"),
        "LD_LIBRARY_PATH": joined(os.environ.get("LD_LIBRARY_PATH"), *wheels, TOOLKIT / "lib64"),
        "PYTHONPATH": joined(bridge.PACK, os.environ.get("PYTHONPATH")),
        "CANELA_CACHE_DIR": f"{scratch}/canela",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONFAULTHANDLER": "1",
        "TMPDIR": scratch,
        "TORCHINDUCTOR_CACHE_DIR": f"{scratch}/inductor",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # No pool of processes beside the timings.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def main(argv: list[str] | None = None) -> int:
    start, parser = time.monotonic(), _parser()
    args = parser.parse_args(argv)
    names = [name for name in SHARES if name in (args.only or SHARES)]
    results: dict[str, Any] = {"version": VERSION, "rehearsal": args.rehearse}

    def save() -> None:
        results["seconds"] = round(time.monotonic() - start, 1)
        results["targets"] = report.targets(results.get("timings", []))
        output.write_results(args.out, results, report.text(results, names))

    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out: {error}")
    with tempfile.TemporaryDirectory(prefix="canela-gpu-", ignore_cleanup_errors=True) as scratch:
        phases = Phases(args, scratch)
        results["gpu"] = phases.machine(start + args.seconds)
        deadline = start
        for name in names:
            deadline += args.seconds * SHARES[name] / sum(map(SHARES.__getitem__, names))
            try:
                for outcome in _until_it_fails(phases, name, deadline):
                    results.setdefault(name, []).append(outcome)
                    save()
                    if outcome["status"] != "skipped":
                        print(f"{name}: {outcome['name']}: {outcome['status']}", flush=True)
            finally:
                save()
                output.write_logs(args.out, phases.logs())
    print(f"\n{report.text(results, names)}\n")
    print(f"Wrote {output.SUMMARY}, {output.RESULTS} and {output.LOGS} in {args.out}")
    statuses = {outcome["status"] for name in names for outcome in results.get(name, ())}
    return int("fail" in statuses or "pass" not in statuses)


def _until_it_fails(phases: Phases, name: str, deadline: float) -> Iterator[Outcome]:
    try:
        yield from getattr(phases, name)(deadline)
    except Exception as error:  # The other phases may still work.
        traceback.print_exc()
        yield {"name": "the phase", "status": "fail", "reason": one_line(error)}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Checks and times Canela on the first GPU.")
    add = parser.add_argument
    add("--out", type=Path, default="gpu-results", metavar="DIR", help="(%(default)s)")
    add("--seconds", type=float, default=SECONDS, metavar="S", help="for all phases (%(default)s)")
    add("--only", action="append", choices=SHARES, help="run this phase; may be repeated")
    add("-k", default="", metavar="TEXT", help="run the cases and tests whose names contain it")
    add("--rehearse", action="store_true", help="few seeds, small sizes, and peers on the CPU")
    return parser


if __name__ == "__main__":
    sys.exit(main())
