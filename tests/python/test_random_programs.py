"""Random programs against eager Paddle.

CANELA_FUZZ_FIRST and CANELA_FUZZ_COUNT choose the seeds.
"""

import functools
import itertools
import os
import types

import numpy as np
import paddle
import pytest
from paddle import optimizer
from paddle.nn.initializer import Constant
from paddle.static import InputSpec
from random_programs import Generator

import canela

FIRST = int(os.environ.get("CANELA_FUZZ_FIRST", "0"))
COUNT = int(os.environ.get("CANELA_FUZZ_COUNT", "90"))
# The rows of the arguments, and a number. Equal calls come in runs, so that Python may be skipped.
CALLS = [(3, 1)] * 4 + [(4, 2), (3, 1), (2, 3), (3, 1)]


def shares(x, y):
    return x.size > 0 and y.size > 0 and x._is_shared_buffer_with(y)


def trained(seed, results, leaves, step):
    """Gives the gradients that hooks see and that leaves get, or None if autograd refuses."""
    seen, rng = {}, np.random.default_rng(seed)
    tracked = [
        y for y in results if isinstance(y, paddle.Tensor) and not y.stop_gradient and y.size
    ]
    for i, y in enumerate(tracked):
        y.register_hook(lambda gradient, i=i: seen.__setitem__(i, gradient.numpy()))
    used = [y for y in tracked if rng.random() < 0.7]
    try:
        if used:
            sum((y * paddle.to_tensor(rng.uniform(-1, 1, y.shape))).sum() for y in used).backward()
    except RuntimeError as error:
        assert "inplace" in str(error)
        return None
    gradients = [x.grad if x.grad is None else x.grad.numpy() for x in leaves]
    step()
    leaves[0].clear_gradient(False)
    return [*map(seen.get, range(len(tracked))), *gradients, leaves[0].numpy()]


def observe(seed, wrap, trains=False):
    """Yields all that can be seen of each call: numbers, and what must be exactly equal."""
    rng = np.random.default_rng(seed)

    def matrix(rows):
        leaves.append(paddle.to_tensor(rng.uniform(-1, 1, (rows, 3)), stop_gradient=not trains))
        return leaves[-1].clone()

    weight = paddle.create_parameter([3], "float64", default_initializer=Constant(1.0))
    weight.stop_gradient, leaves = not trains, [weight]
    kind = [optimizer.SGD, optimizer.Momentum, optimizer.Adam, optimizer.AdamW][seed // 5 % 4]
    step = wrap(kind(0.125, parameters=[weight]).step, None)
    state, log = types.SimpleNamespace(t=matrix(3), n=1, weight=weight), []
    scope = {"paddle": paddle, "state": state, "log": log, "factor": 2.0, "error": ValueError}
    exec(compile(Generator(seed).source(), f"<seed {seed}>", "exec"), scope)
    function = wrap(scope["program"], [InputSpec([None, 3], "float64")] if seed % 2 else None)
    for call, (rows, n) in enumerate(CALLS):
        if call == len(CALLS) - 1:
            scope["factor"] = -3.0
        a, items = matrix(rows), [matrix(rows)]
        b = [matrix(rows), matrix(rows), a, a[::1], matrix(3).t()[:rows]][seed % 5]
        try:
            results, error = function(a, b, n, items), None
        except canela.Error:
            raise
        except Exception as raised:
            results, error = (), type(raised)
        seen = [*results, a, b, *items, state.t, state.n, *log]
        tensors = [x for x in seen if isinstance(x, paddle.Tensor)]
        pairs = itertools.combinations(tensors, 2)
        numbers = [x.numpy() if isinstance(x, paddle.Tensor) else x for x in seen]
        facts = error, [type(x) for x in seen], [(x.shape, x.stop_gradient) for x in tensors]
        sharing = [(x is y, shares(x, y)) for x, y in pairs]
        if trains:
            # Canela copies what eager Paddle complains of, so the two part here.
            if (gradients := trained(seed, results, leaves, step)) is None:
                return
            numbers += [x for x in gradients if x is not None]
            facts += ([x is None for x in gradients],)
            del leaves[1:]
        yield numbers, facts, sharing
        if trains or state.t.size > 200:
            state.t = matrix(3)


@pytest.fixture
def in_float64():
    """An optimizer's learning rate has the default dtype."""
    paddle.set_default_dtype("float64")
    yield
    paddle.set_default_dtype("float32")


@pytest.mark.usefixtures("in_float64")
@pytest.mark.parametrize("trains", [False, True], ids=["forward", "training"])
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_random_program_does_what_it_does_eagerly(seed, trains):
    expected = list(observe(seed, lambda function, _: function, trains))
    actual = observe(seed, functools.partial(canela.to_static, strict=True), trains)
    for call, theirs in enumerate(expected):
        ours = next(actual)
        where = f"call {call} of\n{Generator(seed).source()}"
        assert ours[1:] == theirs[1:], where
        for got, wanted in zip(ours[0], theirs[0], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-7, err_msg=where)
