"""What lies at a URL and below it, and the download of a whole folder."""

import contextlib
import errno
import functools
import os
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urljoin

from .._errors import make_error
from .downloads import Copy, Transfers, probe, writing_copy
from .failures import numbered_error, refusal
from .filesystems import path_of
from .session import Pulse, Session

_MANIFEST = "MANIFEST"
#: Version 2 of zarr has these, and index pages hide names that start with a dot.
_ZARR_FILES = (".zgroup", ".zarray", ".zattrs")
_MOST_LEVELS = 32  # Links on a server may lead in a circle.


def entries_in(session: Session, folder: str) -> list[tuple[str, bool]]:
    """The names in `folder` as a URL has them, and whether each is a folder."""
    return _entries(Transfers(session), folder)


def plain_name(session: Session, folder: str, leaf: str) -> str:
    is_web = session.names.address(folder).is_web
    return unquote(leaf, errors="surrogateescape") if is_web else leaf


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


async def _list_page(filesystem: Any, url: str, pulse: Pulse) -> list[dict[str, str]]:
    """As fsspec's `ls`, which misses links such as "http-1.txt" and "./a:b", and keeps "&amp;"."""
    client, links = await filesystem.set_session(), _Links()
    async with client.get(filesystem.encode_url(url), **filesystem.kwargs) as answer:
        if answer.status >= 300:
            raise refusal(answer.status)
        if answer.headers.get("Content-Type", "text/html").startswith("text/html"):
            links.feed(await answer.text(errors="ignore"))
    folder = urljoin(str(answer.url), ".")
    # Servers differ in what they quote, so the folder is told by its plain name.
    entries = []
    for link in links.targets:
        with contextlib.suppress(ValueError):  # A page may link to what is no URL.
            parent, _, leaf = (target := urljoin(folder, link)).rstrip("/").rpartition("/")
            if unquote(f"{parent}/") == unquote(folder):
                kind = "directory" if target.endswith("/") else "file"
                entries.append({"name": url.partition("?")[0] + leaf, "type": kind})
    return entries


def _entries(transfers: Transfers, folder: str, must_exist: bool = False) -> list[tuple[str, bool]]:
    session, folder = transfers.session, folder.removesuffix("/") + "/"
    is_web = session.names.address(folder).is_web
    try:
        if is_web and session.is_async(folder):
            entries = session.run(folder, _list_page, watch=transfers.watch)
        else:
            entries = session.call(folder, "ls", detail=True, watch=transfers.watch)
    except FileNotFoundError:
        # In a bucket, a folder may be only a marker. On a server, its files would be left out.
        if must_exist and is_web:
            cause = "cannot list the folder: it has no index page"
            raise numbered_error(FileNotFoundError, errno.ENOENT, cause, folder) from None
        return []
    except PermissionError as error:
        cause = f"cannot list the folder: {vars(error)['cause']}"
        raise numbered_error(PermissionError, errno.EKEYREJECTED, cause, folder) from None
    path = path_of(session.names.address(folder))
    path = path.partition("?")[0] if is_web else path
    found: dict[str, bool] = {}
    for entry in entries:
        parent, _, leaf = entry["name"].rstrip("/").rpartition("/")
        plain = plain_name(session, folder, leaf)
        # A listing may hold the folder's own marker, and a page links to anywhere.
        is_child = parent.strip("/") == path.strip("/") and plain not in ("", ".", "..")
        if is_child and not {*plain} & {"/", "\0"} and not (is_web and {*leaf} & {"?", "#"}):
            found[leaf] = found.get(leaf, False) or entry["type"] == "directory"
    return sorted(found.items())


def has_object(session: Session, name: str) -> bool:
    """As ObjectStore::has_object."""
    return _has_object(Transfers(session), name)


def _has_object(transfers: Transfers, name: str) -> bool:
    is_web = transfers.session.names.address(name).is_web
    try:
        # Web servers have many ways to say no, and some send a page for any name.
        return not (probe(transfers, name).is_page and is_web)
    except (FileNotFoundError, PermissionError):
        return False
    except OSError as error:
        if is_web and error.errno == errno.EREMOTEIO:
            return False
        raise


def kind_of(session: Session, name: str) -> Literal["regular", "directory", "missing"]:
    """As ObjectStore::kind_of. A dataset is found even where nothing may be listed."""
    is_web = session.names.address(name).is_web
    manifest = f"{name.removesuffix('/')}/{_MANIFEST}"
    denial = None
    try:
        if not name.endswith("/"):
            is_page = probe(Transfers(session), name).is_page and is_web
            return "directory" if is_page and has_object(session, manifest) else "regular"
    except FileNotFoundError:
        pass
    except PermissionError as error:
        denial = vars(error)["cause"]
    if has_object(session, manifest):
        return "directory"
    try:
        if entries_in(session, name):
            return "directory"
    except PermissionError:
        if not denial and is_web:
            return "directory"  # So answers a web server for one that has no index page.
        if not denial:
            raise
    if denial:
        raise numbered_error(PermissionError, errno.EKEYREJECTED, denial, name)
    return "missing"


def download_folder(session: Session, name: str, local: str) -> None:
    """As ObjectStore::download_folder."""
    with Transfers(session) as transfers:
        name = name.removesuffix("/")
        hides_files = session.names.address(name).is_web and any(
            _has_object(transfers, f"{name}/{each}") for each in _ZARR_FILES
        )
        list_all = functools.partial(_all_entries, transfers, _ZARR_FILES if hides_files else ())
        copies = []
        folders = {name: local}
        for _ in range(_MOST_LEVELS):
            listings = transfers.run_all(functools.partial(list_all, each) for each in folders)
            outer, folders = folders, {}
            for (folder, parent), entries in zip(outer.items(), listings, strict=True):
                for leaf, is_folder in entries:
                    path = os.path.join(parent, plain_name(session, folder, leaf))
                    with writing_copy(f"{folder}/{leaf}"):
                        (Path.mkdir if is_folder else Path.touch)(Path(path))
                    if is_folder:
                        folders[f"{folder}/{leaf}"] = path
                    else:
                        copies.append(copy := Copy(transfers, f"{folder}/{leaf}"))
                        copy.save_to(functools.partial(os.open, path, os.O_WRONLY))
        if folders:
            cause = f"it has more than {_MOST_LEVELS} levels of folders"
            raise make_error(OSError, cause, file=name)
        transfers.complete(copies)


def _all_entries(
    transfers: Transfers, hidden: tuple[str, ...], folder: str
) -> list[tuple[str, bool]]:
    entries = _entries(transfers, folder, must_exist=True)
    unlisted = [(each, False) for each in hidden if (each, False) not in entries]
    return entries + [each for each in unlisted if _has_object(transfers, f"{folder}/{each[0]}")]
