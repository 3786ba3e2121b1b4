"""Fields that are read a few samples at a time, from a file or from another library's object."""

import bisect
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _core
from ._schema import FieldSchema, native_schema
from ._types import Array, StrPath

#: Gives the samples from `first` to `end`.
Read: TypeAlias = Callable[[int, int], Any]
#: `reach(first, end, size_bytes)` is where a batch of that size ends: after `first`, by `end`.
Reach: TypeAlias = Callable[[int, int, int], int]
#: Coordinates as [entries, 2], and values.
Entries: TypeAlias = tuple[Array, Array]

#: Allows for coordinates, a value, and NumPy's temporary arrays.
ENTRY_BYTES = 32
#: Allows for a Python string or two, or for the numbers of several fields.
_SAMPLE_BYTES = 256
_FIELDS_IN_SAMPLE_BYTES = 8


@dataclass
class SampleField:
    """A field that is yet to be read, and what is known about it."""

    schema: FieldSchema
    read: Read
    category_names: list[str] | None = None
    #: As in format/HINTS.md.
    hints: dict[str, Any] = field(default_factory=dict)
    #: Only a field whose samples may be large has one.
    reach: Reach | None = None
    column_names: list[str] = field(default_factory=list)
    column_data: _core.Dataset | None = None
    #: Of strings: reads them as a list, with None for a missing one.
    read_texts: Read | None = None
    #: Some of its empty strings stand for missing ones.
    has_gaps: bool = False
    #: Some are just empty.
    has_empty: bool = False

    def hinted_schema(self) -> FieldSchema:
        return replace(self.schema, hints=hints_json(self.hints))


def hints_json(hints: dict[str, Any]) -> str:
    return json.dumps(hints, ensure_ascii=False, sort_keys=True) if hints else ""


def batch_spans(
    fields: Iterable[SampleField], samples: int, size_bytes: int
) -> Iterator[tuple[int, int]]:
    """Divides the samples into batches of about `size_bytes` in all, or of one sample."""
    fields = list(fields)
    reaches = [each.reach for each in fields if each.reach]
    step = max(size_bytes // (_SAMPLE_BYTES * (len(fields) // _FIELDS_IN_SAMPLE_BYTES + 1)), 1)
    first = 0
    while first < samples:
        end = min(first + step, samples)
        for reach in reaches:
            end = reach(first, end, size_bytes // len(reaches))
        yield first, end
        first = end


def dense_reach(item_shape: Sequence[int], dtype: np.dtype[Any]) -> Reach:
    sample_bytes = max(math.prod(item_shape) * dtype.itemsize, 1)
    return lambda first, end, size_bytes: min(first + max(size_bytes // sample_bytes, 1), end)


def without_zeros(dense: SampleField) -> SampleField:
    schema = FieldSchema("sparse", dense.schema.sample_shape, dense.schema.dtype)
    return SampleField(
        schema, lambda first, end: _core.Marked("sparse", dense.read(first, end)), reach=dense.reach
    )


def lines_within(pointers: Array, size_bytes: int) -> int:
    """How many rows of csr, or columns of csc, fit that size; at least one."""
    bound = int(pointers[0]) + size_bytes // ENTRY_BYTES
    return max(int(np.searchsorted(pointers, bound, "right")) - 1, 1)


class Strips:
    """Reads rows that are costly to get at, such as compressed ones, a whole strip at a time."""

    def __init__(self, read: Read, bounds: Sequence[int], reach: Reach | None = None) -> None:
        """`bounds` rise from 0, to the number of rows or beyond."""
        self._read = read
        self._bounds = bounds
        self._reach = reach
        self._held: dict[int, Any] = {}

    def reach(self, first: int, end: int, size_bytes: int) -> int:
        end = min(end, self._bounds[bisect.bisect_right(self._bounds, first)])
        return self._reach(first, end, size_bytes) if self._reach else end

    def read(self, first: int, end: int) -> Any:
        place = bisect.bisect_right(self._bounds, first)
        if first == end or end > self._bounds[place]:
            return self._read(first, end)
        top = self._bounds[place - 1]
        if top not in self._held:
            self._held.clear()
            self._held[top] = self._read(top, self._bounds[place])
        return self._held[top][first - top : end - top]


def entries_in(tile: Array, top: int, left: int, step: int) -> Iterator[Entries]:
    """Those of a part of a dense matrix that are not zero, at most `step` at a time."""
    values = tile.ravel()
    for first in range(0, values.size, step):
        places = first + np.flatnonzero(values[first : first + step])
        down, across = np.divmod(places, tile.shape[1])
        yield np.column_stack([top + down, left + across]), values[places]


class Sorting(NamedTuple):
    """How the entries of a matrix that is not held by rows are sorted on disk."""

    near: StrPath
    memory_bytes: int
    duplicates: str
    batch_bytes: int
    #: Is told how many duplicates were summed.
    note_summed: Callable[[int], None] | None = None

    def rows(
        self, entries: Iterable[Entries], shape: tuple[int, int], dtype: np.dtype[Any]
    ) -> SampleField:
        schema = FieldSchema("sparse", shape[1:], dtype)
        (native,) = native_schema({"x": schema})
        sorter = _core.EntrySorter(native, shape[0], self.near, self.memory_bytes, self.duplicates)
        for coordinates, values in entries:
            sorter.add(coordinates.astype(np.int64, copy=False), values)
        rows = sorter.finish()
        if self.note_summed and sorter.duplicates_summed:
            self.note_summed(sorter.duplicates_summed)
        return SampleField(
            schema,
            lambda first, end: _core.Field(rows, "x")[first:end],
            reach=lambda first, end, size_bytes: _core.chunk_end(rows, first, end, size_bytes // 2),
        )
