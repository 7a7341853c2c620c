"""Makes a pack: `python -m bench.gpu.pack BRIDGE DIR`, where BRIDGE is the built library."""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

from bench.gpu import bridge, export

MAX_BYTES = 44_000_000
# Every Linux has these, and PyTorch may need newer ones than the packing machine's.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
RUN = '''"""Checks and times Canela on this machine's GPU. See --help."""

import sys

sys.dont_write_bytecode = True
from bench.gpu.__main__ import main

sys.exit(main())
'''


def pack(library: Path, folder: Path) -> int:
    """Returns its size in bytes."""
    lib = folder / bridge.LIBRARY.parent.name
    lib.mkdir(parents=True)
    subprocess.check_call(["strip", "-o", lib / bridge.LIBRARY.name, library])
    needed = re.findall(
        r"(\S+) => (/.+) \(0x", subprocess.check_output(["ldd", library], text=True)
    )
    for name, path in needed:
        if not SYSTEM_LIBRARIES.match(name):
            shutil.copyfile(path, lib / name)
    for package in ("bench", "bench/gpu", "bench/peers"):
        (folder / package).mkdir()
        for source in (bridge.PACK / package).glob("*.py"):
            shutil.copyfile(source, folder / package / source.name)
    (folder / "run.py").write_text(RUN, encoding="utf-8")
    export.export(folder / bridge.SUITE.name)
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-pack")
    parser.add_argument("library", type=Path)
    parser.add_argument("folder", type=Path, metavar="DIR")
    args = parser.parse_args()
    try:
        if args.folder.exists() and any(args.folder.iterdir()):
            parser.exit(2, f"gpu-pack: {args.folder} is not empty\n")
        size = pack(args.library, args.folder)
    except OSError as error:
        parser.exit(2, f"gpu-pack: {error}\n")
    if size > MAX_BYTES:
        parser.exit(1, f"gpu-pack: {size / 1e6:.1f} MB exceeds the limit of {MAX_BYTES / 1e6:g}\n")
    print(f"Packed {size / 1e6:.1f} MB. Where there is a GPU: python3 {args.folder / 'run.py'}")


if __name__ == "__main__":
    main()
