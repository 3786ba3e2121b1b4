"""URLs in the place of paths. The library reads them through a store that fsspec fills.

The library gets names without secrets (`urls`), and queues the ranges that it wants. A thread with
an event loop (`service`) hands each to its `session`, which reads it (`ranges`) from one of the
`filesystems`. Nothing but `urls` is imported until a URL is named.
"""

import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from .. import _core
from .._errors import make_error, with_parts
from .._types import StrPath
from .._write_options import size_in_bytes
from .urls import Names, is_universal_path, is_url, local_path

if TYPE_CHECKING:
    from .session import Session

__all__ = ["DEFAULT_CACHE_SIZE", "Places", "is_url", "path_text"]

DEFAULT_CACHE_SIZE = "20GB"
_DEFAULT_CACHE_SIZE_BYTES = size_in_bytes("cache_size", DEFAULT_CACHE_SIZE)


class _Scopes(threading.local):
    """One for each `with places` that this thread is in."""

    def __init__(self) -> None:
        self.entered: list[_core.RemoteScope | None] = []


_scopes = _Scopes()


class Places:
    """The paths and URLs of one call, and the store that serves them.

    Give the library `places.name(path)`, and call it within `with places`. Name the URLs before
    that block. What the call returns keeps the store for as long as it needs it. A copy or a pickle
    has the same names and options, but no connection until it is used.
    """

    def __init__(
        self,
        storage_options: Mapping[str, Any] | None = None,
        cache_dir: StrPath | None = None,
        cache_size: int | str = DEFAULT_CACHE_SIZE,
    ) -> None:
        if storage_options is not None and not isinstance(storage_options, Mapping):
            kind = type(storage_options).__name__
            raise make_error(TypeError, f"storage_options must be a dict, not {kind}")
        self._storage_options = dict(storage_options or ())
        self._cache_dir = "" if cache_dir is None else _cache_folder(cache_dir)
        self._cache_size_bytes = (
            _DEFAULT_CACHE_SIZE_BYTES
            if cache_size is DEFAULT_CACHE_SIZE
            else size_in_bytes("cache_size", cache_size, lowest=0)
        )
        self._names = Names()
        self._connection: tuple[Session, _core.RemoteOptions] | None = None

    def name(self, path: StrPath) -> str:
        """A local path as it is, and a URL without its secrets, which are remembered."""
        text = path_text(path)
        if not is_url(text):
            return text
        if (local := local_path(text)) is not None:
            return local
        from .filesystems import require_filesystems

        options = self._storage_options
        if is_universal_path(path):
            options = {**path.storage_options, **options}  # type: ignore[union-attr]
        name = self._names.add(text, options)
        require_filesystems(self._names.address(name), name)
        return name

    @property
    def has_urls(self) -> bool:
        return bool(self._names)

    @property
    def session(self) -> "Session":
        """Runs calls of a file system. It is closed when this object and its store are gone."""
        return self._connect()[0]

    def locate(self, name: str) -> tuple[Any, str]:
        """The file system of a name, or of one below or beside it, and the path in that.

        The path may hold secrets, and so may what the file system raises. See `Session.run`.
        """
        return self.session.locate(name)

    def _connect(self) -> "tuple[Session, _core.RemoteOptions]":
        if self._connection is None:
            from .session import connect

            self._connection = connect(self._names, self._cache_dir, self._cache_size_bytes)
        return self._connection

    def __enter__(self) -> Self:
        _scopes.entered.append(_core.RemoteScope(self._connect()[1]) if self._names else None)
        return self

    def __exit__(self, *exception: object) -> None:
        if scope := _scopes.entered.pop():
            scope.end()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connection": None}


def path_text(path: StrPath) -> str:
    """The path or URL as a str, secrets and all."""
    try:
        text = str(path) if is_universal_path(path) else os.fsdecode(path)
    except TypeError as error:
        raise with_parts(error) from None
    if "\0" in text:
        shown = "this URL" if is_url(text) else repr(text[:80])
        raise make_error(
            ValueError,
            f"a path cannot hold a NUL character, as {shown} does; spmap.restore opens bytes",
        )
    return text


def _cache_folder(path: StrPath) -> str:
    text = path_text(path)
    folder = local_path(text) if is_url(text) else text
    if not folder:
        raise make_error(ValueError, "cache_dir must be a local folder; cache_size=0 turns it off")
    return os.path.join(os.getcwd(), os.path.expanduser(folder))
