"""Ways to keep a sparse matrix on disk and draw batches from it, each as its users would."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from workloads import Matrix, Rows, shuffled_batches


def holds_counts(matrix: Matrix) -> bool:
    """Whether every value is an integer that fits 32 unsigned bits."""
    with np.errstate(invalid="ignore"):
        return np.array_equal(matrix.data.astype(np.uint32), matrix.data)


class Store:
    """The constructor writes the matrix into `path`, an empty folder, and opens it."""

    #: The distribution whose version is reported, and the module that must be importable.
    package = module = "numpy"
    shuffle = "full"
    counts_only = False
    #: False if it is meant to be read whole, so that only its size is compared.
    reads_rows = True
    #: True if it writes what another store does, and only reads it in another way.
    repeats_a_file = False

    def __init__(self, matrix: Matrix, path: Path) -> None:
        self.shape = matrix.shape

    def read(self, rows: Rows) -> Any:
        raise NotImplementedError

    def epoch(self, batch_size: int) -> Iterator[tuple[Rows, Any]]:
        """The batches of a shuffled epoch with their rows. Only iterating over it is timed."""
        return ((rows, self.read(rows)) for rows in shuffled_batches(self.shape[0], batch_size))

    def to_scipy(self, batch: Any) -> Matrix:
        """For checking, which is not timed."""
        return batch

    def _csr(self, values: Any, indices: Any, indptr: Any) -> Matrix:
        return scipy.sparse.csr_array((values, indices, indptr), (len(indptr) - 1, self.shape[1]))


class Spmap(Store):
    package = module = "spmap"
    encoding: Any = "plain"

    def __init__(self, matrix: Matrix, path: Path) -> None:
        import spmap

        super().__init__(matrix, path)
        spmap.save(path / "x.spmap", matrix, encoding=self.encoding)
        self._x = spmap.open(path / "x.spmap")["x"]

    def read(self, rows: Rows) -> Any:
        return self._x[rows]

    def to_scipy(self, batch: Any) -> Matrix:
        return batch.to_scipy()


class SpmapPacked(Spmap):
    encoding = "packed"


class SpmapPackedAsScipy(SpmapPacked):
    """Most of the peers make a SciPy matrix of each batch, so this one does too."""

    repeats_a_file = True

    def read(self, rows: Rows) -> Any:
        return self._x[rows].to_scipy()

    def to_scipy(self, batch: Any) -> Matrix:
        return batch


class ScipyInRam(Store):
    package = module = "scipy"
    compressed = False

    def __init__(self, matrix: Matrix, path: Path) -> None:
        super().__init__(matrix, path)
        scipy.sparse.save_npz(path / "x.npz", matrix, compressed=self.compressed)
        self._x = scipy.sparse.load_npz(path / "x.npz")

    def read(self, rows: Rows) -> Any:
        return self._x[rows]


class CompressedNpz(ScipyInRam):
    shuffle = ""
    reads_rows = False
    compressed = True


CSR_ARRAYS = ("data", "indices", "indptr")


def save_arrays(matrix: Matrix, folder: Path) -> None:
    for name in CSR_ARRAYS:
        np.save(folder / name, getattr(matrix, name))


def map_arrays(folder: Path) -> list[Any]:
    # A plain ndarray over the mapping is sliced several times faster than a memmap.
    return [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in CSR_ARRAYS]


def gather_rows(arrays: list[Any], rows: Rows) -> tuple[Any, Any, Any]:
    values, indices, indptr = arrays
    starts, ends = indptr[rows], indptr[rows + 1]
    extents = list(map(slice, starts.tolist(), ends.tolist()))
    return (
        np.concatenate([values[extent] for extent in extents]),
        np.concatenate([indices[extent] for extent in extents]),
        np.concatenate([[0], np.cumsum(ends - starts)]),
    )


class NumpyMemmap(Store):
    def __init__(self, matrix: Matrix, path: Path) -> None:
        super().__init__(matrix, path)
        save_arrays(matrix, path)
        self._arrays = map_arrays(path)

    def read(self, rows: Rows) -> Any:
        return gather_rows(self._arrays, rows)

    def to_scipy(self, batch: Any) -> Matrix:
        return self._csr(*batch)


class ArrowIpc(Store):
    package = module = "pyarrow"

    def __init__(self, matrix: Matrix, path: Path) -> None:
        import pyarrow as pa

        super().__init__(matrix, path)
        lists = [pa.ListArray.from_arrays(matrix.indptr, a) for a in (matrix.data, matrix.indices)]
        whole = pa.record_batch(lists, names=["values", "indices"])
        with pa.ipc.new_file(str(path / "x.arrow"), whole.schema) as writer:
            writer.write_batch(whole)
        self._x = pa.ipc.open_file(pa.memory_map(str(path / "x.arrow"))).get_batch(0)

    def read(self, rows: Rows) -> Any:
        return self._x.take(rows)

    def to_scipy(self, batch: Any) -> Matrix:
        arrays = batch["values"].values, batch["indices"].values, batch["indices"].offsets
        return self._csr(*(array.to_numpy() for array in arrays))


def as_anndata(matrix: Matrix) -> Any:
    import anndata

    return anndata.AnnData(X=scipy.sparse.csr_matrix(matrix))


class AnndataBacked(Store):
    package = module = "anndata"
    compression: str | None = None

    def __init__(self, matrix: Matrix, path: Path) -> None:
        import anndata

        super().__init__(matrix, path)
        as_anndata(matrix).write_h5ad(path / "x.h5ad", compression=self.compression)
        self._file = anndata.read_h5ad(path / "x.h5ad", backed="r")
        self._x = self._file.X

    def read(self, rows: Rows) -> Any:
        return self._x[rows]


class AnndataGzip(AnndataBacked):
    shuffle = ""
    reads_rows = False
    compression = "gzip"


class BpCells(Store):
    package = module = "bpcells"
    counts_only = True

    def __init__(self, matrix: Matrix, path: Path) -> None:
        from bpcells.experimental import DirMatrix

        super().__init__(matrix, path)
        counts = scipy.sparse.csr_matrix(matrix).astype(np.uint32)
        self._x = DirMatrix.from_scipy_sparse(counts, str(path / "x"))

    def read(self, rows: Rows) -> Any:
        return self._x[rows, :]


class BionemoScdl(Store):
    package, module = "bionemo-scdl", "bionemo.scdl"

    def __init__(self, matrix: Matrix, path: Path) -> None:
        from bionemo.scdl.io.single_cell_memmap_dataset import SingleCellMemMapDataset
        from bionemo.scdl.util.torch_dataloader_utils import collate_sparse_matrix_batch

        super().__init__(matrix, path)
        as_anndata(matrix).write_h5ad(path / "source.h5ad")
        SingleCellMemMapDataset(str(path / "x"), str(path / "source.h5ad"), use_X_not_raw=True)
        (path / "source.h5ad").unlink()
        self._x = SingleCellMemMapDataset(str(path / "x"))
        self._collate = collate_sparse_matrix_batch

    def read(self, rows: Rows) -> Any:
        return self._collate([self._x[row] for row in rows.tolist()])

    def to_scipy(self, batch: Any) -> Matrix:
        arrays = batch.values(), batch.col_indices(), batch.crow_indices()
        return self._csr(*(array.numpy() for array in arrays))


class Annbatch(Store):
    """With the settings of its README."""

    package = module = "annbatch"
    shuffle = "256 runs of 32 rows"

    def __init__(self, matrix: Matrix, path: Path) -> None:
        import annbatch
        import anndata
        import zarr

        super().__init__(matrix, path)
        zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
        annbatch.write_sharded(zarr.open_group(path / "x.zarr", mode="w"), as_anndata(matrix))
        self._x = anndata.io.sparse_dataset(zarr.open_group(path / "x.zarr", mode="r")["X"])

    def epoch(self, batch_size: int) -> Iterator[tuple[Rows, Any]]:
        import annbatch

        loader = annbatch.Loader(
            batch_size=batch_size,
            chunk_size=32,
            preload_nchunks=256,
            shuffle=True,
            drop_last=True,
            return_index=True,
            preload_to_gpu=False,
            to=None,
        )
        return ((batch["index"], batch["X"]) for batch in loader.add_dataset(self._x))


class Cellstream(Store):
    """The layout with a frame for each cell, and the codec that it chooses for the values."""

    package = module = "cellstream"
    threads = 1

    def __init__(self, matrix: Matrix, path: Path) -> None:
        import cellstream

        super().__init__(matrix, path)
        if not cellstream.rust_available():
            raise RuntimeError(f"cellstream lacks its native core: {cellstream.rust_status()}")
        cellstream.write_sharded(as_anndata(matrix), path / "x.csad", layout="cell")
        self._x = cellstream.open(path / "x.csad")

    def read(self, rows: Rows) -> Any:
        return self._x.gather_rows(rows, n_threads=self.threads)


class CellstreamThreaded(Cellstream):
    repeats_a_file = True
    threads = len(os.sched_getaffinity(0))


STORES: dict[str, type[Store]] = {
    "spmap": Spmap,
    "spmap, packed": SpmapPacked,
    "spmap, packed, to SciPy": SpmapPackedAsScipy,
    "SciPy, in RAM": ScipyInRam,
    "npz, compressed": CompressedNpz,
    "NumPy memmap loop": NumpyMemmap,
    "Arrow IPC take": ArrowIpc,
    "anndata, backed": AnndataBacked,
    "anndata, gzip": AnndataGzip,
    "BPCells": BpCells,
    "BioNeMo SCDL": BionemoScdl,
    "annbatch": Annbatch,
    "cellstream": Cellstream,
    "cellstream, all cores": CellstreamThreaded,
}
