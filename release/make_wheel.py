"""Builds a self-contained wheel on Debian 12. `./dev wheel` runs this with the tools it needs."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# auditwheel refuses a wheel that needs a newer glibc or libstdc++ than this allows.
PLATFORM = "manylinux_2_34_x86_64"
# The Debian packages that are compiled or linked into Canela's own binaries.
BUILT_IN = [
    "libcli11-dev",
    "libfmt-dev",
    "libprotozero-dev",
    "libspdlog-dev",
    "libxxhash-dev",
    "llvm-19-dev",
    "nlohmann-json3-dev",
]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def build(folder: Path) -> Path:
    """With the compiler that the tests use. The build folder stays, so a second wheel is quick."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    run("pip", "install", "--quiet", *project["build-system"]["requires"])
    os.environ.update(CC="clang-19", CXX="clang++-19", CMAKE_CXX_COMPILER_LAUNCHER="ccache")
    settings = f"--config-settings=build-dir={ROOT / 'build-wheel'}"
    options = ["--verbose", "--no-deps", "--no-build-isolation", settings]
    run("pip", "wheel", *options, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def bundle_libraries(wheel: Path, folder: Path) -> Path:
    run("auditwheel", "repair", "--plat", PLATFORM, "--only-plat", "--wheel-dir", folder, wheel)
    return next(folder.glob("*.whl"))


def package_of(bundled: Path) -> str:
    name = re.sub(r"-[0-9a-f]{8}\.so", ".so", bundled.name)
    return subprocess.check_output(["dpkg", "--search", f"*/{name}"], text=True).partition(":")[0]


def add_licences(tree: Path) -> None:
    folder = next(tree.glob("*.dist-info")) / "licenses"
    folder.mkdir(exist_ok=True)
    for package in [*BUILT_IN, *map(package_of, (tree / "canela.libs").iterdir())]:
        notice = Path("/usr/share/doc", package, "copyright").read_text(encoding="utf-8")
        (folder / f"{package}.txt").write_text(notice, encoding="utf-8")
        # Debian's notices only name the common licences.
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice):
            shutil.copyfile(Path("/usr/share/common-licenses", name), folder / f"{name}.txt")
    nanobind = {file.name: file for file in metadata.files("nanobind") or []}
    (folder / "nanobind.txt").write_text(nanobind["LICENSE"].read_text(), encoding="utf-8")
    notice, _, _ = nanobind["robin_map.h"].read_text().partition("#ifndef")
    (folder / "robin-map.txt").write_text(notice, encoding="utf-8")


def main(destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        wheel = bundle_libraries(build(work / "built"), work / "bundled")
        run("wheel", "unpack", "--dest", work / "unpacked", wheel)
        [tree] = (work / "unpacked").iterdir()
        add_licences(tree)
        run("wheel", "pack", "--dest-dir", destination, tree)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
