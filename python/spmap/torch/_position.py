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

from .. import _core
from .._types import PassId

#: A worker may be so slow to start that other passes have begun since its own.
_REMEMBERED_PASSES = 16


class Pass(NamedTuple):
    id: PassId
    #: Where it begins, as from Loader.state_dict(). A worker's own loader may have an older seed.
    state: dict[str, Any]
    #: Whether it has the batches of the pass before, which stopped early.
    is_repeat: bool = False


class _PassOfWorkers(NamedTuple):
    key: str
    begun: Pass
    #: The workers that have joined it.
    workers: list[int]


@dataclass
class Record:
    """What the file holds."""

    position: _core.Position
    #: Who reads the latest pass, until that is finished or the next epoch is chosen.
    reader: Literal["process", "workers"] | None = None
    #: The latest first.
    passes_of_workers: list[_PassOfWorkers] = field(default_factory=list)
    #: How often the process that owns the position has chosen the next pass.
    choices: int = 0
    #: The epoch and the start of the latest pass, and how many in a row have trained on them again.
    repeated: tuple[int, ...] = ()
    repetitions: int = 0

    def begin(self, reader: Literal["process", "workers"]) -> Pass:
        state = self.position.next
        place = (state["epoch"], state["start"])
        is_repeat = self.reader is not None and place == self.repeated
        self.reader, self.repeated = reader, place
        if not is_repeat:
            self.repetitions = 0
        return Pass(self.position.begin(), state, is_repeat)


class SharedPosition:
    """A Position behind a file lock. Copies and other children than workers get their own."""

    def __init__(self, position: _core.Position) -> None:
        self._create(Record(position))

    def _create(self, record: Record) -> None:
        with tempfile.TemporaryFile() as file:
            self._own(os.dup(file.fileno()), os.getpid(), record.choices)
        self._write(record)

    def _own(self, descriptor: int, process: int, choices: int) -> None:
        self._descriptor, self._process = descriptor, process
        #: In a worker, those that had been made when it was started.
        self._choices = choices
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

    @contextlib.contextmanager
    def _choosing(self) -> Iterator[_core.Position]:
        with self._changing() as record:
            yield record.position
            record.reader = None
            if os.getpid() == self._process:
                self._choices = record.choices = record.choices + 1

    def set_epoch(self, epoch: int) -> None:
        with self._choosing() as position:
            position.set_epoch(epoch)

    def restore(self, state: dict[str, Any]) -> None:
        with self._choosing() as position:
            position.restore(state)

    def begin(self) -> Pass:
        """A new pass in this process."""
        with self._changing() as record:
            return record.begin("process")

    def join(self, number: int, resumed: dict[str, Any] | None) -> Pass:
        """As `begin`, for this worker's pass of that number, counted from 1.

        The first worker begins the pass, at `resumed` if that is given.
        """
        worker = torch.utils.data.get_worker_info()
        # The workers of one pass have seeds that differ by their ids. Persistent ones keep them.
        key = f"{worker.seed - worker.id} {worker.num_workers} {number}"
        with self._changing() as record:
            passes = record.passes_of_workers
            joined = next((each for each in passes if each.key == key), None)
            if joined is None or worker.id in joined.workers:
                if resumed is not None:
                    record.position.restore(resumed)
                if resumed is None and number == 1 and self._choices != record.choices:
                    # The next pass was chosen while this worker started, and is not for it to use
                    # up. No pass has the number 0, so its end moves nothing.
                    state = record.position.next
                    begun = Pass((0, state["epoch"], state["start"]), state)
                else:
                    begun = record.begin("workers")
                joined = _PassOfWorkers(key, begun, [])
                record.passes_of_workers = [joined, *passes][:_REMEMBERED_PASSES]
            joined.workers.append(worker.id)
            return joined.begun

    def count_repetition(self) -> int:
        """Notes that a pass that is a repeat is trained on, and says how many in a row were."""
        with self._changing() as record:
            record.repetitions += 1
            return record.repetitions

    def finish(self, finished: Pass) -> None:
        with self._changing() as record:
            if record.position.finish(finished.id):
                record.reader = None

    def __getstate__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is None:
            return (self.read(),)  # A plain copy goes its own way.
        return multiprocessing.reduction.DupFd(self._descriptor), self._process, self._choices

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        if len(pickled) > 1:
            self._own(pickled[0].detach(), *pickled[1:])
        elif isinstance(record := pickled[0], dict):  # Of release 1.
            self._create(Record(_core.Position(record["next"], "resumed"), record["reader"]))
        else:
            self._create(record)


#: Its name in the pickles of release 1.
Position = SharedPosition
