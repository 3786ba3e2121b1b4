"""Batches, epoch after epoch. The order and the iteration are in the library."""

import operator
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import _core
from ._errors import make_error, with_parts
from ._field import Field
from ._schema import dtype_name
from ._types import Array, Format, Shuffle

_STATE_KEYS = (
    "seed",
    "epoch",
    "start",
    "shuffle",
    "samples",
    "world_size",
    "run_samples",
    "window_runs",
)
# The states of release 1 lack all of these, and those without a sampler the last two.
_OPTIONAL_STATE_KEYS = ("choice", "content", "sampler", "batch_size")


class PaddedBatch(NamedTuple):
    """Samples of a sparse or ragged field in rows of one length, which the option `pad` sets.

    Sample i fills the first `lengths[i]` places of row i, and the rest are 0. Index 0 is a real
    column, so mask by `lengths`. It is a named tuple of ndarrays, or of a framework's tensors.

    Attributes:
        indices: Of shape [batch, pad]: each entry's place in its flattened sample, ascending. It is
            int32 if that holds the size of a sample, or else int64. None for a ragged field.
        values: Of shape [batch, pad], followed for a ragged field by the shape of one item. Strings
            come as uint8.
        lengths: Of shape [batch], as int32.
    """

    indices: Any
    values: Any
    lengths: Any


PaddedBatch.__module__ = "spmap"


class Samples(Protocol):
    """What this module needs of a Dataset, whose own module imports this one."""

    @property
    def _native(self) -> _core.Dataset: ...
    @property
    def fields(self) -> Mapping[str, Field]: ...
    def __getitem__(self, key: Any) -> Any: ...
    def __copy__(self) -> "Samples": ...


def as_integer(name: str, value: Any, lowest: int = 0, bits: int = 63) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise make_error(TypeError, f"{name} must be an integer, not {value!r}") from None
    if not lowest <= number < 2**bits:
        raise make_error(
            ValueError, f"{name} must be at least {lowest} and below 2**{bits}, not {number}"
        )
    return number


def as_seed(seed: Any) -> int:
    return as_integer("seed", seed, bits=64)


def _shuffle_name(shuffle: Any) -> str:
    if shuffle not in (False, True, "blocks"):
        raise make_error(ValueError, f"shuffle must be False, True or 'blocks', not {shuffle!r}")
    return "blocks" if shuffle == "blocks" else "full" if shuffle else "none"


def _chosen(data: Samples, choice: Any) -> set[str]:
    """The fields that `choice` names: all sparse ones, one, several, or by a dict of flags."""
    if isinstance(choice, str):
        choice = [choice]
    if not isinstance(choice, Iterable):
        return {name for name, field in data.fields.items() if choice and field.kind == "sparse"}
    names = {data[name].name for name in choice}
    return {name for name in names if choice[name]} if isinstance(choice, Mapping) else names


def _by_name(data: Samples, option: Any, defaults: Iterable[Field]) -> dict[str, Any]:
    if isinstance(option, Mapping):
        return {data[name].name: value for name, value in option.items() if value is not None}
    return {} if option is None else {field.name: option for field in defaults}


def resolve_formats(
    data: Samples, dense: Any, coo: Any, dtype: Any, axes: Any
) -> dict[str, Format]:
    """The output of each field, from options that may name all fields, some, or each apart."""
    fields = data.fields.values()
    layouts = dict.fromkeys(_chosen(data, coo), "coo") | dict.fromkeys(
        _chosen(data, dense), "dense"
    )
    sparse = [field for field in fields if field.kind == "sparse"]
    dtypes = _by_name(data, dtype, sparse or [f for f in fields if f.content == "numbers"])
    rank = len(axes) + 1 if axes is not None else None
    dense_of_rank = [
        f for f in fields if layouts.get(f.name, f.kind) == "dense" and len(f.shape) == rank
    ]
    orders = _by_name(data, axes, dense_of_rank)
    if axes is not None and not isinstance(axes, Mapping) and not orders:
        raise make_error(
            ValueError, f"axes={axes} needs dense output whose samples have {len(axes)} axes"
        )
    return {
        name: (
            layouts.get(name),
            dtype_name(dtypes[name]) if name in dtypes else None,
            tuple(map(operator.index, orders.get(name, ()))),
        )
        for name in data.fields
    }


def _existing_field(data: Samples, option: str, name: Any) -> str:
    if not isinstance(name, str):
        raise make_error(TypeError, f"{option} takes the name of a field, not {name!r:.60}")
    return str(data[name].name)


def resolve_pad(data: Samples, pad: Any) -> dict[str, int]:
    """The length of each field that is to be padded."""
    if not isinstance(pad, Mapping | None):
        raise make_error(
            TypeError, f"pad must give a length by field name, as {{'x': 128}} does, not {pad!r}"
        )
    lengths = {}
    for name, length in (pad or {}).items():
        _existing_field(data, "pad", name)
        try:
            if length is not None:
                lengths[name] = as_integer(f"pad[{name!r}]", length, 1)
        except (TypeError, ValueError) as error:
            raise with_parts(error, field=name) from None
    return lengths


def _resolve_weights(data: Samples, weights: Any) -> str | Array | None:
    """A field's name, or a copy of the numbers. The library checks their count and their values."""
    if weights is None or isinstance(weights, str):
        return None if weights is None else data[weights].name
    expected = "weights must be a field's name, or one real number for each sample"
    if isinstance(weights, Field) and weights.category_names:
        raise make_error(TypeError, f"{expected}, not categories; give those to balance")
    try:
        given = np.asanyarray(weights[:] if isinstance(weights, Field) else weights)
        # Objects may be numbers, and bfloat16 has the kind "V".
        numbers = given.astype(np.float64) if given.dtype.kind in "biufOV" else None
    except (TypeError, ValueError, OverflowError):
        numbers = None
    if numbers is None:
        raise make_error(TypeError, f"{expected}, not {weights!r:.60}")
    if numbers.ndim != 1:
        raise make_error(ValueError, f"{expected}, not an array of shape {numbers.shape}")
    return np.asarray(numbers.filled(np.nan) if hasattr(numbers, "mask") else numbers)


class Loader(_core.Loader):
    """Batches of a dataset; get one from `Dataset.batches`.

    Each loop over it uses a new order. With several ranks, a loop that stops early repeats its
    order next time, so that a peek on one rank cannot put it out of step; call `set_epoch` to move
    on. `len(loader)` counts this rank's batches in the loop under way, or else in the next.

    Use a loader from one thread at a time. You may keep a batch: no later one overwrites it.
    """

    __module__ = "spmap"

    def __init__(
        self,
        data: Samples,
        batch_size: int,
        *,
        shuffle: Shuffle = False,
        seed: int = 0,
        epoch: int = 0,
        start: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        dense: Any = False,
        coo: Any = False,
        dtype: Any = None,
        axes: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
        sample_numbers: str | None = None,
        threads: int = 0,
        queue_size: int | None = None,
        run_samples: int | None = None,
        window_runs: int | None = None,
        weights: Any = None,
        balance: str | None = None,
        within: str | None = None,
        samples_per_epoch: int | None = None,
        pad: Mapping[str, int] | None = None,
        fields: Sequence[str] = (),
    ) -> None:
        if not isinstance(sample_numbers, str | None):
            raise make_error(
                TypeError, f"sample_numbers must name the added field, not {sample_numbers!r}"
            )
        self._data = data.__copy__()
        formats = resolve_formats(data, dense, coo, dtype, axes)
        self._options: dict[str, Any] = {
            "batch_size": as_integer("batch_size", batch_size, 1),
            "shuffle": _shuffle_name(shuffle),
            "seed": as_seed(seed),
            "epoch": as_integer("epoch", epoch, bits=64),
            "start": as_integer("start", start),
            "drop_last": bool(drop_last),
            "rank": as_integer("rank", rank, bits=31),
            "world_size": as_integer("world_size", world_size, 1, bits=31),
            "formats": formats,
            "sample_numbers": sample_numbers or "",
            "threads": as_integer("threads", threads, bits=31),
            "queue_size": as_integer("queue_size", queue_size or 0, bits=31),
            "run_samples": as_integer("run_samples", run_samples or 0),
            "window_runs": None if window_runs is None else as_integer("window_runs", window_runs),
            "weights": _resolve_weights(data, weights),
            "balance": None if balance is None else _existing_field(data, "balance", balance),
            "within": None if within is None else _existing_field(data, "within", within),
            "samples_per_epoch": None
            if samples_per_epoch is None
            else as_integer("samples_per_epoch", samples_per_epoch),
            "pad": resolve_pad(data, pad),
            "fields": list(fields),
        }
        super().__init__(data._native, **self._options)

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the epoch of the next loop.

        That loop begins at its first sample, unless the loader was to resume in that epoch.
        """
        self._set_epoch(as_integer("epoch", epoch, bits=64))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was delivered, as a small dict fit for JSON."""
        return self._state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from `state`, also with another batch size or world size.

        Within an epoch, the samples and the sampler must be the same, shuffle="blocks" needs the
        same world size, and `within` the same world size and batch size. If the files differ, as
        those of a repacked copy do, that is a warning.
        """
        if missing := [key for key in _STATE_KEYS if key not in state]:
            raise make_error(
                ValueError, f"expected the result of state_dict(), but it lacks {missing}"
            )
        known = (*_STATE_KEYS, *_OPTIONAL_STATE_KEYS)
        keys = [key for key in known if key in state and key != "shuffle"]
        numbers = {key: as_integer(key, state[key], bits=64) for key in keys}
        self._restore({**numbers, "shuffle": state["shuffle"]})
        if numbers["start"] and numbers.get("content", 0) not in (0, self._state()["content"]):
            warnings.warn(
                "the state was saved within an epoch over files with another digest; unless they "
                "hold the same samples in the same order, this epoch repeats and misses some",
                stacklevel=2,
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return _remake, (self._data, self._options, self._state(), type(self))

    def __repr__(self) -> str:
        state = self._state()
        return (
            f"<spmap.Loader: {len(self):,} batches of {self._options['batch_size']}, "
            f"shuffle {state['shuffle']}, epoch {state['epoch']}>"
        )


def _remake(
    data: Samples, options: dict[str, Any], state: dict[str, Any], kind: type[Loader] = Loader
) -> Loader:
    loader = Loader.__new__(kind)
    loader._data, loader._options = data, options
    _core.Loader.__init__(loader, data._native, **options)
    loader._restore(state)
    return loader


class SampleList(Sequence[dict[str, Any]]):
    """Samples that are read on demand: singly by any collate function, or at once by spmap's."""

    def __init__(self, data: Samples, rows: Sequence[int]) -> None:
        self._data = data
        self._rows = list(rows)

    def gather(self) -> dict[str, Any]:
        """All the samples as one batch."""
        batch: dict[str, Any] = self._data[self._rows]
        return batch

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return SampleList(self._data, self._rows[index])
        return self._data[self._rows[index]]
