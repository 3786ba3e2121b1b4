"""The row `loading`: a whole checked matrix, and the first batch, from files in the page cache."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import scipy.sparse
from measure import Score, medians, require, seconds_of, time_text
from stores import as_anndata, gather_rows, map_arrays, save_arrays
from workloads import Matrix, Rows, Workspace, same_csr, shuffled_batches

import spmap

BATCH_SIZE = 512
#: What is shown, and the two contenders.
WHOLE_LINES = (
    ("Plain `load(verify=True)`, against uncompressed `load_npz`", "plain", "npz"),
    ('The same as a copy in memory, with `io="pread"`', "plain copy", "npz"),
    ("Packed `load`, against compressed `load_npz`", "packed", "compressed npz"),
)
FIRST_BATCH_PEERS = ("npz", "compressed npz", "h5ad", "memmap")


def npz_file(space: Workspace, workload: str, compressed: bool) -> Path:
    name = f"{workload}.{'compressed' if compressed else 'uncompressed'}.npz"
    matrix = space.matrix(workload)
    return space.file(name, lambda path: scipy.sparse.save_npz(path, matrix, compressed))


def time_loads(loads: Mapping[str, Callable[[], Matrix]], expected: Matrix) -> dict[str, float]:
    for name, load in loads.items():
        require(same_csr(load().sorted_indices(), expected), f"{name} gives the workload's rows")
    os.sync()  # Writing back must not compete with the rounds.
    return medians({name: partial(seconds_of, load) for name, load in loads.items()})


def whole_scores(space: Workspace, workload: str) -> Iterator[Score]:
    plain, matrix = space.spmap_file(workload), space.matrix(workload)
    loads = {
        "plain": partial(spmap.load, plain, verify=True),
        "plain copy": partial(spmap.load, plain, io="pread", verify=True),
        "npz": partial(scipy.sparse.load_npz, npz_file(space, workload, False)),
        "packed": partial(spmap.load, space.spmap_file(workload, "packed"), verify=True),
        "compressed npz": partial(scipy.sparse.load_npz, npz_file(space, workload, True)),
    }
    seconds = time_loads(loads, matrix)
    space.results.add("loads", workload, entries=matrix.nnz, shape=matrix.shape, **seconds)
    for what, ours, theirs in WHOLE_LINES:
        own, peer = seconds[ours], seconds[theirs]
        yield Score("loading", what, workload, time_text(own), time_text(peer), peer / own)


def spmap_batch(path: Path, rows: Rows) -> Matrix:
    return spmap.open(path)["x"][rows].to_scipy()


def npz_batch(path: Path, rows: Rows) -> Matrix:
    return scipy.sparse.load_npz(path)[rows]


def h5ad_batch(path: Path, rows: Rows) -> Matrix:
    """What a backed AnnData does, but without first reading the names of cells and genes."""
    import anndata
    import h5py

    with h5py.File(path) as file:
        return anndata.io.sparse_dataset(file["X"])[rows]


def memmap_batch(folder: Path, columns: int, rows: Rows) -> Matrix:
    values, indices, indptr = gather_rows(map_arrays(folder), rows)
    # With pointers of a wider type, SciPy would copy the indices.
    arrays = values, indices, indptr.astype(indices.dtype)
    return scipy.sparse.csr_array(arrays, (len(rows), columns))


def first_batch_scores(space: Workspace, workload: str) -> Iterator[Score]:
    matrix, folder = space.matrix(workload), space.scratch / "lazy"
    folder.mkdir()
    save_arrays(matrix, folder)
    as_anndata(matrix).write_h5ad(folder / "x.h5ad")
    rows = shuffled_batches(matrix.shape[0], BATCH_SIZE)[0]
    loads = {
        "plain": partial(spmap_batch, space.spmap_file(workload), rows),
        "packed": partial(spmap_batch, space.spmap_file(workload, "packed"), rows),
        "npz": partial(npz_batch, npz_file(space, workload, False), rows),
        "compressed npz": partial(npz_batch, npz_file(space, workload, True), rows),
        "h5ad": partial(h5ad_batch, folder / "x.h5ad", rows),
        "memmap": partial(memmap_batch, folder, matrix.shape[1], rows),
    }
    seconds = time_loads(loads, matrix[rows])
    shutil.rmtree(folder)
    space.results.add("first batch", workload, **seconds)
    for ours in ("plain", "packed"):
        for theirs in FIRST_BATCH_PEERS:
            own, peer = seconds[ours], seconds[theirs]
            what = f"Open and first batch, {ours}, against {theirs}"
            yield Score("loading", what, workload, time_text(own), time_text(peer), peer / own)


def row_loading(space: Workspace) -> Iterator[Score]:
    # Compressing takes longer than all the rounds, and is not timed.
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(npz_file, space, compressed=True), space.selected()))
    for workload in space.selected():
        yield from whole_scores(space, workload)
    yield from first_batch_scores(space, space.first_cells())
