"""Fields and pandas frames as input, which bring names of their own."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from . import _core
from ._dataset import open as open_dataset
from ._errors import make_error
from ._field import Field, has_sample_axis
from ._inputs import is_frame
from ._types import StrPath

#: A field, and which of its lists of names.
NameKey: TypeAlias = tuple[str, Literal["column", "category"]]

_MOST_VALUES = 1 << 20
_MOST_SAMPLES = 1 << 16


def as_fields(data: Any) -> Mapping[str, Any]:
    """A dict as it is, and a lone tensor as "x". SciPy's dok_array is a dict too."""
    return data if isinstance(data, Mapping) and not hasattr(data, "nnz") else {"x": data}


def names_in(data: Any) -> dict[NameKey, list[str]]:
    names: dict[NameKey, list[str]] = {}
    for name, given in as_fields(data).items():
        value = given.value if isinstance(given, _core.Marked) else given
        if isinstance(value, Field) and has_sample_axis(value):
            names[name, "column"] = value.column_names or []
            names[name, "category"] = value.category_names or []
        elif is_frame(value) and not isinstance(value.columns, sys.modules["pandas"].RangeIndex):
            names[name, "column"] = [str(column) for column in value.columns]
    return {key: listed for key, listed in names.items() if listed}


class BroughtNames:
    """The names that come with a writer's batches. They hold only if all its samples have them."""

    def __init__(self) -> None:
        self._names: dict[NameKey, list[str]] = {}
        self._samples: Counter[NameKey] = Counter()
        #: Those that the user has set.
        self.given: set[NameKey] = set()

    def add(self, brought: dict[NameKey, list[str]], samples: int) -> None:
        for key, names in brought.items():
            known = self._names.setdefault(key, names)
            if _agree(known, names):
                self._names[key] = max(known, names, key=len)
                self._samples[key] += samples

    def settle(self, samples: int, appended_to: StrPath | None) -> dict[NameKey, list[str]]:
        """Those to store; an empty list for those that cannot be."""
        wanted = {key: names for key, names in self._names.items() if key not in self.given}
        earlier = _names_stored_in(appended_to) if wanted and appended_to else None
        return {
            key: names
            if self._samples[key] == samples
            and (earlier is None or (key in earlier and _agree(earlier[key], names)))
            else []
            for key, names in wanted.items()
        }


def _agree(first: list[str], second: list[str]) -> bool:
    return all(one == other for one, other in zip(first, second, strict=False))


def _names_stored_in(directory: StrPath) -> dict[NameKey, list[str]] | None:
    """None if it has no samples yet."""
    if not Path(directory, "MANIFEST").exists() or not len(data := open_dataset(directory)):
        return None
    return names_in(data.fields)


def has_stored_fields(data: Any) -> bool:
    stored = [value for value in as_fields(data).values() if isinstance(value, Field)]
    return bool(stored) and all(map(has_sample_axis, stored))


def chunks_of(data: Any, file: StrPath) -> Iterator[dict[str, Any]]:
    """At least one batch, each of which holds only a little of the fields that are stored."""
    fields = {name: _sliceable(value, name, file) for name, value in as_fields(data).items()}
    lengths = {name: len(value) for name, value in fields.items()}
    if len(set(lengths.values())) > 1:
        raise make_error(ValueError, f"fields of unequal length: {lengths}", file=file)
    stored = [value for value in fields.values() if isinstance(value, Field)]
    samples, first, count = len(stored[0]), 0, 1
    while True:
        count = min(2 * count, samples - first, _MOST_SAMPLES)
        while (
            count > 1
            and sum(_values_in(each, first, first + count) for each in stored) > _MOST_VALUES
        ):
            count //= 2
        end = first + count
        yield {
            name: value[first:end] if isinstance(value, Field) else value.slice(first, end)
            for name, value in fields.items()
        }
        if (first := end) == samples:
            return


def _sliceable(value: Any, name: str, file: StrPath) -> Field | _core.Input:
    try:
        return value if isinstance(value, Field) else _core.Input.sliceable(value)
    except (TypeError, ValueError) as error:
        raise _core.placed(error, file, name) from None


def _values_in(field: Field, first: int, end: int) -> int:
    return _core.Field(field._data.slice(first, end), field.name).nnz
