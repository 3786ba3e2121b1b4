"""Batches as PyTorch tensors, which share their memory where they can."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .._core import RaggedBatch, SparseBatch, as_matrix, has_sample_axis, to_coo
from .._errors import make_error, with_parts
from .._loader import PaddedBatch
from .._types import Array, Coo

_LAYOUTS = ("csr", "coo", "dense", "bag")
_LAYOUT_NAMES = {torch.sparse_csr: "csr", torch.sparse_coo: "coo", torch.strided: "dense"}


class Bags(NamedTuple):
    """The arguments of torch.nn.EmbeddingBag, with one bag for each sample: `layer(*bags)`.

    Attributes:
        input: The indices of a sparse field, or the values of a ragged one, of all samples in turn.
        offsets: Where each sample begins in `input`.
        per_sample_weights: The values of a sparse field; None for a ragged field.
    """

    input: torch.Tensor
    offsets: torch.Tensor
    per_sample_weights: torch.Tensor | None


class Parts(NamedTuple):
    """A field of a batch as strided tensors on the host, which can be copied anywhere."""

    tensors: Sequence[torch.Tensor | None]
    #: Makes the field from these tensors, or from their copies on the device that it is given.
    join: Callable[[Sequence[Any], torch.device | None], Any]


def layout_name(layout: Any) -> str | None:
    name = _LAYOUT_NAMES.get(layout, layout) if isinstance(layout, torch.layout) else layout
    if name is not None and name not in _LAYOUTS:
        raise make_error(
            ValueError, f"layout must be 'csr', 'coo', 'dense' or 'bag', not {layout!r}"
        )
    return name


def layouts_by_field(layout: Any, kinds: Mapping[str, str]) -> dict[str, str | None]:
    """`layout` is for all sparse fields, or a dict by field name."""
    if not isinstance(layout, Mapping):
        chosen = layout_name(layout)
        return {name: chosen for name, kind in kinds.items() if kind == "sparse"}
    layouts = {name: layout_name(each) for name, each in layout.items()}
    for name, chosen in layouts.items():
        if name not in kinds:
            raise with_parts(
                KeyError(f"layout names {name!r}, but the fields are {list(kinds)}"), field=name
            )
        if chosen is not None and kinds[name] != "sparse":
            _require_layout(chosen, kinds[name], name)
    return layouts


def _require_layout(layout: str, kind: str, field: str | None = None) -> None:
    only = "bag" if kind == "ragged" else "dense"
    if layout != only:
        what = "this batch" if field is None else f"field {field!r}"
        cause = f"{what} is {kind}, so its layout can only be {only!r}, not {layout!r}"
        raise with_parts(ValueError(cause), field=field)


def to_tensor(
    value: SparseBatch | RaggedBatch | PaddedBatch | Coo | Array, layout: Any = None
) -> Any:
    tensors, join = batch_parts(value, layout_name(layout))
    return join(tensors, None)


def to_sample(value: SparseBatch | RaggedBatch | PaddedBatch | Array, layout: str | None) -> Any:
    """The only sample of a batch, without the sample axis."""
    tensors, join = sample_parts(value, layout)
    return join(tensors, None)


def batch_parts(
    value: SparseBatch | RaggedBatch | PaddedBatch | Coo | Array, layout: str | None
) -> Parts:
    if isinstance(value, SparseBatch):
        return _from_sparse(value, layout or ("csr" if len(value.shape) == 2 else "coo"))
    if isinstance(value, RaggedBatch):
        return _from_ragged(value, layout)
    if isinstance(value, PaddedBatch):
        return Parts([None if part is None else from_array(part) for part in value], _as_padded)
    return _from_coo(*value) if isinstance(value, tuple) else Parts([from_array(value)], _as_it_is)


def sample_parts(
    value: SparseBatch | RaggedBatch | PaddedBatch | Array, layout: str | None
) -> Parts:
    if layout == "bag":
        return batch_parts(value, layout)
    if isinstance(value, RaggedBatch):
        if value.content != "numbers":
            return Parts([], lambda *_: value[0])
        return batch_parts(value.values, None)
    if not isinstance(value, SparseBatch):
        tensors, join = batch_parts(value, None)
        return Parts([None if tensor is None else tensor[0] for tensor in tensors], join)
    if layout == "csr":  # It has no form for a vector, so the sample stays a row.
        return batch_parts(value, layout)
    coordinates, values, shape = to_coo(value)
    return _from_coo(coordinates[:, 1:], values, shape[1:])


def _as_it_is(tensors: Sequence[Any], _: object) -> torch.Tensor:
    return tensors[0]


def _as_padded(tensors: Sequence[Any], _: object) -> PaddedBatch:
    return PaddedBatch(*tensors)


def _as_bags(tensors: Sequence[Any], _: object) -> Bags:
    return Bags(*tensors)


def _as_jagged(tensors: Sequence[Any], _: object) -> torch.Tensor:
    return torch.nested.nested_tensor_from_jagged(*tensors)


def from_array(array: Array) -> torch.Tensor:
    if not array.flags.writeable:  # PyTorch has no read-only tensors.
        array = array.copy()
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _sparse_values(values: Array) -> torch.Tensor:
    """PyTorch can do nothing with a sparse uint16, uint32 or uint64, not even densify it."""
    if values.dtype.kind != "u" or values.itemsize == 1:
        return from_array(values)
    if values.itemsize == 8 and (largest := int(values.max(initial=0))) >= 2**63:
        raise make_error(
            ValueError,
            f"PyTorch has no sparse uint64, and {largest} does not fit int64; ask for the dense "
            "layout, or for a floating dtype",
        )
    return torch.from_numpy(values.astype(np.int32 if values.itemsize == 2 else np.int64))


def _from_coo(coordinates: Array, values: Array, shape: tuple[int, ...]) -> Parts:
    return Parts(
        [torch.from_numpy(coordinates.T.copy()), _sparse_values(values)],
        lambda tensors, device: torch.sparse_coo_tensor(
            *tensors, shape, device=device, check_invariants=False, is_coalesced=True
        ),
    )


def _from_sparse(batch: SparseBatch, layout: str) -> Parts:
    if layout == "dense":
        return batch_parts(batch.to_dense(), None)
    if layout == "coo":
        return _from_coo(*to_coo(batch))
    if layout == "csr" and len(batch.shape) == 2:
        batch = as_matrix(batch)
    indptr, indices = batch.indptr, batch.indices
    if indptr.dtype != indices.dtype:
        indptr, indices = (each.astype(np.int64, copy=False) for each in (indptr, indices))
    if layout == "bag":
        return Parts([from_array(each) for each in (indices, indptr[:-1], batch.values)], _as_bags)
    # CSR has two axes, so samples are flattened.
    width = math.prod(batch.shape[1:] if has_sample_axis(batch) else batch.shape)
    return Parts(
        [from_array(indptr), from_array(indices), _sparse_values(batch.values)],
        lambda tensors, device: torch.sparse_csr_tensor(
            *tensors, (len(indptr) - 1, width), device=device, check_invariants=False
        ),
    )


def _from_ragged(batch: RaggedBatch, layout: str | None) -> Parts:
    offsets = batch.offsets.astype(np.int64, copy=False)
    if layout is None:
        if batch.content != "numbers":
            return Parts([], lambda *_: batch.tolist())
        return Parts([from_array(batch.values), from_array(offsets)], _as_jagged)
    _require_layout(layout, "ragged")
    if batch.content != "numbers" or batch.dtype.kind not in "iu" or batch.values.ndim != 1:
        held = batch.dtype if batch.content == "numbers" else "strings"
        raise make_error(
            TypeError, f"a bag needs a list of integers, not {held} of shape {batch.shape[1:]}"
        )
    return Parts([_sparse_values(batch.values).long(), from_array(offsets[:-1]), None], _as_bags)
