"""Parquet whose columns hold triplets, read by the rules for those in text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from .._arrow.types import dtype_of, is_number, is_text, plain_type
from .._schema import FieldSchema, native_schema
from .._types import Array
from .job import SAMPLE_NAME, STRINGS, TENSOR, Job, name_list
from .parquet_columns import Rows
from .parquet_parts import Parts

_ROW_NAMES = {"row", "rows"}
_COLUMN_NAMES = {"col", "cols", "column", "columns"}
_VALUE_NAMES = {"value", "values", "val", "data", "rating", "count", "weight"}


def find_triplets(job: Job, parts: Parts, names: Sequence[str]) -> list[str] | None:
    """The columns of the row, the column and any value, if the options or `names` say triplets."""

    def named(known: set[str]) -> list[str]:
        return [name for name in names if name.lower() in known][:1]

    options = job.options
    given = (
        [] if options.indices is None or options.indices in names else options.indices.split(",")
    )
    indices, value = named(_ROW_NAMES) + named(_COLUMN_NAMES), named(_VALUE_NAMES)
    are_integers = all(pa.types.is_integer(plain_type(parts.schema.field(n).type)) for n in indices)
    is_named_so = len(indices) == 2 and are_integers and (bool(value) or len(names) == 2)
    is_table = options.label is not None or options.shape == [len(names)]
    is_asked_for = options.format == "triplets" or options.ids or len(given) == 2
    if not is_asked_for and (is_table or not is_named_so):
        return None
    if options.values is not None:
        value = [] if options.values == "none" and "none" not in names else [options.values]
    # The index of a frame stands first, as it does in text.
    index = (parts.schema.pandas_metadata or {}).get("index_columns", [])
    names = [*(n for n in index if isinstance(n, str) and not n.startswith("__")), *names]
    if len(given) != 2 and len(indices) != 2 and parts.partition_columns:
        raise job.fault("has partition columns, so name the row and the column with --indices")
    if len(given) == 2 or len(indices) != 2:
        indices = given or [name for name in names if name not in value][:2]
    others = [name for name in names if name not in indices]
    if options.values is None and not set(value) & set(others):
        value = others[:1]
    if len(indices) != 2 or len({*indices, *value}) != 2 + len(value):
        raise job.fault(
            "triplets need different columns for the row, the column and the value; give --indices"
        )
    return indices + value


@dataclass
class _State:
    """What the inputs so far have shown."""

    has_zero: bool = False
    ids: tuple[dict[str, int], dict[str, int]] = field(default_factory=lambda: ({}, {}))


class TripletImport:
    def __init__(self, job: Job, parts: Parts, used: list[str]) -> None:
        self._job, self._parts, self._used = job, parts, used
        if missing := [name for name in used if name not in parts.schema.names]:
            raise job.fault(f"has no column {missing[0]!r}; it has {name_list(parts.schema.names)}")
        self._types = [plain_type(parts.schema.field(name).type) for name in used]
        self._check_types()
        self._dtype = dtype_of(self._types[2]) if len(used) == 3 else np.dtype(np.float64)
        self._sample_axis = int(job.options.transpose)
        self._state: _State = job.sink.state.get("triplets") or self._first_state()
        given = job.options.index_base
        self._known_base = job.sink.earlier_index_base if given is None else given

    def _check_types(self) -> None:
        options = self._job.options
        if options.label is not None or options.id_column is not None:
            raise self._job.fault("triplets have no place for --label or --id-column")
        if options.keep not in ([], ["all"]):
            raise self._job.fault(
                "a row of triplets is an entry, not a sample, so --keep has no field for its other "
                "columns; convert again with --values for each"
            )
        for name, kind in zip(self._used[:2], self._types, strict=False):
            if not pa.types.is_integer(kind) and not (options.ids and is_text(kind)):
                advice = "; if it holds ids, not positions, give --ids" if is_text(kind) else ""
                raise self._job.fault(
                    f"{name!r} has the type {kind}, but indices are integers{advice}"
                )
        if len(self._used) == 3 and not is_number(self._types[2]):
            raise self._job.fault(
                f"{self._used[2]!r} has the type {self._types[2]}, but values are numbers; "
                "give --values with another column, or with none"
            )

    def _first_state(self) -> _State:
        state = self._job.sink.state["triplets"] = _State()
        earlier = self._job.sink.earlier_column_names() if self._job.options.ids else None
        if earlier is not None and (not earlier or len(set(earlier)) != len(earlier)):
            raise self._job.fault(
                "the earlier data does not name its columns, so ids cannot be matched with them"
            )
        state.ids[1 - self._sample_axis].update({name: i for i, name in enumerate(earlier or ())})
        return state

    @property
    def _base(self) -> int:
        return int(not self._state.has_zero) if self._known_base is None else self._known_base

    def run(self) -> None:
        job, sink = self._job, self._job.sink
        sink.note_assumed(f"{self._used[0]!r} is the row and {self._used[1]!r} the column")
        sink.note_assumed(
            f"{self._used[2]!r} is the value" if self._used[2:] else "every value is 1"
        )
        job.note_left_out(
            "the columns", [n for n in self._parts.schema.names if n not in self._used]
        )
        sizes: list[int | None] = [None, None]
        sizes[self._sample_axis] = job.options.samples
        fields = {TENSOR: FieldSchema("sparse", (sizes[1],), self._dtype)}
        if job.options.ids:
            sink.begin_triplets(native_schema(fields | {SAMPLE_NAME: STRINGS}), None, None, False)
        else:
            is_guess = self._known_base is None and self._base == 1
            sink.begin_triplets(native_schema(fields), sizes[0], self._base, is_guess)
        done = 0
        for rows in self._parts.read(self._used):
            self._add(rows)
            done += len(rows.batch)
            sink.report(done, self._parts.rows)
        if sink.is_last_input:
            self._finish()

    def _add(self, rows: Rows) -> None:
        if self._job.options.ids:
            coordinates = np.column_stack([self._positions_of_ids(rows, axis) for axis in (0, 1)])
        else:
            coordinates = self._positions(rows)
        values = np.ones(len(coordinates), self._dtype)
        if value := tuple(self._used[2:]):
            values = rows.numbers(value, rows.column(value))
        self._job.sink.add_entries(coordinates, values)

    def _positions(self, rows: Rows) -> Array:
        paths = [(name,) for name in self._used[:2]]
        written = np.column_stack([rows.numbers(p, rows.column(p)).astype(np.int64) for p in paths])
        if self._known_base is None and not self._state.has_zero and (written == 0).any():
            self._state.has_zero = True
            self._job.sink.start_indices_at_zero()
        for axis, path in enumerate(paths):
            rows.require(
                written[:, axis] < self._base,
                path,
                f"is out of range; indices start at {self._base}",
            )
        return written - self._base

    def _positions_of_ids(self, rows: Rows, axis: int) -> Array:
        path, known = (self._used[axis],), self._state.ids[axis]
        column = rows.column(path)
        rows.require(column.is_null().to_numpy(zero_copy_only=False), path, "has a null for an id")
        encoded = column.dictionary_encode()
        positions = [
            known.setdefault(str(each), len(known)) for each in encoded.dictionary.to_pylist()
        ]
        numbered = np.array(positions, np.int64)[encoded.indices.to_numpy()]
        shape = self._job.options.shape
        if axis != self._sample_axis and shape and shape[0] >= 0:
            rows.require(
                numbered >= shape[0],
                path,
                "has an id that is not among the columns of the earlier data",
            )
        return np.asarray(numbered)

    def _finish(self) -> None:
        sink = self._job.sink
        if self._job.options.ids:
            row_ids, column_ids = self._state.ids
            sink.extend({SAMPLE_NAME: list(row_ids)} if row_ids else {})
            sink.set_column_names(list(column_ids))
        elif self._job.options.index_base is None:
            guess = "because an index 0 occurs" if self._base == 0 else "because no index 0 occurs"
            reason = guess if self._known_base is None else "as in the earlier data"
            sink.note_assumed(f"indices start at {self._base}, {reason}")
