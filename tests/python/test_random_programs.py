"""Random programs against eager Paddle.

CANELA_FUZZ_FIRST and CANELA_FUZZ_COUNT choose the seeds.
"""

import itertools
import os
import types

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec
from random_programs import Generator

import canela

FIRST = int(os.environ.get("CANELA_FUZZ_FIRST", "0"))
COUNT = int(os.environ.get("CANELA_FUZZ_COUNT", "90"))
# The rows of the arguments, and a number. Equal calls come in runs, so that Python may be skipped.
CALLS = [(3, 1)] * 4 + [(4, 2), (3, 1), (2, 3), (3, 1)]


def shares(x, y):
    return x.size > 0 and y.size > 0 and x._is_shared_buffer_with(y)


def observe(seed, wrap):
    """Yields all that can be seen of each call: numbers, and what must be exactly equal."""
    rng = np.random.default_rng(seed)

    def matrix(rows):
        return paddle.to_tensor(rng.uniform(-1, 1, (rows, 3)))

    state, log = types.SimpleNamespace(t=matrix(3), n=1), []
    scope = {"paddle": paddle, "state": state, "log": log, "factor": 2.0, "error": ValueError}
    exec(compile(Generator(seed).source(), f"<seed {seed}>", "exec"), scope)
    function = wrap(scope["program"])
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
        yield (
            [x.numpy() if isinstance(x, paddle.Tensor) else x for x in seen],
            (error, [type(x) for x in seen], [x.shape for x in tensors]),
            [(x is y, shares(x, y)) for x, y in pairs],
        )
        if state.t.size > 200:
            state.t = matrix(3)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_random_program_does_what_it_does_eagerly(seed):
    specs = [InputSpec([None, 3], "float64")] if seed % 2 else None
    expected = list(observe(seed, lambda function: function))
    actual = observe(seed, lambda function: canela.to_static(function, specs, strict=True))
    for call, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        where = f"call {call} of\n{Generator(seed).source()}"
        assert ours[1:] == theirs[1:], where
        for got, wanted in zip(ours[0], theirs[0], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-7, err_msg=where)
