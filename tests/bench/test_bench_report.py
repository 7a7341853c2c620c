import numpy as np
import pytest

from bench import memory, report, timing
from bench.result import Result


def timed(name, paddle, size=0, **fields):
    times = {"canela": 10, "paddle": paddle, **fields.pop("peers", {})}
    return Result(name, "pass", input_bytes=size, time_us=times, **fields)


def test_only_covered_cases_count_towards_a_mean():
    text = report.summary(
        [
            timed("large", 320, size=2_000_000, peers={"xla": 30, "inductor": 90}),
            timed("small", 5),
            timed("partial", 9000, fallback_ops=["conv2d"]),
            Result("bad", "wrong", "output 0 differs"),
        ]
    )
    for line in (
        "Cases: 4 (3 pass, 1 wrong, 0 error, 0 invalid)",
        "over Paddle, geometric mean of covered cases: 4.00x (n=2)",
        "over Paddle, inputs of 1 MB or more: 32.00x (n=1)",
        "over Paddle, inputs under 1 MB: 0.50x (n=1)",
        "over the best peer, geometric mean of covered cases: 3.00x (n=1)",
        "Slower than Paddle: small (0.50x)",
        "partial: Paddle runs conv2d",
        "bad: wrong: output 0 differs",
    ):
        assert line in text


def test_rounds_alternate_and_report_medians():
    order = []

    def turn(name, seconds):
        def take(_):
            order.append(name)
            return 1.0 if len(order) == 3 else seconds  # One turn is disturbed.

        return take

    times = timing.interleave({"a": turn("a", 2e-6), "b": turn("b", 5e-6)}, 60, min_rounds=3)
    assert order == ["a", "b"] * timing.ROUNDS
    assert times == pytest.approx({"a": 2, "b": 5})


def test_peak_memory_sees_a_freed_temporary():
    size = 64 << 20
    assert memory.peak_bytes(lambda: np.ones(size, np.uint8).max()) == pytest.approx(size, rel=0.1)
