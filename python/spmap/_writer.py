"""Writing files and datasets."""

import json
import os
import re
import tempfile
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
from ._schema import FieldSchema, dtype_name, native_schema
from ._types import Duplicates, Encoding, StrPath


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
    )


def make_parents(path: str, sync: bool) -> None:
    """Makes the missing folders above `path`, durably if `sync`."""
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

    def set_column_names(self, field: str, names: Iterable[str]) -> None:
        """Gives a name to each index of the first axis of the field's samples."""
        self._set_column_names(field, _strings(names))

    def set_category_names(self, field: str, names: Iterable[str]) -> None:
        """Says that value i of the field stands for names[i]."""
        self._set_category_names(field, _strings(names))

    def set_attrs(self, attrs: Mapping[str, Any]) -> None:
        """Replaces `attrs`, for what is known only once the samples are written."""
        self._set_attributes(_attributes(attrs))

    def close(self) -> None:
        """Publishes the samples. Closing again does nothing."""
        self._finish()

    def abort(self) -> None:
        """Discards the samples, unless they are already published."""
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


def _strings(names: Iterable[str]) -> list[str]:
    strings = list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in strings):
        raise make_error(TypeError, "names must be a list of strings")
    return strings


def save(
    path: StrPath,
    data: Any,
    *,
    shape: Sequence[int] | None = None,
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
            arrays dense unless wrapped in `sparse` or `ragged`.
        shape: Reshapes a lone tensor, and may regroup its rows; one size may be -1.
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
    tensors = _whole_tensors(data, shape, native_path(path))
    if tensors is not None:
        _core.save(native_path(path), tensors, write_options(**options))
    elif isinstance(data, Field):
        _copy(path, data._data.select([data.name]), options)
    elif isinstance(data, Dataset):
        _copy(path, data._native, options)
    else:
        with Writer(path, **options) as writer:
            for sample in data:
                writer.append(sample)


def serialize(data: Any, *, shape: Sequence[int] | None = None, **save_options: Any) -> bytes:
    """The bytes that `save` would write with `shape` and these options; see `restore`."""
    if unknown := save_options.keys() - {"encoding", "duplicates", "index_dtype", "attrs", "sync"}:
        raise make_error(
            TypeError, f"serialize() got an unexpected keyword argument {unknown.pop()!r}"
        )
    tensors = _whole_tensors(data, shape)
    if tensors is not None:
        return _core.serialize(tensors, write_options(**save_options))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "serialized.spmap")
        save(path, data, **{**save_options, "sync": False})
        return path.read_bytes()


def _whole_tensors(data: Any, shape: Sequence[int] | None, file: StrPath | None = None) -> Any:
    """A tensor or a dict of them, or None if `data` has to be streamed."""
    are_numbers = is_list_of_numbers(data)  # If streamed, the first would fix the type of all.
    if are_numbers:
        data = list(data)
    if are_numbers or is_tensor(data) or (isinstance(data, Field) and shape is not None):
        if shape is None:
            return data
        try:
            return _core.Input.reshaped(data, np.atleast_1d(shape).tolist())
        except ValueError as error:
            raise _core.placed(error, file, "x") from None
    if shape is not None:
        raise make_error(ValueError, f"shape needs one whole tensor, not a {type(data).__name__}")
    if isinstance(data, Mapping):
        return dict(data)
    if isinstance(data, str | bytes | os.PathLike) or not isinstance(data, Iterable):
        raise make_error(
            TypeError,
            "data must be a tensor, a dict of tensors or an iterable of samples, "
            f"not {type(data).__name__}",
        )
    return None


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
