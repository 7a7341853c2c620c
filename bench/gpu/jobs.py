"""Runs commands side by side, until a deadline."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

Outcome = dict[str, Any]
TAIL_CHARACTERS = 1500
# compute-sanitizer prints this in some virtual machines. Every CUDA call then fails, which says
# nothing about Canela.
SANITIZER_REFUSAL = "Device not supported. Please refer to"


class Jobs:
    def __init__(self, env: Mapping[str, str], logs: Path, workers: int) -> None:
        self._env = env
        self._logs = logs
        self._workers = workers

    def run_all(
        self, commands: Mapping[str, Sequence[str]], limit: float, deadline: float
    ) -> Iterator[Outcome]:
        """Starts the commands in order. Each may take `limit` seconds."""
        with ThreadPoolExecutor(self._workers) as pool:
            yield from pool.map(
                lambda name: self.run(name, commands[name], limit, deadline), commands
            )

    def run(self, name: str, command: Sequence[str], limit: float, deadline: float) -> Outcome:
        start = time.monotonic()
        if start >= deadline:
            return {"name": name, "status": "skipped", "reason": "no time was left"}
        status = self._exit_status(command, self.log(name), min(limit, deadline - start))
        outcome = {"name": name, "seconds": round(time.monotonic() - start, 1)}
        output = self.log(name).read_text(encoding="utf-8", errors="replace")
        if status is None and deadline - start < limit:
            return {**outcome, "status": "skipped", "reason": "time ran out while it ran"}
        if status == 0 and "[  SKIPPED ]" in output:
            return {**outcome, "status": "skipped", "reason": "the test does not apply here"}
        if SANITIZER_REFUSAL in output:
            return {**outcome, "status": "skipped", "reason": "the tool does not support this GPU"}
        if status == 0:
            return {**outcome, "status": "pass"}
        ending = "no end in time" if status is None else f"exit status {status}"
        ending = "".join(re.findall(r"^Failed: (?!none).*", output, re.MULTILINE)) or ending
        return {**outcome, "status": "fail", "reason": ending, "output": output[-TAIL_CHARACTERS:]}

    def log(self, name: str) -> Path:
        return self._logs / (re.sub(r"[^\w.]", "_", name) + ".log")

    def _exit_status(self, command: Sequence[str], log: Path, seconds: float) -> int | None:
        with log.open("wb") as file:
            process = subprocess.Popen(
                command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            # Kills the children too, or compute-sanitizer's target would keep the GPU.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return None
