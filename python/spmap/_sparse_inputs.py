"""Tensors of SciPy and pydata sparse, as what the writer takes.

The writer checks CSR and COO. The libraries' conversions from other formats trust their arrays,
and would crash or lose entries on malformed ones, so those are checked here first.
"""

import math
from typing import Any

import numpy as np

from ._core import Input
from ._errors import make_error
from ._types import Array


def from_scipy(matrix: Any) -> Input:
    if matrix.format == "csr" and matrix.ndim == 1:
        count = _count_entries(matrix, "row", 1, matrix.shape[0])
        return Input.coo(matrix.shape, matrix.indices[:count, None], matrix.data[:count])
    if matrix.format in ("coo", "dok"):
        entries = matrix.tocoo(copy=False)
        return Input.coo(matrix.shape, np.stack(entries.coords, axis=1), entries.data)
    rows = to_csr(matrix)
    count = rows.indptr[-1] if len(rows.indptr) else 0  # The arrays may have room to spare.
    return Input.csr(rows.shape, rows.indptr, rows.indices[:count], rows.data[:count])


def from_pydata(tensor: Any) -> Input:
    if tensor.fill_value != 0:
        raise make_error(
            ValueError, f"a sparse tensor's fill value must be 0, not {tensor.fill_value}"
        )
    if hasattr(tensor, "compressed_axes") and tensor.ndim > 1:
        return _from_gcxs(tensor)
    if hasattr(tensor, "compressed_axes") and tensor.ndim == 1:
        return Input.coo(tensor.shape, tensor.indices[:, None], tensor.data)
    entries = tensor.asformat("coo")
    return Input.coo(entries.shape, entries.coords.T, entries.data)


def to_csr(matrix: Any, *, checked: bool = False) -> Any:
    """With `checked`, one that is csr already is safe to slice too."""
    if checked and matrix.format == "csr":
        _count_entries(matrix, "row", *matrix.shape)
    elif matrix.format == "csc":
        _count_entries(matrix, "column", matrix.shape[1], matrix.shape[0])
    elif matrix.format == "bsr":
        _check_blocks(matrix)
    elif matrix.format == "dia":
        matrix = _diagonals_within(matrix)
    elif matrix.format == "lil":
        _check_lists(matrix)
    try:
        return matrix.tocsr(copy=False)
    except OverflowError as error:  # The lists of lil can hold any number.
        raise make_error(ValueError, f"an index or a value is out of range: {error}") from error


def _require_integers(name: str, array: Array) -> None:
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise make_error(
            ValueError, f"{name} must be 1-D integers, not {array.dtype} of shape {array.shape}"
        )


def _count_entries(matrix: Any, line: str, lines: int, width: int, data_rank: int = 1) -> int:
    """Checks a compressed format, which has `lines` rows or columns of `width` places each."""
    indptr, indices, data = matrix.indptr, matrix.indices, matrix.data
    _require_integers("indptr", indptr)
    _require_integers("indices", indices)
    if data.ndim != data_rank:
        raise make_error(ValueError, f"data must be {data_rank}-D, not of shape {data.shape}")
    if len(indptr) != lines + 1:
        raise make_error(ValueError, f"indptr must have {lines + 1} pointers, not {len(indptr)}")
    if indptr[0] != 0:
        raise make_error(ValueError, f"indptr must start at 0, not at {indptr[0]}")
    if (decreases := indptr[1:] < indptr[:-1]).any():
        at = decreases.argmax()
        raise make_error(
            ValueError, f"{line} {at}: indptr decreases from {indptr[at]} to {indptr[at + 1]}"
        )
    count = int(indptr[-1])
    if count > min(len(indices), len(data)):
        raise make_error(
            ValueError,
            f"indptr ends at {count}, but there are {len(indices)} indices and {len(data)} values",
        )
    used = indices[:count]
    if count and (used.min() < 0 or used.max() >= width):
        entry = ((used < 0) | (used >= width)).argmax()
        at = np.searchsorted(indptr, entry, "right") - 1
        raise make_error(
            ValueError,
            f"{line} {at}: index {used[entry]} is out of range for the shape {list(matrix.shape)}",
        )
    return count


def _check_blocks(matrix: Any) -> None:
    (rows, columns), block = matrix.shape, matrix.data.shape[1:]
    if len(block) != 2 or 0 in block or rows % block[0] or columns % block[1]:
        raise make_error(
            ValueError, f"blocks of shape {list(block)} do not tile the shape {[rows, columns]}"
        )
    _count_entries(matrix, "block row", rows // block[0], columns // block[1], data_rank=3)


def _diagonals_within(matrix: Any) -> Any:
    """SciPy allows diagonals that miss the matrix, but narrows their offsets without a check."""
    data, offsets = matrix.data, matrix.offsets
    _require_integers("offsets", offsets)
    if data.ndim != 2 or len(data) != len(offsets):
        raise make_error(
            ValueError, f"{len(offsets)} offsets do not fit data of shape {data.shape}"
        )
    within = (offsets > -matrix.shape[0]) & (offsets < matrix.shape[1])
    return type(matrix)((data if within.all() else data[within], offsets[within]), matrix.shape)


def _check_lists(matrix: Any) -> None:
    indices, values = (np.fromiter(map(len, each), np.int64) for each in (matrix.rows, matrix.data))
    if not len(indices) == len(values) == matrix.shape[0]:
        raise make_error(
            ValueError,
            f"rows and data must have {matrix.shape[0]} lists, "
            f"not {len(indices)} and {len(values)}",
        )
    if (differs := indices != values).any():
        row = differs.argmax()
        raise make_error(
            ValueError, f"row {row}: there are {indices[row]} indices but {values[row]} values"
        )


def _from_gcxs(tensor: Any) -> Input:
    major = list(tensor.compressed_axes)
    minor = [axis for axis in range(tensor.ndim) if axis not in major]
    major_shape, minor_shape = ([tensor.shape[axis] for axis in axes] for axes in (major, minor))
    lines = math.prod(major_shape)
    count = _count_entries(tensor, "compressed row", lines, math.prod(minor_shape))
    coordinates = np.empty((count, tensor.ndim), np.int64)
    if count:
        line_of_entry = np.repeat(np.arange(lines), np.diff(tensor.indptr).astype(np.int64))
        coordinates.T[major] = np.unravel_index(line_of_entry, major_shape)
        coordinates.T[minor] = np.unravel_index(
            tensor.indices[:count].astype(np.int64), minor_shape
        )
    return Input.coo(tensor.shape, coordinates, tensor.data[:count])
