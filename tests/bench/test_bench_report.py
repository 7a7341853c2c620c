import dataclasses
import json
from pathlib import Path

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


def test_the_floor_is_the_longer_of_copying_and_arithmetic():
    results = [
        timed("copies", 9, floor_us=8.8, fma_us=1),
        timed("multiplies", 20, floor_us=1, fma_us=8.8),
        timed("far", 9, floor_us=8.6, fma_us=8.6),
        timed("unmeasured", 20),
    ]
    text = report.summary(results)
    assert "Within 15% of the floor, which meets any target: copies, multiplies\n" in text
    assert "Slower than Paddle: copies (0.90x, but at its floor), far (0.90x)\n" in text


def test_json_format_1_still_opens():
    rows = json.loads((Path(__file__).parents[1] / "stored" / "results_1.json").read_bytes())
    results = [Result(**row) for row in rows]
    assert [dataclasses.asdict(result) for result in results] == rows
    assert "Cases: 1 (1 pass, 0 wrong, 0 error, 0 invalid)" in report.summary(results)


def test_graphnets_score_is_over_to_static_and_counts_failures():
    modes = {"eager": 20, "static": 1600}
    results = [
        timed("covered", 20, paddle_time_us=modes, is_graphnet=True),
        Result("bad", "wrong", "output 0 differs", is_graphnet=True),
        Result("unusable", "invalid", "Paddle cannot run it", is_graphnet=True),
        timed("of another corpus", 9000),
    ]
    assert "counts 0.1): 4.00 (n=2)" in report.summary(results)
    assert "GraphNet" not in report.summary(results[1:])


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


def test_a_footprint_tells_the_peak_from_what_stays():
    meter = memory.Meter()
    kept = np.ones(32 << 20, np.uint8)
    np.ones(64 << 20, np.uint8)
    assert meter.peak() == pytest.approx(3 * kept.nbytes, rel=0.1)
    assert meter.held() == pytest.approx(kept.nbytes, rel=0.1)


def test_paddle_can_be_the_best_peer():
    assert timed("a", 20, peers={"xla": 50}).peer_speedup == 2
    assert timed("a", 20).peer_speedup is None


def test_rates_footprints_and_absent_peers_are_reported():
    sizes = {"canela": 9_000_000, "onnxruntime": 6_000_000, "xla": 20_000_000}
    absent = {"openvino": "no such op", "pytorch": "no such op", "inductor": "crashed"}
    results = [
        timed("a", 40, peers={"xla": 20}, flops=1_000_000, fma_us=8, peers_left_out=absent),
        timed("b", 40, footprint_bytes=sizes, held_bytes=dict.fromkeys(sizes, 10**6), frozen=True),
        timed("c", 40, flops=1_000_000, fma_us=2, peers_left_out={"inductor": "crashed"}),
    ]
    text = " ".join(f"{report.tables(results)} {report.summary(results)}".split())
    for part in (
        "| case | canela | paddle | xla | FMA peak | canela's share |",
        "| a | 100 | 25.0 | 50.0 | 125 | 80% |",
        "| b | 9.0 (1.0) | 6.0 (1.0) | 20.0 (1.0) |",
        "Share of the FMA peak: 40% as a geometric mean, 80% at best",
        "Footprint above onnxruntime's: b (+3.0 MB)",
        "Footprint above xla's: none",
        "- openvino, pytorch on a: no such op - inductor on a, c: crashed",
        "freeze=True",
    ):
        assert part in text
