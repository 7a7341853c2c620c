"""Finds the files of a saved model, which Paddle Inference and the converters must be told."""

from pathlib import Path

# Paddle 1 names its files without a suffix.
OLD_PROGRAMS = ("__model__", "model")
OLD_WEIGHTS = ("__params__", "params", "__variables__")


def program_file(path: Path) -> Path:
    """`path` is the program file or its folder. A .json is preferred to a .pdmodel beside it."""
    if path.is_file():
        return path
    found = {file for file in path.iterdir() if file.is_file() and _is_program(file)}
    found -= {file.with_suffix(".pdmodel") for file in found if file.suffix == ".json"}
    if len(found) != 1:
        names = ", ".join(sorted(file.name for file in found)) or "none"
        raise ValueError(f"expected one Paddle model in {path}, found {names}")
    return found.pop()


def weights_file(program: Path) -> Path | None:
    """None if there are no weights, or each has a file of its own."""
    names = [f"{program.stem}.pdiparams"] if program.suffix else OLD_WEIGHTS
    return next(filter(Path.is_file, map(program.with_name, names)), None)


def _is_program(file: Path) -> bool:
    if file.suffix == ".json":  # Folders hold other JSON too.
        return b'"base_code"' in file.read_bytes()
    return file.suffix == ".pdmodel" or file.name in OLD_PROGRAMS
