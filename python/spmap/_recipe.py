"""How to make a dataset again in another process: what a pickle holds in place of the samples.

Stored pickles refer to these names, so they must stay in this module.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from . import _core
from ._errors import make_error


class Recipe(NamedTuple):
    """A call that returns a native dataset. Arguments that are recipes are made first."""

    function: Callable[..., _core.Dataset]
    arguments: tuple[Any, ...]

    def make(self) -> _core.Dataset:
        return self.function(
            *(each.make() if isinstance(each, Recipe) else each for each in self.arguments)
        )


class FromBuffer:
    """Stands for the buffer of `restore`, which another process cannot find."""

    def __reduce__(self) -> Any:
        raise make_error(
            TypeError,
            "cannot pickle a Dataset that was restored from a buffer, since it has no path; "
            "save it to a file, or restore it from shared memory in each process",
        )


def view(data: _core.Dataset, method: str, *arguments: Any) -> _core.Dataset:
    result: _core.Dataset = getattr(data, method)(*arguments)
    return result


def split_part(
    data: _core.Dataset, shares: list[float], seed: int | None, part: int
) -> _core.Dataset:
    return data.split(shares, seed)[part]


def join(*parts: _core.Dataset) -> _core.Dataset:
    return _core.concatenate(parts)
