"""What the C++ driver calls for h5ad, Parquet and Arrow targets."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from .. import _core
from .._errors import with_parts
from .job import require_library


def require_h5py(target: str) -> None:
    require_library(target, "writing", "h5py", "hdf5")


def export_h5ad(job: _core.ExportJob) -> None:
    from .h5ad_export import write_h5ad

    with _pending_file(job) as file:
        write_h5ad(job, file)


def require_pyarrow(target: str) -> None:
    require_library(target, "writing", "pyarrow", "parquet")


def export_parquet(job: _core.ExportJob) -> None:
    from .arrow_export import write_parquet

    with _pending_file(job) as file:
        write_parquet(job, file)


def export_arrow(job: _core.ExportJob) -> None:
    from .arrow_export import write_ipc

    with _pending_file(job) as file:
        write_ipc(job, file)


@contextlib.contextmanager
def _pending_file(job: _core.ExportJob) -> Iterator[BinaryIO]:
    """The empty file that the driver publishes afterwards. It has no name that a library opens."""
    try:
        with open(job.descriptor, "r+b", closefd=False) as file:
            yield file
    except OSError as error:
        if error.errno and error.filename is None:
            with_parts(error, file=job.target)
        raise
