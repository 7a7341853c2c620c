"""Files that earlier releases stored still open, and give what they gave.

CANELA_TEST_RELEASED names their folder. Beside each file NAME, NAME.npz holds its inputs in order,
and its outputs as y0, y1 and so on.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from saved_files import assert_close

import canela

FOLDER = os.environ.get("CANELA_TEST_RELEASED")
pytestmark = pytest.mark.skipif(not FOLDER, reason="CANELA_TEST_RELEASED is not set")
# Either of a pair names it, so that a file whose partner is lost fails.
FILES = sorted(
    {
        str(path.relative_to(FOLDER)).removesuffix(".npz")
        for path in (Path(FOLDER).rglob("*") if FOLDER else ())
        if path.is_file() and path.suffix != ".md"
    }
)


def test_the_folder_has_files():
    assert FILES


@pytest.mark.parametrize("name", FILES)
def test_a_released_file_gives_its_outputs(name):
    model = canela.load(Path(FOLDER, name))
    with np.load(Path(FOLDER, f"{name}.npz")) as stored:
        expected = [stored[f"y{i}"] for i in range(len(stored) - len(model.inputs))]
        inputs = [stored[key] for key in stored if not re.fullmatch(r"y\d+", key)]
    assert_close(model(*inputs), expected)
