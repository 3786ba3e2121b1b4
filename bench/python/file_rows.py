"""Rows E, J, K, M and U: whole files, against SciPy's npz."""

import statistics
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from matrices import NORMALISED_CELLS
from measure import Contender, Score, medians, rate_text, require, seconds_of, time_text
from workloads import Matrix, Workspace, pick, read_matrix, same_csr, shape_of

import spmap

#: Compressed save_npz would take minutes for a whole workload, so rows K and M give both sides
#: only the first samples: about 4 million entries.
SHARE_DIVISORS = {"images": 3, "clicks": 20, "cells": 20}
#: For the same reason, row U takes only the first rows of a matrix with more entries than this.
MAX_SIZED_ENTRIES = 8_000_000
#: Normalised cells have a bound in bytes if their average row has this many entries, as those of a
#: whole transcriptome do. In shorter rows too few entries share a value.
WHOLE_CELL_ENTRIES = 256


def writing(path: Path, write: Callable[[Path], object]) -> Contender:
    """Times `write` to a new file. Removing the last round's is not counted."""

    def contender() -> float:
        path.unlink(missing_ok=True)
        return seconds_of(lambda: write(path))

    return contender


def time_saves(
    space: Workspace, matrix: Matrix, *, compressed: bool
) -> tuple[dict[str, float], dict[str, int]]:
    """The seconds and the bytes of "spmap" and "scipy"."""
    ours, theirs = space.scratch / "saved.spmap", space.scratch / "saved.npz"
    save = partial(
        spmap.save, data=matrix, encoding="packed" if compressed else "plain", sync=False
    )
    save_npz = partial(scipy.sparse.save_npz, matrix=matrix, compressed=compressed)
    seconds = medians({"spmap": writing(ours, save), "scipy": writing(theirs, save_npz)})
    require(same_csr(spmap.load(ours), scipy.sparse.load_npz(theirs)), "both files hold the same")
    sizes = {"spmap": ours.stat().st_size, "scipy": theirs.stat().st_size}
    ours.unlink()
    theirs.unlink()
    return seconds, sizes


def row_e(space: Workspace) -> Iterator[Score]:
    if not space.selected("clicks"):
        return
    matrix, ours = space.matrix("clicks"), space.spmap_file("clicks")
    theirs = space.scratch / "clicks.npz"
    scipy.sparse.save_npz(theirs, matrix, compressed=False)
    require(same_csr(spmap.load(ours), scipy.sparse.load_npz(theirs)), "both load the same")
    seconds = medians(
        {
            "spmap": lambda: seconds_of(lambda: spmap.load(ours)),
            "scipy": lambda: seconds_of(lambda: scipy.sparse.load_npz(theirs)),
        }
    )
    theirs.unlink()
    own, peer = seconds["spmap"], seconds["scipy"]
    what = "`load`, which only maps, against uncompressed `load_npz`, which reads and checks"
    yield Score("E", what, "clicks", time_text(own), time_text(peer), peer / own, 1000, 10_000)


def row_j(space: Workspace) -> Iterator[Score]:
    for workload in space.selected():
        seconds, sizes = time_saves(space, space.matrix(workload), compressed=False)
        space.results.add("plain saves", workload, entries=space.matrix(workload).nnz, **seconds)
        own, peer = (rate_text(sizes[side] / seconds[side], "B") for side in ("spmap", "scipy"))
        what = "`save` without sync, against uncompressed `save_npz`"
        yield Score("J", what, workload, own, peer, seconds["scipy"] / seconds["spmap"], 2, 4)


def rows_k_and_m(space: Workspace) -> Iterator[Score]:
    for workload in space.selected():
        divisor = SHARE_DIVISORS[workload]
        matrix = read_matrix(space.data, workload, shape_of(space.data, workload)[0] // divisor)
        seconds, sizes = time_saves(space, matrix, compressed=True)
        against = f"against compressed `save_npz`, on 1/{divisor} of the rows"

        own, peer = (sizes[side] / matrix.nnz for side in ("spmap", "scipy"))
        bounds = pick(workload, 5.3, 2.6, 1.3), pick(workload, 4.4, 2.1, 1.0)
        what = f"Packed bytes per entry, {against}"
        yield Score("K", what, workload, f"{own:.2f} B", f"{peer:.2f} B", own, *bounds, " B", True)

        rates = [rate_text(matrix.nnz / seconds[side], "entries") for side in ("spmap", "scipy")]
        what, figure = f"Packed `save` without sync, {against}", seconds["scipy"] / seconds["spmap"]
        yield Score("M", what, workload, rates[0], rates[1], figure, 30, 100)


def row_u(space: Workspace) -> Iterator[Score]:
    ratios = []
    for name, matrix in space.real.items():
        label = name
        if matrix.nnz > MAX_SIZED_ENTRIES:
            matrix = matrix[: max(1, np.searchsorted(matrix.indptr, MAX_SIZED_ENTRIES))]
            label = f"{name}, first {matrix.shape[0]:,} rows"
        seconds, sizes = time_saves(space, matrix, compressed=True)
        space.results.add("sizes", name, entries=matrix.nnz, shape=matrix.shape, **sizes)
        space.results.add("packed saves", name, entries=matrix.nnz, **seconds)

        own, peer = (sizes[side] / matrix.nnz for side in ("spmap", "scipy"))
        ratios.append(own / peer)
        texts = f"{own:.2f} B", f"{peer:.2f} B"
        what = "Packed bytes per entry, against compressed `save_npz`"
        yield Score("U", what, label, *texts, own / peer, 1.1, 0.9, lower_is_better=True)
        has_whole_cells = matrix.nnz >= WHOLE_CELL_ENTRIES * matrix.shape[0]
        if fnmatchcase(name, NORMALISED_CELLS) and has_whole_cells:
            what = "Packed bytes per entry of normalised cells"
            yield Score("U", what, label, *texts, own, 1.5, 1, " B", lower_is_better=True)

        rates = [rate_text(matrix.nnz / seconds[side], "entries") for side in ("spmap", "scipy")]
        what = "Packed `save` without sync, against compressed `save_npz`"
        yield Score("U", what, label, rates[0], rates[1], seconds["scipy"] / seconds["spmap"], 20)

    what, mean = "Packed size against compressed `save_npz`, mean", statistics.mean(ratios)
    yield Score("U", what, f"all {len(ratios)}", "", "", mean, goal=0.5, lower_is_better=True)
