"""Fields, pandas frames and categoricals as input, which bring names of their own."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core
from ._categorical import Categorical
from ._errors import make_error
from ._field import Field, has_sample_axis
from ._inputs import is_frame
from ._sample_fields import SampleField
from ._types import Array, StrPath

#: A field, and which of its lists of names.
NameKey: TypeAlias = tuple[str, Literal["column", "category"]]

_MOST_VALUES = 1 << 20
_MOST_SAMPLES = 1 << 16


def as_fields(data: Any) -> Mapping[str, Any]:
    """A dict as it is, and a lone tensor as "x". SciPy's dok_array is a dict too."""
    return data if isinstance(data, Mapping) and not hasattr(data, "nnz") else {"x": data}


def _unmarked(data: Any) -> dict[str, Any]:
    return {
        name: value.value if isinstance(value, _core.Marked) else value
        for name, value in as_fields(data).items()
    }


def stored_fields_in(data: Any) -> dict[str, Field]:
    return {
        name: value
        for name, value in _unmarked(data).items()
        if isinstance(value, Field) and has_sample_axis(value)
    }


def names_in(data: Any) -> dict[NameKey, list[str]]:
    names: dict[NameKey, list[str]] = {}
    for name, value in _unmarked(data).items():
        if isinstance(value, Field) and has_sample_axis(value):
            names[name, "column"] = value.column_names or []
            names[name, "category"] = value.category_names or []
        elif isinstance(value, SampleField):
            names[name, "column"] = value.column_names
        elif is_frame(value) and not isinstance(value.columns, sys.modules["pandas"].RangeIndex):
            names[name, "column"] = [str(column) for column in value.columns]
        given = as_fields(data)[name]
        if isinstance(given, _core.Marked) and given.kind == "ragged":
            names.pop((name, "column"), None)
    return {key: listed for key, listed in names.items() if listed}


def categories_among(names: Mapping[NameKey, list[str]]) -> dict[str, list[str]]:
    return {field: listed for (field, kind), listed in names.items() if kind == "category"}


class BroughtNames:
    """The names and the column data that come with a writer's batches.

    Categories are merged by name, and their codes are changed to suit. Other names hold only if all
    its samples have the same, and must not contradict those of a dataset that is appended to.
    """

    def __init__(
        self,
        file: StrPath | None,
        options: Mapping[str, Any] | None = None,
        earlier_fields: Callable[[], Mapping[str, Field]] = dict,
    ) -> None:
        """`options` has what the user has set; `earlier_fields` reads what is appended to."""
        options = options or {}
        self._file = file
        self._earlier_fields = earlier_fields
        self._names: dict[NameKey, list[str]] = {}
        self._samples: Counter[NameKey] = Counter()
        self._column_data: dict[str, _core.Dataset | None] = {}  # None if it cannot be merged.
        self._last_column_data: dict[str, bytes] = {}
        #: By field, of those that have come as a categorical.
        self.categories: dict[str, list[str]] = {}
        #: What the user has set.
        self.given: dict[NameKey, list[str]] = {}
        for kind in ("column", "category"):
            for field, names in options.get(f"{kind}_names", {}).items():
                self.given[field, kind] = names
        self.given_column_data: set[str] = set(options.get("column_data", ()))

    def with_codes(self, data: Any, samples_before: int) -> tuple[Any, dict[str, list[str]]]:
        """`data` with codes for its categoricals, and their names. It changes nothing."""
        fields = as_fields(data)
        codes, names = {}, {}
        for name, value in fields.items():
            own = value
            if isinstance(value, Field) and self._needs_new_codes(name, value, samples_before):
                own = Categorical(value.dense().astype(np.int64), value.category_names or [])
            if isinstance(own, Categorical):
                codes[name], names[name] = self._renumber(name, own, samples_before)
        return ({**fields, **codes} if codes else data), names

    @cached_property
    def _earlier_names(self) -> dict[NameKey, list[str]]:
        return names_in(self._earlier_fields())

    def _needs_new_codes(self, name: str, field: Field, samples_before: int) -> bool:
        key: NameKey = name, "category"
        if field.kind != "dense" or not field.category_names:
            return False
        if name in self.categories:
            return True
        before = self._earlier_names.get(key, [])
        if self._samples[key] == samples_before:
            before = max(before, self._names.get(key, []), key=len)
        return key not in self.given and not _agree(before, field.category_names)

    def check_against_earlier(self, data: Any) -> None:
        """The dataset's names would stand over samples that they do not describe."""
        for key, names in names_in(data).items():
            pairs = zip(self._earlier_names.get(key, []), names, strict=False)
            for number, (stored, given) in enumerate(() if key in self.given else pairs):
                if stored != given:
                    raise self._error(
                        key[0],
                        f"{key[1]} {number} is {given!r}, but {stored!r} in the dataset; "
                        "select_columns puts columns in its order, and convert can align them",
                    )

    def _renumber(self, field: str, own: Categorical, samples: int) -> tuple[Array, list[str]]:
        given = self.given.get((field, "category"))
        names = list(given or self._categories_before(field, samples))
        code_of = {name: code for code, name in reversed(list(enumerate(names)))}
        for code, name in enumerate(own.names):
            if name not in code_of and not given:
                code_of[name] = len(names)
                names.append(name)
            elif name not in code_of and (own.codes == code).any():
                raise self._error(field, f"{name!r} is not among the category names that are given")
        if own.codes.max(initial=-1) >= len(own.names):
            raise self._error(field, f"the code {own.codes.max()} has no name")
        table = np.array([*(code_of.get(name, -1) for name in own.names), -1], np.int32)
        return table[np.maximum(own.codes, -1)], names

    def _categories_before(self, field: str, samples: int) -> list[str]:
        if field in self.categories:
            return self.categories[field]
        stored = self._earlier_fields().get(field)
        names = (None if stored is None else stored.category_names) or []
        brought = self._names.get((field, "category"), [])
        if names:
            are_named = _agree(names, brought)
        else:
            are_named = self._samples[field, "category"] == samples and (
                not stored or (stored.kind == "dense" and bool((stored.dense() < 0).all()))
            )
        if not are_named:
            raise self._error(
                field, "a categorical cannot follow samples that have no common category names"
            )
        return max(names, brought, key=len)

    def _error(self, field: str, cause: str) -> ValueError:
        return make_error(ValueError, cause, file=self._file, field=field)

    def check_categories(self, field: str, names: list[str]) -> None:
        """Names that the user sets must not change what the codes of categoricals mean."""
        merged = self.categories.get(field, [])
        if names[: len(merged)] != merged:
            raise self._error(
                field, f"the names must begin with the {len(merged)} that categorical() has brought"
            )

    def add(self, data: Any, samples: int) -> None:
        """Notes what a batch has brought, once it is written."""
        for key, names in names_in(data).items():
            known = self._names.setdefault(key, names)
            if _agree(known, names):
                self._names[key] = max(known, names, key=len)
                self._samples[key] += samples
        for name, field in stored_fields_in(data).items():
            if name not in self.given_column_data and (own := field._column_data()).names:
                self._add_column_data(name, own, bool(field.column_names))
        for name, value in as_fields(data).items():
            is_wanted = isinstance(value, SampleField) and name not in self.given_column_data
            if is_wanted and value.column_data is not None:
                self._add_column_data(name, value.column_data, bool(value.column_names))

    def _add_column_data(self, field: str, own: _core.Dataset, is_named: bool) -> None:
        """Without names, only equal data shows that it is about the same columns."""
        content = _core.encode_column_data(own)
        before = self._last_column_data.get(field)
        if before is None and not is_named and field in (stored := self._earlier_fields()):
            before = _core.encode_column_data(stored[field]._column_data())
        self._last_column_data[field] = content
        known = self._column_data.setdefault(field, own)
        if known is None or not before or before == content:
            return
        try:
            self._column_data[field] = _core.merge_column_data(known, own) if is_named else None
        except ValueError:
            self._column_data[field] = None

    def settle(
        self, samples: int
    ) -> tuple[dict[NameKey, list[str]], dict[str, _core.Dataset | None]]:
        """The names and the column data to store; empty or None for what cannot be."""
        stored = self._earlier_fields() if self._names else {}
        stored = stored if any(map(len, stored.values())) else {}
        earlier = names_in(stored)
        unfit = {
            key
            for key, names in self._names.items()
            if self._samples[key] != samples
            or (stored and not (key in earlier and _agree(earlier[key], names)))
        }
        names = {key: [] if key in unfit else listed for key, listed in self._names.items()}
        for field, listed in self.categories.items():
            names.pop((field, "category"), None)
            if listed:
                names[field, "category"] = listed
        column_data = {
            field: None if (field, "column") in unfit else data
            for field, data in self._column_data.items()
            if field not in self.given_column_data
        }
        return {key: listed for key, listed in names.items() if key not in self.given}, column_data


def _agree(first: list[str], second: list[str]) -> bool:
    return all(one == other for one, other in zip(first, second, strict=False))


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
