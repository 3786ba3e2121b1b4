"""The workloads as SciPy matrices: those that `spmap_bench --generate` caches, or real ones."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from results import Recorder

NAMES = ("images", "clicks", "cells")
#: How the rows of S3 store a workload.
LAYOUTS = ("packed-file", "packed-shards", "plain-file", "plain-shards")
#: The name under which the C++ rows find the first real workload.
RAW_REAL_NAME = "real-cells"

#: A real workload has about this many entries, so that it outgrows a processor's caches. It is in
#: the environment so that the processes that a row starts agree on it.
ENTRIES = int(os.environ.get("SPMAP_BENCH_ENTRIES", 60_000_000))
MIN_ROWS, MAX_ROWS = 512, 8_000_000

Matrix = Any  # SciPy's sparse arrays have no types.
Rows = NDArray[np.int64]


def pick(workload: str, *figures: float) -> float:
    """Of three figures in the order of NAMES, the one for `workload`."""
    return figures[NAMES.index(workload)]


def shape_of(data: Path, workload: str) -> tuple[int, ...]:
    return tuple(int(size) for size in (data / f"{workload}.shape").read_text().split())


def read_matrix(data: Path, workload: str, samples: int | None = None) -> Matrix:
    """The workload or its first samples, in RAM, with each sample flattened."""
    shape = shape_of(data, workload)
    samples = shape[0] if samples is None else min(samples, shape[0])
    indptr = np.fromfile(data / f"{workload}.indptr", np.int32, samples + 1)
    indices = np.fromfile(data / f"{workload}.indices", np.int32, indptr[-1])
    values = np.fromfile(data / f"{workload}.values", np.float32, indptr[-1])
    return scipy.sparse.csr_array((values, indices, indptr), (samples, math.prod(shape[1:])))


def write_raw(data: Path, workload: str, matrix: Matrix) -> None:
    """In the generated workloads' form. The shape comes last, and marks it whole."""
    shape_path = data / f"{workload}.shape"
    shape_path.unlink(missing_ok=True)
    for suffix, array, dtype in (
        ("indptr", matrix.indptr, np.int32),
        ("indices", matrix.indices, np.int32),
        ("values", matrix.data, np.float32),
    ):
        with open(data / f"{workload}.{suffix}", "wb") as file:
            array.astype(dtype, copy=False).tofile(file)
            os.fsync(file.fileno())  # Writing back must not compete with the rounds.
    shape_path.write_text(f"{matrix.shape[0]} {matrix.shape[1]}\n")


def rows_for(entries: int, matrix: Matrix) -> int:
    """How many of the matrix's average rows have that many entries."""
    return max(1, round(entries * int(matrix.shape[0]) / int(matrix.nnz)))


def is_too_wide_to_repeat(matrix: Matrix) -> bool:
    return rows_for(4 * ENTRIES, matrix) < MIN_ROWS


def repeated(matrix: Matrix, share: float = 1) -> Matrix:
    """The rows over and over, or the first of them, to make about that share of ENTRIES entries."""
    rows = min(max(rows_for(int(share * ENTRIES), matrix), MIN_ROWS), MAX_ROWS)
    return matrix[np.arange(rows, dtype=np.int32) % matrix.shape[0]]


def load_source(source: Path) -> tuple[Matrix, Matrix]:
    """The matrix at its own size, and the workload, from what Workspace.source() gave."""
    if source.suffix == ".npz":
        matrix = scipy.sparse.load_npz(source)
        return matrix, repeated(matrix)
    matrix = read_matrix(source.parent, source.name)
    return matrix, matrix


def shuffled_batches(samples: int, batch_size: int) -> list[Rows]:
    """The full batches of one shuffled epoch."""
    order = np.random.default_rng(2).permutation(samples)
    return list(order[: samples - samples % batch_size].reshape(-1, batch_size))


def same_csr(actual: Any, expected: Matrix) -> bool:
    """`actual` is a SciPy matrix or an spmap.SparseBatch."""
    values = actual.data if hasattr(actual, "data") else actual.values
    return (
        np.array_equal(actual.indptr, expected.indptr)
        and np.array_equal(actual.indices, expected.indices)
        and (np.array_equal(values, expected.data) or np.array_equal(values, expected.data, True))
    )


@dataclass
class Workspace:
    """What every row gets: the cached workloads, and a folder that is removed afterwards."""

    data: Path
    scratch: Path
    workloads: tuple[str, ...] = NAMES
    #: A user's matrices at their own size. If there are any, `workloads` names some of them.
    real: dict[str, Matrix] = field(default_factory=dict)
    layouts: tuple[str, ...] = LAYOUTS
    #: Whether the user chose `workloads`. If not, the slowest rows take only some of them.
    are_workloads_named: bool = False
    #: Keeps the values that docs/benchmarks.md shows.
    results: Recorder = field(default_factory=Recorder)
    #: For the row `large`.
    large_program: Path | None = None
    large_bytes: float | None = None
    _matrices: dict[str, Matrix] = field(default_factory=dict)

    def selected(self, *names: str) -> list[str]:
        return [name for name in names or self.workloads if name in self.workloads]

    def first_cells(self) -> str:
        """The first workload that is named as cells, or else the first."""
        return min(self.workloads, key=lambda name: not name.startswith("cells"))

    def matrix(self, workload: str) -> Matrix:
        if workload not in self._matrices:
            self._matrices[workload] = (
                repeated(self.real[workload]) if self.real else read_matrix(self.data, workload)
            )
        return self._matrices[workload]

    def source(self, workload: str) -> Path:
        """Where another process finds the workload, with load_source()."""
        if not self.real:
            return self.data / workload
        return self.file(
            f"{workload}.source.npz",
            lambda path: scipy.sparse.save_npz(path, self.real[workload], compressed=False),
        )

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """A scratch file, written on first use."""
        path = self.scratch / name
        if not path.exists():
            write(path)
        return path

    def cached_file(self, name: str, write: Callable[[Path], object]) -> Path:
        """As file(), but kept for later runs. It must not depend on the build of spmap."""
        path = self.data / name
        if not path.exists():
            self.file(name, write).rename(path)
        return path

    def spmap_file(self, workload: str, encoding: Any = "plain") -> Path:
        import spmap  # The peers' processes use this module too, and may lack spmap.

        shape = None if self.real else shape_of(self.data, workload)
        return self.file(
            f"{workload}.{encoding}.spmap",
            lambda path: spmap.save(path, self.matrix(workload), shape=shape, encoding=encoding),
        )
