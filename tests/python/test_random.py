"""Random ops: where their keys come from, that they fuse, and how their numbers are distributed."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import InputSpec
from plugin_checks import assert_same, check, rand

import canela
from bench import draws

COUNT = 200_000
# Kolmogorov's statistic exceeds this once in a thousand, and a normal deviate the next as rarely.
KS_LIMIT = 1.95
Z_LIMIT = 3.3


def seeded(function, *inputs):
    paddle.seed(11)
    return canela.to_static(function, strict=True)(*inputs).numpy()


def test_the_reference_is_splitmix64():
    assert draws.bits(0, [2]).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_each_call_draws_afresh_and_the_seed_repeats_them():
    fast = canela.to_static(lambda x: F.dropout(x, 0.5), strict=True)
    x = paddle.ones([256])

    def calls(seed):
        paddle.seed(seed)
        return [fast(x).numpy().tobytes() for _ in range(3)]

    first = calls(1)
    assert calls(1) == first
    assert len({*first, *calls(2)}) == 6
    assert canela.explain(fast).compilations == 1


@pytest.mark.parametrize("options", [{"freeze": True}, {"full_graph": False}])
def test_a_layer_draws_afresh_with_other_options(options):
    net = paddle.nn.Sequential(paddle.nn.Linear(4, 99), paddle.nn.Dropout())
    fast, x = canela.to_static(net, strict=True, **options), rand(2, 4)
    with paddle.no_grad():
        assert len({fast(x).numpy().tobytes() for _ in range(3)}) == 3
    assert canela.explain(fast).kernels > 0


def test_a_saved_generator_state_repeats_a_call():
    fast = canela.to_static(lambda: paddle.rand([9]), strict=True)
    state, first = paddle.get_rng_state(), fast()
    paddle.set_rng_state(state)
    assert_same(fast(), first)


def test_a_fixed_seed_gives_the_same_numbers_in_every_call():
    fast = canela.to_static(lambda: paddle.uniform([9], seed=5), strict=True)
    assert_same(fast(), fast())


def test_inference_leaves_the_generator_alone():
    paddle.seed(3)
    expected = paddle.rand([3])
    paddle.seed(3)
    canela.to_static(lambda x: F.rrelu(F.dropout(x, training=False), training=False))(expected)
    assert_same(paddle.rand([3]), expected)


def test_an_op_with_a_seed_but_no_draws_leaves_the_generator_alone():
    fast, x = canela.to_static(paddle.nn.GRU(2, 2), strict=True), rand(1, 3, 2)
    paddle.seed(3)
    expected = paddle.rand([3])
    paddle.seed(3)
    with paddle.no_grad():
        fast(x)
    assert_same(paddle.rand([3]), expected)


def test_equal_ops_are_not_merged_and_an_unused_one_keeps_its_key():
    def function():
        paddle.rand([4])
        return paddle.rand([99]) - paddle.rand([99])

    check(function, strict=True)
    assert seeded(function).all()


def test_one_draw_is_the_same_for_all_its_readers():
    def function(x):
        noise = paddle.randn(x.shape)
        return (x + noise).sum(0), noise.T @ x, noise[1:, ::2]

    check(function, rand(40, 24), strict=True)


@pytest.mark.parametrize("spec", [None, [InputSpec([None, None])]], ids=["static", "dynamic"])
def test_draws_fuse_into_their_users(spec):
    def function(x):
        shape = paddle.shape(x)
        return F.dropout(F.softmax(x + paddle.randn(shape)), 0.1) * paddle.rand(shape)

    assert check(function, rand(64, 48), input_spec=spec, strict=True).kernels == 1


def test_branches_and_iterations_draw_afresh():
    def function(x, count):
        i = paddle.zeros([], "int64")
        while i < count:
            if i % 2 == 0:
                x = x * 2 + paddle.rand([5])
            x = x - paddle.randn([5])
            i += 1
        return x + paddle.rand([5])

    for count in 0, 5:
        check(function, rand(5), paddle.to_tensor(count), strict=True)


def test_the_numbers_do_not_depend_on_the_segments(monkeypatch):
    def function(x):
        return F.dropout((x + paddle.rand([30]) * paddle.rand([30])).tanh()) + paddle.randn([30])

    monkeypatch.setenv("CANELA_DENY_OPS", "tanh")
    assert check(function, rand(30)).compilations == 2


def test_a_random_size_stops_compiling():
    fast = canela.to_static(lambda: paddle.ones(paddle.randint(0, 9, [1])), strict=True)
    paddle.seed(0)
    assert {len(fast()) for _ in range(200)} == set(range(9))
    assert canela.explain(fast).compilations == 2


def test_a_layers_buffer_is_filled_in_place():
    layer = paddle.nn.Layer()
    layer.register_buffer("noise", paddle.zeros([9]))
    result = seeded(lambda: layer.noise.uniform_(1, 2) * 2)
    assert result.min() >= 2
    np.testing.assert_array_equal(result, layer.noise.numpy() * 2)


@pytest.mark.parametrize(
    ("function", "values", "message"),
    [
        (paddle.bernoulli, [0.5, 1.5], "bernoulli.*between 0 and 1"),
        (paddle.bernoulli, [0.5, math.nan], "bernoulli.*between 0 and 1"),
        (lambda x: paddle.multinomial(x), [-1.0, 2.0], "multinomial.*at least"),
        (lambda x: paddle.multinomial(x, 2), [0.0, 2.0], "multinomial.*2 positive weights"),
        (lambda x: paddle.multinomial(x, 2, True), [0.0, 0.0], "multinomial.*positive weight"),
    ],
)
def test_a_bad_probability_is_an_error(function, values, message):
    with pytest.raises(canela.Error, match=message):
        seeded(lambda x: function(x), paddle.to_tensor(values))


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def truncated():
    return paddle._C_ops.truncated_gaussian_random(
        [COUNT], 0.0, 1.0, 0, -1.0, 3.0, paddle.float32, paddle.CPUPlace()
    )


CONTINUOUS = {
    "uniform": (lambda: paddle.uniform([COUNT], min=-1, max=3), lambda x: (x + 1) / 4),
    "gaussian": (lambda: paddle.normal(2.0, 3.0, [COUNT]), lambda x: normal_cdf((x - 2) / 3)),
    "gaussian64": (lambda: paddle.randn([COUNT], "float64"), normal_cdf),
    "exponential": (lambda: paddle.ones([COUNT]).exponential_(2), lambda x: 1 - np.exp(-2 * x)),
    "truncated": (
        truncated,
        lambda x: (normal_cdf(x) - normal_cdf(-1)) / (normal_cdf(3) - normal_cdf(-1)),
    ),
    "rrelu": (lambda: F.rrelu(-paddle.ones([COUNT]), 0.25, 0.75), lambda x: 2 * x + 1.5),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_continuous_distribution(name):
    function, cdf = CONTINUOUS[name]
    shares = cdf(np.sort(seeded(paddle.jit.not_to_static(function))).astype(float))
    assert np.abs(shares - (np.arange(COUNT) + 0.5) / COUNT).max() < KS_LIMIT / math.sqrt(COUNT)


def test_the_moments_of_a_gaussian():
    x = seeded(lambda: paddle.randn([COUNT])).astype(float)
    for power, mean, variance in (1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96):
        assert abs((x**power).mean() - mean) < Z_LIMIT * math.sqrt(variance / COUNT)


DISCRETE = {
    "randint": (lambda w: paddle.randint(0, 5, [COUNT]), [0.2] * 5),
    "bernoulli": (lambda w: paddle.bernoulli(w[:, 3]), [0.4, 0.6]),
    "dropout": (lambda w: F.dropout(w[:, 0], 0.2) > 0, [0.2, 0.8]),
    "randperm": (lambda w: paddle.randperm(COUNT)[: COUNT // 100] // (COUNT // 4), [0.25] * 4),
    "with replacement": (lambda w: paddle.multinomial(w[0], COUNT, True), [0.1, 0, 0.3, 0.6]),
    "first without": (lambda w: paddle.multinomial(w, 2)[:, 0], [0.1, 0, 0.3, 0.6]),
    "last without": (lambda w: paddle.multinomial(w, 3)[:, 2], [0.70714, 0, 0.21667, 0.07619]),
    "gumbel_softmax": (
        lambda w: (F.gumbel_softmax(w.log(), hard=True) * paddle.arange(4.0)).sum(1),
        [0.1, 0, 0.3, 0.6],
    ),
}


@pytest.mark.parametrize("name", DISCRETE)
def test_a_discrete_distribution(name):
    function, shares = DISCRETE[name]
    weights = paddle.to_tensor([0.1, 0, 0.3, 0.6]).tile([COUNT, 1])
    drawn = seeded(paddle.jit.not_to_static(function), weights).astype(int)
    expected = np.array(shares) * drawn.size
    deviation = np.sqrt(expected * (1 - np.array(shares)))
    assert (np.abs(np.bincount(drawn) - expected) <= Z_LIMIT * deviation).all()


def test_neighbouring_keys_and_positions_are_independent(tmp_path):
    path = tmp_path / "uniform.txt"
    path.write_text("canela 1\ninput %key: int64[]\n%y = uniform(%key, shape=[512])\nreturn %y\n")
    model = canela.load(path)
    u = np.stack([model(np.array(key))[0] for key in range(-256, 256)])
    np.testing.assert_array_equal(u[0], draws.fraction(draws.bits(-256, [512]), paddle.float32))
    cells = (u * 16).astype(int)
    for keys, positions in (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (0, 16):
        pairs = cells * 16 + np.roll(cells, (keys, positions), (0, 1))
        counts = np.bincount(pairs.ravel(), minlength=256)
        chi_square = ((counts - counts.mean()) ** 2).sum() / counts.mean()
        assert abs(chi_square - 255) < Z_LIMIT * math.sqrt(2 * 255)
