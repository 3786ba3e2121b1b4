"""Turns the samples of a field into an Arrow array. The large arrays are shared, not copied.

All offsets have 64 bits, so that no batch can overflow them.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from .. import _core
from .._scalars import Scalars, hints_of, is_scalar, portable_type, text_hint
from .._types import Array
from .types import COMPLEX_PARTS, SPARSE_PARTS, Arrow, dtype_of

#: How the innermost items of a column give a field's values: as they are, as the categories that
#: codes stand for, or as the one value, if any, of a ragged sample.
Form: TypeAlias = Literal["values", "categories", "optional"]

_MAX_FIXED_SIZE = 2**31 - 1
_ZONE = re.compile(r"(?:UTC(?=[+-]))?([+-]\d\d:\d\d|[A-Za-z][\w/+-]*)")


class Column:
    """The Arrow form of a field.

    With `keeps_codes`, categories that a dictionary could not tell apart stay numbers.

    Attributes:
        type: That of the arrays.
        item_type: That of their innermost items.
        nullable: The pandas type, if the column is of one that can be missing.
    """

    def __init__(self, field: _core.Field, keeps_codes: bool) -> None:
        self.field = field
        self.form: Form = "values"
        self.nullable: str | None = None
        self.dictionary: Arrow = None
        self._scalars: Scalars | None = None
        self._sizes = list(field._schema.sample_shape)
        if field.content != "numbers":
            self._sizes = []
            self.nullable = Scalars(field).nullable
            self.item_type = pa.large_string() if field.content == "utf8" else pa.large_binary()
        elif field.kind != "sparse" and _needs_decoding(field, keeps_codes):
            self.item_type = self._use_scalars(Scalars(field))
        else:
            self.item_type = _number_type(portable_type(field))
        self.type = self._sparse_type() if field.kind == "sparse" else self._nested_type()

    def _use_scalars(self, scalars: Scalars) -> Arrow:
        self._scalars, self.nullable = scalars, scalars.nullable
        if scalars.categories is not None:
            self.form = "categories"
            self.dictionary = dictionary_of(scalars.categories)
            return pa.dictionary(pa.int32(), self.dictionary.type, scalars.ordered)
        if scalars.dtype == object:
            self.form = "categories"
            return pa.large_string()
        if scalars.nullable and self.field.kind == "ragged":
            self.form, self._sizes = "optional", []
        if scalars.dtype.kind == "M" and scalars.zone:
            # The counts are in UTC, which also serves for a zone that Arrow has no name for.
            zone = _ZONE.fullmatch(scalars.zone)
            return pa.timestamp(np.datetime_data(scalars.dtype)[0], zone[1] if zone else "UTC")
        return _number_type(scalars.dtype)

    def _sparse_type(self) -> Arrow:
        is_narrow = math.prod(size or 0 for size in self._sizes) <= np.iinfo(np.int32).max
        items = (pa.int32() if is_narrow else pa.int64(), self.item_type)
        return pa.struct(zip(SPARSE_PARTS, map(pa.large_list, items), strict=True))

    def _nested_type(self) -> Arrow:
        kind = self.item_type
        for size in reversed(self._sizes):
            is_fixed = _is_fixed(size, self.dictionary)
            kind = pa.list_(kind, size) if is_fixed else pa.large_list(kind)
        return kind

    def to_array(self, samples: Any, first: int) -> Arrow:
        """`samples` is what the field gives from the sample `first` on."""
        if self.field.content != "numbers":
            return self._strings(samples)
        if self.field.kind == "sparse":
            return self._sparse(samples)
        if not self._sizes:
            return self._items(samples, first)
        values = samples.values if self.field.kind == "ragged" else samples
        array = _nested(self._items(values.reshape(-1), first), values.shape, self.dictionary)
        return _lists(samples.offsets, array) if self.field.kind == "ragged" else array

    def _strings(self, samples: _core.RaggedBatch) -> Arrow:
        offsets = samples.offsets.astype(np.int64, copy=False)
        present = np.packbits(np.diff(offsets) != 0, bitorder="little") if self.nullable else None
        buffers = [
            None if each is None else pa.py_buffer(each)
            for each in (present, offsets, samples.values)
        ]
        return pa.Array.from_buffers(self.type, len(samples), buffers)

    def _sparse(self, samples: _core.SparseBatch) -> Arrow:
        offsets = samples.indptr.astype(np.int64, copy=False)
        indices = pa.array(samples.indices, self.type.field(0).type.value_type)
        parts = [_lists(offsets, indices), _lists(offsets, self._items(samples.values, 0))]
        return pa.StructArray.from_arrays(parts, SPARSE_PARTS)

    def _items(self, values: Any, first: int) -> Arrow:
        if self._scalars is None:
            return _numbers(values, self.item_type)
        values, missing = self._scalars.decode(values, first)
        if self.dictionary is None:
            return pa.array(values, self.item_type, mask=missing)
        codes = pa.array(np.maximum(values, 0).astype(np.int32), mask=values < 0)
        return pa.DictionaryArray.from_arrays(
            codes, self.dictionary, ordered=self.item_type.ordered, safe=False
        )


def dictionary_of(categories: Array) -> Arrow:
    """Values of a type that Arrow lacks, or that Parquet or DuckDB would change, become text."""
    kind = categories.dtype
    is_time = kind.kind == "M" and np.datetime_data(kind)[0] in ("s", "ms", "us", "ns")
    if kind.kind in "biu" or kind in (np.float32, np.float64) or is_time:
        return pa.array(categories)
    return pa.array([str(each) for each in categories], pa.large_string())


def _needs_decoding(field: _core.Field, keeps_codes: bool) -> bool:
    hints = hints_of(field)
    if names := field._category_names():
        are_ambiguous = len(set(names)) < len(names) or field.dtype.kind not in "iub"
        return not (keeps_codes and are_ambiguous)
    if text_hint(field, "nullable") is None:
        return "time" in hints and field.dtype == np.int64
    return is_scalar(field) and Scalars(field).nullable is not None


def _number_type(dtype: np.dtype[Any]) -> Arrow:
    if dtype.kind == "c":
        return pa.struct((name, _number_type(np.finfo(dtype).dtype)) for name in COMPLEX_PARTS)
    # DuckDB refuses a whole table if one column is float16.
    return pa.float32() if dtype == np.float16 else pa.from_numpy_dtype(dtype)


def _numbers(values: Array, kind: Arrow) -> Arrow:
    if values.dtype.kind == "c":
        return pa.StructArray.from_arrays([values.real, values.imag], COMPLEX_PARTS)
    return pa.array(values.astype(dtype_of(kind), copy=False))


def _lists(offsets: Array, items: Arrow) -> Arrow:
    return pa.LargeListArray.from_arrays(offsets.astype(np.int64, copy=False), items)


def _nested(items: Arrow, shape: Sequence[int], dictionary: Arrow) -> Arrow:
    for axis in reversed(range(1, len(shape))):
        size = shape[axis]
        if _is_fixed(size, dictionary):
            items = pa.FixedSizeListArray.from_arrays(items, size)
        else:
            items = _lists(np.arange(math.prod(shape[:axis]) + 1) * size, items)
    return items


def _is_fixed(size: int | None, dictionary: Arrow) -> bool:
    """Parquet misreads fixed lists of no items, and DuckDB those of a dictionary."""
    return 0 < (size or 0) <= _MAX_FIXED_SIZE and dictionary is None
