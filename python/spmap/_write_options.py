"""The options of a write, in the form that the binding takes."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._brought_hints import BroughtHints
from ._column_data import ColumnData
from ._errors import make_error, with_parts
from ._loader import as_integer
from ._named_inputs import BroughtNames, categories_among, names_in, stored_fields_in
from ._schema import FieldSchema, dtype_name, least_widths, native_schema
from ._types import Duplicates, Encoding, StrPath


def _jsonable(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise make_error(TypeError, f"expected a value that JSON can hold, not {type(value).__name__}")


def to_json(value: object, *, sort_keys: bool = False) -> str:
    try:
        return json.dumps(
            value, default=_jsonable, allow_nan=False, ensure_ascii=False, sort_keys=sort_keys
        )
    except (TypeError, ValueError) as error:
        raise with_parts(error) from None


def attributes_json(attrs: Mapping[str, Any] | None) -> str:
    if not isinstance(attrs, Mapping | None):
        raise make_error(TypeError, f"attrs must be a dict, not {type(attrs).__name__}")
    for key, value in (attrs or {}).items():
        try:
            to_json(value)
        except (TypeError, ValueError) as error:
            raise make_error(type(error), str(error), part=f"attribute {key!r}") from None
    return to_json(dict(attrs)) if attrs else ""


def size_in_bytes(name: str, size: int | str, lowest: int = 1) -> int:
    if isinstance(size, str):
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
        if not match:
            raise make_error(
                ValueError, f"{name} must be bytes or a size such as '200MB', not {size!r}"
            )
        power = " kmgt".index(match[2] or " ")
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    return as_integer(name, size, lowest)


def write_options(
    *,
    encoding: Encoding = "plain",
    schema: Mapping[str, FieldSchema] | None = None,
    shard_size: int | str | None = None,
    append: bool = False,
    duplicates: Duplicates = "sum",
    index_dtype: DTypeLike | None = None,
    attrs: Mapping[str, Any] | None = None,
    sync: bool = True,
    job_part: int | None = None,
    no_attributes: str = "",
    column_names: Mapping[str, list[str]] | None = None,
    column_data: Mapping[str, ColumnData] | None = None,
    category_names: Mapping[str, list[str]] | None = None,
    hints: Mapping[str, str] | None = None,
) -> _core.WriteOptions:
    return _core.WriteOptions(
        schema=native_schema(schema),
        encoding=str(encoding),
        duplicates=str(duplicates),
        index_dtype=None if index_dtype is None else dtype_name(index_dtype),
        attributes=attributes_json(attrs) or no_attributes,
        sync=bool(sync),
        shard_size_bytes=0 if shard_size is None else size_in_bytes("shard_size", shard_size),
        append=bool(append),
        job_part=job_part,
        least_widths=least_widths(schema),
        column_names=dict(column_names or {}),
        column_data={field: data._native for field, data in (column_data or {}).items()},
        category_names=dict(category_names or {}),
        hints=dict(hints or {}),
    )


def with_codes(data: Any, options: dict[str, Any], file: StrPath | None) -> Any:
    """`data` with plain values for categoricals and pandas columns.

    Their names and hints go into `options`.
    """
    hints = BroughtHints(file)
    data, brought = hints.with_plain_values(data, 0)
    hints.add(brought)
    data, names = BroughtNames(file, options).with_codes(data, 0)
    options["category_names"] = names | options.get("category_names", {})
    if brought:
        stored = categories_among(names_in(data))
        options["hints"] = hints.settle(stored | options["category_names"])
    return data


def options_for(tensors: Any, options: Mapping[str, Any]) -> _core.WriteOptions:
    """With the names that the tensors bring, unless `options` has others."""
    merged = dict(options)
    for (field, kind), names in names_in(tensors).items():
        merged[f"{kind}_names"] = {field: names, **merged.get(f"{kind}_names", {})}
    return write_options(**merged)


def as_file_content(fields: Mapping[str, Any]) -> bytes:
    """`serialize` for whole tensors and no options."""
    return _core.serialize(*whole_write(fields))


def whole_write(
    fields: Mapping[str, Any], file: StrPath | None = None
) -> tuple[Any, _core.WriteOptions]:
    """The tensors, and options that have all that they bring."""
    stored = stored_fields_in(fields)
    options: dict[str, Any] = {"column_data": {}, "column_names": {}}
    for name, field in stored.items():
        options["column_data"][name] = field.column_data
        if names := field.column_names:  # An append may have added columns without names.
            options["column_names"][name] = names + [""] * (field.shape[1] - len(names))
    tensors = with_codes(fields, options, file)
    return tensors, options_for(tensors, options)
