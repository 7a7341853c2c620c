"""Bad operands that only a call can reveal."""

import re

import paddle
import paddle.nn.functional as F
import pytest
from plugin_checks import canelas

import canela

NAN = float("nan")


def decode(lengths):
    return paddle.text.viterbi_decode(paddle.ones([2, 3, 4]), paddle.ones([4, 4]), lengths)


def unpool(at):
    return F.max_unpool2d(paddle.ones([1, 2, 1, 1]), at.reshape([1, 2, 1, 1]), 2)


def multiplex(at):
    return paddle.multiplex([paddle.ones([2, 3])] * 3, at.reshape([2, 1]))


def shard_index(at):
    return paddle.shard_index(at.reshape([2, 1]), 3, 2, 0)


def crop(at):
    return paddle.crop(paddle.ones([4, 4]), [2, 2], at)


def arange(at):
    return paddle.arange(0, 1, (at[1] == 0).cast("float32") / 2, dtype="float32")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (unpool, r"\[0, 4\)"),
        (multiplex, r"\[0, 3\)"),
        (shard_index, r"\[0, 3\)"),
        (crop, "offset on axis 1"),
        (arange, "finite range|should not be 0"),
    ],
)
def test_a_number_out_of_range_is_an_error(function, message):
    compiled = canela.to_static(function, strict=True)
    compiled(paddle.zeros([2], "int32"))
    for number in (-1, 4):
        # It is eager Paddle's error where the number decides a size, with Canela's in a note.
        with pytest.raises((canela.Error, ValueError), match=message):
            compiled(paddle.to_tensor([0, number], "int32"))


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda x: F.binary_cross_entropy(x, x * 0), [0.0, 1], [0.5, 1.5], r"in \[0, 1\]"),
        (lambda x: F.binary_cross_entropy(x, x * 0), [0.0, 1], [0.5, NAN], r"in \[0, 1\]"),
        (lambda x: x.clip(x[0], x[1]), [1.0, 1], [2.0, 1], "min <= max"),
        (lambda x: x.clip(0, x[1]), [1.0, 1], [1, NAN], "min <= max"),
        (lambda x: x.equal_all(paddle.ones([2], "int64")), [1.0], [1.0, 1], "float32 and int64"),
        (lambda x: x.topk(2), [1.0, 2], [1.0], "size of axis 0"),
        (decode, [3, 1], [4, 1], "longest of 'lengths'"),
    ],
)
def test_an_operand_that_eager_paddle_refuses(function, good, bad, message):
    good, bad = paddle.to_tensor(good), paddle.to_tensor(bad)
    with pytest.raises((ValueError, IndexError)):
        function(bad)
    compiled = canela.to_static(function, strict=True)
    compiled(good)
    with pytest.raises((canela.Error, ValueError)) as error:
        compiled(bad)
    assert re.search(message, canelas(error.value))
