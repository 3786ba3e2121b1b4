"""What the framework adapters share: which fields a model gets, and batches by position."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

from . import _core
from ._errors import make_error
from ._loader import Loader, PaddedBatch, _remake, resolve_formats, resolve_pad

if TYPE_CHECKING:
    from ._dataset import Dataset

Names: TypeAlias = str | Sequence[str] | None

# The other arguments of a Loader are the adapter's to give.
_OPTIONS = inspect.signature(Loader.__init__).parameters.keys() - {"coo", "fields"}


def listed(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


class Feed(Loader):
    """A Loader for a framework that asks for batches by position, on any thread or process.

    Which epoch comes next is then kept in a `new_position()`, wherever the adapter needs it.
    """

    #: The batches of a pass that begins at `start`.
    steps_from = Loader._steps_from
    #: The batch of (epoch, start, step).
    batch_at = Loader._batch_at

    @classmethod
    def upgraded(cls, loader: Loader) -> "Feed":
        """In place of the plain Loader that an adapter of release 1 has in its pickle."""
        options = dict.fromkeys(("weights", "balance", "within", "samples_per_epoch"))
        options |= loader._options
        return cast(Feed, _remake(loader._data, options, loader.state_dict(), cls))

    @property
    def options(self) -> Mapping[str, Any]:
        """The arguments as they were checked. "formats" has the output of each field."""
        return self._options

    @property
    def epoch_samples(self) -> int:
        """The samples, or the draws, of a whole epoch over all ranks."""
        draws: int | None = self._options["samples_per_epoch"]
        return self.state_dict()["samples"] if draws is None else draws

    def new_position(self, repeat: Literal["resumed", "all"]) -> _core.Position:
        """A position that begins where this loader stands.

        `repeat` says which passes come again if they stop early: one that resumes an epoch, whose
        rest a peek must not use up, or all of them. With several ranks, all do.
        """
        return _core.Position(self.state_dict(), repeat)

    def state_after(self, state: Mapping[str, Any], steps: int) -> dict[str, Any]:
        """Where a pass that begins at `state` stands after so many batches."""
        remaining_steps = self.steps_from(state["start"]) - steps
        if remaining_steps <= 0:
            return {**state, "epoch": (state["epoch"] + 1) % 2**64, "start": 0}
        options = self._options
        step_samples = options["batch_size"] * options["world_size"]
        start = state["start"] + steps * step_samples
        if remaining_steps == 1 and steps and not options["within"]:
            # As in the library's Schedule, a tail that is too short for the ranks gets more.
            end = self.epoch_samples
            if end - start < options["world_size"]:
                start = end - (step_samples + end - start) // 2
        return {**state, "start": start}

    def for_rank(self, rank: int, world_size: int, state: dict[str, Any]) -> "Feed":
        """The same batches as one of these ranks gets them, from `state` on."""
        options = self._options | {"rank": rank, "world_size": world_size}
        moved = cast(Feed, _remake(self._data, options, state, type(self)))
        vars(moved).update(vars(self) | vars(moved))  # What a subclass has added.
        return moved


class Selection:
    """The fields named as `x`, `y` and `sample_weight`, or else all of them."""

    pad: Mapping[str, int] = MappingProxyType({})  # The pickles of release 1 lack it.

    def __init__(
        self, data: "Dataset", x: Names, y: Names, sample_weight: Names, options: Mapping[str, Any]
    ) -> None:
        if x is None and (y is not None or sample_weight is not None):
            raise make_error(ValueError, "y and sample_weight need x, the name of the input field")
        self._roles = [_checked(role) for role in (x, y, sample_weight)]
        while self._roles and self._roles[-1] is None:
            self._roles.pop()
        numbers = listed(options.get("sample_numbers") or None)
        named = [name for role in self._roles for name in listed(role)]
        #: Each field that is delivered, once.
        self.names = list(dict.fromkeys(named or [*data.fields, *numbers]))
        #: Those of them that are not the loader's sample numbers.
        self.fields = {
            name: data[name] for name in self.names if name in data or name not in numbers
        }
        pad = resolve_pad(data, options.get("pad"))
        #: The length of those that are padded.
        self.pad = {name: pad[name] for name in self.fields if name in pad}

    def arrange(self, batch: Mapping[str, Any]) -> Any:
        """A dict, x alone, (x, y) or (x, y, sample_weight). A list of names gives a tuple."""
        if not self._roles:
            return {name: batch[name] for name in self.names}
        parts = tuple(_pick(batch, role) for role in self._roles)
        # Keras would take a bare tuple of several inputs for (x, y).
        return parts[0] if len(parts) == 1 and isinstance(self._roles[0], str) else parts

    def arrange_for_keras(self, batch: Mapping[str, Any]) -> Any:
        """As `arrange`, but a lone PaddedBatch is wrapped, or it would pass for (x, y, weight)."""
        arranged = self.arrange(batch)
        return (arranged,) if isinstance(arranged, PaddedBatch) else arranged

    def make_loader(
        self,
        data: "Dataset",
        batch_size: int,
        options: Mapping[str, Any],
        *,
        coo: Iterable[str] = (),
        dense: Iterable[str] = (),
        kind: type[Feed] = Feed,
    ) -> Feed:
        """A loader whose batches have only these fields. `dense` and the options overrule `coo`."""
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise make_error(
                TypeError,
                f"there is no option {unknown[0]!r}; beside x, y and sample_weight, the options "
                "are those of Dataset.batches, such as shuffle, dtype and threads",
            )
        rest: dict[str, Any] = {**options, "pad": self.pad}
        # Resolved on all of the data, so that the options may name fields that are left out.
        chosen = resolve_formats(data, rest.pop("dense", False), False, None, None)
        dense = {*dense, *(name for name, (layout, *_) in chosen.items() if layout == "dense")}
        formats = resolve_formats(
            data, dense, False, rest.pop("dtype", None), rest.pop("axes", None)
        )
        names = list(self.fields) or list(data.fields)[:1]
        samplers = (rest.get(option) for option in ("weights", "balance", "within"))
        deciding = [name for name in samplers if isinstance(name, str)]
        return kind(
            data.select(dict.fromkeys([*names, *deciding])),
            batch_size,
            fields=names,
            dense=[name for name in names if name in dense],
            coo=list(coo),
            dtype={name: formats[name][1] for name in names},
            axes={name: formats[name][2] for name in names},
            **rest,
        )

    def sparse_names(self) -> list[str]:
        """The sparse fields whose layout is the adapter's to choose, since they are not padded."""
        kinds = {name: field.kind for name, field in self.fields.items() if name not in self.pad}
        return [name for name, kind in kinds.items() if kind == "sparse"]


def _checked(role: Any) -> Names:
    if role is None or isinstance(role, str):
        return role
    if not isinstance(role, list | tuple) or not role or not all(isinstance(n, str) for n in role):
        raise make_error(
            TypeError,
            "x, y and sample_weight must each be a field's name or a list of names, "
            f"not {role!r:.60}",
        )
    return tuple(role)


def _pick(batch: Mapping[str, Any], role: Names) -> Any:
    if role is None:
        return None
    return batch[role] if isinstance(role, str) else tuple(batch[name] for name in role)
