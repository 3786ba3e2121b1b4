"""The row `large`: runs bench/larger_than_ram.cpp on the real cells, and keeps its results."""

import json
import shutil
import subprocess
from collections.abc import Iterator

from measure import Score, rate_text, require, size_text
from results import memory_bytes
from workloads import RAW_REAL_NAME, Workspace, repeated, write_raw

#: The file's size over the machine's memory.
OVERSIZE = 1.2
#: The program holds what it repeats, and that counts in its peak memory, so it gets only this
#: share of a workload.
SOURCE_SHARE = 1 / 10


def row_large(space: Workspace) -> Iterator[Score]:
    workload, size_bytes = space.first_cells(), space.large_bytes or OVERSIZE * memory_bytes()
    has_room = shutil.disk_usage(space.scratch).free > 1.05 * size_bytes
    require(has_room, f"{space.data} has room for {size_text(size_bytes)}")
    write_raw(space.scratch, RAW_REAL_NAME, repeated(space.real[workload], SOURCE_SHARE))
    lines = space.scratch / "steps.jsonl"
    lines.touch()
    arguments = [space.scratch, size_bytes / 1e9, RAW_REAL_NAME, lines]
    status = subprocess.call([str(space.large_program), *map(str, arguments)])
    steps = {step["step"]: step for step in map(json.loads, lines.read_text().splitlines())}
    for step in steps.values():
        space.results.add("large", workload, memory=memory_bytes(), **step)
    require(status == 0, "larger_than_ram succeeds")

    own, disk = (steps[s]["samples"] / steps[s]["seconds"] for s in ("full direct", "random reads"))
    what = "Cold full shuffle, direct, against the disk's random reads"
    yield Score(
        "large", what, workload, rate_text(own, "rows"), rate_text(disk, "reads"), own / disk
    )
