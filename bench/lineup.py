"""Loads a case into each peer that can run it, and measures what that costs."""

from collections.abc import Callable, Sequence
from functools import partial
from math import nan
from pathlib import Path

from bench import discovery, timing
from bench.compare import GRADIENT, Values
from bench.peers import PEERS, Loaded, Model
from bench.result import Result
from bench.worker import CallError, Worker

# Every new worker runs this first, to pay the engine's one-off costs of time and memory.
PRIMER = discovery.BUNDLED / "test_sub_graph_suite_k_overhead.py", "TestLayer"
# A footprint takes a new process for each engine, which smaller weights are not worth.
FOOTPRINT_WEIGHT_BYTES = 1_000_000


class Lineup:
    def __init__(
        self, names: Sequence[str], worker: Callable[[str], Worker], folder: Path, train: bool
    ) -> None:
        self._train = train
        self._names = names
        self._folder = folder
        self._exporter = worker("bench.export:Exporter")
        self._workers = {name: worker(f"bench.peers.{name}:Runner") for name in (*names, "canela")}
        self._primer: Model | None = None

    def enter(
        self, file: Path, variant: str, result: Result, check: Callable[[Values], str | None]
    ) -> dict[str, timing.Turn]:
        """Returns the turns of the peers that get the case right. `result` says why others fail."""
        left_out = result.peers_left_out
        try:
            self._primer = self._primer or self._export(*PRIMER, "primer", {})
            model = self._export(file, variant, "case", left_out)
        except CallError as error:
            left_out.update(dict.fromkeys(self._names, f"cannot load the case: {error}"))
            return {}
        weight_bytes = sum(w.nbytes for w in model.weights.values())
        afresh = weight_bytes >= FOOTPRINT_WEIGHT_BYTES and not self._train
        turns: dict[str, timing.Turn] = {}
        for name in self._names:
            if name in left_out:
                continue
            try:
                loaded = self._load(name, model, afresh)
            except CallError as error:
                left_out[name] = str(error)
                continue
            problem = check(loaded.outputs)
            if problem and problem.startswith(GRADIENT):
                result.notes.append(f"{name} is timed, but its {problem}")
            elif problem:
                left_out[name] = f"wrong: {problem}"
                continue
            turns[name] = partial(self._turn, name, result)
            result.peak_bytes[name] = loaded.peak_bytes
            if loaded.compile_ms is not None:
                result.peer_compile_ms[name] = loaded.compile_ms
            if afresh:
                _record_footprint(result, name, loaded)
        if afresh and result.covered:
            _record_footprint(result, "canela", self._load("canela", model, afresh))
            self._workers["canela"].close()
        return turns

    def _export(self, file: Path, variant: str, stem: str, left_out: dict[str, str]) -> Model:
        """Makes the forms that the peers start from, and leaves out those whose form fails."""

        def users(*sources: str) -> list[str]:
            return [n for n in self._names if PEERS[n].source in sources and n not in left_out]

        def attempt(names: list[str], tool: str, method: str, *args: object) -> None:
            try:
                if names:
                    self._exporter.call(method, *args)
            except CallError as error:
                left_out.update(dict.fromkeys(names, f"{tool} fails: {error}"))

        prefix = self._folder / stem
        for stale in self._folder.glob(f"{stem}.*"):
            stale.unlink()
        model = self._exporter.call("describe", file, variant, prefix, self._train)
        if not discovery.has_definition(file):
            reason = "it runs only some of the bundled cases"
            left_out.update(dict.fromkeys(users("definition"), reason))
        attempt(users("saved", "onnx"), "paddle.jit.save", "save", prefix)
        attempt(users("onnx"), "paddle2onnx", "convert", prefix)
        return model

    def _load(self, name: str, model: Model, afresh: bool) -> Loaded:
        worker = self._workers[name]
        if afresh:
            worker.close(wait=0)
        if not worker.is_running:
            worker.call("load", self._primer)
        return worker.call("load", model)

    def _turn(self, name: str, result: Result, seconds: float) -> float:
        """A peer that fails while it is timed is no fault of Canela's."""
        if name not in result.peers_left_out:
            try:
                return self._workers[name].call("turn", seconds)
            except CallError as error:
                result.peers_left_out[name] = str(error)
        return nan


def _record_footprint(result: Result, name: str, loaded: Loaded) -> None:
    result.footprint_bytes[name] = loaded.footprint_bytes
    result.held_bytes[name] = loaded.held_bytes
