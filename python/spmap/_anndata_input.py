"""An AnnData object as fields and attributes. Its matrices are read only as they are written."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._anndata_fields import (
    LATER_OBSP,
    RAW,
    SAMPLE_NAME,
    TENSOR,
    VARP,
    Columns,
    Element,
    LeftOut,
    add_elements,
    column_data_of,
    empty_pairs,
    missing_tensor,
)
from ._anndata_matrices import Choice, matrix_field
from ._categorical import is_missing
from ._column_data import ColumnData
from ._dataset import Dataset
from ._errors import make_error
from ._hinted_columns import CannotKeep, in_form_of, strings
from ._inputs import is_frame
from ._pandas_columns import column_field
from ._sample_fields import SampleField, Sorting
from ._schema import FieldSchema
from ._types import Array
from ._uns import uns_attributes

BATCH_BYTES = 32 << 20
_SORT_BYTES = 256 << 20
_DIFFERS = "values that differ from those of earlier samples"


class Opened(NamedTuple):
    fields: dict[str, SampleField]
    attributes: dict[str, Any]
    #: A phrase for each cause.
    left_out: list[str]


class _Earlier(NamedTuple):
    """A field, as the samples before have it."""

    schema: FieldSchema
    has_codes: bool
    column_data: _core.Dataset | None


class AnnDataSeries:
    """The AnnData objects that one writer is given."""

    def __init__(self, path: str, duplicates: str, stored: Callable[[], Dataset | None]) -> None:
        """`stored` opens the dataset that is appended to."""
        self._path = path
        self._sorting = Sorting(os.path.abspath(path), _SORT_BYTES, duplicates, BATCH_BYTES)
        self._stored = stored
        self._written: dict[str, _Earlier] = {}
        #: From the uns of those that are written.
        self.attributes: dict[str, Any] = {}

    def open(self, adata: Any, samples_before: int) -> Opened:
        earlier, attributes = self._written, self.attributes
        if (stored := self._stored()) is not None:
            attributes, schemas = stored.attrs | attributes, stored.schema
            earlier = earlier | {
                name: _Earlier(schemas[name], bool(field.category_names), field._column_data())
                for name, field in stored.fields.items()
            }
        reader = _Reader(adata, self._path, self._sorting)
        schema = {name: each.schema for name, each in earlier.items()}
        fields = reader.fields(schema if earlier or samples_before else None)
        for name in [name for name in fields if name in earlier]:
            before = earlier[name]
            fields[name] = in_form_of(before.schema, before.has_codes, fields[name], adata.n_obs)
            for entry in _drop_differing(fields[name], before.column_data):
                path = entry if entry.startswith(("var/", "varm/")) else f"var/{entry}"
                reader.left_out.add(path if name == TENSOR else f"{name}/{path}", _DIFFERS)
        added = uns_attributes(adata.uns, reader.left_out)
        for key in [key for key, value in added.items() if attributes.get(key, value) != value]:
            del added[key]
            reader.left_out.add(f"uns/{key}", _DIFFERS)
        return Opened(fields, added, reader.left_out.phrases())

    def add(self, written: Opened) -> None:
        for name, field in written.fields.items():
            earlier = _Earlier(field.schema, bool(field.category_names), field.column_data)
            self._written.setdefault(name, earlier)
        self.attributes |= written.attributes


def _drop_differing(field: SampleField, earlier: _core.Dataset | None) -> list[str]:
    """Takes from its column data the entries that would replace others, and returns their names."""
    own = field.column_data
    if own is None or earlier is None:
        return []
    old, new = ColumnData(earlier), ColumnData(own)
    differing = [name for name in new if name in old and not _are_equal(old[name], new[name])]
    if differing:
        field.column_data = own.drop(differing) if len(differing) < len(new) else None
    return differing


def _are_equal(one: Array, other: Array) -> bool:
    if one.dtype == object or other.dtype == object:
        return bool(one.shape == other.shape and all(map(np.array_equal, one, other)))
    return np.array_equal(one, other, equal_nan=True)


def _choice(index: Any, size: int) -> Choice:
    chosen = np.arange(size)[index].ravel()
    return None if np.array_equal(chosen, np.arange(size)) else chosen


def _loaded(frame: Any) -> Any:
    """anndata's read_lazy gives a stand-in for a data frame."""
    return frame.to_memory() if type(frame).__name__ == "Dataset2D" else frame


def _change_of_type(dtype: Any, hints: Mapping[str, Any]) -> str | None:
    """Why a column that is stored with these hints returns as another type, if it does."""
    pandas = sys.modules["pandas"]
    if isinstance(dtype, pandas.CategoricalDtype):
        if dtype.categories.inferred_type == "string" or dtype.categories.empty:
            return None
        if "categories" not in hints:
            return "categories, which become text"
        is_plain = isinstance(dtype.categories.dtype, np.dtype)
        return None if is_plain else "nullable categories, which become plain ones"
    if isinstance(dtype, pandas.ArrowDtype):
        return "Arrow's types, which become those of pandas"
    if isinstance(dtype, pandas.SparseDtype):
        return "sparse columns, which become dense"
    if dtype == np.dtype(object) and hints.get("nullable", "object") != "object":
        return "Python's numbers, which get a nullable type"
    if hints.get("time", str(dtype)) != str(dtype):
        return "times whose zone has no name, and becomes UTC or an offset from it"
    return None


class _Reader:
    def __init__(self, adata: Any, path: str, sorting: Sorting) -> None:
        self._path = path
        self._adata = adata
        self._sorting = sorting
        self.left_out = LeftOut()
        # A view's own matrices would be loaded whole, and a backed view cannot be sliced again.
        self._whole = adata._adata_ref if adata.is_view else adata
        self._rows = _choice(adata._oidx, self._whole.n_obs) if adata.is_view else None
        self._columns = _choice(adata._vidx, self._whole.n_vars) if adata.is_view else None

    def fields(self, earlier: Mapping[str, FieldSchema] | None) -> dict[str, SampleField]:
        """`earlier` has the fields of the samples that these follow, if there are any."""
        adata, obs = self._adata, _loaded(self._adata.obs)
        names = self._names(obs.index, "obs")
        fields = {TENSOR: self._tensor(), SAMPLE_NAME: strings(lambda first, end: names[first:end])}
        if obs.index.name is not None:
            fields[SAMPLE_NAME].hints["index_name"] = self._label(obs.index.name, "obs")
        raw = self._raw()
        add_elements(fields, self._columns_of(obs, "obs"), self.left_out, raw)
        add_elements(fields, self._matrices(fields[TENSOR], earlier is None), self.left_out)
        for key in adata.varp:
            self.left_out.add(f"varp/{key}", VARP)
        return fields | raw | empty_pairs(earlier or {})

    def _tensor(self) -> SampleField:
        whole = self._whole
        try:
            matrix = whole.X
        except KeyError:  # Backed by a file that has none.
            matrix = None
        try:
            x = missing_tensor(self._adata.n_vars) if matrix is None else self._matrix(matrix)
        except CannotKeep as cause:
            raise make_error(
                TypeError, f"X cannot be stored: spmap holds no {cause}", file=self._path
            ) from None
        self._describe_columns(x, self._adata, "")
        return x

    def _raw(self) -> dict[str, SampleField]:
        raw = self._whole.raw
        if raw is None:
            return {}
        try:
            field = matrix_field(raw.X, self._sorting, self._rows)
        except CannotKeep as cause:
            self.left_out.add(RAW, str(cause))
            return {}
        self._describe_columns(field, raw, "raw/")
        return {RAW: field}

    def _describe_columns(self, field: SampleField, owner: Any, parent: str) -> None:
        var = _loaded(owner.var)
        field.column_names = self._names(var.index, f"{parent}var")
        if var.index.name is not None:
            field.hints["column_index_name"] = self._label(var.index.name, f"{parent}var")
        elements = list(self._columns_of(var, "var", parent))
        for key, value in owner.varm.items():
            open_entry = partial(self._annotation, value, f"{parent}varm/{key}", is_entry=True)
            elements.append(Element("varm", str(key), open_entry, parent))
        entries: dict[str, SampleField] = {}
        add_elements(entries, elements, self.left_out)
        field.column_data = column_data_of(entries, len(var))

    def _matrices(self, x: SampleField, has_pairs: bool) -> Iterator[Element]:
        def layer(key: str) -> SampleField:
            field = self._matrix(self._whole.layers[key])
            field.column_names = x.column_names
            return field

        for key in self._whole.layers:
            if key is not None:  # Since anndata 0.13, None stands for X.
                yield Element("layers", str(key), partial(layer, key))
        for key, value in self._adata.obsm.items():
            yield Element("obsm", str(key), partial(self._annotation, value, f"obsm/{key}"))
        for key, value in self._whole.obsp.items():
            if has_pairs:
                open_pairs = partial(matrix_field, value, self._sorting, self._rows, self._rows)
                yield Element("obsp", str(key), open_pairs)
            else:
                self.left_out.add(f"obsp/{key}", LATER_OBSP)

    def _matrix(self, matrix: Any) -> SampleField:
        return matrix_field(matrix, self._sorting, self._rows, self._columns)

    def _annotation(self, value: Any, path: str, is_entry: bool = False) -> SampleField | Columns:
        value = _loaded(value)
        if not is_frame(value):
            return matrix_field(value, self._sorting, stays_dense=True)
        self._note_columns_name(value, path)
        # The numbers return only to a frame that is stored as one matrix.
        is_matrix = value.dtypes.nunique() == 1 and all(
            isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in value.dtypes
        )
        are_named = not is_matrix or list(value.columns) != list(range(value.shape[1]))
        columns = [
            (
                self._label(label, path) if are_named else str(label),
                partial(self._column, items, f"{path}/{label}", is_entry),
            )
            for label, items in value.items()
        ]
        return Columns(columns, are_named)

    def _columns_of(self, frame: Any, collection: str, parent: str = "") -> Iterator[Element]:
        path = parent + collection
        self._note_columns_name(frame, path)
        for label, items in frame.items():
            open_column = partial(self._column, items, f"{path}/{label}", collection == "var")
            yield Element(collection, self._label(label, path), open_column, parent)

    def _note_columns_name(self, frame: Any, path: str) -> None:
        if frame.columns.name is not None:
            self.left_out.add(f"{path}.columns.name", "names of a table's columns as a whole")

    def _column(self, items: Any, path: str, is_entry: bool) -> SampleField:
        field = column_field(items, is_entry=is_entry)
        if (change := _change_of_type(items.dtype, field.hints)) is not None:
            self.left_out.add_type(path, change)
        return field

    def _label(self, label: Any, path: str) -> str:
        if not isinstance(label, str):
            self.left_out.add_type(f"{path}/{label}", "names, which become text")
        return str(label)

    def _names(self, index: Any, path: str) -> list[str]:
        names: list[Any] = index.tolist()
        if all(isinstance(name, str) for name in names):
            return names
        self.left_out.add_type(f"{path}_names", "names, which become text")
        return ["" if is_missing(name) else str(name) for name in names]
