"""What is known about the columns of a field."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _core
from ._errors import CorruptError, make_error, with_parts
from ._scalars import Scalars, hints_of, is_scalar
from ._types import Array


class ColumnData(Mapping[str, Array]):
    """A read-only mapping from name to an array with one item for each column of a field.

    An entry is read on first use. Strings and categories come as arrays of objects, with None for
    a missing category.
    """

    def __init__(self, native: _core.Dataset) -> None:
        self._native = native
        self._entries: dict[str, Array | None] = dict.fromkeys(native.names)

    def __getitem__(self, name: str) -> Array:
        if name not in self._entries:
            raise with_parts(
                KeyError(f"the column data has no entry {name!r}; its entries are {list(self)}")
            )
        if (items := self._entries[name]) is None:
            items = self._entries[name] = _read(_core.Field(self._native, name))
            items.flags.writeable = False
        return items

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        # By content, since it has no file of its own.
        return _restore, (_core.encode_column_data(self._native),)

    def __repr__(self) -> str:
        entries = (f"{name!r}: {_describe(_core.Field(self._native, name))}" for name in self)
        listed = f" of {len(self._native):,} columns: {{{', '.join(entries)}}}"
        return f"<spmap column data{listed if self else ': none'}>"


def _restore(encoded: bytes) -> ColumnData:
    return ColumnData(_core.restore(encoded, True) if encoded else _core.no_column_data())


def _read(entry: _core.Field) -> Array:
    if hints_of(entry) and is_scalar(entry):
        return _read_with_hints(Scalars(entry))
    if entry.kind == "ragged":
        return np.fromiter(entry[:].tolist(), object, len(entry))
    values: Array = entry.dense()
    if not (names := entry._category_names()):
        return values
    codes = np.maximum(values.astype(np.int64), -1)
    if codes.max(initial=0) >= len(names):
        raise make_error(
            CorruptError, f"the code {codes.max()} has no name", part=f"entry {entry.name!r}"
        )
    return np.array([*names, None], object)[codes]


def _read_with_hints(entry: Scalars) -> Array:
    values, missing = entry.read()
    if entry.categories is not None:
        return np.array([*entry.categories, None], object)[values]
    if missing is None or not missing.any():
        return values
    if entry.field.kind == "dense" and values.dtype != object:
        return entry.field.dense()  # With NaN, as in an entry that has no hints.
    return np.where(missing, np.array(None), values.astype(object))


def _describe(entry: _core.Field) -> str:
    if entry.content != "numbers":
        return "strings" if entry.content == "utf8" else "bytes"
    kind = "categories" if entry._category_names() else entry._schema.dtype
    return f"{kind} {entry.shape}" if len(entry.shape) > 1 else kind
