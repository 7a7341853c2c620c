import subprocess
import sys
import threading
from pathlib import Path

import paddle
import pytest

import canela
from bench import loaders, scaling, timing


def test_a_case_with_a_dynamic_batch_gets_every_ratio():
    command = [sys.executable, "-m", "bench.scaling", "bench/cases", "-k", "group_norm"]
    command += ["--threads", "2", "--seconds", "0.01"]
    root = Path(__file__).parents[2]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    for text in ("group_norm", "dynamic / static", "1 thread / 2", "time at 10x", "memory at 10x"):
        assert text in run.stdout


def test_each_form_is_a_compilation_of_its_own():
    file = next(Path(__file__).parents[2].glob("bench/cases/*group_norm*"))
    with paddle.no_grad():
        calls = scaling.calls_of(loaders.load(file, loaders.variants(file)[0]))
        with pytest.raises(canela.Error, match="size"):
            calls["static"].func(*calls["larger"].args)


def test_a_mean_takes_only_the_cases_that_have_the_ratio():
    table = scaling.table({"a": {"x": 1, "y": 3}, "b": {"x": 4}})
    assert table.splitlines()[-1].replace("|", " ").split() == ["geometric", "mean", "2.00", "3.00"]


def test_callers_are_inside_the_call_at_once():
    everyone = threading.Barrier(4, timeout=60)
    traffic = timing.call_at_once(everyone.wait, callers=4, seconds=0)
    assert len(traffic.latencies) == 4


def test_traffic_adds_up_over_rounds():
    total = timing.Traffic((0.001,) * 98, 1.5) + timing.Traffic((0.002, 0.005, 0.009), 0.5)
    assert total.calls_a_second == 50.5
    assert total.p99_ms == pytest.approx(5)
