"""The thread and event loop that serve all stores of a process. They last while there is a store.

The library's threads never take the GIL. They leave their requests in the binding's inbox, whose
descriptor this loop watches.
"""

import asyncio
import atexit
import concurrent.futures
import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from .. import _core

_SWEEP_INTERVAL_S = 0.1


class Client(Protocol):
    """What serves one store."""

    async def read(self, request: _core.RangeRequest) -> None: ...
    async def close(self) -> None: ...


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., Any], *args: Any
    ) -> Any:
        """On a daemon thread. Python would wait at exit for an executor's, even a stalled one."""
        if executor is not None:
            return super().run_in_executor(executor, func, *args)
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def run() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(func(*args))
                except BaseException as error:
                    outcome.set_exception(error)

        threading.Thread(target=run, name="spmap-remote-call", daemon=True).start()
        return asyncio.wrap_future(outcome, loop=self)


class _Service:
    def __init__(self) -> None:
        self.loop = _Loop()
        #: What file systems keep on this loop. A forked child starts without it.
        self.state: dict[Any, Any] = {}
        self._reads: dict[asyncio.Task[None], _core.RangeRequest] = {}
        self._closings: set[asyncio.Task[None]] = set()
        self.closing_numbers: set[int] = set()
        self._is_sweeping = False
        self.loop.add_reader(_core.inbox_descriptor(), self._take_messages)
        threading.Thread(target=self._run, name="spmap-remote", daemon=True).start()

    def fail_reads(self) -> None:
        for request in list(self._reads.values()):
            request.fail(_core.StoreFailure.permanent, "Python is exiting")

    def _run(self) -> None:
        self.loop.run_forever()
        self.loop.close()

    def _take_messages(self) -> None:
        for number, request in _core.take_from_inbox():
            if request is None:
                closing = self.loop.create_task(self._close(number))
                self._closings.add(closing)
                closing.add_done_callback(self._closings.discard)
            elif request.is_wanted:
                task = self.loop.create_task(_clients[number].read(request))
                self._reads[task] = request
                task.add_done_callback(self._reads.pop)
        if not self._is_sweeping:
            self._sweep()

    def _sweep(self) -> None:
        for task, request in self._reads.items():
            if not request.is_wanted:
                task.cancel()
        self._is_sweeping = bool(self._reads)
        if self._is_sweeping:
            self.loop.call_later(_SWEEP_INTERVAL_S, self._sweep)

    async def _close(self, number: int) -> None:
        global _service
        self.closing_numbers.add(number)
        try:
            await _clients[number].close()
        finally:
            with _lock:
                self.closing_numbers.remove(number)
                del _clients[number]
                if is_last := not _clients:
                    self.loop.remove_reader(_core.inbox_descriptor())
                    _service = None
            if is_last:
                others = asyncio.all_tasks() - {asyncio.current_task()}
                for task in others:
                    task.cancel()
                await asyncio.gather(*others, return_exceptions=True)
                self.loop.call_soon(self.loop.stop)


_lock = threading.Lock()
_numbers = itertools.count()
_clients: dict[int, Client] = {}
_service: _Service | None = None


def register(client: Client) -> int:
    """The number for the client's store. The client is closed when that store is destroyed."""
    global _service
    with _lock:
        _service = _service or _Service()
        _clients[number := next(_numbers)] = client
    return number


def client_of(number: int) -> Client:
    return _clients[number]


def state() -> dict[Any, Any]:
    assert _service, "a store must be alive"
    return _service.state


def submit(work: Coroutine[Any, Any, Any]) -> "concurrent.futures.Future[Any]":
    assert _service, "a store must be alive"
    return asyncio.run_coroutine_threadsafe(work, _service.loop)


def _restart_in_child() -> None:
    """It cannot wait for the first read, since the thread that makes that may not call Python."""
    global _lock, _service
    _lock = threading.Lock()
    _core.restart_inbox()
    if _service:
        # The old loop shares its epoll and sockets with the parent. Its finalizers would take them
        # from the parent too, so it must outlive even this interpreter.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_service))
        for number in _service.closing_numbers:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(_clients.pop(number)))
        _service = _Service() if _clients else None


class _AtExit:
    """Fails all reads as the service's thread is about to stop for good.

    TensorFlow, for one, waits for its reads when its iterators are destroyed. Other exit handlers
    may still read, and atexit lets go of this object only after the last of them.
    """

    is_exiting = False

    def __call__(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        if self.is_exiting:
            _core.close_inbox()
            if _service:
                _service.fail_reads()


atexit.register(_AtExit())
os.register_at_fork(after_in_child=_restart_in_child)
