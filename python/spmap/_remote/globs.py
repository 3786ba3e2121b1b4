"""Globs in URLs, by the rules of local ones."""

import contextlib
import errno
import fnmatch
import re
from typing import Any

from .._errors import make_error
from .failures import numbered_error
from .folders import entries_in, has_object, plain_name
from .session import Pulse, Session

_MAGIC = re.compile(r"[*?\[]")


def expand(session: Session, name: str) -> list[str]:
    """The names that `name` matches. One that is no glob, or that exists as it is, matches itself.

    On a web server it reads the links of index pages.
    """
    address = session.names.address(name)
    levels = address.location.rstrip("/").split("/")
    # The brackets of an IPv6 address are no glob.
    first = next(
        (n for n, level in enumerate(levels) if _MAGIC.search(level) and (n or not address.is_web)),
        None,
    )
    if first is None:
        return [name]
    if session.is_async(name):
        session.run(name, _forget_listings)
    if _exists(session, name):
        return [name]
    if "**" in levels:
        cause = "a glob cannot have **; use one * for each level, or a list"
        raise make_error(ValueError, cause, file=name)
    start = name.removesuffix(address.location) + "".join(f"{each}/" for each in levels[:first])
    folders, files = [start], []
    for level in levels[first:]:
        found = [entry for folder in folders for entry in _matches(session, folder, level)]
        folders = [f"{each}/" for each, is_folder in found if is_folder]
        files = [each for each, is_folder in found if not is_folder]
    matches = [each[:-1] for each in folders] + ([] if name.endswith("/") else files)
    if not matches:
        cause = "no such file, and no file matches it"
        raise numbered_error(FileNotFoundError, errno.ENOENT, cause, name)
    return list(dict.fromkeys(matches))


async def _forget_listings(filesystem: Any, path: str, pulse: Pulse) -> None:
    """An earlier open may share this file system, and gcsfs for one remembers what it listed."""
    filesystem.invalidate_cache()


def _exists(session: Session, name: str) -> bool:
    # S3 denies a missing key to one who may list only some prefixes.
    with contextlib.suppress(PermissionError):
        if session.call(name, "exists"):
            return True
        if not session.names.address(name).is_web:
            return False
    # Where nothing may be listed, a dataset shows only by its manifest.
    return has_object(session, f"{name.removesuffix('/')}/MANIFEST")


def _matches(session: Session, folder: str, pattern: str) -> list[tuple[str, bool]]:
    """The names in `folder` that fit, and whether each is a folder."""
    pattern = plain_name(session, folder, pattern)
    found = []
    for leaf, is_folder in entries_in(session, folder):
        plain = plain_name(session, folder, leaf)
        is_hidden = plain.startswith(".") and not pattern.startswith(".")
        if not is_hidden and fnmatch.fnmatchcase(plain, pattern.replace("[^", "[!")):
            found.append((folder + leaf, is_folder))
    return found
