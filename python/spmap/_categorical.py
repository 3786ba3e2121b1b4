"""Strings as codes with names."""

import sys
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from ._errors import make_error
from ._hinted_columns import category_hints
from ._types import Array


@dataclass(frozen=True, eq=False, repr=False)
class Categorical:
    """What `categorical` returns. Code i stands for names[i], and -1 is missing."""

    codes: Array
    names: list[str]
    #: As in format/HINTS.md.
    _hints: dict[str, Any] | None = None
    #: That of the pandas Series that it was made of.
    _index: Any = None

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return f"<spmap.categorical: {len(self):,} samples, {len(self.names):,} categories>"


def categorical(values: Any) -> Categorical:
    """Marks strings, or a pandas Categorical or Series, to be stored as int32 codes with names.

    None and NaN are missing, and become -1. The names are in the order of the pandas categories,
    or else sorted. A Writer merges them by name over its calls of `extend`, and with those of the
    dataset that it appends to. Whether pandas categories are ordered, and their type, is kept too.

    Returns:
        A value to give to `save`, `Writer`, `update` or `Dataset.assign` as a field. It has the
        array `codes` and the list `names`; code i stands for `names[i]`.
    """
    if isinstance(values, Categorical):
        return values
    series: Any = getattr(sys.modules.get("pandas"), "Series", ())
    if isinstance(values, series):
        return replace(categorical(values.array), _index=values.index)
    if is_pandas_categorical(values):
        return _from_pandas(sys.modules["pandas"].Categorical(values))
    items = np.asarray(decoded(values), object)
    if items.ndim == 0:
        raise make_error(
            TypeError, f"categorical() takes a string for each sample, not {type(values).__name__}"
        )
    flat = items.ravel().tolist()
    others = (item for item in flat if not isinstance(item, str))
    if (bad := next((item for item in others if not is_missing(item)), None)) is not None:
        raise make_error(
            TypeError,
            f"categorical() takes strings, None and NaN, not {type(bad).__name__}; "
            "for numbers that are codes already, give category_names",
        )
    names = sorted(str(item) for item in set(flat) if isinstance(item, str))
    code_of = {name: code for code, name in enumerate(names)}
    codes = np.fromiter(map(code_of.get, flat, repeat(-1)), np.int32, len(flat))
    return Categorical(codes.reshape(items.shape), names)


def _from_pandas(values: Any) -> Categorical:
    names = [str(name) for name in values.categories]
    if len(set(names)) != len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise make_error(ValueError, f"two categories are both called {twice!r}")
    dtype = getattr(values.categories.dtype, "numpy_dtype", values.categories.dtype)
    dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(object)
    hints = category_hints(dtype, len(names), values.ordered)
    return Categorical(values.codes.astype(np.int32), names, hints)


def is_pandas_categorical(values: object) -> bool:
    kind = getattr(sys.modules.get("pandas"), "CategoricalDtype", ())
    return isinstance(getattr(values, "dtype", None), kind)


def is_missing(item: object) -> bool:
    if isinstance(item, float | np.floating):
        return bool(np.isnan(item))
    return item is None or item is getattr(sys.modules.get("pandas"), "NA", None)


def decoded(strings: Any) -> Any:
    """A NumPy array of bytes, as HDF5 gives for text, as one of str. Anything else as it is."""
    if not isinstance(strings, np.ndarray) or strings.dtype.kind != "S":
        return strings
    try:
        return np.char.decode(strings, "utf-8")
    except UnicodeError as error:
        raise make_error(ValueError, f"the strings are not UTF-8: {error}") from None
