"""Downloading whole objects into local files, for the inputs of a conversion."""

import concurrent.futures
import contextlib
import errno
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from .. import _core
from .._core import StoreFailure
from .failures import RANGE_PAST_END, StoreError, numbered_error, status_of
from .filesystems import class_of
from .ranges import CHUNK_BYTES, CONTENT_RANGE, streaming_get
from .session import SILENCES, Pulse, Session

_Result = TypeVar("_Result")

#: One connection to a store is several times slower than the network.
_PART_BYTES = 16 << 20
_THREADS = 8
_NO_END = 1 << 62
# What the `info` of fsspec's file systems calls the things that change with an object.
_VERSION_KEYS = (
    *("ETag", "etag", "generation", "VersionId", "version_id", "CRC"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "updated", "created"),
)


def download(
    session: Session, name: str, descriptor: int, most_bytes: int | None
) -> tuple[str, bool]:
    """As ObjectStore::download. Returns the version, and whether the file has all of it."""
    with Transfers(session) as transfers:
        copy = Copy(transfers, name, most_bytes or _NO_END)
        copy.save_to(lambda: os.dup(descriptor))
        transfers.complete([copy])
    return copy.version or "", copy.size_bytes is not None and copy.size_bytes <= copy.most_bytes


def probe(transfers: "Transfers", name: str) -> "Copy":
    """Asks for one byte, which raises what reading would. A signed URL may allow no HEAD."""
    copy = Copy(transfers, name, 1)
    copy.fetch_first()
    return copy


@contextlib.contextmanager
def writing_copy(name: str) -> Iterator[None]:
    """Makes a fault of the local disk an error about `name`, which is not tried again."""
    try:
        yield
    except OSError as error:
        cause = f"cannot write its copy beside the target, or in $TMPDIR: {error.strerror}"
        raise numbered_error(OSError, error.errno or errno.EIO, cause, name) from None


class Transfers:
    """Runs work on several threads. When the block is left, no more is written."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.done_bytes = self.total_bytes = 0
        self._caller = threading.current_thread()
        self._pool = concurrent.futures.ThreadPoolExecutor(_THREADS, "spmap-download")
        self._lock = threading.Lock()
        self._has_ended = False

    def __enter__(self) -> "Transfers":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._has_ended = True
        self._pool.shutdown(cancel_futures=True)

    @contextlib.contextmanager
    def unless_ended(self) -> Iterator[None]:
        with self._lock:
            if self._has_ended:
                raise concurrent.futures.CancelledError
            yield

    def watch(self) -> None:
        """Raises after Ctrl-C, or on the pool when nobody waits for the work."""
        if threading.current_thread() is not self._caller:
            with self.unless_ended():
                return
        if self.done_bytes > CHUNK_BYTES:
            _core.report_download(self.done_bytes, self.total_bytes)
        else:
            _core.heed_interruptions()

    def run_all(self, works: Iterable[Callable[[], _Result]]) -> list[_Result]:
        """Their results in order, or the first failure."""
        futures = [self._pool.submit(work) for work in works]
        return [self._result_of(future) for future in futures]

    def _result_of(self, future: "concurrent.futures.Future[_Result]") -> _Result:
        while True:
            self.watch()
            if concurrent.futures.wait([future], 0.05).done:
                return future.result()

    def complete(self, copies: list["Copy"]) -> None:
        """The first answer for an object tells its size, and whether the server takes ranges."""
        rests = self.run_all(copy.fetch_first for copy in copies)
        self.run_all(part.fetch for rest in rests for part in rest)


class Copy:
    """One version of an object, or of its first `most_bytes`."""

    def __init__(self, transfers: Transfers, name: str, most_bytes: int = _NO_END) -> None:
        self.transfers, self.name, self.most_bytes = transfers, name, most_bytes
        self.version: str | None = None
        self.size_bytes: int | None = None
        self.is_page = False
        self._open: Callable[[], int] | None = None

    def save_to(self, open_file: Callable[[], int]) -> None:
        """The file is opened for each write, since a folder may have thousands."""
        self._open = open_file

    def fetch_first(self) -> "list[_Part]":
        """Returns the parts that are left."""
        first = _Part(self, 0, min(_PART_BYTES, self.most_bytes), is_first=True)
        first.fetch()
        if self.size_bytes is None:
            return [_Part(self, first.end, self.most_bytes)] if first.end < self.most_bytes else []
        end = min(self.size_bytes, self.most_bytes)
        starts = range(first.end, end, _PART_BYTES)
        return [_Part(self, start, min(start + _PART_BYTES, end)) for start in starts]

    def identify(self, size_bytes: int | None, tag: object) -> None:
        """Every answer must be about the version that the first was about."""
        version = f"{size_bytes} {tag}"
        if self.version is None:
            self.version, self.size_bytes = version, size_bytes
            self.transfers.total_bytes += size_bytes or 0
        elif version != self.version:
            raise self.replaced()

    def replaced(self) -> OSError:
        cause = "it was replaced while it was being read"
        return numbered_error(OSError, errno.ESTALE, cause, self.name)

    def write(self, offset: int, chunk: bytes) -> None:
        if self._open is None:
            return
        with self.transfers.unless_ended(), writing_copy(self.name):
            with open(self._open(), "wb", buffering=0) as file:
                written = 0
                while written < len(chunk):
                    written += os.pwrite(file.fileno(), chunk[written:], offset + written)
            self.transfers.done_bytes += len(chunk)


class _Part:
    """The bytes from `start` to `end`. After a failure, it goes on from where it was."""

    #: The importers decompress what a server has compressed, or says it has.
    encodings: tuple[str, ...] = ("identity", "", "gzip", "x-gzip")

    def __init__(self, copy: Copy, start: int, end: int, is_first: bool = False) -> None:
        self.start, self.end = start, end
        self._copy, self._is_first = copy, is_first
        self._pulse = Pulse()

    @property
    def header(self) -> str:
        return f"bytes={self.start}-{'' if self.end == _NO_END else self.end - 1}"

    def fetch(self) -> None:
        """It gives up only when the session's retries have brought no more bytes."""
        transfers, name = self._copy.transfers, self._copy.name
        session, silences = transfers.session, 0
        kind = class_of(session.names.address(name))
        get = streaming_get(kind) if session.is_async(name) else None
        work = functools.partial(self._stream, get) if get else self._read
        # A stream has a pulse for each packet, and a file only for each block.
        limit_s, most_silences = (session.timeout_s, SILENCES) if get else (None, 1)
        while True:
            start = self.start
            try:
                session.run(name, work, limit_s=limit_s, watch=transfers.watch)
                return
            except TimeoutError:
                silences = 1 if self.start > start else silences + 1
                if silences >= most_silences:
                    raise
            except ConnectionError:
                if self.start == start:
                    raise

    async def _stream(
        self, get: Callable[..., Awaitable[int]], filesystem: Any, path: str, pulse: Pulse
    ) -> None:
        self._pulse = pulse
        while self.start < self.end:
            start = self.start
            try:
                await get(filesystem, path, self)
            except Exception as error:
                if status_of(error) != RANGE_PAST_END:
                    raise
            if self.start == start:
                self._end_here()

    async def receive(
        self, status: int, headers: Mapping[str, str], read: Callable[[int], Awaitable[bytes]]
    ) -> int:
        """Takes an answer, for a function of `streaming_get`."""
        self._pulse()
        copy, match = self._copy, CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
        if match and int(match[1]) <= self.start <= int(match[2]):
            position, promised, size = int(match[1]), int(match[2]) + 1, match[3]
        elif status == 200 and not match:
            position, size = 0, headers.get("content-length", "")
            promised = int(size) if size.isdigit() else _NO_END
            if self._is_first:
                self.end = copy.most_bytes  # The server ignores ranges, so this answer has all.
        else:
            cause = f"the server answers a request for {self.header} with other bytes"
            raise StoreError(StoreFailure.permanent, cause)
        tag = headers.get("etag") or headers.get("last-modified")
        copy.identify(int(size) if size.isdigit() else None, tag)
        copy.is_page = headers.get("content-type", "").startswith("text/html")
        self.end = min(self.end, _NO_END if copy.size_bytes is None else copy.size_bytes)

        end = min(self.end, promised)
        while position < end and (chunk := await read(min(end - position, CHUNK_BYTES))):
            self._take(chunk[self.start - position :], self._pulse)
            position += len(chunk)
        if position == promised:
            await read(1)  # A connection is used again only if its answer was read to the end.
        elif position < end and promised != _NO_END:
            raise StoreError(StoreFailure.temporary, "the answer was cut short")
        elif position < self.start:
            raise copy.replaced()
        elif position < end:
            self._end_here()
        return self.start

    def _read(self, filesystem: Any, path: str, pulse: Pulse) -> None:
        """Reads all as one part, since an archive's member can only be read in order."""
        copy = self._copy
        self._identify(filesystem, path)
        self.end = min(copy.most_bytes, _NO_END if copy.size_bytes is None else copy.size_bytes)
        with filesystem.open(path, "rb") as file:
            if self.start:
                file.seek(self.start)
            while self.start < self.end:
                if chunk := file.read(min(self.end - self.start, CHUNK_BYTES)):
                    self._take(chunk, pulse)
                else:
                    self._end_here()
        self._identify(filesystem, path)

    def _identify(self, filesystem: Any, path: str) -> None:
        filesystem.invalidate_cache()
        info = filesystem.info(path)
        if info["type"] == "directory":
            raise StoreError(StoreFailure.missing, "it is a folder")
        self._copy.identify(info.get("size"), [info[key] for key in _VERSION_KEYS if key in info])

    def _take(self, chunk: bytes, pulse: Pulse) -> None:
        pulse()
        self._copy.write(self.start, chunk)
        self.start += len(chunk)

    def _end_here(self) -> None:
        """The store has no more. That is the object's end, unless it was known to be longer."""
        if (self._copy.size_bytes or 0) > self.start:
            raise self._copy.replaced()
        self._copy.size_bytes = self.end = self.start
