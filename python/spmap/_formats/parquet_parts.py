"""Finds the files of a Parquet or Arrow input, and reads their rows in bounded batches."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from .._arrow.table import DESCRIPTION
from .._arrow.types import Arrow, meaning
from .._errors import FormatError, make_error
from .job import Job, name_list
from .parquet_columns import Rows
from .parquet_files import IpcFile, ParquetFile

FileType = type[ParquetFile | IpcFile]

# The folders of these hold files that their logs have deleted or replaced.
_TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
_DIFFERS = "is not as in the first file; to merge different data, name the files, not their folder"


class Parts:
    """A file, or the files of a folder in natural order. `schema` has the partition columns too."""

    def __init__(self, job: Job, file_type: FileType) -> None:
        self._job = job
        self.format = file_type.FORMAT
        paths = _find_files(job, file_type) if job.path.is_dir() else [job.path]
        self._files = {path: file_type(job, path) for path in paths}
        self._first = self._files[paths[0]]
        self.schema = self._first.schema()
        self._keys: dict[str, dict[Path, Arrow]] = {}
        if job.path.is_dir():
            self._find_partitions()
        self.rows: int = sum(file.count_rows() for file in self._files.values())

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

    def overflow(self, reference: str) -> bytes | None:
        return self._first.overflow(reference)

    def read(self, used: list[str]) -> Iterator[Rows]:
        stored = [name for name in used if name not in self.partition_columns]
        for path, file in self._files.items():
            first = 0
            try:
                if file is not self._first:
                    self._require_same_columns(path, file.schema(), stored)
                for batch in file.read(stored):
                    yield Rows(self._job, str(path), first, self._with_keys(batch, path, used))
                    first += len(batch)
            except (OSError, pa.ArrowInvalid) as error:
                cause = f"cannot be read from row {first}: {' '.join(str(error).split())}"
                raise make_error(FormatError, cause, file=path) from error

    def _with_keys(self, batch: Arrow, path: Path, used: list[str]) -> Arrow:
        names = [name for name in used if name in self.partition_columns]
        columns = [*batch.columns, *(pa.repeat(self._keys[n][path], len(batch)) for n in names)]
        return pa.record_batch(columns, [*batch.schema.names, *names])

    def _require_same_columns(self, path: Path, own: Arrow, used: list[str]) -> None:
        for name in used:
            first = self.schema.field(name)
            if name not in own.names or meaning(own.field(name).type) != meaning(first.type):
                cause = f"the column {name!r} is not as in the first file, where it is {first.type}"
                raise make_error(FormatError, cause, file=path)
            if _own_metadata(own.field(name)) != _own_metadata(first):
                raise make_error(FormatError, f"the metadata of {name!r} {_DIFFERS}", file=path)
        if _own_metadata(own) != _own_metadata(self.schema):
            raise make_error(FormatError, f"the metadata {_DIFFERS}", file=path)


def _own_metadata(owner: Arrow) -> dict[bytes, bytes]:
    """What an export has put on a column or a schema."""
    entries = (owner.metadata or {}).items()
    return {key: value for key, value in entries if key.startswith(DESCRIPTION.encode())}


def _keys_in(part: Path) -> Iterator[tuple[str, str | None]]:
    """The values that Hive's folders, such as "label=3", give to all rows in them."""
    for name, has_value, value in (folder.partition("=") for folder in part.parts[:-1]):
        if has_value:
            yield unquote(name), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def _find_files(job: Job, file_type: FileType) -> list[Path]:
    # With a schema, discovery opens no file.
    found = sorted(
        map(Path, ds.dataset(job.path, format="parquet", schema=pa.schema([])).files),
        key=_natural_order,
    )
    _refuse_table_with_log(job, found)
    named = (path for path in job.path.rglob("[!._]*") if path.suffix in file_type.SUFFIXES)
    if broken := [path for path in named if not path.exists()]:
        raise make_error(FormatError, "the link leads to no file", file=broken[0])
    parts: dict[Path, Path] = {}
    others = []
    for path in found:
        if not _is_part(path, file_type) or parts.setdefault(path.resolve(), path) != path:
            others.append(str(path.relative_to(job.path)))
    job.note_left_out(f"the files, not {file_type.TITLE} or copies of other parts,", others)
    if unnamed := [path.name for path in parts.values() if path.suffix not in file_type.SUFFIXES]:
        job.sink.note_assumed(f"these files are parts too: {name_list(unnamed)}")
    if not parts:
        raise job.fault(f"holds no {file_type.TITLE} file")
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


def _is_part(path: Path, file_type: FileType) -> bool:
    """A name such as part.parquet.bak is that of a copy, and part.parquet.gzip is not."""
    if path.suffix in file_type.SUFFIXES:
        return True
    if re.search(r"(~|\.(bak|backup|old|orig|tmp|temp|part|inprogress))$", path.name):
        return False
    with path.open("rb") as file:
        return file.read(8).startswith(file_type.MAGIC)


def _natural_order(path: Path) -> list[list[str | int]]:
    return [
        [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))]
        for part in path.parts
    ]
