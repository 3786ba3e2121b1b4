"""The rows `math` and `svds`: streamed statistics and products, against SciPy in RAM.

Each side of `svds` runs in a process of its own: math_rows.py FILE.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import matmul
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from batch_rows import warm_field
from measure import (
    Score,
    medians,
    peak_memory_bytes,
    rate_text,
    require,
    seconds_of,
    size_text,
    time_text,
)
from numpy.typing import NDArray
from scipy.sparse.linalg import svds
from workloads import Matrix, Workspace

import spmap

OPERAND_COLUMNS = 16
SINGULAR_VALUES = 10


def as_floats(matrix: Matrix) -> Matrix:
    """SciPy would otherwise convert integers anew for each product."""
    return matrix.astype(np.result_type(matrix.dtype, np.float32), copy=False)


def scipy_mean_and_variance(matrix: Matrix) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two passes in the matrix's own type. It leaves out the counts, and guards no precision."""
    squares = scipy.sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
    mean = matrix.sum(axis=0) / matrix.shape[0]
    return mean, squares.sum(axis=0) / matrix.shape[0] - mean**2


def is_close(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> bool:
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, tolerance, tolerance * scale, equal_nan=True)


def math_scores(space: Workspace, workload: str) -> Iterator[Score]:
    x, matrix = warm_field(space, workload, "packed"), as_floats(space.matrix(workload))
    precise, rng = matrix.astype(np.result_type(matrix.dtype, np.float64)), np.random.default_rng(5)

    def score(
        what: str, ours: Callable[[], object], theirs: Callable[[], object], *bounds: Any
    ) -> Score:
        seconds = medians(
            {"spmap": partial(seconds_of, ours), "scipy": partial(seconds_of, theirs)}
        )
        space.results.add("math", workload, operation=what, **seconds)
        own, peer = (
            rate_text(matrix.nnz / seconds[side], "entries") for side in ("spmap", "scipy")
        )
        what = f"Packed {what}, against SciPy in RAM"
        return Score(
            "math", what, workload, own, peer, seconds["scipy"] / seconds["spmap"], *bounds
        )

    for what, ours, theirs, reference, k, bounds in (
        ("`x @ vector`", x, matrix, precise, (), (1.3, 2)),
        ("`operator.T @ vector`", x.to_operator().T, matrix.T, precise.T, (), ()),
        (f"`x @ matrix` of {OPERAND_COLUMNS} columns", x, matrix, precise, (OPERAND_COLUMNS,), ()),
    ):
        dense = rng.standard_normal((theirs.shape[1], *k)).astype(matrix.dtype)
        require(is_close(ours @ dense, reference @ dense, 1e-5), "both give the same product")
        yield score(what, partial(matmul, ours, dense), partial(matmul, theirs, dense), *bounds)

    if matrix.dtype.kind != "c":
        stats, (mean, variance) = x.column_stats(), scipy_mean_and_variance(precise)
        same = is_close(stats.mean, mean, 1e-9) and is_close(stats.variance, variance, 1e-9)
        require(same, "both give the same statistics")
        yield score(
            "`column_stats`", x.column_stats, partial(scipy_mean_and_variance, matrix), 2, 5
        )


def row_math(space: Workspace) -> Iterator[Score]:
    for workload in space.selected():
        yield from math_scores(space, workload)


def run_svds(path: Path) -> dict[str, Any]:
    before = peak_memory_bytes()
    is_ours = path.suffix == ".spmap"
    matrix = spmap.open(path)["x"].to_operator() if is_ours else scipy.sparse.load_npz(path)
    first_vector = np.random.default_rng(6).standard_normal(min(matrix.shape))
    start = time.perf_counter()
    values = svds(matrix, SINGULAR_VALUES, v0=first_vector.astype(matrix.dtype))[1]
    seconds = time.perf_counter() - start
    return {"values": sorted(values.tolist()), "s": seconds, "bytes": peak_memory_bytes() - before}


def row_svds(space: Workspace) -> Iterator[Score]:
    workload = space.first_cells()
    npz = space.scratch / "svds.npz"
    scipy.sparse.save_npz(npz, as_floats(space.matrix(workload)), compressed=False)
    own, peer = (
        json.loads(subprocess.check_output([sys.executable, __file__, path]))
        for path in (space.spmap_file(workload, "packed"), npz)
    )
    npz.unlink()
    require(np.allclose(own["values"], peer["values"], 1e-3), "both find the same singular values")
    space.results.add("svds", workload, spmap=own, scipy=peer)
    what = f"Peak memory of `svds`, {SINGULAR_VALUES} values, packed, against SciPy in RAM"
    sizes, ratio = (size_text(own["bytes"]), size_text(peer["bytes"])), own["bytes"] / peer["bytes"]
    yield Score("svds", what, workload, *sizes, ratio, lower_is_better=True)
    times = time_text(own["s"]), time_text(peer["s"])
    yield Score("svds", "Its time", workload, *times, peer["s"] / own["s"])


if __name__ == "__main__":
    print(json.dumps(run_svds(Path(sys.argv[1]))))
