"""Keeps an object in a child process, so that a crash or a hang costs only one case."""

import faulthandler
import math
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

START_SECONDS = 300
EXIT_SECONDS = 10
MESSAGE_CHARACTERS = 400


class CallError(Exception):
    """The method raised an exception. The worker lives on."""


class WorkerLostError(CallError):
    """The worker crashed or hung, and its state is gone. The next call starts another."""


class StartError(Exception):
    """The worker cannot start, so no case can run."""


class Worker:
    """Calls the methods of one `factory(threads)` in a process whose output goes to `log`.

    No call, and no start, outlasts `deadline`, which is on the monotonic clock.
    """

    def __init__(
        self,
        factory: str,
        threads: int,
        env: Mapping[str, str],
        log: Path,
        timeout: float,
        deadline: float = math.inf,
    ) -> None:
        self._factory = factory
        self._threads = threads
        self._env = env
        self._log = log
        self._timeout = timeout
        self._deadline = deadline
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def call(self, method: str, *args: object) -> Any:
        if not self.is_running:
            self._start()
        return self._exchange(method, args, self._timeout)

    def close(self, wait: float = EXIT_SECONDS) -> int | None:
        """Ends the process, by force after `wait` seconds, and returns its exit status."""
        if self._child is None:
            return None
        (process, connection), self._child = self._child, None
        connection.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(wait)
        process.kill()
        return process.wait()

    def _start(self) -> None:
        ours, theirs = Pipe()
        search_path = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
        with theirs, self._log.open("ab") as log:
            process = subprocess.Popen(
                # -P: the current folder may hold another copy of this package.
                [sys.executable, "-u", "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={
                    **os.environ,
                    **self._env,
                    "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
                },
            )
        self._child = process, ours
        try:
            self._exchange(self._factory, (self._threads,), START_SECONDS)
        except CallError as error:
            self.close()
            raise StartError(f"cannot start {self._factory}: {error}") from None

    def _exchange(self, name: str, args: tuple[object, ...], timeout: float) -> Any:
        assert self._child is not None
        _, connection = self._child
        step = f"{self._factory}.{name}" if name != self._factory else "its start"
        timeout = max(0, min(timeout, self._deadline - time.monotonic()))
        try:
            connection.send((name, args))
            if not connection.poll(timeout):
                self.close(wait=0)
                raise WorkerLostError(f"timed out after {round(timeout, 1):g} s in {step}")
            succeeded, answer = connection.recv()
        except (EOFError, ConnectionError):
            status = self.close() or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerLostError(f"crashed ({cause}) in {step}; see {self._log}") from None
        if not succeeded:
            raise CallError(answer)
        return answer


class Workers(ExitStack):
    """Starts workers that share a scratch folder. On exit, ends them and removes the folder."""

    def __init__(self, threads: int, log: Path, disk_cache: bool = False) -> None:
        """Canela's disk cache is off by default, since compile times need an empty one."""
        super().__init__()
        self._threads, self._log = threads, log
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="canela-bench-")))
        self._env = {
            "OMP_NUM_THREADS": str(threads),
            "MKL_NUM_THREADS": str(threads),
            # Paddle's OpenMP threads would spin for 200 ms, to be waited out after each turn.
            "KMP_BLOCKTIME": "10",
            "TMPDIR": str(self.scratch),
            "TORCHINDUCTOR_CACHE_DIR": f"{self.scratch}/inductor",
            "CANELA_CACHE_DIR": f"{self.scratch}/canela",
        }
        if not disk_cache:
            self._env["CANELA_CACHE_MB"] = "0"

    def start(self, factory: str, timeout: float) -> Worker:
        worker = Worker(factory, self._threads, self._env, self._log, timeout)
        self.callback(worker.close)
        return worker


def one_line(error: BaseException) -> str:
    """Shortens a message from the front: Paddle puts the cause after a long trace."""
    text = " ".join(str(error).split())
    if len(text) > MESSAGE_CHARACTERS:
        text = "..." + text[-MESSAGE_CHARACTERS:]
    return f"{type(error).__name__}: {text}"


def _serve(connection: Connection) -> None:
    served = None
    while True:
        name, args = connection.recv()
        try:
            if served is None:
                served, answer = pkgutil.resolve_name(name)(*args), None
            else:
                answer = getattr(served, name)(*args)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            connection.send((False, one_line(error)))
        else:
            connection.send((True, answer))


if __name__ == "__main__":
    faulthandler.enable()
    sys.dont_write_bytecode = True  # Leaves the folders of the cases as they were.
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        _serve(Connection(int(sys.argv[1])))
