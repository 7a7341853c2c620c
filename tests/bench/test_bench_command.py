import json
import subprocess
import sys
from pathlib import Path

import pytest

CASE = """
import os, time, unittest
import canela, paddle

class LayerCase(paddle.nn.Layer):
    def forward(self, x):
        if paddle.in_dynamic_mode() and not canela._core.current_capture():
            {eager}
        else:
            {traced}
        return x * 2 + 1

class TestLayer(unittest.TestCase):
    def setUp(self):
        self.net, self.inputs, self.atol = LayerCase(), (paddle.ones([4, 5]),), 1e-6
"""
# `traced` is for Canela and Paddle's tracer. Where eager works, it stands for a fault in Canela.
CASES = {
    "1_crashes": ("pass", "os.kill(os.getpid(), 9)"),
    "2_hangs": ("pass", "time.sleep(600)"),
    "3_wrong": ("pass", "x = x + 0.01"),
    "4_misses_a_write": ("x.scale_(3); x = x / 3", "pass"),
    "4_raises": ("pass", "x = paddle.gather(x, paddle.full([1], 9, 'int64'))"),
    "5_invalid": ("x.reshape([3])", "x.reshape([3])"),
    "6_broken": ("(", "pass"),
    "7_good_if_traced": ("x.reshape([3])", "pass"),
    "8_good": ("pass", "pass"),
}


def bench(*args):
    command = [sys.executable, "-m", "bench", *map(str, args)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for name, (eager, traced) in CASES.items():
        (folder / f"test_sub_graph_{name}.py").write_text(CASE.format(eager=eager, traced=traced))
    return folder


def test_every_case_gets_a_status(folder, tmp_path):
    run = bench(folder, "--out", tmp_path, "--timeout", 12, "--seconds", 0.01)
    assert run.returncode == 1, run.stderr
    *failed, traced, good = json.loads((tmp_path / "results.json").read_text())
    expected = [
        ("error", "crashed (Killed)"),
        ("error", "timed out after 12 s"),
        ("wrong", "output 0: 20 of 20 values differ"),
        ("wrong", "input 0: 20 of 20 values differ"),
        ("error", "OutOfRange"),
        ("invalid", "InvalidArgument"),
        ("error", "SyntaxError"),
    ]
    for row, (status, reason) in zip(failed, expected, strict=True):
        assert row["status"] == status, row
        assert reason in row["reason"]
        assert row["reason"] in run.stdout
    assert (traced["status"], list(traced["paddle_time_us"])) == ("pass", ["static"])
    assert (good["case"], good["status"]) == ("test_sub_graph_8_good", "pass")
    assert (good["kernels"], good["fallback_ops"], good["passes_own_atol"]) == (1, [], True)
    assert good["time_us"].keys() == good["peak_bytes"].keys() == {"canela", "paddle"}
    assert good["time_us"]["paddle"] == min(good["paddle_time_us"].values())
    assert not good["frozen"]
    assert "[9/9]" in run.stderr
    assert (tmp_path / "speedup.png").read_bytes().startswith(b"\x89PNG")


def test_filter_and_check_only(folder, tmp_path):
    file = tmp_path / "elsewhere" / "out.json"
    run = bench(folder, "-k", "good$|invalid", "--check-only", "--out", tmp_path, "--json", file)
    assert run.returncode == 0, run.stderr
    rows = json.loads(file.read_text())
    assert [(row["status"], row["time_us"]) for row in rows] == [("invalid", {}), ("pass", {})]


LAYERS = """
import threading, unittest
import paddle
from paddle import nn

class Lstm(unittest.TestCase):
    def setUp(self):
        self.net, self.inputs = self.layer(), [paddle.rand([2, 3, 4])]

    def layer(self):
        return nn.LSTM(4, 5, num_layers=2, direction="bidirect")

class Gru(Lstm):
    def layer(self):
        return nn.GRU(4, 5)

class CannotBeCopied(Lstm):
    def layer(self):
        net = nn.Linear(4, 5)
        net.lock = threading.Lock()
        return net

class HasNoNet(Lstm):
    def layer(self):
        return None

class FailsInSetUp(Lstm):
    def layer(self):
        return paddle.ones([2]).reshape([3])

class FailsInPaddle(Lstm):
    def layer(self):
        return nn.Linear(7, 5)
"""


@pytest.mark.parametrize("mode", [[], ["--train"]])
def test_only_what_paddle_alone_cannot_run_is_invalid(tmp_path, mode):
    (tmp_path / "test_sub_graph_layers.py").write_text(LAYERS)
    bench(tmp_path, "--out", tmp_path, "--check-only", *mode)
    rows = json.loads((tmp_path / "results.json").read_text())
    assert [(row["status"], str(row["reason"]).partition(":")[0]) for row in rows] == [
        *[("pass", "None")] * 2,
        *[("error", "the harness cannot run it")] * 2,
        *[("invalid", "Paddle cannot run it")] * 2,
    ]
    assert mode or all(row["kernels"] and not row["fallback_ops"] for row in rows[:2])


SIZED = """
import unittest
import canela, paddle
from paddle.static import InputSpec

class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = self.create_parameter([512, 1024])

    def forward(self, x, y):
        return x * self.scale + y

class Skewed(LayerCase):
    def forward(self, x, y):
        return x * self.scale + (y.flip(0) if canela._core.current_capture() else y)

class Good(unittest.TestCase):
    layer, other_rows = LayerCase, (3, 3)

    def setUp(self):
        self.net, self.flops = self.layer(), 1 << 20
        self.input_specs = [InputSpec([-1, 1, 1024])] * 2
        self.inputs = [paddle.rand([1, 1, 1024]) for _ in range(2)]
        self.other_inputs = [paddle.rand([rows, 1, 1024]) for rows in self.other_rows]

class WrongThere(Good):
    layer = Skewed

class CompilesAgain(Good):
    other_rows = 3, 1
"""


def test_other_sizes_and_a_peer(tmp_path):
    """Paddle Inference comes with Paddle, so it is the one peer that is always there."""
    file = tmp_path / "test_sub_graph_sized.py"
    file.write_text(SIZED)
    run = bench(file, "--out", tmp_path, "--seconds", 0.01, "--peers", "paddle_inference")
    assert run.returncode == 1, run.stderr
    good, wrong, again = json.loads((tmp_path / "results.json").read_text())
    assert wrong["reason"].startswith("output 0:")
    assert wrong["reason"].endswith("(on [3, 1, 1024], [3, 1, 1024])")
    assert again["reason"] == "Canela compiled again (on [3, 1, 1024], [1, 1, 1024])"
    assert (good["status"], good["frozen"], good["peers_left_out"]) == ("pass", True, {})
    assert good["time_us"].keys() == {"canela", "paddle", "paddle_inference"}
    assert good["footprint_bytes"].keys() == {"canela", "paddle_inference"}
    assert min(good["footprint_bytes"].values()) >= 512 * 1024 * 4  # Each copies the weights.
    assert "Share of the FMA peak" in run.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["nowhere"], "nowhere: no such file or folder"),
        (["docs"], "docs: holds no test_sub_graph_*.py"),
        (["-k", "("], "no regular expression"),
        (["--threads", "0"], "--threads must be from 1"),
        (["--peers", "xla,tvm"], "'tvm' is not one of paddle_inference, onnxruntime"),
        (["--peers", "bench/models"], "paths go before --peers"),
    ],
)
def test_bad_arguments_are_named(args, message):
    run = bench(*args)
    assert run.returncode == 2
    assert message in run.stderr


OWN_TEST = """
    def test_it(self):
        net = paddle.jit.to_static(self.net, backend="CINN", full_graph=True)
        x = self.inputs[0]
        x.stop_gradient = False
        self.assertEqual(paddle.grad(net(x), x)[0].tolist(), [[2] * 5] * 4)
"""


def test_training_checks_gradients_and_counts_own_tests(tmp_path):
    for name, traced in {"good": "pass", "wrong": "x = 2 * x - x.detach()"}.items():
        source = CASE.format(eager="pass", traced=traced) + OWN_TEST
        (tmp_path / f"test_sub_graph_{name}.py").write_text(source)
    run = bench(tmp_path, "--out", tmp_path, "--train", "--own-tests", "--seconds", 0.01)
    good, wrong = json.loads((tmp_path / "results.json").read_text())
    assert (good["status"], good["passes_own_test"], good["trained"]) == ("pass", True, True)
    assert set(good["time_us"]) == set(good["peak_bytes"]) == {"canela", "paddle"}
    assert (wrong["status"], wrong["passes_own_test"]) == ("wrong", False)
    assert wrong["reason"].startswith("gradient of input 0:")
    assert "in float64 the gradients differ by 1e+00 of the largest" in wrong["notes"]
    assert "random ops left to Paddle: 1 of 2" in run.stdout


def test_a_real_model_trains_beside_eager_paddle(tmp_path):
    done = bench("--train", "--steps", 2, "-k", "CRNN", "--compile-optimizer", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    titles, _, cells = (map(str.strip, line.split("|")) for line in done.stdout.splitlines()[:3])
    row = dict(zip(titles, cells, strict=True))
    assert float(row["Drift, Canela"]) < 1e-5
    assert row["In kernels"] != "0%"
    assert row["Left to Paddle"] == "none"


def test_steps_need_training_and_a_model():
    assert "goes with --train" in bench("--steps", 5).stderr
    assert "none of PP-LCNet" in bench("--train", "--steps", 5, "-k", "VGG").stderr
