"""How to make a dataset again in another process: what a pickle holds in place of the samples.

Stored pickles refer to these names, so they must stay in this module.
"""

import os
import pickle
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from . import _core
from ._errors import make_error


class Recipe(NamedTuple):
    """A call that returns a native dataset. Arguments that are recipes are made first."""

    function: Callable[..., _core.Dataset]
    arguments: tuple[Any, ...]

    @property
    def sources(self) -> list["Recipe"]:
        return [each for each in self.arguments if isinstance(each, Recipe)]


def steps_of(recipe: Recipe) -> list[Recipe]:
    """Each recipe that `recipe` needs, after those that it needs itself, and `recipe` last.

    Pickled in this order, each refers only to what the pickle has already, so that no depth of
    views makes it recurse.
    """
    steps: dict[int, Recipe] = {}
    waiting = [recipe]
    while waiting:
        if missing := [each for each in waiting[-1].sources if id(each) not in steps]:
            waiting += missing
        else:
            step = waiting.pop()
            steps.setdefault(id(step), step)
    return list(steps.values())


@dataclass
class Made:
    """The result of a recipe. While it lives, other views that are unpickled use it too."""

    recipe: Recipe
    native: _core.Dataset


_made: WeakValueDictionary[Hashable, Made] = WeakValueDictionary()


def _key_of_files(opening: Recipe) -> Hashable:
    """Equal for recipes of any pickle that open the same files, until one of those changes."""
    # Only a recipe with URLs has `places`. Their digests have to stand for their content.
    local, places = opening.arguments[:5], opening.arguments[5:]
    try:
        found = [os.stat(path) for path, _ in local[0] if not (places and "://" in path)]
        access = pickle.dumps(places)
    except (OSError, pickle.PicklingError, AttributeError, TypeError):
        return id(opening)  # Dask can send options that pickle cannot, such as a lambda.
    return repr(local), access, *((each.st_ino, each.st_ctime_ns) for each in found)


def make(recipe: Recipe) -> tuple[_core.Dataset, list[Made]]:
    """The dataset, and what to keep with it so that its files are not opened again."""
    results: dict[int, Made] = {}
    steps = steps_of(recipe)
    for step in steps:
        key = id(step) if step.sources else _key_of_files(step)
        if (made := _made.get(key)) is None:
            arguments = (
                results[id(a)].native if isinstance(a, Recipe) else a for a in step.arguments
            )
            made = _made[key] = Made(step, step.function(*arguments))
        results[id(step)] = made
    kept = [step for step in steps if not step.sources] + recipe.sources
    return results[id(recipe)].native, [results[id(step)] for step in kept if step is not recipe]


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


def field_view(data: _core.Dataset, name: str, method: str, *arguments: Any) -> _core.Dataset:
    """A dataset whose one field is a view of the field `name`."""
    result: _core.Dataset = getattr(_core.Field(data, name), method)(*arguments)
    return result


def with_fields(
    data: _core.Dataset, names: dict[str, str], *sources: _core.Dataset | bytes
) -> _core.Dataset:
    """`names` gives the new name of each field, and the one that it has in its source."""
    opened = [_core.restore(each, True) if isinstance(each, bytes) else each for each in sources]
    fields = [_core.Field(*each) for each in zip(opened, names.values(), strict=True)]
    return data.assign(list(names), fields)


def assigning(data: Recipe, sources: dict[str, tuple[str, Recipe | bytes]]) -> Recipe:
    """The recipe of `with_fields`. It forgets the last assigned arrays that it replaces."""
    if data.function is with_fields:
        data, names, *earlier = data.arguments
        sources = dict(zip(names, zip(names.values(), earlier, strict=True), strict=True)) | sources
    names = {name: own for name, (own, _) in sources.items()}
    return Recipe(with_fields, (data, names, *(source for _, source in sources.values())))


def split_part(
    data: _core.Dataset,
    shares: list[float],
    seed: int | None,
    part: int,
    stratify: str = "",
    groups: str = "",
) -> _core.Dataset:
    return data.split(shares, seed, stratify, groups)[part]


def join(*parts: _core.Dataset) -> _core.Dataset:
    return join_with((None, "", "", [], {}), *parts)


def join_with(
    options: tuple[str | None, str, str, list[str], dict[str, list[str]]], *parts: _core.Dataset
) -> _core.Dataset:
    """The options are align, align_on, source_field, and the names of parts and categories."""
    return _core.concatenate(parts, *options)
