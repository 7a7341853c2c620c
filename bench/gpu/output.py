"""The three files that a pack leaves. They are kept current, since a run may be cut short."""

import json
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

SUMMARY, RESULTS, LOGS = "summary.md", "results.json", "logs.tar.gz"


def write_results(folder: Path, results: dict[str, Any], summary: str) -> None:
    (folder / RESULTS).write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    (folder / SUMMARY).write_text(summary + "\n", encoding="utf-8")


def write_logs(folder: Path, files: Iterable[Path]) -> None:
    with tarfile.open(folder / LOGS, "w:gz") as archive:
        for file in sorted(files):
            archive.add(file, f"logs/{file.name}")
