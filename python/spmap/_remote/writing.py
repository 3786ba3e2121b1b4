"""The writing side of a store. lib/remote/object_store.hpp says what each function promises.

Only S3 has conditional writes here. Any other file system gets whole objects by fsspec's own calls.
"""

import contextlib
import dataclasses
import errno
import posixpath
import re
import secrets
import sys
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, BinaryIO

from .._core import UploadAnswer
from .._errors import make_error
from . import s3_writing
from .failures import numbered_error
from .filesystems import base_named, class_of, path_of
from .s3_writing import (
    Condition,
    Refused,
    RefusedWhenSentAgain,
    S3Object,
    Unsupported,
    UploadGone,
    in_parallel,
)
from .session import Pulse, Session

_SMALL_REQUESTS_AT_ONCE = 64
_CHUNK_BYTES = 1 << 20
_WRONG_TAG = f'"{"0" * 32}"'
#: Each request to S3 has a limit of its own. This one, in time limits, is only a last resort.
_LONGEST_SILENCE = 50
#: Cleaning up has this part of a time limit, since it keeps the user from an error or from Ctrl-C.
_CLEANUP_SHARE = 0.2


@dataclasses.dataclass
class Notes:
    """What is known within one session."""

    job_digits: str = ""
    has_sent_manifest: bool = False
    #: By folder, and by whether parts were tried. A Writer may begin several times.
    probes: dict[tuple[str, bool], str] = dataclasses.field(default_factory=dict)


_notes: weakref.WeakKeyDictionary[Session, Notes] = weakref.WeakKeyDictionary()


def notes_of(session: Session) -> Notes:
    return _notes.setdefault(session, Notes())


def job_digits(session: Session) -> str:
    return notes_of(session).job_digits


def _is_s3(session: Session, name: str) -> bool:
    kind = class_of(session.names.address(name))
    return session.is_async(name) and base_named(kind, "S3FileSystem") is not None


def _on_s3(
    session: Session,
    names: list[str],
    work: Callable[[S3Object], Awaitable[Any]],
    *,
    cleans_up: bool = False,
) -> list[Any]:
    """Runs `work` for each name of one bucket. Its own exceptions are results."""
    timeout_s = session.timeout_s * (_CLEANUP_SHARE if cleans_up else 1)

    async def for_all(filesystem: Any, _: str, pulse: Pulse) -> list[Any]:
        async def for_one(name: str) -> Any:
            path = path_of(session.names.address(name))
            try:
                return await work(S3Object(filesystem, path, pulse, timeout_s))
            except (Refused, Unsupported, UploadGone) as outcome:
                return type(outcome)

        return await in_parallel(for_one, names, _SMALL_REQUESTS_AT_ONCE)

    limits = _cleanup_limits(session) if cleans_up else {"limit_s": _LONGEST_SILENCE * timeout_s}
    results: list[Any] = session.run(names[0], for_all, retry=False, **limits)
    return results


def _cleanup_limits(session: Session) -> dict[str, Any]:
    """The cancellation that is the reason to clean up must not cancel that too."""
    return {"limit_s": _CLEANUP_SHARE * session.timeout_s, "watch": lambda: None}


def _refuse_if_read_only(session: Session, name: str) -> None:
    address = session.names.address(name)
    if address.is_web:
        cause = "cannot write to an HTTP URL; write to a bucket, or to a local path"
    elif address.is_chained:
        cause = "cannot write to a chained URL, as of an archive or a cache; give the store's own"
    else:
        return
    raise make_error(ValueError, cause, file=name)


def _kind_at(filesystem: Any, path: str) -> str | None:
    filesystem.invalidate_cache()
    try:
        return str(filesystem.info(path)["type"])
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_versions(
    session: Session, names: list[str], size_bytes: int
) -> list[tuple[str, bytes] | None]:
    if names and _is_s3(session, names[0]):
        return _on_s3(session, names, lambda each: each.read_version(size_bytes))

    def read(filesystem: Any, path: str, _: Pulse) -> tuple[str, bytes] | None:
        if _kind_at(filesystem, path) in (None, "directory"):
            return None
        return "", bytes(filesystem.cat_file(path, start=0, end=size_bytes))

    return [session.run(name, read) for name in names]


def has_folder(session: Session, name: str) -> bool:
    def look(filesystem: Any, path: str, _: Pulse) -> bool:
        return _kind_at(filesystem, path) == "directory" and bool(filesystem.ls(path))

    if "/" not in path_of(session.names.address(name)) and session.is_async(name):
        return True  # It is a bucket.
    if _is_s3(session, name):
        return bool(_on_s3(session, [name], S3Object.has_folder)[0])
    return bool(session.run(name, look))


def _temporary_beside(path: str) -> str:
    return posixpath.join(posixpath.dirname(path), f".spmap-{secrets.token_hex(8)}.tmp")


def require_writable(session: Session, name: str) -> None:
    _refuse_if_read_only(session, name)

    def try_writing(filesystem: Any, path: str, _: Pulse) -> None:
        if not session.is_async(name):
            filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
        filesystem.pipe_file(trial := _temporary_beside(path), b"")
        with contextlib.suppress(PermissionError):
            filesystem.rm_file(trial)

    if not _is_s3(session, name):
        session.run(name, try_writing)
    elif "/" in path_of(session.names.address(name)):
        # It takes the same right as an upload, and makes no object.
        with _upload_in_parts(session, name):
            pass


@contextlib.contextmanager
def _upload_in_parts(session: Session, name: str) -> Iterator[Callable[..., Any]]:
    """Gives a function that runs `work(s3_object, upload)`, which returns None if it completes."""
    (upload,) = _on_s3(session, [name], S3Object.begin_parts)
    is_complete = False

    def run(work: Callable[[S3Object, str], Awaitable[None]]) -> Any:
        nonlocal is_complete
        (outcome,) = _on_s3(session, [name], lambda each: work(each, upload))
        is_complete = outcome is None
        return outcome

    try:
        yield run
    finally:
        if not is_complete:
            with contextlib.suppress(OSError):
                _on_s3(session, [name], lambda each: each.abort_parts(upload), cleans_up=True)


def _put_on_s3(session: Session, file: BinaryIO, name: str, condition: Condition) -> Any:
    """None if it is written, or else the class of the refusal."""
    # The probe before an append has tried only a single request.
    if file.seek(0, 2) <= s3_writing.PART_BYTES or name.endswith("/MANIFEST"):
        file.seek(0)
        content = file.read()
        return _on_s3(session, [name], lambda each: each.put(content, condition))[0]
    with _upload_in_parts(session, name) as run:
        return run(lambda each, upload: each.put_parts(upload, file, condition))


def _note_upload(session: Session, name: str) -> None:
    _refuse_if_read_only(session, name)
    notes_of(session).has_sent_manifest |= name.endswith("/MANIFEST")


def _with_open_outcome(error: OSError, name: str) -> OSError:
    """After any other number, the library removes the shards that the manifest lists."""
    if error.errno in (errno.ECOMM, errno.ETIMEDOUT, errno.ECANCELED):
        return error
    return numbered_error(ConnectionError, errno.ECOMM, vars(error).get("cause", str(error)), name)


def upload(session: Session, local: str, name: str) -> None:
    _note_upload(session, name)
    with open(local, "rb") as file:
        try:
            (_upload_to_s3 if _is_s3(session, name) else _upload_elsewhere)(session, file, name)
        except OSError as error:
            if not name.endswith("/MANIFEST"):
                raise
            # It may be there all the same, as when `mv` has copied it but cannot remove the source.
            raise _with_open_outcome(error, name) from None


def _upload_to_s3(session: Session, file: BinaryIO, name: str) -> None:
    # Nothing tells for sure whose object is there now, so it is sent once more.
    if all(_put_on_s3(session, file, name, None) is UploadGone for _ in range(2)):
        cause = "the store has twice lost track of its upload in parts"
        raise numbered_error(ConnectionError, errno.ECOMM, cause, name)


def _upload_elsewhere(session: Session, file: BinaryIO, name: str) -> None:
    async def to_object_store(filesystem: Any, path: str, pulse: Pulse) -> None:
        from fsspec.callbacks import Callback

        progress = Callback(hooks={"pulse": lambda *_, **__: pulse()})
        await filesystem._put_file(file.name, path, callback=progress)

    def to_folder(filesystem: Any, path: str, pulse: Pulse) -> None:
        """There a file can be seen while it is written."""
        temporary = _temporary_beside(path)
        try:
            file.seek(0)
            with filesystem.open(temporary, "wb") as target:
                while chunk := file.read(_CHUNK_BYTES):
                    target.write(chunk)
                    pulse()
            pulse()
            filesystem.mv(temporary, path)
        except BaseException:
            with contextlib.suppress(OSError):
                filesystem.rm_file(temporary)
            raise

    session.run(name, to_object_store if session.is_async(name) else to_folder)


def _has_tag(session: Session, name: str, tag: str) -> bool:
    """False also if the store does not tell."""
    try:
        (version,) = read_versions(session, [name], 1)
    except OSError:
        return False
    return (version[0] if version else "") == tag


def upload_if(session: Session, local: str, name: str, tag: str) -> UploadAnswer:
    _note_upload(session, name)
    outcome: type[Exception] | None = Unsupported
    if _is_s3(session, name):
        with open(local, "rb") as file:
            try:
                outcome = _put_on_s3(session, file, name, tag)
            except OSError as error:
                # After a cut connection, aiohttp sends a PUT again without telling. So the store
                # may have denied only the second request, and taken the first.
                failure = _with_open_outcome(error, name)
                if failure is error or _has_tag(session, name, tag):
                    raise
                raise failure from None
    if outcome is Unsupported:
        raise numbered_error(OSError, errno.ENOTSUP, "the store has no conditional writes", name)
    if outcome is None:
        return UploadAnswer.accepted
    return UploadAnswer.refused if outcome is Refused else UploadAnswer.refused_when_sent_again


def probe_conditions(session: Session, name: str, any_size: bool) -> str:
    _refuse_if_read_only(session, name)
    if not _is_s3(session, name):
        return f"spmap has them only for S3, not for {name.partition(':')[0]}://"
    probes, key = notes_of(session).probes, (posixpath.dirname(name), any_size)
    if key not in probes:
        try:
            probes[key] = _probe(session, name, any_size)
        finally:
            with contextlib.suppress(OSError):
                remove(session, [name])
    return probes[key]


def _probe(session: Session, name: str, any_size: bool) -> str:
    """The object must exist, since MinIO ignores If-Match for one that does not."""

    async def join_one_part(target: S3Object, upload: str) -> None:
        await target.join_parts(upload, [await target.put_part(upload, 1, b"?")], _WRONG_TAG)

    async def put_if_unchanged(target: S3Object) -> None:
        tag, _ = await target.read_version(1) or ("", b"")
        await target.put(b"?", tag)

    def outcomes() -> Iterator[tuple[str, Any]]:
        yield "If-Match", _on_s3(session, [name], lambda each: each.put(b"?", _WRONG_TAG))[0]
        yield "If-None-Match", _on_s3(session, [name], lambda each: each.put(b"?", ""))[0]
        if any_size:
            with _upload_in_parts(session, name) as run:
                outcome = run(join_one_part)
            yield "If-Match for an upload in parts", outcome

    _on_s3(session, [name], lambda each: each.put(b"?"))
    for header, outcome in outcomes():
        if outcome is Unsupported:
            return f"the store does not implement {header}"
        if outcome not in (Refused, RefusedWhenSentAgain):
            return f"the store ignores {header}, or botocore is too old to send it"
    if _on_s3(session, [name], put_if_unchanged)[0] is not None:
        return "the store refuses If-Match even with the right ETag"
    return ""


def remove(session: Session, names: list[str]) -> None:
    # A writer may be collected anywhere, and here the wait would be in vain.
    if sys.is_finalizing() or threading.current_thread().name == "spmap-remote":
        raise numbered_error(OSError, errno.EDEADLK, "it cannot be removed now", names[0])
    if _is_s3(session, names[0]):
        _on_s3(session, names, S3Object.remove, cleans_up=True)
        return
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            session.run(
                name,
                lambda filesystem, path, _: filesystem.rm_file(path),
                **_cleanup_limits(session),
            )


def remove_unused_shards(session: Session, folder: str, chosen: list[str]) -> None:
    """Removes the shards of this session's job, but for those that it may have committed."""
    notes = notes_of(session)
    kept = set(chosen if notes.has_sent_manifest else ())
    own = re.compile(rf"[\d.]+-[0-9a-f]{{16}}-{notes.job_digits}\d{{12}}\.spmap")
    paths = session.call(folder, "ls", detail=False)
    unused = {name for name in map(posixpath.basename, paths) if own.fullmatch(name)} - kept
    if unused:
        remove(session, [posixpath.join(folder, name) for name in unused])
