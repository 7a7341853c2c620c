"""Finds case files under the given paths and names them, without running any."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

BUNDLED = Path(__file__).resolve().parent / "cases"
_DEFINED_MODELS = ("_resnet18", "_resnet50", "_mobilenet_v3_small", "_bert_encoder")


def has_definition(file: Path) -> bool:
    """Whether the case is also written in PyTorch and JAX."""
    is_suite = file.parent == BUNDLED and "_suite_" in file.name
    is_model = file.parent == BUNDLED.with_name("models") and file.stem.endswith(_DEFINED_MODELS)
    return is_suite or is_model or file.parent == BUNDLED.with_name("matmul")


def is_graphnet(file: Path) -> bool:
    return file.name == "model.py" and file.with_name("input_meta.py").is_file()


def find_files(paths: Iterable[Path]) -> dict[str, Path]:
    """Maps names to case files. A name is a path from the folder that holds them all."""
    files = [file for path in paths for file in _files_under(path)]
    stems = [file.parent if is_graphnet(file) else file.with_suffix("") for file in files]
    root = os.path.commonpath([stem.parent for stem in stems])
    return {str(stem.relative_to(root)): file for stem, file in zip(stems, files, strict=True)}


def _files_under(path: Path) -> list[Path]:
    if path.is_file():
        return [path.resolve()]
    if not path.is_dir():
        raise FileNotFoundError(f"{path}: no such file or folder")
    files = [file for file in path.resolve().rglob("*.py") if _holds_case(file)]
    if not files:
        raise FileNotFoundError(
            f"{path}: holds no test_sub_graph_*.py, file with a LayerCase, or GraphNet sample"
        )
    return sorted(files, key=_natural_order)


def _holds_case(file: Path) -> bool:
    return file.is_file() and (
        file.name.startswith("test_sub_graph")
        or is_graphnet(file)
        or b"class LayerCase" in file.read_bytes()
    )


def _natural_order(file: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(file))
