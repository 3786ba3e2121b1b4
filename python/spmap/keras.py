"""The Keras adapter. Reach it through `Dataset.to_keras`."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from ._errors import make_error, with_parts
from ._feed import Feed, Names, Selection, listed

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
    return _DenseBatches(selection.make_loader(data, batch_size, options, dense=sparse), selection)


def _may_read_ahead(options: dict[str, Any]) -> bool:
    """Reading ahead can turn a peek into a finished pass, which is harmless only on one rank."""
    is_alone = options.get("world_size", 1) == 1 and options.get("input_context") is None
    return is_alone and not options.get("start")


class _DenseBatches(keras.utils.PyDataset):  # type: ignore[misc]
    """Batches of ndarrays. The epoch ends once all were fetched, since Keras peeks at some."""

    def __init__(self, loader: Feed, selection: Selection) -> None:
        super().__init__()
        self._loader = loader
        self._selection = selection
        self._is_beginning = False
        self._needs_order = loader.options["shuffle"] == "blocks"
        self._position = loader.new_position("all")
        self._begin_pass()
        if not len(self):  # The run resumes at the very end of an epoch.
            self._finish_pass()

    def _begin_pass(self) -> None:
        self._pass = self._position.begin()
        _, self._epoch, self._start = self._pass
        self._fetched = np.zeros(self._loader.steps_from(self._start), dtype=bool)

    def _finish_pass(self) -> None:
        self._position.finish(self._pass)
        self._begin_pass()

    def __len__(self) -> int:
        return len(self._fetched)

    @property
    def num_batches(self) -> int:
        # Keras asks once for all epochs, and again as each begins. Only the second answer may be
        # that of a resumed epoch, or every later epoch would be cut as short.
        return len(self) if self._is_beginning else self._loader.steps_from(0)

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= index < len(self):
            raise make_error(
                IndexError, f"batch {index} is out of range for an epoch of {len(self)} batches"
            )
        step = index % len(self)
        if self._needs_order and step > 0 and self.workers == 1 and not self._fetched[step - 1]:
            self._needs_order = False
            message = "shuffle='blocks' is slow unless batches are read in turn: call fit with "
            warnings.warn(message + "shuffle=False", stacklevel=2)
        self._is_beginning = False
        self._fetched[step] = True
        batch = self._loader.batch_at(self._epoch, self._start, step)
        return self._selection.arrange_for_keras(batch)

    def __iter__(self) -> Iterator[Any]:
        yield from map(self.__getitem__, range(len(self)))
        self.on_epoch_end()

    def on_epoch_begin(self) -> None:
        self._is_beginning = True

    def on_epoch_end(self) -> None:
        self._is_beginning = False
        if self._fetched.all() or self.use_multiprocessing:  # Other processes leave no marks.
            self._finish_pass()
