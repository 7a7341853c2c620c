"""What the quick and the slow tests of installation share."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def check_example(build, saved, *settings):
    """Builds examples/run_model with the machine's default compiler, and runs it."""
    run("cmake", "-S", ROOT / "examples/run_model", "-B", build, *settings)
    run("cmake", "--build", build)
    printed = run(build / "run_model", saved.folder, *saved.shape)
    [mean] = re.findall(r": shape 1 8 20 24, mean (.*)", printed)
    assert float(mean) == pytest.approx(saved.mean, rel=1e-5)
