"""A field as a Dask array, for `spmap.dask.load` and a lazy AnnData. Imported on first use."""

import pickle
import uuid
from typing import Any

import numpy as np

from . import _core, _scipy
from ._errors import make_error, with_parts
from ._field import Field, has_sample_axis, read_chunk
from ._loader import as_integer

try:
    import dask.array
    import dask.base
    import dask.utils

    import dask
except ImportError as error:
    raise make_error(ImportError, "lazy=True needs Dask: pip install 'spmap[dask]'") from error

CHUNK_TYPES = ("coo", "csr")


def to_dask(field: Field, chunks: int | None, chunk_type: str) -> Any:
    """`chunks` is the number of samples in a chunk. A dense field's chunks are always ndarrays."""
    if field.kind == "ragged":
        message = f"field {field.name!r} is ragged, which a Dask array cannot hold"
        raise with_parts(TypeError(message), field=field.name)
    meta = _empty_chunk(field, chunk_type)
    if chunks is None:
        chunks = samples_in_chunk(field)
    step = as_integer("chunks", chunks, 1) if has_sample_axis(field) else field.shape[0] or 1
    length, *sample_shape = field.shape
    rows = tuple(min(step, length - first) for first in range(0, length, step)) or (0,)
    return dask.array.map_blocks(
        (_CsrChunkReader if chunk_type == "csr" else _ChunkReader)(field, step),
        chunks=(rows, *((size,) for size in sample_shape)),
        dtype=meta.dtype,
        meta=meta,
        name=f"spmap-load-{dask.base.tokenize(_identity(field), step, chunk_type)}",
    )


def samples_in_chunk(field: Field) -> int:
    """How many average samples fill Dask's "array.chunk-size" in memory; at least 1."""
    size_bytes: int = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    coordinate_bytes = 8 * len(field.shape) if field.kind == "sparse" else 0
    total_bytes = 1 + field.nnz * (field.dtype.itemsize + coordinate_bytes) + 8 * len(field)
    return max(1, size_bytes * len(field) // total_bytes)


def _identity(field: Field) -> bytes:
    try:
        return pickle.dumps(field)
    except (TypeError, pickle.PicklingError, AttributeError):
        # A restored buffer has no pickle, nor has a lambda in storage_options. Threads need none.
        return uuid.uuid4().bytes


def _empty_chunk(field: Field, chunk_type: str) -> Any:
    empty = np.empty((0,) * len(field.shape), field.dtype)
    if field.kind == "dense":
        return empty
    if chunk_type == "coo":
        return _pydata().COO.from_numpy(empty)
    if len(field.shape) != 2:
        raise make_error(
            ValueError,
            f"CSR chunks need two axes, and the shape is {field.shape}; reshape the field, "
            'or use chunk_type="coo"',
            field=field.name,
        )
    return _scipy.to_csr_matrix(field[:0])


def _pydata() -> Any:
    try:
        import sparse
    except ImportError as error:
        raise make_error(
            ImportError, "sparse chunks need pydata sparse: pip install 'spmap[dask]'"
        ) from error
    return sparse


class _ChunkReader:
    def __init__(self, field: Field, step: int) -> None:
        self._field = field
        self._step = step

    def __call__(self, block_id: tuple[int, ...] = ()) -> Any:
        first = block_id[0] * self._step
        chunk = read_chunk(self._field, first, first + self._step)
        return chunk if self._field.kind == "dense" else self._from_sparse(chunk)

    def _from_sparse(self, chunk: _core.SparseBatch) -> Any:
        coordinates, values, shape = _core.to_coo(chunk)
        columns = np.ascontiguousarray(coordinates.T)
        return _pydata().COO(columns, values, shape, has_duplicates=False, sorted=True)


class _CsrChunkReader(_ChunkReader):
    def _from_sparse(self, chunk: _core.SparseBatch) -> Any:
        matrix = _scipy.to_csr_matrix(chunk)
        # scanpy drops stored zeros before it counts genes, but only from a matrix in memory.
        # In a graph of neighbours, a stored zero is an edge.
        if not self._field.name.startswith("obsp/") and not matrix.data.all():
            matrix.eliminate_zeros()
        return matrix
