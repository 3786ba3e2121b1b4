"""AnnData's `uns` as attributes, as far as JSON holds it."""

import heapq
import itertools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ._anndata_fields import LeftOut
from ._categorical import is_missing, is_pandas_categorical
from ._hinted_columns import CannotKeep
from ._inputs import is_frame
from ._pandas_columns import needs_hints
from ._types import Array
from ._uns_values import UNNAMED_INDEX

# A file holds 16 MiB of attributes, nested 100 deep. Some is left for those of the user.
_MOST_BYTES = 15 << 20
_MOST_DEPTH = 60
_TOO_LARGE = f"more than the {_MOST_BYTES >> 20} MiB that uns may take as JSON"
_NOT_FINITE = "NaN or infinity, which JSON lacks"
_ITEMS_TO_ESTIMATE = 1000


class Table(dict[str, Any]):
    """The columns of a data frame or of records, by name."""


@dataclass
class Unread:
    """A value in a file. `read` may raise CannotKeep."""

    read: Callable[[], Any]


def uns_attributes(uns: Mapping[Any, Any], left_out: LeftOut) -> dict[str, Any]:
    return _Conversion(left_out).members(uns, "uns", 0, are_counted=True)


def holds_tables(value: Any) -> bool:
    """Whether it is a data frame or a record array, or a mapping with one at any depth."""
    if isinstance(value, Mapping):
        return any(map(holds_tables, value.values()))
    return isinstance(_as_table(value), Table)


def require_room(shape: Sequence[int]) -> None:
    """Refuses an array that cannot fit, whatever its items are."""
    if math.prod(shape) > _MOST_BYTES // len("0, "):
        raise CannotKeep(_TOO_LARGE)


def _json_bytes(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


class _Conversion:
    def __init__(self, left_out: LeftOut) -> None:
        self._left_out = left_out
        self._size_bytes = 0
        # A heap of what may have to make room: minus its size, a number, and where it is.
        self._largest: list[tuple[int, int, str, dict[str, Any], str]] = []
        self._numbers = itertools.count()

    def members(
        self, mapping: Mapping[Any, Any], path: str, depth: int, *, are_counted: bool
    ) -> dict[str, Any]:
        """The members of a table or within a list are not counted, since they go as a whole."""
        members: dict[str, Any] = {}
        for label, value in mapping.items():
            place = f"{path}/{label}"
            try:
                if not isinstance(label, str):
                    raise CannotKeep("keys that are not strings")
                key = _scalar(label)
                value = _as_table(value.read() if isinstance(value, Unread) else value)
                members[key] = self._converted(value, place, depth + 1, are_counted)
            except CannotKeep as cause:
                self._left_out.add(place, str(cause))
                continue
            if are_counted and (isinstance(value, Table) or not isinstance(members[key], dict)):
                self._count(members, key, place)
        return members

    def _count(self, members: dict[str, Any], key: str, path: str) -> None:
        size_bytes = _json_bytes({key: members[key]})
        heapq.heappush(self._largest, (-size_bytes, next(self._numbers), path, members, key))
        self._size_bytes += size_bytes
        if self._size_bytes > _MOST_BYTES:
            minus_bytes, _, path, members, key = heapq.heappop(self._largest)
            self._size_bytes += minus_bytes
            del members[key]
            self._left_out.add(path, _TOO_LARGE)

    def _converted(self, value: Any, path: str, depth: int, is_counted: bool) -> Any:
        if depth > _MOST_DEPTH:
            raise CannotKeep("values that are nested too deeply")
        if isinstance(value, Table):
            self._left_out.add_type(path, "tables, which attrs holds as dicts of lists")
            columns = {name: Unread(partial(_with_nulls, each)) for name, each in value.items()}
            return self.members(columns, path, depth, are_counted=False)
        if isinstance(value, Mapping) and not hasattr(value, "nnz"):
            return self.members(value, path, depth, are_counted=is_counted)
        if isinstance(value, np.ndarray) and 0 in value.shape[:-1]:
            self._left_out.add_type(path, "empty arrays, which lose their later axes")
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.itemsize <= 8:
            return _numbers_as_lists(value)
        if hasattr(value, "__array__") and not isinstance(value, np.generic):
            value = _as_lists(value)
        if not isinstance(value, list | tuple | range):
            return _scalar(value)
        return [
            _scalar(item)
            if isinstance(item, str | bytes | int | float)
            else self._converted(_as_table(item), f"{path}/{number}", depth + 1, False)
            for number, item in enumerate(value)
        ]


def _numbers_as_lists(array: Array) -> Any:
    if not np.isfinite(array).all():
        raise CannotKeep(_NOT_FINITE)
    # As Python numbers, an image would take far more memory than it does now.
    some = array.flat[:: max(array.size // _ITEMS_TO_ESTIMATE, 1)].tolist()
    if some and _json_bytes(some) * array.size // len(some) > 1.2 * _MOST_BYTES:
        raise CannotKeep(_TOO_LARGE)
    return array.tolist()


def _with_nulls(column: Any) -> Any:
    """In a table NaN is a gap, and no reason to lose the column."""
    column = column.read() if isinstance(column, Unread) else column
    if getattr(column, "ndim", 0) == 1 and not getattr(column.dtype, "names", None):
        column = _as_lists(column)
    if not isinstance(column, list):
        return column
    return [None if isinstance(item, float) and math.isnan(item) else item for item in column]


def _as_table(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return Table({name: value[name] for name in value.dtype.names})
    if hasattr(value, "to_frame") and hasattr(value, "index"):  # A Series has an index to keep.
        value = value.to_frame("values" if value.name is None else value.name)
    if not is_frame(value):
        return value
    index_key = UNNAMED_INDEX if value.index.name in (None, *value.columns) else value.index.name
    labels = [str(label) for label in (index_key, *value.columns)]
    if len(set(labels)) != len(labels):
        raise CannotKeep("tables whose columns' names repeat")
    items = [value.index, *(column.array for _, column in value.items())]
    return Table(zip(labels, items, strict=True))


def _as_lists(array: Any) -> Any:
    if type(array).__module__.startswith("awkward"):
        raise CannotKeep("awkward arrays")
    require_room(np.shape(array))
    if isinstance(array, np.ndarray):
        if array.dtype.kind in "Mm":
            raise CannotKeep("times")
        return array.tolist()
    if is_pandas_categorical(array) or needs_hints(array):
        return [None if is_missing(item) else item for item in array]
    return _as_lists(np.asarray(array))


def _scalar(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    if isinstance(value, str | bytes):
        try:
            return (value.encode() if isinstance(value, str) else value).decode()
        except UnicodeError:
            raise CannotKeep("strings that are not Unicode") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise CannotKeep(_NOT_FINITE)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise CannotKeep("integers of more than 64 bits")
    if isinstance(value, int | float):
        return value
    if is_missing(value):
        return None
    kind = "sparse matrices" if hasattr(value, "nnz") else f"values of {type(value).__name__}"
    raise CannotKeep(kind)
