"""A dense, csr or csc matrix in HDF5 or zarr, as rows or as entries."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._hinted_columns import numbers
from .._sample_fields import (
    Entries,
    SampleField,
    Sorting,
    Strips,
    entries_in,
    lines_within,
    without_zeros,
)
from .._schema import FieldSchema
from .._types import Array
from . import hdf5_arrays as arrays
from .hdf5_arrays import Node
from .job import Job, spans

SPARSE_ENCODINGS = ("csr", "csc", "csr_matrix", "csc_matrix")


class Matrix:
    """A matrix of `shape`, with samples as rows. `layout` is "dense", "csr" or "csc"."""

    def __init__(self, job: Job, node: Node, layout: str, shape: tuple[int, int]) -> None:
        self._job = job
        self._node = node
        self.layout = layout
        self.shape = shape
        if layout == "dense":
            self.dtype = arrays.number_dtype(job, node.name, node.dtype)
        else:
            self._lines = _Lines(job, node, *(shape if layout == "csr" else shape[::-1]))
            self.dtype = self._lines.dtype

    @classmethod
    def of_anndata(cls, job: Job, node: Node) -> "Matrix":
        if not arrays.is_group(node):
            sizes = arrays.checked_array(job, node, rank=2).shape
            return cls(job, node, "dense", matrix_shape(job, node.name, sizes))
        encoding = arrays.encoding_of(node)
        if encoding not in SPARSE_ENCODINGS:
            raise job.fault(f"its encoding {encoding!r} is not that of a matrix", node.name)
        return cls(job, node, encoding[:3], matrix_shape(job, node.name, claimed_shape(node)))

    def rows(self) -> SampleField | None:
        """None if it cannot be read by rows, but only as `entries`."""
        if self.layout == "csr":
            return self.columns_of_csr(None)
        if self.layout == "dense" and self.shape[1] and _strip_height(self._job, self._node):
            return without_zeros(dense_field(self._job, self._node))
        return None

    def sorted_rows(self) -> SampleField:
        """The rows in any case, if need be from a sorted copy on disk."""
        job = self._job

        def note_summed(count: int) -> None:
            job.sink.note_assumed(f"the duplicates in {self._node.name} are summed: {count}")

        options = job.options
        sorting = Sorting(
            job.sink.target, options.memory_bytes, options.duplicates, job.batch_bytes, note_summed
        )
        return self.rows() or sorting.rows(self.entries(), self.shape, self.dtype)

    def columns_of_csr(self, keep: Array | None) -> SampleField:
        """`keep` is true for the columns that are wanted."""
        lines = self._lines
        width = self.shape[1] if keep is None else int(keep.sum())
        new_columns = None if keep is None else np.cumsum(keep) - 1

        def read(first: int, end: int) -> _core.Input:
            pointers = lines.pointers(first, end)
            size_bytes = int(pointers[-1] - pointers[0]) * (self.dtype.itemsize + 8)
            self._job.require_in_memory(f"{self._node.name}: row {first}", size_bytes)
            indices, values = lines.read(int(pointers[0]), int(pointers[-1]))
            indptr = pointers - pointers[0]
            if keep is not None and new_columns is not None:
                kept = keep[indices]
                indptr = np.concatenate([[0], np.cumsum(kept)])[indptr]
                indices, values = new_columns[indices[kept]], values[kept]
            return _core.Input.csr((end - first, width), indptr, indices, values)

        return SampleField(FieldSchema("sparse", (width,), self.dtype), read, reach=lines.reach)

    def entries(self) -> Iterator[Entries]:
        return self._entries_of_csc() if self.layout == "csc" else self._entries_of_tiles()

    def _entries_of_csc(self) -> Iterator[Entries]:
        job, lines, columns, first = self._job, self._lines, self.shape[1], 0
        while first < columns:
            last = lines.reach(first, min(first + job.batch_samples, columns), job.batch_bytes)
            pointers = lines.pointers(first, last)
            start = int(pointers[0])
            for begin, end in spans(int(pointers[-1]) - start, job.batch_entries):
                indices, values = lines.read(start + begin, start + end)
                lengths = np.diff(np.clip(pointers - start, begin, end))
                column_numbers = np.repeat(first + np.arange(len(lengths)), lengths)
                yield np.column_stack([indices, column_numbers]), values
            job.sink.report(first := last, columns)

    def _entries_of_tiles(self) -> Iterator[Entries]:
        job, array, (rows, columns) = self._job, self._node, self.shape
        chunk_height, chunk_width = array.chunks or (1, 1)
        chunks_across = max(job.batch_entries // (chunk_height * chunk_width), 1)
        chunk_bytes = chunk_height * chunk_width * array.dtype.itemsize
        job.require_in_memory(f"{array.name}: one chunk", chunk_bytes)
        for top, bottom in spans(rows if columns else 0, chunk_height):
            for left, right in spans(columns, chunks_across * chunk_width):
                tile = arrays.read(job, array, (slice(top, bottom), slice(left, right)))
                yield from entries_in(tile, top, left, job.batch_entries)
            job.sink.report(bottom, rows)


def _strip_height(job: Job, array: Node) -> int:
    """Rows of whole chunks, so that none is decompressed twice; 0 if they take too much memory."""
    chunk_rows = min(array.chunks[0] if array.chunks else 1, max(array.shape[0], 1))
    chunks_bytes = max(chunk_rows * math.prod(array.shape[1:]) * array.dtype.itemsize, 1)
    if chunks_bytes > max(job.batch_bytes, job.options.memory_bytes // 8):
        return 0
    return int(chunk_rows * max(job.batch_bytes // 4 // chunks_bytes, 1))


def dense_field(job: Job, array: Node) -> SampleField:
    """Of an array of any rank. It may raise CannotKeep."""
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    job.require_in_memory(f"{array.name}: one row", row_bytes)
    field = numbers(
        lambda first, end: arrays.read(job, array, slice(first, end)), array.dtype, array.shape[1:]
    )
    if height := _strip_height(job, array):
        strips = Strips(field.read, range(0, array.shape[0] + height, height), field.reach)
        field.read, field.reach = strips.read, strips.reach
    return field


class _Lines:
    """Checks the arrays of a compressed matrix. A line is a row of csr, or a column of csc."""

    def __init__(self, job: Job, group: Node, count: int, size: int) -> None:
        self._job = job
        self._count = count
        self._size = size
        self._held: tuple[int, Array] = 0, np.empty(0, np.int64)
        self._data = arrays.open_array(job, group, "data")
        self._indices = arrays.open_array(job, group, "indices")
        self._indptr = arrays.open_array(job, group, "indptr")
        self.dtype = arrays.number_dtype(job, self._data.name, self._data.dtype)
        if len(self._indices) != len(self._data):
            cause = f"has {len(self._indices)} entries, but the data has {len(self._data)}"
            raise job.fault(cause, self._indices.name)
        if len(self._indptr) != count + 1:
            cause = f"has {len(self._indptr)} pointers, but the shape calls for {count + 1}"
            raise job.fault(cause, self._indptr.name)
        ends = [int(arrays.read_integers(job, self._indptr, i, i + 1)[0]) for i in (0, count)]
        if ends != [0, len(self._data)]:
            cause = f"runs from {ends[0]} to {ends[1]}, but there are {len(self._data)} entries"
            raise job.fault(cause, self._indptr.name)

    def reach(self, first: int, end: int, size_bytes: int) -> int:
        return first + lines_within(self.pointers(first, end), size_bytes)

    def pointers(self, first: int, end: int) -> Array:
        """Of those lines, and one more."""
        start, held = self._held
        if not start <= first <= end < start + len(held):
            last = min(max(end, first + 2 * self._job.batch_samples), self._count)
            start, held = self._held = first, self._checked_pointers(first, last)
        return held[first - start : end + 1 - start]

    def _checked_pointers(self, first: int, last: int) -> Array:
        pointers = arrays.read_integers(self._job, self._indptr, first, last + 1).astype(np.int64)
        wrong = np.flatnonzero((pointers[1:] < pointers[:-1]) | (pointers[1:] > len(self._data)))
        if wrong.size:
            low, pointer = pointers[wrong[0] : wrong[0] + 2]
            cause = f"is {pointer}, but must be from {low} to {len(self._data)}"
            raise self._job.fault(f"pointer {first + wrong[0] + 1} {cause}", self._indptr.name)
        return pointers

    def read(self, first: int, last: int) -> tuple[Array, Array]:
        indices = arrays.read_integers(self._job, self._indices, first, last)
        if indices.size and not (indices.min() >= 0 and int(indices.max()) < self._size):
            entry = np.flatnonzero((indices < 0) | (indices >= self._size))[0]
            cause = f"the index {indices[entry]} is out of range for a size of {self._size}"
            raise self._job.fault(f"entry {first + entry}: {cause}", self._indices.name)
        return indices, arrays.read(self._job, self._data, slice(first, last))


def claimed_shape(sparse: Node) -> Any:
    return sparse.attrs.get("shape", sparse.attrs.get("h5sparse_shape"))


def matrix_shape(job: Job, place: str, sizes: object) -> tuple[int, int]:
    shape = np.asarray(sizes)
    if shape.shape != (2,) or shape.dtype.kind not in "iuf" or not (shape % 1 == 0).all():
        raise job.fault(f"the shape {sizes} is not that of a matrix", place)
    if not all(0 <= int(size) < 2**63 for size in shape):
        raise job.fault(f"the shape {sizes} is out of range", place)
    return int(shape[0]), int(shape[1])
