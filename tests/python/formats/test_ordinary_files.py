"""Files that are easy to misread, with their right results. SPMAP_INPUTS names their folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spmap

INPUTS = os.environ.get("SPMAP_INPUTS")
if not INPUTS:
    pytest.skip("SPMAP_INPUTS is not set", allow_module_level=True)
CASES = json.loads(Path(INPUTS, "cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join([case["file"], *case["options"]]))
def test_each_case_gives_its_result(case, tmp_path):
    target = tmp_path / "out.spmap"
    command = [sys.executable, "-m", "spmap._formats.command", "convert"]
    command += [Path(INPUTS, case["file"]), target, *case["options"], "--no-sync"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert re.search(case.get("says", "format: "), done.stderr), done.stderr
    if case.get("refused"):
        assert (done.returncode, target.exists()) == (1, False)
    if "x" not in case:
        return
    data = spmap.open(target)
    np.testing.assert_array_equal(data["x"].dense(), np.array(case["x"], float), strict=False)
    for name in case.keys() & {"y", "weight", "sample_name"}:
        assert list(data[name]) == case[name]
    assert data["x"].column_names == case.get("column_names", data["x"].column_names)
