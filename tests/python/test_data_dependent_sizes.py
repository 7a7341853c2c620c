"""Programs in which the data decides a size or a position."""

import re

import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import InputSpec
from plugin_checks import assert_kernels_ran, assert_same, canelas, rand

import canela


def dynamic(function, *inputs):
    specs = [InputSpec([-1] * x.ndim, x.dtype) for x in inputs]
    return canela.to_static(function, specs, strict=True)


def check_calls(function, *calls, segments=1):
    fast = dynamic(function, *calls[0])
    for inputs in *calls, calls[0]:
        assert_same(fast(*inputs), function(*inputs))
    assert_kernels_ran(fast)
    report = canela.explain(fast)
    assert report.traces == segments
    assert report.compilations < 2 * segments
    return report


def some_all_and_none():
    return [(rand(40, 20),), (rand(3, 17) + 1,), (rand(5, 30) - 1,), (rand(1, 16),)]


def test_a_count_serves_as_any_size():
    def function(x):
        n = (x[:, 0] > 0).sum()
        line = x[0]
        return [
            paddle.arange(n) * 2,
            x[:n] + 1,
            line.expand([n, -1]) + 1,
            line.unsqueeze(0).tile([n, 2]),
            x[x[:, 0] > 0].flatten().reshape([n, paddle.shape(x)[1]]),
            paddle.full([n, 2], 3.0),
        ]

    check_calls(function, *some_all_and_none(), segments=3)


def test_fusion_goes_on_around_a_selection():
    def function(x):
        return (x[x.tanh() * 2 > 0].exp() * 3 + 1).sum()

    # The mask, its count, the positions, and all the rest.
    assert check_calls(function, *some_all_and_none()).kernels <= 4


def test_uses_of_one_mask_share_a_size(tmp_path):
    def function(x):
        keep = x[:, 0] > 0
        spread = keep.unsqueeze(1).tile([1, 4])
        boxes = x[:, :4].masked_select(spread).reshape([-1, 4])
        return boxes * x[:, 5].masked_select(keep).unsqueeze(1) + x[keep][:, 4:8]

    specs = [InputSpec([-1, 8])]
    paddle.jit.save(paddle.jit.to_static(function, specs, full_graph=True), str(tmp_path / "m"))
    fast, model = canela.to_static(function, specs, strict=True), canela.load(tmp_path / "m")
    for x in (rand(40, 8), rand(9, 8) - 1):
        assert_same([fast(x), paddle.to_tensor(model(x.numpy())[0])], [function(x)] * 2)
    assert canela.explain(model).kernels == 3


def test_one_value_under_a_mask_needs_no_positions():
    def function(x):
        y = x * 2
        y[y < 0] = 1
        return y + 1

    assert check_calls(function, *some_all_and_none()).kernels == 1


def test_the_largest_and_its_position_fuse():
    def function(x):
        best, position = paddle.topk(x * 2, 1)
        return best + 1, position + x.argmin(-1, keepdim=True)

    assert check_calls(function, *some_all_and_none()).kernels == 1


def test_the_loss_of_a_mask_head():
    weight = rand(6, 8, 1, 1)

    def function(features, labels, targets):
        logits = F.conv2d(features, weight)
        chosen = F.one_hot(labels, 6).unsqueeze([2, 3]).expand_as(logits).nonzero()
        picked = paddle.gather_nd(logits, chosen).reshape(paddle.shape(targets))
        return F.binary_cross_entropy_with_logits(picked, targets)

    sizes = [(3, 17, 19), (2, 20, 16), (1, 4, 5)]
    check_calls(
        function,
        *[(rand(n, 8, h, w), paddle.randint(0, 6, [n]), rand(n, h, w) + 0.5) for n, h, w in sizes],
        segments=2,
    )


def test_a_few_rows_of_a_transposed_image_are_read_in_place():
    def function(image, index):
        pixels = image.transpose([0, 2, 3, 1]).reshape([2, -1, 6])
        return paddle.gather(pixels, index, axis=1)

    calls = [(rand(2, 6, h, w), paddle.to_tensor([-1, 0, 7])) for h, w in [(20, 30), (2, 4)]]
    assert check_calls(function, *calls).kernels == 1
    with pytest.raises(IndexError):
        dynamic(function, *calls[0])(calls[0][0], paddle.to_tensor([600]))


def assign_at(x, i):
    y = x * 2
    y[i] = 1
    return y


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("scatter", lambda x, i: paddle.scatter(x, i, x)),
        ("scatter_nd_add", lambda x, i: paddle.scatter_nd_add(x, i.unsqueeze(1), x)),
        ("index_add", lambda x, i: paddle.index_add(x, i, 0, x)),
        ("index_put", assign_at),
        ("put_along_axis", lambda x, i: paddle.put_along_axis(x, i, x, 0, "add")),
        ("gather_nd", lambda x, i: x[i]),
    ],
)
def test_an_index_out_of_range_is_an_error(op, function):
    x, good = rand(3), paddle.to_tensor([2, -3, 1])
    fast = canela.to_static(function, strict=True)
    for bad in (3, -4, 1 << 40):
        with pytest.raises((canela.Error, IndexError, ValueError)) as error:
            fast(x, paddle.to_tensor([0, bad, 1]))
        assert re.match(f"{op}.*out of range", str(canelas(error.value)))
        assert_same(fast(x, good), function(x, good))


@pytest.mark.parametrize(
    "function", [lambda i: paddle.bincount(i), lambda i: paddle.repeat_interleave(i, i)]
)
def test_a_negative_count_is_an_error(function):
    fast = canela.to_static(function, strict=True)
    with pytest.raises(canela.Error, match="no negative entry"):
        fast(paddle.to_tensor([2, -9, 1]))
    good = paddle.to_tensor([2, 0, 1])
    assert_same(fast(good), function(good))


def test_best_paths_are_cast_and_sliced_at_any_length():
    def tag(potentials, transitions, lengths):
        scores, paths = paddle.text.viterbi_decode(potentials, transitions, lengths)
        return scores.astype("int64"), paths.astype("float32"), paths[:, 1:]

    compiled = canela.to_static(tag, strict=True)
    for lengths in [3, 2], [1, 4]:
        inputs = paddle.rand([2, 4, 3]), paddle.rand([3, 3]), paddle.to_tensor(lengths)
        for got, expected in zip(compiled(*inputs), tag(*inputs), strict=True):
            assert (got.dtype, got.tolist()) == (expected.dtype, expected.tolist())
    assert canela.explain(compiled).compilations == 1
