"""Checks each C++ source on its own, for the faults that a unity build hides.

A unit is several sources in one translation unit. There a source may lean on an include or a local
function of an earlier one, and a call may resolve to another file's overload of a local name.

Usage: standalone.py BUILD_FOLDER [SOURCE...]
"""

import collections
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# libstdc++ 12 warns of its own deprecated functions. The last flag prints
# the qualified name of each declaration.
FLAGS = ["-fsyntax-only", "-Werror", "-Wno-deprecated-declarations", "-Xclang", "-ast-list"]
LOCAL_NAME = re.compile(r"^(canela::[\w:]*)\(anonymous namespace\)::(\w+)$", re.MULTILINE)
# Aliases of one name must agree, or the unit would not compile.
ALIAS = re.compile(r"^(?:using enum|using|namespace) (?:\w+::)*(\w+)(?:;| =)", re.MULTILINE)


class Source(NamedTuple):
    path: str
    unit: str
    command: list[str]


def sources_in(build: Path) -> list[Source]:
    """The hand-written sources that share their unit with others."""
    sources = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        paths = re.findall(r'^#include "(.*\.cc)"$', Path(entry["file"]).read_text(), re.MULTILINE)
        if len(paths) > 1:
            command = [*words[: words.index("-o")], *FLAGS]
            sources += [Source(p, entry["file"], command) for p in paths if ".gen." not in p]
    return sources


def compile_alone(source: Source) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*source.command, source.path], capture_output=True, text=True)


def main(build: str, *wanted: str) -> int:
    sources = [s for s in sources_in(Path(build)) if not wanted or s.path.endswith(wanted)]
    faults = []
    owners = collections.defaultdict(set)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for source, result in zip(sources, pool.map(compile_alone, sources), strict=True):
            if result.returncode:
                faults.append(f"{source.path} does not compile on its own:\n{result.stderr}")
            aliases = ALIAS.findall(Path(source.path).read_text())
            for scope, name in LOCAL_NAME.findall(result.stdout):
                if name not in aliases:
                    owners[source.unit, scope + name].add(source.path)
    for (_, name), paths in owners.items():
        if len(paths) > 1:
            faults.append(f"{name} is local to several files: {', '.join(sorted(paths))}")
    print(*faults, sep="\n", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
