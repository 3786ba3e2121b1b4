"""Keeps a position where a process and its DataLoader workers all see it.

Workers hold copies of the dataset, so by themselves they would repeat one epoch for ever, and
persistent ones would miss set_epoch. So the position lies in a nameless file that they all share.
"""

import contextlib
import fcntl
import multiprocessing.context
import multiprocessing.reduction
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch.utils.data

from .._core import Position
from .._types import PassId

#: A worker may be so slow to start that other passes have begun since its own.
_REMEMBERED_PASSES = 16


class Pass(NamedTuple):
    id: PassId
    #: Where it begins, as from Loader.state_dict(). A worker's own loader may have an older seed.
    state: dict[str, Any]


class _PassOfWorkers(NamedTuple):
    key: str
    begun: Pass
    #: The workers that have joined it.
    workers: list[int]


@dataclass
class Record:
    """What the file holds."""

    position: Position
    #: Who reads the latest pass, until that is finished or the next epoch is chosen.
    reader: Literal["process", "workers"] | None = None
    #: The latest first.
    passes_of_workers: list[_PassOfWorkers] = field(default_factory=list)

    def begin(self, reader: Literal["process", "workers"]) -> Pass:
        self.reader = reader
        state = self.position.next
        return Pass(self.position.begin(), state)


class SharedPosition:
    """A Position behind a file lock. Copies and other children than workers get their own."""

    def __init__(self, position: Position) -> None:
        self._create(Record(position))

    def _create(self, record: Record) -> None:
        with tempfile.TemporaryFile() as file:
            self._own(os.dup(file.fileno()), os.getpid())
        self._write(record)

    def _own(self, descriptor: int, process: int) -> None:
        self._descriptor, self._process = descriptor, process
        weakref.finalize(self, os.close, descriptor).atexit = False

    def _write(self, record: Record) -> None:
        content = pickle.dumps(record)
        os.pwrite(self._descriptor, content, 0)
        os.ftruncate(self._descriptor, len(content))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Record]:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            yield pickle.loads(os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0))
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def read(self) -> Record:
        with self._locked() as record:
            return record

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Record]:
        if os.getpid() != self._process and torch.utils.data.get_worker_info() is None:
            self._create(self.read())  # Any other child, such as a rank, counts for itself.
        with self._locked() as record:
            yield record
            self._write(record)

    def set_epoch(self, epoch: int) -> None:
        with self._changing() as record:
            record.position.set_epoch(epoch)
            record.reader = None

    def restore(self, state: dict[str, Any]) -> None:
        with self._changing() as record:
            record.position.restore(state)
            record.reader = None

    def begin(self) -> Pass:
        """A new pass in this process."""
        with self._changing() as record:
            return record.begin("process")

    def join(self, key: str, worker: int) -> Pass:
        """As `begin`, for one of the workers that share `key`. The first begins the pass."""
        with self._changing() as record:
            passes = record.passes_of_workers
            joined = next((each for each in passes if each.key == key), None)
            if joined is None or worker in joined.workers:
                joined = _PassOfWorkers(key, record.begin("workers"), [])
                record.passes_of_workers = [joined, *passes][:_REMEMBERED_PASSES]
            joined.workers.append(worker)
            return joined.begun

    def finish(self, finished: Pass) -> None:
        with self._changing() as record:
            if record.position.finish(finished.id):
                record.reader = None

    def __getstate__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is None:
            return (self.read(),)  # A plain copy goes its own way.
        return multiprocessing.reduction.DupFd(self._descriptor), self._process

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        if len(pickled) == 1:
            self._create(pickled[0])
        else:
            self._own(pickled[0].detach(), pickled[1])
