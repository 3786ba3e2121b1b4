"""Which field each element of an AnnData becomes, be it read from a file or from an object."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._hinted_columns import CannotKeep, numbers
from ._sample_fields import SampleField
from ._schema import FieldSchema
from ._write_options import write_options

TENSOR = "x"
SAMPLE_NAME = "sample_name"
RAW = "raw"
VARP = "pairs of columns, which have no place"
LATER_OBSP = "pairs of samples, which hold only for a whole dataset"

# A column that is called like one of these would come back as something else.
_PREFIXES = {"obs": ("obs/", "layers/", "obsm/", "obsp/"), "var": ("var/", "varm/")}
_MOST_NAME_BYTES = 1024


class LeftOut:
    """What cannot be kept, by cause."""

    def __init__(self) -> None:
        self._paths: dict[tuple[str, str], list[str]] = {}

    def add(self, path: str, cause: str) -> None:
        self._paths.setdefault(("", cause), []).append(path)

    def add_type(self, path: str, cause: str) -> None:
        """The values are kept, but not as what they were."""
        self._paths.setdefault(("the type of ", cause), []).append(path)

    def phrases(self) -> list[str]:
        return [
            f"{what}{', '.join(map(repr, paths))} ({cause})"
            for (what, cause), paths in self._paths.items()
        ]


class Columns(NamedTuple):
    """A data frame in obsm or varm."""

    #: Their names, and how to open each.
    columns: Sequence[tuple[str, Callable[[], SampleField]]]
    #: False if the names are only 0, 1, ...
    are_named: bool = True


class Element(NamedTuple):
    """A column of obs or var, or a member of layers, obsm, obsp or varm."""

    collection: str
    key: str
    #: It may raise CannotKeep.
    open: Callable[[], SampleField | Columns]
    #: "raw/" for those of raw.
    parent: str = ""

    @property
    def path(self) -> str:
        return f"{self.parent}{self.collection}/{self.key}"


def is_anndata(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("anndata"), "AnnData", ()))


def add_elements(
    fields: dict[str, SampleField],
    elements: Iterable[Element],
    left_out: LeftOut,
    reserved: Collection[str] = (),
) -> None:
    """Opens the elements, and adds them to `fields` under their names."""
    for element in elements:
        name = f"{element.collection}/{element.key}"
        prefixes = _PREFIXES.get(element.collection)
        is_taken = element.key in fields or element.key in reserved
        if prefixes and element.key and not is_taken and not element.key.startswith(prefixes):
            name = element.key
        try:
            opened = element.open()
            if isinstance(opened, Columns):
                _add_frame(fields, name, opened, element.path, left_out)
            else:
                _add(fields, name, opened)
        except CannotKeep as cause:
            left_out.add(element.path, str(cause))


def _add(fields: dict[str, SampleField], name: str, field: SampleField) -> None:
    if name in fields:
        raise CannotKeep("names that repeat")
    if len(name.encode(errors="replace")) > _MOST_NAME_BYTES:
        raise CannotKeep(f"names of more than {_MOST_NAME_BYTES} bytes")
    fields[name] = field


def _add_frame(
    fields: dict[str, SampleField], name: str, frame: Columns, path: str, left_out: LeftOut
) -> None:
    """One matrix if that changes no column's type, or else a field for each column."""
    opened = []
    for label, open_column in frame.columns:
        try:
            opened.append((label, open_column()))
        except CannotKeep as cause:
            left_out.add(f"{path}/{label}", str(cause))
    if not opened:
        raise CannotKeep("data frames with no column to keep")
    labels, columns = zip(*opened, strict=True)
    schema = columns[0].schema
    if (schema.kind, schema.sample_shape) == ("dense", ()) and all(
        each.schema == schema and not each.hints and not each.category_names for each in columns
    ):
        matrix = numbers(
            lambda first, end: np.column_stack([each.read(first, end) for each in columns]),
            np.dtype(schema.dtype),
            (len(columns),),
        )
        matrix.hints["layout"] = "frame"
        if frame.are_named or len(opened) < len(frame.columns):
            matrix.column_names = list(labels)
        return _add(fields, name, matrix)
    for label, column in opened:
        column.hints["frame_column"] = label
        try:
            _add(fields, f"{name}/{label}", column)
        except CannotKeep as cause:
            left_out.add(f"{path}/{label}", str(cause))


def column_data_of(entries: Mapping[str, SampleField], columns: int) -> _core.Dataset | None:
    if not entries:
        return None
    options = write_options(
        schema={name: entry.hinted_schema() for name, entry in entries.items()},
        column_names={
            name: each.column_names for name, each in entries.items() if each.column_names
        },
        category_names={
            name: each.category_names for name, each in entries.items() if each.category_names
        },
    )
    items = {name: entry.read(0, columns) for name, entry in entries.items()}
    return _core.restore(_core.serialize(items, options), False)


def without_entries(width: int, dtype: Any = np.float32) -> SampleField:
    def read(first: int, end: int) -> _core.Input:
        pointers = np.zeros(end - first + 1, np.int32)
        return _core.Input.csr((end - first, width), pointers, pointers[:0], np.empty(0, dtype))

    return SampleField(FieldSchema("sparse", (width,), dtype), read)


def missing_tensor(columns: int) -> SampleField:
    """The x of an AnnData that has no X. It still holds what is known about the columns."""
    field = without_entries(columns)
    field.hints["layout"] = "none"
    return field


def empty_pairs(earlier: Mapping[str, FieldSchema]) -> dict[str, SampleField]:
    """What later samples get for the obsp of earlier ones."""
    return {
        name: without_entries(schema.sample_shape[0] or 0, schema.dtype)
        for name, schema in earlier.items()
        if name.startswith("obsp/") and schema.kind == "sparse" and len(schema.sample_shape) == 1
    }
