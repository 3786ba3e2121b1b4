"""pandas columns as fields with hints."""

import datetime
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from . import _core
from . import _hinted_columns as columns
from ._categorical import categorical, is_missing, is_pandas_categorical
from ._hinted_columns import CannotKeep
from ._sample_fields import Read, SampleField
from ._schema import FieldSchema

_NUMBERS_AMONG_OBJECTS = ("boolean", "integer", "floating", "mixed-integer-float")


def needs_hints(values: Any) -> bool:
    """Whether `values` is a pandas column of times, or of a nullable type."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(
        values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return False
    dtype = values.dtype
    is_nullable = getattr(dtype, "na_value", None) is pandas.NA and dtype.kind in "biuf"
    is_plain = is_pandas_categorical(values) or isinstance(dtype, pandas.SparseDtype)
    return not is_plain and (dtype.kind in "Mm" or is_nullable or _has_string_type(values))


def _has_string_type(values: Any) -> bool:
    pandas = sys.modules["pandas"]
    is_arrow_text = isinstance(values.dtype, pandas.ArrowDtype) and values.dtype.kind == "U"
    return is_arrow_text or isinstance(values.dtype, pandas.StringDtype)


def _slices(items: Any) -> Read:
    return lambda first, end: items[first:end]


def column_field(values: Any, *, keeps_type: bool = False, is_entry: bool = False) -> SampleField:
    """A Series, an Index or a pandas array as a field, or as an entry of column data.

    With `keeps_type`, values without gaps are stored as NumPy would give them.
    """
    pandas = sys.modules["pandas"]
    if is_pandas_categorical(values):
        try:
            own = categorical(values)
        except ValueError:
            raise CannotKeep("categories whose names repeat") from None
        _require_unicode(own.names)
        return columns.categories(_slices(own.codes), own.names, dict(own._hints or {}))
    if isinstance(values.dtype, pandas.SparseDtype):
        values = pandas.Series(np.asarray(values))
    dtype = values.dtype
    if dtype.kind in "Mm":
        index = (pandas.DatetimeIndex if dtype.kind == "M" else pandas.TimedeltaIndex)(values)
        return columns.times(_slices(index.asi8), _time_type(index.dtype))
    if _has_string_type(values):
        return _text_field(values, "str" if dtype.name == "str" else "string", keeps_type, is_entry)
    if needs_hints(values):
        own_type = np.dtype(dtype.numpy_dtype)
        filled = values.to_numpy(own_type, na_value=own_type.type(0))
        gaps = np.asarray(pandas.isna(values))
        return columns.nullable_numbers(
            _slices(filled), _slices(gaps), len(values), own_type, keeps_type=keeps_type
        )
    if not isinstance(dtype, np.dtype):
        raise CannotKeep(f"columns of the type {dtype}")
    if dtype.kind in "OSU":
        return _object_field(np.asarray(values, object), is_entry)
    return columns.numbers(_slices(np.asarray(values)), dtype)


def _time_type(dtype: Any) -> str:
    """A name that pandas can read again. Those of dateutil's and pytz's own zones are not."""
    with suppress(TypeError):
        if sys.modules["pandas"].api.types.pandas_dtype(str(dtype)) == dtype:
            return str(dtype)
    offset = dtype.tz.utcoffset(None)
    is_fixed = offset is not None and not offset % datetime.timedelta(minutes=1)
    return f"datetime64[{dtype.unit}, {datetime.timezone(offset) if is_fixed else 'UTC'}]"


def _text_field(values: Any, type_name: str, keeps_type: bool, is_entry: bool) -> SampleField:
    gaps = np.asarray(sys.modules["pandas"].isna(values))
    items = getattr(values, "array", values)

    def read_texts(first: int, end: int) -> list[Any]:
        texts = np.array(items[first:end], object)
        texts[gaps[first:end]] = None
        return _require_unicode(texts.tolist())

    return columns.nullable_strings(
        read_texts, len(values), type_name, keeps_type=keeps_type, gaps_need_codes=is_entry
    )


def _require_unicode(texts: list[Any]) -> list[Any]:
    try:
        "".join(filter(None, texts)).encode()
    except UnicodeError:
        raise CannotKeep("strings that are not Unicode") from None
    return texts


def _object_field(items: Any, is_entry: bool) -> SampleField:
    pandas = sys.modules["pandas"]
    kind = pandas.api.types.infer_dtype(items, skipna=True)
    if kind in ("string", "empty") or all(map(is_missing, items)):
        return _text_field(items, "object", False, is_entry)
    if kind == "bytes" and not pandas.isna(items).any():
        schema = FieldSchema("ragged", (None,), np.uint8, "bytes")
        return SampleField(schema, lambda first, end: _core.Input.strings(list(items[first:end])))
    if kind in _NUMBERS_AMONG_OBJECTS:
        present = ~pandas.isna(items)
        try:
            typed = pandas.array([None if is_missing(item) else item for item in items])
        except (OverflowError, TypeError):
            typed = items
        if needs_hints(typed) and typed[present].tolist() == items[present].tolist():
            return column_field(typed, keeps_type=True)
    raise CannotKeep("columns of Python objects")
