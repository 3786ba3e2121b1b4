"""The hints that come with a writer's batches. format/HINTS.md says what each means."""

import functools
import json
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._categorical import Categorical
from ._errors import make_error
from ._field import Field
from ._hinted_columns import CannotKeep, in_time_unit
from ._named_inputs import as_fields
from ._pandas_columns import column_field, needs_hints
from ._sample_fields import SampleField, hints_json
from ._scalars import hints_of
from ._schema import FieldSchema
from ._types import StrPath

_TEXT_TYPES = ("object", "str", "string")


class FieldPart(NamedTuple):
    """Some samples of a SampleField, as a value of a batch."""

    field: SampleField
    first: int
    end: int


def whole_column(values: Any, *, is_entry: bool = False) -> FieldPart:
    """A pandas column that a user gives as a field, or as an entry of column data."""
    try:
        return FieldPart(column_field(values, keeps_type=True, is_entry=is_entry), 0, len(values))
    except CannotKeep as cause:
        raise make_error(ValueError, f"cannot store {cause}") from None


@dataclass
class _Known:
    """Of one field: about one batch, or about all samples so far."""

    hints: dict[str, Any] = field(default_factory=dict)
    #: The categories, if they are ordered.
    order: list[str] | None = None
    #: Some empty strings stand for missing ones.
    has_gaps: bool = False
    #: Some may be just empty.
    may_have_empty: bool = True
    loses_order: bool = False


def _of_field(stored: Field) -> _Known:
    known = _Known(hints_of(stored))
    count = known.hints.pop("ordered", None)
    if count is not None and len(stored.category_names or ()) == count:
        known.order = stored.category_names
    known.has_gaps = stored.content == "utf8" and "nullable" in known.hints
    known.may_have_empty = not known.has_gaps
    return known


def _is_in_order(some: list[str], all_names: list[str]) -> bool:
    rest = iter(all_names)
    return all(name in rest for name in some)


class BroughtHints:
    """Turns pandas columns into plain values, and merges their hints over the batches."""

    def __init__(
        self,
        file: StrPath | None,
        schema: Mapping[str, FieldSchema] | None = None,
        earlier_fields: Callable[[], Mapping[str, Field]] = dict,
    ) -> None:
        self._file = file
        self._schema = schema or {}
        self._earlier_fields = functools.cache(earlier_fields)
        self._known: dict[str, _Known] = {}

    def with_plain_values(self, data: Any, samples_before: int) -> tuple[Any, dict[str, _Known]]:
        """`data` in the forms that a writer takes, and what to `add` once it is written."""
        fields = as_fields(data)
        plain, brought = {}, {}
        for name, value in fields.items():
            try:
                values, known = _unwrapped(value)
                if (
                    known.hints
                    or known.order
                    or name in self._known
                    or isinstance(value, FieldPart)
                ):
                    before = self._before(name, samples_before)
                    values = _in_same_unit(values, known, before)
                    if before is not None and _has_no_categories(values, known):
                        values, known = Categorical(values.codes, []), before
                    brought[name] = known if before is None else _merged(before, known)
            except (TypeError, ValueError) as error:
                raise _core.placed(error, self._file, str(name)) from None
            if values is not value:
                plain[name] = values
        return ({**fields, **plain} if plain else data), brought

    def add(self, brought: dict[str, _Known]) -> None:
        self._known.update(brought)

    def _before(self, name: str, samples_before: int) -> _Known | None:
        if name in self._known:
            return self._known[name]
        stored = self._earlier_fields().get(name)
        if stored is not None and (len(stored) or stored._schema.hints):
            return _of_field(stored)
        if name in self._schema and self._schema[name].hints:
            hints = json.loads(self._schema[name].hints)
            hints.pop("ordered", None)  # A schema has no names to be in order.
            return _Known(hints, may_have_empty=samples_before > 0)
        return _Known() if samples_before else None

    def settle(self, categories: Mapping[str, list[str]]) -> dict[str, str]:
        """The hints as JSON, by field. `categories` has the names that are stored."""
        settled = {}
        for name, known in self._known.items():
            hints, names = dict(known.hints), categories.get(name, [])
            if known.order == names:
                hints["ordered"] = len(names)
            elif names and (known.order or known.loses_order):
                self._warn(f"the categories of field {name!r} have no one order, so they lose it")
            if known.may_have_empty and known.has_gaps:
                self._warn(f"in field {name!r}, any empty strings count as missing ones")
            elif known.may_have_empty and not names and hints.get("nullable") in _TEXT_TYPES:
                del hints["nullable"]
            settled[name] = hints_json(hints)
        return settled

    def _warn(self, text: str) -> None:
        place = "" if self._file is None else f"{os.fsdecode(self._file)}: "
        warnings.warn(place + text, stacklevel=5)


def _unwrapped(value: Any) -> tuple[Any, _Known]:
    if isinstance(value, Field):
        return value, _of_field(value)
    if needs_hints(value):
        value = whole_column(value)
    if isinstance(value, FieldPart):
        source, value = value.field, value.field.read(value.first, value.end)
        known = _Known(dict(source.hints), None, source.has_gaps, source.has_empty)
        if source.category_names:
            value = Categorical(value, source.category_names)
    else:
        known = _Known(dict(value._hints or {}) if isinstance(value, Categorical) else {})
    if known.hints.pop("ordered", None):
        known.order = value.names
    return value, known


def _has_no_categories(values: Any, known: _Known) -> bool:
    return isinstance(values, Categorical) and known.hints.get("categories") == "none"


def _in_same_unit(values: Any, known: _Known, before: _Known | None) -> Any:
    given, wanted = known.hints.get("time"), before and before.hints.get("time")
    if before is None or given in (None, wanted):
        return values
    if not wanted:
        raise make_error(ValueError, "times cannot follow samples that are no times")
    return in_time_unit(
        np.asarray(values.dense() if isinstance(values, Field) else values), given, wanted
    )


def _merged(before: _Known, added: _Known) -> _Known:
    merged = replace(before, hints=added.hints | before.hints)
    merged.has_gaps |= added.has_gaps
    merged.may_have_empty |= added.may_have_empty
    for key in ("categories", "layout"):  # These hold only if they do for all samples.
        if before.hints.get(key) != added.hints.get(key):
            del merged.hints[key]
    if added.order and not (before.order and _is_in_order(added.order, before.order)):
        extends = not before.loses_order and added.order[: len(before.order or ())] == (
            before.order or []
        )
        merged.order, merged.loses_order = (added.order, False) if extends else (None, True)
    return merged
