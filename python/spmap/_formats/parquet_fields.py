"""Reads a column of a table as a field, by a description of that field."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _core
from .._arrow.columns import Form, dictionary_of
from .._arrow.types import SPARSE_PARTS, Arrow, dtype_of, is_complex, is_text, plain_array
from .._scalars import parsed_categories
from .._schema import FieldSchema
from .._types import Array
from .job import Job
from .parquet_columns import ColumnPath, Rows, TensorReader, list_parts, offsets_of

MAX_SAMPLE_AXES = 7
_NO_TIME = np.iinfo(np.int64).min


@dataclass
class Description:
    """A field, and how a column holds it. It comes from the metadata, or from a survey."""

    schema: FieldSchema
    #: Those of the schema, parsed.
    hints: dict[str, Any] = field(default_factory=dict)
    form: Form = "values"
    category_names: list[str] = field(default_factory=list)
    column_names: list[str] = field(default_factory=list)
    column_data: _core.Dataset | None = None
    #: For Spark's vectors and Arrow's tensors, which have rules of their own.
    tensor: TensorReader | None = None

    @property
    def list_sizes(self) -> tuple[int | None, ...]:
        """Those of the lists around the items of a dense or ragged field, from the outside in."""
        is_flat = self.schema.content != "numbers" or self.form == "optional"
        return () if is_flat else self.schema.sample_shape


class FieldReader:
    """Checks each batch against the description, which may be wrong."""

    def __init__(self, job: Job, name: str, path: ColumnPath, description: Description) -> None:
        self._job, self._name, self.path, self._description = job, name, path, description
        self.schema = description.schema
        self._codes = _CategoryCodes(job, name, description)

    def annotate(self) -> None:
        """Call it once the import has begun."""
        sink, description = self._job.sink, self._description
        if description.column_names:
            sink.set_column_names(description.column_names, self._name)
        if description.column_data is not None:
            sink.set_column_data(self._name, description.column_data)
        if description.category_names:
            sink.set_category_names(self._name, description.category_names)

    def read(self, rows: Rows) -> Any:
        if self._description.tensor is not None:
            self._note_nulls(rows.column(self.path))
            return self._description.tensor.read(rows)
        if self.schema.kind == "sparse":
            return self._read_sparse(rows)
        if self.schema.content != "numbers":
            return self._read_strings(rows)
        if self._description.form == "optional":
            column = rows.column(self.path)
            offsets = offsets_of(column.is_valid().to_numpy(zero_copy_only=False))
            return _core.RaggedBatch(offsets, self._values(rows, column.drop_null(), offsets))
        return self._read_lists(rows)

    def _note_nulls(self, column: Arrow) -> None:
        if column.null_count:
            name = ".".join(self.path)
            self._job.sink.note_left_out(f"the difference between null and empty in {name!r}")

    def _read_strings(self, rows: Rows) -> _core.RaggedBatch:
        column = rows.column(self.path)
        if "nullable" not in self._description.hints:
            self._note_nulls(column)
        if self.schema.content == "utf8":
            column = column.cast(pa.large_string())  # Long decimals are kept as text.
        column = column.cast(pa.large_binary()).fill_null(b"")
        _, bounds, content = column.buffers()
        offsets = np.frombuffer(bounds, np.int64, len(column) + 1, 8 * column.offset)
        values = np.frombuffer(content or b"", np.uint8)[offsets[0] : offsets[-1]]
        return _core.RaggedBatch(offsets - offsets[0], values, self.schema.content)

    def _read_lists(self, rows: Rows) -> Any:
        items, sizes = rows.encoded_column(self.path), self._description.list_sizes
        # Where the items of each row start, at the present depth.
        starts = offsets = np.arange(len(items) + 1)
        for size in sizes:
            if size is None:
                self._note_nulls(items)
            bounds, items = list_parts(items)
            if size is None:
                offsets = bounds
            elif (wrong := np.diff(bounds) != size).any():
                place = int(np.argmax(wrong))
                cause = f"has a list of {np.diff(bounds)[place]} items where {size} are needed"
                raise rows.fault_at_item(place, starts, self.path, cause)
            starts = bounds[starts]
        values = self._values(rows, items, starts)
        if self.schema.kind == "dense":
            return values.reshape(len(rows.batch), *self.schema.sample_shape)
        return _core.RaggedBatch(offsets, values.reshape(int(offsets[-1]), *sizes[1:]))

    def _read_sparse(self, rows: Rows) -> _core.Input:
        index_path, value_path = ((*self.path, part) for part in SPARSE_PARTS)
        self._note_nulls(rows.column(self.path))
        offsets, stored = rows.number_lists(index_path)
        value_offsets, items = rows.lists(value_path)
        mismatch = np.diff(offsets) != np.diff(value_offsets)
        rows.require(mismatch, index_path, "does not have one index for each value")
        sizes = [size for size in self.schema.sample_shape if size is not None]
        is_known = len(sizes) == len(self.schema.sample_shape)
        indices = rows.indices(
            index_path, offsets, stored, 0, math.prod(sizes) if is_known else None
        )
        shape = (len(rows.batch), *(sizes if is_known else [int(indices.max(initial=-1)) + 1]))
        return _core.Input.csr(shape, offsets, indices, self._values(rows, items, offsets))

    def _values(self, rows: Rows, items: Arrow, starts: Array) -> Array:
        if self._description.form == "categories":
            return self._codes.encode(items)
        items = plain_array(items)
        if pa.types.is_temporal(items.type):
            return _time_counts(items, self._description.hints["time"])
        if pa.types.is_decimal(items.type):
            items = items.cast(pa.string()).cast(pa.float64())  # The direct cast rounds twice.
        if is_complex(items.type):
            values = np.empty(len(items), dtype_of(items.type))
            values.real, values.imag = (rows.numbers(self.path, p, starts) for p in items.flatten())
            return values
        if self.schema.dtype == "bfloat16":
            values = rows.numbers(self.path, items, starts).astype(np.float32, copy=False)
            changed = (values.view(np.uint32) & 0xFFFF != 0) & (values == values)
            self._require_exact(rows, changed, items, starts)
            return values
        dtype, missing = np.dtype(self.schema.dtype), None
        if items.null_count and dtype.kind == "f":
            missing = items.is_null().to_numpy(zero_copy_only=False)
            items = items.fill_null(pa.scalar(dtype_of(items.type).type(0)))
            if "nullable" not in self._description.hints:
                self._job.sink.note_assumed("null floats are NaN")
        given = rows.numbers(self.path, items, starts)
        with np.errstate(all="ignore"):
            values = given.astype(dtype, copy=False)
            if given.dtype != dtype:
                changed = (values.astype(given.dtype) != given) & (given == given)
                self._require_exact(rows, changed, items, starts)
        return values if missing is None else np.where(missing, np.nan, values)

    def _require_exact(self, rows: Rows, changed: Array, items: Arrow, starts: Array) -> None:
        if changed.any():
            item = int(np.argmax(changed))
            cause = f"has the value {items[item]}, which its type, {self.schema.dtype}, cannot hold"
            raise rows.fault_at_item(item, starts, self.path, cause)


def _time_counts(times: Arrow, type_name: str) -> Array:
    unit = type_name.partition("[")[2].partition(",")[0].rstrip("]")
    if pa.types.is_duration(times.type):
        times = times.cast(pa.duration(unit))
    elif pa.types.is_time32(times.type):
        times = times.cast(pa.int32())
    elif not pa.types.is_time64(times.type):
        times = times.cast(pa.timestamp(unit, getattr(times.type, "tz", None)))
    return np.asarray(times.cast(pa.int64()).fill_null(_NO_TIME).to_numpy())


def category_names_of(values: Arrow) -> list[str | None]:
    """The names that format/HINTS.md gives to these categories."""
    if is_text(values.type):
        return list(values.to_pylist())
    present = iter(values.drop_null().to_numpy(zero_copy_only=False))
    return [str(next(present)) if is_valid else None for is_valid in values.is_valid().to_pylist()]


class _CategoryCodes:
    """Finds codes by name, since a program that rewrites a file numbers its dictionaries anew."""

    def __init__(self, job: Job, field: str, description: Description) -> None:
        self._job, self._field = job, field
        self._names = list(description.category_names)
        self._code_of: dict[Any, int] = {}
        for code, name in enumerate(self._names):
            self._code_of.setdefault(name, code)
        self._type = pa.large_string()
        if isinstance(kind := description.hints.get("categories"), str):
            values = dictionary_of(parsed_categories(list(self._code_of), kind))
            self._type = values.type
            codes = self._code_of.values()
            self._code_of = dict(zip(category_names_of(values), codes, strict=True))
        self._code_of[None] = -1
        self._dictionary: Arrow = None
        self._codes = np.empty(0, np.int32)

    def encode(self, items: Arrow) -> Array:
        if not pa.types.is_dictionary(items.type):
            items = plain_array(items).dictionary_encode()
        if self._dictionary is None or not self._dictionary.equals(items.dictionary):
            self._dictionary = items.dictionary
            self._look_up(plain_array(items.dictionary))
        places = items.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return np.asarray(self._codes[places])

    def _look_up(self, values: Arrow) -> None:
        names = category_names_of(values if is_text(self._type) else values.cast(self._type))
        known = len(self._names)
        for name in names:
            if name is not None and name not in self._code_of:
                self._code_of[name] = len(self._names)
                self._names.append(name)
        if len(self._names) > known:
            self._job.sink.set_category_names(self._field, self._names)
        self._codes = np.array([*(self._code_of[name] for name in names), -1], np.int32)
