"""Streams a dense, csr or csc matrix in HDF5 to the sink."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _core
from .._schema import FieldSchema
from .._types import Array
from . import hdf5_arrays as arrays
from .hdf5_arrays import Node
from .hdf5_columns import SampleField
from .job import TENSOR, Job, spans


@dataclass
class MatrixImport:
    """A matrix of `shape`, with samples as rows, and what goes with it."""

    job: Job
    format: str
    shape: tuple[int, int]
    fields: dict[str, SampleField] = field(default_factory=dict)
    column_names: list[str] = field(default_factory=list)
    #: For each column, the item that `align_on` names.
    column_keys: list[str] | Array | None = None

    def import_dense(self, array: Node) -> None:
        rows, columns = self.shape
        dtype = arrays.number_dtype(self.job, array.name, array.dtype)
        # Whole chunks at a time, so that none is decompressed twice.
        chunk_rows = min(array.chunks[0] if array.chunks else 1, max(rows, 1))
        strip_bytes = chunk_rows * columns * dtype.itemsize
        if not 0 < strip_bytes <= self.job.batch_bytes:
            self._begin(dtype, columns, unordered=True)
            self._add_tiles(array)
            return self._add_fields()
        self._begin(dtype, columns)
        strips = min(self.job.batch_bytes // strip_bytes, self.job.batch_samples // chunk_rows)
        for first, last in spans(rows, max(strips, 1) * chunk_rows):
            self._extend(first, last, arrays.read(self.job, array, slice(first, last)))

    def import_csr(self, group: Node, keep: Array | None = None) -> None:
        """`keep` is true for the columns that are wanted."""
        lines = _Lines(self.job, group, *self.shape)
        width = self.shape[1] if keep is None else int(keep.sum())
        new_columns = None if keep is None else np.cumsum(keep) - 1
        self._begin(lines.dtype, width)
        for first, pointers in lines.runs():
            count = int(pointers[-1] - pointers[0])
            entry_bytes = lines.dtype.itemsize + 8
            self.job.require_in_memory(f"{group.name}: row {first}", count * entry_bytes)
            indices, values = lines.read(int(pointers[0]), int(pointers[-1]))
            indptr = pointers - pointers[0]
            if keep is not None and new_columns is not None:
                kept = keep[indices]
                indptr = np.concatenate([[0], np.cumsum(kept)])[indptr]
                indices, values = new_columns[indices[kept]], values[kept]
            rows = len(indptr) - 1
            self._extend(
                first, first + rows, _core.Input.csr((rows, width), indptr, indices, values)
            )

    def import_csc(self, group: Node) -> None:
        rows, columns = self.shape
        lines = _Lines(self.job, group, columns, rows)
        self._begin(lines.dtype, columns, unordered=True)
        for first, pointers in lines.runs():
            start = int(pointers[0])
            for begin, end in spans(int(pointers[-1]) - start, self.job.batch_entries):
                indices, values = lines.read(start + begin, start + end)
                lengths = np.diff(np.clip(pointers - start, begin, end))
                column_numbers = np.repeat(first + np.arange(len(lengths)), lengths)
                self.job.sink.add_entries(np.column_stack([indices, column_numbers]), values)
            self.job.sink.report(first + len(pointers) - 1, columns)
        self._add_fields()

    def _begin(self, dtype: np.dtype[Any], width: int, *, unordered: bool = False) -> None:
        schema = {TENSOR: FieldSchema("sparse", (width,), dtype)}
        schema |= {name: source.schema for name, source in self.fields.items()}
        self.job.begin(self.format, schema, self.shape[0], unordered=unordered)
        if self.column_names:
            self.job.sink.set_column_names(self.column_names)
        if self.column_keys is not None and self.job.options.align_on:
            self.job.sink.set_column_data(self.job.options.align_on, self.column_keys)
        for name, source in self.fields.items():
            if source.category_names:
                self.job.sink.set_category_names(name, source.category_names)

    def _extend(self, first: int, last: int, tensor: object = None) -> None:
        batch = {} if tensor is None else {TENSOR: tensor}
        batch |= {name: source.read(first, last) for name, source in self.fields.items()}
        self.job.sink.extend(batch)
        self.job.sink.report(last, self.shape[0])

    def _add_fields(self) -> None:
        for first, last in spans(self.shape[0] if self.fields else 0, self.job.batch_samples):
            self._extend(first, last)

    def _add_tiles(self, array: Node) -> None:
        rows, columns = self.shape
        chunk_height, chunk_width = array.chunks or (1, 1)
        chunks_across = max(self.job.batch_entries // (chunk_height * chunk_width), 1)
        chunk_bytes = chunk_height * chunk_width * array.dtype.itemsize
        self.job.require_in_memory(f"{array.name}: one chunk", chunk_bytes)
        for top, bottom in spans(rows if columns else 0, chunk_height):
            for left, right in spans(columns, chunks_across * chunk_width):
                tile = arrays.read(self.job, array, (slice(top, bottom), slice(left, right)))
                for first, last in spans(tile.size, self.job.batch_entries):
                    places = first + np.flatnonzero(tile.ravel()[first:last])
                    down, across = np.divmod(places, right - left)
                    coordinates = np.column_stack([top + down, left + across])
                    self.job.sink.add_entries(coordinates, tile.ravel()[places])
            self.job.sink.report(bottom, rows)


class _Lines:
    """Checks the arrays of a compressed matrix. A line is a row of csr, or a column of csc."""

    def __init__(self, job: Job, group: Node, count: int, size: int) -> None:
        self._job = job
        self._count = count
        self._size = size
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

    def runs(self) -> Iterator[tuple[int, Array]]:
        """The first line and the pointers of runs that fit a batch, or are one line."""
        for first, last in spans(self._count, self._job.batch_samples):
            pointers = arrays.read_integers(self._job, self._indptr, first, last + 1)
            pointers = pointers.astype(np.int64)
            wrong = np.flatnonzero(
                (pointers[1:] < pointers[:-1]) | (pointers[1:] > len(self._data))
            )
            if wrong.size:
                low, pointer = pointers[wrong[0] : wrong[0] + 2]
                cause = f"is {pointer}, but must be from {low} to {len(self._data)}"
                raise self._job.fault(f"pointer {first + wrong[0] + 1} {cause}", self._indptr.name)
            start = 0
            while start < last - first:
                bound = pointers[start] + self._job.batch_entries
                stop = max(int(np.searchsorted(pointers, bound, "right")) - 1, start + 1)
                yield first + start, pointers[start : stop + 1]
                start = stop

    def read(self, first: int, last: int) -> tuple[Array, Array]:
        indices = arrays.read_integers(self._job, self._indices, first, last)
        if indices.size and not (indices.min() >= 0 and int(indices.max()) < self._size):
            entry = np.flatnonzero((indices < 0) | (indices >= self._size))[0]
            cause = f"the index {indices[entry]} is out of range for a size of {self._size}"
            raise self._job.fault(f"entry {first + entry}: {cause}", self._indices.name)
        return indices, arrays.read(self._job, self._data, slice(first, last))


def matrix_shape(job: Job, place: str, sizes: object) -> tuple[int, int]:
    shape = np.asarray(sizes)
    if shape.shape != (2,) or shape.dtype.kind not in "iuf" or not (shape % 1 == 0).all():
        raise job.fault(f"the shape {sizes} is not that of a matrix", place)
    if not all(0 <= int(size) < 2**63 for size in shape):
        raise job.fault(f"the shape {sizes} is out of range", place)
    return int(shape[0]), int(shape[1])
