"""Branches, loops and lists that depend on a tensor's value, against eager Paddle."""

# ruff: noqa: SIM108

import paddle
import pytest
from paddle.static import InputSpec
from plugin_checks import arange, assert_same, check, rand

import canela


def count(n):
    return paddle.to_tensor(n, "int64")


def branch(x):
    if x.sum() > 0:
        y = x * 2
    else:
        y = paddle.concat([x, -x])
    return y + 1


def halve_until_small(x):
    steps = 0
    while x.abs().max() > 0.01:
        x = x / 2
        steps += 1
    return x, paddle.to_tensor(steps, "int64") + 0


def collect(x, n):
    rows, i = [], paddle.zeros([], "int64")
    table = paddle.zeros([5, 3])
    while i < n:
        if x.sum() > 0:
            x = x - 1
        else:
            x = x * -2
        rows.append(x)
        table[i] = x
        i = i + 1
    last = rows.pop()
    return paddle.stack(rows), paddle.concat(rows), rows[0], last, table


def grow(x, n):
    while x.shape[0] < n:
        x = paddle.concat([x, x[-1:] * 2])
    return x


def leave_early(x):
    total = paddle.zeros([])
    for i in range(x.shape[0]):
        total = total + x[i]
        if total > 5:
            break
    return total


def update_in_a_branch(x, y):
    if y.sum() > 0:
        x.add_(y)
    return x * 2


def update_in_a_loop(x, n):
    i = paddle.zeros([], "int64")
    while i < n:
        x.scale_(2.0)
        i = i + 1
    return x + 1


def test_each_branch_is_compiled_once():
    fast = canela.to_static(branch, [InputSpec([None])], strict=True)
    for x in arange(3), -arange(4), arange(9), -arange(2):
        assert_same(fast(x), branch(x))
    assert canela.explain(fast).compilations == 3


def test_a_loop_runs_as_often_as_the_data_says():
    for scale in 0.001, 1, 100:
        check(halve_until_small, rand(7) * scale, strict=True)


def test_lists_and_item_assignment_in_a_loop():
    for n in 2, 5:
        check(collect, arange(3), count(n), strict=True)


@pytest.mark.parametrize("function", [grow, leave_early])
def test_a_shape_may_end_a_loop(function):
    specs = [InputSpec([None]), InputSpec([], "int64")][: function.__code__.co_argcount]
    fast = canela.to_static(function, specs, strict=True)
    for size in 2, 9, 3, 30:
        inputs = [arange(size), count(12)][: len(specs)]
        assert_same(fast(*inputs), function(*inputs))
    assert canela.explain(fast).compilations <= 4


def test_an_input_is_overwritten_only_where_the_code_runs():
    for y in arange(4), -arange(4):
        check(update_in_a_branch, rand(4), y, strict=True)
    for n in 0, 3:
        check(update_in_a_loop, rand(4), count(n), strict=True)


def overwrite_what_may_be_the_input(x):
    y = x if x.sum() > 0 else x * 2
    y.scale_(3.0)
    return y


def test_a_write_reaches_the_input_only_if_the_branch_gave_that():
    for x in arange(4), -arange(4):
        check(overwrite_what_may_be_the_input, x, strict=True)


def test_an_op_that_canela_lacks_runs_alone_inside_a_branch(monkeypatch):
    monkeypatch.setenv("CANELA_DENY_OPS", "concat")
    report = check(branch, -arange(3))
    assert (report.kernels, report.fallback_ops) == (3, ["concat"])
