import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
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
        (["opt", ROOT, "--emit", "ir"], "Is a directory"),
        (["opt", ROOT / "dev", "--emit", "ir"], "expected 'canela 1' first"),
        (["opt", ROOT / "CMakePresets.json", "--emit", "ir"], "CMakePresets.json: "),
        (["opt", EXAMPLE], "--emit is required"),
        (["opt", EXAMPLE, "--emit", "ptx"], "got 'ptx'"),
        (["opt", EXAMPLE, "--emit", "asm", "--isa", "neon"], "neon"),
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
