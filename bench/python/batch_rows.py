"""Rows F, G, H and V: random batches from the file, against SciPy in RAM."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from measure import Contender, Score, medians, rate_text, require
from workloads import Matrix, Rows, Workspace, pick, same_csr, shuffled_batches

import spmap

#: A round reads at most this many batches, and the next round goes on with others.
BATCHES_PER_ROUND = 2000
#: What is shown, the two contenders, and the bounds.
ROW_V_LINES = (
    ("Packed `x[rows]`, 512 rows, against SciPy in RAM", "packed", "scipy", 1.8, 5),
    ("The same with `to_scipy`", "packed to_scipy", "scipy", None, None),
    ("The same in a first epoch, which verifies", "first", "scipy", None, None),
    (
        "Packed `x[rows]`, 512 rows, against plain, in the process that saved both",
        *("packed", "plain", 0.9, 1.5),
    ),
)


class Rounds:
    """Times `read` on the next stretch of an epoch, and gives the seconds for one row."""

    def __init__(self, read: Callable[[Rows], object], batches: Sequence[Rows]) -> None:
        self._read = read
        self._batches = batches
        self._first = 0

    def __call__(self) -> float:
        read, count = self._read, len(self._batches)
        stretch = [
            self._batches[(self._first + i) % count] for i in range(min(count, BATCHES_PER_ROUND))
        ]
        self._first += len(stretch)
        start = time.perf_counter()
        for rows in stretch:
            read(rows)
        return (time.perf_counter() - start) / (len(stretch) * len(stretch[0]))


def warm_field(space: Workspace, workload: str, encoding: str = "plain") -> spmap.Field:
    """The field after a first epoch, which has checked it against the workload."""
    x, matrix = spmap.open(space.spmap_file(workload, encoding))["x"], space.matrix(workload)
    for rows in np.array_split(np.random.default_rng(1).permutation(matrix.shape[0]), 200):
        require(same_csr(x[rows], matrix[rows]), "spmap and SciPy return the same batch")
    return x


def rates(
    ours: Callable[[Rows], object], theirs: Callable[[Rows], object], batches: Sequence[Rows]
) -> tuple[str, str, float]:
    seconds = medians({"spmap": Rounds(ours, batches), "scipy": Rounds(theirs, batches)})
    own, peer = seconds["spmap"], seconds["scipy"]
    return rate_text(1 / own, "rows"), rate_text(1 / peer, "rows"), peer / own


def sparse_batches(
    space: Workspace, row: str, batch_size: int, must: Sequence[float], goal: Sequence[float]
) -> Iterator[Score]:
    for workload in space.selected():
        x, matrix = warm_field(space, workload), space.matrix(workload)
        batches = shuffled_batches(matrix.shape[0], batch_size)
        measured = rates(x.__getitem__, matrix.__getitem__, batches)
        what = f"`x[rows]`, {batch_size} rows, against SciPy in RAM"
        yield Score(row, what, workload, *measured, pick(workload, *must), pick(workload, *goal))


def row_f(space: Workspace) -> Iterator[Score]:
    return sparse_batches(space, "F", 32, must=(8, 8, 1.8), goal=(30, 30, 5))


def row_g(space: Workspace) -> Iterator[Score]:
    return sparse_batches(space, "G", 512, must=(2, 2, 1.2), goal=(5, 5, 3))


def row_h(space: Workspace) -> Iterator[Score]:
    if not space.selected("images"):
        return
    x, matrix = warm_field(space, "images"), space.matrix("images")
    for batch_size, must, goal in ((32, 4, 10), (512, 1.3, 3)):
        batches = shuffled_batches(matrix.shape[0], batch_size)
        for rows in batches[:20]:
            same = np.array_equal(x.dense(rows).reshape(batch_size, -1), matrix[rows].toarray())
            require(same, "spmap and SciPy return the same dense batch")
        measured = rates(x.dense, lambda rows: matrix[rows].toarray(), batches)
        what = f"`x.dense(rows)`, {batch_size} rows, against `X[rows].toarray()`"
        yield Score("H", what, "images", *measured, must, goal)


def as_scipy(x: spmap.Field, rows: Rows) -> Matrix:
    return x[rows].to_scipy()


def first_epoch(path: Path, batches: Sequence[Rows]) -> float:
    """The seconds for one row of a newly opened file, which pays for page faults and checksums."""
    start = time.perf_counter()
    x = spmap.open(path)["x"]
    for rows in batches:
        x[rows].to_scipy()
    return (time.perf_counter() - start) / (len(batches) * len(batches[0]))


def row_v(space: Workspace) -> Iterator[Score]:
    """This process has saved both files, as a user's would have."""
    for workload in space.selected():
        fields = {name: warm_field(space, workload, name) for name in ("packed", "plain")}
        matrix = space.matrix(workload)
        batches = shuffled_batches(matrix.shape[0], 512)
        contenders: dict[str, Contender] = {
            name: Rounds(x.__getitem__, batches) for name, x in fields.items()
        }
        if space.real:
            contenders["scipy"] = Rounds(matrix.__getitem__, batches)
            for name, x in fields.items():
                contenders[f"{name} to_scipy"] = Rounds(partial(as_scipy, x), batches)
            contenders["first"] = partial(
                first_epoch, space.spmap_file(workload, "packed"), batches
            )
        seconds = medians(contenders)
        space.results.add("batches", workload, **seconds)
        for what, ours, theirs, *bounds in ROW_V_LINES:
            if theirs in seconds:
                own, peer = (rate_text(1 / seconds[side], "rows") for side in (ours, theirs))
                figure = seconds[theirs] / seconds[ours]
                yield Score("V", what, workload, own, peer, figure, *bounds)
