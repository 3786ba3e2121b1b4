"""Columns of a table as fields with hints, by the rules of format/HINTS.md. It needs no pandas."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import _core
from ._errors import make_error
from ._sample_fields import Read, SampleField, dense_reach
from ._schema import FieldSchema
from ._types import Array

STRINGS = FieldSchema("ragged", (None,), np.uint8, "utf8")
CODES = FieldSchema("dense", (), np.int32)
NUMBER_CODES = {np.dtype(letter).str[1:] for letter in "?bhiqBHIQefdFD"}

EXACT_IN_FLOAT64 = 2**53
_SCANNED_AT_ONCE = 1 << 15


class CannotKeep(Exception):
    """Something has no form in spmap. Its text is a noun phrase, such as "awkward arrays"."""


def _parts(count: int) -> Iterator[tuple[int, int]]:
    step = _SCANNED_AT_ONCE
    return ((first, min(first + step, count)) for first in range(0, count, step))


def storable_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.str[1:] not in NUMBER_CODES:
        kind = {"O": "objects", "S": "strings", "T": "strings", "U": "strings", "V": "records"}
        raise CannotKeep(f"arrays of {kind.get(dtype.kind, dtype)}")
    return np.dtype(dtype.str[1:])


def numbers(read: Read, dtype: np.dtype[Any], item_shape: Sequence[int] = ()) -> SampleField:
    schema = FieldSchema("dense", tuple(item_shape), storable_dtype(dtype))
    return SampleField(schema, read, reach=dense_reach(item_shape, dtype) if item_shape else None)


def times(read: Read, type_name: str) -> SampleField:
    """`read` gives int64."""
    return SampleField(FieldSchema("dense", (), np.int64), read, hints={"time": type_name})


def category_hints(dtype: np.dtype[Any], count: int, ordered: bool) -> dict[str, Any]:
    """`dtype` is that of the categories."""
    hints: dict[str, Any] = {"ordered": count} if ordered and count else {}
    if count and dtype.kind in "biufM":
        hints["categories"] = dtype.name
    return hints


def categories(read_codes: Read, names: list[str], hints: dict[str, Any]) -> SampleField:
    if len(set(names)) != len(names):
        raise CannotKeep("categories whose names repeat")
    if not names:  # Without any name, -1 would be a number.
        names, hints = [""], hints | {"categories": "none"}
    return SampleField(CODES, read_codes, names, hints)


def nullable_numbers(
    read: Read,
    missing: Read,
    count: int,
    dtype: np.dtype[Any],
    *,
    keeps_type: bool = False,
) -> SampleField:
    """Floats, so that later samples may have gaps. With `keeps_type`, only if these have any."""
    dtype = storable_dtype(dtype)
    has_gaps, floats_are_exact = False, True
    for part in _parts(count):
        gaps = missing(*part)
        has_gaps |= bool(gaps.any())
        floats_are_exact &= _can_be_floats(read(*part)[~gaps])
    floats = dtype if dtype.kind in "fc" else np.dtype(np.float64)

    def read_floats(first: int, end: int) -> Array:
        return np.where(missing(first, end), floats.type(np.nan), read(first, end).astype(floats))

    def read_lists(first: int, end: int) -> _core.RaggedBatch:
        present = ~missing(first, end)
        offsets = np.concatenate([[0], np.cumsum(present, dtype=np.int64)])
        return _core.RaggedBatch(offsets, read(first, end)[present])

    if not has_gaps and (keeps_type or (not floats_are_exact and floats != dtype)):
        field = numbers(read, dtype)
    elif floats_are_exact or (keeps_type and floats == dtype):
        field = numbers(read_floats, floats)
    else:
        field = SampleField(FieldSchema("ragged", (None,), dtype), read_lists)
    field.hints["nullable"] = nullable_type(dtype)
    return field


def _can_be_floats(present: Array) -> bool:
    if present.dtype.kind in "fc":
        return not np.isnan(present).any()
    return max(int(present.max(initial=0)), -int(present.min(initial=0))) <= EXACT_IN_FLOAT64


def nullable_type(dtype: np.dtype[Any]) -> str:
    return "boolean" if dtype.kind == "b" else dtype.name.capitalize().replace("Ui", "UI")


def strings(read_texts: Callable[[int, int], list[str]]) -> SampleField:
    return SampleField(
        STRINGS,
        lambda first, end: _core.Input.strings(read_texts(first, end)),
        read_texts=read_texts,
    )


def nullable_strings(
    read_texts: Callable[[int, int], list[str | None]],
    count: int,
    type_name: str,
    *,
    keeps_type: bool = False,
    gaps_need_codes: bool = False,
) -> SampleField:
    """With `keeps_type`, strings without gaps never become categories."""
    has_gaps, has_empty = _gaps_and_empties(read_texts, count)
    # These two are what pandas gives to any strings, so only gaps make them worth a hint.
    if not has_gaps and (type_name in ("object", "str") or (has_empty and keeps_type)):
        return _as_strings(read_texts, has_gaps, has_empty, None)
    if has_empty or (has_gaps and gaps_need_codes):
        return _as_categories(read_texts, count, {"nullable": type_name})
    return _as_strings(read_texts, has_gaps, has_empty, type_name)


def _gaps_and_empties(read_texts: Read, count: int) -> tuple[bool, bool]:
    has_gaps = has_empty = False
    for part in _parts(count):
        texts = read_texts(*part)
        has_gaps, has_empty = has_gaps or None in texts, has_empty or "" in texts
    return has_gaps, has_empty


def _as_strings(
    read_texts: Read, has_gaps: bool, has_empty: bool, type_name: str | None
) -> SampleField:
    field = strings(lambda first, end: [text or "" for text in read_texts(first, end)])
    field.hints = {"nullable": type_name} if type_name else {}
    field.read_texts, field.has_gaps, field.has_empty = read_texts, has_gaps, has_empty
    return field


def _as_categories(
    read_texts: Callable[[int, int], list[str | None]], count: int, hints: dict[str, Any]
) -> SampleField:
    present = {text for part in _parts(count) for text in read_texts(*part) if text is not None}
    names = sorted(present)
    code_of: dict[str | None, int] = {None: -1, **{name: code for code, name in enumerate(names)}}

    def read_codes(first: int, end: int) -> Array:
        return np.array([code_of[text] for text in read_texts(first, end)], np.int32)

    return categories(read_codes, names, hints)


def in_form_of(
    earlier: FieldSchema, has_codes: bool, field: SampleField, count: int
) -> SampleField:
    """Strings as categories, or the reverse, if the samples before them are so.

    anndata makes categories of the strings in a column only if some repeat.
    """
    if has_codes and field.read_texts:
        return _as_categories(field.read_texts, count, {})
    if earlier != STRINGS or not field.category_names:
        return field
    names = np.array([*field.category_names, None], object)

    def read_texts(first: int, end: int) -> list[Any]:
        return list(names[field.read(first, end)])

    has_gaps, has_empty = _gaps_and_empties(read_texts, count)
    return _as_strings(read_texts, has_gaps, has_empty, "object" if has_gaps else None)


def in_time_unit(counts: Array, given: str, wanted: str) -> Array:
    """Times of the type `given` as those of `wanted`. Zones may differ: the counts are in UTC."""
    old, new = (
        np.dtype(f"{name.partition(',')[0].rstrip(']')}]") for name in (given, wanted)
    )  # NumPy knows no zones.
    if old.kind != new.kind or ("," in given) != ("," in wanted):
        raise make_error(ValueError, f"times of the type {given} cannot follow those of {wanted}")
    converted = counts.view(old).astype(new)
    if (changed := np.flatnonzero(converted.astype(old).view(np.int64) != counts)).size:
        time = counts.view(old).flat[changed[0]]
        raise make_error(ValueError, f"the field's type, {wanted}, cannot hold {time}")
    return converted.view(np.int64)
