"""Results go back into Paddle, and capsules come in, through DLPack."""

import ctypes
import faulthandler

import numpy as np
import paddle
import pytest
from plugin_checks import arange

import canela

ROUTES = {
    "tensor": lambda y: y,
    "capsule": paddle.utils.dlpack.to_dlpack,
    "numpy": np.from_dlpack,
}
PARTS = {
    "whole": lambda y: y,
    "rows": lambda y: y[1:],
    "strided": lambda y: y.T[::2],
    "reversed": lambda y: y[::-1],
    "element": lambda y: y[1, 2],
    "empty": lambda y: y[4:],
}


@pytest.fixture(autouse=True)
def deadlock_ends_the_run():
    faulthandler.dump_traceback_later(120, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(scope="module")
def double():
    return canela.to_static(lambda x: x + x, strict=True)


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_paddle_imports_a_result(double, part, route):
    x, addresses = arange(4, 6), set()
    for _ in range(10):
        y = double(x)
        addresses.add(y.data_ptr())
        first, second = (paddle.from_dlpack(route(part(y))) for _ in range(2))
        y.scale_(2)
        del y
        other = double(x)  # It would take the memory, if that had been freed.
        for z in (first, second, paddle.from_dlpack(first)):
            np.testing.assert_array_equal(z.numpy(), part(x * 4).numpy(), strict=True)
        del other, first, second, z
    assert len(addresses) <= 2, "the memory does not return to the pool"


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int64", "float16", "bfloat16"])
@pytest.mark.parametrize("rows", [0, 3])
def test_an_imported_result_keeps_its_dtype(dtype, rows):
    x = arange(rows, 5)
    z = paddle.from_dlpack(canela.to_static(lambda x: x.astype(dtype), strict=True)(x))
    assert (z.dtype, z.shape) == (getattr(paddle, dtype), [rows, 5])
    np.testing.assert_array_equal(z.numpy(), x.astype(dtype).numpy())


def test_a_result_is_imported_in_static_mode(double):
    capsule = paddle.utils.dlpack.to_dlpack(double(arange(3)))
    paddle.enable_static()
    try:
        assert np.array(paddle.from_dlpack(capsule)).tolist() == [0, 2, 4]
    finally:
        paddle.disable_static()


class Producer:
    def __init__(self, major):
        self.major = major

    def __dlpack__(self, **_):
        capsule = np.ones(3, "float32").__dlpack__(max_version=(1, 0))
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        version = (ctypes.c_uint32 * 2).from_address(pointer_of(capsule, b"dltensor_versioned"))
        version[:] = self.major, 99
        return capsule


@pytest.mark.parametrize("wrap", [Producer, lambda major: Producer(major).__dlpack__()])
def test_a_capsule_of_an_unknown_major_version_is_refused(wrap, tmp_path):
    path = tmp_path / "add.canela"
    path.write_text("canela 1 input %x: float32[n] %y = add(%x, %x) return %y")
    model = canela.load(path)
    assert model(wrap(1))[0].tolist() == [2, 2, 2]
    for major in (0, 2):
        with pytest.raises(canela.Error, match=rf"input 0: it has DLPack version {major}\.99"):
            model(wrap(major))
