"""The attention ops of GPU programs, which Paddle cannot trace on a CPU, against NumPy."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import canela

INPUTS = """canela 1
input %q: float32[b, n, 4, 8]
input %k: float32[b, m, 2, 8]
input %v: float32[b, m, 2, 8]
input %mask: float32[b, 1, n, m]
"""


def load(tmp_path, op):
    path = tmp_path / "attention.txt"
    path.write_text(f"{INPUTS}%y = {op}\nreturn %y\n")
    return canela.load(path)


def operands(batch, queries, keys):
    rng = np.random.default_rng(0)
    shapes = [(queries, 4, 8), (keys, 2, 8), (keys, 2, 8), (1, queries, keys)]
    return [rng.standard_normal((batch, *shape), np.float32) for shape in shapes]


def attention(q, k, v, mask, scale=8**-0.5):
    weights = np.exp(np.einsum("bnhd,bmhd->bhnm", q, k.repeat(2, 2)) * scale + mask)
    return np.einsum("bhnm,bmhd->bnhd", weights / weights.sum(-1, keepdims=True), v.repeat(2, 2))


def causal(mask):
    return np.triu(np.full_like(mask, -np.inf), 1)


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("flash_attn(%q, %k, %v, _, %mask, dropout=0.5, is_test=true)", attention),
        (
            "flash_attn(%q, %k, %v, causal=true)",
            lambda q, k, v, mask: attention(q, k, v, causal(mask)),
        ),
        (
            "memory_efficient_attention(%q, %k, %v, %mask, causal=true, scale=0.25)",
            lambda q, k, v, mask: attention(q, k, v, mask + causal(mask), 0.25),
        ),
    ],
    ids=["masked", "causal", "scaled"],
)
def test_matches_numpy(tmp_path, op, reference):
    model = load(tmp_path, op)
    for sizes in [(2, 5, 5), (1, 1, 1), (0, 3, 3)]:
        inputs = operands(*sizes)
        np.testing.assert_allclose(model(*inputs)[0], reference(*inputs), rtol=1e-4, atol=1e-5)
    assert canela.explain(model).compilations == 1


def test_a_query_that_sees_no_key_gives_zeros(tmp_path):
    q, k, v, mask = operands(1, 2, 3)
    mask[:, :, 0] = -np.inf
    (y,) = load(tmp_path, "flash_attn(%q, %k, %v, _, %mask)")(q, k, v, mask)
    np.testing.assert_array_equal(y[:, 0], 0)
    np.testing.assert_allclose(y[:, 1:], attention(q[:, 1:], k, v, mask[:, :, 1:]), atol=1e-5)


@pytest.mark.parametrize(
    ("attribute", "message"), [("dropout=0.5", "dropout"), ("causal=true", "unequal numbers")]
)
def test_refuses_what_it_lacks(tmp_path, attribute, message):
    with pytest.raises(canela.Error, match=message):
        load(tmp_path, f"flash_attn(%q, %k, %v, {attribute})")(*operands(1, 2, 3))


def test_scaled_dot_product_attention_on_a_cpu():
    def attend(q, k, v, mask):
        options = [{"attn_mask": mask}, {"attn_mask": mask > -1}, {"is_causal": True}]
        return [F.scaled_dot_product_attention(q, k, v, **option) for option in options]

    inputs = [paddle.to_tensor(x) for x in operands(2, 5, 5)]
    compiled = canela.to_static(attend, strict=True)
    for got, expected in zip(compiled(*inputs), attend(*inputs), strict=True):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("diagonal", [1, -200])
def test_long_causal_attention_written_by_hand(diagonal):
    """Long enough to run in bands, which skip hidden keys. A query that sees no key gives NaN."""

    def attend(q, k, v):
        hidden = paddle.ones([q.shape[1], k.shape[1]], "bool").triu(diagonal)
        scores = (q @ k.transpose([0, 2, 1])).masked_fill(hidden, float("-inf"))
        return paddle.nn.functional.softmax(scores) @ v

    fast = canela.to_static(attend, [paddle.static.InputSpec([4, None, 32])] * 3)
    for queries, keys in (700, 900), (801, 333), (3, 1):
        inputs = [paddle.rand([4, length, 32]) for length in (queries, keys, keys)]
        np.testing.assert_allclose(fast(*inputs).numpy(), attend(*inputs).numpy(), rtol=1e-4)
    assert canela.explain(fast).kernels > 0


MASKS = {
    "none": lambda scores, i, j: scores,
    "causal": lambda scores, i, j: scores + (j > i).astype(scores.dtype) * -1e4,
    "sliding": lambda scores, i, j: scores.masked_fill((j - i).abs() > 150, -1e4),
    "distance": lambda scores, i, j: scores - (j - i).abs().astype(scores.dtype) / 4,
    "capped": lambda scores, i, j: (scores.tanh() * 5).masked_fill(j > i + 40, float("-inf")),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    ("dtype", "atol"), [("float32", 2e-5), ("float64", 1e-12), ("float16", 2e-2)]
)
def test_long_attention_has_an_online_softmax(mask, dtype, atol):
    def attend(q, k, v):
        scores = paddle.matmul(q, k.repeat_interleave(2, 0), transpose_y=True) / 4
        i, j = paddle.arange(q.shape[1])[:, None], paddle.arange(k.shape[1])
        return F.softmax(MASKS[mask](scores, i, j)) @ v.repeat_interleave(2, 0)

    specs = [paddle.static.InputSpec([heads, None, 32], dtype) for heads in (4, 2, 2)]
    fast = canela.to_static(attend, specs, strict=True)
    for queries, keys in (600, 700), (301, 513), (3, 1):
        shapes = (4, queries, 32), (2, keys, 32), (2, keys, 32)
        inputs = [paddle.randn(shape).astype(dtype) for shape in shapes]
        exact = attend(*(x.astype("float64") for x in inputs))
        np.testing.assert_allclose(fast(*inputs).numpy(), exact.numpy(), rtol=0, atol=atol)
        assert queries < 600 or "online softmax" in str(canela.explain(fast))
