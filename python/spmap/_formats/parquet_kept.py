"""Chooses the fields for the columns that spmap wrote, and for those that --keep asks for."""

import dataclasses
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from .. import _core
from .._arrow.types import SPARSE_PARTS, Arrow, is_complex, is_sparse, is_text, plain_type
from .._hinted_columns import CannotKeep
from .._schema import FieldSchema
from .job import SAMPLE_NAME, TENSOR, Job
from .parquet_columns import ColumnPath, TensorReader
from .parquet_fields import Description, FieldReader
from .parquet_metadata import Metadata
from .parquet_parts import Parts
from .parquet_schema import Columns
from .parquet_survey import Survey

_MAX_NAME_BYTES = 1024
_UNNAMED_INDEX = "__index_level_0__"


def note_guessed_width(job: Job, field: str) -> None:
    options = "--shape or --like" if field == TENSOR else "--like"
    job.sink.note_assumed(f"the width of {field!r} ends at its last entry; {options} sets it")


class KeptColumns:
    def __init__(self, job: Job, parts: Parts, columns: Columns, metadata: Metadata) -> None:
        self._job, self._parts, self._columns, self._metadata = job, parts, columns, metadata
        self._counts = Counter(parts.schema.names)
        self._described: dict[ColumnPath, Description] = {}
        self._surveys: dict[ColumnPath, Survey] = {}
        self._tensors: dict[ColumnPath, TensorReader] = {}
        self._paths: list[ColumnPath] = []

    def readers(
        self, paths: list[ColumnPath], names: Mapping[ColumnPath, str], taken: Collection[str]
    ) -> dict[str, FieldReader]:
        """By field. A column has its name in `names`, or else its own, unless that is `taken`."""
        for path in paths:
            self._plan(path)
        self._survey()
        descriptions = dict(self._descriptions())
        names = {**self._index_as_names(descriptions, {*taken, *names.values()}), **names}
        own_names = {".".join(path) for path in descriptions}
        used = {*taken, *names.values()}
        readers: dict[str, FieldReader] = {}
        for path, description in descriptions.items():
            name = names.get(path) or ".".join(path)
            if path not in names and (not name or name in used):
                while not name or name in used or name in own_names:
                    name = f"columns/{name}"
                self._job.sink.note_assumed(f"the column {'.'.join(path)!r} is the field {name!r}")
            used.add(name)
            if description.schema.kind == "sparse" and None in description.schema.sample_shape:
                self._find_width(name, description)
            readers[name] = FieldReader(self._job, name, path, description)
        return readers

    def _find_width(self, name: str, description: Description) -> None:
        """Of a sparse column that tells none. The driver sees to --like and --shape for `x`."""
        sink, options = self._job.sink, self._job.options
        earlier = None if options.aligns else sink.earlier
        field = (
            _core.Field(earlier, name) if earlier is not None and name in earlier.names else None
        )
        if field is None or field.kind != "sparse":
            if name != TENSOR or options.shape is None:
                note_guessed_width(self._job, name)
        elif not (sink.appends and field._has_open_width):
            shape = tuple(field._schema.sample_shape)
            description.schema = dataclasses.replace(description.schema, sample_shape=shape)

    def _plan(self, path: ColumnPath) -> None:
        if self._counts[path[0]] > 1:
            return self._leave_out(path, "its name is repeated")
        column = self._parts.schema.field(path[0])
        for part in path[1:]:
            column = plain_type(column.type).field(part)
        if len(path) == 1 and (description := self._metadata.description(column)):
            self._described[path] = description
            # A join may have brought nulls, for which the field has no place.
            is_scalar = description.schema.kind != "sparse" and not description.list_sizes
            if is_scalar and description.form == "values":
                self._add_survey(path, column.type)
            return self._paths.append(path)
        if reader := self._columns.own_rules(path):
            self._tensors[path] = reader
            self._paths.append(path)
            return self._plan_other_parts(path, column.type, reader.paths)
        return self._plan_foreign(path, column.type)

    def _plan_foreign(self, path: ColumnPath, kind: Arrow) -> None:
        plain = plain_type(kind)
        is_record = pa.types.is_struct(plain) and not is_sparse(plain) and not is_complex(plain)
        if is_record and 0 < plain.num_fields == len({part.name for part in plain}):
            for part in plain:
                self._plan_foreign((*path, part.name), part.type)
        elif len(".".join(path).encode()) > _MAX_NAME_BYTES:
            self._leave_out(path, f"its name has more than {_MAX_NAME_BYTES} bytes")
        else:
            self._add_survey(path, kind)
            self._paths.append(path)
            if is_sparse(plain):
                self._plan_other_parts(path, plain, {(*path, part) for part in SPARSE_PARTS})

    def _plan_other_parts(self, path: ColumnPath, kind: Arrow, read: set[ColumnPath]) -> None:
        """What a struct holds beside a sparse sample."""
        for part in plain_type(kind) if pa.types.is_struct(plain_type(kind)) else ():
            if (*path, part.name) not in read:
                self._plan_foreign((*path, part.name), part.type)

    def _add_survey(self, path: ColumnPath, kind: Arrow) -> None:
        in_pandas = self._columns.in_pandas.get(path[0], {}) if len(path) == 1 else {}
        pandas_type = str(in_pandas.get("numpy_type", ""))
        self._surveys[path] = Survey(self._job, path, kind, pandas_type)

    def _survey(self) -> None:
        surveys = {path: each for path, each in self._surveys.items() if each.needs_rows}
        if names := list(dict.fromkeys(path[0] for path in surveys)):
            for rows in self._parts.read(names, optional=names):
                for survey in surveys.values():
                    survey.add(rows)
        # The first row that is not null tells the width.
        for path, reader in self._tensors.items():
            for rows in self._parts.read([path[0]], optional=path[:1]):
                reader.read(rows)
                if reader.width is not None:
                    break

    def _descriptions(self) -> Iterator[tuple[ColumnPath, Description]]:
        for path in self._paths:
            described, survey = self._described.get(path), self._surveys.get(path)
            if described and (survey is None or survey.suits(described)):
                yield path, described
            elif survey is None:
                reader = self._tensors[path]
                schema = FieldSchema(
                    "sparse" if reader.indices else "dense", reader.sample_shape, reader.dtype
                )
                yield path, Description(schema, tensor=reader)
            else:
                try:
                    yield path, survey.description()
                except CannotKeep as reason:
                    self._leave_out(path, f"no field holds {reason}")

    def _leave_out(self, path: ColumnPath, reason: str) -> None:
        name = repr(".".join(path))
        if path in self._columns.kept:
            raise self._job.fault(f"cannot keep the column {name}: {reason}")
        self._job.sink.note_left_out(f"the column {name}, since {reason}")

    def _index_as_names(
        self, descriptions: dict[ColumnPath, Description], taken: set[str]
    ) -> dict[ColumnPath, str]:
        """The index of a pandas frame names the samples, if it is text."""
        index = self._columns.index
        path: ColumnPath = (index[0],) if len(index) == 1 and isinstance(index[0], str) else ()
        description = descriptions.get(path)
        is_free = SAMPLE_NAME not in taken and (SAMPLE_NAME,) not in descriptions
        if not (description and is_free and is_text(self._columns.types[path])):
            return {}
        if description.schema.content != "utf8":
            return {}
        if path[0] != _UNNAMED_INDEX:
            hints = json.dumps(description.hints | {"index_name": path[0]})
            description.schema = dataclasses.replace(description.schema, hints=hints)
        return {path: SAMPLE_NAME}
