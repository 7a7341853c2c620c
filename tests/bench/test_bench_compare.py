import numpy as np
import pytest

from bench.compare import NoArbiterError, Value, difference, within_atol

NAN, INF = float("nan"), float("inf")


def output(data, dtype="float32"):
    stored = "float32" if dtype == "bfloat16" else dtype
    return {"output 0": Value(dtype, np.array(data, stored))}


def no_arbiter():
    raise NoArbiterError("no float64 run")


@pytest.mark.parametrize(
    ("dtype", "inside", "outside"),
    [
        # The allowance at 1 is rtol + 100 * atol.
        ("float32", 1.0e-3, 1.2e-3),
        ("float16", 0.19, 0.21),
        ("bfloat16", 2.0, 2.1),
        ("float64", 1.0e-8, 1.1e-8),
    ],
)
def test_atol_scales_with_the_largest_finite_magnitude(dtype, inside, outside):
    def compare(error):
        got, expected = output([1 + error, -100, INF], dtype), output([1, -100, INF], dtype)
        return difference(got, expected, no_arbiter)

    assert compare(inside) is None
    assert "1 of 3 values differ, first at [0]" in compare(outside)


def test_rtol_applies_to_each_value():
    assert difference(output([100.0105]), output([100]), no_arbiter) is None
    assert difference(output([100.0115]), output([100]), no_arbiter)


@pytest.mark.parametrize(
    "values",
    [output([NAN, INF, -INF, 0]), output(3), output(np.zeros([0, 4])), output([True], "bool")],
)
def test_equal_values_pass(values):
    assert difference(values, values, no_arbiter) is None


@pytest.mark.parametrize(
    ("got", "expected", "message"),
    [
        (output([1], "float64"), output([1]), "dtype float64, Paddle's is float32"),
        (output([1]), output(1), "shape [1], Paddle's is []"),
        (output([1, NAN]), output([1, 2]), "at [1]: nan, Paddle's is 2.0"),
        (output([1, 2]), output([1, NAN]), "at [1]: 2.0, Paddle's is nan"),
        (output([-INF]), output([INF]), "-inf, Paddle's is inf"),
        (output([2**60 + 1], "int64"), output([2**60], "int64"), "1 of 1 values differ"),
        (output(True, "bool"), output(False, "bool"), "True, Paddle's is False"),
        ({}, output([1]), "only one side has output 0"),
    ],
)
def test_no_arbiter_excuses(got, expected, message):
    assert message in difference(got, expected, run_float64=lambda: got)


@pytest.mark.parametrize(("got", "passes"), [(100, True), (98.1, True), (102.1, False)])
def test_error_against_float64_may_be_twice_paddles(got, passes):
    problem = difference(output([got]), output([101]), lambda: output([100], "float64"))
    assert (problem is None) == passes


@pytest.mark.parametrize("exact", [[NAN], [INF], [5, 5]])
def test_an_unusable_float64_run_excuses_nothing(exact):
    assert "float64 run" in difference(output([5]), output([1]), lambda: output(exact, "float64"))


def test_own_atol_is_absolute():
    assert within_atol(output([1000.5]), output([1000]), atol=0.6)
    assert not within_atol(output([1000.001]), output([1000]), atol=1e-6)
    assert not within_atol(output([1, 1]), output([1]), atol=1)
