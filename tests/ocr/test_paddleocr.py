"""Runs with_paddlex.py in a process of its own, with the packages that PaddleOCR pins."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import canela

PACKAGES = Path(sys.prefix) / "paddleocr"


@pytest.mark.skipif(not PACKAGES.is_dir(), reason="needs PaddleOCR, which ./dev test installs")
def test_with_paddlex(tmp_path):
    environment = os.environ | {
        "PYTHONPATH": str(PACKAGES),
        "PADDLE_PDX_CACHE_HOME": str(tmp_path / "home"),
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True",
    }
    tests = Path(__file__).with_name("with_paddlex.py")
    command = [sys.executable, "-m", "pytest", "-rs", f"--basetemp={tmp_path / 'tests'}", tests]
    assert subprocess.run(command, env=environment).returncode == 0


def test_an_old_paddlex_is_refused(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "3.4.3")
    with pytest.raises(canela.Error, match=r"PaddleX 3\.4\.3 is too old.* 3\.5 to 3\.7"):
        canela.register_paddlex()


@pytest.mark.filterwarnings("error")
def test_a_newer_paddlex_gets_a_warning(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "3.10.0rc1")
    with pytest.raises(UserWarning, match=r"PaddleX 3\.10\.0rc1 may not work.* 3\.5 to 3\.7"):
        canela.register_paddlex()


def test_a_missing_paddlex_is_named(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(canela.Error, match="PaddleX is not installed"):
        canela.register_paddlex()
