"""Opening files, and the views and batches of what was opened."""

import copy
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, Self, overload

from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._errors import CorruptError, make_error
from ._field import Field, describe, sample_shape_of
from ._loader import Loader, SampleList, as_integer, as_seed
from ._recipe import (
    FromBuffer,
    Made,
    Recipe,
    assigning,
    join,
    join_with,
    make,
    split_part,
    steps_of,
    view,
    with_fields,
)
from ._remote import DEFAULT_CACHE_SIZE, Places, is_url, path_text
from ._schema import FieldSchema
from ._types import UNCHOSEN_IO, Array, Io, Rows, Shuffle, StrPath
from ._write_options import as_file_content

_Names = str | Sequence[str] | None
_FIELDS_IN_REPR = 20


class Dataset:
    """The samples of a file, a buffer, several files or a directory, or a view of some of them.

    Get one from `open`, `restore` or `cached`. `data["x"]` is a `Field`, and `data[rows]` a dict
    from field name to what `field[rows]` gives. `len(data)` counts the samples, a loop gives them
    one by one, and `name in data` asks for a field. A `with` block closes the dataset at its end.
    Polars, DuckDB and pyarrow read a dataset directly, as an Arrow stream.

    A view copies no sample. A dataset never changes, may be used from any thread and after fork,
    and is pickled by path and digest.
    """

    __module__ = "spmap"

    def __init__(self, native: _core.Dataset, recipe: Recipe, source: str) -> None:
        self._if_open: _core.Dataset | None = native
        self._recipe = recipe
        self._source = source
        self._fields: dict[str, Field] = {}
        self._shared: list[Made] = []

    @property
    def _native(self) -> _core.Dataset:
        if self._if_open is None:
            raise make_error(ValueError, f"the dataset of {self._source} is closed")
        return self._if_open

    @property
    def fields(self) -> Mapping[str, Field]:
        """A read-only mapping from name to `Field`, in order."""
        return MappingProxyType({name: self[name] for name in self._native.names})

    @property
    def schema(self) -> dict[str, FieldSchema]:
        """A `FieldSchema` by field name, which `Writer` takes to write samples like these."""
        return {
            name: FieldSchema(
                f.kind,
                f._schema.sample_shape,
                f._schema.dtype,
                f.content,
                f._has_open_width,
                f._schema.hints,
            )
            for name, f in self.fields.items()
        }

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes that were saved with the data, as a new dict."""
        attributes: dict[str, Any] = json.loads(self._native.attributes or "{}")
        return attributes

    @property
    def digest(self) -> str:
        """32 hex digits that identify the content of the files. A view has that of its files."""
        return self._native.digest

    @property
    def source_samples(self) -> Array:
        """An array with each sample's number in the data that was opened.

        In a concatenation, the numbers of each part go on from those of the part before it.
        """
        return self._native.source_samples()

    def verify(self) -> None:
        """Reads every byte of the files, and raises `CorruptError` if any is damaged."""
        self._native.verify()

    def close(self) -> None:
        """Lets go of the files. Arrays, fields, views and loaders taken before stay valid."""
        self._if_open = None
        self._fields = {}
        self._shared = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._native)

    def __contains__(self, name: object) -> bool:
        return name in self._native.names

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._native.gather, range(len(self)))

    @overload
    def __getitem__(self, key: str) -> Field: ...
    @overload
    def __getitem__(self, key: Rows) -> dict[str, Any]: ...
    def __getitem__(self, key: str | Rows) -> Field | dict[str, Any]:
        if not isinstance(key, str):
            return self._native.gather(key)
        field = self._fields.get(key)
        if field is None:
            field = self._fields[key] = Field(self._native, key, self._recipe)
        return field

    def __getitems__(self, rows: Sequence[int]) -> SampleList:
        """Lets PyTorch's DataLoader fetch a whole batch in one call."""
        return SampleList(self, rows)

    def _view(self, *arguments: Any) -> "Dataset":
        recipe = Recipe(view, (self._recipe, *arguments))
        return Dataset(view(self._native, *arguments), recipe, self._source)

    def subset(self, rows: Rows) -> "Dataset":
        """A view of the samples `rows`: a slice, a list or array of numbers, or a mask."""
        if isinstance(rows, slice) and rows.step in (None, 1):
            first, end, _ = rows.indices(len(self))
            return self._view("slice", first, max(first, end))
        return self._view("subset", self._native.rows(rows))

    def split(
        self,
        shares: Sequence[float],
        seed: int | None = 0,
        *,
        stratify: str | None = None,
        groups: str | None = None,
    ) -> list["Dataset"]:
        """A list of disjoint views that divide the samples. Each part keeps them in file order.

        Args:
            shares: Each part's share of the samples, such as [0.8, 0.2]. They must sum to 1.
            seed: Fixes how the samples are dealt at random. With None they are dealt in order.
            stratify: A field of categories, integers or strings. The samples with each of its
                values are divided by the shares, so that all parts have the same mix of values.
            groups: Such a field, in place of `stratify`. All samples with one of its values go to
                the same part. The shares still count samples.
        """
        if not hasattr(shares, "__iter__"):
            raise make_error(TypeError, f"shares must be a list, such as [0.8, 0.2], not {shares}")
        arguments = ([float(share) for share in shares], None if seed is None else as_seed(seed))
        by = (_field_name("stratify", stratify), _field_name("groups", groups))
        parts = self._native.split(*arguments, *by)
        if groups and any(
            share and not len(part) for share, part in zip(arguments[0], parts, strict=True)
        ):
            warnings.warn(f"a part is empty, since {groups!r} has too few groups", stacklevel=2)
        return [
            Dataset(part, Recipe(split_part, (self._recipe, *arguments, number, *by)), self._source)
            for number, part in enumerate(parts)
        ]

    def select(self, names: str | Iterable[str]) -> "Dataset":
        """A view with only the fields `names`, in that order."""
        return self._view("select", [names] if isinstance(names, str) else list(names))

    def drop(self, names: str | Iterable[str]) -> "Dataset":
        """A view without the fields `names`."""
        return self._view("drop", [names] if isinstance(names, str) else list(names))

    def assign(self, fields: Mapping[str, Any] | None = None, **more: Any) -> "Dataset":
        """A view with fields added, or in the place of those with the same names.

        Args:
            fields: By name, a `Field` of any dataset with as many samples, or what `save` takes for
                a field, which is copied. Samples are matched by position.
            **more: Further fields, as keywords.
        """
        if not isinstance(fields, Mapping | None):
            raise make_error(TypeError, f"fields must be a dict, not {type(fields).__name__}")
        names: dict[str, str] = {}
        sources: list[_core.Dataset | bytes] = []
        recipes: dict[str, tuple[str, Recipe | bytes]] = {}
        for name, value in {**(fields or {}), **more}.items():
            if isinstance(value, Field) and isinstance(name, str):
                names[name] = value.name
                sources.append(value._data)
                recipes[name] = value.name, value._recipe
            else:
                names[name] = name
                sources.append(content := as_file_content({name: value}))
                recipes[name] = name, content
        recipe = assigning(self._recipe, recipes)
        return Dataset(with_fields(self._native, names, *sources), recipe, self._source)

    def reshape(self, name: str, shape: Sequence[int]) -> "Dataset":
        """A view in which the field `name` has `shape`, as by `Field.reshape`."""
        return self._view("reshape", name, sample_shape_of(self[name], shape))

    def batches(
        self,
        batch_size: int,
        shuffle: Shuffle = False,
        seed: int = 0,
        epoch: int = 0,
        start: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        dense: bool | str | Iterable[str] | Mapping[str, bool] = False,
        dtype: DTypeLike | Mapping[str, DTypeLike] | None = None,
        *,
        axes: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
        sample_numbers: str | None = None,
        threads: int = 0,
        queue_size: int | None = None,
        run_samples: int | None = None,
        window_runs: int | None = None,
        weights: str | ArrayLike | None = None,
        balance: str | None = None,
        within: str | None = None,
        samples_per_epoch: int | None = None,
        pad: Mapping[str, int] | None = None,
    ) -> Loader:
        """A `Loader`, which yields dicts as `data[rows]` does. Each loop uses a new order.

        Args:
            batch_size: Samples in a batch, on each rank.
            shuffle: False, True, or "blocks" for data far larger than memory.
            seed: With the epoch it fixes the order, on every machine.
            epoch: The number of the first epoch.
            start: Samples of the first epoch that all ranks together have already had.
            drop_last: Leave out the samples that do not fill a batch on every rank.
            rank: This process's number among those that share each epoch, from 0.
            world_size: The number of ranks. All get equally many batches.
            dense: Return sparse fields as ndarrays: True for all, or those named.
            dtype: Cast values, by field name. A lone type is for the sparse fields, or if there
                are none for all that hold numbers.
            axes: The order of a dense sample's axes, by field name; (1, 2, 0) puts channels last.
                A lone order is for all dense output of that rank.
            sample_numbers: The name of an added int64 field with each sample's number.
            threads: Background threads that make batches. The order does not depend on it.
            queue_size: The most batches that wait to be taken. Default: two for each thread.
            run_samples: For "blocks", neighbours that are read together. Default: about 1 MiB.
            window_runs: For "blocks", the runs that are shuffled together.
            weights: A field's name, or a number for each sample. Samples are drawn with
                replacement, in proportion to it. It needs shuffle=True.
            balance: A field of categories, integers or strings. Each of its values is drawn
                equally often. It needs shuffle=True.
            within: A field of categories, integers or strings. All samples of a batch have one
                value of it.
            samples_per_epoch: With `weights` or `balance`, the draws of all ranks together.
                Default: the number of samples.
            pad: A length by field name. That sparse or ragged field comes as a `PaddedBatch`, and
                a longer sample is an error.
        """
        return Loader(
            self,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            epoch=epoch,
            start=start,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            dense=dense,
            dtype=dtype,
            axes=axes,
            sample_numbers=sample_numbers,
            threads=threads,
            queue_size=queue_size,
            run_samples=run_samples,
            window_runs=window_runs,
            weights=weights,
            balance=balance,
            within=within,
            samples_per_epoch=samples_per_epoch,
            pad=pad,
        )

    def to_tensorflow(
        self,
        batch_size: int | None,
        x: _Names = None,
        y: _Names = None,
        sample_weight: str | None = None,
        *,
        input_context: Any = None,
        **loader_options: Any,
    ) -> Any:
        """A tf.data.Dataset of dicts, or of x, (x, y) or (x, y, sample_weight) if those are named.

        Args:
            batch_size: Samples in a batch, on each rank. None yields single samples.
            x: The field that is the model's input, or a list of fields, which gives a tuple.
                Without `x`, a batch is a dict of all fields.
            y: The field, or list of fields, that is the target.
            sample_weight: The field that weighs each sample's loss.
            input_context: That of tf.distribute, which sets the rank and the world size.
            **loader_options: Those of `batches`, such as `shuffle`, `seed` and `threads`.
        """
        from .tensorflow._dataset import make_dataset

        return make_dataset(
            self, batch_size, x, y, sample_weight, input_context=input_context, **loader_options
        )

    def to_keras(
        self,
        batch_size: int | None,
        x: _Names = None,
        y: _Names = None,
        sample_weight: str | None = None,
        **loader_options: Any,
    ) -> Any:
        """Batches for Keras 3's `fit`, `evaluate` and `predict`, on any backend.

        On TensorFlow it is a tf.data.Dataset. On the other backends it is a PyDataset, whose sparse
        fields are dense, and whose ragged fields need `pad`.

        Args:
            batch_size: Samples in a batch, on each rank.
            x: The field that is the model's input, or a list of fields, which gives a tuple.
                Without `x`, a batch is a dict of all fields.
            y: The field, or list of fields, that is the target.
            sample_weight: The field that weighs each sample's loss.
            **loader_options: Those of `batches`, such as `shuffle`, `seed` and `threads`.
        """
        from .keras import _make_dataset

        return _make_dataset(self, batch_size, x, y, sample_weight, **loader_options)

    def to_torch(
        self,
        batch_size: int | None,
        x: _Names = None,
        y: _Names = None,
        sample_weight: str | None = None,
        *,
        layout: Any = None,
        device: Any = None,
        **loader_options: Any,
    ) -> Any:
        """Batches of PyTorch tensors for a training loop, as a `spmap.torch.Batches`.

        The rank and the world size come from torch.distributed, unless they are given.

        Args:
            batch_size: Samples in a batch, on each rank. None yields single samples.
            x: The field that is the model's input, or a list of fields, which gives a tuple.
                Without `x`, a batch is a dict of all fields.
            y: The field, or list of fields, that is the target.
            sample_weight: The field that weighs each sample's loss.
            layout: The form of the sparse fields, for all or by field name: "csr", "coo", "dense",
                or "bag" for `spmap.torch.Bags`. Default: CSR if a batch has two axes, else COO.
            device: Where the batches are sent, sparse and ahead of the loop. A sparse field without
                a `layout` becomes dense there.
            **loader_options: Those of `batches`, such as `shuffle`, `seed` and `threads`.
        """
        from .torch import Batches

        return Batches(
            self, batch_size, x, y, sample_weight, layout=layout, device=device, **loader_options
        )

    def to_xgboost(
        self,
        batch_size: int,
        x: str | Sequence[str],
        y: _Names = None,
        sample_weight: str | None = None,
        *,
        cache_prefix: StrPath | None = None,
        **loader_options: Any,
    ) -> Any:
        """An xgboost.DataIter, for a QuantileDMatrix, an ExtMemQuantileDMatrix or a DMatrix.

        XGBoost takes an absent entry for a missing value, not for 0. Every pass has the same order.

        Args:
            batch_size: Samples in a batch.
            x: The field with the features. Each sample is flattened, and the fields of a list stand
                side by side.
            y: The field, or list of fields, that is the label.
            sample_weight: The field with each sample's weight.
            cache_prefix: The start of the paths of XGBoost's files in external memory.
            **loader_options: Those of `batches`, such as `shuffle`, `seed` and `threads`.
        """
        from ._xgboost import Batches

        return Batches(self, batch_size, x, y, sample_weight, cache_prefix, loader_options)

    def to_pandas(self) -> Any:
        """A DataFrame of the fields with one value for each sample, with categories decoded.

        Its index counts the samples from 0, and `sample_name` is a column like any other.
        """
        from ._to_pandas import to_pandas

        return to_pandas(self._native)

    def to_arrow(self, batch_size: int = 65536) -> Any:
        """A pyarrow RecordBatchReader, with a column for each field. It reads as it is consumed.

        A sparse field is a struct of the lists `indices` and `values`. A batch has fewer than
        `batch_size` samples where they would take more than about 64 MiB.
        """
        size = as_integer("batch_size", batch_size, 1)
        from ._arrow.table import read_batches

        return read_batches(self._native, size)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        """Lets Polars, DuckDB and pyarrow read the dataset. Each call starts a new stream."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_anndata(self, lazy: bool = False) -> Any:
        """An AnnData of all fields. What has no place in it is named in a warning.

        Args:
            lazy: Give the matrices as Dask arrays, whose sparse chunks are CSR. Otherwise the
                result is a copy in memory, which needs the files no more.
        """
        from ._to_anndata import to_anndata

        return to_anndata(self._native, self.fields, bool(lazy))

    def __reduce__(self) -> tuple[Any, ...]:
        return _remake_last, (steps_of(self._recipe), self._source)

    def __copy__(self) -> "Dataset":
        return Dataset(self._native, self._recipe, self._source)

    def __deepcopy__(self, memo: object) -> "Dataset":
        return self.__copy__()

    def __repr__(self) -> str:
        if self._if_open is None:
            return f"<spmap.Dataset of {self._source}: closed>"
        names = self._native.names
        lines = [f"  {name!r}: {describe(self[name])}" for name in names[:_FIELDS_IN_REPR]]
        if len(names) > _FIELDS_IN_REPR:
            lines.append(f"  and {len(names) - _FIELDS_IN_REPR} more fields")
        return "\n".join([f"<spmap.Dataset of {self._source}: {len(self):,} samples", *lines]) + ">"


def _field_name(argument: str, name: str | None) -> str:
    """Empty for None."""
    if name is not None and not (isinstance(name, str) and name):
        raise make_error(TypeError, f"{argument} must be a name, not {name!r:.60}")
    return name or ""


def _remake(recipe: Recipe, source: str) -> Dataset:
    native, shared = make(recipe)
    data = Dataset(native, recipe, source)
    data._shared = shared
    return data


def _remake_last(steps: list[Recipe], source: str) -> Dataset:
    return _remake(steps[-1], source)


def _is_one_path(path: object) -> bool:
    """Open files and datasets can be iterated too, but not for paths."""
    is_lone = isinstance(path, str | bytes | os.PathLike | Dataset | Field) or hasattr(path, "read")
    return is_lone or is_url(path) or not isinstance(path, Iterable)


def native_path(path: StrPath, places: Places | None = None) -> str:
    """The path as a str. With `places`, a URL becomes its name there."""
    given: object = path
    if isinstance(given, Dataset | Field):
        raise make_error(
            TypeError,
            f"expected a path, not a {type(given).__name__}, which is open already; give the path "
            "that it was opened from, or to read all of a field, use `data[name][:]`",
        )
    if hasattr(given, "read") and not isinstance(given, os.PathLike):
        raise make_error(
            TypeError,
            "expected a path, not an open file; give its name, or use spmap.restore(file.read()) "
            "and file.write(spmap.serialize(data))",
        )
    return places.name(path) if places else path_text(path)


def native_paths(path: Any, places: Places) -> str | list[str]:
    if _is_one_path(path):
        return native_path(path, places)
    return [native_path(each, places) for each in path]


def open_native(
    names: str | list[str],
    verify: bool,
    io: str | None,
    digest: str = "",
    copy_on_write: bool = False,
) -> _core.Dataset:
    """Call it within the Places that gave the names."""
    if isinstance(names, str):
        return _core.open(names, verify, io, digest, copy_on_write)
    return _core.open_all(names, verify, io, digest, copy_on_write)


def _reopen(
    origins: list[tuple[str, str]],
    verify: bool,
    io: str | None,
    joint_digest: str,
    real_paths: list[str] | None = None,
) -> _core.Dataset:
    """Opens files and directories, given with their digests, as they were.

    A link may be all that another machine has in common with this one, so it comes first. If it has
    been switched since, `real_paths` are where it led.
    """
    try:
        return _open_origins(origins, verify, io, joint_digest)
    except (CorruptError, OSError):
        if real_paths in (None, [path for path, _ in origins]):
            raise
    moved = [(path, digest) for path, (_, digest) in zip(real_paths or (), origins, strict=True)]
    return _open_origins(moved, verify, io, joint_digest)


def _reopen_remote(
    origins: list[tuple[str, str]],
    verify: bool,
    io: str | None,
    joint_digest: str,
    real_paths: list[str],
    places: Places,
) -> _core.Dataset:
    with copy.copy(places):  # A recipe outlives `close`, so its own Places must stay unconnected.
        return _reopen(origins, verify, io, joint_digest, real_paths)


def _open_origins(
    origins: list[tuple[str, str]], verify: bool, io: str | None, joint_digest: str
) -> _core.Dataset:
    try:
        # Opened together, many files share a few descriptors.
        return open_native([path for path, _ in origins], verify, io, joint_digest)
    except (CorruptError, ValueError):
        if len(origins) == 1:
            raise
    # Only its own digest takes a directory back to before an append, or shows what has changed.
    return join(*(open_native(path, verify, io, digest) for path, digest in origins))


def _absolute(path: str) -> str:
    """Not os.path.abspath, which resolves ".." without regard to links."""
    return path if os.path.isabs(path) or is_url(path) else os.path.join(os.getcwd(), path)


def open(
    path: StrPath | Iterable[StrPath],
    *,
    verify: bool = True,
    io: Io = UNCHOSEN_IO,
    storage_options: Mapping[str, Any] | None = None,
    cache_dir: StrPath | None = None,
    cache_size: int | str = DEFAULT_CACHE_SIZE,
) -> Dataset:
    """Opens a file, a dataset directory, a glob or a list of paths, without reading any sample.

    Args:
        path: Each may be a URL of fsspec, such as "s3://bucket/train". The matches of a glob are
            taken in natural order: part-2 before part-10.
        verify: Check the checksum of each 4 KiB when it is first read. What comes from a URL is
            always checked.
        io: "pread" is for network file systems: an I/O error or a file that was cut short is then
            an exception, not a signal. "direct" is for data larger than RAM: it reads many samples
            at once, past the page cache, and has the same errors. If `io` is left out, files are
            mapped, but a loader reads directly if its data exceeds the available memory.
        storage_options: What fsspec takes for the file system of a URL, such as credentials. A
            pickle of the dataset carries them.
        cache_dir: Where what is read from URLs is kept. Default: $XDG_CACHE_HOME/spmap.
        cache_size: The cache's limit, in bytes or as a size such as "5GB". 0 turns it off.
    """
    io_name = None if io is UNCHOSEN_IO else str(io)
    places = Places(storage_options, cache_dir, cache_size)
    names = native_paths(path, places)
    with places:
        native = open_native(names, bool(verify), io_name)
    origins = [(_absolute(name), digest) for name, digest in native.origins()]
    real_paths = [name if is_url(name) else os.path.realpath(name) for name, _ in origins]
    arguments = (origins, bool(verify), io_name, native.digest, real_paths)
    if places.has_urls:
        recipe = Recipe(_reopen_remote, (*arguments, copy.copy(places)))
    else:
        recipe = Recipe(_reopen, arguments)
    return Dataset(native, recipe, repr(names) if isinstance(names, str) else f"{len(names)} paths")


def restore(buffer: Any, *, verify: bool = True) -> Dataset:
    """Opens the bytes of a file, from `serialize` or in shared memory, without copying them.

    Args:
        buffer: Any object with the buffer protocol. It stays in use, and must not change, until the
            dataset and its fields are gone.
        verify: Check the checksum of each 4 KiB when it is first read.
    """
    recipe = Recipe(join, (FromBuffer(),))
    return Dataset(_core.restore(buffer, bool(verify)), recipe, "a buffer")


def concatenate(
    datasets: Iterable[Dataset] | Mapping[str, Dataset],
    *,
    align: Literal["union", "intersection"] | None = None,
    align_on: str | None = None,
    source_field: str | None = None,
) -> Dataset:
    """A view of the samples of each dataset in turn. Their fields must agree, unless aligned.

    Args:
        datasets: A list, or a dict whose keys name the parts.
        align: Match columns by name, and keep all of them ("union") or those that every part has
            ("intersection"). Types are then promoted as in NumPy, categories are merged by name,
            and a field that a part lacks is NaN, -1 or empty there.
        align_on: An entry of `Field.column_data` that matches the columns, in place of their names.
        source_field: The name of an added field of categories, which tells the part of each
            sample: by its key, or else by its file's name.
    """
    if isinstance(datasets, Dataset):
        raise make_error(TypeError, "expected a list of Datasets, not one Dataset")
    is_named = isinstance(datasets, Mapping)
    parts = list(datasets.values() if isinstance(datasets, Mapping) else datasets)
    for part in parts:
        if not isinstance(part, Dataset):
            raise make_error(
                TypeError, f"expected a list of Datasets, but it holds a {type(part).__name__}"
            )
    options = (
        None if align is None else str(align),
        _field_name("align_on", align_on),
        _field_name("source_field", source_field),
    )
    names = [str(key) for key in datasets] if is_named else []
    native = join_with((*options, names, {}), *(part._native for part in parts))
    kept = set(native.names)
    if lost := [name for part in parts for name in part._native.names if name not in kept]:
        listed = ", ".join(map(repr, dict.fromkeys(lost)))
        message = f"the concatenation leaves out {listed}, whose columns the parts do not share"
        warnings.warn(message, stacklevel=2)
    # Another process may find the files by other paths, and with more categories.
    found = {
        name: _core.Field(native, name)._category_names()
        for name in (native.names if align else ())
    }
    if source_field and not is_named:
        names = _core.Field(native, source_field)._category_names()
    recipe = Recipe(join_with, ((*options, names, found), *(part._recipe for part in parts)))
    return Dataset(native, recipe, f"{len(parts)} datasets")
