"""The matrices of an AnnData object as fields: in memory, backed by a file, or in Dask."""

import copy
import itertools
import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from ._hinted_columns import CannotKeep, numbers, storable_dtype
from ._sample_fields import (
    ENTRY_BYTES,
    Entries,
    SampleField,
    Sorting,
    Strips,
    dense_reach,
    entries_in,
    lines_within,
    without_zeros,
)
from ._schema import FieldSchema
from ._sparse_inputs import to_csr
from ._types import Array

#: The rows or columns that a view has chosen, or None for all.
Choice: TypeAlias = Array | None


def matrix_field(
    matrix: Any,
    sorting: Sorting,
    rows: Choice = None,
    columns: Choice = None,
    *,
    stays_dense: bool = False,
) -> SampleField:
    """A sparse field; with `stays_dense`, a dense one for a dense array of any rank."""
    library = type(matrix).__module__.partition(".")[0]
    if isinstance(matrix, np.ma.MaskedArray):
        raise CannotKeep("masked arrays")
    if library == "awkward" or "Awkward" in type(matrix).__name__:
        raise CannotKeep("awkward arrays")
    if not isinstance(getattr(matrix, "dtype", None), np.dtype) or library in ("cupy", "cupyx"):
        raise CannotKeep(f"values of {type(matrix).__name__}")
    dtype = storable_dtype(matrix.dtype)
    if hasattr(matrix, "__dask_graph__"):
        matrix = matrix if rows is None else matrix[rows]
        return _from_dask(matrix if columns is None else matrix[:, columns], sorting, stays_dense)
    layout = getattr(matrix, "format", "dense")
    if _is_scipy(matrix):
        matrix = _checked(matrix, sorting.memory_bytes)
    chosen = _Chosen(matrix, rows, columns)
    if layout == "dense":
        field = _from_dense(chosen, dtype, sorting, stays_dense)
    elif chosen.matrix.format == "csc":
        field = sorting.rows(chosen.entries_by_column(sorting.batch_bytes), chosen.shape, dtype)
    else:
        pointers = chosen.pointers(0)
        field = SampleField(
            FieldSchema("sparse", chosen.shape[1:], dtype),
            lambda first, end: chosen.lines(0, first, end),
            reach=lambda first, end, size: first + lines_within(pointers[first : end + 1], size),
        )
    return _with_layout(field, layout)


def _is_scipy(matrix: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(matrix))


def _checked(matrix: Any, size_bytes: int) -> Any:
    """Safe to slice. It is csr, but for a csc matrix whose copy would exceed `size_bytes`."""
    if matrix.format != "csc" or matrix.data.nbytes + matrix.indices.nbytes <= size_bytes:
        return to_csr(matrix, checked=True)
    matrix = copy.copy(matrix)  # The check may replace its arrays.
    matrix.check_format(full_check=True)
    return matrix


def _with_layout(field: SampleField, layout: str) -> SampleField:
    if field.schema.kind == "sparse" and layout in ("dense", "csc"):
        field.hints["layout"] = layout
    return field


class _Chosen:
    """Some rows and columns of a matrix. A line is a row on axis 0, and a column on axis 1."""

    def __init__(self, matrix: Any, rows: Choice, columns: Choice) -> None:
        self.matrix = matrix
        self.choices = (rows, columns)
        sizes = zip(matrix.shape, self.choices, strict=False)
        self.shape: Any = (
            *(size if choice is None else len(choice) for size, choice in sizes),
            *matrix.shape[2:],
        )

    def pointers(self, axis: int) -> Array:
        """Of the chosen lines of a compressed matrix, as they are read: at their full length."""
        is_in_memory = _is_scipy(self.matrix)
        stored = np.asarray(self.matrix.indptr if is_in_memory else self.matrix.group["indptr"])
        choice = self.choices[axis]
        if choice is None:
            return stored
        return np.concatenate([[0], np.cumsum(np.diff(stored)[choice], dtype=np.int64)])

    def lines(self, axis: int, first: int, end: int) -> Any:
        choice, across = self.choices[axis], self.choices[1 - axis]
        if choice is None or first == end:
            block = _take(self.matrix, axis, slice(first, end))
        else:  # HDF5 takes only rising numbers.
            wanted, order = np.unique(choice[first:end], return_inverse=True)
            block = _take(_take(self.matrix, axis, wanted), axis, order)
        return block if across is None else _take(block, 1 - axis, across)

    def entries_by_column(self, size_bytes: int) -> Iterator[Entries]:
        pointers, first = self.pointers(1), 0
        while first < self.shape[1]:
            end = first + lines_within(pointers[first:], size_bytes)
            yield from _entries(self.lines(1, first, end), 0, first, size_bytes)
            first = end


def _take(matrix: Any, axis: int, lines: slice | Array) -> Any:
    return matrix[:, lines] if axis else matrix[lines]


def _entries(block: Any, top: int, left: int, size_bytes: int) -> Iterator[Entries]:
    if not hasattr(block, "nnz"):
        yield from entries_in(np.asarray(block), top, left, size_bytes // ENTRY_BYTES)
        return
    entries = block.asformat("coo")
    yield np.column_stack(entries.coords) + np.array([top, left]), entries.data


def _from_dense(
    chosen: _Chosen, dtype: np.dtype[Any], sorting: Sorting, stays_dense: bool
) -> SampleField:
    field = numbers(
        lambda first, end: np.asarray(chosen.lines(0, first, end)), dtype, chosen.shape[1:]
    )
    field.reach = dense_reach(chosen.matrix.shape[1:], dtype)
    height = (getattr(chosen.matrix, "chunks", None) or (1,))[0]
    fits = field.reach(0, height, sorting.memory_bytes) == height
    if chosen.choices[0] is None and fits and field.reach(0, height, sorting.batch_bytes) < height:
        # A batch would otherwise decompress chunks that the next one needs again.
        strips = Strips(
            field.read, [*range(0, chosen.shape[0], height), chosen.shape[0]], field.reach
        )
        field.read, field.reach = strips.read, strips.reach
    return field if stays_dense else without_zeros(field)


def _from_dask(array: Any, sorting: Sorting, stays_dense: bool) -> SampleField:
    dtype = storable_dtype(array.dtype)
    layout = getattr(array._meta, "format", "dense")
    bounds = [[0, *itertools.accumulate(sizes)] for sizes in array.chunks]
    if not (stays_dense and layout == "dense") and array.numblocks[1] > 1:
        entries = (
            part
            for i, j in np.ndindex(array.numblocks)
            for part in _entries(
                array.blocks[i, j].compute(), bounds[0][i], bounds[1][j], sorting.batch_bytes
            )
        )
        return _with_layout(sorting.rows(entries, array.shape, dtype), layout)

    def compute(first: int, end: int) -> Any:
        block = (
            array[first:end].compute() if first < end else np.empty((0, *array.shape[1:]), dtype)
        )
        return to_csr(block, checked=True) if _is_scipy(block) else block

    reach = dense_reach(array.shape[1:], dtype) if layout == "dense" else None
    strips = Strips(compute, bounds[0], reach)
    field = numbers(strips.read, dtype, array.shape[1:])
    field.reach = strips.reach
    return (
        field if stays_dense and layout == "dense" else _with_layout(without_zeros(field), layout)
    )
