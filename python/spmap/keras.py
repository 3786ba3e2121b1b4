"""The Keras adapter. Reach it through `Dataset.to_keras`."""

import collections
import functools
import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from ._errors import make_error, with_parts
from ._feed import Feed, Names, Selection, listed
from ._keras.calls import KerasCall, find_call, is_keras_calling
from ._keras.epochs import EpochFollower, Stream
from ._keras.ranks import (
    find_automatic_share,
    find_forgotten_share,
    refuse_second_cut,
    warn_of_unequal_batches,
)

if TYPE_CHECKING:
    from ._dataset import Dataset

__all__: list[str] = []


def _make_dataset(
    data: "Dataset",
    batch_size: int | None,
    x: Names,
    y: Names,
    sample_weight: Names,
    **options: Any,
) -> Any:
    selection = Selection(data, x, y, sample_weight, options)
    sparse = selection.sparse_names()
    backend = keras.backend.backend()
    if backend == "tensorflow":
        from .tensorflow._dataset import build

        # Losses and metrics take no sparse tensors.
        targets = [name for name in (*listed(y), *listed(sample_weight)) if name in sparse]
        dataset = build(data, batch_size, selection, options, dense=targets, for_keras=True)
        return dataset.prefetch(2) if _may_read_ahead(options) else dataset

    if batch_size is None:
        raise make_error(
            ValueError, f"Keras on {backend} takes whole batches, so batch_size cannot be None"
        )
    for name, field in selection.fields.items():
        if field.kind == "ragged" and name not in selection.pad:
            cause = (
                f"field {name!r} holds strings or is ragged, which Keras on {backend} cannot take; "
                "pad it, or name the other fields as x and y"
            )
            raise with_parts(TypeError(cause), field=name)
    loader = selection.make_loader(data, batch_size, options, dense=sparse)
    return _DenseBatches(loader, selection, options)


def _may_read_ahead(options: dict[str, Any]) -> bool:
    """Reading ahead can turn a peek into a finished pass, which is harmless only on one rank."""
    is_alone = options.get("world_size", 1) == 1 and options.get("input_context") is None
    return is_alone and not options.get("start")


class _DenseBatches(keras.utils.PyDataset):  # type: ignore[misc]
    """Batches of ndarrays by number. The epoch ends once all were fetched, so not after a peek.

    A call of `fit`, `evaluate` or `predict` that is given them reads a `_Passes` instead.
    """

    def __init__(self, loader: Feed, selection: Selection, options: dict[str, Any]) -> None:
        super().__init__()
        self._loader = loader
        self._has_world_size = "world_size" in options
        self._selection = selection
        self._is_beginning = False
        self._needs_order = loader.options["shuffle"] == "blocks"
        self._position = loader.new_position("all")
        self._follower = EpochFollower(self._position, options)
        self._begin_pass()
        if not len(self._fetched):  # The run resumes at the very end of an epoch.
            self._finish_pass()

    def _begin_pass(self) -> None:
        self._pass = self._position.begin()
        _, self._epoch, self._start = self._pass
        self._fetched = np.zeros(self._loader.steps_from(self._start), dtype=bool)

    def _finish_pass(self) -> None:
        self._position.finish(self._pass)
        self._begin_pass()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if not isinstance(self._loader, Feed):  # The pickle is of release 1.
            self._loader, self._has_world_size = Feed.upgraded(self._loader), True
            self._position = self._loader.new_position("all")
            self._follower = EpochFollower(self._position, {"epoch": self._epoch})
            self._follower.go_to(self._epoch, self._start)
            self._pass = self._position.begin()

    def _follow_fit(self, call: KerasCall, stream: Stream) -> int:
        """If the call trains, moves to its first pass. Returns the steps to skip of that."""
        if not (fit := call.find_fit()):
            return 0
        place = self._follower.follow(call, fit, stream)
        self._begin_pass()
        return place.step

    def _loader_of_this_process(self, call: KerasCall) -> Feed:
        share, own_world_size = find_automatic_share(), self._loader.options["world_size"]
        if own_world_size != share.world_size:
            refuse_second_cut(self._loader, share)
        if share.world_size == 1 and not self._has_world_size and (fit := call.find_fit()):
            share = find_forgotten_share(fit, self._loader)
        if share.world_size == 1 or own_world_size > 1:
            return self._loader
        state = self._loader.state_dict() | {"world_size": share.world_size}
        return self._loader.for_rank(share.rank, share.world_size, state)

    def _notice_keras(self) -> "_Passes | None":
        """Keras asks for the length before it reads, directly or through a user's PyDataset."""
        call = find_call()
        if call is None or not call.is_preparing:
            return None
        share = find_automatic_share()
        if call.can_read_from(self, is_shared=share.world_size > 1):
            loader = self._loader_of_this_process(call)
            warn_of_unequal_batches(loader)
            passes = _Passes(self, loader, call.shuffles)
            call.read_from(passes)
            return passes
        refuse_second_cut(self._loader, share)
        warn_of_unequal_batches(self._loader)
        if len(self._fetched) % share.world_size:
            warnings.warn(
                f"Keras deals {len(self._fetched)} batches out to {share.world_size} processes, so "
                "some wait for a step that others never take; pass rank and world_size to "
                "to_keras, and give the distribution auto_shard_dataset=False",
                stacklevel=2,
            )
        self._follow_fit(call, Stream(self._loader, is_step_for_step=False))
        return None

    def __len__(self) -> int:
        passes = self._notice_keras()
        return len(self._fetched if passes is None else passes)

    @property
    def num_batches(self) -> int:
        if (passes := self._notice_keras()) is not None:
            return len(passes)
        # Keras asks once for all epochs, and again as each begins. Only the second answer may be
        # that of a resumed epoch, or every later epoch would be cut as short.
        return len(self._fetched) if self._is_beginning else self._loader.steps_from(0)

    def __getitem__(self, index: int) -> Any:
        steps = len(self._fetched)
        if not -steps <= index < steps:
            raise make_error(
                IndexError, f"batch {index} is out of range for an epoch of {steps} batches"
            )
        step = index % steps
        if self._needs_order and step > 0 and self.workers == 1 and not self._fetched[step - 1]:
            self._needs_order = False
            message = "shuffle='blocks' is slow unless batches are read in turn: call fit with "
            warnings.warn(message + "shuffle=False", stacklevel=2)
        self._is_beginning = False
        self._fetched[step] = True
        batch = self._loader.batch_at(self._epoch, self._start, step)
        return self._selection.arrange_for_keras(batch)

    def __iter__(self) -> Iterator[Any]:
        yield from map(self.__getitem__, range(len(self._fetched)))
        self.on_epoch_end()

    def on_epoch_begin(self) -> None:
        if is_keras_calling():  # Also where no call was found.
            refuse_second_cut(self._loader, find_automatic_share())
        self._is_beginning = True

    def on_epoch_end(self) -> None:
        self._is_beginning = False
        call = find_call()
        if call and call.is_preparing:
            return
        # Keras reads a user's PyDataset only in part on each process, and its worker processes
        # leave no marks here.
        processes = find_automatic_share().world_size if is_keras_calling() else 1
        has_workers = getattr(call.py_dataset if call else self, "use_multiprocessing", False)
        if self._fetched.sum() >= len(self._fetched) // processes or has_workers:
            self._finish_pass()


class _Passes(keras.utils.PyDataset):  # type: ignore[misc]
    """This process's batches for one call of Keras. Each loop is a pass, as in tf.data."""

    def __init__(self, batches: _DenseBatches, loader: Feed, keras_shuffles: bool) -> None:
        super().__init__()
        self._batches, self._loader = batches, loader
        self._reorders = keras_shuffles and loader.options["shuffle"] == "none"
        self._skipped_steps = 0

    def __len__(self) -> int:
        call = find_call()
        if call and call.is_preparing:
            self._skipped_steps = self._batches._follow_fit(call, Stream(self._loader))
        return self._loader.steps_from(0)

    def __iter__(self) -> Iterator[Any]:
        batches, loader = self._batches, self._loader
        _, epoch, start = pass_id = batches._pass
        steps = list(range(loader.steps_from(start)))
        if self._reorders:  # In Keras' own sequence, but by an epoch that a resumed run knows.
            random.Random(epoch + 1).shuffle(steps)
        steps, self._skipped_steps = steps[self._skipped_steps :], 0

        def read(step: int) -> Any:
            return batches._selection.arrange_for_keras(loader.batch_at(epoch, start, step))

        # Reading releases the GIL, so threads serve for worker processes too.
        has_workers = batches.workers > (0 if batches.use_multiprocessing else 1)
        ahead = functools.partial(_map_ahead, threads=batches.workers, most=batches.max_queue_size)
        for count, batch in enumerate((ahead if has_workers else map)(read, steps), 1):
            if count == len(steps):  # Keras does not ask for more than the last batch.
                batches._position.finish(pass_id)
                batches._begin_pass()
            yield batch


def _map_ahead(
    read: Callable[[int], Any], steps: Iterable[int], *, threads: int, most: int
) -> Iterator[Any]:
    """Executor.map would hold the whole epoch in memory."""
    waiting: collections.deque[Future[Any]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for step in steps:
            waiting.append(pool.submit(read, step))
            if len(waiting) > most:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
