"""Changing the fields, column data and attributes of stored data."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

from . import _core
from ._annotations import as_annotations
from ._columns import check_index
from ._dataset import Dataset, native_path
from ._errors import make_error
from ._field import Field
from ._inputs import is_frame
from ._types import StrPath
from ._write_options import attributes_json, whole_write


def update(
    path: StrPath,
    fields: Mapping[str, Any] | None = None,
    *,
    drop: str | Iterable[str] = (),
    column_data: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> None:
    """Adds, replaces and drops parts of a file or a dataset directory, wholly or not at all.

    In a directory only what is new is written. Data that is open stays as it was; open the path
    again to see the change. If another writer changes the samples meanwhile, it raises ValueError.

    Args:
        path: One file or directory.
        fields: By name, a Field or what `save` takes for one, with a value for each sample in
            stored order. A Dataset or a DataFrame gives all that it has. A field that replaces one
            of the same width keeps that one's column names and data, unless it has other names.
        drop: Fields that go before any is added.
        column_data: By field, entries to add or replace, as for `save`. None drops an entry, or in
            the place of all entries drops them all.
        attrs: Keys to add or replace. None drops one.
    """
    file = native_path(path)
    changed_attrs = attributes_json(attrs)
    new = _named_values(fields)
    dropped = [drop] if isinstance(drop, str) else list(drop)
    if not all(isinstance(name, str) for name in [*new, *dropped]):
        raise make_error(TypeError, "the names of fields must be strings", file=file)
    updater = _core.Updater(file)
    try:
        stays = updater.stored.drop(dropped)
        entries, dropped_entries = _column_changes(file, stays, new, column_data)
        sample_names = cache(partial(_sample_names, stays))
        for name, value in new.items():
            if isinstance(value, Field):
                updater.add_field(name, value._data, value.name)
            elif value is None:
                cause = "it is None; to remove a field, name it in drop"
                raise make_error(TypeError, cause, file=file, field=name)
            else:
                check_index(value, sample_names, file=file, field=name, item="sample")
                updater.add_tensor(*whole_write({name: value}, file))
        updater.commit(dropped, entries, dropped_entries, changed_attrs)
    finally:
        updater.end()


def _named_values(fields: Any) -> dict[str, Any]:
    if isinstance(fields, Dataset):
        return dict(fields.fields)
    if not (fields is None or isinstance(fields, Mapping) or is_frame(fields)):
        raise make_error(
            TypeError,
            f"fields must be a dict such as {{'label': values}}, not {type(fields).__name__}",
        )
    items = [] if fields is None else list(fields.items())
    if len(dict(items)) < len(items):
        raise make_error(ValueError, "the frame has two columns with the same name")
    return dict(items)


def _sample_names(data: _core.Dataset) -> list[str] | None:
    if "sample_name" not in data.names:
        return None
    names = _core.Field(data, "sample_name")
    return names[:].tolist() if names.content == "utf8" else None


def _column_changes(
    file: str, stays: _core.Dataset, new: dict[str, Any], column_data: Mapping[str, Any] | None
) -> tuple[dict[str, _core.Dataset], dict[str, list[str]]]:
    """By field, the entries to add and the names of those to drop, or no name for all."""
    given = column_data
    dropped: dict[str, list[str]] = {}
    if isinstance(column_data, Mapping):
        given = dict(column_data)
        for field, entries in column_data.items():
            if entries is None:
                dropped[field] = []
            elif isinstance(entries, dict):
                if gone := [name for name, items in entries.items() if items is None]:
                    dropped[field] = gone
                given[field] = {name: items for name, items in entries.items() if name not in gone}
    names = {
        field: _core.Field(stays, field)._column_names()
        for field in (given if isinstance(given, Mapping) else ())
        if field in stays.names and not getattr(new.get(field), "column_names", None)
    }
    added = as_annotations(file, names, given, source=new)["column_data"]
    return {field: data._native for field, data in added.items()}, dropped
