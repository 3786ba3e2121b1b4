"""Streams a matrix in HDF5 or zarr, and the fields that go with it, to the sink."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._anndata_fields import column_data_of, missing_tensor
from .._hinted_columns import numbers, strings
from .._sample_fields import SampleField, batch_spans, hints_json
from .._schema import FieldSchema
from .._types import Array
from .hdf5_matrix import Matrix
from .job import TENSOR, Job, name_list


def note_not_kept(job: Job, what: str, names: Sequence[str]) -> None:
    if names:
        job.sink.note_left_out(f"{what} {name_list(names)} (see --keep)")


@dataclass
class MatrixImport:
    """The tensor, of `shape`, and what goes with it."""

    job: Job
    format: str
    shape: tuple[int, int]
    #: None for a tensor without entries.
    matrix: Matrix | None = None
    #: Of a csr matrix, true for the columns that are wanted. `shape` counts only those.
    wanted_columns: Array | None = None
    hints: dict[str, Any] = field(default_factory=dict)
    column_names: list[str] = field(default_factory=list)
    #: The tensor's column data.
    entries: dict[str, SampleField] = field(default_factory=dict)
    fields: dict[str, SampleField] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)

    def add_entry(self, name: str, items: list[str] | Array) -> None:
        def read(first: int, end: int) -> Any:
            return items[first:end]

        self.entries[name] = (
            strings(read) if isinstance(items, list) else numbers(read, items.dtype)
        )

    def run(self) -> None:
        job, samples, rows = self.job, self.shape[0], self._rows()
        tensor = FieldSchema("sparse", self.shape[1:], self.matrix.dtype if self.matrix else "f4")
        hints = hints_json(self.hints | (rows.hints if rows else {}))
        schema = {TENSOR: replace(tensor, hints=hints)}
        schema |= {name: each.hinted_schema() for name, each in self.fields.items()}
        job.begin(self.format, schema, samples, unordered=rows is None)
        self._annotate()
        if rows is None and self.matrix is not None:
            for coordinates, values in self.matrix.entries():
                job.sink.add_entries(coordinates, values)
        fields = ({} if rows is None else {TENSOR: rows}) | self.fields
        for first, end in batch_spans(fields.values(), samples if fields else 0, job.batch_bytes):
            job.sink.extend({name: each.read(first, end) for name, each in fields.items()})
            job.sink.report(end, samples)

    def _rows(self) -> SampleField | None:
        if self.matrix is None:
            return missing_tensor(self.shape[1])
        if self.wanted_columns is not None:
            return self.matrix.columns_of_csr(self.wanted_columns)
        return self.matrix.rows()

    def _annotate(self) -> None:
        sink = self.job.sink
        if self.column_names:
            sink.set_column_names(self.column_names)
        if (column_data := column_data_of(self.entries, self.shape[1])) is not None:
            sink.set_column_data(TENSOR, column_data)
        for name, each in self.fields.items():
            if each.column_names:
                sink.set_column_names(each.column_names, name)
            if each.column_data is not None:
                sink.set_column_data(name, each.column_data)
            if each.category_names:
                sink.set_category_names(name, each.category_names)
        if self.attributes:
            sink.add_attributes(json.dumps(self.attributes, ensure_ascii=False))
