import os
from functools import partial
from textwrap import dedent

import numpy as np
import paddle
import pytest

import canela
from bench import arbiter, compare, discovery, flops, loaders, shrink
from bench.contender import Contender

BASE = """
import unittest
import paddle
from paddle.static import InputSpec

class TestBase(unittest.TestCase):
    def setUp(self):
        self.input_specs, self.atol = None, {atol}
        self.init()
"""
LAYER = """
import unittest
import numpy as np
import paddle

class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = self.create_parameter([3])

    def forward(self, x):
        return {result}
"""


def write(file, *parts):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(map(dedent, parts)), encoding="utf-8")
    return file


def sub_graph(folder, specs="None", atol=1e-6, result="x * self.scale", more=""):
    write(folder / "base.py", BASE.format(atol=atol))
    test = f"""
        from base import *

        class TestLayer(TestBase):
            def init(self):
                self.net, self.input_specs = LayerCase, {specs}
                self.inputs = (paddle.rand([2, 3]),)
        """
    return write(folder / "test_sub_graph_1.py", LAYER.format(result=result), test, more)


def test_test_base_form(tmp_path):
    file = sub_graph(tmp_path, "[InputSpec([-1, 3])]")
    assert loaders.variants(file) == ["TestLayer"]
    case, again = (loaders.load(file, "TestLayer") for _ in range(2))
    assert [list(spec.shape) for spec in case.specs] == [[-1, 3]]
    assert (case.atol, case.notes, case.net.training) == (1e-6, [], False)
    np.testing.assert_array_equal(case.net(*case.inputs), again.net(*again.inputs))


def test_each_file_sees_its_own_base(tmp_path):
    files = [sub_graph(tmp_path / str(atol), atol=atol) for atol in (1, 2)]
    assert [loaders.load(file, "TestLayer").atol for file in files] == [1, 2]


def test_a_file_may_hold_several_cases(tmp_path):
    second = """
        class TestWide(TestLayer):
            def init(self):
                self.net, self.inputs = LayerCase, (paddle.rand([7, 3]),)
        """
    file = sub_graph(tmp_path, more=second)
    assert loaders.variants(file) == ["TestLayer", "TestWide"]
    assert loaders.load(file, "TestWide").inputs[0].shape == [7, 3]


def test_a_file_does_not_change_the_environment(tmp_path):
    loaders.variants(sub_graph(tmp_path, more="import os; os.environ['SET_BY_A_CASE'] = '1'"))
    assert "SET_BY_A_CASE" not in os.environ


def test_crlf_byte_order_mark_and_accents(tmp_path):
    file = sub_graph(tmp_path / "años de prueba")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert loaders.load(file, "TestLayer").inputs[0].shape == [2, 3]


@pytest.mark.parametrize(
    ("specs", "note"),
    [
        ("[InputSpec([-1, 3])] * 2", "2 specs for 1 inputs"),
        ("[InputSpec([-1])]", "shape [2, 3], its spec [-1]"),
        ("[InputSpec([-1, 4])]", "shape [2, 3], its spec [-1, 4]"),
        ("[InputSpec([-1, 3], 'int64')]", "its spec paddle.int64"),
    ],
)
def test_contradicting_specs_are_replaced(tmp_path, specs, note):
    case = loaders.load(sub_graph(tmp_path, specs), "TestLayer")
    assert [(list(s.shape), s.dtype) for s in case.specs] == [([-1, -1], paddle.float32)]
    assert note in case.notes[0]


def test_stand_alone_form(tmp_path):
    test = """
        class TestLayer(unittest.TestCase):
            def setUp(self):
                self.inputs, self.net = (paddle.ones([4, 3]),), LayerCase()

            def test(self):
                np.testing.assert_allclose(0, 0, atol=1e-8)
        """
    file = write(tmp_path / "test_sub_graph_2.py", LAYER.format(result="x + 1"), test)
    case = loaders.load(file, "TestLayer")
    assert (case.specs, case.atol) == (None, 1e-8)
    np.testing.assert_array_equal(case.net(*case.inputs), np.full([4, 3], 2))


def test_builder_form_prefers_numpy_inputs(tmp_path):
    builders = """
        def create_tensor_inputs():
            return paddle.no_such_function()

        def create_numpy_inputs():
            return (np.full([5, 3], 2, "float32"),)

        def create_inputspec():
            return (paddle.static.InputSpec([-1, -1]),)
        """
    file = write(tmp_path / "SIR_1.py", LAYER.format(result="x"), builders)
    case = loaders.load(file, *loaders.variants(file))
    np.testing.assert_array_equal(case.inputs[0], np.full([5, 3], 2))
    assert list(case.specs[0].shape) == [-1, -1]


def graphnet_sample(folder):
    weights = """
        class Weight:
            name, shape, dtype, data = "w", [10000], "float32", None
            mean, std, min_val, max_val = 5.0, 1.0, 0.0, 5.5
        """
    inputs = """
        class Ids:
            name, shape, dtype, data, min_val, max_val = "ids", [None, 99], "int32", None, 3, 4

        class Literal:
            name, shape, dtype, data = "literal", [2, 1], "int64", [7, 2**60 + 1]
        """
    model = """
        import paddle

        class GraphModule(paddle.nn.Layer):
            def forward(self, literal, w, ids):
                return w
        """
    write(folder / "weight_meta.py", weights)
    write(folder / "input_meta.py", inputs)
    return write(folder / "model.py", model)


def test_graphnet_form(tmp_path):
    file = graphnet_sample(tmp_path)
    case = loaders.load(file, *loaders.variants(file))
    literal, w, ids = (x.numpy() for x in case.inputs)
    assert literal.tolist() == [[7], [2**60 + 1]]
    assert (w.dtype, w.max()) == (np.float32, 5.5)
    assert (w.mean(), w.std()) == pytest.approx((5, 0.2), abs=0.01)
    assert (ids.dtype, ids.shape, set(ids.flat)) == (np.int32, (1, 99), {3, 4})
    assert list(case.specs[2].shape) == [-1, 99]


def test_folders_are_searched_for_every_form(tmp_path):
    sub_graph(tmp_path / "a")
    write(tmp_path / "a" / "test_sub_graph_10.py")
    write(tmp_path / "a" / "test_sub_graph_9.py")
    write(tmp_path / "b" / "SIR_1.py", LAYER)
    write(tmp_path / "b" / "__init__.py")
    graphnet_sample(tmp_path / "net")
    assert list(discovery.find_files([tmp_path])) == [
        "a/test_sub_graph_1",
        "a/test_sub_graph_9",
        "a/test_sub_graph_10",
        "b/SIR_1",
        "net",
    ]


def test_bundled_cases_load():
    files = discovery.find_files([discovery.BUNDLED]).values()
    notes = [loaders.load(file, *loaders.variants(file)).notes for file in files]
    assert notes
    assert not any(notes)


@pytest.mark.parametrize(
    ("net", "shape", "multiplications"),
    [
        (paddle.nn.Linear(4, 5), [2, 3, 4], 2 * 3 * 4 * 5),
        (paddle.nn.Conv2D(4, 6, 3, stride=2, groups=2), [1, 4, 9, 9], 6 * 4 * 4 * 2 * 3 * 3),
        (paddle.nn.Conv2D(4, 4, 3, groups=4), [1, 4, 9, 9], 4 * 7 * 7 * 3 * 3),
        (paddle.nn.Conv2DTranspose(4, 6, 2, stride=2), [1, 4, 9, 9], 4 * 9 * 9 * 6 * 2 * 2),
        (paddle.nn.ReLU(), [4], 0),
    ],
)
def test_flops_are_those_of_the_direct_algorithm(net, shape, multiplications):
    assert flops.count(loaders.Case(net, [paddle.rand(shape)], None, None)) == 2 * multiplications


def observe(file):
    case = loaders.load(file, "TestLayer")
    eager = Contender(case)
    return case, eager, eager.observe()


@paddle.no_grad()
def test_each_call_starts_from_the_same_tensors_and_seed(tmp_path):
    result = "x.scale_(2) + self.scale.scale_(3) + paddle.rand([3])"
    case, eager, first = observe(sub_graph(tmp_path, result=result))
    np.testing.assert_array_equal(first["input 0"].data, case.inputs[0] * 2)
    np.testing.assert_array_equal(first["weight scale"].data, case.net.scale * 3)
    np.testing.assert_array_equal(eager.observe()["output 0"].data, first["output 0"].data)


@paddle.no_grad()
def test_the_reference_draws_canelas_numbers_only_while_observed(tmp_path):
    case, eager, expected = observe(sub_graph(tmp_path, result="x + paddle.rand([2, 3])"))
    got = Contender(case, partial(canela.to_static, strict=True)).observe()
    assert compare.identical(got["output 0"], expected["output 0"])
    paddle.seed(loaders.SEED)
    assert (eager.function(*eager.inputs).numpy() != expected["output 0"].data).all()


@paddle.no_grad()
def test_the_arbiter_widens_weights_and_casts(tmp_path):
    file = sub_graph(tmp_path, result="((x * self.scale).astype('float32') + 1e6) - 1e6")
    case, _, rounded = observe(file)
    draw = arbiter.next_draw()
    wide = arbiter.run_float64(file, "TestLayer", case, draw)
    exact = case.inputs[0].numpy().astype("float64") * case.net.scale.numpy()
    np.testing.assert_allclose(wide["output 0"].data, exact, rtol=0, atol=1e-9)
    assert np.abs(rounded["output 0"].data - exact).max() > 1e-3
    assert paddle.get_default_dtype() == "float32"
    with pytest.raises(compare.NoArbiterError, match="other random numbers"):
        arbiter.run_float64(file, "TestLayer", case, draw + 1)


@paddle.no_grad()
def test_a_cut_leaves_no_tensor_inside_the_call_empty(tmp_path):
    case = loaders.load(sub_graph(tmp_path, result="x[:, 20:].sum()"), "TestLayer")
    case.inputs = [paddle.ones([1, 100])]
    assert shrink.shrunk(case, 4).inputs[0].shape == [1, 25]
