"""Turns the Arrow columns of some rows into the tensor and the labels."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from .. import _core
from .._arrow.types import Arrow, dtype_of, is_list, is_number, is_text, plain_array, plain_type
from .._errors import FormatError, make_error
from .._schema import FieldSchema
from .._types import Array
from .job import Job, LabelCodes

#: A column's name, and then those of the parts of its structs.
ColumnPath: TypeAlias = tuple[str, ...]

_SPARK_DENSE = 1


@dataclass
class Rows:
    """A record batch, which begins at row `first` of the file `file`."""

    job: Job
    file: str
    first: int
    batch: Arrow

    def fault(self, row: int, path: ColumnPath, cause: str) -> FormatError:
        cause = f"{'.'.join(path)!r} {cause}"
        return make_error(FormatError, cause, file=self.file, part=f"row {self.first + row}")

    def fault_at_item(
        self, item: int, offsets: Array | None, path: ColumnPath, cause: str
    ) -> FormatError:
        """`offsets` says where the items of each row start, unless each has one."""
        row = item if offsets is None else int(np.searchsorted(offsets, item, "right")) - 1
        return self.fault(row, path, cause)

    def column(self, path: ColumnPath) -> Arrow:
        return plain_array(self.encoded_column(path))

    def encoded_column(self, path: ColumnPath) -> Arrow:
        column = self.batch.column(path[0])
        for part in path[1:]:
            # flatten(), unlike field(), makes the parts of a null null.
            column = plain_array(column)
            column = column.flatten()[column.type.get_field_index(part)]
        return column

    def categories(self, path: ColumnPath) -> list[str]:
        """Those of a categorical column, in the order of its codes."""
        column = self.batch.column(path[0])
        is_categorical = len(path) == 1 and pa.types.is_dictionary(column.type)
        return (
            list(plain_array(column.dictionary).drop_null().to_pylist()) if is_categorical else []
        )

    def numbers(self, path: ColumnPath, column: Arrow, offsets: Array | None = None) -> Array:
        if column.null_count and pa.types.is_floating(column.type):
            self.job.sink.note_assumed("null floats are NaN")  # pandas writes NaN as null.
        elif column.null_count:
            item = int(np.argmax(column.is_null().to_numpy(zero_copy_only=False)))
            raise self.fault_at_item(item, offsets, path, "has a null where a number is needed")
        return np.asarray(column.to_numpy(zero_copy_only=False))

    def lists(self, path: ColumnPath) -> tuple[Array, Arrow]:
        offsets, items = list_parts(self.column(path))
        return offsets, plain_array(items)

    def number_lists(self, path: ColumnPath) -> tuple[Array, Array]:
        offsets, items = self.lists(path)
        return offsets, self.numbers(path, items, offsets)

    def indices(
        self, path: ColumnPath, offsets: Array, stored: Array, base: int, size: int | None
    ) -> Array:
        """The indices as int64 from 0, once they are known to be in range."""
        indices = stored.astype(np.int64)
        limit = np.iinfo(np.int64).max if size is None else size
        wrong = (indices < base) | (indices - base >= limit)
        if wrong.any():
            item = int(np.argmax(wrong))
            more = "" if size is None else f", and the size is {size}"
            cause = f"has the index {stored[item]}; indices start at {base}{more}"
            raise self.fault_at_item(item, offsets, path, cause)
        return indices - base

    def require(self, wrong: Array, path: ColumnPath, cause: str) -> None:
        if wrong.any():
            raise self.fault(int(np.argmax(wrong)), path, cause)


def offsets_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def list_parts(lists: Arrow) -> tuple[Array, Arrow]:
    """The offsets and the items of an array of lists. A null is an empty list."""
    lists = plain_array(lists)
    if pa.types.is_fixed_size_list(lists.type):
        lengths = lists.is_valid().to_numpy(zero_copy_only=False) * lists.type.list_size
    else:
        lengths = lists.value_lengths().fill_null(0).to_numpy()
    return offsets_of(lengths), lists.flatten()


@dataclass
class TensorReader:
    """Reads the tensor. `width` is None until a row has told it, and stays so if none does."""

    dtype: np.dtype[Any]
    values: tuple[str, ...] = ()
    indices: tuple[str, ...] = ()
    #: The columns of a struct that hold each row's width, and Spark's mark of a dense row.
    size: tuple[str, ...] = ()
    spark_type: tuple[str, ...] = ()
    #: Or else columns of plain numbers, one for each column of the tensor.
    table: tuple[str, ...] = ()
    index_base: int = 0
    width: int | None = None
    #: Arrow's fixed_shape_tensor type, if the dense rows have one.
    tensor_type: Arrow = None

    @property
    def paths(self) -> set[ColumnPath]:
        """All that it reads."""
        paths = {self.values, self.indices, self.size, self.spark_type} - {()}
        return paths | {(name,) for name in self.table}

    @property
    def sample_shape(self) -> tuple[int | None, ...]:
        if self.tensor_type is None:
            return (self.width,)
        return tuple(self.tensor_type.shape[axis] for axis in self._axes())

    def _axes(self) -> list[int]:
        return list(self.tensor_type.permutation or range(len(self.tensor_type.shape)))

    def read(self, rows: Rows) -> Any:
        if self.table:
            return self._read_table(rows)
        return self._read_sparse(rows) if self.indices else self._read_dense(rows)

    def _read_table(self, rows: Rows) -> Array:
        return np.column_stack([self._table_column(rows, (name,)) for name in self.table])

    def _table_column(self, rows: Rows, path: ColumnPath) -> Array:
        column, advice = rows.column(path), "name it in --keep or --drop-columns"
        if column.null_count and self.dtype.kind != "f":
            is_null = column.is_null().to_numpy(zero_copy_only=False)
            rows.require(is_null, path, f"has a null where a number is needed; {advice}")
        try:
            return rows.numbers(path, column.cast(pa.from_numpy_dtype(self.dtype)))
        except pa.ArrowInvalid:
            row = int(np.argmax(np.abs(column.fill_null(0).to_numpy().astype(np.float64))))
            cause = f"has the value {column[row]}, too large for the {self.dtype} of the table"
            raise rows.fault(row, path, f"{cause}; {advice}") from None

    def _read_dense(self, rows: Rows) -> Array:
        offsets, values = rows.number_lists(self.values)
        advice = "sparse rows need --indices, and ragged ones their name in --keep"
        self._require_width(rows, self.values, np.diff(offsets), advice)
        if self.tensor_type is None:
            return values.reshape(len(offsets) - 1, self.width or 0)
        stored = values.reshape(len(offsets) - 1, *self.tensor_type.shape)
        return stored.transpose(0, *(axis + 1 for axis in self._axes()))

    def _require_width(self, rows: Rows, path: ColumnPath, sizes: Array, advice: str) -> None:
        """A negative size is that of a null."""
        if self.width is None and (sizes >= 0).any():
            self.width = int(sizes[np.argmax(sizes >= 0)])
        wrong = (sizes >= 0) & (sizes != self.width)
        cause = f"has the size {sizes[np.argmax(wrong)]}, but the first row has {self.width}"
        rows.require(wrong, path, f"{cause}; {advice}")

    def _read_sparse(self, rows: Rows) -> _core.Input:
        offsets, stored = rows.number_lists(self.indices)
        lengths, dense = np.diff(offsets), np.zeros(len(offsets) - 1, bool)
        value_offsets, values = offsets, np.ones(len(stored), self.dtype)
        if self.values:
            value_offsets, values = rows.number_lists(self.values)
        if self.spark_type:
            dense = rows.column(self.spark_type).fill_null(0).to_numpy() == _SPARK_DENSE
        counts = np.diff(value_offsets)
        mismatch = lengths != np.where(dense, 0, counts)
        rows.require(mismatch, self.indices, "does not have one index for each value")
        if self.size:
            sizes = rows.column(self.size).cast(pa.int64()).fill_null(-1).to_numpy()
            sizes = np.where(dense, counts, sizes)
            self._require_width(rows, self.size[:-1], sizes, "vectors need one size")

        indices = rows.indices(self.indices, offsets, stored, self.index_base, self.width)
        if dense.any():
            offsets, indices, values = _merge_dense_rows(dense, value_offsets, indices, values)
        width = int(indices.max(initial=-1)) + 1 if self.width is None else self.width
        return _core.Input.csr((len(offsets) - 1, width), offsets, indices, values)


def _merge_dense_rows(
    dense: Array, offsets: Array, sparse_indices: Array, values: Array
) -> tuple[Array, Array, Array]:
    """Gives indices to the values of Spark's dense vectors, and drops their zeros."""
    counts = np.diff(offsets)
    in_dense_row = np.repeat(dense, counts)
    indices = np.arange(len(values)) - np.repeat(offsets[:-1], counts)
    indices[~in_dense_row] = sparse_indices
    kept = ~in_dense_row | (values != 0)
    return offsets_of(kept)[offsets], indices[kept], values[kept]


class LabelReader:
    """Reads a column of numbers or text, or of lists of them."""

    def __init__(self, job: Job, path: ColumnPath, kind: Arrow) -> None:
        self._path = path
        self._is_ragged = is_list(kind)
        item = plain_type(kind.value_type) if self._is_ragged else kind
        if not (is_text(item) or is_number(item)):
            raise job.fault(f"{'.'.join(path)!r} has the type {kind}; labels are numbers or text")
        self._codes = LabelCodes(job) if is_text(item) else None
        dtype = np.dtype(np.int32) if self._codes else dtype_of(item)
        self.schema = (
            FieldSchema("ragged", (None,), dtype)
            if self._is_ragged
            else FieldSchema("dense", (), dtype)
        )

    def read(self, rows: Rows) -> Any:
        offsets, items = (
            rows.lists(self._path) if self._is_ragged else (None, rows.column(self._path))
        )
        if self._codes:
            labels = self._codes.encode(items.to_pylist(), rows.categories(self._path))
        else:
            labels = rows.numbers(self._path, items, offsets)
        return labels if offsets is None else _core.RaggedBatch(offsets, labels)
