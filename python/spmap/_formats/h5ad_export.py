"""Writes a dataset as an .h5ad file, one field and one chunk of samples at a time."""

import math
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from .. import _core
from .._anndata_layout import Axis, Element, Index, Layout, Matrix, Table, as_labels
from .._errors import make_error
from .._scalars import Scalars
from .._types import Array
from .._uns_values import UNNAMED_INDEX
from . import h5ad_elements as elements
from .h5ad_elements import Node
from .hdf5_output import Hdf5Output
from .job import spans

_INT32_MAX = 2**31 - 1
_MOST_CHUNK_BYTES = 4 << 20
# Strings take many times their bytes as Python objects, and HDF5 lays them out by the call. So
# a column is written in small chunks, which do not depend on the budget.
_COLUMN_CHUNK_BYTES = 128 << 10
_LABELS_AT_ONCE = 1 << 13


def write_h5ad(job: _core.ExportJob, target: BinaryIO) -> None:
    layout = Layout(job.data, job.tensor if job.options.matrix else None)
    for phrase in layout.left_out:
        job.note_left_out(phrase)
    output = Hdf5Output(target)
    output.run(lambda file: _Export(job, output).write(file, layout), job.report)


class _Export:
    def __init__(self, job: _core.ExportJob, output: Hdf5Output) -> None:
        self._job = job
        self._output = output
        self._note = job.note_left_out
        # The scan's threads hold several chunks, and NumPy and HDF5 copy the one that is written.
        self._chunk_bytes = max(1 << 12, min(job.options.memory_bytes // 16, _MOST_CHUNK_BYTES))

    def write(self, file: Node, layout: Layout) -> None:
        elements.mark(file, "anndata")
        samples = layout.obs.index
        self._write_axis(file, "obs", layout.obs)
        self._write_axis(file, "var", layout.var)
        if layout.x:
            self._write_matrix(file, "X", layout.x)
        self._write_group(file, "layers", layout.layers, samples)
        self._write_group(file, "obsp", layout.obsp, samples)
        elements.add_group(file, "varp", "dict")
        if layout.raw:
            raw = elements.add_group(file, "raw", "raw")
            self._write_matrix(raw, "X", layout.raw[0])
            self._write_axis(raw, "var", layout.raw[1])
        elements.write_mapping(file, "uns", layout.uns, self._note)

    def _scan(
        self, data: _core.Dataset, field: _core.Field, visit: Callable[[int, Any], None]
    ) -> None:
        """Calls `visit` with the number of each chunk's first sample, and the chunk."""

        def pass_on(first: int, batch: dict[str, Any]) -> None:
            self._output.check()
            self._output.set_progress(first, len(field))
            visit(first, batch[field.name])

        is_column = field.kind == "ragged" or len(field.shape) == 1
        size_bytes = _COLUMN_CHUNK_BYTES if is_column else self._chunk_bytes
        # More threads would only hold more chunks, while HDF5 writes one.
        threads = min(self._job.options.threads or 2, 2)
        _core.scan(data.select([field.name]), pass_on, size_bytes, threads)

    def _write_axis(self, parent: Node, key: str, axis: Axis) -> None:
        self._write_table(parent, key, axis.table, axis.index)
        self._write_group(parent, f"{key}m", axis.elements, axis.index, axis.table.data)

    def _write_group(
        self,
        parent: Node,
        key: str,
        members: Mapping[str, Element],
        index: Index,
        data: _core.Dataset | None = None,
    ) -> None:
        group = elements.add_group(parent, key, "dict")
        names = elements.member_keys(members, key, self._note)
        for name, member in zip(names, members.values(), strict=True):
            if isinstance(member, Table):
                self._write_table(group, name, member, index)
            elif isinstance(member, Scalars):
                self._write_column(group, name, self._job.data if data is None else data, member)
            elif member.frame_columns is None:
                self._write_matrix(group, name, member)
            else:
                self._write_frame(group, name, member, index)

    def _write_table(self, parent: Node, key: str, table: Table, index: Index) -> None:
        columns = {}
        for name, column in table.columns.items():
            if column.field.content == "bytes":
                self._note(f"the bytes {column.field.name!r}, which are no text")
            else:
                columns[name] = column
        keys = elements.member_keys(columns, key, self._note, in_table=True)
        same = columns.get(index.name or "")
        is_column = index.name in keys and same is not None and self._is_index(table, same, index)
        group = self._begin_table(parent, key, keys, index, is_column)
        for name, column in zip(keys, columns.values(), strict=True):
            if name not in group:
                self._write_column(group, name, table.data, column)

    def _is_index(self, table: Table, column: Scalars, index: Index) -> bool:
        """A column may have the index's name only if it is the same, since they share one array."""
        if column.field.content != "utf8" or column.nullable:
            return False
        agree = []

        def compare(first: int, samples: Any) -> None:
            agree.append(samples.tolist() == list(_labels(index, first, first + len(samples))))

        self._scan(table.data, column.field, compare)
        return all(agree)

    def _begin_table(
        self, parent: Node, key: str, keys: list[str], index: Index, is_column: bool = False
    ) -> Node:
        """Makes the table's group, and writes its index."""
        name = UNNAMED_INDEX if index.name is None else index.name
        is_free = not any(f"{other}/".startswith(f"{name}/") for other in keys)
        if not (is_column or (is_free and elements.is_key(name))):
            self._note(f"the name {name!r} of the index of {key}")
            name = UNNAMED_INDEX
        group = elements.add_table(parent, key, name, keys)
        array = elements.add_array(group, name, (index.length,), np.dtype(object))
        if isinstance(labels := index.labels, Scalars):

            def write(first: int, samples: Any) -> None:
                self._put(array, first, as_labels(labels, samples, first))

            self._scan(self._job.data, labels.field, write)
        else:
            for first, end in spans(index.length, _LABELS_AT_ONCE):
                self._put(array, first, _labels(index, first, end))
        return group

    def _write_frame(self, parent: Node, key: str, matrix: Matrix, index: Index) -> None:
        labels = matrix.frame_columns or map(str, range(matrix.shape[1]))
        keys = elements.member_keys(labels, key, self._note, in_table=True)
        group = self._begin_table(parent, key, keys, index)
        arrays = [elements.add_array(group, name, (index.length,), matrix.dtype) for name in keys]

        def write(first: int, rows: Array) -> None:
            for array, column in zip(arrays, rows.T, strict=True):
                self._put(array, first, column)

        self._scan_dense(matrix, write)

    def _write_column(self, parent: Node, key: str, data: _core.Dataset, column: Scalars) -> None:
        shape, dtype, mask = (len(column.field),), column.dtype, None
        if column.categories is not None:
            parent, key = elements.add_group(parent, key, "categorical"), "codes"
            parent.attrs["ordered"] = column.ordered
            names = self._without_times(column, column.categories)
            array = elements.add_array(parent, "categories", names.shape, names.dtype)
            self._put(array, 0, names)
            dtype = np.min_scalar_type(-len(names) - 1)
        elif column.nullable and dtype.kind == "f":
            self._note(f"the type {column.nullable} of {column.field.name!r}, whose gaps are NaN")
        elif column.nullable:
            kind = {"b": "boolean", "O": "string-array"}.get(dtype.kind, "integer")
            parent, key = elements.add_group(parent, key, f"nullable-{kind}"), "values"
            mask = elements.add_array(parent, "mask", shape, np.dtype(bool))
        array = elements.add_array(
            parent, key, shape, self._without_times(column, np.empty(0, dtype)).dtype
        )

        def write(first: int, samples: Any) -> None:
            values, missing = column.decode(samples, first)
            if mask is not None and missing is not None:
                self._put(mask, first, missing)
            elif missing is not None:
                values[missing] = np.nan
            self._put(array, first, self._without_times(column, values))

        self._scan(data, column.field, write)

    def _without_times(self, column: Scalars, values: Array) -> Array:
        if values.dtype.kind not in "mM":
            return values
        self._note(f"the type of the times {column.field.name!r}, which become text")
        text = np.datetime_as_string(values, timezone="UTC") if column.zone else values.astype(str)
        return text.astype(object)

    def _write_matrix(self, parent: Node, key: str, matrix: Matrix) -> None:
        if matrix.layout == "dense":
            array = elements.add_array(parent, key, matrix.shape, matrix.dtype)
            self._scan_dense(matrix, lambda first, rows: self._put(array, first, rows))
            return
        group = elements.add_group(parent, key, f"{matrix.layout}_matrix")
        group.attrs["shape"] = matrix.shape
        data = self._transposed(matrix) if matrix.layout == "csc" else matrix.data
        field = _core.Field(data, matrix.field.name)
        entries = field.nnz
        # As SciPy chooses, which then need not copy them.
        index_type = np.int32 if max(entries, *matrix.shape) <= _INT32_MAX else np.int64
        pointers = group.create_dataset("indptr", (len(field) + 1,), index_type)
        indices = group.create_dataset("indices", (entries,), index_type)
        values = group.create_dataset("data", (entries,), matrix.dtype)
        pointers[0] = written = 0

        def write(first: int, rows: _core.SparseBatch) -> None:
            nonlocal written
            self._put(pointers, first + 1, rows.indptr[1:].astype(np.int64) + written)
            self._put(indices, written, rows.indices)
            self._put(values, written, rows.values)
            written += rows.nnz

        self._scan(data, field, write)

    def _transposed(self, matrix: Matrix) -> _core.Dataset:
        """A temporary dataset whose samples are the matrix's columns."""
        field, (samples, columns) = matrix.field, matrix.shape
        schema = _core.FieldSchema(field.name, "sparse", matrix.dtype.name, [samples], "numbers")
        budget = self._job.options.memory_bytes // 2
        sorter = _core.EntrySorter(schema, columns, self._job.target, budget, "error")

        def add(first: int, rows: _core.SparseBatch) -> None:
            numbers = np.repeat(np.arange(first, first + len(rows)), np.diff(rows.indptr))
            sorter.add(np.column_stack([rows.indices, numbers]), rows.values.astype(matrix.dtype))

        self._scan(matrix.data, field, add)
        return sorter.finish()

    def _scan_dense(self, matrix: Matrix, visit: Callable[[int, Array], None]) -> None:
        width = math.prod(matrix.shape[1:])
        step = max(1, self._chunk_bytes // max(1, width * matrix.dtype.itemsize))

        def spread(first: int, rows: Any) -> None:
            if isinstance(rows, np.ndarray):
                visit(first, rows.reshape(len(rows), *matrix.shape[1:]))
                return
            for begin, end in spans(len(rows), step):
                pointers = rows.indptr[begin : end + 1]
                entries = slice(pointers[0], pointers[-1])
                numbers = np.repeat(np.arange(end - begin), np.diff(pointers))
                dense = np.zeros((end - begin, width), matrix.dtype)
                dense[numbers, rows.indices[entries]] = rows.values[entries]
                visit(first + begin, dense)

        self._scan(matrix.data, matrix.field, spread)

    def _put(self, array: Node, first: int, values: Array) -> None:
        self._output.check()
        if values.dtype.kind == "O" and "\0" in "".join(values):
            place = first + next(place for place, text in enumerate(values) if "\0" in text)
            cause = f"string {place} has a NUL character, which HDF5 cannot hold"
            raise make_error(ValueError, cause, file=self._job.target, part=array.name[1:])
        if values.size:
            array[first : first + len(values)] = values.astype(array.dtype, copy=False)


def _labels(index: Index, first: int, end: int) -> Array:
    if isinstance(index.labels, Scalars):
        return as_labels(index.labels, index.labels.field[first:end], first)
    names = index.labels[first:end] if index.labels else map(str, range(first, end))
    return np.fromiter(names, object, end - first)
