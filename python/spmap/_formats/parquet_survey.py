"""Finds the field that keeps a column of another program, by the rules of format/HINTS.md.

A type does not tell whether a column has nulls, or how long its lists are. So the columns that are
kept are read once before the import.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._arrow.columns import Form
from .._arrow.types import (
    Arrow,
    dtype_of,
    is_bytes,
    is_complex,
    is_list,
    is_number,
    is_sparse,
    is_text,
    plain_array,
    plain_type,
)
from .._hinted_columns import EXACT_IN_FLOAT64, CannotKeep, category_hints, nullable_type
from .._schema import FieldSchema
from .job import Job
from .parquet_columns import ColumnPath, Rows, list_parts
from .parquet_fields import MAX_SAMPLE_AXES, Description, category_names_of

_DIGITS_IN_FLOAT64 = 15
#: Categories are held in memory, so a column with more different text does not become any.
_MAX_DIFFERENT_TEXT_BYTES = 1 << 20


class Survey:
    """Of one column. `pandas_type` is what the metadata of pandas calls its type, or empty."""

    def __init__(self, job: Job, path: ColumnPath, kind: Arrow, pandas_type: str) -> None:
        self._job, self._path, self._pandas_type = job, path, pandas_type
        self._name = repr(".".join(path))
        self._is_sparse = is_sparse(plain_type(kind))
        if self._is_sparse:
            kind = plain_type(plain_type(kind).field("values").type).value_type
        #: For each depth of lists, from the outside in, some lengths that occur. None is a null.
        self._lengths: list[set[int | None]] = []
        self._is_fixed = pa.types.is_fixed_size_list(plain_type(kind))
        while is_list(lists := plain_type(kind)):
            self._lengths.append({lists.list_size} if hasattr(lists, "list_size") else set())
            kind = lists.value_type
        self._item = item = plain_type(kind)
        is_category = (
            is_text(item) or is_number(item) or (pa.types.is_timestamp(item) and not item.tz)
        )
        self._is_categorical = not self._is_sparse and (
            (pa.types.is_dictionary(kind) and is_category)
            or (bool(self._lengths) and is_text(item))
        )
        self._is_ordered = pa.types.is_dictionary(kind) and kind.ordered
        self._categories: dict[str, int] = {}
        self._dictionary: Arrow = None
        self._has_conflicting_orders = False
        self._most_at_once = 0
        self._has_nulls = False
        #: Whether the value that would stand for a null occurs: NaN, or the empty string.
        self._has_stand_in = False
        self._floats_are_exact = True
        #: The different strings so far, or None once they are too many.
        self._texts: Arrow = pa.array([], pa.large_string())

    @property
    def needs_rows(self) -> bool:
        item = self._item
        depends_on_values = self._is_categorical or is_number(item) or is_text(item)
        return not self._is_sparse and (bool(self._lengths) or depends_on_values)

    def add(self, rows: Rows) -> None:
        items = rows.encoded_column(self._path)
        for lengths in self._lengths:
            present = plain_array(items).drop_null()
            lengths |= {None} if len(present) < len(items) else set()
            offsets, items = list_parts(present)
            if len(sizes := np.diff(offsets)):
                lengths |= {int(sizes.min()), int(sizes.max())} if len(lengths) < 3 else set()
        if self._is_categorical:
            return self._add_categories(items)
        items = plain_array(items)
        self._has_nulls |= items.null_count > 0
        if items.null_count == len(items):
            return None
        if is_text(items.type):
            self._has_stand_in |= pc.min(pc.binary_length(items)).as_py() == 0
            if self._texts is not None:
                texts = [self._texts, items.unique().drop_null().cast(pa.large_string())]
                self._texts = pa.concat_arrays(texts).unique()
                if self._texts.nbytes > _MAX_DIFFERENT_TEXT_BYTES:
                    self._texts = None
        elif pa.types.is_floating(items.type):
            self._has_stand_in |= bool(np.isnan(items.drop_null().to_numpy()).any())
        elif pa.types.is_integer(items.type):
            extremes = pc.min_max(items).as_py().values()
            self._floats_are_exact &= max(map(abs, extremes)) <= EXACT_IN_FLOAT64
        return None

    def _add_categories(self, items: Arrow) -> None:
        is_encoded = pa.types.is_dictionary(items.type)
        values = plain_array(items.dictionary) if is_encoded else plain_array(items).unique()
        if self._dictionary is not None and self._dictionary.equals(values):
            return
        self._dictionary, known = values, self._categories
        names = [name for name in category_names_of(values) if name is not None]
        codes = [known.setdefault(name, len(known)) for name in names]
        self._has_conflicting_orders |= codes != sorted(codes)
        self._most_at_once = max(self._most_at_once, len(set(codes)))

    def suits(self, description: Description) -> bool:
        """Whether the field that spmap described can hold the nulls that the column has now."""
        if "nullable" in description.hints and description.schema.content == "utf8":
            return not self._has_stand_in
        is_float = str(description.schema.dtype).startswith(("float", "bfloat"))
        return not self._has_nulls or (is_float and self._floats_are_exact)

    def description(self) -> Description:
        """Raises CannotKeep."""
        item = self._item
        if self._is_sparse:
            return Description(FieldSchema("sparse", (None,), dtype_of(item)))
        if self._is_categorical:
            return self._describe_categories()
        if pa.types.is_temporal(item) and not pa.types.is_interval(item):
            return self._describe(np.int64, {"time": self._time_type()})
        if is_number(item):
            return self._describe_numbers()
        if is_complex(item):
            return self._describe(dtype_of(item), {})
        if pa.types.is_decimal(item) and item.precision <= _DIGITS_IN_FLOAT64:
            self._job.sink.note_assumed(f"the decimals of {self._name} are float64")
            return self._describe(np.float64, {})
        if self._lengths:
            raise CannotKeep(f"lists of {item}")
        return self._describe_strings()

    def _describe(self, dtype: Any, hints: dict[str, Any], form: Form = "values") -> Description:
        lengths = self._lengths
        is_ragged = bool(lengths) and (not self._is_fixed or None in lengths[0])
        if len(lengths) > MAX_SAMPLE_AXES:
            raise CannotKeep(f"lists nested more than {MAX_SAMPLE_AXES} deep")
        if any(
            len(each) != 1 or None in each or (is_ragged and 0 in each)
            for each in lengths[is_ragged:]
        ):
            raise CannotKeep("lists of lists that are empty, or differ in length")
        shape = (*[None] * is_ragged, *(next(iter(each)) for each in lengths[is_ragged:]))
        if form == "optional":
            is_ragged, shape = True, (None,)
        schema = FieldSchema("ragged" if is_ragged else "dense", shape, dtype, hints=_json(hints))
        return Description(schema, hints, form)

    def _describe_categories(self) -> Description:
        names = list(self._categories)
        # An order is known only if one dictionary has all categories, as those of pandas do.
        has_order = not self._has_conflicting_orders and self._most_at_once == len(names)
        if self._is_ordered and not has_order:
            self._job.sink.note_left_out(
                f"the order of the categories of {self._name}, which differs within the input"
            )
        dtype = np.dtype(object) if is_text(self._item) else dtype_of(self._item)
        hints = category_hints(dtype, len(names), self._is_ordered and has_order)
        # Without any name, -1 would be a number.
        description = self._describe(
            np.int32, hints if names else {"categories": "none"}, "categories"
        )
        description.category_names = names or [""]
        return description

    def _describe_numbers(self) -> Description:
        dtype = dtype_of(self._item)
        name = nullable_type(dtype)
        is_declared = self._pandas_type == name and not self._lengths
        if dtype.kind == "f":
            # pandas writes the NaN of its plain floats as null.
            has_gaps = self._has_nulls and not self._pandas_type
            if self._has_nulls and (self._has_stand_in or self._lengths or dtype == np.float16):
                self._job.sink.note_left_out(f"the difference between null and NaN in {self._name}")
                return self._describe(dtype, {})
            is_nullable = (is_declared or has_gaps) and not self._has_stand_in
            return self._describe(dtype, {"nullable": name} if is_nullable else {})
        if not self._has_nulls and not (is_declared and self._floats_are_exact):
            return self._describe(dtype, {"nullable": name} if is_declared else {})
        if not self._lengths:
            if self._floats_are_exact:
                return self._describe(np.float64, {"nullable": name})
            return self._describe(dtype, {"nullable": name}, "optional")
        if not self._floats_are_exact:
            raise CannotKeep("lists with nulls among integers beyond 2^53")
        self._job.sink.note_assumed(f"the lists of {self._name} are float64, with NaN for null")
        return self._describe(np.float64, {})

    def _describe_strings(self) -> Description:
        item = self._item
        if is_bytes(item):
            return Description(FieldSchema("ragged", (None,), np.uint8, "bytes"))
        if pa.types.is_decimal(item):
            self._job.sink.note_assumed(
                f"the decimals of {self._name} are text, to keep all digits"
            )
        elif not is_text(item) and not pa.types.is_null(item):
            raise CannotKeep(f"values of the type {item}")
        is_declared = self._pandas_type in ("string", "str")
        is_known = is_declared or self._pandas_type == "object"
        hints = {"nullable": self._pandas_type if is_known else "string"}
        if self._has_nulls and self._has_stand_in and self._texts is not None:
            description = self._describe(np.int32, hints, "categories")
            description.category_names = self._texts.to_pylist()
            return description
        if is_text(item) and (self._has_stand_in or not (self._has_nulls or is_declared)):
            hints = {}
        return Description(
            FieldSchema("ragged", (None,), np.uint8, "utf8", hints=_json(hints)), hints
        )

    def _time_type(self) -> str:
        item = self._item
        if pa.types.is_date(item):
            self._job.sink.note_assumed(f"the dates of {self._name} are times at midnight")
            return "datetime64[s]" if item == pa.date32() else "datetime64[ms]"
        if pa.types.is_time(item):
            self._job.sink.note_assumed(
                f"the times of day of {self._name} are spans since midnight"
            )
        if not pa.types.is_timestamp(item):
            return f"timedelta64[{item.unit}]"
        zone = f"UTC{item.tz}" if (item.tz or "").startswith(("+", "-")) else item.tz
        return f"datetime64[{item.unit}, {zone}]" if zone else f"datetime64[{item.unit}]"


def _json(hints: dict[str, Any]) -> str:
    return json.dumps(hints) if hints else ""
