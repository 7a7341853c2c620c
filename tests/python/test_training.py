"""Whole training scripts."""

import contextlib
import copy
import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
import two_ranks
from paddle import nn
from paddle.static import InputSpec
from plugin_checks import assert_same, check_training, leaf, rand

import canela

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("task", ["cnn", "transformer"])
def test_the_examples_losses_follow_eager_paddles(task):
    example = runpy.run_path(str(ROOT / "examples/train.py"))
    build, batches = example["TASKS"][task]
    eager, fast = example["twins"](build)
    theirs, ours = (example["train"](net, batches, 12)[0] for net in (eager, fast))
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    assert ours[-1] < ours[0]
    assert canela.explain(fast).fallback_ops == []


class Breaking(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        hidden = self.first(x).tanh()
        return self.second(hidden * 2 if hidden.sum().item() > 0 else hidden).exp()


def test_gradients_cross_a_graph_break():
    report = check_training(Breaking(), leaf(3, 4), full_graph=False, strict=True)
    assert report.kernels >= 2


def test_a_flag_holds_across_graph_breaks():
    def function(x):
        y = x.exp()
        scale = y.sum().item()
        y.stop_gradient = True
        z = y * x
        return z * y * (2 if z.sum().item() < scale else 3)

    check_training(function, leaf(4), full_graph=False)


def test_bytecode_mode_trains_on_changing_sizes():
    def function(x, w):
        return (x.reshape([x.shape[0], -1]) @ w).tanh() / x.shape[0]

    fast, w, counts = canela.to_static(function, full_graph=False, strict=True), leaf(6, 2), []
    for rows in range(2, 10):
        x = leaf(rows, 2, 3)
        assert_same(*(paddle.grad(call(x, w).sum(), [x, w]) for call in (fast, function)))
        counts.append(canela.explain(fast).compilations)
    assert counts[-4] == counts[-1]


def test_a_graph_first_seen_under_no_grad_still_trains():
    canela.register()
    net, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), rand(3, 4)
    expected = paddle.grad(net(x).sum(), net.parameters())
    paddle.jit.to_static(net, backend="canela")
    with paddle.no_grad():
        net(x)
    assert_same(paddle.grad(net(x).sum(), net.parameters()), expected)
    assert canela.explain(net).kernels > 0


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("spec", [None, [InputSpec([None, 4])]], ids=["example", "spec"])
def test_a_trained_layer_is_saved_as_paddles_own_are(tmp_path, full_graph, spec):
    canela.register()
    plain, net = (nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4)) for _ in range(2))
    paddle.jit.to_static(net, spec, backend="canela", full_graph=full_graph)
    x = rand(3, 4)
    net(x).exp().sum().backward()
    paddle.optimizer.SGD(0.1, net.parameters()).step()
    assert plain.set_state_dict(net.state_dict()) == ([], [])
    net.eval(), plain.eval()
    paddle.jit.save(net, str(tmp_path / "net"))
    assert_same([paddle.jit.load(str(tmp_path / "net"))(x), net(x)], [plain(x)] * 2)


def first_of_two_free_ports():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, contextlib.suppress(OSError):
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


def test_two_ranks_give_the_gradients_of_one_on_the_joined_batch(tmp_path):
    cache = tmp_path / "cache"
    launch = [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node=2"]
    launch += ["--host=127.0.0.1", "--ips=127.0.0.1", f"--start_port={first_of_two_free_ports()}"]
    environment = {"CANELA_CACHE_DIR": str(cache), "CANELA_NUM_THREADS": "1"}
    environment |= {"PADDLE_DISTRI_BACKEND": "gloo", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [*launch, f"--log_dir={tmp_path}", two_ranks.__file__, tmp_path],
        env=os.environ | environment,
        timeout=300,
        check=True,
    )
    expected = two_ranks.gradients(*two_ranks.problem())
    for rank in range(2):
        for ours, theirs in zip(
            np.load(tmp_path / f"rank{rank}.npz").values(), expected, strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
    assert any(path.is_file() for path in cache.rglob("*"))


def test_paddles_private_names_are_in_one_module():
    private = re.compile(
        r"paddle\.(\w+\.)*(_[a-zA-Z]|base\b|core\b|dy2static|sot\b|api\b)"
        r"|paddle\S* import .*\b_[a-zA-Z]"
    )
    for source in [*ROOT.glob("python/canela/**/*.py"), *ROOT.glob("python/**/*.cc")]:
        text = source.read_text().replace("canela._paddle", "")
        assert source.name == "internals.py" or not private.search(text), source


@pytest.mark.parametrize("is_lacking", [False, True])
def test_an_untested_paddle_is_named(monkeypatch, caplog, is_lacking):
    monkeypatch.setattr(paddle, "__version__", "4.0.0")
    if is_lacking:
        monkeypatch.delattr(paddle.jit.api, "get_ast_static_function")
    with pytest.raises(canela.Error, match="lacks") if is_lacking else contextlib.nullcontext():
        runpy.run_path(str(ROOT / "python/canela/_paddle/internals.py"))
    assert "tested with Paddle 3.3, and this is Paddle 4.0.0" in caplog.text


def test_the_physics_informed_example_follows_eager_paddle():
    example = runpy.run_path(str(ROOT / "examples/physics_informed.py"))
    eager, batches = example["Poisson"](), [example["draw_batch"]() for _ in range(4)]
    fast = copy.deepcopy(eager)
    ours = example["trainer"](fast, lambda model: canela.to_static(model, strict=True))
    theirs = example["trainer"](eager, lambda model: model)
    losses = [[step(*batch) for batch in batches] for step in (ours, theirs)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert canela.explain(fast).compilations == 1
