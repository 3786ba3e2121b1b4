"""The names and the column data that a user gives, in the forms that the binding takes."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from . import _core
from ._brought_hints import whole_column
from ._categorical import Categorical, categorical, decoded, is_missing, is_pandas_categorical
from ._column_data import ColumnData
from ._columns import check_index
from ._errors import make_error
from ._inputs import is_frame
from ._named_inputs import names_in
from ._pandas_columns import needs_hints
from ._types import StrPath
from ._write_options import as_file_content

NamesByField = Mapping[str, Iterable[str] | None] | None


def as_annotations(
    file: StrPath | None,
    column_names: NamesByField = None,
    column_data: Mapping[str, Any] | None = None,
    category_names: NamesByField = None,
    *,
    source: Any = (),
) -> dict[str, Any]:
    """These options as `write_options` takes them. `source` has what is saved, by field."""
    options: dict[str, Any] = {
        option: {
            field: read(value, file, field) for field, value in _by_field(option, given).items()
        }
        for option, given, read in (
            ("column_names", column_names, as_names),
            ("column_data", column_data, as_column_data),
            ("category_names", category_names, as_names),
        )
    }
    for field, data in (column_data or {}).items():
        if data is None or isinstance(data, ColumnData):
            continue
        brought = partial(_column_names_of, source, field, options["column_names"])
        for items in [data] if is_frame(data) else data.values():
            check_index(items, brought, file=file, field=field)
    return options


def _column_names_of(source: Any, field: str, given: Mapping[str, list[str]]) -> list[str] | None:
    if field in given or field not in source:
        return given.get(field)
    return names_in({field: source[field]}).get((field, "column"))


def as_column_data(data: Any, file: StrPath | None, field: str) -> ColumnData:
    if isinstance(data, ColumnData):
        return data
    try:
        entries = {} if data is None else _as_entries(data)
        return ColumnData(
            _core.restore(as_file_content(entries), False) if entries else _core.no_column_data()
        )
    except (TypeError, ValueError) as error:
        # What the writer calls a field is an entry here.
        entry = getattr(error, "field", None)
        raise make_error(
            TypeError if isinstance(error, TypeError) else ValueError,
            getattr(error, "cause", None) or str(error),
            file=file,
            field=field,
            part="its column data" + (f", entry {entry!r}" if entry else ""),
        ) from None


def _by_field(option: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(field, str) for field in given):
        raise make_error(
            TypeError,
            f"{option} must be a dict by field name, such as {{'x': ...}}, "
            f"not a {type(given).__name__}",
        )
    return given


def as_names(names: Iterable[str] | None, file: StrPath | None, field: str) -> list[str]:
    try:
        if not isinstance(names, str | set | frozenset):
            strings = [] if names is None else list(decoded(names))
            "".join(strings).encode()
            return strings
    except (TypeError, UnicodeError):
        pass
    raise make_error(TypeError, "names must be a list of strings", file=file, field=field)


def _as_entries(data: Any) -> dict[str, Any]:
    """A mapping or a DataFrame as what `serialize` takes. Errors have the entry as their field."""
    if not isinstance(data, Mapping) and not is_frame(data):
        raise make_error(
            TypeError,
            f"expected a mapping from name to array, or a DataFrame, not {type(data).__name__}",
        )
    entries: dict[str, Any] = {}
    for label, items in data.items():
        name = str(label) if is_frame(data) else label
        if name in entries:
            raise make_error(ValueError, "it is given twice", field=name)
        try:
            entries[name] = _as_entry(items)
        except (TypeError, ValueError) as error:
            raise _core.placed(error, None, str(name)) from None
    return entries


def _as_entry(items: Any) -> Any:
    dtype: Any = getattr(items, "dtype", None)
    if is_pandas_categorical(items):
        if dtype.categories.dtype.kind in "biufc" and len(dtype.categories):
            return np.asarray(items)
        items = categorical(items)
    elif needs_hints(items):
        return whole_column(items, is_entry=True)
    elif isinstance(items, list | tuple) or (
        getattr(dtype, "kind", "") in ("O", "T") and items.ndim == 1
    ):
        items = _from_objects(items)
    if not isinstance(items, Categorical):
        return items
    if not items.names:  # Without any name, -1 would be a number.
        return Categorical(items.codes, [""], {"categories": "none"})
    # With their type as a hint, the entry would give other values than its names.
    hints = {key: value for key, value in (items._hints or {}).items() if key != "categories"}
    return Categorical(items.codes, items.names, hints)


def _from_objects(items: Any) -> Any:
    """Text with gaps becomes categories, since a string cannot be missing, and numbers get NaN."""
    present = [item for item in items if not is_missing(item)]
    has_gaps = len(present) < len(items)
    if not present and all(isinstance(item, float | np.floating) for item in items):
        return np.array(list(items))
    if all(isinstance(item, str) for item in present):
        return categorical(items) if has_gaps else items
    if not all(isinstance(item, int | float | np.number | np.bool_) for item in present):
        return items
    if not has_gaps:
        return present
    if any(isinstance(item, int | np.integer) and abs(int(item)) > 2**53 for item in present):
        raise make_error(ValueError, "its integers would be rounded, to make room for NaN")
    return [np.nan if is_missing(item) else item for item in items]
