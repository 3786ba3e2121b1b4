"""The requests that write to S3, made with s3fs's own client.

Its `put_file` and `pipe_file` will not do. They drop a condition from an upload in parts, leave
such an upload unfinished when they are cancelled, and hide whether a request was sent twice.
"""

import asyncio
import io
import itertools
import os
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, BinaryIO, TypeVar

from .._core import StoreFailure
from .failures import RANGE_PAST_END, StoreError, failure_of, status_of

PART_BYTES = 8 << 20
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 8
_LEAST_ATTEMPTS = 3
#: Joining the parts may take minutes, in which S3 keeps the connection alive.
_COMPLETION_TIMEOUTS = 40
_TEMPORARY_CODES = {"BadDigest", "ConditionalRequestConflict", "IncompleteBody", "RequestTimeout"}

Item = TypeVar("Item")
Result = TypeVar("Result")
#: An ETag, "" for "only if there is no object", or None for no condition.
Condition = str | None


class Refused(Exception):
    """The condition does not hold."""


class RefusedWhenSentAgain(Refused):
    """An earlier request got no answer, and may have taken effect."""


class Unsupported(Exception):
    """The store says that it knows no conditions."""


class UploadGone(Exception):
    """The store no longer knows the upload, as after a completion whose answer was lost."""


def _code_of(error: BaseException) -> str:
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))


class _Body(io.BytesIO):
    """Reports each read, so that a slow upload is not taken for a stalled one."""

    def __init__(self, content: bytes, on_read: Callable[[], None]) -> None:
        super().__init__(content)
        self._on_read = on_read
        self.passes = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._on_read()
        self.passes += self.tell() == 0
        return super().read(size)


def _count_passes_from_now(request: Any, **_: Any) -> None:
    """botocore has read the body to sign it. From now on, each pass sends it."""
    if isinstance(request.body, _Body):
        request.body.passes = 0


async def in_parallel(
    work: Callable[[Item], Awaitable[Result]], items: Iterable[Item], at_once: int
) -> list[Result]:
    """The results in order. The first failure cancels the rest."""
    turns = asyncio.Semaphore(at_once)

    async def in_turn(item: Item) -> Result:
        async with turns:
            return await work(item)

    tasks = [asyncio.ensure_future(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


class S3Object:
    """One key. Each request has a time limit, and is made again after a temporary failure."""

    def __init__(
        self, filesystem: Any, path: str, pulse: Callable[[], None], timeout_s: float
    ) -> None:
        self._filesystem, self._pulse, self._timeout_s = filesystem, pulse, timeout_s
        self._bucket, self.key, _ = filesystem.split_path(path)
        #: Whether the latest request went out more than once.
        self._was_sent_again = False

    async def read_version(self, size_bytes: int) -> tuple[str, bytes] | None:
        """The ETag and the first bytes, or None if there is no object."""
        if not self.key:
            return None
        try:
            answer = await self._request(
                "get_object", size_bytes, Range=f"bytes=0-{size_bytes - 1}"
            )
        except Exception as error:
            if status_of(error) == 404 and _code_of(error) != "NoSuchBucket":
                return None
            if status_of(error) != RANGE_PAST_END:
                raise
            answer = await self._request("get_object", size_bytes)  # It was empty.
        return answer.get("ETag", ""), answer["Body"]

    async def has_folder(self) -> bool:
        listing = await self._request("list_objects_v2", Prefix=f"{self.key}/", MaxKeys=1)
        return bool(listing.get("Contents"))

    async def remove(self) -> None:
        try:
            await self._request("delete_object")
        except Exception as error:
            if status_of(error) != 404:
                raise

    async def put(self, content: bytes, condition: Condition = None) -> None:
        await self._commit("put_object", condition, Body=content)

    async def begin_parts(self) -> str:
        return str((await self._request("create_multipart_upload"))["UploadId"])

    async def put_parts(self, upload: str, file: BinaryIO, condition: Condition) -> None:
        size_bytes = os.fstat(file.fileno()).st_size
        part_bytes = max(PART_BYTES, -(-size_bytes // _MOST_PARTS))

        async def put_part(number: int) -> dict[str, Any]:
            content = await asyncio.to_thread(
                lambda: os.pread(file.fileno(), part_bytes, (number - 1) * part_bytes)
            )
            return await self.put_part(upload, number, content)

        numbers = range(1, -(-size_bytes // part_bytes) + 1)
        await self.join_parts(
            upload, await in_parallel(put_part, numbers, _PARTS_AT_ONCE), condition
        )

    async def put_part(self, upload: str, number: int, content: bytes) -> dict[str, Any]:
        answer = await self._request(
            "upload_part", UploadId=upload, PartNumber=number, Body=content
        )
        chosen = self._filesystem.s3_additional_kwargs.get("ChecksumAlgorithm")
        kept = ("ETag", f"Checksum{chosen}")
        return {"PartNumber": number} | {key: answer[key] for key in kept if key in answer}

    async def join_parts(
        self, upload: str, parts: list[dict[str, Any]], condition: Condition
    ) -> None:
        await self._commit(
            "complete_multipart_upload",
            condition,
            UploadId=upload,
            MultipartUpload={"Parts": parts},
        )

    async def abort_parts(self, upload: str) -> None:
        await self._request("abort_multipart_upload", UploadId=upload)

    async def _commit(self, method: str, condition: Condition, **arguments: Any) -> None:
        """A conditional write fails as temporary if one of these attempts may yet take effect."""
        if condition is not None:
            arguments |= {"IfMatch": condition} if condition else {"IfNoneMatch": "*"}
        try:
            await self._request(method, **arguments)
        except Exception as error:
            status, code = status_of(error), _code_of(error)
            if code == "NoSuchUpload":
                raise UploadGone from None
            if condition is None:
                raise
            # For If-Match and a missing object, S3 answers 404.
            if status == 412 or code == "NoSuchKey":
                raise (RefusedWhenSentAgain if self._was_sent_again else Refused) from None
            if status == 501 or code == "NotImplemented":
                raise Unsupported from None
            if failure_of(error) == StoreFailure.temporary or (status and not self._was_sent_again):
                raise
            cause = (
                f"an attempt got no clear answer, and the last one {code or type(error).__name__}"
            )
            raise StoreError(StoreFailure.temporary, cause) from None

    async def _request(self, method: str, most_read_bytes: int = 0, **arguments: Any) -> Any:
        """Goes on trying for one time limit."""
        self._was_sent_again = False
        end = None
        for attempt in itertools.count(1):
            try:
                return await self._attempt(method, most_read_bytes, arguments)
            except Exception as error:
                is_temporary = failure_of(error) == StoreFailure.temporary
                end = end or time.monotonic() + self._timeout_s
                if not (is_temporary or _code_of(error) in _TEMPORARY_CODES) or (
                    attempt >= _LEAST_ATTEMPTS and time.monotonic() > end
                ):
                    raise
                self._was_sent_again = True
            pause_s = min(0.05 * 2**attempt, self._timeout_s / 4)
            await asyncio.sleep(pause_s * random.SystemRandom().uniform(0.5, 1))

    async def _attempt(self, method: str, most_read_bytes: int, given: dict[str, Any]) -> Any:
        loop = asyncio.get_running_loop()
        limit_s = self._timeout_s
        limit_s *= _COMPLETION_TIMEOUTS if method == "complete_multipart_upload" else 1
        deadline = asyncio.timeout(limit_s)
        is_waiting = True

        def put_off_deadline() -> None:
            if is_waiting and not deadline.expired():
                deadline.reschedule(loop.time() + limit_s)

        def note_progress() -> None:
            """Before 3.12, aiohttp reads a body on another thread."""
            if is_waiting:
                self._pulse()
                loop.call_soon_threadsafe(put_off_deadline)

        given = {"Bucket": self._bucket, "Key": self.key} | given
        if "Body" in given:
            given["Body"] = _Body(given["Body"], note_progress)
        try:
            async with deadline:
                note_progress()
                client = await self._filesystem.get_s3(self._bucket)
                client.meta.events.register(
                    "before-send.s3.PutObject", _count_passes_from_now, unique_id="spmap-passes"
                )
                call = getattr(client, method)
                # This adds `s3_additional_kwargs`, and drops what the call does not take.
                answer = await call(**self._filesystem._get_s3_method_kwargs(call, given))
                if most_read_bytes:
                    answer["Body"] = await _read_start(answer["Body"], most_read_bytes)
                return answer
        except TimeoutError:
            cause = f"the store has not answered for {limit_s:g} s"
            raise StoreError(StoreFailure.temporary, cause) from None
        finally:
            is_waiting = False
            # After a cut connection, aiohttp sends a PUT again without telling.
            self._was_sent_again |= method == "put_object" and given["Body"].passes > 1


async def _read_start(body: Any, size_bytes: int) -> bytes:
    content = b""
    async with body:
        while len(content) < size_bytes and (more := await body.read(size_bytes - len(content))):
            content += more
    return content
