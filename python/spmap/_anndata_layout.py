"""Where each field of a dataset goes in an AnnData, for `to_anndata` and the .h5ad export alike.

It reads names and hints, but no matrix.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._anndata_fields import SAMPLE_NAME
from ._scalars import Scalars, hints_of, is_scalar, portable_type, text_hint
from ._types import Array
from ._uns_values import uns_value

_GROUPS = ("obsm", "layers", "obsp")


@dataclass
class Matrix:
    """A sparse or dense field of `data`. `layout` is "csr", "csc" or "dense"."""

    data: _core.Dataset
    field: _core.Field
    shape: tuple[int, ...]
    layout: str
    #: The columns' names, if it becomes a DataFrame.
    frame_columns: list[str] | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype = portable_type(self.field)
        # SciPy has no float16.
        return np.dtype(np.float32) if dtype == np.float16 and self.layout != "dense" else dtype


@dataclass
class Index:
    """The names along one axis. Without `labels`, they are the positions as text."""

    length: int
    labels: Scalars | list[str] | None = None
    name: str | None = None


@dataclass
class Table:
    """Fields of `data` that become a DataFrame."""

    data: _core.Dataset
    columns: dict[str, Scalars] = field(default_factory=dict)


Element: TypeAlias = Matrix | Table | Scalars


@dataclass
class Axis:
    """obs and obsm, or var and varm."""

    index: Index
    table: Table
    elements: dict[str, Element] = field(default_factory=dict)


def as_labels(column: Scalars, samples: Any, first: int = 0) -> Array:
    """Samples of the field that names them, as strings. A missing one is empty."""
    values, missing = column.decode(samples, first)
    if column.categories is not None:
        values, missing = np.append(column.categories.astype(object), "")[values], None
    if column.field.content != "utf8":
        values = np.fromiter(map(_as_text, values), object, len(values))
    return values if missing is None else np.where(missing, "", values)


def _as_text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


class Layout:
    """The parts of the AnnData of `data`, and in `left_out` a phrase for all that has no place.

    `matrix` names the field that becomes X. Default: "x", or the one field that can be meant.
    """

    def __init__(self, data: _core.Dataset, matrix: str | None = None) -> None:
        data.rows([])  # Refuses a lone tensor that has no sample axis.
        self.left_out: list[str] = []
        self.x: Matrix | None = None
        self.raw: tuple[Matrix, Axis] | None = None
        self.layers: dict[str, Matrix] = {}
        self.obsp: dict[str, Matrix] = {}
        self.obs = Axis(Index(len(data)), Table(data))
        attributes = json.loads(data.attributes or "{}")
        self.uns: dict[str, Any] = {key: uns_value(each) for key, each in attributes.items()}
        self._data = data

        fields = {each.name: each for each in _fields_of(data)}
        main = fields.pop(matrix or _main_name(fields), None)
        if main is not None:
            x = self._flattened(main)
            self.x = None if text_hint(main, "layout") == "none" and not main.nnz else x
        #: The field whose columns are the variables. Without X, the first layer has them.
        self._variables = main if main is not None else _first_layer(fields)
        self.var = self._columns_of(self._variables)
        # A name with a prefix claims its place, so the plain names take what is left.
        for name in sorted(fields, key=lambda name: name.partition("/")[0] not in _GROUPS):
            self._place(fields[name])
        self._name_columns(self.obs.table, "obs/")

    def _place(self, each: _core.Field) -> None:
        group, slash, key = each.name.partition("/")
        if each.name == SAMPLE_NAME and is_scalar(each):
            self.obs.index = Index(len(each), Scalars(each), text_hint(each, "index_name"))
        elif each.name == "raw" and _is_matrix(each):
            self.raw = self._flattened(each), self._columns_of(each)
        elif slash and group == "layers":
            self._place_layer(key, each)
        elif slash and group == "obsp":
            self._place_graph(key, each)
        elif not self._place_on_axis(self.obs, "obsm/", each):
            self.left_out.append(f"the field {each.name!r}, which has no place in an AnnData")

    def _place_layer(self, key: str, layer: _core.Field) -> None:
        if self._variables is None or not _has_columns_of(layer, self._variables):
            self.left_out.append(f"the field {layer.name!r}, whose columns are not those of X")
            return
        self.layers[key] = self._matrix(self._data, layer, _flat_shape(layer))
        known = self._variables._column_data().names
        if layer._column_names() and not self._variables._column_names():
            self._note_lacking("column names", layer)
        if not set(layer._column_data().names) <= set(known):
            self._note_lacking("column data", layer)

    def _place_graph(self, key: str, graph: _core.Field) -> None:
        if graph.shape != (len(graph), len(graph)) or hints_of(graph).get("stale_columns"):
            self.left_out.append(f"the field {graph.name!r}, whose columns are not the samples")
            return
        self.obsp[key] = self._matrix(self._data, graph, graph.shape)
        self._note_annotations(graph)

    def _place_on_axis(self, axis: Axis, prefix: str, each: _core.Field) -> bool:
        """Puts a field among the columns or the elements of `axis`. False if it fits neither."""
        data, key = axis.table.data, each.name.removeprefix(prefix)
        if not is_scalar(each):
            fits = each.kind == "dense" or (each.kind == "sparse" and len(each.shape) == 2)
            if fits and key not in axis.elements:
                axis.elements[key] = self._element(data, each)
                return True
            return False
        column = Scalars(each)
        label = text_hint(each, "frame_column")
        if key == each.name:
            axis.table.columns[key] = column
        elif label is not None and key.endswith(f"/{label}"):
            table = axis.elements.setdefault(key.removesuffix(f"/{label}"), Table(data))
            if not isinstance(table, Table):
                return False
            table.columns[label] = column
        elif key in axis.elements:
            return False
        else:
            # An array of one axis can hold only plain numbers and strings.
            is_plain = column.categories is None and not column.nullable
            is_plain &= column.dtype.kind not in "mM" and each.content != "bytes"
            axis.elements[key] = column if is_plain else Table(data, {key: column})
        return True

    def _element(self, data: _core.Dataset, each: _core.Field) -> Matrix:
        matrix = self._matrix(data, each, each.shape)
        is_frame = each._column_names() or text_hint(each, "layout") == "frame"
        if is_frame and matrix.layout == "dense" and len(each.shape) == 2:
            matrix.frame_columns = _column_labels(each) or []
        self._note_annotations(each, keeps_names=matrix.frame_columns is not None)
        return matrix

    def _columns_of(self, matrix: _core.Field | None) -> Axis:
        if matrix is None or len(matrix.shape) != 2:
            width = 0 if matrix is None else _flat_shape(matrix)[1]
            return Axis(Index(width), Table(_core.no_column_data()))
        index_name = text_hint(matrix, "column_index_name")
        index = Index(matrix.shape[1], _column_labels(matrix), index_name)
        axis = Axis(index, Table(matrix._column_data()))
        entries = _fields_of(axis.table.data)
        for entry in sorted(entries, key=lambda entry: not entry.name.startswith("varm/")):
            if not self._place_on_axis(axis, "varm/", entry):
                self.left_out.append(f"the column data {entry.name!r} of {matrix.name!r}")
        self._name_columns(axis.table, "var/")
        return axis

    @staticmethod
    def _name_columns(table: Table, prefix: str) -> None:
        """Takes away the prefix of a column whose own name was taken, if that is free here."""
        stored, table.columns = table.columns, {}
        plain = {name for name in stored if not name.startswith(prefix)}
        for name, column in stored.items():
            short = name.removeprefix(prefix)
            while short in table.columns or (short != name and short in plain):
                short = prefix + short
            table.columns[short] = column

    def _flattened(self, each: _core.Field) -> Matrix:
        if len(each.shape) != 2:
            shape = f"the shape {each.shape} of {each.name!r}"
            self.left_out.append(f"{shape}, whose samples are flattened")
            self._note_annotations(each)
        return self._matrix(self._data, each, _flat_shape(each))

    def _matrix(self, data: _core.Dataset, each: _core.Field, shape: tuple[int, ...]) -> Matrix:
        hint = "dense" if each.kind == "dense" else text_hint(each, "layout")
        layout = {"dense": "dense", "frame": "dense", "csc": "csc"}.get(hint or "", "csr")
        matrix = Matrix(data, each, shape, layout)
        if matrix.dtype != each.dtype:
            self.left_out.append(f"the type {each.dtype} of {each.name!r}, which becomes float32")
        if each._category_names():
            self._note_lacking("category names", each)
        return matrix

    def _note_annotations(self, each: _core.Field, keeps_names: bool = False) -> None:
        if not keeps_names and each._column_names():
            self._note_lacking("column names", each)
        if each._column_data().names:
            self._note_lacking("column data", each)

    def _note_lacking(self, what: str, each: _core.Field) -> None:
        self.left_out.append(f"the {what} of {each.name!r}")


def _fields_of(data: _core.Dataset) -> Iterator[_core.Field]:
    return (_core.Field(data, name) for name in data.names)


def _is_matrix(each: _core.Field) -> bool:
    return each.kind != "ragged" and len(each.shape) > 1


def _flat_shape(each: _core.Field) -> tuple[int, int]:
    return len(each), math.prod(each.shape[1:])


def _main_name(fields: dict[str, _core.Field]) -> str:
    """The name of the field that becomes X, or an empty one."""
    plain = [
        name
        for name, each in fields.items()
        if _is_matrix(each) and name != "raw" and name.partition("/")[0] not in _GROUPS
    ]
    sparse = [name for name in plain if fields[name].kind == "sparse"]
    if "x" in plain:
        return "x"
    candidates = sparse or plain
    return candidates[0] if len(candidates) == 1 else ""


def _first_layer(fields: dict[str, _core.Field]) -> _core.Field | None:
    layers = (each for name, each in fields.items() if name.startswith("layers/"))
    return next((each for each in layers if _is_matrix(each)), None)


def _has_columns_of(layer: _core.Field, main: _core.Field) -> bool:
    if not _is_matrix(layer) or layer.shape != main.shape:
        return False
    names, main_names = layer._column_names(), main._column_names()
    return not names or not main_names or names == main_names


def _column_labels(matrix: _core.Field) -> list[str] | None:
    """Columns that an append has added have no names, and get their numbers."""
    names = matrix._column_names()
    return [*names, *map(str, range(len(names), matrix.shape[1]))] if names else None
