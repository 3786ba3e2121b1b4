"""Reading one range from a file system, with one GET.

`cat_file` neither checks that an answer is the range that was asked for, nor gives a byte before it
has all. So for HTTP and S3, the request is made with the file system's own client.
"""

import functools
import re
import struct
import zipfile
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol
from urllib.parse import unquote, urljoin, urlsplit
from weakref import WeakKeyDictionary

from .._core import RangeRequest, StoreFailure
from .failures import RANGE_PAST_END, StoreError, refusal, status_of
from .filesystems import Filesystem, base_named

#: From a server that ignores Range, at most this much is read in vain for one request.
_MOST_SKIPPED_BYTES = 4 << 20
CHUNK_BYTES = 1 << 20
CONTENT_RANGE = re.compile(r"\s*bytes[ =](\d+)-(\d+)/(\d+|\*)\s*", re.IGNORECASE)
#: A member's local header. It ends with the sizes of the name and the extras that follow it.
_ZIP_HEADER = struct.Struct("<26xHH")

_member_starts: WeakKeyDictionary[Any, dict[zipfile.ZipInfo, int]] = WeakKeyDictionary()


async def read_range(filesystem: Filesystem, path: str, request: RangeRequest) -> None:
    """Appends what the object has of the range."""
    inner, start, end = filesystem.inner, request.offset, request.offset + request.size_bytes
    try:
        if not filesystem.is_async:
            request.append(await filesystem.on_thread(_read_blocking, inner, path, start, end))
        elif get := streaming_get(inner.__class__):
            # A server may give less than it is asked for, and say so.
            while start < end:
                start = await get(inner, path, _Wanted(start, end, request.append))
        else:
            request.append(bytes(await inner._cat_file(path, start=start, end=end)))
    except Exception as error:
        if status_of(error) != RANGE_PAST_END:
            raise


def _read_blocking(filesystem: Any, path: str, start: int, end: int) -> bytes:
    archive = getattr(filesystem, "zip", None)
    member = archive.NameToInfo.get(path) if isinstance(archive, zipfile.ZipFile) else None
    if isinstance(archive, zipfile.ZipFile) and not member:
        raise FileNotFoundError  # An older fsspec would raise KeyError.
    is_encrypted = member and member.flag_bits & 1
    if not member or member.compress_type != zipfile.ZIP_STORED or is_encrypted:
        return _cat_range(filesystem, path, start, end)
    # To seek in a member, zipfile before Python 3.12 reads it from its start.
    file = filesystem.fo
    if member not in (starts := _member_starts.setdefault(archive, {})):
        file.seek(member.header_offset)
        starts[member] = sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))) + file.tell()
    file.seek(starts[member] + min(start, member.file_size))
    return bytes(file.read(max(0, min(end, member.file_size) - start)))


def _cat_range(filesystem: Any, path: str, start: int, end: int) -> bytes:
    from fsspec.caching import BytesCache, ReadAheadCache
    from fsspec.spec import AbstractFileSystem

    if getattr(filesystem.cat_file, "__func__", None) is not AbstractFileSystem.cat_file:
        return bytes(filesystem.cat_file(path, start=start, end=end))
    # That one would read 5 MiB ahead in vain. Not every `open` takes an option against it.
    with filesystem.open(path, "rb") as file:
        if isinstance(getattr(file, "cache", None), BytesCache | ReadAheadCache):
            file.cache.blocksize = 0
        file.seek(start)
        return bytes(file.read(end - start))


class Receiver(Protocol):
    """Says what a GET asks for, and takes the answer. The names of `headers` are in lower case."""

    end: int
    #: The values of Content-Encoding that it accepts. The body is never decoded.
    encodings: tuple[str, ...]

    @property
    def header(self) -> str: ...
    async def receive(
        self, status: int, headers: Mapping[str, str], read: Callable[[int], Awaitable[bytes]]
    ) -> int: ...


class _Wanted:
    """The bytes from `start` to `end`, which go to `append` as they arrive."""

    encodings: tuple[str, ...] = ("identity", "")

    def __init__(self, start: int, end: int, append: Callable[[bytes], None]) -> None:
        self.start, self.end, self._append = start, end, append
        self.header = f"bytes={start}-{end - 1}"

    async def receive(
        self, status: int, headers: Mapping[str, str], read: Callable[[int], Awaitable[bytes]]
    ) -> int:
        """Takes an answer's body, and returns where to go on; `end` if the object has no more."""
        content_range = headers.get("content-range")
        if status == 200 and not content_range:
            if self.start > _MOST_SKIPPED_BYTES:
                raise _unusable(
                    "the server ignores the Range header, and sends the whole object; download it, "
                    "or use a server that answers range requests"
                )
            await self._pass_on(read, 0, self.end)
            return self.end
        match = CONTENT_RANGE.fullmatch(content_range or "")
        if not match or not int(match[1]) == self.start <= int(match[2]):
            given = f"bytes {match[1]}-{match[2]}" if match else "no valid Content-Range"
            raise _unusable(f"the server answers a request for {self.header} with {given}")
        end = min(int(match[2]) + 1, self.end)
        if await self._pass_on(read, self.start, end) < end:
            raise StoreError(StoreFailure.temporary, "the answer was cut short")
        # A connection is used again only if its answer was read to the end.
        if int(match[2]) < self.end and await read(1):
            raise _unusable("the server sends more than its Content-Range says")
        return self.end if match[3] == str(end) else end

    async def _pass_on(
        self, read: Callable[[int], Awaitable[bytes]], position: int, end: int
    ) -> int:
        while position < end and (chunk := await read(min(end - position, CHUNK_BYTES))):
            self._append(chunk[max(0, self.start - position) :])
            position += len(chunk)
        return position


def _unusable(cause: str) -> StoreError:
    return StoreError(StoreFailure.permanent, cause)


@functools.cache
def streaming_get(kind: Any) -> Callable[[Any, str, Receiver], Awaitable[int]] | None:
    """None also for a subclass that reads in a way of its own."""
    for name, get in (("HTTPFileSystem", _get_from_web), ("S3FileSystem", _get_from_s3)):
        if (base := base_named(kind, name)) and kind._cat_file is base._cat_file:
            return get
    return None


async def _get_from_web(filesystem: Any, url: str, wanted: Receiver) -> int:
    options = filesystem.kwargs | {"trace_request_ctx": _stop_at_folder, "auto_decompress": False}
    own_headers = {"Range": wanted.header, "Accept-Encoding": "identity"}
    options["headers"] = dict(options.get("headers") or ()) | own_headers
    session = await filesystem.set_session()
    async with session.get(filesystem.encode_url(url), **options) as answer:
        if answer.status == RANGE_PAST_END:
            return wanted.end
        if answer.status not in (200, 206):
            raise refusal(answer.status)
        if answer.headers.get("Content-Encoding", "identity").lower() not in wanted.encodings:
            raise _unusable(
                "the server sends it with a Content-Encoding, so that its ranges are not those of "
                "the file; serve it without compression"
            )
        return await wanted.receive(answer.status, answer.headers, answer.content.read)


def _stop_at_folder(redirect: Any) -> None:
    """A web server answers for a folder with a redirect to its index page."""
    target = urlsplit(urljoin(str(redirect.url), redirect.headers.get("Location", "")))
    if unquote(target.path) == redirect.url.path + "/":
        redirect.release()
        raise StoreError(StoreFailure.missing, "it is a folder on the server")


async def _get_from_s3(filesystem: Any, path: str, wanted: Receiver) -> int:
    """As s3fs's `_call_s3`, but without its retries."""
    from s3fs.errors import translate_boto_error

    bucket, key, version = filesystem.split_path(path)
    if not key:
        raise StoreError(StoreFailure.missing, "it is a bucket")
    get = (await filesystem.get_s3(bucket)).get_object
    given = {"Bucket": bucket, "Key": key, "Range": wanted.header, **filesystem.req_kw}
    arguments = filesystem._get_s3_method_kwargs(
        get, {"VersionId": version} if version else {}, given
    )
    try:
        answer = await get(**arguments)
    except Exception as error:
        if getattr(error, "response", None) is None:
            raise
        raise translate_boto_error(error) from error
    async with answer["Body"]:
        about = answer["ResponseMetadata"]
        return await wanted.receive(
            about["HTTPStatusCode"], about["HTTPHeaders"], answer["Body"].read
        )
