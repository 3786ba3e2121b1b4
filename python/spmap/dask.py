"""Builds datasets on Dask, and reads them as Dask arrays. Needs the extra `spmap[dask]`.

The client and all workers must see the directory at the same path, or reach the same URL.
"""

import contextlib
import copy
import functools
import itertools
import os
import secrets
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _dataset, _types
from ._errors import make_error
from ._remote import DEFAULT_CACHE_SIZE, Places, writing
from ._schema import FieldSchema
from ._write_options import write_options
from ._writer import make_parents, write_job_part

try:
    import dask.array
    import dask.bag
    import dask.highlevelgraph

    import dask
except ImportError as error:
    raise make_error(ImportError, "spmap.dask needs Dask: pip install 'spmap[dask]'") from error

from ._dask_arrays import CHUNK_TYPES, to_dask
from ._dask_arrays import _ChunkReader as _ChunkReader  # Older pickles look for it here.

__all__ = ["load", "save"]

_WriteShard = Callable[..., list[str]]


def save(
    path: _types.StrPath,
    data: Any,
    *,
    append: bool = False,
    encoding: _types.Encoding = "plain",
    schema: Mapping[str, FieldSchema] | None = None,
    duplicates: _types.Duplicates = "sum",
    index_dtype: DTypeLike | None = None,
    attrs: Mapping[str, Any] | None = None,
    sync: bool = True,
    storage_options: Mapping[str, Any] | None = None,
    **compute_options: Any,
) -> None:
    """Computes `data` and writes it to a dataset directory, one shard for each task.

    The shards are committed at once, after all are written. A task that runs twice, or a worker
    that dies, leaves at most a file for `spmap.clean`.

    Args:
        path: The directory, made if missing. For a URL, each worker uploads its own shards.
        data: A Dask array (stored as field "x"), a dict of them, or a bag of samples. Chunks from
            SciPy or pydata sparse are stored sparse, and NumPy chunks dense.
        append, encoding, duplicates, index_dtype, attrs, sync: As for `spmap.Writer`.
        schema: Give one if the first samples of a bag's partitions may differ in type or shape.
        storage_options: For the file system of a URL. They are sent to the workers.
        **compute_options: For `dask.compute`, such as `scheduler` or `retries`.
    """
    places = Places(storage_options, cache_size=0)
    directory = _dataset.native_path(path, places)
    job_digits = f"{secrets.randbelow(10**12):012}"
    if not places.has_urls:
        directory = os.path.join(os.getcwd(), directory)
    options: dict[str, Any] = {
        "append": append,
        "encoding": encoding,
        "schema": schema,
        "duplicates": duplicates,
        "index_dtype": index_dtype,
        "sync": sync,
    }
    write = functools.partial(_write_part, copy.copy(places), job_digits, directory, options)
    tasks = _bag_tasks(data, write) if isinstance(data, dask.bag.Bag) else _array_tasks(data, write)
    job_options = write_options(**options, attrs=attrs)
    make_parents(directory, sync)
    with _as_job(places, job_digits):
        job = _core.DatasetJob(directory, job_options)
    shards: list[str] = []
    try:
        # Every run of a task writes under a new name, and Dask returns the result of just one.
        shards = list(itertools.chain(*dask.compute(*tasks, **compute_options)))
        with places:
            job.commit(shards)
    finally:
        if places.has_urls:
            with contextlib.suppress(OSError):
                writing.remove_unused_shards(places.session, directory, shards)
        job.end()


def _as_job(places: Places, job_digits: str) -> Places:
    if places.has_urls:
        writing.notes_of(places.session).job_digits = job_digits
    return places


def _write_part(places: Places, job_digits: str, *arguments: Any, **options: Any) -> list[str]:
    with _as_job(copy.copy(places), job_digits):  # Tasks on threads share their arguments.
        return write_job_part(*arguments, **options)


def _bag_tasks(bag: Any, write: _WriteShard) -> list[Any]:
    # With a name from the content, Dask could answer with the shards of an earlier, equal run.
    name = f"spmap-save-{uuid.uuid4().hex}"
    # Each task has one input, so Dask fuses it with those before it, and the samples stream.
    tasks = {
        (name, part): (functools.partial(write, part), (bag.name, part))
        for part in range(bag.npartitions)
    }
    graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, tasks, dependencies=[bag])
    return [dask.bag.Bag(graph, name, bag.npartitions)]


def _write_chunks(write: _WriteShard, part: int, names: list[str], *chunks: Any) -> list[str]:
    return write(part, tensors=dict(zip(names, chunks, strict=True)))


def _array_tasks(data: Any, write: _WriteShard) -> list[Any]:
    arrays = dict(data) if isinstance(data, Mapping) else {"x": data}
    if not arrays or not all(isinstance(a, dask.array.Array) and a.ndim for a in arrays.values()):
        raise make_error(
            TypeError, "data must be a Dask array with a sample axis, a dict of them, or a bag"
        )
    lengths = {name: array.shape[0] for name, array in arrays.items()}
    if len(set(lengths.values())) > 1 and not np.isnan(list(lengths.values())).any():
        raise make_error(ValueError, f"the fields must have equally many samples, not {lengths}")
    rows = next(iter(arrays.values())).chunks[0]
    chunks = [
        array.rechunk((rows, *[-1] * (array.ndim - 1))).to_delayed().ravel()
        for array in arrays.values()
    ]
    task = dask.delayed(_write_chunks, pure=False)
    return [
        task(write, part, list(arrays), *row) for part, row in enumerate(zip(*chunks, strict=True))
    ]


def load(
    path: _types.StrPath | Iterable[_types.StrPath] | _dataset.Dataset,
    field: str | None = None,
    *,
    chunks: int | None = None,
    verify: bool = True,
    io: _types.Io = _types.UNCHOSEN_IO,
    chunk_type: Literal["coo", "csr"] = "coo",
    storage_options: Mapping[str, Any] | None = None,
    cache_dir: _types.StrPath | None = None,
    cache_size: int | str = DEFAULT_CACHE_SIZE,
) -> Any:
    """One field as a lazy Dask array, of sparse chunks or, for a dense field, ndarrays.

    It keeps the samples that were there at this call, whatever is appended later.

    Args:
        path: As for `spmap.open`, or an open Dataset.
        field: The field's name. Default: the only field, or else "x".
        chunks: The samples in a chunk. Default: about Dask's "array.chunk-size" in bytes.
        verify, io, storage_options, cache_dir, cache_size: As for `spmap.open`.
        chunk_type: "coo" gives pydata's `sparse.COO`, of any rank. "csr" gives what scanpy takes:
            SciPy's `csr_matrix`, without stored zeros, and with 16-bit floats as float32.
    """
    if chunk_type not in CHUNK_TYPES:
        raise make_error(ValueError, f"chunk_type must be 'coo' or 'csr', not {chunk_type!r}")
    data = (
        path
        if isinstance(path, _dataset.Dataset)
        else _dataset.open(
            path,
            verify=verify,
            io=io,
            storage_options=storage_options,
            cache_dir=cache_dir,
            cache_size=cache_size,
        )
    )
    if field is None:
        field = next(iter(data.fields)) if len(data.fields) == 1 else "x"
    return to_dask(data[field], chunks, chunk_type)
