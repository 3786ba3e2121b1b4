"""Finds the files of a Parquet input, and reads their rows in bounded batches."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from .._errors import FormatError, make_error
from .job import Job, name_list
from .parquet_columns import Arrow, Rows, is_list, is_text, plain_type

_READ_BUFFER_BYTES = 64 << 10
# Nothing tells a row's length before it is read, so lists are read this many rows at a time.
_ROWS_OF_UNKNOWN_LENGTH = 16
# The folders of these hold files that their logs have deleted or replaced.
_TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


class Parts:
    """A file, or the files of a folder in natural order. `schema` has the partition columns too."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._files = _find_files(job) if job.path.is_dir() else [job.path]
        self.schema = pq.read_schema(self._files[0])
        self._keys: dict[str, dict[Path, Arrow]] = {}
        if job.path.is_dir():
            self._find_partitions()
        self.rows: int = sum(pq.read_metadata(file).num_rows for file in self._files)

    def _find_partitions(self) -> None:
        texts = {file: dict(_keys_in(file.relative_to(self._job.path))) for file in self._files}
        for name in dict.fromkeys(name for keys in texts.values() for name in keys):
            if name in self.schema.names:
                continue
            values = pa.array([keys.get(name) for keys in texts.values()], pa.string())
            with contextlib.suppress(pa.ArrowInvalid):
                numbers = values.cast(pa.int64())
                values = numbers if numbers.cast(pa.string()).equals(values) else values  # "007"
            self._keys[name] = dict(zip(self._files, values, strict=True))
            self.schema = self.schema.append(pa.field(name, values.type))

    @property
    def partition_columns(self) -> list[str]:
        return list(self._keys)

    def read(self, used: list[str]) -> Iterator[Rows]:
        stored = [name for name in used if name not in self.partition_columns]
        for path in self._files:
            first = 0
            try:
                for batch in self._read_file(path, stored):
                    yield Rows(self._job, str(path), first, self._with_keys(batch, path, used))
                    first += len(batch)
            except (OSError, pa.ArrowInvalid) as error:
                cause = f"cannot be read from row {first}: {' '.join(str(error).split())}"
                raise make_error(FormatError, cause, file=path) from error

    def _with_keys(self, batch: Arrow, path: Path, used: list[str]) -> Arrow:
        names = [name for name in used if name in self.partition_columns]
        columns = [*batch.columns, *(pa.repeat(self._keys[n][path], len(batch)) for n in names)]
        return pa.record_batch(columns, [*batch.schema.names, *names])

    def _read_file(self, path: Path, used: list[str]) -> Iterator[Arrow]:
        with pq.ParquetFile(
            path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
            own = file.schema_arrow
            for name in used:
                first = self.schema.field(name).type
                if name not in own.names or _meaning(own.field(name).type) != _meaning(first):
                    cause = f"the column {name!r} is not as in the first file, where it is {first}"
                    raise make_error(FormatError, cause, file=path)
            for group in range(file.num_row_groups):
                size = self._rows_at_once(file.metadata.row_group(group), used)
                yield from self._joined(file.iter_batches(size, [group], used, use_threads=False))

    def _rows_at_once(self, group: Arrow, used: list[str]) -> int:
        prefixes = tuple(f"{name}." for name in used)
        columns = (group.column(number) for number in range(group.num_columns))
        counts = [c.num_values for c in columns if f"{c.path_in_schema}.".startswith(prefixes)]
        row_items = max(sum(counts) // max(group.num_rows, 1), 1)
        self._job.require_in_memory("one row", 8 * row_items)
        rows = max(min(self._job.batch_entries // row_items, self._job.batch_samples), 1)
        may_be_skewed = max(counts, default=0) - group.num_rows > 4 * self._job.batch_entries
        return int(min(rows, _ROWS_OF_UNKNOWN_LENGTH) if may_be_skewed else rows)

    def _joined(self, batches: Iterable[Arrow]) -> Iterator[Arrow]:
        held: list[Arrow] = []
        rows = size_bytes = 0
        for batch in batches:
            held.append(batch)
            rows += len(batch)
            size_bytes += batch.get_total_buffer_size()
            if rows >= self._job.batch_samples or size_bytes >= 2 * self._job.batch_entries:
                yield from pa.Table.from_batches(held).combine_chunks().to_batches()
                held, rows, size_bytes = [], 0, 0
        if held:
            yield from pa.Table.from_batches(held).combine_chunks().to_batches()


def _keys_in(part: Path) -> Iterator[tuple[str, str | None]]:
    """The values that Hive's folders, such as "label=3", give to all rows in them."""
    for name, has_value, value in (folder.partition("=") for folder in part.parts[:-1]):
        if has_value:
            yield unquote(name), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def _meaning(kind: Arrow) -> Any:
    """A type without what writers choose freely, such as the size of its offsets."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind
    kind = plain_type(kind)
    if pa.types.is_struct(kind):
        return {part.name: _meaning(part.type) for part in kind}
    if is_list(kind):
        return [_meaning(kind.value_type)]
    return "text" if is_text(kind) else str(kind)


def _find_files(job: Job) -> list[Path]:
    # With a schema, discovery opens no file.
    found = sorted(
        map(Path, ds.dataset(job.path, format="parquet", schema=pa.schema([])).files),
        key=_natural_order,
    )
    _refuse_table_with_log(job, found)
    if broken := [path for path in job.path.rglob("[!._]*.parquet") if not path.exists()]:
        raise make_error(FormatError, "the link leads to no file", file=broken[0])
    parts: dict[Path, Path] = {}
    others = []
    for path in found:
        if not _is_part(path) or parts.setdefault(path.resolve(), path) != path:
            others.append(str(path.relative_to(job.path)))
    job.note_left_out("the files, not Parquet or copies of other parts,", others)
    if unnamed := [path.name for path in parts.values() if path.suffix != ".parquet"]:
        job.sink.note_assumed(f"these files are parts too: {name_list(unnamed)}")
    if not parts:
        raise job.fault("holds no Parquet file")
    return list(parts.values())


def _refuse_table_with_log(job: Job, files: list[Path]) -> None:
    top = job.path.absolute()
    folders = {top / folder for file in files for folder in file.relative_to(job.path).parents}
    while "=" in top.name or top.name == "data":
        folders.add(top := top.parent)
    for name, log in _TABLE_LOGS.items():
        if any(any(folder.glob(log)) for folder in folders):
            raise job.fault(
                f"has files of a {name} table, which hold deleted rows too; write the table's "
                "rows to plain Parquet with its own library, and convert that"
            )


def _is_part(path: Path) -> bool:
    """A name such as part.parquet.bak is that of a copy, and part.parquet.gzip is not."""
    if path.suffix == ".parquet":
        return True
    if re.search(r"(~|\.(bak|backup|old|orig|tmp|temp|part|inprogress))$", path.name):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _natural_order(path: Path) -> list[list[str | int]]:
    return [
        [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))]
        for part in path.parts
    ]
