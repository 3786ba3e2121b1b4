"""Columns of names and labels in HDF5, in each encoding that anndata has had."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._schema import FieldSchema
from .._types import Array
from . import hdf5_arrays as arrays
from .hdf5_arrays import Node
from .job import CODES, LABEL, STRINGS, Job, LabelCodes, name_list, spans

_PYTHON_STRING_BYTES = 64
_EXACT_IN_FLOAT64 = 2**53


class SampleField(NamedTuple):
    """A field beside the tensor. `read(first, last)` gives those samples."""

    schema: FieldSchema
    read: Callable[[int, int], Any]
    category_names: list[str] | None = None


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

    def as_names(self) -> SampleField:
        texts = self._text_reader()
        return SampleField(
            STRINGS, lambda first, last: _core.Input.strings([t or "" for t in texts(first, last)])
        )

    def as_labels(self) -> SampleField:
        if self.categories is not None:
            return SampleField(CODES, self._read_codes, self.categories.names())
        if arrays.holds_text(self.dtype):
            codes, texts = LabelCodes(self.job), self._text_reader()
            return SampleField(CODES, lambda first, last: codes.encode(texts(first, last)))
        dtype = arrays.number_dtype(self.job, self.place, self.dtype)
        if self.mask is None or not any(self.mask.read(*part).any() for part in self._parts()):
            return SampleField(FieldSchema("dense", (), dtype), self.read)
        self.job.sink.note_assumed(f"{LABEL} is float64, with NaN for the missing labels")
        return SampleField(FieldSchema("dense", (), np.float64), self._read_with_nan)

    def _parts(self) -> Iterator[tuple[int, int]]:
        return spans(len(self), self.job.batch_samples)

    def _missing(self, first: int, last: int) -> Array:
        mask = np.zeros(last - first) if self.mask is None else self.mask.read(first, last)
        return mask.astype(bool)

    def _read_with_nan(self, first: int, last: int) -> Array:
        numbers = np.where(self._missing(first, last), np.nan, self.read(first, last))
        if self.dtype.kind in "iu" and (np.abs(numbers) >= _EXACT_IN_FLOAT64).any():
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
            column.categories = Column(
                job, arrays.checked_array(job, node.file[node.attrs["categories"]])
            )
        return column
    if "codes" in node and "categories" in node:
        categories = open_column(job, node["categories"])
        return Column(job, arrays.open_array(job, node, "codes"), categories=categories)
    values = Column(job, arrays.open_array(job, node, "values"))
    values.mask = Column(job, arrays.open_array(job, node, "mask")).require_length(
        len(values), "values"
    )
    return values


class Frame:
    """obs or var: a group of columns, or before anndata 0.7 an array of records."""

    def __init__(self, job: Job, node: Node) -> None:
        self._job = job
        self._node = node
        if arrays.is_group(node):
            self._index = arrays.text_of(node.attrs.get("_index", "_index"))
            listed = np.atleast_1d(node.attrs.get("column-order", [])).tolist()
            names = [arrays.text_of(name) for name in listed] or list(node)
        else:
            names = list(arrays.checked_array(job, node).dtype.names or ())
            self._index = "index" if "index" in names or not names else names[0]
        self.column_names = [name for name in names if name not in (self._index, "__categories")]

    def __contains__(self, name: str) -> bool:
        node = self._node
        return name in (node if arrays.is_group(node) else node.dtype.names or ())

    def index(self) -> Column:
        return self.column(self._index)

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
