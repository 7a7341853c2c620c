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
        (output([1], "float64"), output([1]), "dtype float64, expected float32"),
        (output([1]), output(1), "shape [1], expected []"),
        (output([-INF]), output([INF]), "-inf, expected inf"),
        (output([2**60 + 1], "int64"), output([2**60], "int64"), "1 of 1 values differ"),
        (output(True, "bool"), output(False, "bool"), "True, expected False"),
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


@pytest.mark.parametrize(
    ("got", "paddles", "exact", "passes"),
    [
        (NAN, 2, NAN, True),
        (2, NAN, 2.00001, True),
        (INF, NAN, 1e300, True),
        (NAN, 2, 2, False),
        (2, NAN, NAN, False),
        (2, NAN, 3, False),
        (2, NAN, INF, False),
        (NAN, NAN, 2, True),
    ],
)
def test_float64_decides_where_only_one_side_has_a_nan(got, paddles, exact, passes):
    problem = difference(
        output([1, got]), output([1, paddles]), lambda: output([1, exact], "float64")
    )
    assert (problem is None) == passes


def test_a_nan_excuses_no_other_value_and_needs_a_float64_run():
    assert difference(output([5, NAN]), output([1, 2]), lambda: output([1, NAN], "float64"))
    problem = difference(output([1, NAN]), output([1, 2]), no_arbiter)
    assert problem.endswith("at [1]: nan, expected 2.0; no float64 run")


def test_own_atol_is_absolute():
    assert within_atol(output([1000.5]), output([1000]), atol=0.6)
    assert not within_atol(output([1000.001]), output([1000]), atol=1e-6)
    assert not within_atol(output([1, 1]), output([1]), atol=1)
