"""Reads what an export has put in the metadata, as input that may be stale or malformed."""

import base64
import contextlib
import dataclasses
import json
from collections.abc import Iterator
from typing import Any, get_args

import pyarrow as pa

from .. import _core
from .._arrow import table
from .._arrow.columns import Form
from .._arrow.types import (
    Arrow,
    dtype_of,
    is_complex,
    is_list,
    is_number,
    is_sparse,
    meaning,
    plain_type,
)
from .._errors import Error, FormatError, make_error
from .._schema import FieldSchema
from .._types import Content, Kind
from .job import Job
from .parquet_fields import MAX_SAMPLE_AXES, Description
from .parquet_parts import Parts

#: The hints that say something about the values, and so end with their type.
_VALUE_HINTS = ("ordered", "categories", "nullable", "time")


class Metadata:
    """Of a table. `is_ours` tells whether spmap wrote any of it."""

    def __init__(self, job: Job, parts: Parts) -> None:
        self._job, self._parts = job, parts
        self._whole = parts.schema.metadata or {}
        self.is_ours = table.DESCRIPTION.encode() in self._whole or any(
            map(self.describes, parts.schema)
        )

    @staticmethod
    def describes(column: Arrow) -> bool:
        return table.DESCRIPTION.encode() in (column.metadata or {})

    def has_sample_axis(self) -> bool:
        if table.DESCRIPTION.encode() not in self._whole:
            return True
        with self._checking("the metadata"):
            return _entry(_versioned(self._whole), "has_sample_axis", bool) is True

    def attributes(self) -> str:
        with self._checking("the metadata"):
            text = self._content(self._whole, table.ATTRIBUTES, "the attributes").decode()
            _require(isinstance(json.loads(text or "{}"), dict), "the attributes are no object")
            return text

    def description(self, column: Arrow) -> Description | None:
        """None if the column has none, or if that was for a column of another type."""
        if not self.describes(column):
            return None
        name = repr(column.name)
        with self._checking(f"the metadata of {name}"):
            entries = _versioned(column.metadata)
            description = _parse(entries)
            items = _item_type(column.type, description)
            if items is None or meaning(items) != entries.get("items"):
                if items is None or not _adopt_type(description, items):
                    self._job.sink.note_left_out(f"the metadata of {name}, whose type has changed")
                    return None
                self._job.sink.note_assumed(f"{name} is now {items}, whatever its metadata says")
            is_timed = isinstance(description.hints.get("time"), str)
            if pa.types.is_temporal(items) and description.form != "categories":
                _require(is_timed and description.schema.dtype == "int64", "it has no unit of time")
            self._add_annotations(description, column.metadata, name)
        # Without their names, the categories are better found from the column.
        is_unnamed = description.form == "categories" and not description.category_names
        return None if is_unnamed else description

    def _add_annotations(self, description: Description, metadata: Any, name: str) -> None:
        description.category_names = _names(
            self._content(metadata, table.CATEGORY_NAMES, f"the list of categories of {name}")
        )
        description.column_names = _names(
            self._content(metadata, table.COLUMN_NAMES, f"the column names of {name}")
        )
        if content := self._content(metadata, table.COLUMN_DATA, f"the column data of {name}"):
            description.column_data = _core.restore(content, True)
            description.column_data.verify()

    def _content(self, metadata: dict[bytes, bytes], key: str, what: str) -> bytes:
        value = metadata.get(key.encode(), b"")
        if not value.startswith(table.REFERENCE.encode()):
            return base64.b64decode(value, validate=True) if key == table.COLUMN_DATA else value
        content = self._parts.overflow(value.decode())
        if content is None:
            self._job.sink.note_left_out(f"{what}, which only the file that spmap wrote can hold")
            return b""
        _require(table.reference_to(content) == value.decode(), f"the checksum of {what} is wrong")
        return content

    @contextlib.contextmanager
    def _checking(self, part: str) -> Iterator[None]:
        try:
            yield
        except (Error, TypeError, ValueError, RecursionError) as error:
            cause = f"cannot be used: {getattr(error, 'cause', None) or error}"
            raise make_error(FormatError, cause, file=self._job.path, part=part) from error


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise make_error(ValueError, cause)


def _entry(entries: dict[str, Any], key: str, kind: type, choices: Any = None) -> Any:
    value = entries.get(key)
    is_valid = type(value) is kind and (choices is None or value in get_args(choices))
    _require(is_valid, f"{key!r} is {value!r:.60}")
    return value


def _versioned(metadata: dict[bytes, bytes]) -> dict[str, Any]:
    entries = json.loads(metadata[table.DESCRIPTION.encode()])
    _require(isinstance(entries, dict), "it is no JSON object")
    version = _entry(entries, "version", int)
    _require(version == table.VERSION, f"its version, {version}, needs a newer spmap")
    return dict(entries)


def _names(content: bytes) -> list[str]:
    names = json.loads(content or b"[]")
    is_valid = isinstance(names, list) and all(isinstance(name, str) for name in names)
    _require(is_valid, "the names are no list of strings")
    "".join(names).encode()  # JSON can spell half of a character.
    return list(names)


def _parse(entries: dict[str, Any]) -> Description:
    kind, content = _entry(entries, "kind", str, Kind), _entry(entries, "content", str, Content)
    shape, form = _entry(entries, "sample_shape", list), _entry(entries, "form", str, Form)
    is_ragged = kind == "ragged"
    sizes_are_valid = all(type(size) is int and 0 <= size < 2**63 for size in shape[is_ragged:])
    _require(
        sizes_are_valid and len(shape) <= MAX_SAMPLE_AXES and (shape[:1] == [None]) == is_ragged,
        f"{shape!r:.60} is no shape of a {kind} sample",
    )
    schema = FieldSchema(
        kind,
        tuple(shape),
        _entry(entries, "dtype", str),
        content,
        _entry(entries, "open_width", bool),
        _entry(entries, "hints", str),
    )
    hints = json.loads(schema.hints or "{}")
    _require(isinstance(hints, dict), "the hints are no JSON object")
    is_flat = content != "numbers" or form == "optional"
    _require(not is_flat or shape == [None], f"a {kind} field cannot have this form or content")
    _require(form == "values" or (kind != "sparse" and content == "numbers"), f"'form' is {form!r}")
    return Description(schema, hints, form)


def _item_type(kind: Arrow, description: Description) -> Arrow:
    """The type of a column's innermost items. None if it is not nested as the field needs."""
    kind = plain_type(kind)
    if description.schema.kind == "sparse":
        is_as_written = is_sparse(kind) and kind.num_fields == 2
        return (
            plain_type(plain_type(kind.field("values").type).value_type) if is_as_written else None
        )
    for _ in description.list_sizes:
        if not is_list(kind):
            return None
        kind = plain_type(kind.value_type)
    return kind


def _adopt_type(description: Description, items: Arrow) -> bool:
    """Arrays of numbers that were cast keep their shape, names and column data."""
    is_array = description.schema.kind == "sparse" or description.list_sizes
    if not is_array or description.form != "values" or not (is_number(items) or is_complex(items)):
        return False
    hints = {key: hint for key, hint in description.hints.items() if key not in _VALUE_HINTS}
    description.hints = hints
    description.schema = dataclasses.replace(
        description.schema, dtype=dtype_of(items), hints=json.dumps(hints) if hints else ""
    )
    return True
