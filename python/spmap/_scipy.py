"""Makes SciPy's sparse arrays from ours. Imported on first use, since SciPy is slow to import."""

import math
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, csr_matrix

from ._core import SparseBatch, as_matrix, has_sample_axis, to_coo
from ._errors import make_error
from ._types import Array, Coo

_INT32_MAX = 2**31 - 1
_ALWAYS_ALLOWED_ROWS = 1 << 24
_MOST_ROWS_PER_ENTRY = 16


def _canonical_csr_state() -> dict[str, Any]:
    template = csr_array((1, 1))
    template.has_canonical_format = True
    return dict(vars(template))


# The constructor costs ten times as much as a small gather, only to check what is already known.
_CSR_STATE = _canonical_csr_state()


def holds(dtype: np.dtype[Any]) -> bool:
    """Whether SciPy can hold these values; it has no 16-bit floats."""
    return dtype.itemsize != 2 or dtype.kind in "iu"


def _values(values: Array) -> Array:
    return values if holds(values.dtype) else values.astype(np.float32)


def can_share(indptr: Array, indices: Array, shape: tuple[int, ...]) -> bool:
    """Whether a csr_array of this shape can use these arrays as they are."""
    width = indices.itemsize
    return indptr.itemsize == width and (width == 8 or (shape[0] | shape[1]) <= _INT32_MAX)


def _is_too_tall(rows: int, entries: int) -> bool:
    """Whether a pointer for each row would dwarf the entries."""
    return rows > max(_ALWAYS_ALLOWED_ROWS, _MOST_ROWS_PER_ENTRY * entries)


def from_batch(batch: SparseBatch) -> Any:
    shape = batch.shape
    if len(shape) != 2:
        return from_coo(to_coo(batch))
    if not has_sample_axis(batch):
        if _is_too_tall(shape[0], batch.nnz):
            return from_coo(to_coo(batch))
        batch = as_matrix(batch)
    indptr, indices, values = batch.indptr, batch.indices, batch.values
    if not can_share(indptr, indices, shape):
        indptr, indices = indptr.astype(np.int64, copy=False), indices.astype(np.int64, copy=False)
    return from_canonical_csr(shape, indptr, indices, _values(values))


def from_canonical_csr(shape: tuple[int, ...], indptr: Array, indices: Array, values: Array) -> Any:
    matrix = object.__new__(csr_array)
    matrix.__dict__ = _CSR_STATE.copy()
    matrix._shape, matrix.indptr, matrix.indices, matrix.data = shape, indptr, indices, values
    return matrix


def to_csr_matrix(batch: SparseBatch) -> Any:
    """The samples, flattened, as the older class, which is the only one that scanpy 1.11 takes."""
    shape = len(batch), math.prod(batch.shape[1:])
    return csr_matrix((_values(batch.values), batch.indices, batch.indptr), shape=shape)


def from_coo(entries: Coo) -> Any:
    coordinates, values, shape = entries
    if not shape:
        raise make_error(TypeError, "SciPy has no sparse array without axes; use to_dense()")
    # SciPy's reshape computes flat positions in the coordinates' own type.
    narrow = math.prod(shape) <= _INT32_MAX
    columns = np.ascontiguousarray(coordinates.T, dtype=np.int32 if narrow else np.int64)
    array = coo_array((_values(values), tuple(columns)), shape=shape)
    array.has_canonical_format = True
    return array
