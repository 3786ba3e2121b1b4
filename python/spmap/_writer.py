"""Writing files and datasets."""

import contextlib
import functools
import json
import os
import posixpath
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._anndata_fields import is_anndata
from ._anndata_input import BATCH_BYTES, AnnDataSeries
from ._annotations import NamesByField, as_annotations, as_column_data, as_names
from ._brought_hints import BroughtHints, FieldPart
from ._dataset import Dataset, native_path
from ._dataset import open as open_dataset
from ._errors import make_error, warn_of_left_out, with_parts
from ._field import Field, has_sample_axis
from ._inputs import is_list_of_numbers, is_tensor
from ._named_inputs import (
    BroughtNames,
    as_fields,
    categories_among,
    chunks_of,
    has_stored_fields,
    names_in,
    stored_fields_in,
)
from ._remote import Places, is_url
from ._sample_fields import batch_spans
from ._schema import FieldSchema
from ._types import Duplicates, Encoding, StrPath
from ._write_options import attributes_json, options_for, with_codes, write_options

_Shapes = Sequence[int] | Mapping[str, Sequence[int]] | None


def make_parents(path: str, sync: bool) -> None:
    """Makes the missing folders above `path`, durably if `sync`."""
    if is_url(path):
        return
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
    the block, or if the writer is dropped or killed, the old content is whole. A writer refuses
    calls in a forked child.

    Args:
        path: A file to replace; with `shard_size` or `append` a directory, made if missing. It
            may be a URL; each shard is then uploaded as soon as it is full.
        encoding: How sparse fields are stored: "packed" is smaller, and "plain" can be loaded
            without a copy.
        schema: A `FieldSchema` by field name, to which samples are cast and reshaped. Without it
            they are cast to the types of the dataset that is appended to, or of the first sample.
        shard_size: Bytes, or a size such as "200MB", after which a new shard begins.
        append: Keep the samples that the dataset has. Several processes may append at once.
        duplicates, index_dtype, attrs, sync: As for `save`.
        column_names, category_names: As for `save`. An append keeps the dataset's names, and
            these must agree with them.
        column_data: As for `save`. An append merges it with the dataset's, by key.
        storage_options: For the file system of a URL.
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
        column_names: NamesByField = None,
        column_data: Mapping[str, Any] | None = None,
        category_names: NamesByField = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        places = Places(storage_options, cache_size=0)
        target, path = path, native_path(path, places)
        given = as_annotations(path, column_names, column_data, category_names)
        options = write_options(
            encoding=encoding,
            schema=schema,
            shard_size=shard_size,
            append=append,
            duplicates=duplicates,
            index_dtype=index_dtype,
            attrs=attrs,
            sync=sync,
            **given,
        )
        if append or shard_size is not None:
            make_parents(path, sync)
        with places:
            super().__init__(path, options)
        self._path = path
        _warn_of_other_format(self._path)
        self._lock = threading.RLock()
        directory = (target if is_url(path) else os.path.abspath(path)) if append else None
        stored = functools.partial(_stored, directory, storage_options)
        earlier = functools.partial(_fields_of, stored)
        self._brought = BroughtNames(path, given, earlier)
        self._hints = BroughtHints(path, schema, earlier)
        self._anndata = AnnDataSeries(self._path, duplicates, stored)
        self._attrs = dict(attrs or {})
        self._is_cut_short = False

    def extend(self, samples: Any) -> None:
        """Adds many samples: a Dataset, an AnnData, a tensor or a dict of tensors.

        The names and the column data of a Field or a pandas frame come with it. Categories are
        merged with the earlier ones by name. An AnnData is stored as by `save`, in several
        batches; if one is refused after the first, the writer can no longer publish.
        """
        with self._lock:
            if is_anndata(samples):
                warn_of_left_out(self._path, self._extend_by_anndata(samples))
            else:
                self._extend(samples.fields if isinstance(samples, Dataset) else samples)

    def _extend(self, given: Any) -> None:
        before = self._samples
        plain, hints = self._hints.with_plain_values(given, before)
        samples, categories = self._brought.with_codes(plain, before)
        self._brought.check_against_earlier(samples)
        super().extend(samples)
        self._hints.add(hints)
        self._brought.categories.update(categories)
        self._brought.add(samples, self._samples - before)

    def _extend_by_anndata(self, adata: Any) -> list[str]:
        """Returns what is left out."""
        before = self._samples
        opened = self._anndata.open(adata, before)
        fields = opened.fields
        self._brought.check_against_earlier(fields)
        spans = batch_spans(fields.values(), adata.n_obs, BATCH_BYTES) if adata.n_obs else [(0, 0)]
        try:
            for first, end in spans:
                self._extend({name: FieldPart(each, first, end) for name, each in fields.items()})
        except BaseException:
            self._is_cut_short |= self._samples > before
            raise
        self._brought.add(fields, adata.n_obs)
        self._anndata.add(opened)
        if self._anndata.attributes:
            self.set_attrs(self._attrs)
        return opened.left_out

    def _store_what_was_brought(self) -> None:
        brought, self._brought = self._brought, BroughtNames(self._path)
        hints, self._hints = self._hints, BroughtHints(self._path)
        names, column_data = brought.settle(self._samples)
        for (field, kind), listed in names.items():
            setter = self._set_column_names if kind == "column" else self._set_category_names
            self._store_or_warn(setter, field, listed or None, f"{kind} names")
        for field, data in column_data.items():
            self._store_or_warn(self._set_column_data, field, data, "column data")
        for field, text in hints.settle(categories_among(names | brought.given)).items():
            self._set_hints(field, text)

    def _store_or_warn(
        self, setter: Callable[[str, Any], None], field: str, value: Any, what: str
    ) -> None:
        # A schema may give the samples a shape that they do not suit.
        with contextlib.suppress(ValueError, TypeError):
            if value is not None:
                setter(field, value)
                return
        warnings.warn(
            f"{self._path}: the {what} of field {field!r} differ between its samples or do not "
            f"suit them, so the values are stored as they are, without these {what}",
            stacklevel=4,
        )

    def set_column_names(self, field: str, names: Iterable[str]) -> None:
        """Gives `field` a name for each column, which is an index of a sample's first axis."""
        listed = as_names(names, self._path, field)
        self._set_column_names(field, listed)
        self._brought.given[field, "column"] = listed

    def set_category_names(self, field: str, names: Iterable[str]) -> None:
        """Makes the value i of `field` stand for `names[i]`."""
        listed = as_names(names, self._path, field)
        self._brought.check_categories(field, listed)
        self._set_category_names(field, listed)
        self._brought.given[field, "category"] = listed

    def set_column_data(self, field: str, data: Any) -> None:
        """Stores what is known about the columns of `field`.

        Args:
            field: The field's name.
            data: A mapping from name to an array with an item for each column, a DataFrame with a
                row for each, or another field's `Field.column_data`.
        """
        self._set_column_data(field, as_column_data(data, self._path, field)._native)
        self._brought.given_column_data.add(field)

    def set_attrs(self, attrs: Mapping[str, Any]) -> None:
        """Replaces the writer's `attrs`, for what is known only once the samples are written.

        The attributes that came from the `uns` of an AnnData stay.
        """
        given = json.loads(attributes_json(attrs) or "{}")
        self._set_attributes(attributes_json(self._anndata.attributes | given))
        self._attrs = given

    def close(self) -> None:
        """Publishes the samples. Closing again does nothing."""
        if self._is_cut_short:
            self.abort()
            cause = "nothing is published, since only a part of an AnnData was written"
            raise make_error(ValueError, cause, file=self._path)
        self._store_what_was_brought()
        self._finish()

    def abort(self) -> None:
        """Discards the samples, unless they are already published."""
        self._brought = BroughtNames(self._path)
        self._hints = BroughtHints(self._path)
        self._is_cut_short = False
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


def _stored(directory: StrPath | None, storage_options: Mapping[str, Any] | None) -> Dataset | None:
    if directory and is_url(directory):
        from ._remote.folders import has_object

        # Without it, a name with brackets would be taken for a glob, and match another dataset.
        places = Places(storage_options, cache_size=0)
        manifest = posixpath.join(places.name(directory), "MANIFEST")
        if not has_object(places.session, manifest):
            return None
        return open_dataset(directory, storage_options=storage_options, cache_size=0)
    return open_dataset(directory) if directory and Path(directory, "MANIFEST").exists() else None


def _fields_of(stored: Callable[[], Dataset | None]) -> Mapping[str, Field]:
    return {} if (data := stored()) is None else data.fields


def _warn_of_other_format(path: str) -> None:
    if _core.names_other_format(path):
        warnings.warn(
            f"{path} gets spmap's own format, whatever its name says; spmap.convert writes others",
            stacklevel=3,
        )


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
    column_names: NamesByField = None,
    column_data: Mapping[str, Any] | None = None,
    category_names: NamesByField = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Writes `data` to a file, replacing it atomically.

    Args:
        path: A path or a URL. No extension is added.
        data: One tensor (stored as field "x"), a dict of them, an iterable of samples, a Dataset
            or an AnnData. SciPy, TensorFlow, PyTorch and pydata sparse tensors are stored sparse,
            and arrays dense unless wrapped in `sparse` or `ragged`. A sample is a tensor, a dict,
            or a tuple (x, y) or (x, y, weight). Fields and pandas frames keep their names and
            column data, unless `shape` changes their columns. pandas columns of times and of
            nullable types keep their type. Wrap strings in `categorical` to store them as codes.
            All of an AnnData is kept, or else named in a warning. It may be backed, a view, or
            hold Dask arrays.
        shape: Reshapes a lone tensor or the "x" of a dict, and may regroup its rows; one size may
            be -1. A dict of shapes reshapes the fields that it names.
        encoding: How sparse fields are stored: "packed" is smaller, and "plain" can be loaded
            without a copy.
        duplicates: Entries with the same coordinates are summed, or refused with "error".
        index_dtype: int32 or int64, for pointers and indices. Default: int32 where it is enough.
        attrs: A dict that JSON can hold; see `Dataset.attrs`. Its keys override those of an
            AnnData's `uns`.
        sync: Wait until the file is on the disk.
        column_names: By field, a string for each index of a sample's first axis.
        column_data: By field, a mapping from name to an array with an item for each column, a
            DataFrame with a row for each, or another field's `column_data`.
        category_names: By field, what its values 0, 1, ... stand for; -1 is missing. For a field
            in any of these three, None drops what `data` brings.
        storage_options: For the file system of a URL.
    """
    places = Places(storage_options, cache_size=0)
    writer_for = functools.partial(Writer, path, storage_options=storage_options)
    path = native_path(path, places)
    options: dict[str, Any] = {
        "encoding": encoding,
        "duplicates": duplicates,
        "index_dtype": index_dtype,
        "attrs": attrs,
        "sync": sync,
        **as_annotations(
            path, column_names, column_data, category_names, source=_named_parts(data)
        ),
    }
    if isinstance(data, Dataset | Field) and shape is None:
        _warn_of_other_format(path)
        with places:
            return _core.save_dataset(path, *_copy_arguments(data, options))
    if is_anndata(data) and shape is None:
        with writer_for(**options) as writer:
            return warn_of_left_out(writer._path, writer._extend_by_anndata(data))
    data = with_codes(data, options, path)
    tensors = _whole_tensors(data, shape, path)
    if tensors is not None and not stored_fields_in(tensors):
        _warn_of_other_format(path)
        with places:
            return _core.save(path, tensors, options_for(tensors, options))
    hints = options.pop("hints", {})
    with writer_for(**options) as writer:
        for field, text in hints.items():
            writer._set_hints(field, text)
        if tensors is None:
            for sample in data:
                writer.append(sample)
            return None
        for chunk in chunks_of(tensors, path) if has_stored_fields(tensors) else [tensors]:
            _core.Writer.extend(writer, chunk)
        writer._brought.add(tensors, writer._samples)
    return None


def serialize(data: Any, *, shape: _Shapes = None, **save_options: Any) -> bytes:
    """Returns the bytes that `save` would write to a file. `restore` opens them.

    Args:
        data, shape: As for `save`.
        **save_options: Further options of `save`, such as `encoding` and `attrs`.
    """
    given = [
        save_options.pop(each, None) for each in ("column_names", "column_data", "category_names")
    ]
    if unknown := save_options.keys() - {"encoding", "duplicates", "index_dtype", "attrs", "sync"}:
        raise make_error(
            TypeError, f"serialize() got an unexpected keyword argument {unknown.pop()!r}"
        )
    options = {
        **save_options,
        **as_annotations(None, *given, source=_named_parts(data)),
        "sync": False,
    }
    if isinstance(data, Dataset | Field) and shape is None:
        return _core.serialize_dataset(*_copy_arguments(data, options))
    whole_options = dict(options)
    if not is_anndata(data) or shape is not None:
        tensors = _whole_tensors(with_codes(data, whole_options, None), shape)
        if tensors is not None and not stored_fields_in(tensors):
            return _core.serialize(tensors, options_for(tensors, whole_options))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "serialized.spmap")
        if is_anndata(data):
            with Writer(path, **options) as writer:
                warn_of_left_out("serialize", writer._extend_by_anndata(data))
        else:
            save(path, data, shape=shape, **options)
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


def _named_parts(data: Any) -> Any:
    """What may bring column names, by the field that it becomes."""
    if isinstance(data, Field):
        return {data.name: data}
    return data if isinstance(data, Dataset) else as_fields(data)


def _is_tuple_of_fields(sample: Any) -> bool:
    """([1, 2, 3], 0) cannot be a row of an array."""
    sizes = (
        {len(item) if isinstance(item, list | tuple) else None for item in sample}
        if isinstance(sample, tuple)
        else set()
    )
    return None in sizes and len(sizes) > 1


def _has_names(value: Any) -> bool:
    is_stored = isinstance(value, Field) and has_sample_axis(value)
    return is_stored and bool(names_in(value) or value.column_data)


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
        value, wanted = fields[name], np.atleast_1d(sizes).tolist()
        try:
            fields[name] = _core.Input.reshaped(value, wanted)
        except ValueError as error:
            raise _core.placed(error, file, name) from None
        if _has_names(value) and len(wanted) > 1 and len(fields[name]) == len(value):
            fields[name] = value.reshape(len(value), *wanted[1:])  # It keeps those that still suit.
    return fields


def _copy_arguments(
    data: Dataset | Field, options: dict[str, Any]
) -> tuple[_core.Dataset, _core.WriteOptions]:
    """A copy keeps the attributes, unless others are given."""
    native = data._data.select([data.name]) if isinstance(data, Field) else data._native
    attrs = options.get("attrs")
    attrs = json.loads(native.attributes or "{}") if attrs is None else attrs
    # An empty text would make the library keep the dataset's attributes.
    return native, write_options(**{**options, "attrs": attrs}, no_attributes="{}")


def write_job_part(
    directory: str,
    options: dict[str, Any],
    part: int,
    samples: Iterable[Any] = (),
    tensors: dict[str, Any] | None = None,
) -> list[str]:
    """Writes shards for a DatasetJob that is open on `directory`, and returns their names.

    For a URL, call it within its Places.
    """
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
    A URL is refused, since nothing tells whether a writer is at work there.
    """
    return _core.clean(native_path(directory, Places()))
