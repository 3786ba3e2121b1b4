"""Parquet: a file, or a folder of parts as Spark writes it."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._errors import FormatError, make_error
from .._schema import FieldSchema
from .job import LABEL, TENSOR, Job, name_list
from .parquet_columns import (
    Arrow,
    LabelReader,
    Rows,
    TensorReader,
    dtype_of,
    is_list,
    is_number,
    plain_type,
)

ColumnPath = tuple[str, ...]

_READ_BUFFER_BYTES = 64 << 10


def import_files(job: Job) -> None:
    files = _part_files(job)
    schema = pq.read_schema(files[0])
    columns = _Columns(job, schema)
    label_path = () if job.options.label is None else columns.find(job.options.label)
    label = LabelReader(job, label_path, columns.types[label_path]) if label_path else None
    tensor = columns.tensor_reader(label_path)
    paths = (tensor.values, tensor.indices, label_path)
    used = [
        name for name in schema.names if name in tensor.table or (name,) in {p[:1] for p in paths}
    ]
    job.note_left_out("the columns", [name for name in schema.names if name not in used])

    samples = sum(pq.read_metadata(file).num_rows for file in files)
    batches = (rows for file in files for rows in _read_file(job, file, schema, used))
    # The first rows tell the width, which the plan needs.
    first = list(itertools.islice(batches, 1))
    for rows in first:
        tensor.read(rows)
    fields = {TENSOR: FieldSchema("sparse", (tensor.width,), tensor.dtype)}
    fields |= {LABEL: label.schema} if label else {}
    job.begin("parquet", fields, samples, index_base=tensor.index_base if tensor.indices else None)
    if tensor.table:
        job.sink.set_column_names(list(tensor.table))

    done = 0
    for rows in itertools.chain(first, batches):
        job.sink.extend({TENSOR: tensor.read(rows)} | ({LABEL: label.read(rows)} if label else {}))
        done += len(rows.batch)
        job.sink.report(done, samples)


def _part_files(job: Job) -> list[Path]:
    if not job.path.is_dir():
        return [job.path]
    parts = [file.relative_to(job.path) for file in sorted(job.path.rglob("*.parquet"))]
    parts = [part for part in parts if not any(name[0] in "._" for name in part.parts)]
    keys = {name.split("=")[0] for part in parts for name in part.parts[:-1] if "=" in name}
    job.note_left_out("the partition columns", sorted(keys))
    if files := [job.path / part for part in parts if (job.path / part).is_file()]:
        return files
    raise job.fault("holds no .parquet file")


def _read_file(job: Job, path: Path, schema: Arrow, used: list[str]) -> Iterator[Rows]:
    with pq.ParquetFile(
        path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    ) as file:
        own = file.schema_arrow
        for name in used:
            if name not in own.names or own.field(name).type != schema.field(name).type:
                cause = f"the column {name!r} is not as in the first file"
                raise make_error(FormatError, cause, file=path)
        first = 0
        for group in range(file.num_row_groups):
            size = _batch_rows(job, file.metadata.row_group(group), used)
            try:
                for batch in file.iter_batches(size, [group], used, use_threads=False):
                    yield Rows(job, str(path), first, batch)
                    first += len(batch)
            except (OSError, pa.ArrowInvalid) as error:
                cause = f"cannot be read from row {first}: {' '.join(str(error).split())}"
                raise make_error(FormatError, cause, file=path) from error


def _batch_rows(job: Job, group: Arrow, used: list[str]) -> int:
    prefixes = tuple(f"{name}." for name in used)
    leaves = (group.column(number) for number in range(group.num_columns))
    items = sum(c.num_values for c in leaves if f"{c.path_in_schema}.".startswith(prefixes))
    row_items = max(items // max(group.num_rows, 1), 1)
    job.require_in_memory("one row", 8 * row_items)
    return int(max(min(job.batch_entries // row_items, job.batch_samples), 1))


class _Columns:
    """Finds the tensor among a schema's columns, and the parts of its struct columns."""

    def __init__(self, job: Job, schema: Arrow) -> None:
        self._job = job
        self.types: dict[ColumnPath, Arrow] = {}
        for column in schema:
            kind = self.types[column.name,] = plain_type(column.type)
            for part in kind if pa.types.is_struct(kind) else ():
                self.types[column.name, part.name] = plain_type(part.type)
        self._pandas_index = (schema.pandas_metadata or {}).get("index_columns", [])

    def find(self, name: str) -> ColumnPath:
        for path in sorted(self.types, key=len):
            if ".".join(path) == name:
                return path
        raise self._job.fault(f"has no column {name!r}; it has {self._listed()}")

    def tensor_reader(self, label: ColumnPath) -> TensorReader:
        options = self._job.options
        indices = () if options.indices is None else self.find(options.indices)
        values = () if options.values is None else self.find(options.values)
        if not indices and not values:
            candidates = [path for path in self.types if len(path) == 1 and path != label]
            vectors = [p for p in candidates if self._is_number_list(p) or self._is_vector(p)]
            if ("indices",) in vectors and ("values",) in vectors:
                indices, values = ("indices",), ("values",)
            elif len(vectors) == 1:
                values = vectors[0]
            elif vectors or not (table := self._table(candidates)):
                raise self._job.fault(
                    "say which columns hold the tensor: --indices and --values, or --values alone "
                    f"for vectors; the columns are {self._listed()}"
                )
            else:
                return table
            names = name_list(path[0] for path in (indices, values) if path)
            self._job.sink.note_assumed(f"the tensor is in {names}")
        for vector in (values, indices):
            if self._is_vector(vector):
                return self._list_reader((*vector, "indices"), (*vector, "values"))
        return self._list_reader(indices, values)

    def _listed(self) -> str:
        return name_list(path[0] for path in self.types if len(path) == 1)

    def _is_number_list(self, path: ColumnPath) -> bool:
        kind = self.types.get(path)
        return is_list(kind) and is_number(plain_type(self.types[path].value_type))

    def _is_vector(self, path: ColumnPath) -> bool:
        return len(path) == 1 and all(
            self._is_number_list((*path, p)) for p in ("indices", "values")
        )

    def _table(self, candidates: Sequence[ColumnPath]) -> TensorReader | None:
        paths = [
            p for p in candidates if is_number(self.types[p]) and p[0] not in self._pandas_index
        ]
        if not paths:
            return None
        self._job.sink.note_assumed("each row is a dense sample of the columns that hold numbers")
        dtype = np.result_type(*{dtype_of(self.types[path]) for path in paths})
        return TensorReader(dtype, table=tuple(path[0] for path in paths), width=len(paths))

    def _list_reader(self, indices: ColumnPath, values: ColumnPath) -> TensorReader:
        for path in filter(None, (indices, values)):
            kind = self.types[path]
            needed = "integers" if path == indices else "numbers"
            if not self._is_number_list(path) or (
                path == indices and not pa.types.is_integer(plain_type(kind.value_type))
            ):
                cause = f"has the type {kind}, but lists of {needed} are needed"
                raise self._job.fault(f"{'.'.join(path)!r} {cause}")
        dtype = dtype_of(plain_type(self.types[values].value_type) if values else pa.float32())
        reader = TensorReader(dtype, values, indices, index_base=self._job.options.index_base or 0)
        size, spark_type = (*indices[:1], "size"), (*indices[:1], "type")
        if len(indices) == 2 and size in self.types:
            reader.size = size
            reader.spark_type = spark_type if values and spark_type in self.types else ()
        return reader
