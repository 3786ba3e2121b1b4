"""A dataset as an Arrow table: its schema, and its record batches.

What the columns cannot say is in the metadata, which docs/arrow.md describes. That of a field is
on its column, so that it follows a column that is renamed, and not one that takes its name.
"""

import base64
import hashlib
import json
import threading
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from .. import _core
from .columns import Column
from .types import Arrow, meaning

VERSION = 1
#: The keys of the metadata. The values of all but the first may be large.
DESCRIPTION = "spmap"
ATTRIBUTES = "spmap.attributes"
COLUMN_NAMES = "spmap.column_names"
CATEGORY_NAMES = "spmap.category_names"
COLUMN_DATA = "spmap.column_data"
#: Starts a value that stands for one that is too large for the metadata.
REFERENCE = "sha256:"

#: A Parquet footer holds the metadata in one string, which readers limit to 100 MB, and read whole.
METADATA_BYTES = 8 << 20
_BATCH_BYTES = 64 << 20


def reference_to(content: bytes) -> str:
    return REFERENCE + hashlib.sha256(content).hexdigest()


class Table:
    """The metadata takes about `metadata_bytes` at most. The rest is in `overflow`, by reference.

    `keeps_codes` is as for `Column`.
    """

    def __init__(self, data: _core.Dataset, metadata_bytes: int, keeps_codes: bool) -> None:
        self._columns = [Column(_core.Field(data, name), keeps_codes) for name in data.names]
        self._room_bytes = metadata_bytes
        self.overflow: dict[str, bytes] = {}
        description = {"version": VERSION, "has_sample_axis": data.has_sample_axis}
        whole = {DESCRIPTION: _to_json(description)} | self._pandas_metadata()
        if data.attributes:
            whole[ATTRIBUTES] = self._placed(data.attributes.encode())
        # The names come first, since they are smaller and more needed than the column data.
        metadata = [self._metadata_of(column) for column in self._columns]
        for column, own in zip(self._columns, metadata, strict=True):
            if (column_data := column.field._column_data()).names:
                own[COLUMN_DATA] = self._placed(_core.encode_column_data(column_data), True)
        fields = (
            pa.field(column.field.name, column.type, metadata=own)
            for column, own in zip(self._columns, metadata, strict=True)
        )
        self.schema = pa.schema(fields, whole)

    @property
    def dictionary_bytes(self) -> int:
        """What the dictionaries take. All batches share them."""
        return sum(each.dictionary.nbytes for each in self._columns if each.dictionary is not None)

    def to_batch(self, samples: Mapping[str, Any], first: int) -> Arrow:
        arrays = [column.to_array(samples[column.field.name], first) for column in self._columns]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _metadata_of(self, column: Column) -> dict[str, str]:
        field = column.field
        description = {
            "version": VERSION,
            "kind": field.kind,
            "sample_shape": field._schema.sample_shape,
            "dtype": field._schema.dtype,
            "content": field.content,
            "open_width": field._has_open_width,
            "hints": field._schema.hints,
            "form": column.form,
            "items": meaning(column.item_type),
        }
        metadata = {DESCRIPTION: _to_json(description)}
        lists = {CATEGORY_NAMES: field._category_names(), COLUMN_NAMES: field._column_names()}
        for key, names in lists.items():
            if names:
                metadata[key] = self._placed(_to_json(names).encode())
        return metadata | _polars_metadata(column)

    def _pandas_metadata(self) -> dict[str, str]:
        """Without it, pandas makes floats of integers that have gaps."""
        columns = [
            {
                "name": column.field.name,
                "field_name": column.field.name,
                "pandas_type": "unicode" if column.type == pa.large_string() else str(column.type),
                "numpy_type": column.nullable,
                "metadata": None,
            }
            for column in self._columns
            if column.nullable
        ]
        described = {"index_columns": [], "column_indexes": [], "columns": columns}
        return {"pandas": _to_json(described)} if columns else {}

    def _placed(self, content: bytes, is_binary: bool = False) -> str:
        size_bytes = len(content) * 4 // 3 if is_binary else len(content)
        if size_bytes > max(self._room_bytes, len(REFERENCE) + 64):
            self.overflow[reference := reference_to(content)] = content
            return reference
        self._room_bytes -= size_bytes
        return (base64.b64encode(content) if is_binary else content).decode()


def _polars_metadata(column: Column) -> dict[str, str]:
    """Polars sorts even an ordered dictionary by the alphabet, unless this makes it an Enum."""
    is_ordered = pa.types.is_dictionary(column.type) and column.type.ordered
    if not is_ordered or column.dictionary.type != pa.large_string():
        return {}
    names = column.dictionary.to_pylist()
    return {"_PL_ENUM_VALUES2": "".join(f"{len(name.encode())};{name}" for name in names)}


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_batches(data: _core.Dataset, batch_size: int) -> Arrow:
    """The RecordBatchReader of `Dataset.to_arrow`."""
    table = Table(data, METADATA_BYTES, keeps_codes=False)
    table.overflow.clear()
    first, lock = 0, threading.Lock()

    def read(end: int) -> Arrow:
        if not data.has_sample_axis:
            (name,) = data.names
            return table.to_batch({name: _core.Field(data, name)._load(True)}, 0)
        if data.names:
            return table.to_batch(data.gather(slice(first, end)), first)
        rows = pa.repeat(pa.scalar({}, pa.struct([])), end - first)
        return pa.RecordBatch.from_struct_array(rows)

    # A generator ends at an error, and whoever read on would take that for the end of the data.
    def next_batch() -> Arrow:
        nonlocal first
        with lock:
            if first == len(data):
                return None
            end = _core.chunk_end(data, first, min(first + batch_size, len(data)), _BATCH_BYTES)
            batch, first = read(end), end
            return batch

    return pa.RecordBatchReader.from_batches(table.schema, iter(next_batch, None))
