"""Changing the fields, column data and attributes of stored data."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from . import _core
from ._anndata_fields import SAMPLE_NAME, LeftOut
from ._annotations import as_annotations
from ._categorical import categorical, is_pandas_categorical
from ._columns import check_index, pandas_index
from ._dataset import native_path
from ._errors import make_error, warn_of_left_out
from ._field import Field
from ._inputs import is_frame
from ._named_inputs import names_in
from ._remote import Places
from ._types import StrPath
from ._uns import holds_tables, uns_attributes
from ._write_options import attributes_json, whole_write


def update(
    path: StrPath,
    fields: Mapping[str, Any] | None = None,
    *,
    drop: str | Iterable[str] | None = (),
    column_data: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Adds, replaces and drops parts of a file or a dataset directory, wholly or not at all.

    In a directory only what is new is written. Data that is open stays as it was; open the path
    again to see the change. If another writer changes the samples meanwhile, it raises ValueError.

    Args:
        path: One file or directory, or its URL in a store that has conditional writes.
        fields: By name, a Field, a Dask array or what `save` takes, with a value for each sample in
            stored order. A DataFrame gives a field for each column. A field that replaces one
            of the same width keeps that one's column names and data, unless it has other names.
        drop: The names of fields to remove, before any is added.
        column_data: By field, entries to add or replace, as for `save`. None drops an entry, or in
            the place of all entries drops them all.
        attrs: Attributes to add or replace. The value None removes one.
        storage_options: For the file system of a URL.
    """
    places = Places(storage_options, cache_size=0)
    file = native_path(path, places)
    left_out = LeftOut()
    changed_attrs = attributes_json(_without_tables(attrs, left_out))
    new = _named_values(fields)
    dropped = [drop] if isinstance(drop, str) else list(() if drop is None else drop)
    if not all(isinstance(name, str) for name in [*new, *dropped]):
        raise make_error(TypeError, "the names of fields must be strings", file=file)
    with places:
        updater = _core.Updater(file)
    try:
        stays = updater.stored.drop(dropped)
        entries, dropped_entries = _column_changes(file, stays, new, column_data)
        sample_names = cache(partial(_sample_names, stays))
        for name, value in new.items():
            _check_order(value, sample_names, file, name)
            if is_frame(fields) and name in stays.names:
                _refuse_matrix(_core.Field(stays, name), file)
            _add(updater, name, value, file)
        with places:
            updater.commit(dropped, entries, dropped_entries, changed_attrs)
    finally:
        updater.end()
    warn_of_left_out(file, left_out.phrases())


def _without_tables(attrs: Any, left_out: LeftOut) -> Any:
    """Results such as scanpy's marker genes are stored as they are from an AnnData's `uns`."""
    if not isinstance(attrs, Mapping):
        return attrs
    tables = {key: value for key, value in attrs.items() if holds_tables(value)}
    plain = {key: value for key, value in attrs.items() if key not in tables}
    return plain | uns_attributes(tables, left_out)


def _add(updater: _core.Updater, name: str, value: Any, file: str) -> None:
    if value is None:
        cause = "it is None; to remove a field, name it in drop"
        raise make_error(TypeError, cause, file=file, field=name)
    if isinstance(value, Field):
        updater.add_field(name, value._data, value.name)
    elif hasattr(value, "blocks") and hasattr(value, "__dask_graph__"):
        updater.add_chunks(name, _rows_of(value, file, name), _chunks_of(value, name))
    else:
        coded = categorical(value) if is_pandas_categorical(value) else value
        updater.add_tensor(*whole_write({name: coded}, file))


def _check_order(value: Any, names: Callable[[], list[str] | None], file: str, name: str) -> None:
    check_index(value, names, file=file, field=name, item="sample")
    index = pandas_index(value)
    # Such are the numbers that to_pandas gives, after a sort.
    is_shuffled = (
        index is not None and index.dtype.kind in "iu" and not index.is_monotonic_increasing
    )
    if is_shuffled and np.array_equal(np.sort(index), np.arange(len(index))):
        raise make_error(
            ValueError,
            "values are matched by position, but the index has the samples' numbers in another "
            "order; use sort_index(), or reset_index(drop=True) if this order is the stored one",
            file=file,
            field=name,
        )


def _refuse_matrix(stored: _core.Field, file: str) -> None:
    """A frame may have a column of coordinates called x, which is not meant to be the counts."""
    if stored.kind != "ragged" and len(stored.shape) > 1:
        raise make_error(
            ValueError,
            f"a column of the frame would replace this field of the shape {stored.shape}; "
            "rename the column, or name the field in drop",
            file=file,
            field=stored.name,
        )


def _named_values(fields: Any) -> dict[str, Any]:
    if not (fields is None or isinstance(fields, Mapping) or is_frame(fields)):
        raise make_error(
            TypeError,
            f"fields must be a dict such as {{'label': values, 'obsm/X_pca': matrix}}, or a "
            f"DataFrame, not {type(fields).__name__}",
        )
    items = [] if fields is None else list(fields.items())
    if len(dict(items)) < len(items):
        raise make_error(ValueError, "the frame has two columns with the same name")
    return dict(items)


def _rows_of(array: Any, file: str, name: str) -> int:
    if not (array.shape and all(size >= 0 for size in array.shape)):
        cause = f"a Dask array of the shape {array.shape} has no known number of samples"
        raise make_error(ValueError, cause, file=file, field=name)
    return int(array.shape[0])


def _chunks_of(array: Any, name: str) -> Iterator[dict[str, Any]]:
    """Computes a Dask array a row of blocks at a time."""
    rows = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    return ({name: block.compute()} for block in rows.blocks)


def _sample_names(data: _core.Dataset) -> list[str] | None:
    if SAMPLE_NAME not in data.names:
        return None
    names = _core.Field(data, SAMPLE_NAME)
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
        if field in stays.names and (field, "column") not in names_in({field: new.get(field)})
    }
    added = as_annotations(file, names, given, source=new)["column_data"]
    return {field: data._native for field, data in added.items()}, dropped
