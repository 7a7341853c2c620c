"""The command writes through links and into FIFOs, and replaces only regular files."""

import os
import resource
import signal
import stat
import subprocess
from pathlib import Path

import pytest

COMMAND = Path(__file__).parents[3] / "build" / "bin" / "canela"


@pytest.fixture(params=["compile", "run"])
def output(request, tmp_path):
    """The path that the command writes, a function that runs it, and what it should write."""
    source, path = tmp_path / "exp.canela", tmp_path / "out" / "output0.npy"
    source.write_text("canela 1 input %x: float32[3] %y = exp(%x) return %y")
    path.parent.mkdir()
    target = path if request.param == "compile" else path.parent

    def write(**options):
        command = [COMMAND, request.param, source, "-o", target]
        return subprocess.run(command, capture_output=True, timeout=60, check=False, **options)

    assert write().returncode == 0
    expected = path.read_bytes()
    path.unlink()
    return path, write, expected


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(output, exists, tmp_path):
    path, write, expected = output
    path.symlink_to("../middle")
    (tmp_path / "middle").symlink_to("real")
    if exists:
        (tmp_path / "real").write_text("old")
    assert write().returncode == 0
    assert path.is_symlink()
    assert (tmp_path / "middle").is_symlink()
    assert (tmp_path / "real").read_bytes() == expected


def test_a_loop_of_links_is_an_error(output):
    path, write, _ = output
    path.symlink_to(path.name)
    assert b"Too many levels of symbolic links" in write().stderr
    assert path.is_symlink()


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_fifo_is_written_to(output, is_linked, tmp_path):
    path, write, expected = output
    fifo = tmp_path / "fifo" if is_linked else path
    os.mkfifo(fifo)
    if is_linked:
        path.symlink_to(fifo)
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert write().returncode == 0
        assert reader.read() == expected
    assert fifo.is_fifo()
    assert path.is_symlink() == is_linked


def test_a_file_is_replaced_with_its_permissions(output):
    path, write, expected = output
    assert write(umask=0o027).returncode == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.write_text("old")
    path.chmod(0o604)
    with path.open() as reader:
        assert write().returncode == 0
        assert reader.read() == "old"
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (expected, 0o604)


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(output):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    path, write, _ = output
    path.write_text("old")
    assert (
        f"cannot write {path}: File too large" in write(preexec_fn=limit_file_size).stderr.decode()
    )
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]
