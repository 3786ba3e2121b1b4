"""Columns in HDF5 or zarr, in each encoding that anndata has had."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _hinted_columns as hinted
from .._hinted_columns import CannotKeep
from .._sample_fields import SampleField
from .._schema import FieldSchema
from .._types import Array
from . import hdf5_arrays as arrays
from .hdf5_arrays import Node
from .job import CODES, LABEL, Job, LabelCodes, name_list, spans

_PYTHON_STRING_BYTES = 64


@dataclass
class Column:
    job: Job
    array: Node
    #: If `array` holds records, the part of each.
    part: str | None = None
    #: True where an item is missing.
    mask: "Column | None" = None
    #: If the items are numbers of categories.
    categories: "Column | None" = None
    is_ordered: bool = False
    #: What pandas calls its type, if it is text with a mask.
    text_type: str = "string"

    @property
    def place(self) -> str:
        return f"{self.array.name}/{self.part}" if self.part else str(self.array.name)

    @property
    def dtype(self) -> np.dtype[Any]:
        stored: np.dtype[Any] = self.array.dtype
        return stored[self.part] if self.part else stored

    def __len__(self) -> int:
        return int(self.array.shape[0])

    def require_length(self, count: int, what: str) -> "Column":
        if len(self) != count:
            raise self.job.fault(f"has {len(self)} items, but there are {count} {what}", self.place)
        return self

    def read(self, first: int, last: int) -> Array:
        items = arrays.read(self.job, self.array, slice(first, last))
        return items[self.part] if self.part else items

    def names(self) -> list[str]:
        """The whole column as text."""
        self.job.require_in_memory(self.place, len(self) * _PYTHON_STRING_BYTES)
        texts = self._text_reader()
        return [text or "" for first, last in self._parts() for text in texts(first, last)]

    def keys(self) -> list[str] | Array:
        """The whole column as what identifies its rows: text, or integers."""
        if self.categories is not None or arrays.holds_text(self.dtype):
            return self.names()
        if self.dtype.kind not in "iu":
            cause = f"has the type {self.dtype}, but text or integers are needed to align on"
            raise self.job.fault(cause, self.place)
        self.job.require_in_memory(self.place, len(self) * self.dtype.itemsize)
        if (gaps := np.flatnonzero(self._missing(0, len(self)))).size:
            raise self.job.fault(f"item {gaps[0]} is missing, and cannot be aligned on", self.place)
        return self.read(0, len(self)).astype(np.int64)

    def items(self) -> list[Any]:
        """The whole column as Python values, with None for a missing one."""
        if self.categories is not None:
            values = [*self.categories.items(), None]
            return [values[code] for code in self._read_codes(0, len(self))]
        pairs = zip(self.read(0, len(self)).tolist(), self._missing(0, len(self)), strict=True)
        return [None if gap else item for item, gap in pairs]

    def as_names(self) -> SampleField:
        texts = self._text_reader()
        return hinted.strings(lambda first, last: [text or "" for text in texts(first, last)])

    def as_field(self, *, is_entry: bool = False) -> SampleField:
        """With all that it takes to restore the column. It may raise CannotKeep."""
        if self.categories is not None:
            return hinted.categories(
                self._read_codes, self.categories.names(), self.category_hints()
            )
        is_text = arrays.holds_text(self.dtype)
        if self.mask is None:
            item = self.dtype  # A part of a record may be an array.
            return self.as_names() if is_text else hinted.numbers(self.read, item.base, item.shape)
        if is_text:
            return hinted.nullable_strings(
                self._text_reader(), len(self), self.text_type, gaps_need_codes=is_entry
            )
        return hinted.nullable_numbers(self.read, self._missing, len(self), self.dtype)

    def category_hints(self) -> dict[str, Any]:
        if self.categories is None:
            return {}
        return hinted.category_hints(self.categories.dtype, len(self.categories), self.is_ordered)

    def as_labels(self) -> SampleField:
        if self.categories is not None:
            return SampleField(CODES, self._read_codes, self.categories.names())
        if arrays.holds_text(self.dtype):
            codes, texts = LabelCodes(self.job), self._text_reader()
            return SampleField(CODES, lambda first, last: codes.encode(texts(first, last)))
        dtype = arrays.number_dtype(self.job, self.place, self.dtype)
        if not self.has_gaps():
            return SampleField(FieldSchema("dense", (), dtype), self.read)
        self.job.sink.note_assumed(f"{LABEL} is float64, with NaN for the missing labels")
        return SampleField(FieldSchema("dense", (), np.float64), self._read_with_nan)

    def has_gaps(self) -> bool:
        return self.mask is not None and any(self.mask.read(*part).any() for part in self._parts())

    def _parts(self) -> Iterator[tuple[int, int]]:
        return spans(len(self), self.job.batch_samples)

    def _missing(self, first: int, last: int) -> Array:
        mask = np.zeros(last - first) if self.mask is None else self.mask.read(first, last)
        return mask.astype(bool)

    def _read_with_nan(self, first: int, last: int) -> Array:
        numbers = np.where(self._missing(first, last), np.nan, self.read(first, last))
        if self.dtype.kind in "iu" and (np.abs(numbers) >= hinted.EXACT_IN_FLOAT64).any():
            raise self.job.fault("has gaps, and labels that float64 cannot hold", self.place)
        return numbers.astype(np.float64)

    def _read_codes(self, first: int, last: int) -> Array:
        codes, count = self.read(first, last), len(self.categories or ())
        if (wrong := np.flatnonzero((codes < -1) | (codes >= count))).size:
            cause = f"is category {codes[wrong[0]]}, but there are {count}"
            raise self.job.fault(f"item {first + wrong[0]} {cause}", self.place)
        return codes.astype(np.int32)

    def _text_reader(self) -> Callable[[int, int], list[str | None]]:
        if self.categories is not None:
            names = [*self.categories.names(), None]
            return lambda first, last: [names[code] for code in self._read_codes(first, last)]

        def read_texts(first: int, last: int) -> list[str | None]:
            texts = arrays.decode(self.job, self.place, self.read(first, last))
            missing = self._missing(first, last).tolist()
            return [None if gap else text for text, gap in zip(texts, missing, strict=True)]

        return read_texts


def open_column(job: Job, node: Node) -> Column:
    if not arrays.is_group(node):
        column = Column(job, arrays.checked_array(job, node))
        if "categories" in node.attrs:  # anndata 0.7
            link = node.attrs["categories"]  # A path in zarr, and a reference in HDF5.
            listed = (node.parent if isinstance(link, str) else node.file)[link]
            column.categories = Column(job, arrays.checked_array(job, listed))
            column.is_ordered = _is_ordered(listed)
        return column
    if "codes" in node and "categories" in node:
        categories = open_column(job, node["categories"])
        codes = arrays.open_array(job, node, "codes")
        return Column(job, codes, categories=categories, is_ordered=_is_ordered(node))
    values = Column(job, arrays.open_array(job, node, "values"))
    values.mask = Column(job, arrays.open_array(job, node, "mask")).require_length(
        len(values), "values"
    )
    if arrays.text_of(node.attrs.get("na-value")) == "NaN":
        values.text_type = "str"
    return values


def _is_ordered(node: Node) -> bool:
    return arrays.text_of(node.attrs.get("ordered")).lower() in ("true", "1")


def is_column(node: Node) -> bool:
    if not arrays.is_group(node):
        return arrays.is_array(node) and len(node.shape or ()) == 1
    return ("codes" in node and "categories" in node) or ("values" in node and "mask" in node)


class Frame:
    """obs or var: a group of columns, or before anndata 0.7 an array of records."""

    def __init__(self, job: Job, node: Node) -> None:
        self._job = job
        self._node = node
        if arrays.is_group(node):
            self._index = arrays.text_of(node.attrs.get("_index", "_index"))
            listed = np.atleast_1d(node.attrs.get("column-order", [])).tolist()
            listed = [arrays.text_of(name) for name in listed]
            names = listed or list(node)
        else:
            listed = []
            names = list(arrays.checked_array(job, node).dtype.names or ())
            self._index = "index" if "index" in names or not names else names[0]
        self.column_names = [name for name in names if name not in (self._index, "__categories")]
        #: The same, with a column that has the index's name and values.
        self.all_column_names: list[str] = listed or self.column_names
        self.index_name = None if self._index == "_index" else self._index

    def __contains__(self, name: str) -> bool:
        node = self._node
        return name in (node if arrays.is_group(node) else node.dtype.names or ())

    def index(self) -> Column:
        return self.column(self._index)

    def field(self, name: str, count: int, what: str, *, is_entry: bool = False) -> SampleField:
        """A column of `count` rows or columns, as `Column.as_field` gives it."""
        if arrays.is_group(self._node) and name in self and not is_column(self._node[name]):
            raise CannotKeep("columns of an unknown encoding")
        return self.column(name).require_length(count, what).as_field(is_entry=is_entry)

    def column(self, name: str) -> Column:
        node = self._node
        if name not in self:
            known = name_list(self.column_names)
            raise self._job.fault(f"has no column {name!r}; it has {known}", node.name)
        if arrays.is_group(node):
            return open_column(self._job, node[name])
        column = Column(self._job, node, name)
        categories = node.file.get(f"uns/{name}_categories")
        if categories is not None and column.dtype.kind in "iu":
            column.categories = open_column(self._job, categories)
        return column
