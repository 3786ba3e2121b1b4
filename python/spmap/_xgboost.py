"""Dataset.to_xgboost."""

import math
import os
from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
import xgboost

from ._core import SparseBatch
from ._errors import make_error
from ._feed import Names, Selection, listed
from ._field import Field
from ._loader import PaddedBatch
from ._remote import is_url
from ._types import Array, StrPath

if TYPE_CHECKING:
    from ._dataset import Dataset

#: A node of a tree has 31 bits for the column that it splits on.
_MOST_COLUMNS = 2**31 - 1

#: A 2-D ndarray or a csr_array, of float32, which is all that XGBoost computes with.
Matrix = Any


class Batches(xgboost.DataIter):  # type: ignore[misc]
    """One epoch, which comes again in the same order each time that XGBoost goes over it."""

    def __init__(
        self,
        data: "Dataset",
        batch_size: int,
        x: Names,
        y: Names,
        sample_weight: Names,
        cache_prefix: StrPath | None,
        options: Mapping[str, Any],
    ) -> None:
        # First, since XGBoost's __del__ needs it even if an argument is refused.
        super().__init__(cache_prefix=None)
        if cache_prefix is not None:
            self.cache_prefix = _checked_prefix(cache_prefix)
        if x is None:
            raise make_error(TypeError, "x must be a field's name or a list of names, not None")
        selection = Selection(data, x, y, sample_weight, options)
        self._x, self._y, self._weight = listed(x), listed(y), listed(sample_weight)
        self._widths = dict.fromkeys(selection.names, 1)  # That of the sample numbers stays.
        for name, field in selection.fields.items():
            self._widths[name] = _width(field, selection.pad.get(name))
        self._categorical = {name for name, f in selection.fields.items() if f.category_names}
        if (columns := sum(self._widths[name] for name in self._x)) > _MOST_COLUMNS:
            cause = f"x has {columns:,} columns, but XGBoost takes at most {_MOST_COLUMNS:,}"
            raise make_error(ValueError, f"{cause}; choose some with select_columns")
        if self._weight and (count := sum(self._widths[name] for name in self._weight)) != 1:
            cause = f"sample_weight must have one value for each sample, not {count:,}"
            raise make_error(ValueError, cause, field=self._weight[0])

        self._loader = selection.make_loader(data, batch_size, options)
        for name, field in selection.fields.items():
            _, cast, _ = self._loader.options["formats"][name]
            if (cast or field.dtype.name).startswith("complex"):
                raise make_error(TypeError, "XGBoost takes no complex values", field=name)
        if len(self._loader) == 0:
            cause = f"XGBoost needs a batch, but these options make none of {len(data):,} samples"
            raise make_error(ValueError, cause)
        self._first = self._loader.state_dict()
        self.reset()

    def reset(self) -> None:
        """Goes back to the first batch."""
        self._pass: enumerate[dict[str, Any]] | None = None

    def next(self, input_data: Callable[..., None]) -> bool:
        """Gives the next batch to `input_data`, or returns False if there is none."""
        if self._pass is None:  # XGBoost also ends with reset(), so that starts no threads.
            self._loader.load_state_dict(self._first)
            self._pass = enumerate(self._loader)
        step, batch = next(self._pass, (0, None))
        if batch is None:
            return False
        arguments = {"data": _side_by_side([self._features(n, batch[n]) for n in self._x])}
        for argument, names in (("label", self._y), ("weight", self._weight)):
            if names:
                columns = np.hstack([self._targets(name, batch[name], step) for name in names])
                arguments[argument] = columns[:, 0] if columns.shape[1] == 1 else columns
        input_data(**arguments)
        return True

    def get_callbacks(self, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        """XGBoost's own callbacks let Ctrl-C escape into its C++, which then crashes."""
        originals = super().get_callbacks(*arguments, **options)
        functions, callbacks = (self._reset_wrapper, self._next_wrapper), []
        for original, function in zip(originals, functions, strict=True):
            calls = self._guarded_calls(function)
            next(calls)
            callbacks.append(type(original)(calls.send))
        return tuple(callbacks)

    def _guarded_calls(self, function: Callable[[Any], Any]) -> Generator[Any, Any, None]:
        """Calls `function` for each `send`, and keeps any exception for XGBoost to raise later.

        A signal that came while XGBoost computed is raised as soon as Python runs again. In a
        function that is before any `try`, but a generator resumes within its own.
        """
        while True:
            try:
                handle = yield 0  # After an exception, this tells XGBoost that no batch follows.
                while True:
                    handle = yield function(handle)
            except GeneratorExit:
                return
            except BaseException as error:
                self._exception = error

    def _features(self, name: str, value: Any) -> Matrix:
        matrix = _as_matrix(value, self._widths[name])
        if name in self._categorical:
            values = matrix if isinstance(matrix, np.ndarray) else matrix.data
            values[values == -1] = np.nan
        return matrix

    def _targets(self, name: str, value: Any, step: int) -> Array:
        matrix = self._features(name, value)
        targets: Array = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        if (refused := np.flatnonzero(~np.isfinite(targets).all(axis=1))).size:
            rows = self._loader._rows_at(self._first["epoch"], self._first["start"], step)
            raise make_error(
                ValueError,
                "XGBoost takes no missing or infinite label or weight; leave such samples out "
                "with subset",
                field=name,
                sample=int(rows[refused[0]]),
            )
        return targets

    def __repr__(self) -> str:
        count = self._loader.steps_from(self._first["start"])
        return f"<spmap's xgboost.DataIter: {count:,} batches of {', '.join(self._widths)}>"


def _checked_prefix(prefix: Any) -> str:
    if not isinstance(prefix, str | bytes | os.PathLike):
        raise make_error(TypeError, f"cache_prefix must be a path, not {prefix!r:.60}")
    if is_url(prefix):
        raise make_error(ValueError, "cache_prefix must be a local path, and no URL")
    path = os.fsdecode(prefix)
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise make_error(FileNotFoundError, "the folder of cache_prefix is missing", file=folder)
    return path


def _width(field: Field, pad: int | None) -> int:
    """The columns that a field takes. Refuses a field that cannot be a matrix of numbers."""
    if field.kind != "ragged":
        return math.prod(field.shape[1:])
    if field.content != "numbers":
        cause = "XGBoost takes no strings; store them as codes, with spmap.categorical"
        raise make_error(TypeError, cause, field=field.name)
    if pad is None:
        cause = f"XGBoost takes no ragged field, unless pad={{{field.name!r}: length}} is given"
        raise make_error(TypeError, cause, field=field.name)
    return pad * math.prod(field.shape[2:])


def _as_matrix(value: SparseBatch | PaddedBatch | Array, width: int) -> Matrix:
    """Each sample is flattened. The filling of a padded one is absent, and so missing."""
    if isinstance(value, np.ndarray):
        return value.reshape(len(value), width).astype(np.float32)
    if isinstance(value, SparseBatch):
        indptr, indices, values = value.indptr, value.indices, value.values
    else:
        _, pad, *item_shape = value.values.shape
        lengths = value.lengths.astype(np.int64) * math.prod(item_shape)
        is_entry = np.arange(pad * math.prod(item_shape)) < lengths[:, None]
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        indices = is_entry.nonzero()[1] if value.indices is None else value.indices[is_entry]
        values = value.values.reshape(is_entry.shape)[is_entry]
    arrays = values.astype(np.float32, copy=False), indices, indptr
    return scipy.sparse.csr_array(arrays, (len(indptr) - 1, width))


def _side_by_side(matrices: list[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.hstack(matrices)
    sparse = [_with_all_entries(m) if isinstance(m, np.ndarray) else m for m in matrices]
    return scipy.sparse.hstack(sparse, format="csr")


def _with_all_entries(dense: Array) -> Matrix:
    """SciPy's own conversion would drop the zeros, and XGBoost would take them for missing."""
    rows, width = dense.shape
    arrays = dense.ravel(), np.tile(np.arange(width), rows), np.arange(rows + 1) * width
    return scipy.sparse.csr_array(arrays, dense.shape)
