"""Finds columns by the names that options give, and the tensor where they give none."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .._arrow.types import Arrow, dtype_of, is_list, is_number, plain_type
from .job import TENSOR, Job, name_list
from .parquet_columns import ColumnPath, TensorReader
from .parquet_parts import Parts


class Columns:
    """Finds the tensor among a schema's columns, and the parts of its struct columns."""

    def __init__(self, job: Job, parts: Parts) -> None:
        self._job = job
        self._schema = schema = parts.schema
        self.types: dict[ColumnPath, Arrow] = {}
        for column in schema:
            kind = self.types[column.name,] = plain_type(column.type)
            for part in kind if pa.types.is_struct(kind) else ():
                self.types[column.name, part.name] = plain_type(part.type)
        self.dropped = [self.find(name)[0] for name in job.options.drop_columns]
        self.keeps_all = "all" in job.options.keep
        #: Those that --keep names.
        self.kept: list[ColumnPath] = []
        for name in job.options.keep:
            if name != "all" and (path := self._path_of(name)):
                self.kept.append(path)
            elif name != "all":
                job.sink.note_unknown_keep(name, self._unknown(name))
        if both := [path[0] for path in self.kept if path[0] in self.dropped]:
            raise job.fault(f"both --keep and --drop-columns name {both[0]!r}")
        frame = schema.pandas_metadata or {}
        #: Those of a pandas index. A range of numbers has a dict in place of a column's name.
        self.index = frame.get("index_columns", [])
        #: What pandas says of each column.
        self.in_pandas = {each.get("field_name"): each for each in frame.get("columns", [])}
        unwanted = [*self.dropped, *self.index, *parts.partition_columns, *parts.later_columns]
        # A column of vectors that is named as the tensor stays that, even if --keep names it.
        unwanted += [
            path[0]
            for path in self.kept
            if len(path) == 1 and not (path == (TENSOR,) and pa.types.is_nested(self.types[path]))
        ]
        #: The columns that may hold the tensor without being named.
        self.candidates: list[str] = [name for name in schema.names if name not in unwanted]

    def find(self, name: str) -> ColumnPath:
        if not (path := self._path_of(name)):
            raise self._job.fault(self._unknown(name))
        return path

    def _path_of(self, name: str) -> ColumnPath:
        for path in sorted(self.types, key=len):
            if ".".join(path) == name:
                return path
        is_position = name.isdecimal() and int(name) < len(self._schema)
        return (self._schema.names[int(name)],) if is_position else ()

    def _unknown(self, name: str) -> str:
        return f"has no column {name!r}; it has {self._listed()}"

    def tensor_reader(self, taken: Sequence[ColumnPath]) -> TensorReader | None:
        """None if --keep is given, and the table has nothing to make a tensor of."""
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
            elif (TENSOR,) in vectors:
                values = (TENSOR,)
            elif options.keep and self._has_no_tensor(candidates, vectors):
                return None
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

    def own_rules(self, path: ColumnPath) -> TensorReader | None:
        """The reader of a column of Spark's vectors or of Arrow's tensors. None for any other."""
        if self._is_vector(path) and (*path, "size") in self.types:
            reader = self._list_reader((*path, "indices"), (*path, "values"))
            reader.index_base = 0
            return reader
        is_tensor = isinstance(self._schema.field(path[0]).type, pa.FixedShapeTensorType)
        return self._list_reader((), path) if is_tensor and self._is_number_list(path) else None

    def _has_no_tensor(self, candidates: list[ColumnPath], vectors: list[ColumnPath]) -> bool:
        """A nested column `x` is that of an export whose metadata is lost. It keeps its name."""
        if (TENSOR,) in candidates and pa.types.is_nested(self.types[TENSOR,]):
            return True
        if vectors:
            return self.keeps_all and len(vectors) > 1
        return not any(is_number(self.types[path]) for path in candidates)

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
        if self._job.options.keep and any(dtype_of(self.types[path]) != dtype for path in paths):
            self._job.sink.note_assumed(
                f"those columns all become {dtype}; one that --keep names keeps its type"
            )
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
