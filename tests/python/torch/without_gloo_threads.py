"""Runs a script, and fails if it leaves threads of Gloo. Usage: SCRIPT [ARGUMENT...]

Such a thread aborts the process only now and then, when it takes the GIL during exit.
"""

import runpy
import sys
from pathlib import Path

del sys.argv[0]
variables = runpy.run_path(sys.argv[0], run_name="__main__")
names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
assert not any("gloo" in name for name in names), names
