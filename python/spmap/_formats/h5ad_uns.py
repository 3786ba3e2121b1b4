"""The uns of an AnnData in .h5ad or zarr."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from .._anndata_fields import LeftOut
from .._hinted_columns import CannotKeep
from .._uns import Table, Unread, require_room, uns_attributes
from . import hdf5_arrays as arrays
from .hdf5_arrays import Node
from .hdf5_columns import Column, Frame, is_column, open_column
from .hdf5_matrix import SPARSE_ENCODINGS, claimed_shape
from .job import Job


def uns_keys(job: Job, file: Node) -> list[str]:
    """Without those that held the categories of columns before anndata 0.7."""
    frames = [file.get(path) for path in ("obs", "var", "raw.var")]
    of_columns = {
        f"{name}_categories"
        for frame in frames
        if arrays.is_array(frame)
        for name in frame.dtype.names or ()
        if frame.dtype[name].kind in "iu"
    }
    uns = file.get("uns")
    return [key for key in uns if key not in of_columns] if arrays.is_group(uns) else []


def graphs_in_uns(file: Node, samples: int) -> dict[str, str]:
    """The paths of those that belong in obsp, by key. Before anndata 0.7 there was no obsp."""
    paths = {}
    for key in ("connectivities", "distances"):
        path = f"uns/neighbors/{key}"
        if path in file and f"obsp/{key}" not in file:
            node = file[path]
            shape = node.shape if arrays.is_array(node) else claimed_shape(node)
            if np.array_equal(shape, (samples, samples)):
                paths[key] = path
    return paths


def read_uns(
    job: Job, file: Node, keys: list[str], moved: Collection[str], left_out: LeftOut
) -> dict[str, Any]:
    """`moved` has the paths of what is kept elsewhere."""
    return uns_attributes(_members(job, file["uns"], keys, moved, ()), left_out) if keys else {}


def _members(
    job: Job, group: Node, keys: list[str], moved: Collection[str], above: tuple[Node, ...]
) -> dict[str, Unread]:
    return {
        key: Unread(partial(_value, job, group, key, moved, (*above, group)))
        for key in keys
        if f"{group.name[1:]}/{key}" not in moved
    }


def _value(job: Job, group: Node, key: str, moved: Collection[str], above: tuple[Node, ...]) -> Any:
    node = group.get(key)
    if node is None or node in above:
        raise CannotKeep("links that lead nowhere, or in a circle")
    encoding = arrays.encoding_of(node)
    if encoding == "null":
        return None
    if arrays.is_array(node):
        if node.shape is None:
            return None
        require_room(node.shape)
        job.require_in_memory(node.name, node.size * node.dtype.itemsize)
        return arrays.read(job, node, ())
    if encoding == "dataframe":
        frame = Frame(job, node)
        names = [frame.index_name or "_index", *frame.column_names]
        return Table({name: Unread(partial(_frame_items, frame, name)) for name in names})
    if encoding and encoding != "dict" and is_column(node):
        return _items(open_column(job, node))
    if encoding in ("", "dict") and arrays.is_group(node):
        return _members(job, node, list(node), moved, above)
    known = dict.fromkeys(SPARSE_ENCODINGS, "sparse matrices") | {"awkward-array": "awkward arrays"}
    raise CannotKeep(known.get(encoding, f"the encoding {encoding!r}"))


def _frame_items(frame: Frame, name: str) -> list[Any]:
    return _items(frame.column(name))


def _items(column: Column) -> list[Any]:
    require_room([len(column)])
    return column.items()
