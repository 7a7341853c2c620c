"""`tune=True` and `--tune`. Which schedules win varies, so these tests never depend on it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import canela

COMMAND = Path(sys.executable).with_name("canela")
PROGRAM = """canela 1
input %x: float32[rows, 96]
input %w: float32[96, 200]
%product = matmul(%x, %w)
%y = softmax(%product)
return %y
"""
SHAPES = {"x": (150, 96)}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("CANELA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CANELA_LOG", "info")
    (tmp_path / "program").write_text(PROGRAM)
    return tmp_path / "program"


def check(model):
    rng = np.random.default_rng(0)
    for rows in 150, 7, 0:
        x, w = rng.random((rows, 96), "f"), rng.random((96, 200), "f")
        powers = np.exp(x.astype("d") @ w)
        np.testing.assert_allclose(model(x, w)[0], powers / powers.sum(1)[:, None], rtol=1e-4)


def test_the_disk_cache_keeps_the_winners(path, capfd):
    for is_first in True, False:
        check(canela.load(path, shapes=SHAPES, tune=True, tune_seconds=1))
        assert ("tuned in" in capfd.readouterr().err) == is_first


def test_a_paddle_function_is_tuned_in_both_passes(path, capfd):
    paddle = pytest.importorskip("paddle")
    x, w = paddle.rand([20, 33]), paddle.rand([33, 17])
    w.stop_gradient = False
    y = canela.to_static(lambda x, w: x @ w, tune=True)(x, w)
    y.sum().backward()
    np.testing.assert_allclose(y.numpy(), x.numpy() @ w.numpy(), rtol=1e-5)
    np.testing.assert_allclose(w.grad.numpy()[:, 0], x.numpy().sum(0), rtol=1e-5)
    assert capfd.readouterr().err.count("tuned in") == 2


def test_a_compiled_file_keeps_the_winners_and_their_code(path, capfd, monkeypatch):
    file, cache = path.with_suffix(".cnl"), path.with_name("empty")
    options = "--shape", "x=150,96", "--tune", "--tune-seconds", "1"
    subprocess.run([COMMAND, "compile", path, *options, "-o", file], check=True)
    assert "tuned in" in capfd.readouterr().err
    monkeypatch.setenv("CANELA_CACHE_DIR", str(cache))
    check(canela.load(file))
    assert "tuned in" not in capfd.readouterr().err
    assert not any(entry.is_file() for entry in cache.rglob("*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tune_seconds": 0}, "tune_seconds: expected more"), ({"device": "cuda"}, "only the CPU")],
)
def test_bad_options_are_named(path, options, message):
    with pytest.raises(canela.Error, match=message):
        canela.load(path, tune=True, **options)


def test_sizes_that_the_program_refuses_are_never_run(path):
    path.write_text("canela 1 input %x: float32[n] %y = reshape(%x, shape=[-1, 5]) return %y")
    with pytest.raises(canela.Error, match="tune: give `shapes`"):
        canela.load(path, tune=True)
