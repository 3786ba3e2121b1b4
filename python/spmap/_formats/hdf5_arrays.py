"""Reading the arrays of HDF5 and zarr, whose sizes and types are only claims."""

import math
from typing import Any, TypeAlias

import numpy as np

from .._hinted_columns import NUMBER_CODES
from .._types import Array
from .job import Job

#: An h5py File, Group or Dataset, or what zarr_nodes.py makes look like one.
Node: TypeAlias = Any

# What was never written is read as zeros, so a tiny file can hold an array of any size.
_FREE_BYTES = 256 << 20
_MAX_COMPRESSION = 100_000
# Their members are called item_0 or column_0, which must not be taken for the keys.
_WITH_NUMBERED_MEMBERS = ("dict 0.2.0", "dataframe 0.3.0")


def is_group(node: Node) -> bool:
    return hasattr(node, "keys")


def is_array(node: Node) -> bool:
    return hasattr(node, "shape")


def encoding_of(node: Node) -> str:
    """As anndata marks it, or "" in a file from before it did."""
    encoding = text_of(node.attrs.get("h5sparse_format", node.attrs.get("encoding-type", "")))
    if encoding in ("dict", "dataframe"):
        versioned = f"{encoding} {text_of(node.attrs.get('encoding-version', ''))}"
        return versioned if versioned in _WITH_NUMBERED_MEMBERS else encoding
    return encoding


def refuse_numbered_members(job: Job, group: Node) -> None:
    if (encoding := encoding_of(group)) in _WITH_NUMBERED_MEMBERS:
        raise job.fault(
            f"has the encoding {encoding!r} of anndata's compat='0.14', which spmap does not "
            "read; write it without that option, or open it with anndata and use spmap.save",
            group.name,
        )


def text_of(value: object) -> str:
    """An attribute or an item, which writers store as str, bytes, or an array of one of them."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode() if isinstance(value, bytes) else str(value)


def open_array(job: Job, group: Node, name: str, rank: int = 1) -> Node:
    node = group.get(name)
    if not is_array(node):
        raise job.fault(f"has no array {name!r}", group.name)
    return checked_array(job, node, rank)


def checked_array(job: Job, array: Node, rank: int = 1) -> Node:
    if array.shape is None or len(array.shape) != rank:
        raise job.fault(f"has the shape {array.shape}, but should have rank {rank}", array.name)
    size_bytes = math.prod(array.shape) * array.dtype.itemsize
    if size_bytes > _FREE_BYTES and not array.is_virtual:
        is_hdf5 = hasattr(array, "id")
        stored_bytes = array.id.get_storage_size() if is_hdf5 else array.store.size_bytes
        if size_bytes > _MAX_COMPRESSION * stored_bytes:
            cause = f"is out of all proportion to the {stored_bytes} bytes that are stored"
            raise job.fault(f"the shape {array.shape} {cause}", array.name)
    return array


def number_dtype(job: Job, place: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.str[1:] not in NUMBER_CODES:
        raise job.fault(f"has the type {dtype}, but numbers are needed", place)
    return np.dtype(dtype.str[1:])


def holds_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "OSU"


def read(job: Job, array: Node, where: slice | tuple[slice, ...]) -> Array:
    try:
        return np.asarray(array[where])
    except OSError as error:
        first = where.start if isinstance(where, slice) else where[0].start if where else 0
        hint = " (its compression may need: pip install hdf5plugin)" * ("plugin" in str(error))
        raise job.fault(f"cannot be read from row {first}: {error}{hint}", array.name) from error


def read_integers(job: Job, array: Node, first: int, last: int) -> Array:
    """As int32 if they are stored so, or else as int64. R may store them as floats."""
    stored = read(job, array, slice(first, last))
    if stored.dtype in (np.int32, np.int64):
        return stored
    with np.errstate(invalid="ignore"):
        integers = stored.astype(np.int64)
    if (wrong := np.flatnonzero(integers != stored)).size:
        raise job.fault(f"item {first + wrong[0]} is {stored[wrong[0]]}: no index", array.name)
    return integers


def decode(job: Job, place: str, items: Array) -> list[str]:
    if items.dtype.kind == "M":  # As Python values, nanoseconds would be bare numbers.
        items = items.astype(str)
    try:
        return [text_of(item) for item in items.tolist()]
    except UnicodeDecodeError as error:
        raise job.fault(f"{error.object[:40]!r} is not UTF-8", place) from None
