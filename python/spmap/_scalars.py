"""Decodes the fields that have one value for each sample, by their category names and hints.

It needs only NumPy, so that every way out shares it. format/HINTS.md describes the hints.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from . import _core
from ._errors import make_error
from ._types import Array

_TIME = re.compile(r"((?:datetime|timedelta)64\[(?:s|ms|us|ns))(?:, *(.+))?\]")
_NULLABLE_NUMBER = re.compile(r"U?Int(8|16|32|64)|Float(32|64)|boolean")
_CHECKED_AT_ONCE = 1 << 18


def hints_of(field: _core.Field) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(hints := json.loads(field._schema.hints or "{}"), dict):
            return hints
    return {}


def text_hint(field: _core.Field, key: str) -> str | None:
    hint = hints_of(field).get(key)
    return hint if isinstance(hint, str) else None


def is_scalar(field: _core.Field) -> bool:
    """Whether each sample is one number, category or string, or is missing."""
    if field.kind != "ragged":
        return len(field.shape) == 1
    if field.content != "numbers":
        return True
    return (
        len(field.shape) == 2
        and _nullable_type(field) is not None
        and all(np.diff(part.offsets).max() <= 1 for part in _parts(field))
    )


def portable_type(field: _core.Field) -> np.dtype[Any]:
    """The field's type, but float32 for bfloat16, which few libraries know."""
    return np.dtype(np.float32) if field._schema.dtype == "bfloat16" else field.dtype


class Scalars:
    """What the values of a field stand for. `is_scalar` must hold for it.

    A hint that does not fit the field is ignored. To find that out, a nullable field is read once.

    Attributes:
        dtype: Of what `decode` gives: object for strings, and int64 for the codes of categories.
        categories: Their values, each once, or None.
        ordered: Whether the categories are.
        nullable: The name of the pandas type, if the field has one that can be missing.
        zone: That of times, which `decode` gives in UTC.
    """

    def __init__(self, field: _core.Field) -> None:
        self.field = field
        self.dtype = portable_type(field)
        self.categories: Array | None = None
        self.ordered = False
        self.nullable: str | None = None
        self.zone: str | None = None
        self._names = np.array(field._category_names(), object)
        nullable = text_hint(field, "nullable") or ""
        time = _TIME.fullmatch(text_hint(field, "time") or "")
        is_nullable_text = nullable.startswith(("str", "object"))
        if field.content != "numbers" or (len(self._names) and is_nullable_text):
            self.dtype = np.dtype(object)
            self.nullable = nullable if is_nullable_text and field.content != "bytes" else None
        elif len(self._names):
            self._find_categories()
        elif time and self.dtype == np.int64:
            self.dtype, self.zone = np.dtype(time[1] + "]"), time[2]
        elif (dtype := _nullable_type(field)) is not None and _holds_all(dtype, field):
            self.dtype, self.nullable = dtype, nullable

    def _find_categories(self) -> None:
        # Nothing forbids two codes with one name, but pandas does.
        code_of = {name: code for code, name in enumerate(dict.fromkeys(self._names))}
        kind = text_hint(self.field, "categories")
        if kind == "none" and list(code_of) == [""]:
            code_of = {}
        self._codes = np.array([*(code_of.get(name, -1) for name in self._names), -1], np.int64)
        self.dtype = self._codes.dtype
        self.categories = parsed_categories(list(code_of), kind)
        self.ordered = hints_of(self.field).get("ordered") in (len(code_of), len(self._names))

    def decode(self, samples: Any, first: int = 0) -> tuple[Array, Array | None]:
        """The values of `samples`, which the field gave from `first` on, and which are missing.

        Only a nullable field has the second. Elsewhere a missing category is -1, and a time NaT.
        """
        if self.field.content != "numbers":
            strings = np.fromiter(samples.tolist(), object, len(samples))
            return strings, np.diff(samples.offsets) == 0 if self.nullable else None
        values, missing = _flat(samples)
        if len(self._names):
            codes = self._checked_codes(values, first)
            if self.categories is not None:
                return self._codes[codes], None
            return np.append(self._names, "")[codes], codes < 0
        if not self.nullable and missing is None:
            return values.astype(self.dtype, copy=False), None
        gaps = values != values if missing is None else missing
        return np.where(gaps, values.dtype.type(0), values).astype(self.dtype), gaps

    def read(self) -> tuple[Array, Array | None]:
        """`decode` of all samples."""
        return self.decode(self.field[:])

    def _checked_codes(self, values: Array, first: int) -> Array:
        if len(unnamed := np.flatnonzero(values >= len(self._names))):
            raise make_error(
                ValueError,
                f"the code {values[unnamed[0]]} has no name; there are {len(self._names)}",
                field=self.field.name,
                sample=first + int(unnamed[0]),
            )
        return np.where(values >= 0, values.astype(np.int64), -1)


def _parts(field: _core.Field) -> Iterator[Any]:
    step = _CHECKED_AT_ONCE
    return (field[first : first + step] for first in range(0, len(field), step))


def _flat(samples: Any) -> tuple[Array, Array | None]:
    """A value for each sample, and for a ragged field which of them are empty."""
    if isinstance(samples, _core.SparseBatch):
        return samples.to_dense(), None
    if not isinstance(samples, _core.RaggedBatch):
        return samples, None
    is_empty = np.diff(samples.offsets) == 0
    values = np.zeros(len(samples), samples.dtype)
    values[~is_empty] = samples.values
    return values, is_empty


def _nullable_type(field: _core.Field) -> np.dtype[Any] | None:
    name = text_hint(field, "nullable") or ""
    if not _NULLABLE_NUMBER.fullmatch(name):
        return None
    dtype = np.dtype(name.lower().removesuffix("ean"))
    is_fit = field.dtype == dtype or (field.kind != "ragged" and field.dtype.kind == "f")
    return dtype if is_fit else None


def _holds_all(dtype: np.dtype[Any], field: _core.Field) -> bool:
    """An append or a concatenation may have brought values, such as 1.5, that `dtype` lacks."""
    if field.dtype == dtype:
        return True
    for part in _parts(field):
        values, _ = _flat(part)
        present = values[values == values]
        with np.errstate(all="ignore"):
            if not np.array_equal(present.astype(dtype), present):
                return False
        # On some CPUs the cast saturates, and the float just past the end then compares equal.
        if dtype.kind in "iu" and float(present.max(initial=0)) > np.iinfo(dtype).max:
            return False
    return True


def parsed_categories(names: list[str], kind: str | None) -> Array:
    """The names as values of the NumPy type `kind`, or as they are if any is no such value."""
    with suppress(TypeError, ValueError, OverflowError):
        dtype = np.dtype(kind or object)
        if dtype.kind == "b" and set(names) <= {"False", "True"}:
            return np.array([name == "True" for name in names])
        if dtype.kind in "iufcM":
            values = np.array(names, object).astype(dtype)
            if len(np.unique(values)) == len(names) and (values == values).all():
                return values
    return np.array(names, object)
