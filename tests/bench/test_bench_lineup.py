from math import isnan
from pathlib import Path

import numpy as np
import pytest

from bench import discovery, loaders
from bench.lineup import Lineup
from bench.peers import PEERS, Loaded, Model
from bench.result import Result
from bench.worker import CallError

BUNDLED_CASE = discovery.BUNDLED / "test_sub_graph_suite_l_linear.py"


class FakeWorker:
    """Is the exporter or a peer. The outputs of a peer are its name."""

    def __init__(self, factory, failures, weight_bytes):
        self.name = factory.removesuffix(":Runner").rpartition(".")[2]
        self.failures, self.weights = failures, {"w": np.zeros(weight_bytes, np.uint8)}
        self.is_running, self.loads = False, []

    def close(self, wait=None):
        self.is_running = False

    def call(self, method, *args):
        self.is_running = True
        if method == "describe":
            return Model(*args[:2], [], self.weights, args[2])
        if message := self.failures.get(method) or self.failures.get(f"{self.name}.{method}"):
            raise CallError(message)
        if method == "load":
            self.loads.append(args[0].prefix.name)
            return Loaded(self.name, 5.0, 1.0, 30, 20, 10)
        return 1.0


class Bench:
    def __init__(self, folder, failures=(), weight_bytes=0):
        self.workers = {}

        def worker(factory):
            made = FakeWorker(factory, dict(failures), weight_bytes)
            return self.workers.setdefault(made.name, made)

        self.lineup = Lineup(tuple(PEERS), worker, folder, train=False)

    def enter(self, file=BUNDLED_CASE, wrong=None):
        self.result = Result("case", "pass")
        return self.lineup.enter(file, "", self.result, lambda name: name == wrong and "differs")


def test_each_absent_peer_has_its_reason(tmp_path):
    bench = Bench(tmp_path, {"convert": "no such op"})
    assert list(bench.enter(Path("/corpus/test_sub_graph_1.py"))) == ["paddle_inference"]
    assert bench.result.peers_left_out == {
        **dict.fromkeys(["onnxruntime", "openvino"], "paddle2onnx fails: no such op"),
        **dict.fromkeys(["pytorch", "inductor", "xla"], "it runs only some of the bundled cases"),
    }


def test_a_peer_that_is_wrong_or_fails_is_not_timed(tmp_path):
    bench = Bench(tmp_path, {"xla.load": "refused", "openvino.turn": "crashed"})
    turns = bench.enter(wrong="inductor")
    assert list(turns) == ["paddle_inference", "onnxruntime", "openvino", "pytorch"]
    assert turns["pytorch"](0.1) == 1 and isnan(turns["openvino"](0.1))
    reasons = {"xla": "refused", "inductor": "wrong: differs", "openvino": "crashed"}
    assert bench.result.peers_left_out == reasons


@pytest.mark.parametrize(
    ("weight_bytes", "loads", "measured"),
    [
        (100, ["primer", "case", "case"], set()),
        (2_000_000, ["primer", "case", "primer", "case"], {"canela", *PEERS}),
    ],
)
def test_a_footprint_takes_a_new_primed_process(tmp_path, weight_bytes, loads, measured):
    bench = Bench(tmp_path, weight_bytes=weight_bytes)
    bench.enter(), bench.enter()
    assert bench.workers["xla"].loads == loads
    assert bench.result.footprint_bytes == dict.fromkeys(measured, 30)


def test_the_sweep_counts_its_flops():
    (file,) = discovery.find_files([discovery.BUNDLED.with_name("matmul")]).values()
    assert len(loaders.variants(file)) == 16
    case = loaders.load(file, "67x129x35")
    assert (case.net(*case.inputs).shape, case.flops) == ([67, 35], 2 * 67 * 129 * 35)


def test_a_model_keeps_its_activations_in_range():
    file = discovery.BUNDLED.with_name("models") / "test_sub_graph_mobilenet_v3_small.py"
    case = loaders.load(file, "TestLayer")
    features = case.net.blocks(case.net.conv(*case.other_inputs)).numpy()
    assert 0.1 < features.std(axis=(0, 2, 3)).mean() < 10
