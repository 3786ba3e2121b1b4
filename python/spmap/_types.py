"""Names for the types in signatures."""

import os
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, cast

from numpy.typing import NDArray

AnyError = TypeVar("AnyError", bound=Exception)
StrPath: TypeAlias = str | os.PathLike[str]
Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = SupportsIndex | slice | Sequence[int] | Array | EllipsisType
Kind: TypeAlias = Literal["sparse", "dense", "ragged"]
Content: TypeAlias = Literal["numbers", "utf8", "bytes"]
Encoding: TypeAlias = Literal["plain", "packed"]
Duplicates: TypeAlias = Literal["sum", "error"]
Io: TypeAlias = Literal["mmap", "pread", "direct"]
Shuffle: TypeAlias = bool | Literal["blocks"]
#: A pass over the data: its number, epoch and start.
PassId: TypeAlias = tuple[int, int, int]
#: Coordinates as int64 [entries, rank], values and shape.
Coo: TypeAlias = tuple[Array, Array, tuple[int, ...]]
#: A loader's output for one field: layout, value type and the order of a sample's axes.
Format: TypeAlias = tuple[str | None, str | None, tuple[int, ...]]


class _Unchosen(str):
    """Equal to the default, but told from the same word that a caller has passed."""


UNCHOSEN_IO = cast(Io, _Unchosen("mmap"))
