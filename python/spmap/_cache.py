"""Build a file once, and reuse it from then on."""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from . import _dataset
from ._dataset import Dataset
from ._errors import CorruptError, FormatError, with_parts
from ._types import StrPath
from ._write_options import to_json
from ._writer import save

_KEY_ATTRIBUTE = "spmap.cache_key"


def cached(path: StrPath, build: Callable[[], Any], *, key: Any = None) -> Dataset:
    """Opens `path`, after saving `build()` there if it is missing or was built for another key.

    If several processes call it at once, one builds and the others wait. A file that fails to
    open as damaged is built anew; a file that is not spmap's is left alone, with a FormatError.

    Args:
        path: The file. Missing folders are made.
        build: Returns anything that `save` takes.
        key: Any value that JSON can hold, such as a version or the settings of the build. It is
            kept among the attributes. With None, any file that is there is good.
    """
    path = os.fsdecode(path)
    # As text, since Python holds True and 1 equal, and a list and a tuple not.
    key_text = None if key is None else to_json(json.loads(to_json(key)), sort_keys=True)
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
        built = build()
        attrs = built.attrs if isinstance(built, Dataset) else {}
        attrs.pop(_KEY_ATTRIBUTE, None)
        save(path, built, attrs=attrs if key is None else {**attrs, _KEY_ATTRIBUTE: key_text})
        return _dataset.open(path)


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
