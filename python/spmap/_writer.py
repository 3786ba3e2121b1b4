"""Writing files and datasets."""

import contextlib
import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._dataset import Dataset, native_path
from ._errors import make_error, with_parts
from ._field import Field
from ._inputs import is_list_of_numbers, is_tensor
from ._loader import as_integer
from ._named_inputs import BroughtNames, as_fields, chunks_of, has_stored_fields, names_in
from ._schema import FieldSchema, dtype_name, least_widths, native_schema
from ._types import Duplicates, Encoding, StrPath

_Shapes = Sequence[int] | Mapping[str, Sequence[int]] | None


def _jsonable(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise make_error(TypeError, f"expected a value that JSON can hold, not {type(value).__name__}")


def to_json(value: object, *, sort_keys: bool = False) -> str:
    try:
        return json.dumps(
            value, default=_jsonable, allow_nan=False, ensure_ascii=False, sort_keys=sort_keys
        )
    except (TypeError, ValueError) as error:
        raise with_parts(error) from None


def _attributes(attrs: Mapping[str, Any] | None) -> str:
    if not isinstance(attrs, Mapping | None):
        raise make_error(TypeError, f"attrs must be a dict, not {type(attrs).__name__}")
    return to_json(dict(attrs)) if attrs else ""


def size_in_bytes(name: str, size: int | str) -> int:
    if isinstance(size, str):
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
        if not match:
            raise make_error(
                ValueError, f"{name} must be bytes or a size such as '200MB', not {size!r}"
            )
        power = " kmgt".index(match[2] or " ")
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    return as_integer(name, size, 1)


def write_options(
    *,
    encoding: Encoding = "plain",
    schema: Mapping[str, FieldSchema] | None = None,
    shard_size: int | str | None = None,
    append: bool = False,
    duplicates: Duplicates = "sum",
    index_dtype: DTypeLike | None = None,
    attrs: Mapping[str, Any] | None = None,
    sync: bool = True,
    job_part: int | None = None,
    no_attributes: str = "",
) -> _core.WriteOptions:
    return _core.WriteOptions(
        schema=native_schema(schema),
        encoding=str(encoding),
        duplicates=str(duplicates),
        index_dtype=None if index_dtype is None else dtype_name(index_dtype),
        attributes=_attributes(attrs) or no_attributes,
        sync=bool(sync),
        shard_size_bytes=0 if shard_size is None else size_in_bytes("shard_size", shard_size),
        append=bool(append),
        job_part=job_part,
        least_widths=least_widths(schema),
    )


def make_parents(path: str, sync: bool) -> None:
    """Makes the missing folders above `path`, durably if `sync`."""
    _core.refuse_url(path)
    for folder in reversed(list(takewhile(lambda each: not each.exists(), Path(path).parents))):
        try:
            folder.mkdir(exist_ok=True)
            if sync:
                _sync_folder(folder.parent)
        except OSError as error:
            raise with_parts(error, file=folder) from None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Writer(_core.Writer):
    """Streams samples into a file or a dataset directory, in bounded memory.

    Nothing is published until the `with` block ends or `close` is called. After an exception in
    the block, or if the writer is dropped or killed, the old content is whole.

    Args:
        path: A file to replace; with `shard_size` or `append` a directory, made if missing.
        encoding: Of the sparse fields. "packed" is smaller; "plain" can be loaded without a copy.
        schema: A FieldSchema for each field, to which samples are cast and reshaped. Without it
            they are cast to the types of the dataset that is appended to, or of the first sample.
        shard_size: Bytes, or a size such as "200MB", after which a new shard begins.
        append: Keep the samples that the dataset has. Several processes may append at once.
        duplicates, index_dtype, attrs, sync: As for `save`.
    """

    __module__ = "spmap"

    def __init__(
        self,
        path: StrPath,
        encoding: Encoding = "plain",
        schema: Mapping[str, FieldSchema] | None = None,
        shard_size: int | str | None = None,
        append: bool = False,
        *,
        duplicates: Duplicates = "sum",
        index_dtype: DTypeLike | None = None,
        attrs: Mapping[str, Any] | None = None,
        sync: bool = True,
    ) -> None:
        options = write_options(
            encoding=encoding,
            schema=schema,
            shard_size=shard_size,
            append=append,
            duplicates=duplicates,
            index_dtype=index_dtype,
            attrs=attrs,
            sync=sync,
        )
        if append or shard_size is not None:
            make_parents(native_path(path), sync)
        super().__init__(native_path(path), options)
        self._path = os.fsdecode(path)
        _warn_of_other_format(self._path)
        self._appended_to = os.path.abspath(self._path) if append else None
        self._brought = BroughtNames()

    def extend(self, samples: Any) -> None:
        """Adds many samples: a tensor or a dict of tensors, whose first axis counts them.

        The column and category names of a Field or a pandas frame come with it.
        """
        before = self._samples
        super().extend(samples)
        self._brought.add(names_in(samples), self._samples - before)

    def _store_brought_names(self) -> None:
        brought, self._brought = self._brought, BroughtNames()
        for (field, kind), names in brought.settle(self._samples, self._appended_to).items():
            set_names = self._set_column_names if kind == "column" else self._set_category_names
            # A schema may give the samples a shape that the names do not suit.
            with contextlib.suppress(ValueError, TypeError):
                if names:
                    set_names(field, names)
                    continue
            warnings.warn(
                f"{self._path}: the {kind} names of field {field!r} differ between its samples or "
                "do not suit them, so the values are stored as they are, without these names",
                stacklevel=3,
            )

    def set_column_names(self, field: str, names: Iterable[str]) -> None:
        """Gives a name to each index of the first axis of the field's samples."""
        self._set_column_names(field, _strings(names))
        self._brought.given.add((field, "column"))

    def set_category_names(self, field: str, names: Iterable[str]) -> None:
        """Says that value i of the field stands for names[i]."""
        self._set_category_names(field, _strings(names))
        self._brought.given.add((field, "category"))

    def set_attrs(self, attrs: Mapping[str, Any]) -> None:
        """Replaces `attrs`, for what is known only once the samples are written."""
        self._set_attributes(_attributes(attrs))

    def close(self) -> None:
        """Publishes the samples. Closing again does nothing."""
        self._store_brought_names()
        self._finish()

    def abort(self) -> None:
        """Discards the samples, unless they are already published."""
        self._brought = BroughtNames()
        self._abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if exception_type is None:
            self.close()
        else:
            self.abort()

    def __repr__(self) -> str:
        return f"<spmap.Writer of {self._path!r}: {self._samples:,} samples>"


def _warn_of_other_format(path: str) -> None:
    if _core.names_other_format(path):
        warnings.warn(
            f"{path} gets spmap's own format, whatever its name says; spmap.convert writes others",
            stacklevel=3,
        )


def _strings(names: Iterable[str]) -> list[str]:
    strings = list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in strings):
        raise make_error(TypeError, "names must be a list of strings")
    return strings


def save(
    path: StrPath,
    data: Any,
    *,
    shape: _Shapes = None,
    encoding: Encoding = "plain",
    duplicates: Duplicates = "sum",
    index_dtype: DTypeLike | None = None,
    attrs: Mapping[str, Any] | None = None,
    sync: bool = True,
) -> None:
    """Writes `data` to a file, replacing it atomically.

    Args:
        path: No extension is added.
        data: One tensor (stored as field "x"), a dict of them, an iterable of samples, or a
            Dataset. SciPy, TensorFlow, PyTorch and pydata sparse tensors are stored sparse, and
            arrays dense unless wrapped in `sparse` or `ragged`. A sample is a tensor, a dict, or
            a tuple (x, y) or (x, y, weight). Fields and pandas frames keep their names.
        shape: Reshapes a lone tensor or the "x" of a dict, and may regroup its rows; one size may
            be -1. A dict of shapes reshapes the fields that it names.
        encoding: Of the sparse fields. "packed" is smaller; "plain" can be loaded without a copy.
        duplicates: Entries with the same coordinates are summed, or refused with "error".
        index_dtype: int32 or int64, for pointers and indices. Default: int32 where it is enough.
        attrs: A dict that JSON can hold; see `Dataset.attrs`.
        sync: Wait until the file is on the disk.
    """
    options: dict[str, Any] = {
        "encoding": encoding,
        "duplicates": duplicates,
        "index_dtype": index_dtype,
        "attrs": attrs,
        "sync": sync,
    }
    if isinstance(data, Dataset | Field) and shape is None:
        _warn_of_other_format(native_path(path))
        native = data._data.select([data.name]) if isinstance(data, Field) else data._native
        return _copy(path, native, options)
    tensors = _whole_tensors(data, shape, native_path(path))
    if tensors is not None and not _needs_writer(tensors):
        _warn_of_other_format(native_path(path))
        return _core.save(native_path(path), tensors, write_options(**options))
    with Writer(path, **options) as writer:
        if tensors is None:
            for sample in data:
                writer.append(sample)
            return None
        for chunk in chunks_of(tensors, path) if has_stored_fields(tensors) else [tensors]:
            _core.Writer.extend(writer, chunk)
        writer._brought.add(names_in(tensors), writer._samples)
    return None


def _needs_writer(tensors: Any) -> bool:
    return has_stored_fields(tensors) or bool(names_in(tensors))


def serialize(data: Any, *, shape: _Shapes = None, **save_options: Any) -> bytes:
    """The bytes that `save` would write with `shape` and these options; see `restore`."""
    if unknown := save_options.keys() - {"encoding", "duplicates", "index_dtype", "attrs", "sync"}:
        raise make_error(
            TypeError, f"serialize() got an unexpected keyword argument {unknown.pop()!r}"
        )
    tensors = _whole_tensors(data, shape)
    if tensors is not None and not _needs_writer(tensors):
        return _core.serialize(tensors, write_options(**save_options))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "serialized.spmap")
        save(path, data if tensors is None else tensors, **{**save_options, "sync": False})
        return path.read_bytes()


def _whole_tensors(data: Any, shape: _Shapes, file: StrPath | None = None) -> Any:
    """A tensor or a dict of them, or None if `data` has to be streamed."""
    # If numbers were streamed, the first would fix the type of all.
    are_numbers = is_list_of_numbers(data) and not _is_tuple_of_fields(data[0])
    if are_numbers:
        data = list(data)
    is_lone = are_numbers or is_tensor(data) or (isinstance(data, Field) and shape is not None)
    if (is_lone or isinstance(data, Mapping)) and shape is not None:
        fields = _reshaped(dict(as_fields(data)), shape, file)
        return fields["x"] if is_lone else fields
    if is_lone or isinstance(data, Mapping):
        return data if is_lone else dict(data)
    if shape is not None:
        raise make_error(ValueError, f"shape needs whole tensors, not a {type(data).__name__}")
    if isinstance(data, str | bytes | os.PathLike) or not isinstance(data, Iterable):
        raise make_error(
            TypeError,
            "data must be a tensor, a dict of tensors or an iterable of samples, "
            f"not {type(data).__name__}",
        )
    return None


def _is_tuple_of_fields(sample: Any) -> bool:
    """([1, 2, 3], 0) cannot be a row of an array."""
    sizes = (
        {len(item) if isinstance(item, list | tuple) else None for item in sample}
        if isinstance(sample, tuple)
        else set()
    )
    return None in sizes and len(sizes) > 1


def _reshaped(fields: dict[str, Any], shape: _Shapes, file: StrPath | None) -> dict[str, Any]:
    lone_name = next(iter(fields)) if len(fields) == 1 else "x"
    shapes: Mapping[str, Any] = shape if isinstance(shape, Mapping) else {lone_name: shape}
    for name, sizes in shapes.items():
        if name not in fields:
            raise make_error(
                ValueError,
                f"there is no field {name!r} to reshape; "
                f"give shape={{name: shape}} for one of {list(fields)}",
                file=file,
            )
        try:
            fields[name] = _core.Input.reshaped(fields[name], np.atleast_1d(sizes).tolist())
        except ValueError as error:
            raise _core.placed(error, file, name) from None
    return fields


def _copy(path: StrPath, data: _core.Dataset, options: dict[str, Any]) -> None:
    """Saves a dataset with its names and, unless others are given, its attributes."""
    attrs = json.loads(data.attributes or "{}") if options["attrs"] is None else options["attrs"]
    # An empty text would make the library keep the dataset's attributes.
    native_options = write_options(**{**options, "attrs": attrs}, no_attributes="{}")
    _core.save_dataset(native_path(path), data, native_options)


def write_job_part(
    directory: str,
    options: dict[str, Any],
    part: int,
    samples: Iterable[Any] = (),
    tensors: dict[str, Any] | None = None,
) -> list[str]:
    """Writes shards for a DatasetJob that is open on `directory`, and returns their names."""
    writer = _core.Writer(directory, write_options(**options, job_part=part))
    try:
        for sample in samples:
            writer.append(sample)
        if tensors is not None:
            writer.extend(tensors)
        # An empty partition of a bag has nothing to tell its fields by.
        return writer._finish() if writer._samples or tensors or options["schema"] else []
    finally:
        writer._abandon()


def clean(directory: StrPath) -> list[str]:
    """Removes the files that a dataset directory no longer uses, and returns their names.

    While a writer or a Dask job is at work there, it removes nothing and raises OSError (EBUSY).
    """
    return _core.clean(native_path(directory))
