"""The Python side of one store: it answers the library's requests, and runs other calls."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import errno
import inspect
import math
import os
import random
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from .. import _core
from .._core import StoreFailure
from .._errors import make_error
from . import service
from .failures import describe, numbered_error, os_error
from .filesystems import Filesystem, base_named, identity_of, is_async, path_of
from .ranges import read_range
from .urls import Address, Names

_TIMEOUT_VARIABLE = "SPMAP_STORE_TIMEOUT"
_DEFAULT_TIMEOUT_S = 15.0
#: Making an S3 client takes as long as several requests, so it waits this long for a next call.
_LINGER_S = 10.0
#: As for the library's reads, a call fails when the store is silent for this many time limits.
SILENCES = 3
_PAUSES_S = (0.1, 0.3, 0.9, 2.7)


def connect(
    names: Names, cache_dir: str, cache_size_bytes: int
) -> "tuple[Session, _core.RemoteOptions]":
    """A session, and its store. The session is closed when the last user of the store is gone."""
    session = Session(names, _timeout_s())
    timeout_ms = math.ceil(session.timeout_s * 1000)
    number = service.register(session)
    return session, _core.RemoteOptions(number, cache_dir, cache_size_bytes, timeout_ms)


def _timeout_s() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE) or str(_DEFAULT_TIMEOUT_S)
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1e8:
            return float(text)
    cause = f"{_TIMEOUT_VARIABLE} must be a positive number of seconds, not {text!r}"
    raise make_error(ValueError, cause)


@dataclasses.dataclass(eq=False, repr=False)
class _Shared:
    """A file system, and how many sessions have it."""

    filesystem: Filesystem
    identity: tuple[Any, ...] | None
    users: int = 0


class Pulse:
    """Work calls it whenever bytes have moved. It raises once nobody waits for the work."""

    def __init__(self) -> None:
        self.latest = time.monotonic()
        self.is_wanted = True

    def __call__(self) -> None:
        if not self.is_wanted:
            raise asyncio.CancelledError
        self.latest = time.monotonic()


class Session:
    def __init__(self, names: Names, timeout_s: float) -> None:
        self.names = names
        self.timeout_s = timeout_s

    def run(
        self,
        name: str,
        work: Callable[[Any, str, Pulse], Any],
        *,
        retry: bool = True,
        limit_s: float | None = None,
        watch: Callable[[], None] = _core.heed_interruptions,
    ) -> Any:
        """Returns `work(filesystem, path, pulse)`, and heeds Ctrl-C meanwhile.

        A coroutine function runs on the loop, and is cancelled when it is given up. Any other runs
        on a thread, and may use the blocking methods of any file system. What it raises becomes an
        OSError without secrets, with the library's number for that failure, unless it is an error
        of spmap's own.

        Args:
            retry: Run it again after a temporary failure, a few times.
            limit_s: How long it may go without a pulse. Default: three times `timeout_s`.
            watch: Called while it waits, and raises to give up. After Ctrl-C in the command, the
                default raises every time, so work that cleans up needs another.
        """
        limit_s = limit_s or SILENCES * self.timeout_s
        pulse = Pulse()
        outcome = service.submit(self._run(name, work, pulse, _PAUSES_S if retry else ()))
        try:
            while not concurrent.futures.wait([outcome], 0.05).done:
                watch()
                if time.monotonic() - pulse.latest > limit_s:
                    cause = f"the store has not answered for {limit_s:g} s"
                    raise numbered_error(TimeoutError, errno.ETIMEDOUT, cause, name)
            return outcome.result()
        finally:
            pulse.is_wanted = False
            outcome.cancel()
            del outcome  # An exception would be in a circle with it, and keep the store alive.

    def call(
        self,
        name: str,
        method: str,
        *arguments: Any,
        watch: Callable[[], None] = _core.heed_interruptions,
        **options: Any,
    ) -> Any:
        """Runs `filesystem.method(path, *arguments, **options)` by `run`."""

        async def on_loop(filesystem: Any, path: str, pulse: Pulse) -> Any:
            return await getattr(filesystem, f"_{method}")(path, *arguments, **options)

        def on_thread(filesystem: Any, path: str, pulse: Pulse) -> Any:
            return getattr(filesystem, method)(path, *arguments, **options)

        return self.run(name, on_loop if self.is_async(name) else on_thread, watch=watch)

    def is_async(self, name: str) -> bool:
        """Whether work for this name may await the file system's coroutines."""
        return is_async(self.names.address(name))

    def locate(self, name: str) -> tuple[Any, str]:
        located: tuple[Any, str] = self.run(name, lambda filesystem, path, _: (filesystem, path))
        return located

    def describe(self, error: BaseException, name: str) -> tuple[StoreFailure, str]:
        """The kind of a failure at `name`, and its cause without secrets."""
        try:
            return describe(error, self.names.address(name))
        except FileNotFoundError:
            return describe(error, None)

    async def read(self, request: _core.RangeRequest) -> None:
        try:
            async with self._using(request.name) as (filesystem, path):
                await read_range(filesystem, path, request)
        except Exception as error:
            request.fail(*self.describe(error, request.name))
        else:
            request.finish()

    async def close(self) -> None:
        tasks, held = service.state().pop(self, (set(), {}))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if any(base_named(type(each.filesystem.inner), "S3FileSystem") for each in held.values()):
            await asyncio.sleep(_LINGER_S)
        for shared in held.values():
            shared.users -= 1
            if not shared.users:
                service.state()[_Shared].remove(shared)
                await shared.filesystem.close()

    async def _run(
        self, name: str, work: Callable[..., Any], pulse: Pulse, pauses_s: tuple[float, ...]
    ) -> Any:
        for pause_s in (*pauses_s, None):
            try:
                async with self._using(name) as (filesystem, path):
                    if inspect.iscoroutinefunction(work):
                        return await work(filesystem.inner, path, pulse)
                    return await filesystem.on_thread(work, filesystem.inner, path, pulse)
            except Exception as error:
                if hasattr(error, "cause") and hasattr(error, "sample"):
                    error.__context__ = error.__cause__ = None
                    raise
                failure, cause = self.describe(error, name)
            # Out here, the error gets no context, whose text may hold secrets.
            if failure != StoreFailure.temporary or pause_s is None:
                raise os_error(failure, cause, name)
            await asyncio.sleep(pause_s * random.SystemRandom().uniform(0.5, 1))

    @contextlib.asynccontextmanager
    async def _using(self, name: str) -> AsyncIterator[tuple[Filesystem, str]]:
        """The file system and the path. Closing the session cancels the block."""
        tasks, held = service.state().setdefault(self, (set(), {}))
        address = self.names.address(name)
        key = id(address.access), address.location.partition("/")[0]
        shared = held.get(key) or held.setdefault(key, self._share(address, list(held.values())))
        tasks.add(task := asyncio.current_task())
        try:
            if shared.filesystem.inner is None:
                await shared.filesystem.make()
            yield shared.filesystem, path_of(address)
        except Exception as error:
            if self.describe(error, name)[0] == StoreFailure.denied:
                shared.identity = None  # The next open looks for the credentials anew.
            raise
        finally:
            tasks.discard(task)

    def _share(self, address: Address, own: list[_Shared]) -> _Shared:
        """Only async file systems serve several sessions. Others may remember old content."""
        known: list[_Shared] = service.state().setdefault(_Shared, [])
        identity = identity_of(address, self.timeout_s)
        candidates = known if is_async(address) else own
        shared = next((each for each in candidates if each.identity == identity), None)
        if shared is None:
            known.append(shared := _Shared(Filesystem(address, self.timeout_s), identity))
        shared.users += 1
        return shared
