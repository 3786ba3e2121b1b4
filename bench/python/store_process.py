"""Runs one store in a process of its own, and so in any environment. See peers.py.

Usage: store_process.py STORE. Each line of input is a request in JSON, which gets a line back.
"""

import importlib.metadata
import itertools
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from measure import require
from stores import STORES, Store
from workloads import Matrix, Rows, load_source, same_csr

#: A round is whole multiples of this many rows, so that a store that reads that many ahead is timed
#: fairly, and it lasts at least this long.
ROUND_ROWS = 8192
ROUND_SECONDS = 0.15
#: A store that is slower than this stops short of ROUND_ROWS.
MAX_ROUND_SECONDS = 0.6


class StoreServer:
    def __init__(self, kind: type[Store]) -> None:
        self._kind = kind
        self._epochs: dict[int, Iterator[tuple[Rows, Any]]] = {}

    def version(self) -> str | None:
        """None if the store is not installed here."""
        try:
            module = importlib.import_module(self._kind.module)
        except ModuleNotFoundError:
            return None
        try:
            return importlib.metadata.version(self._kind.package)
        except importlib.metadata.PackageNotFoundError:
            return str(module.__version__)

    def write(self, source: str, folder: str) -> dict[str, Any]:
        """Stores the workload, checks some batches, and returns the fields of a peers.Stored."""
        matrix, workload = load_source(Path(source))
        self.close()
        # Some stores name every column, which would outweigh a small matrix's entries.
        first_row = matrix[:1]
        fixed_bytes = self._write(first_row, Path(folder) / "first row")
        size_bytes = self._write(matrix, Path(folder) / "matrix")
        if workload is not matrix and self._kind.reads_rows:
            self._write(workload, Path(folder) / "workload")
        entries = matrix.nnz - first_row.nnz
        return {
            "size_bytes": size_bytes,
            "bytes_per_entry": (size_bytes - fixed_bytes) / entries if entries else None,
            "is_exact": self._is_exact(workload if self._kind.reads_rows else matrix),
        }

    def _write(self, matrix: Matrix, folder: Path) -> int:
        folder.mkdir()
        self._store = self._kind(matrix, folder)
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

    def _is_exact(self, matrix: Matrix) -> bool:
        """False if the store has rounded values. Any other difference is an error."""
        is_exact = True
        for rows, batch in itertools.islice(self._store.epoch(min(512, matrix.shape[0])), 8):
            actual = scipy.sparse.csr_array(self._store.to_scipy(batch)).sorted_indices()
            expected = matrix[rows]
            if not same_csr(actual, expected):
                is_exact = False
                is_close = (
                    np.array_equal(actual.indptr, expected.indptr)
                    and np.array_equal(actual.indices, expected.indices)
                    and np.allclose(actual.data, expected.data, rtol=1e-3, equal_nan=True)
                )
                require(is_close, "the store returns the workload's rows")
        require(is_exact or self._kind.package != "spmap", "spmap returns the exact values")
        return is_exact

    def close(self) -> None:
        """Ends the unfinished epochs while the interpreter is still whole."""
        self._epochs.clear()

    def warm_up(self) -> None:
        """An epoch if the store is fast enough, so that its pages are mapped and checked."""
        deadline = time.perf_counter() + 1.5
        for _ in self._store.epoch(512):
            if time.perf_counter() > deadline:
                break

    def time_round(self, batch_size: int) -> float:
        """The seconds for one row, over the next batches of an epoch."""
        rows, seconds = 0, 0.0
        while seconds < ROUND_SECONDS:
            count, more_seconds = self._time_stretch(batch_size)
            if count == 0:
                self._epochs[batch_size] = self._store.epoch(batch_size)
            rows, seconds = rows + count, seconds + more_seconds
        return seconds / rows

    def _time_stretch(self, batch_size: int) -> tuple[int, float]:
        stretch = itertools.islice(self._epochs.get(batch_size, ()), ROUND_ROWS // batch_size)
        rows, start = 0, time.perf_counter()
        for _ in stretch:
            rows += batch_size
            if rows % 512 == 0 and time.perf_counter() - start > MAX_ROUND_SECONDS:
                break
        return rows, time.perf_counter() - start if rows else 0.0


def main() -> None:
    # Whatever the store prints must not mix with the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    server = StoreServer(STORES[sys.argv[1]])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), file=answers, flush=True)
    server.close()


if __name__ == "__main__":
    main()
