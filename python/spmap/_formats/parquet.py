"""Parquet and Arrow IPC: a file, or a folder of parts as Spark writes it."""

import itertools
import json
from typing import Any

import pyarrow as pa

from .._arrow.types import SPARSE_PARTS, is_sparse, is_text
from .._schema import FieldSchema
from .job import LABEL, SAMPLE_NAME, STRINGS, TENSOR, Job
from .parquet_columns import ColumnPath, LabelReader, Rows, TensorReader
from .parquet_fields import FieldReader
from .parquet_kept import KeptColumns, note_guessed_width
from .parquet_losses import note_losses
from .parquet_metadata import Metadata
from .parquet_parts import FRAME_ATTRS, FileType, Parts
from .parquet_schema import Columns
from .parquet_triplets import TripletImport, find_triplets


def import_files(job: Job, file_type: FileType) -> None:
    parts = Parts(job, file_type)
    columns, metadata = Columns(job, parts), Metadata(job, parts)
    is_flat = not any(pa.types.is_nested(columns.types[name,]) for name in columns.candidates)
    wants_triplets = (
        job.options.format == "triplets" or job.options.ids or "," in (job.options.indices or "")
    )
    may_be_triplets = wants_triplets or (is_flat and not metadata.is_ours)
    if may_be_triplets and (used := find_triplets(job, parts, columns.candidates)):
        TripletImport(job, parts, used).run()
    elif job.options.samples not in (None, parts.rows):
        raise job.fault(f"holds {parts.rows} samples, not the {job.options.samples} of --samples")
    else:
        _SampleImport(job, parts, columns, metadata).run()


class _SampleImport:
    """Each row is a sample."""

    def __init__(self, job: Job, parts: Parts, columns: Columns, metadata: Metadata) -> None:
        self._job, self._parts, self._columns, self._metadata = job, parts, columns, metadata
        options = job.options
        label_path = () if options.label is None else columns.find(options.label)
        has_ids = options.id_column not in (None, "none")
        self._id_path = columns.find(options.id_column or "") if has_ids else ()
        #: An export comes back whole, unless the options pick from it.
        self._is_whole = metadata.is_ours and options.indices is None and options.values is None
        self._keeps_all = columns.keeps_all or (self._is_whole and not options.keep)

        self._tensor: TensorReader | None = None
        names = self._described_tensor()
        taken_paths = (label_path, self._id_path)
        needs_tensor = not names and not self._is_whole
        if self._is_kept_label(label_path) and label_path not in names:
            names[label_path], label_path = LABEL, ()
        if self._is_kept_id(self._id_path) and self._id_path not in names:
            names[self._id_path], self._id_path = SAMPLE_NAME, ()
        self._label = (
            LabelReader(job, label_path, columns.types[label_path]) if label_path else None
        )
        if needs_tensor:
            self._tensor = columns.tensor_reader(taken_paths)
        read = ({label_path, self._id_path} - {()}) | (
            self._tensor.paths if self._tensor else set()
        )
        taken = {TENSOR: self._tensor, LABEL: self._label, SAMPLE_NAME: self._id_path}
        paths = self._kept_paths(read, list(names))
        self._kept: dict[str, FieldReader] = KeptColumns(job, parts, columns, metadata).readers(
            paths, names, [name for name, source in taken.items() if source]
        )
        needed = {path[0] for path in (*read, *names)}
        self._optional = {reader.path[0] for reader in self._kept.values()} - needed
        used = needed | self._optional
        self._used = [name for name in parts.schema.names if name in used]
        note_losses(job, parts, columns, {*read, *paths}, self._keeps_all)

    def _is_kept_label(self, path: ColumnPath) -> bool:
        """Whether the label is read as a kept column, so that it keeps its type and its order."""
        if len(path) != 1 or path in self._columns.kept:
            return False
        column = self._parts.schema.field(path[0])
        has_text = is_text(self._columns.types[path])
        if pa.types.is_dictionary(column.type) and has_text and self._job.options.keep:
            return True
        description = self._metadata.description(column)
        return description is not None and description.schema.content == "numbers"

    def _is_kept_id(self, path: ColumnPath) -> bool:
        if len(path) != 1 or path in self._columns.kept:
            return False
        description = self._metadata.description(self._parts.schema.field(path[0]))
        return description is not None and description.schema.content == "utf8"

    def _described_tensor(self) -> dict[ColumnPath, str]:
        """The column that spmap wrote and that is the tensor, with the name of its field."""
        options, schema = self._job.options, self._parts.schema
        if self._is_whole and not self._keeps_all:
            names = self._columns.candidates
            sparse = [name for name in names if is_sparse(self._columns.types[name,])]
            chosen = [TENSOR] if TENSOR in names else sparse[:1]
            return {(name,): name for name in chosen}
        given = {self._columns.find(name) for name in (options.indices, options.values) if name}
        column = min(given, default=("",))[:1]
        is_one_column = given in ({column}, {(*column, part) for part in SPARSE_PARTS})
        is_described = is_one_column and self._metadata.describes(schema.field(column[0]))
        # A list that only --indices names is one of indices, whatever it was.
        is_tensor = is_described and (options.values or is_sparse(self._columns.types[column]))
        return {column: TENSOR} if is_tensor else {}

    def _kept_paths(self, read: set[ColumnPath], more: list[ColumnPath]) -> list[ColumnPath]:
        """In the order of the file. `read` has the columns that other options take."""
        columns, asked = self._columns, {*self._columns.kept, *more}
        if self._tensor:
            asked -= {self._tensor.values[:1], self._tensor.indices[:1]}  # They are kept already.
        if self._keeps_all:
            # Of a struct that gives the tensor or the label, only the other parts are left.
            opened = {path[0] for path in read if len(path) > 1}
            asked |= {
                path
                for path in columns.types
                if path not in read
                and path[0] not in columns.dropped
                and len(path) == 1 + (path[0] in opened)
            }
        return [p for p in columns.types if p in asked and (len(p) == 1 or p[:1] not in asked)]

    def run(self) -> None:
        job, parts, tensor = self._job, self._parts, self._tensor
        batches = parts.read(self._used, self._optional)
        fields: dict[str, FieldSchema] = {}
        if tensor:
            # The first rows tell the width, which the plan needs.
            first = list(itertools.islice(batches, 1))
            for rows in first:
                tensor.read(rows)
            batches = itertools.chain(first, batches)
            fields[TENSOR] = FieldSchema("sparse", tensor.sample_shape, tensor.dtype)
            is_given = job.options.shape is not None or job.sink.earlier is not None
            if len(tensor.indices) > 1 and tensor.width is None and not is_given:
                note_guessed_width(job, TENSOR)
        elif job.options.index_base:
            job.sink.note_assumed("indices start at 0, as in every column that is kept")
        fields |= {LABEL: self._label.schema} if self._label else {}
        fields |= {SAMPLE_NAME: STRINGS} if self._id_path else {}
        fields |= {name: reader.schema for name, reader in self._kept.items()}
        if not fields and (parts.rows or not self._is_whole):
            raise job.fault("has no column that can be a field")
        is_vector = self._is_vector(fields)
        job.begin(
            parts.format,
            fields,
            parts.rows,
            unordered=is_vector,
            index_base=tensor.index_base if tensor and tensor.indices else None,
            has_sample_axis=not is_vector,
        )
        self._annotate()

        done = 0
        for rows in batches:
            job.sink.extend(self._read(rows))
            done += len(rows.batch)
            job.sink.report(done, parts.rows)

    def _is_vector(self, fields: dict[str, FieldSchema]) -> bool:
        """Whether the file holds a lone tensor of rank 1, and still nothing else."""
        shapes = [(each.kind, len(each.sample_shape)) for each in fields.values()]
        is_alone = self._is_whole and self._parts.rows == 1 and shapes == [("sparse", 1)]
        return is_alone and not self._metadata.has_sample_axis()

    def _annotate(self) -> None:
        sink = self._job.sink
        if self._tensor and self._tensor.table:
            sink.set_column_names(list(self._tensor.table))
        for reader in self._kept.values():
            reader.annotate()
        if attributes := self._metadata.attributes():
            sink.add_attributes(attributes)
        if self._keeps_all and (text := (self._parts.schema.metadata or {}).get(FRAME_ATTRS)):
            try:
                sink.add_attributes(json.dumps(dict(json.loads(text)), allow_nan=False))
            except (TypeError, ValueError):
                sink.note_left_out("the attrs of the frame, which are not JSON")

    def _read(self, rows: Rows) -> dict[str, Any]:
        batch = {TENSOR: self._tensor.read(rows)} if self._tensor else {}
        batch |= {LABEL: self._label.read(rows)} if self._label else {}
        batch |= {SAMPLE_NAME: _names(rows, self._id_path)} if self._id_path else {}
        return batch | {name: reader.read(rows) for name, reader in self._kept.items()}


def _names(rows: Rows, path: ColumnPath) -> list[str]:
    column = rows.column(path)
    if column.null_count:
        rows.job.sink.note_assumed(f"a null in {'.'.join(path)!r} is the empty name")
    return list(column.cast(pa.large_string()).fill_null("").to_pylist())
