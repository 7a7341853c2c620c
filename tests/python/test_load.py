"""`canela.load` on text IR, and the `canela` command that the package carries."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import canela

PROGRAM = """canela 1
input %x: float32[rows, 3]
input %total: float32[3]
%column = sum(%x, axis=[0])
%next = add(%total, %column)
%turned = transpose(%x, perm=[1, 0])
write %total = %next
return %turned, %column
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "día 1.cir"
    path.write_bytes(PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"))
    return path


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_strided_arrays_are_read_and_written(path, wrap):
    model = canela.load(path)
    for rows in 4, 1, 0:
        x = np.arange(rows * 6, dtype=np.float32).reshape(rows, 6)[::-1, ::2]
        total = np.ones(6, np.float32)
        turned, column = model(wrap(x), wrap(total[::2]))
        np.testing.assert_array_equal(turned, x.T)
        np.testing.assert_array_equal(column, x.sum(0))
        np.testing.assert_array_equal(total.reshape(3, 2).T, [x.sum(0) + 1, np.ones(3)])
        assert not np.shares_memory(turned, x)
    assert canela.explain(model).compilations == 1


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((np.ones((2, 3), np.float32),), "expected 2 inputs"),
        ((np.ones((2, 3)), np.ones(3, np.float32)), "'x'.*float32.*float64"),
        (([1.0], np.ones(3, np.float32)), "input 0: expected a NumPy or DLPack array.*got list"),
        ((np.ones((2, 3), np.complex64), np.ones(3, np.float32)), "input 0.*complex64"),
        ((np.ones((2, 3), ">f4"), np.ones(3, np.float32)), "input 0.*>f4"),
        ((np.ones((2, 3), np.float32), np.frombuffer(bytes(12), np.float32)), "input 1.*read-only"),
    ],
)
def test_a_wrong_input_is_named(path, inputs, message):
    with pytest.raises(canela.Error, match=message):
        canela.load(path)(*inputs)


def test_a_wrong_file_is_named(path):
    with pytest.raises(canela.Error, match="absent: No such file"):
        canela.load(path.with_name("absent"))
    with pytest.raises(canela.Error, match="tpu"):
        canela.load(path, device="tpu")
    path.write_bytes(b"canela 1\n\xff\xfe")
    with pytest.raises(canela.Error, match=r"1\.cir:2:1"):
        canela.load(path)


def test_a_model_runs_without_paddle(path):
    code = (
        "import canela, numpy, sys\n"
        "x = numpy.ones((2, 3), 'float32')\n"
        "print(canela.load(sys.argv[1])(x, x[0].copy())[1], 'paddle' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path]) == b"[2. 2. 2.] False\n"


def test_the_command_is_installed(path):
    command = Path(sys.executable).with_name("canela")
    assert b"prim.reduce_sum" in subprocess.check_output(
        [command, "opt", path, "--emit=primitives"]
    )


def test_inputs_and_outputs_have_names_and_shapes(path):
    model = canela.load(path, shapes={"x": (1000, 3)})
    assert model.inputs[0] == canela.TensorInfo("x", "float32", ("rows", 3))
    assert [(y.name, y.shape) for y in model.outputs] == [
        ("output0", (3, "rows")),
        ("output1", (3,)),
    ]
    x, total = np.ones((2, 3), np.float32), np.ones(3, np.float32)
    np.testing.assert_array_equal(model(total=total, x=x)[1], [2, 2, 2])
    with pytest.raises(canela.Error, match=r"expected the inputs \['total'\] by name, got \['x'\]"):
        model(x, x=x)


def test_a_compiled_file_of_format_1_opens():
    model = canela.load(Path(__file__).parents[1] / "stored" / "compiled_1.cnl")
    assert [y.name for y in model.outputs] == ["fetch_name_0"]
    x = np.array([[1, 0], [0, -1], [1e-39, 0]], np.float32)
    # relu(x @ [[1, 2], [3, 4]]), with subnormals flushed and the caller's mode restored.
    np.testing.assert_array_equal(model(x)[0], [[1, 2], [0, 0], [0, 0]])
    assert (x * 2)[2, 0] > 0
