"""Row W: the page faults of a later epoch, after several histories of the process.

A batch in fresh memory costs a fault for each page, so this shows whether buffers are reused. Each
history runs in a process of its own: fault_row.py HISTORY SOURCE PACKED_FILE.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from measure import ROUNDS, Score, require
from workloads import Workspace, load_source

import spmap

BATCH_SIZE = 512


def do_nothing(source: Path, packed: Path) -> None:
    pass


def save_the_matrix(source: Path, packed: Path) -> None:
    _, matrix = load_source(source)
    with tempfile.TemporaryDirectory(dir=packed.parent) as folder:
        spmap.save(Path(folder) / "x.spmap", matrix, encoding="packed", sync=False)


def load_and_verify(source: Path, packed: Path) -> None:
    spmap.load(packed)
    spmap.open(packed).verify()


def read_other_batches(source: Path, packed: Path) -> None:
    """Batches of many sizes, several alive at once."""
    x, rng = spmap.open(packed)["x"], np.random.default_rng(3)
    for size in (4096, 2000, 1000, 300, 100, 32, 1):
        alive = [x[rng.integers(x.shape[0], size=size)] for _ in range(4)]
        alive.clear()


def free_large_arrays(source: Path, packed: Path) -> None:
    """glibc moves its thresholds for mapping and trimming by the sizes that were freed."""
    for megabytes in (1, 30, 4, 200, 16):
        np.ones(megabytes << 20, np.uint8)


HISTORIES: dict[str, Callable[[Path, Path], None]] = {
    "nothing": do_nothing,
    "`save`": save_the_matrix,
    "`load` and `verify`": load_and_verify,
    "other batch sizes": read_other_batches,
    "large NumPy arrays": free_large_arrays,
}


def faults_of(epoch: Iterable[spmap.SparseBatch], entries: int) -> int:
    before = resource.getrusage(resource.RUSAGE_SELF)
    seen = sum(len(batch.values) for batch in epoch)
    after = resource.getrusage(resource.RUSAGE_SELF)
    require(seen == entries, "an epoch has every entry")
    return after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt


def later_epoch_faults(packed: Path) -> dict[str, int]:
    """For each way to read, the median of the epochs after the first. Each has a new order."""
    data = spmap.open(packed)
    x, loader = data["x"], data.batches(BATCH_SIZE, shuffle=True)
    rng, cuts = np.random.default_rng(2), range(BATCH_SIZE, len(data), BATCH_SIZE)
    orders = [np.split(rng.permutation(len(data)), cuts) for _ in range(1 + ROUNDS)]
    faults = {
        "`x[rows]`": [faults_of((x[rows] for rows in order), x.nnz) for order in orders],
        "the loader": [faults_of((batch["x"] for batch in loader), x.nnz) for _ in orders],
    }
    return {way: statistics.median_low(counts[1:]) for way, counts in faults.items()}


def row_w(space: Workspace) -> Iterator[Score]:
    for workload in space.selected():
        paths = [str(space.source(workload)), str(space.spmap_file(workload, "packed"))]
        faults: dict[tuple[str, str], int] = {}
        for history in HISTORIES:
            counts = json.loads(
                subprocess.check_output([sys.executable, __file__, history, *paths])
            )
            print(f"Page faults on {workload} after {history}: {counts}", file=sys.stderr)
            faults |= {(history, way): count for way, count in counts.items()}
        history, way = max(faults, key=faults.__getitem__)
        worst = faults[history, way]
        what = f"Page faults in a later packed epoch, worst of {len(HISTORIES)} histories"
        where = f"{way} after {history}" if worst else ""
        yield Score("W", what, workload, where, "", worst, 100, 0, " faults", lower_is_better=True)


if __name__ == "__main__":
    HISTORIES[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
    print(json.dumps(later_epoch_faults(Path(sys.argv[3]))))
