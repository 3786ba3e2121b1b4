"""The groups and arrays of a zarr store, with as much of h5py's interface as the importer uses."""

import contextlib
import lzma
import math
import posixpath
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from .._types import Array
from .job import Job

_MARKS = (".zgroup", ".zarray", "zarr.json")
# How the codecs and zipfile answer damaged bytes, besides with OSError.
_DAMAGE = (ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_LEAST_HELD_ITEMS = 1 << 13


@contextlib.contextmanager
def open_store(job: Job) -> Iterator["Group"]:
    """The root of a folder or of a zip file."""
    with contextlib.ExitStack() as stack:
        # Of files that are no part of the store, such as .DS_Store.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        if job.path.is_dir():
            # zarr cuts a relative root out of the middle of names too: "data" out of "X/data".
            store, root = zarr.storage.LocalStore(job.path.absolute(), read_only=True), ""
        else:
            root = _root_in_zip(job)
            store = zarr.storage.ZipStore(job.path, mode="r")
        # Consolidated metadata may be older than the arrays, and would then hide some.
        node = zarr.open(store, path=root, mode="r", use_consolidated=False)
        stack.callback(store.close)
        if not isinstance(node, zarr.Group):
            raise job.fault("is one zarr array, and no AnnData")
        yield Group(Store(job, node), node, "/")


def _root_in_zip(job: Job) -> str:
    """A zip file holds the store's files, or a folder with them."""
    try:
        with zipfile.ZipFile(job.path) as archive:
            members = [posixpath.split(name) for name in archive.namelist()]
    except zipfile.BadZipFile as error:
        raise job.fault(f"is neither a zarr folder nor a zip file: {error}") from None
    folders = {folder for folder, name in members if name in _MARKS}
    roots = sorted(each for each in folders if not each or posixpath.dirname(each) not in folders)
    if "" not in roots and len(roots) != 1:
        raise job.fault(f"holds {len(roots)} zarr stores; unpack it, and name one")
    return roots[0]


class Store:
    def __init__(self, job: Job, root: Any) -> None:
        self.job = job
        self._root = root
        self._nodes: dict[str, Group | ZarrArray | None] = {}

    def node(self, name: str) -> "Group | ZarrArray | None":
        if name not in self._nodes:
            found = self._root if name == "/" else self._root.get(name[1:])
            kind = Group if isinstance(found, zarr.Group) else ZarrArray
            self._nodes[name] = None if found is None else kind(self, found, name)
        return self._nodes[name]

    @cached_property
    def size_bytes(self) -> int:
        """Of all arrays, since one that has only zeros has no chunks."""
        path: Path = self.job.path
        return sum(each.stat().st_size for each in (path.rglob("*") if path.is_dir() else [path]))


class _Node:
    def __init__(self, store: Store, node: Any, name: str) -> None:
        self.store = store
        self.name = name
        self.attrs = dict(node.attrs)
        self._node = node

    @property
    def file(self) -> Any:
        return self.store.node("/")

    @property
    def parent(self) -> Any:
        return self.store.node(posixpath.dirname(self.name))


class Group(_Node):
    @cached_property
    def _keys(self) -> list[str]:
        keys, job = set(self._node.keys()), self.store.job
        # zarr passes over a folder whose description was not copied.
        for folder in sorted((job.path / self.name[1:]).glob("[!.]*/")):
            if folder.name not in keys and folder.is_dir():
                path = posixpath.join(self.name, folder.name)[1:]
                job.sink.note_left_out(f"the folder {path!r}, which lacks zarr's metadata")
        return sorted(keys)

    def keys(self) -> list[str]:
        return self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def get(self, path: str) -> Any:
        return self.store.node(posixpath.join(self.name, path))

    def __contains__(self, path: str) -> bool:
        return self.get(path) is not None

    def __getitem__(self, path: str) -> Any:
        if (node := self.get(path)) is None:
            raise self.store.job.fault(f"has no {path!r}", self.name)
        return node


class ZarrArray(_Node):
    is_virtual = False

    def __init__(self, store: Store, node: Any, name: str) -> None:
        super().__init__(store, node, name)
        self.shape: tuple[int, ...] = node.shape
        self.size = math.prod(self.shape)
        self.chunks: tuple[int, ...] = node.chunks
        self.dtype = np.dtype(object) if node.dtype.kind == "T" else node.dtype
        self._held: tuple[int, Array] = 0, np.empty(0, self.dtype)
        self._is_checked = False

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, where: Any) -> Array:
        if len(self.shape) != 1 or not isinstance(where, slice):
            return self._read(where)
        # zarr has no cache, and a chunk of a column serves many batches.
        first, end, _ = where.indices(len(self))
        start, held = self._held
        if not start <= first <= end <= start + len(held):
            step = self.chunks[0] * max(_LEAST_HELD_ITEMS // max(self.chunks[0], 1), 1) or 1
            rest = held[first - start :] if start <= first else held[:0]
            fresh = self._read(slice(first + len(rest), -(-end // step) * step))
            start, held = self._held = first, np.concatenate([rest, fresh]) if len(rest) else fresh
        return held[first - start : end - start]

    def _read(self, where: Any) -> Array:
        if not self._is_checked:
            self._check()
        try:
            return np.asarray(self._node[where], self.dtype)
        except _DAMAGE as error:
            raise self.store.job.fault(f"cannot be read: {error}", self.name) from error

    def _check(self) -> None:
        job, node = self.store.job, self._node
        codecs = (*node.filters, *node.compressors)
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
            raise job.fault("is pickled, and pickles are never loaded", self.name)
        chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize
        job.require_in_memory(f"{self.name}: one chunk", chunk_bytes)
        # zarr writes no chunk that has only zeros. Among entries, one was more likely not copied.
        is_of_entries = self.name.endswith(("/data", "/indices")) and "indptr" in self.parent
        if is_of_entries and self.size and node.nchunks_initialized < node.nchunks:
            job.sink.note_assumed(f"the chunks that {self.name} lacks hold only zeros")
        self._is_checked = True
