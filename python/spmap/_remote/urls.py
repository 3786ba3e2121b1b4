"""Telling URLs from paths, and giving each a name that holds no secret.

Stored pickles refer to `Names` and `Access`, so they must stay in this module.
"""

import os
import re
from typing import Any, NamedTuple

from .._errors import make_error

_SCHEME = r"[A-Za-z0-9+_-]{2,}"
_URL = re.compile(rf"((?:{_SCHEME}::)*)({_SCHEME})://(.*)", re.DOTALL)
_LOCAL = re.compile(r"(?:file|local)://(?:localhost(?=/))?(.*)", re.DOTALL | re.IGNORECASE)
# A password may hold a slash that nobody has quoted, as S3's secret keys do.
_LOGIN = re.compile(r"[^/?#]*@|[^/?#:@\[]*:(?!\d+(?:[/?#]|$))[^@]*@")
_NAME_PREFIX = re.compile(rf"{_SCHEME}://(?:\d+@)?")
# Elsewhere than in HTTP, a lone "?" is a glob and "#" an ordinary character.
_WEB_QUERY, _OTHER_QUERY = re.compile(r"[?#]"), re.compile(r"\?[\w.-]+=")
#: In a name, it ends the URL of an archive: zip://s3://bucket/all.zip!/train.spmap
_IN_ARCHIVE = "!/"
WEB_SCHEMES = ("http", "https")


def is_universal_path(path: object) -> bool:
    """Whether it is like UPath, whose str() is its URL."""
    return hasattr(path, "storage_options") and bool(getattr(path, "protocol", None))


def is_url(path: object) -> bool:
    if not isinstance(path, str):
        if is_universal_path(path):
            return True
        if not isinstance(path, bytes | os.PathLike):
            return False
        path = os.fsdecode(path)
    return "://" in path and _URL.match(path) is not None


def local_path(url: str) -> str | None:
    """The path of a file:// URL, taken literally as fsspec does. None for any other."""
    match = _LOCAL.match(url)
    return match[1] if match else None


class Access(NamedTuple):
    """All of a URL but its host and path. These parts may be secret, so they have no repr."""

    wrappers: str  #: Such as "simplecache::".
    scheme: str
    login: str  #: With its "@".
    query: str  #: With its "?".
    container: str  #: The URL of the archive, or whatever else follows "::".
    options: dict[str, Any]

    def __repr__(self) -> str:
        return f"<access to {self.scheme}://>"


class Address(NamedTuple):
    access: Access
    location: str  #: Host and path.

    @property
    def is_web(self) -> bool:
        return self.access.scheme in WEB_SCHEMES

    @property
    def is_chained(self) -> bool:
        return bool(self.access.wrappers or self.access.container)

    @property
    def link(self) -> str:
        """The URL without the rest of its chain."""
        access = self.access
        return f"{access.scheme}://{access.login}{self.location}{access.query}"

    @property
    def links(self) -> list["Address"]:
        """This address, and those of the containers that it lies in."""
        container = self.access.container
        return [self, *(parse(container, {}).links if is_url(container) else ())]


def parse(url: str, options: dict[str, Any]) -> Address:
    match = _URL.match(url)
    assert match
    wrappers, scheme, rest = match.groups()
    container = ""
    if is_web := scheme.lower() in WEB_SCHEMES:
        scheme = scheme.lower()
    else:
        rest, _, container = rest.partition("::")
    login = match[0] if (match := _LOGIN.match(rest)) else ""
    location, query = rest[len(login) :], ""
    if match := (_WEB_QUERY if is_web else _OTHER_QUERY).search(location):
        location, query = location[: match.start()], location[match.start() :]
    if is_web:
        query = query.partition("#")[0]  # No server gets it.
    return Address(Access(wrappers, scheme, login, query, container, options), location)


def _without_secrets(url: str) -> str:
    if not is_url(url):
        return url
    access, location = parse(url, {})
    container = access.container and f"::{_without_secrets(access.container)}"
    return f"{access.scheme}://{location}{container}"


class Names:
    """A name is a prefix, which stands for an Access, and then the URL's host and path.

    So a name ends as its file's does, and the names below and beside it have the same access. The
    prefix is "scheme://". Another access with that scheme gets "scheme://2@", and so on.
    """

    def __init__(self) -> None:
        self._accesses: dict[str, Access] = {}
        self._prefixes: dict[tuple[str, ...], list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._accesses)

    def add(self, url: str, options: dict[str, Any]) -> str:
        access, location = parse(url, options)
        alike = self._prefixes.setdefault(access[:-1], [])
        for prefix in alike:
            if self._accesses[prefix].options == options:
                return prefix + location
        container = access.container and _without_secrets(access.container) + _IN_ARCHIVE
        prefix = f"{access.scheme}://{container}"
        if prefix in self._accesses:
            prefix = f"{access.scheme}://{len(self._accesses) + 1}@{container}"
        self._accesses[prefix] = access
        alike.append(prefix)
        return prefix + location

    def address(self, name: str) -> Address:
        ends = [match.end() for match in re.finditer(_IN_ARCHIVE, name)]
        if match := _NAME_PREFIX.match(name):
            ends += match.end(), name.index("://") + 3
        for end in ends:
            if access := self._accesses.get(name[:end]):
                return Address(access, name[end:])
        raise make_error(FileNotFoundError, "it is not among the URLs that were given")
