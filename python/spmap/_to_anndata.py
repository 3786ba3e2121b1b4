"""`Dataset.to_anndata`. Imported on first use."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from . import _core, _scipy
from ._anndata_layout import Axis, Element, Index, Layout, Matrix, Table, as_labels
from ._errors import make_error, warn_of_left_out
from ._field import Field
from ._scalars import Scalars
from ._uns_values import UNNAMED_INDEX, UnsFrame

try:
    import anndata
    import pandas as pd
except ImportError as error:
    raise make_error(
        ImportError, "to_anndata needs anndata: pip install 'spmap[anndata]'"
    ) from error

from ._to_pandas import to_frame

_Read = Callable[[Matrix], Any]


def to_anndata(data: _core.Dataset, fields: Mapping[str, Field], lazy: bool) -> Any:
    """`fields` are those of `data`, in the form that Dask can send to its workers."""
    layout = Layout(data)
    read = _lazy_reader(layout, fields) if lazy else _in_memory
    obs, obsm = _frames(layout.obs, read)
    var, varm = _frames(layout.var, _in_memory)
    raw = None
    if layout.raw:
        raw_var, raw_varm = _frames(layout.raw[1], _in_memory)
        raw = {"X": read(layout.raw[0]), "var": raw_var, "varm": raw_varm}
    result = anndata.AnnData(
        read(layout.x) if layout.x else None,
        obs=obs,
        var=var,
        uns=_with_frames(layout.uns),
        obsm=obsm,
        varm=varm,
        layers={key: read(layer) for key, layer in layout.layers.items()},
        obsp={key: read(graph) for key, graph in layout.obsp.items()},
        raw=raw,
    )
    warn_of_left_out("the AnnData", layout.left_out, stacklevel=3)
    return result


def _with_frames(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_frames(each) for key, each in value.items()}
    if not isinstance(value, UnsFrame):
        return value
    (name, labels), *columns = value.columns.items()
    index = pd.Index(labels, name=None if name == UNNAMED_INDEX else name)
    return pd.DataFrame(dict(columns), index)


def _frames(axis: Axis, read: _Read) -> tuple[Any, dict[str, Any]]:
    index = _to_index(axis.index)
    elements = {key: _to_element(each, index, read) for key, each in axis.elements.items()}
    return to_frame(axis.table.columns, index), elements


def _to_index(index: Index) -> Any:
    if isinstance(index.labels, Scalars):
        labels: Any = as_labels(index.labels, index.labels.field[:])
    else:
        labels = index.labels or list(map(str, range(index.length)))
    return pd.Index(labels, dtype=str, name=index.name)


def _to_element(element: Element, index: Any, read: _Read) -> Any:
    if isinstance(element, Table):
        return to_frame(element.columns, index)
    if isinstance(element, Scalars):
        return element.read()[0]
    if element.frame_columns is None:
        return read(element)
    return pd.DataFrame(_in_memory(element), index, element.frame_columns or None)


def _in_memory(matrix: Matrix) -> Any:
    if matrix.layout == "dense":
        return matrix.field.dense().reshape(matrix.shape).astype(matrix.dtype, copy=False)
    return _scipy.to_csr_matrix(matrix.field[:]).asformat(matrix.layout)


def _lazy_reader(layout: Layout, fields: Mapping[str, Field]) -> _Read:
    from ._dask_arrays import samples_in_chunk

    # Cut at the same samples, X and its layers combine without rechunking.
    aligned = [each for each in (layout.x, *layout.layers.values()) if each]
    step = min((samples_in_chunk(fields[each.field.name]) for each in aligned), default=None)
    return partial(_lazy, fields, {each.field.name: step for each in aligned})


def _lazy(fields: Mapping[str, Field], steps: Mapping[str, int | None], matrix: Matrix) -> Any:
    from ._dask_arrays import to_dask

    field = fields[matrix.field.name]
    shaped = field if field.shape == matrix.shape else field.reshape(matrix.shape)
    array = to_dask(shaped, steps.get(field.name), "csr")
    return array.astype(matrix.dtype) if field.kind == "dense" else array
