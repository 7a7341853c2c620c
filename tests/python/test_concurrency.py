"""Calls from many threads, and from a forked child."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import canela


def function(x):
    return (paddle.tanh(x * 2) + 1).sum(-1)


def is_right(fast, rows):
    x = np.random.default_rng(rows).random((rows, 64), np.float32)
    return np.allclose(fast(paddle.to_tensor(x)).numpy(), (np.tanh(x * 2) + 1).sum(-1), rtol=1e-4)


@pytest.mark.parametrize("denied", ["", "tanh"])
@pytest.mark.parametrize("specs", [None, [InputSpec([None, 64])]])
def test_eight_threads_with_different_sizes(specs, denied, monkeypatch):
    monkeypatch.setenv("CANELA_DENY_OPS", denied)
    fast = canela.to_static(function, specs)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda i: is_right(fast, i % 8 * 300 + i % 3), range(200)))
    assert canela.explain(fast).kernels > 0


def test_a_forked_child_runs_and_compiles():
    fast = canela.to_static(function, strict=True)
    assert is_right(fast, 5000)

    def child():
        assert is_right(fast, 5000)
        assert is_right(fast, 4000)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert is_right(fast, 5000)


def test_a_thread_count_must_be_positive():
    with pytest.raises(canela.Error, match=r"threads.*-1"):
        canela.set_num_threads(-1)
