"""Parquet: a file, or a folder of parts as Spark writes it."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .._schema import FieldSchema
from .job import LABEL, SAMPLE_NAME, STRINGS, TENSOR, Job, name_list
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
from .parquet_parts import Parts
from .parquet_triplets import TripletImport, find_triplets

ColumnPath = tuple[str, ...]


def import_files(job: Job) -> None:
    parts = Parts(job)
    columns = _Columns(job, parts)
    is_flat = not any(pa.types.is_nested(columns.types[name,]) for name in columns.candidates)
    wants_triplets = (
        job.options.format == "triplets" or job.options.ids or "," in (job.options.indices or "")
    )
    if (is_flat or wants_triplets) and (used := find_triplets(job, parts, columns.candidates)):
        TripletImport(job, parts, used).run()
    elif job.options.samples not in (None, parts.rows):
        raise job.fault(f"holds {parts.rows} samples, not the {job.options.samples} of --samples")
    else:
        _import_samples(job, parts, columns)


def _import_samples(job: Job, parts: Parts, columns: "_Columns") -> None:
    label_path = () if job.options.label is None else columns.find(job.options.label)
    id_column = job.options.id_column
    id_path = () if id_column is None or id_column == "none" else columns.find(id_column)
    label = LabelReader(job, label_path, columns.types[label_path]) if label_path else None
    tensor = columns.tensor_reader((label_path, id_path))
    paths = {path[:1] for path in (tensor.values, tensor.indices, label_path, id_path)}
    used = [name for name in parts.schema.names if name in tensor.table or (name,) in paths]
    unused = [name for name in parts.schema.names if name not in used]
    job.note_left_out("the partition columns", [n for n in unused if n in parts.partition_columns])
    job.note_left_out("the columns", [n for n in unused if n not in parts.partition_columns])

    batches = parts.read(used)
    # The first rows tell the width, which the plan needs.
    first = list(itertools.islice(batches, 1))
    for rows in first:
        tensor.read(rows)
    fields = {TENSOR: FieldSchema("sparse", tensor.sample_shape, tensor.dtype)}
    fields |= {LABEL: label.schema} if label else {}
    fields |= {SAMPLE_NAME: STRINGS} if id_path else {}
    base = tensor.index_base if tensor.indices else None
    job.begin("parquet", fields, parts.rows, index_base=base)
    if tensor.table:
        job.sink.set_column_names(list(tensor.table))

    done = 0
    for rows in itertools.chain(first, batches):
        batch = {TENSOR: tensor.read(rows)}
        batch |= {LABEL: label.read(rows)} if label else {}
        batch |= {SAMPLE_NAME: _names(rows, id_path)} if id_path else {}
        job.sink.extend(batch)
        done += len(rows.batch)
        job.sink.report(done, parts.rows)


def _names(rows: Rows, path: ColumnPath) -> list[str]:
    return list(rows.column(path).cast(pa.large_string()).fill_null("").to_pylist())


class _Columns:
    """Finds the tensor among a schema's columns, and the parts of its struct columns."""

    def __init__(self, job: Job, parts: Parts) -> None:
        self._job = job
        self._schema = schema = parts.schema
        self.types: dict[ColumnPath, Arrow] = {}
        for column in schema:
            kind = self.types[column.name,] = plain_type(column.type)
            for part in kind if pa.types.is_struct(kind) else ():
                self.types[column.name, part.name] = plain_type(part.type)
        unwanted = [self.find(name)[0] for name in job.options.drop_columns]
        unwanted += (schema.pandas_metadata or {}).get("index_columns", [])
        unwanted += parts.partition_columns
        #: The columns that may hold the tensor without being named.
        self.candidates: list[str] = [name for name in schema.names if name not in unwanted]

    def find(self, name: str) -> ColumnPath:
        for path in sorted(self.types, key=len):
            if ".".join(path) == name:
                return path
        if name.isdecimal() and int(name) < len(self._schema):
            return (self._schema.names[int(name)],)
        raise self._job.fault(f"has no column {name!r}; it has {self._listed()}")

    def tensor_reader(self, taken: Sequence[ColumnPath]) -> TensorReader:
        options = self._job.options
        indices = () if options.indices is None else self.find(options.indices)
        values = () if options.values is None else self.find(options.values)
        if not indices and not values:
            candidates: list[ColumnPath] = [
                (name,) for name in self.candidates if (name,) not in taken
            ]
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
        paths = [path for path in candidates if is_number(self.types[path])]
        if not paths:
            return None
        self._job.sink.note_assumed("each row is a dense sample of the columns that hold numbers")
        if (
            2 <= len(paths) <= 4
            and all(pa.types.is_integer(self.types[p]) for p in paths[:2])
            and self._job.options.label is None
        ):
            self._job.sink.note_assumed(
                "if a row holds a row, a column and a value, give --from triplets"
            )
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
        kind = self._schema.field(values[0]).type if len(values) == 1 and not indices else None
        reader.tensor_type = kind if isinstance(kind, pa.FixedShapeTensorType) else None
        size, spark_type = (*indices[:1], "size"), (*indices[:1], "type")
        if len(indices) == 2 and size in self.types:
            reader.size = size
            reader.spark_type = spark_type if values and spark_type in self.types else ()
        return reader
