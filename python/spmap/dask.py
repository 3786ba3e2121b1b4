"""Builds datasets on Dask, and reads them as Dask arrays. Needs the extra `spmap[dask]`.

The client and all workers must see the directory at the same path.
"""

import functools
import itertools
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _dataset, _types
from ._errors import make_error, with_parts
from ._field import Field, has_sample_axis, read_chunk
from ._loader import as_integer
from ._schema import FieldSchema
from ._write_options import write_options
from ._writer import make_parents, write_job_part

try:
    import dask.array
    import dask.bag
    import dask.base
    import dask.highlevelgraph
    import dask.utils

    import dask
except ImportError as error:
    raise make_error(ImportError, "spmap.dask needs Dask: pip install 'spmap[dask]'") from error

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
    **compute_options: Any,
) -> None:
    """Computes `data` and writes it to a dataset directory, one shard for each task.

    The shards are committed at once, after all are written. A task that runs twice, or a worker
    that dies, leaves at most a file for `spmap.clean`.

    Args:
        path: The directory, made if missing.
        data: A Dask array (stored as field "x"), a dict of them, or a bag of samples. Chunks from
            SciPy or pydata sparse are stored sparse, and NumPy chunks dense.
        append, encoding, duplicates, index_dtype, attrs, sync: As for `spmap.Writer`.
        schema: Give one if the first samples of a bag's partitions may differ in type or shape.
        **compute_options: For `dask.compute`, such as `scheduler` or `retries`.
    """
    directory = os.path.join(os.getcwd(), os.fsdecode(path))
    options: dict[str, Any] = {
        "append": append,
        "encoding": encoding,
        "schema": schema,
        "duplicates": duplicates,
        "index_dtype": index_dtype,
        "sync": sync,
    }
    write = functools.partial(write_job_part, directory, options)
    tasks = _bag_tasks(data, write) if isinstance(data, dask.bag.Bag) else _array_tasks(data, write)
    job_options = write_options(**options, attrs=attrs)
    make_parents(directory, sync)
    job = _core.DatasetJob(directory, job_options)
    try:
        # Every run of a task writes under a new name, and Dask returns the result of just one.
        job.commit(list(itertools.chain(*dask.compute(*tasks, **compute_options))))
    finally:
        job.end()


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
) -> Any:
    """One field as a lazy Dask array, of `sparse.COO` chunks or, for a dense field, ndarrays.

    It keeps the samples that were there at this call, whatever is appended later.

    Args:
        path: As for `spmap.open`, or an open Dataset.
        field: Default: the only field, or else "x".
        chunks: The samples in a chunk. Default: about Dask's "array.chunk-size" in bytes.
        verify, io: As for `spmap.open`.
    """
    data = path if isinstance(path, _dataset.Dataset) else _dataset.open(path, verify=verify, io=io)
    if field is None:
        field = next(iter(data.fields)) if len(data.fields) == 1 else "x"
    source = data[field]
    if source.kind == "ragged":
        raise with_parts(
            TypeError(f"field {field!r} is ragged, which a Dask array cannot hold"), field=field
        )
    if chunks is None:
        chunks = _samples_in(source, dask.utils.parse_bytes(dask.config.get("array.chunk-size")))
    step = as_integer("chunks", chunks, 1) if has_sample_axis(source) else source.shape[0] or 1
    length, *sample_shape = source.shape
    rows = tuple(min(step, length - first) for first in range(0, length, step)) or (0,)
    meta = np.empty((0,) * len(source.shape), source.dtype)
    return dask.array.map_blocks(
        _ChunkReader(source, step),
        chunks=(rows, *((size,) for size in sample_shape)),
        dtype=source.dtype,
        meta=meta if source.kind == "dense" else _pydata().COO.from_numpy(meta),
        name=f"spmap-load-{dask.base.tokenize(pickle.dumps(source), step)}",
    )


def _samples_in(field: Field, size_bytes: int) -> int:
    """How many average samples fill a chunk of `size_bytes` in memory; at least 1."""
    coordinate_bytes = 8 * len(field.shape) if field.kind == "sparse" else 0
    total_bytes = 1 + field.nnz * (field.dtype.itemsize + coordinate_bytes) + 8 * len(field)
    return max(1, size_bytes * len(field) // total_bytes)


def _pydata() -> Any:
    try:
        import sparse
    except ImportError as error:
        raise make_error(
            ImportError, "sparse chunks need pydata sparse: pip install 'spmap[dask]'"
        ) from error
    return sparse


class _ChunkReader:
    def __init__(self, field: Field, step: int) -> None:
        self._field = field
        self._step = step

    def __call__(self, block_id: tuple[int, ...] = ()) -> Any:
        field, first = self._field, block_id[0] * self._step
        chunk = read_chunk(field, first, first + self._step)
        if field.kind == "dense":
            return chunk
        coordinates, values, shape = _core.to_coo(chunk)
        columns = np.ascontiguousarray(coordinates.T)
        return _pydata().COO(columns, values, shape, has_duplicates=False, sorted=True)
