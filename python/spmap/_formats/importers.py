"""What the C++ driver calls for HDF5, zarr, Parquet and Arrow input. It loads their libraries."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path

from .. import _core
from .._errors import with_parts
from .job import Job, require_library

# How h5py and pyarrow answer a damaged file, or one that is not laid out as its format says.
_LIBRARY_ERRORS = (OSError, LookupError, ValueError, TypeError, RuntimeError, AttributeError)


def import_hdf5(path: Path, options: _core.ConvertOptions, sink: _core.ImportSink) -> None:
    job = Job(path, options, sink)
    require_library(sink.name, "reading", "h5py", "hdf5")
    with contextlib.suppress(ImportError):
        importlib.import_module("hdf5plugin")  # More compression filters, such as zstd.
    import h5py

    from . import h5ad, tenx

    with _refusing_damage(job, "HDF5"), contextlib.ExitStack() as stack:
        # HDF5 resolves links, which fails for the unnamed copy of a pipe or a compressed file.
        source = path if path.resolve().exists() else stack.enter_context(path.open("rb"))
        # Each array has a cache of this size, and --keep may read hundreds side by side.
        cache_bytes = min(job.batch_bytes, 1 << 20) if options.keep else job.batch_bytes
        file = stack.enter_context(
            h5py.File(source, "r", locking="best-effort", rdcc_nbytes=cache_bytes)
        )
        is_10x = options.format == "10x" if options.format else tenx.is_10x(file)
        if is_10x:
            tenx.import_10x(job, file)
        else:
            h5ad.import_anndata(job, file, "h5ad")


def import_zarr(path: Path, options: _core.ConvertOptions, sink: _core.ImportSink) -> None:
    job = Job(path, options, sink)
    require_library(sink.name, "reading", "zarr", "zarr")
    from . import h5ad, zarr_nodes

    with _refusing_damage(job, "zarr"), zarr_nodes.open_store(job) as root:
        h5ad.import_anndata(job, root, "zarr")


def import_parquet(path: Path, options: _core.ConvertOptions, sink: _core.ImportSink) -> None:
    job = Job(path, options, sink)
    require_library(sink.name, "reading", "pyarrow", "parquet")
    from . import parquet, parquet_files

    with _refusing_damage(job, "Parquet"):
        parquet.import_files(job, parquet_files.ParquetFile)


def import_arrow(path: Path, options: _core.ConvertOptions, sink: _core.ImportSink) -> None:
    job = Job(path, options, sink)
    require_library(sink.name, "reading", "pyarrow", "parquet")
    from . import parquet, parquet_files

    with _refusing_damage(job, "Arrow"):
        parquet.import_files(job, parquet_files.IpcFile)


@contextlib.contextmanager
def _refusing_damage(job: Job, container: str) -> Iterator[None]:
    try:
        yield
    except _LIBRARY_ERRORS as error:
        if isinstance(error, OSError) and error.errno:
            with_parts(error, file=job.sink.name)
            raise
        cause = " ".join(str(error).split())
        raise job.fault(f"cannot be read as {container}: {cause}") from error
