"""PyTorch tensors of every layout, as what the writer takes.

Coordinates are worked out here rather than by PyTorch's conversions, which lack some types and
layouts, and which may drop stored zeros or sum duplicates.
"""

from typing import Any

import numpy as np
import torch

from .._core import Input, RaggedBatch
from .._errors import make_error
from .._types import Array

_BY_ROWS = (torch.sparse_csr, torch.sparse_bsr)
_BY_COLUMNS = (torch.sparse_csc, torch.sparse_bsc)
_IN_BLOCKS = (torch.sparse_bsr, torch.sparse_bsc)


def from_tensor(tensor: torch.Tensor) -> Any:
    if tensor.is_meta:
        raise make_error(TypeError, "a tensor on the meta device has no values to store")
    if tensor.is_nested:
        return _from_nested(tensor)
    tensor = tensor.detach().cpu()
    bfloat16 = tensor.dtype == torch.bfloat16
    if tensor.layout == torch.sparse_csr and tensor.ndim == 2:
        indptr, indices = _bits(tensor.crow_indices()), _bits(tensor.col_indices())
        return Input.csr(tensor.shape, indptr, indices, _bits(tensor.values()), bfloat16=bfloat16)
    if tensor.layout == torch.sparse_coo:
        entries = _spread(_bits(tensor._indices()).T, _bits(tensor._values()))
    elif tensor.layout in _BY_ROWS + _BY_COLUMNS:
        entries = _from_compressed(tensor)
    else:
        values = _bits(tensor.to_dense())
        return Input.dense(values, bfloat16=True) if bfloat16 else values
    return Input.coo(tensor.shape, *entries, bfloat16=bfloat16)


def _bits(tensor: torch.Tensor) -> Array:
    """NumPy has no bfloat16, so that comes as int16."""
    tensor = tensor.resolve_conj().resolve_neg()
    try:
        array: Array = (
            tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
        ).numpy(force=True)
    except TypeError:
        raise make_error(
            TypeError,
            f"cannot store values of type {tensor.dtype}; convert them with to() or dequantize()",
        ) from None
    return array


def _spread(coordinates: Array, values: Array) -> tuple[Array, Array]:
    """Where each entry is an array, makes each of its values an entry, with further coordinates."""
    inner_shape = values.shape[1:]
    if not inner_shape:
        return coordinates, values
    inner = np.indices(inner_shape).reshape(len(inner_shape), -1).T
    outer = np.repeat(coordinates, len(inner), axis=0)
    return np.hstack([outer, np.tile(inner, (len(values), 1))]), values.reshape(-1)


def _from_compressed(tensor: torch.Tensor) -> tuple[Array, Array]:
    by_rows = tensor.layout in _BY_ROWS
    pointers = _bits(tensor.crow_indices() if by_rows else tensor.ccol_indices())
    minor = _bits(tensor.col_indices() if by_rows else tensor.row_indices()).reshape(-1)
    lengths = np.diff(pointers)
    lines = np.repeat(np.arange(lengths.size), lengths.reshape(-1))
    *batch, major = np.unravel_index(lines, [max(1, size) for size in lengths.shape])
    places = np.column_stack([*batch, *((major, minor) if by_rows else (minor, major))])

    values = _bits(tensor.values())
    inner_shape = values.shape[len(batch) + 1 :]
    coordinates, values = _spread(places, values.reshape(len(places), *inner_shape))
    if tensor.layout in _IN_BLOCKS:
        block, within = slice(len(batch), len(batch) + 2), slice(len(batch) + 2, len(batch) + 4)
        coordinates[:, block] = coordinates[:, block] * inner_shape[:2] + coordinates[:, within]
        coordinates = np.delete(coordinates, within, axis=1)
    return coordinates, values


def _from_nested(tensor: torch.Tensor) -> RaggedBatch:
    samples = [_bits(sample) for sample in tensor.unbind()]
    if len({sample.shape[1:] for sample in samples}) != 1 or samples[0].ndim == 0:
        raise make_error(
            ValueError, "a nested tensor must have samples that differ only in their first axis"
        )
    values = np.concatenate(samples)
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        values = values.view(ml_dtypes.bfloat16)
    return RaggedBatch(np.cumsum([0, *map(len, samples)]), values)
