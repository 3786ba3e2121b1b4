"""Names what a table holds beyond the values that are read from it."""

import pyarrow as pa

from .._arrow.table import DESCRIPTION
from .._arrow.types import Arrow, is_list, plain_type
from .job import Job, name_list
from .parquet_columns import ColumnPath
from .parquet_files import SPARK_KEYS
from .parquet_parts import FRAME_ATTRS, Parts
from .parquet_schema import Columns

# Keys of the metadata that are read, or only describe the columns or their writer.
_DESCRIBING_KEYS = (
    *(DESCRIPTION, "pandas", FRAME_ATTRS.decode(), SPARK_KEYS),
    *("ARROW:", "PARQUET:", "_PL_", "duckdb.", "writer."),
)
_READ_EXTENSIONS = ("arrow.bool8", "arrow.fixed_shape_tensor")


def note_losses(
    job: Job, parts: Parts, columns: Columns, read: set[ColumnPath], keeps_all: bool
) -> None:
    """`read` has the columns, and the parts of structs, that are read or have been named."""
    used = {path[0] for path in read}
    unused = [name for name in parts.schema.names if name not in used]
    unused += [
        ".".join(path)
        for path in columns.types
        if path[0] in used and len(path) > 1 and not {path, path[:1]} & read
    ]
    advice = "" if set(unused) <= set(columns.dropped) else " (see --keep)"
    for what, are_partitions in (("the partition columns", True), ("the columns", False)):
        if names := [n for n in unused if (n in parts.partition_columns) == are_partitions]:
            job.sink.note_left_out(f"{what} {name_list(names)}{advice}")
    if keeps_all or job.options.keep:
        _note_columns(job, [column for column in parts.schema if column.name in used], columns)
    if keeps_all:
        _note_table(job, parts.schema, columns)


def _note_columns(job: Job, used: list[Arrow], columns: Columns) -> None:
    job.note_left_out("the metadata of", [c.name for c in used if _other_keys(c.metadata)])
    # pyarrow restores only categories of text from Parquet.
    decoded = [
        column.name
        for column in used
        if columns.in_pandas.get(column.name, {}).get("pandas_type") == "categorical"
        and not pa.types.is_dictionary(column.type)
    ]
    job.note_left_out("the list of categories, not the values, of", decoded)
    for column in used:
        if (name := _extension_name(column)) and name not in _READ_EXTENSIONS:
            job.sink.note_assumed(f"{column.name!r} is the {plain_type(column.type)} of its {name}")


def _note_table(job: Job, schema: Arrow, columns: Columns) -> None:
    job.note_left_out("the metadata", _other_keys(schema.metadata))
    if b'"metadata":{"' in (schema.metadata or {}).get(
        f"{SPARK_KEYS}sql.parquet.row.metadata".encode(), b""
    ):
        job.sink.note_left_out("Spark's metadata of the columns, such as comments and names")
    for index in columns.index:
        is_range = isinstance(index, dict)
        if is_range and [index.get(key) for key in ("start", "step", "name")] != [0, 1, None]:
            job.sink.note_left_out("the index of the frame, which is a range of numbers")


def _other_keys(metadata: dict[bytes, bytes] | None) -> list[str]:
    keys = (key.decode(errors="replace") for key in metadata or {})
    return [key for key in keys if not key.startswith(_DESCRIBING_KEYS)]


def _extension_name(column: Arrow) -> str:
    if isinstance(column.type, pa.BaseExtensionType):
        return str(column.type.extension_name)
    # That of a type which no library in this process has registered.
    name = (column.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name or (_extension_name(column.type.value_field) if is_list(column.type) else "")
