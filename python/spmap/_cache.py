"""Build a file once, and reuse it from then on."""

import errno
import fcntl
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from . import _dataset
from ._dataset import Dataset
from ._errors import CorruptError, FormatError, make_error, with_parts
from ._remote import Places
from ._types import StrPath
from ._write_options import to_json
from ._writer import save

_KEY_ATTRIBUTE = "spmap.cache_key"
_MOST_ATTEMPTS = 5


def cached(
    path: StrPath,
    build: Callable[[], Any],
    *,
    key: Any = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Opens `path`, after saving `build()` there if it is missing or was built for another key.

    If several processes call it at once, one builds and the others wait. A file that fails to
    open as damaged is built anew; a file that is not spmap's is left alone, with a FormatError.
    At a URL each of them builds, and on S3 all then open the file of the first to finish.

    Args:
        path: The file, or its URL. Missing folders are made.
        build: Returns anything that `save` takes.
        key: Any value that JSON can hold, such as a version or the settings of the build. It is
            kept among the attributes. With None, any file that is there is good.
        storage_options: For the file system of a URL.
    """
    places = Places(storage_options, cache_size=0)
    url, path = path, _dataset.native_path(path, places)
    # As text, since Python holds True and 1 equal, and a list and a tuple not.
    key_text = None if key is None else to_json(json.loads(to_json(key)), sort_keys=True)
    if places.has_urls:
        return _cached_at_url(
            places,
            path,
            lambda: _dataset.open(url, storage_options=storage_options),
            build,
            key_text,
        )
    if (data := _open_if_current(path, key_text)) is not None:
        return data
    with ExitStack() as stack:
        try:
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            stack.enter_context(_locked(_lock_path(path)))
        except OSError as error:
            raise with_parts(error, file=path) from None
        if (data := _open_if_current(path, key_text)) is not None:
            return data
        _save_built(path, build(), key_text)
        return _dataset.open(path)


def _save_built(path: str, built: Any, key_text: str | None, sync: bool = True) -> None:
    attrs = built.attrs if isinstance(built, Dataset) else {}
    attrs.pop(_KEY_ATTRIBUTE, None)
    if key_text is not None:
        attrs = {**attrs, _KEY_ATTRIBUTE: key_text}
    save(path, built, attrs=attrs, sync=sync)


def _cached_at_url(
    places: Places,
    name: str,
    open_url: Callable[[], Dataset],
    build: Callable[[], Any],
    key_text: str | None,
) -> Dataset:
    """The upload is conditional where it can be, so that it replaces no file that others read."""
    from ._remote import globs, writing

    session = places.session

    def open_if_current() -> Dataset | None:
        try:
            if globs.expand(session, name) != [name]:
                return None  # It is missing, and its name has brackets that match other files.
            data = open_url()
        except (FileNotFoundError, CorruptError):
            return None
        except FormatError:
            if any(start for _, start in filter(None, writing.read_versions(session, [name], 1))):
                raise
            return None
        return data if key_text in (None, data.attrs.get(_KEY_ATTRIBUTE)) else None

    if (data := open_if_current()) is not None:
        return data
    writing.require_writable(session, name)
    if writing.has_folder(session, name):
        raise with_parts(
            IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name), file=name
        )
    with tempfile.TemporaryDirectory(prefix="spmap-") as folder:
        local = os.path.join(folder, "built.spmap")
        last_tag = None
        for _ in range(_MOST_ATTEMPTS):
            (version,) = writing.read_versions(session, [name], 1)
            if (data := open_if_current()) is not None:
                return data
            if not os.path.exists(local):
                _save_built(local, build(), key_text, sync=False)
            tag = version[0] if version else ""
            if tag == last_tag:  # The store has refused a condition that holds.
                writing.upload(session, local, name)
                continue
            last_tag = tag
            try:
                writing.upload_if(session, local, name, tag)
            except OSError as error:
                if error.errno != errno.ENOTSUP:
                    raise
                writing.upload(session, local, name)
    raise make_error(OSError, "other processes keep replacing it, for another key", file=name)


def _open_if_current(path: str, key_text: str | None) -> Dataset | None:
    if not os.path.exists(path):  # Or a name with brackets would be taken for a glob.
        return None
    try:
        data = _dataset.open(path)
    except (FileNotFoundError, CorruptError):
        return None
    except FormatError:
        if os.path.getsize(path) == 0:
            return None
        raise
    return data if key_text in (None, data.attrs.get(_KEY_ATTRIBUTE)) else None


def _lock_path(path: str) -> str:
    """A name that is not the user's own, as `path`.lock may be, and is never too long."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".spmap-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.lock")


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """Holds a lock that ends with the process, on a file that is removed afterwards."""
    while True:
        with open(path, "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                if _is_file_at(file.fileno(), path):  # Else the last holder has removed it.
                    try:
                        yield
                    finally:
                        with suppress(OSError):
                            os.unlink(path)
                    return
            finally:
                # Closing is not enough if build() has forked.
                fcntl.flock(file, fcntl.LOCK_UN)


def _is_file_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False
