"""Dataset.to_torch."""

import copy
import functools
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import torch.utils.data

from .._errors import make_error, with_parts
from .._feed import Feed, Names, Selection
from .._loader import as_integer
from . import _accelerate, _lightning_frames
from ._device import DeviceFeed, make_device_feed
from ._lightning import Follower
from ._passes import ProcessPass, WorkerPass
from ._position import Pass, SharedPosition
from ._source import Placement, Progress, distributed_rank
from ._tensors import layouts_by_field, to_sample, to_tensor

if TYPE_CHECKING:
    from .._dataset import Dataset


class Batches(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Batches of tensors, epoch after epoch; get one from `spmap.Dataset.to_torch`.

    Iterate it directly, which is fastest, or through `DataLoader(batches, batch_size=None)`, whose
    workers then share out the batches and keep their order. Each loop uses a new order. With
    several ranks, or in a resumed epoch, a loop that stops early repeats its order next time.
    Under Lightning's Trainer, the batches follow its counts of epochs and steps. `len(batches)`
    counts this rank's batches. The arguments are those of `spmap.Dataset.to_torch`.
    """

    # Pickles of earlier releases lack these.
    #: The latest pass in this process, until the next is chosen.
    _progress: Progress | None = None
    _placement: Placement | None = None
    #: The state that a DataLoader worker was given for its next pass.
    _resumed_in_worker: dict[str, Any] | None = None

    def __init__(
        self,
        data: "Dataset",
        batch_size: int | None,
        x: Names = None,
        y: Names = None,
        sample_weight: Names = None,
        *,
        layout: Any = None,
        device: Any = None,
        **options: Any,
    ) -> None:
        self._selection = Selection(data, x, y, sample_weight, options)
        self._is_single = batch_size is None
        kinds = {name: field.kind for name, field in data.fields.items()}
        self._layouts = layouts_by_field(layout, kinds)
        for name in self._selection.pad:
            if chosen := self._layouts.get(name):
                cause = f"field {name!r} is padded, which contradicts the layout {chosen!r}"
                raise with_parts(ValueError(f"{cause}; give layout by field name"), field=name)
        found = distributed_rank()
        self._assumed_world_size = None if "world_size" in options else found["world_size"]
        if options.get("world_size") == 1:
            found["rank"] = 0
        if device is None:
            self._loader = self._selection.make_loader(
                data,
                1 if batch_size is None else batch_size,
                found | options,
                coo=[] if self._is_single else self._read_as("coo"),
                dense=self._read_as("dense"),
            )
        else:
            self._loader = make_device_feed(
                data, batch_size, found | options, self._selection, self._layouts, device
            )
        self._position = SharedPosition(self._loader.new_position("resumed"))
        self._passes_in_worker = 0
        if "epoch" in options:
            self._placement = Placement(self._loader.options["epoch"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if not isinstance(self._loader, Feed):  # The pickle is of release 1.
            self._loader = Feed.upgraded(self._loader)

    @functools.cached_property
    def _follower(self) -> Follower:
        return Follower()

    def _read_as(self, layout: str) -> list[str]:
        """The sparse fields for which the loader itself, on its threads, makes this layout."""
        fields = self._selection.fields
        return [
            name
            for name in self._selection.sparse_names()
            if layout
            == (self._layouts.get(name) or ("coo" if len(fields[name].shape) != 2 else ""))
        ]

    def __len__(self) -> int:
        """This rank's batches in the pass under way, or else in the next."""
        is_whole = self._progress is not None and self._progress.is_continued
        if _lightning_frames.is_on_the_stack():
            self._follower.on_len(self)
            is_whole = is_whole or _lightning_frames.wants_whole_length()
        if is_whole:
            return self._loader.steps_from(0)
        return self._loader.steps_from(self._position.read().position.next["start"])

    def __iter__(self) -> Iterator[Any]:
        if _lightning_frames.is_on_the_stack():
            if _lightning_frames.is_only_checking():
                return self._pass_on_demand()
            if self._follower.is_borrowed():
                return self._pass_aside()
            self._follower.on_iter(self)
        return self._begin_pass()

    def _pass_on_demand(self) -> Iterator[Any]:
        yield from self._begin_pass()

    def _pass_aside(self) -> Iterator[Any]:
        """A pass over a whole epoch that leaves the position alone."""
        twin = copy.copy(self)
        twin._position = copy.copy(self._position)
        twin._position.restore(self._position.read().position.next | {"start": 0})
        twin._loader = copy.copy(self._loader)
        return twin._begin_pass()

    def _begin_pass(self) -> Iterator[Any]:
        self._require_same_world()
        if torch.utils.data.get_worker_info() is not None:
            self._passes_in_worker += 1
            resumed, self._resumed_in_worker = self._resumed_in_worker, None
            return WorkerPass(self, self._position.join(self._passes_in_worker, resumed))
        steps = ProcessPass(self)
        _accelerate.on_iter(self, steps.progress)
        return steps

    def _deliver(
        self, batches: Iterable[Mapping[str, Any]], count: int, begun: Pass
    ) -> Iterator[Any]:
        convert = to_sample if self._is_single else to_tensor
        names = self._selection.names
        if count == 0:
            self._position.finish(begun)
        for number, batch in enumerate(batches, start=1):
            if not isinstance(self._loader, DeviceFeed):  # That yields tensors.
                batch = {name: convert(batch[name], self._layouts.get(name)) for name in names}
            if number == count:  # Not after it: a loop that counts its steps never asks again.
                self._position.finish(begun)
            yield self._selection.arrange(batch)

    def _require_same_world(self) -> None:
        world_size = distributed_rank()["world_size"]
        if world_size > 1 and self._assumed_world_size not in (None, world_size):
            raise make_error(
                RuntimeError,
                f"these batches were made for {self._assumed_world_size} rank(s), but "
                f"torch.distributed now has {world_size}; call to_torch after init_process_group "
                "or Accelerator(), or give it rank and world_size",
            )

    @property
    def sampler(self) -> Self:
        """The batches themselves, for Lightning and for loops that call `sampler.set_epoch`."""
        return self

    @property
    def batch_sampler(self) -> Any:
        """An object with only `batch_size`, which Lightning expects wherever it finds `sampler`."""
        return SimpleNamespace(batch_size=self._loader.options["batch_size"])

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the epoch of the next loop.

        That loop begins at its first sample, unless it was to resume in that epoch.
        """
        epoch = as_integer("epoch", epoch, bits=64)
        if self._follower.on_set_epoch(self):
            return
        if _accelerate.is_beginning_pass():
            # The number is only that loader's count of its own finished passes. One that the user
            # gives it comes here at once, and not from within a pass.
            self._require_same_world()
            _accelerate.check_prepared(self)
            return
        self._position.set_epoch(epoch)
        self._progress, self._placement = None, Placement(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was delivered, the same on every rank.

        DataLoader workers run ahead of the training loop, so with them ask only between epochs, or
        ask torchdata's StatefulDataLoader.
        """
        if torch.utils.data.get_worker_info() is not None:
            return self._loader.state_dict()  # Where the pass began; its iterator has the rest.
        if trained := self._follower.state_to_save(self, self):
            return trained
        record, progress = self._position.read(), self._progress
        if record.reader == "workers":
            raise make_error(
                RuntimeError,
                "DataLoader workers run ahead, so the position within their pass is not known; "
                "count the steps, and resume with epoch and start=steps * batch_size * world_size, "
                "or save the state of torchdata's StatefulDataLoader",
            )
        if progress is not None and progress.is_read_ahead:
            _accelerate.warn_of_reading_ahead()
        if record.reader is None:
            return record.position.next
        # Writing the file at each batch would be slow, so within a pass only this process knows.
        if progress is None:
            return self._loader.state_dict()
        return self._loader.state_after(progress.first, progress.delivered)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from `state`, also with another batch size or world size."""
        self._loader.load_state_dict(state)
        if torch.utils.data.get_worker_info() is not None:
            # Every worker loads it, and a late one must not undo the pass that the first began.
            self._resumed_in_worker = self._loader.state_dict()
            return
        self._position.restore(self._loader.state_dict())
        self._progress, self._placement = None, Placement(state["epoch"], is_loaded=True)
        self._follower.on_load(state)

    def __repr__(self) -> str:
        steps = self._loader.steps_from(self._position.read().position.next["start"])
        return f"<spmap.torch.Batches: {steps:,} batches of {', '.join(self._selection.names)}>"
