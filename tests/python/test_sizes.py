"""New sizes and numbers give right results, and few compilations."""

import paddle
import pytest
from paddle.static import InputSpec
from plugin_checks import assert_same, rand

import canela
from canela._paddle import variants


def rms_norm(x, weight):
    return x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * weight


def compilations(function, calls, **options):
    fast = canela.to_static(function, **options)
    for arguments in calls:
        assert_same(fast(*arguments), function(*arguments))
        assert canela.explain(fast).fallback_ops == []
    return canela.explain(fast).compilations


def test_rms_norm_compiles_once_for_fifty_sizes():
    weight = rand(48)
    calls = [
        (rand(batch, length, 48), weight)
        for batch in (1, 0, 2, 3, 8)
        for length in (1, 0, 2, 3, 7, 16, 17, 31, 64, 129)
    ]
    specs = [InputSpec([None, None, 48]), InputSpec([48])]
    assert compilations(rms_norm, calls, input_spec=specs) == 1


def test_a_function_that_ignores_sizes_stops_being_traced():
    traces = []

    def function(x):
        traces.append(paddle.in_dynamic_mode())
        return (x * 2).exp()

    assert compilations(function, [(rand(n),) for n in range(201)]) == 2
    assert traces.count(False) <= 4


def test_a_function_that_computes_with_sizes_shares_its_code():
    def function(x):
        rows, columns = x.shape
        return x.reshape([rows * 2, columns // 2]) * rows**-0.5

    assert compilations(function, [(rand(n, 6),) for n in range(2, 30)]) == 2


def branching(x):
    return x + 1 if x.shape[0] > 4 else x * 3


def test_a_branch_on_a_size_is_followed():
    calls = [(rand(n),) for n in (2, 3, 4, 9, 1, 5, 0, 7)]
    for function in branching, lambda x: x + 1 if x.shape[0] > 4 else x * 3:
        assert compilations(function, calls) <= 4
        assert compilations(function, calls, input_spec=[InputSpec([None])]) <= 4


def test_a_size_of_one_may_change_the_rank():
    assert compilations(lambda x: x.squeeze(0) + 1, [(rand(n, 3),) for n in (2, 3, 1, 4, 1)]) <= 3


def test_a_changing_factor_compiles_twice():
    x = rand(5)
    assert compilations(lambda x, factor: x * factor, [(x, i / 7) for i in range(2, 30)]) == 2


def test_endless_recompilation_ends_in_paddle(monkeypatch):
    monkeypatch.setattr(variants, "MAX_PLANS", 3)
    fast, x = canela.to_static(lambda x, power: x.abs().pow(power)), rand(5)
    for i in range(10):
        assert_same(fast(x, i + 0.5), x.abs() ** (i + 0.5))
    report = canela.explain(fast)
    assert (report.compilations, report.fallback_ops) == (3, ["abs", "pow"])


@pytest.mark.parametrize(
    "function",
    [paddle.signbit, paddle.isposinf, lambda x: paddle.nn.functional.npair_loss(x, x, x[:, 0])],
)
def test_paddles_functions_that_compute_with_sizes_are_traced_for_each(function):
    fast = canela.to_static(function, [InputSpec([None, 3])], strict=True)
    for rows in 1, 4, 5:
        x = rand(rows, 3)
        assert_same(fast(x), function(x))
