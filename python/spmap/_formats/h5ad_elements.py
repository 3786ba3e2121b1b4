"""The encodings of AnnData's elements in HDF5, for writing: anndata's "On-disk format".

anndata's own writer takes only whole arrays, and the export writes them a part at a time.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import h5py
import numpy as np

from .._types import Array
from .._uns_values import UNNAMED_INDEX, UnsFrame

Node: TypeAlias = Any
#: Takes a phrase for what the file cannot hold.
Note: TypeAlias = Callable[[str], None]

_VERSIONS = dict.fromkeys(
    ("array", "string-array", "rec-array", "categorical", "dataframe", "string", "numeric-scalar"),
    "0.2.0",
)
# HDF5 describes the type of a record in 64 kB.
_RECORD_TYPE_BYTES = 60_000
_RECORD_PART_BYTES = 96


def mark(node: Node, encoding: str) -> Node:
    node.attrs["encoding-type"] = encoding
    node.attrs["encoding-version"] = _VERSIONS.get(encoding, "0.1.0")
    return node


def add_group(parent: Node, key: str, encoding: str) -> Node:
    return mark(parent.create_group(key), encoding)


def add_array(parent: Node, key: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Node:
    """An array to fill. Objects are strings."""
    if dtype.kind == "O":
        return mark(parent.create_dataset(key, shape, h5py.string_dtype()), "string-array")
    return mark(parent.create_dataset(key, shape, dtype), "array")


def write_array(parent: Node, key: str, values: Array) -> None:
    array = add_array(parent, key, values.shape, values.dtype)
    if values.size:
        array[...] = values


def add_table(parent: Node, key: str, index_key: str, column_keys: list[str]) -> Node:
    # Only a group that tracks order can have an attribute beyond 64 kB, at 16 bytes a name.
    table = mark(parent.create_group(key, track_order=len(column_keys) > 4000), "dataframe")
    table.attrs["_index"] = index_key
    table.attrs["column-order"] = np.array(column_keys, h5py.string_dtype())
    return table


def is_key(name: str) -> bool:
    return name not in ("", ".") and "/" not in name and "\0" not in name


def member_keys(names: Iterable[str], path: str, note: Note, in_table: bool = False) -> list[str]:
    """A different key for each of `names`: itself where HDF5 allows, or else a similar one.

    A slash makes a group within the group, which anndata follows only for a table's column.
    """
    names = list(names)
    taken = {UNNAMED_INDEX, *names} if in_table else set(names)
    keys: dict[str, None] = {}
    for name in names:
        parts = name.split("/") if in_table else [name]
        groups = ("/".join(parts[:count]) for count in range(1, len(parts)))
        is_free = name not in keys and not (in_table and name == UNNAMED_INDEX)
        key = name
        if not (is_free and all(map(is_key, parts)) and taken.isdisjoint(groups)):
            key = name.replace("/", "_").replace("\0", "_")
            while any(f"{other}/".startswith(f"{key}/") for other in taken):
                key += "_"
            taken.add(key)
            note(f"the name {name!r} in {path}, which becomes {key!r}")
        keys[key] = None
    return list(keys)


def write_mapping(parent: Node, key: str, mapping: dict[str, Any], note: Note) -> None:
    """Writes uns, whose values are as `uns_value` gives them."""
    group = add_group(parent, key, "dict")
    path = group.name[1:]
    for name, value in zip(member_keys(mapping, path, note), mapping.values(), strict=True):
        if isinstance(value, dict):
            write_mapping(group, name, value, note)
        elif isinstance(value, UnsFrame):
            _write_frame(group, name, value, note)
        elif isinstance(value, np.recarray):
            _write_records(group, name, value, note)
        elif value is None:
            mark(group.create_dataset(name, data=h5py.Empty("f")), "null")
        elif not _fits_array(value):
            note(f"the attribute {_attribute(group, name)}, which HDF5 cannot hold")
        elif isinstance(value, np.ndarray):
            write_array(group, name, value)
        else:
            encoding = "string" if isinstance(value, str) else "numeric-scalar"
            mark(group.create_dataset(name, data=value), encoding)


def _attribute(parent: Node, key: str) -> str:
    return repr(f"{parent.name}/{key}".removeprefix("/uns/"))


def _write_frame(parent: Node, key: str, frame: UnsFrame, note: Note) -> None:
    index, *names = frame.columns
    keys = member_keys(names, f"{parent.name[1:]}/{key}", note, in_table=True)
    is_free = is_key(index) and not any(f"{other}/".startswith(f"{index}/") for other in keys)
    if not is_free or not all(map(_fits_array, frame.columns.values())):
        return _write_as_dict(parent, key, frame.columns, note)
    table = add_table(parent, key, index, keys)
    for name, values in zip([index, *keys], frame.columns.values(), strict=True):
        write_array(table, name, values)


def _write_records(parent: Node, key: str, records: Array, note: Note) -> None:
    columns = {name: records[name] for name in records.dtype.names or ()}
    type_bytes = sum(len(name.encode()) + _RECORD_PART_BYTES for name in columns)
    if type_bytes > _RECORD_TYPE_BYTES or not all(map(_fits_array, [*columns, *columns.values()])):
        return _write_as_dict(parent, key, columns, note)
    dtype = [
        (name, h5py.string_dtype() if each.dtype == object else each.dtype)
        for name, each in columns.items()
    ]
    mark(parent.create_dataset(key, data=np.array(records.tolist(), dtype)), "rec-array")


def _write_as_dict(parent: Node, key: str, columns: dict[str, Array], note: Note) -> None:
    note(f"the type of the table {_attribute(parent, key)}, which becomes a dict")
    write_mapping(parent, key, columns, note)


def _fits_array(value: Any) -> bool:
    if isinstance(value, int):
        return -(2**63) <= value < 2**64
    if isinstance(value, str):
        return "\0" not in value
    if isinstance(value, np.ndarray):
        is_text = (isinstance(item, str) and _fits_array(item) for item in value.flat)
        return value.dtype.kind != "O" or all(is_text)
    return isinstance(value, float)
