import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "rms_norm.canela"


def canela(*arguments):
    command = [ROOT / "build" / "bin" / "canela", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def emit(path, stage, *options):
    result = canela("opt", path, "--emit", stage, *options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_prints_each_stage():
    assert "mean(%0, axis=[-1], keepdim=true)" in emit(EXAMPLE, "ir")
    assert "float32[batch, seq, 1] = prim.reduce_sum" in emit(EXAMPLE, "primitives")
    assert "x float>" in emit(EXAMPLE, "llvm")
    assert "zmm" in emit(EXAMPLE, "asm", "--isa", "avx512")
    assert "zmm" not in emit(EXAMPLE, "asm", "--isa", "avx2")


def test_prints_code_for_a_gpu_that_is_not_there():
    if "CANELA_CUDA:BOOL=ON" not in (ROOT / "build" / "CMakeCache.txt").read_text():
        pytest.skip("built without CUDA")
    assert "__global__" in emit(EXAMPLE, "cuda", "--device", "cuda:sm_80")
    assert ".target sm_80" in emit(EXAMPLE, "ptx", "--device", "cuda:sm_80")
    assert "got 'asm'" in canela("opt", EXAMPLE, "--emit", "asm", "--device", "cuda:sm_80").stderr


@pytest.mark.parametrize("stage", ["ir", "primitives"])
def test_a_dump_compiles_to_the_same_kernels(stage, tmp_path):
    dump = tmp_path / "año 1.canela"
    dump.write_text(emit(EXAMPLE, stage), encoding="utf-8-sig", newline="\r\n")
    assert emit(dump, stage) == emit(EXAMPLE, stage)
    assert emit(dump, "kernels") == emit(EXAMPLE, "kernels")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["opt", "missing.canela", "--emit", "ir"], "missing.canela: No such file"),
        (["opt", ROOT / "docs", "--emit", "ir"], "docs: "),
        (["opt", ROOT / "dev", "--emit", "ir"], "expected 'canela 1' first"),
        (["opt", ROOT / "CMakePresets.json", "--emit", "ir"], "CMakePresets.json: "),
        (["opt", EXAMPLE], "--emit is required"),
        (["opt", EXAMPLE, "--emit", "ptx"], "got 'ptx'"),
        (["opt", EXAMPLE, "--emit", "asm", "--isa", "neon"], "neon"),
        (["run", EXAMPLE], "input 'x' has no fixed shape"),
        (["run", EXAMPLE, "--shape", "1,2,768"], "has 2 inputs, so write NAME=1,2,768"),
        (["run", EXAMPLE, "--shape", "x=1,-2,768"], "expected up to 32 sizes"),
        (["run", EXAMPLE, "--shape", "y=1"], "no input is named 'y'"),
        (["run", EXAMPLE, "x=absent.npy"], "absent.npy: No such file"),
        (["run", EXAMPLE, EXAMPLE], "rms_norm.canela: is no .npy file"),
        (["run", EXAMPLE, "--repeat", "0"], "--repeat"),
        (["compile", EXAMPLE, "-o", "/absent/x.cnl"], "cannot write /absent/x.cnl: No such file"),
        (["optimize"], "optimize"),
        ([], "Usage"),
    ],
)
def test_reports_errors(arguments, message):
    result = canela(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_explains_itself():
    result = canela("opt", "--help")
    assert result.returncode == 0
    assert "--emit STAGE" in result.stdout


def output_of(*arguments):
    result = canela(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("order", ["C", "F"])
def test_runs_a_compiled_file_on_arrays(order, tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 3, 768)).astype("float32", order=order)
    w = np.linspace(0, 1, 768, dtype="float32")
    np.save(tmp_path / "año x.npy", x)
    np.save(tmp_path / "w.npy", w)
    assert output_of("compile", EXAMPLE, "-o", tmp_path / "m.cnl", "--isa", "sse2") == ""
    inputs = [f"w={tmp_path}/w.npy", tmp_path / "año x.npy"]
    text = output_of("run", tmp_path / "m.cnl", *inputs, "-o", tmp_path / "out")
    assert text.startswith("output0: float32[2, 3, 768] = ")
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w
    np.testing.assert_allclose(np.load(tmp_path / "out" / "output0.npy"), expected, rtol=1e-5)


def test_a_compiled_file_runs_with_its_own_shapes(tmp_path):
    path = tmp_path / "m.cnl"
    output_of("compile", EXAMPLE, "--shape", "x=2,5,768", "-o", path)
    assert output_of("run", path).startswith("output0: float32[2, 5, 768]")
    assert output_of("run", path, "--shape", "x=3,1,768").startswith("output0: float32[3, 1, 768]")
    np.save(tmp_path / "x.npy", np.ones((1, 4, 768), "float32"))
    assert output_of("run", path, tmp_path / "x.npy").startswith("output0: float32[1, 4, 768]")
    output_of("compile", EXAMPLE, "-o", path)
    assert "input 'x' has no fixed shape" in canela("run", path).stderr


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (3,), (0, 2)])
def test_an_array_comes_back_as_it_went(dtype, shape, tmp_path):
    x = (np.arange(np.prod(shape)).reshape(shape) + 1).astype(dtype)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "m").write_text(f"canela 1 input %x: {dtype}{list(shape)} return %x")
    output_of("run", tmp_path / "m", tmp_path / "x.npy", "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output0.npy"), x, strict=True)


def test_a_wrong_array_is_named(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.ones((1, 1, 768), ">f4"))
    assert "x.npy: expected little-endian" in canela("run", EXAMPLE, path).stderr
    np.save(path, np.ones((1, 1, 768)))
    assert "expected float32" in canela("run", EXAMPLE, path).stderr
    path.write_bytes(path.read_bytes().replace(b"(1, 1, 768)", b"(99999, 99)"))
    assert "x.npy: is truncated" in canela("run", EXAMPLE, path).stderr
    np.savez(tmp_path / "x.npz", x=np.ones(1))
    assert "is an .npz archive" in canela("run", EXAMPLE, tmp_path / "x.npz").stderr


def test_a_profile_counts_bytes_and_arithmetic(tmp_path):
    (tmp_path / "m").write_text(
        "canela 1 input %x: float32[n, n] input %y: float32[n, n] %z = matmul(%x, %y) return %z"
    )
    shapes = ["--shape", "x=96x96", "--shape", "y=96,96"]
    row = output_of("run", tmp_path / "m", *shapes, "--profile").splitlines()[-1].split()
    assert (row[0], row[2], row[5]) == ("0", "100.0%", "matmul")
    # Whatever the time, the two rates are as 2 * 96**3 operations to three matrices.
    assert float(row[4]) / 16 == pytest.approx(float(row[3]), abs=0.1)
    assert "3 calls: median" in output_of("run", tmp_path / "m", *shapes, "--repeat", "3")


def test_explains_in_words_and_as_a_picture(tmp_path):
    (tmp_path / "m").write_text(
        r"""canela 1 input %x "a\"];b": float32[n, n]
        %rows = sum(%x, axis=[1]) %y = subtract(%x, %rows) %z = exp(%y) return %z"""
    )
    text = output_of("explain", tmp_path / "m")
    assert "kernel 0: sum\nkernel 1: subtract, exp\n  not fused with kernel 0: " in text
    picture = output_of("explain", tmp_path / "m", "--dot")
    assert picture.count("subgraph cluster") == 2
    assert r'label="a\"];b float32[n, n]"' in picture
    assert '"k0_0" -> "k1_1";' in picture
    assert "ltail=cluster0, lhead=cluster1" in picture
