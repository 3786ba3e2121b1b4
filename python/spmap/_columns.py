"""The arguments that choose columns, or have an item for each."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _core
from ._categorical import Categorical
from ._errors import make_error
from ._types import Array, StrPath


def check_index(
    items: Any,
    names: Callable[[], list[str] | None],
    *,
    file: StrPath | None = None,
    field: str,
    item: str = "column",
) -> None:
    """Refuses a pandas index that has some of `names()` in the wrong places."""
    index = pandas_index(items)
    if index is None or index.dtype.kind in "biuf":
        return
    pairs = enumerate(zip(map(str, index.tolist()), names() or [], strict=False))
    differing = [(place, label, name) for place, (label, name) in pairs if label != name]
    displaced = {name for _, _, name in differing}
    for place, label, name in differing:
        if label in displaced:
            raise make_error(
                ValueError,
                f"items are matched by position, but the index has {label!r} where {item} "
                f"{place} is {name!r}; put it in the {item}s' order, as with reindex",
                file=file,
                field=field,
            )


def pandas_index(items: Any) -> Any:
    """That of a Series or a DataFrame, also within `sparse` or `categorical`; otherwise None."""
    items = items.value if isinstance(items, _core.Marked) else items
    index = items._index if isinstance(items, Categorical) else getattr(items, "index", None)
    return index if isinstance(index, getattr(sys.modules.get("pandas"), "Index", ())) else None


def refusal(field: _core.Field, kind: type[Exception], cause: str) -> Exception:
    return make_error(kind, cause, field=field.name)


def real_numbers(field: _core.Field, argument: str, given: Any) -> Array:
    """A copy, which the view's recipe keeps."""
    numbers = np.asarray(given)
    if not np.can_cast(numbers.dtype, np.float64, "same_kind"):
        raise refusal(field, TypeError, f"{argument} must be real, not {given!r:.60}")
    return numbers.astype(np.float64)


def names_or_numbers(field: _core.Field, columns: Any) -> list[str] | Array:
    width = (field.shape[1:] or [0])[0] or 0
    if isinstance(columns, slice):
        return np.arange(*columns.indices(width))
    if isinstance(columns, set | frozenset):
        raise refusal(field, TypeError, "a set has no order to give the columns; sort it first")
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    items = np.atleast_1d(columns).tolist() if hasattr(columns, "__array__") else list(columns)
    if items and all(isinstance(item, str) for item in items):
        return [str(item) for item in items]
    chosen = np.array(items or [], None if items else np.int64)
    if chosen.ndim == 2 and len(chosen) == 1:  # From np.where, or a sum of a SciPy matrix.
        chosen = chosen[0]
    if chosen.ndim != 1 or chosen.dtype.kind not in "bi":
        found = "several kinds" if chosen.dtype.kind in "OU" else chosen.dtype.name
        raise refusal(
            field,
            TypeError,
            f"columns must be all names, integers or bools, not {found} of shape {chosen.shape}",
        )
    if chosen.dtype.kind == "i":
        _refuse_counts_by_name(field, columns, chosen.tolist())
        return chosen.astype(np.int64)
    check_index(columns, field._column_names, field=field.name)
    if len(chosen) != width:
        raise refusal(field, IndexError, f"the mask has {len(chosen)} items for {width} columns")
    return np.flatnonzero(chosen)


def _refuse_counts_by_name(field: _core.Field, given: Any, numbers: list[int]) -> None:
    """In `counts.nlargest(9)`, the index has the columns that are meant."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(given, pandas.Series):
        return
    labels, names = given.index.tolist(), field._column_names()
    named = [names[number] if abs(number) < len(names) else None for number in numbers]
    if labels != named and set(labels) <= set(names):
        raise refusal(
            field,
            ValueError,
            "the Series has names of columns as its index, and other columns' numbers as its "
            "values; give its .index or its .to_numpy()",
        )
