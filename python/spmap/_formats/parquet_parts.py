"""Finds the files of a Parquet or Arrow input, and reads their rows in bounded batches."""

import contextlib
import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from .._arrow.table import DESCRIPTION
from .._arrow.types import Arrow, meaning
from .._errors import FormatError, make_error
from .._remote import is_url
from .job import Job, name_list
from .parquet_columns import Rows
from .parquet_files import IpcFile, ParquetFile

FileType = type[ParquetFile | IpcFile]

#: The key under which pandas stores the attrs of a frame.
FRAME_ATTRS = b"PANDAS_ATTRS"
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
        #: The columns that the first part lacks, or for which it has no type.
        self.later_columns: list[str] = []
        if job.path.is_dir():
            self._find_partitions()
        for path in paths[1:]:
            try:
                self._merge_schema(self._files[path].schema())
            except (OSError, pa.ArrowException) as error:
                raise _unreadable(path, 0, error) from error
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

    def _merge_schema(self, own: Arrow) -> None:
        """Later parts may have more columns, and pandas picks a type for each part by its nulls."""
        if own.equals(self.schema, check_metadata=True):
            return
        for column in own:
            places = self.schema.get_all_field_indices(column.name)
            if not places:
                self.schema = self.schema.append(column)
                self.later_columns.append(column.name)
            elif len(places) == 1 and self._job.options.keep and column.name not in self._keys:
                self._widen(places[0], column)
        known, more = self.schema.metadata or {}, own.metadata or {}
        if self._job.options.keep and more.get(FRAME_ATTRS) not in (None, known.get(FRAME_ATTRS)):
            self._job.sink.note_left_out(
                "the attrs of later parts, which differ from those of the first"
            )
        guiding = (DESCRIPTION.encode(), b"pandas", FRAME_ATTRS)
        more = {key: value for key, value in more.items() if not key.startswith(guiding)}
        self.schema = self.schema.with_metadata(more | known)

    def _widen(self, place: int, column: Arrow) -> None:
        known = self.schema.field(place)
        if meaning(known.type) == meaning(column.type) or (kind := _common(known, column)) is None:
            return
        self.schema = self.schema.set(place, known.with_type(kind))
        if pa.types.is_null(known.type):
            self.later_columns.append(known.name)
        elif not pa.types.is_null(column.type):
            self._job.sink.note_assumed(f"{known.name!r}, whose type differs by part, is {kind}")

    @property
    def partition_columns(self) -> list[str]:
        return list(self._keys)

    def overflow(self, reference: str) -> bytes | None:
        return self._first.overflow(reference)

    def read(self, used: list[str], optional: Collection[str] = ()) -> Iterator[Rows]:
        """A column among `optional` is null in a part that lacks it."""
        stored = [name for name in used if name not in self._keys]
        for path, file in self._files.items():
            first = 0
            try:
                own = file.schema()
                fills = {name: self._keys[name][path] for name in used if name in self._keys}
                for name in sorted({*optional} - {*own.names, *self._keys}):
                    fills[name] = pa.scalar(None, pa.null())
                    self._job.sink.note_assumed(f"{name!r} is null in the parts that lack it")
                present = [name for name in stored if name not in fills]
                casts = self._casts(path, own, present) + [n for n in fills if n in stored]
                for batch in file.read(present):
                    yield Rows(self._job, str(path), first, self._completed(batch, fills, casts))
                    first += len(batch)
            except (OSError, pa.ArrowException) as error:
                raise _unreadable(path, first, error) from error

    def _completed(self, batch: Arrow, fills: dict[str, Arrow], casts: list[str]) -> Arrow:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns |= {name: pa.repeat(value, len(batch)) for name, value in fills.items()}
        for name in casts:
            column, kind = columns[name], self.schema.field(name).type
            is_null = pa.types.is_null(column.type)
            columns[name] = pa.nulls(len(column), kind) if is_null else column.cast(kind)
        return pa.record_batch(columns) if fills or casts else batch

    def _casts(self, path: Path, own: Arrow, used: list[str]) -> list[str]:
        """The columns of a part that have a narrower type. Any other difference is an error."""
        casts = []
        for name in used:
            known, place = self.schema.field(name), own.get_field_index(name)
            if place < 0:
                raise make_error(
                    FormatError, f"the column {name!r} is missing or repeated", file=path
                )
            column = own.field(place)
            if meaning(column.type) != meaning(known.type):
                kind = _common(known, column) if self._job.options.keep else None
                if kind is None or meaning(kind) != meaning(known.type):
                    cause = f"is not as in the first file, where it is {known.type}"
                    raise make_error(FormatError, f"the column {name!r} {cause}", file=path)
                casts.append(name)
            if _own_metadata(column) != _own_metadata(known):
                raise make_error(FormatError, f"the metadata of {name!r} {_DIFFERS}", file=path)
        if _own_metadata(own) != _own_metadata(self.schema):
            raise make_error(FormatError, f"the metadata {_DIFFERS}", file=path)
        return casts


def _unreadable(path: Path, row: int, error: Exception) -> FormatError:
    cause = f"cannot be read from row {row}: {' '.join(str(error).split())}"
    return make_error(FormatError, cause, file=path)


def _common(*columns: Arrow) -> Arrow:
    """The type that holds the values of all, or None."""
    with contextlib.suppress(pa.ArrowException):
        schemas = [pa.schema([column]) for column in columns]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return None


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
    above = list(_urls_above(job.sink.name))
    for name, log in _TABLE_LOGS.items():
        if any(any(folder.glob(log)) for folder in folders) or any(
            _url_has(job, url, log) for url in above
        ):
            raise job.fault(
                f"has files of a {name} table, which hold deleted rows too; write the table's "
                "rows to plain Parquet with its own library, and convert that"
            )


def _urls_above(name: str) -> Iterator[str]:
    """The folders of a table that may hold the one at a URL, and that its copy therefore lacks."""
    url = name.rstrip("/")
    while is_url(url) and url.count("/") > 2 and re.search(r"(=|%3[dD])[^/]*$|/data$", url):
        yield (url := posixpath.dirname(url))


def _url_has(job: Job, url: str, pattern: str) -> bool:
    first, _, rest = pattern.partition("/")
    found = fnmatch.filter(job.sink.list_remote(url), first)
    return any(not rest or _url_has(job, f"{url}/{name}", rest) for name in found)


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
