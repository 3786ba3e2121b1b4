"""`spmap.convert`."""

import operator
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import DTypeLike

from .. import _core
from .._dataset import Dataset
from .._errors import make_error, warn_of_left_out
from .._field import Field
from .._loader import as_integer
from .._remote import Places, is_url
from .._schema import ANY_SIZE, dtype_name
from .._types import Duplicates, Io, StrPath
from .._write_options import size_in_bytes

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ConvertSummary:
    """What `convert` did.

    Attributes:
        format: The format of the inputs; if they differ, a list such as "h5ad, 10x".
        samples: The number of samples that this call wrote.
        size_bytes: The bytes that it wrote.
        assumed: What was detected rather than declared, one phrase each.
        left_out: What the input holds and the target does not, one phrase each.
        lost: The ranges of the input's samples that `skip_damaged` passed over.
        lines: For text, how many lines were "data", "header", "comment" and "blank".
    """

    __module__ = "spmap"

    format: str
    samples: int
    size_bytes: int
    assumed: list[str]
    left_out: list[str]
    lost: list[range]
    lines: dict[str, int] = field(default_factory=dict)


def convert(
    source: StrPath | Dataset | Field | Iterable[StrPath | Dataset | Field],
    target: StrPath,
    *,
    format: str | None = None,
    shape: int | str | Sequence[int | None] | None = None,
    dtype: DTypeLike | None = None,
    index_dtype: DTypeLike | None = None,
    like: StrPath | None = None,
    index_base: int | None = None,
    transpose: bool = False,
    duplicates: Duplicates = "sum",
    header: bool | None = None,
    delimiter: str | None = None,
    skip_lines: int | None = None,
    feature_type: str | None = None,
    label: str | int | None = None,
    matrix: str | None = None,
    indices: str | None = None,
    values: str | None = None,
    pack: bool = False,
    shard_size: int | str | None = None,
    append: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    skip_damaged: bool = False,
    io: Io = "mmap",
    force: bool = False,
    sync: bool = True,
    charset: str | None = None,
    id_column: str | int | None = None,
    drop_columns: str | int | Iterable[str | int] = (),
    empty: Literal["zero", "nan"] | None = None,
    ids: bool = False,
    samples: int | None = None,
    label_weights: bool = False,
    decimal: Literal[".", ","] | None = None,
    comments: bool = True,
    align: Literal["union", "intersection"] | None = None,
    align_on: str | None = None,
    source_field: str | None = None,
    keep: str | int | Iterable[str | int] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> ConvertSummary:
    """Imports, exports, packs, merges or reshards, as `spmap convert` does, in bounded memory.

    The target appears whole or not at all. What it leaves out, and any guess that the input
    speaks against, is named in a warning and in the summary. An option that does not apply to
    the input or the target is refused. Each path may be an fsspec URL.

    Args:
        source: A file or folder, "-" for standard input, an open Dataset or Field (any view), or
            several of them.
        target: Its extension picks the format: .spmap, .mtx, .libsvm, .tns, .npz, .h5ad,
            .parquet or .arrow.
        format: mtx, libsvm, tns, table, triplets, npz, npy, tfrecord, 10x, h5ad, zarr, parquet or
            arrow. Default: found from the content.
        shape: The shape of one sample; for LIBSVM, the width.
        dtype: The type of the values. Default: the source's; for text float64, or int64 if it is
            declared integer.
        index_dtype: int32 or int64, for pointers and indices.
        like: A file converted earlier, which gives shape, dtype and index base: for a test split.
        index_base: The number of the first index in text, 0 or 1. Default: the format's rule; else
            0 if an index 0 occurs, else 1.
        transpose: Swap a matrix's axes.
        duplicates: Entries with the same coordinates are summed, or refused with "error".
        header: Whether the first line of a table names its columns. Default: detected.
        delimiter: What separates the cells of a line. Default: detected.
        skip_lines: The lines to pass over at the start of text. Default: detected.
        feature_type: The one kind of 10x feature to keep.
        label: A table column (name, or number from 0), TFRecord feature, Parquet column, npz
            member or h5ad obs column, stored as field "y".
        matrix: The matrix to take, where the input has several: an h5ad layer or "raw", a 10x
            genome, an npz key prefix or an spmap field.
        indices, values: The TFRecord features or Parquet columns that hold the tensor.
        pack: Use the packed encoding.
        shard_size: Bytes, or a size such as "200MB": write a dataset directory.
        append: Add to a dataset directory.
        threads: The number of threads. Default: the cores allowed to the process.
        memory: The bound on memory, in bytes or as a size such as "1GB". Default: 256 MiB.
        skip_damaged: Copy the intact samples of a damaged spmap file.
        io: How spmap input is read, as for `open`. No other input is ever mapped.
        force: Replace an existing target.
        sync: Wait until the target is on the disk.
        charset: Of text input, as iconv names it, such as "CP1251". Default: UTF-8, UTF-16 or
            UTF-32, with other bytes in names read as Windows-1252.
        id_column: The table column that names the samples: a name, a number from 0, or "none".
        drop_columns: Table columns to leave out. One string may list several, with commas.
        empty: What an empty cell means: "zero" or "nan". Default: it is an error.
        ids: Triplets hold ids, not positions. They are numbered by first appearance, and kept as
            the names of the samples and columns.
        samples: The number of samples, where the format declares none.
        label_weights: LIBSVM rows start with label:weight. The weights become the field "weight".
        decimal: The decimal mark of text. Default: found from the first lines.
        comments: False if lines that start with #, % or // are no comments.
        align: Match the inputs' columns by name, as `concatenate` does. Their formats may then
            differ. The columns of `like`, or of the dataset that is appended to, all stay.
        align_on: What `align` matches the columns by, in place of their names: an h5ad var column,
            "gene_ids" of 10x, or an entry of `Field.column_data`.
        source_field: Add a field of categories that tells each sample's input, by its file name.
        keep: More of an AnnData, 10x, Parquet, Arrow or table input, as fields and column data:
            "all", or names of its columns and elements. One string may list several, with commas.
        storage_options: For the file system of each URL, as fsspec takes them. Those under the
            name of a protocol, as in {"s3": {...}}, are for that protocol alone.
    """
    # A conversion reads its input once, so a cache would only fill the disk.
    places = Places(storage_options, cache_size=0)
    options = _core.ConvertOptions()
    options.set_named(
        _dtype_name(dtype), _dtype_name(index_dtype), duplicates, io, empty, _text("align", align)
    )
    given = {
        "format": _text("format", format),
        "shape": None if shape is None else _sample_shape(shape),
        "like": None if like is None else places.name(like),
        "index_base": _count("index_base", index_base, 0),
        "transpose": bool(transpose),
        "header": None if header is None else bool(header),
        "delimiter": None if delimiter is None else _delimiter(delimiter),
        "skip_lines": _count("skip_lines", skip_lines, 0),
        "feature_type": _text("feature_type", feature_type),
        "label": None if label is None else _label(label),
        "matrix": _text("matrix", matrix),
        "indices": _text("indices", indices),
        "values": _text("values", values),
        "pack": bool(pack),
        "shard_size_bytes": None if shard_size is None else size_in_bytes("shard_size", shard_size),
        "append": bool(append),
        "threads": _count("threads", threads, 0),
        "memory_bytes": None if memory is None else size_in_bytes("memory", memory),
        "skip_damaged": bool(skip_damaged),
        "force": bool(force),
        "sync": bool(sync),
        "charset": _text("charset", charset),
        "id_column": None if id_column is None else _column(id_column),
        "drop_columns": _columns(drop_columns),
        "keep": _columns(keep),
        "ids": bool(ids),
        "samples": _count("samples", samples, 0),
        "label_weights": bool(label_weights),
        "decimal": _text("decimal", decimal),
        "comments": bool(comments),
        "align_on": _text("align_on", align_on),
        "source_field": _text("source_field", source_field),
    }
    for name, value in given.items():
        if value is not None:
            setattr(options, name, value)

    if isinstance(source, Mapping) and any(
        isinstance(each, str | os.PathLike | Dataset) for each in source.values()
    ):
        raise make_error(
            TypeError, "give a list of inputs; to name the parts, convert the result of concatenate"
        )
    is_one = isinstance(source, str | bytes | os.PathLike | Dataset | Field) or is_url(source)
    sources: Any = [source] if is_one else source
    inputs = [_native_source(each, places) for each in sources]
    target = places.name(target)
    try:
        with places:
            summary = _core.convert(inputs, target, options)
    except Exception as error:
        if hint := _flags_as_arguments(str(error)):
            error.add_note(hint)
        raise
    found, written, size_bytes, assumed, left_out, damage, lines = summary
    lost = [range(first, last) for first, last in damage if first < last]
    missing = left_out + [f"the damaged samples {run.start}:{run.stop}" for run in lost]
    warn_of_left_out(os.fsdecode(target), missing)
    if doubts := "; ".join(phrase for phrase in assumed if ", though " in phrase):
        message = f"{os.fsdecode(target)} assumes that {doubts}. {_flags_as_arguments(doubts)}"
        warnings.warn(message.rstrip(), stacklevel=2)
    return ConvertSummary(found, written, size_bytes, assumed, left_out, lost, lines)


def _flags_as_arguments(message: str) -> str:
    """The converters' advice names the command's flags. Empty if `message` has none."""
    defaults = convert.__kwdefaults__ or {}
    pairs = []
    for flag in dict.fromkeys(re.findall(r"--[a-z][a-z-]*", message)):
        name = "format" if flag == "--from" else flag[2:].removeprefix("no-").replace("-", "_")
        if name in defaults:
            is_switch = isinstance(defaults[name], bool) or name == "header"
            value = not flag.startswith("--no-") if is_switch else "..."
            pairs.append(f"{flag} is {name}={value}")
    return f"In Python, {', '.join(pairs)}" if pairs else ""


def _native_source(source: StrPath | Dataset | Field, places: Places) -> str | _core.Dataset:
    if isinstance(source, Field):
        return source._data.select([source.name])
    return source._native if isinstance(source, Dataset) else places.name(source)


def _dtype_name(dtype: DTypeLike | None) -> str | None:
    return None if dtype is None else dtype_name(dtype)


def _count(name: str, number: int | None, least: int) -> int | None:
    return None if number is None else as_integer(name, number, least)


def _text(name: str, text: str | None) -> str | None:
    if not isinstance(text, str | None):
        raise make_error(TypeError, f"{name} must be a string, not {type(text).__name__}")
    return text


def _column(column: str | int) -> str:
    if isinstance(column, bool):  # It would pass for the column 0 or 1.
        raise make_error(
            TypeError, f"give a column's name or number, not {column}; to keep all, give keep='all'"
        )
    return column if isinstance(column, str) else str(operator.index(column))


def _label(column: str | int) -> str:
    if isinstance(column, bool):  # Release 1 takes it as a number, so it cannot be refused.
        message = f"label={column} means the column {column:d}; for no label, leave it out"
        warnings.warn(message, stacklevel=3)
        column = int(column)
    return _column(column)


def _columns(columns: str | int | Iterable[str | int]) -> list[str]:
    if isinstance(columns, str):
        return columns.split(",")
    return [_column(each) for each in (columns if isinstance(columns, Iterable) else [columns])]


def _delimiter(text: str) -> str:
    character = _NAMED_DELIMITERS.get(text, text)
    if not (isinstance(character, str) and len(character) == 1 and character.isascii()):
        raise make_error(
            ValueError, f"delimiter must be one ASCII character, 'tab' or 'space', not {text!r}"
        )
    return character


def _sample_shape(shape: int | str | Sequence[int | None]) -> list[int]:
    try:
        if isinstance(shape, str):
            return [int(size) for size in shape.split(",")]
        sizes = shape if isinstance(shape, Iterable) else [shape]
        return [ANY_SIZE if size is None else operator.index(size) for size in sizes]
    except (TypeError, ValueError):
        raise make_error(
            ValueError, f"shape must be sizes such as (3, 31, 31), not {shape!r}"
        ) from None
