"""A Dataset as a map-style dataset of torch.utils.data.DataLoader."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from .._core import SparseBatch
from .._errors import make_error, with_parts
from .._loader import PaddedBatch, SampleList
from ._tensors import layouts_by_field, to_tensor


def collate(
    samples: Sequence[Mapping[str, Any]] | Mapping[str, Any], *, layout: Any = None
) -> dict[str, Any]:
    """The `collate_fn` for a DataLoader over a `spmap.Dataset`. It returns a dict of tensors.

    Args:
        samples: What the DataLoader passes: the samples of one batch.
        layout: As for `spmap.Dataset.to_torch`; bind it with functools.partial.
    """
    batch: Mapping[str, Any]
    if isinstance(samples, SampleList):
        batch = samples.gather()
    elif isinstance(samples, Mapping):  # From a DataLoader whose sampler yields lists of rows.
        batch = samples
    elif len(samples) and all(isinstance(sample, Mapping) for sample in samples):
        batch = {name: _join(name, [sample[name] for sample in samples]) for name in samples[0]}
    else:
        raise make_error(
            TypeError, f"expected samples of a spmap.Dataset, which are dicts, not {samples!r:.60}"
        )
    layouts = layouts_by_field(layout, {name: _kind(value) for name, value in batch.items()})
    return {
        name: value if isinstance(value, list) else to_tensor(value, layouts.get(name))
        for name, value in batch.items()
    }


def _kind(value: Any) -> str:
    if isinstance(value, SparseBatch):
        return "sparse"
    return "dense" if isinstance(value, np.ndarray) else "ragged"


def _join(name: str, samples: list[Any]) -> Any:
    """Samples that were read one at a time, as through a ConcatDataset."""
    first = samples[0]
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, PaddedBatch):
        return PaddedBatch(
            *(None if each[0] is None else np.stack(each) for each in zip(*samples, strict=True))
        )
    if isinstance(first, SparseBatch):
        if len(shapes := {sample.shape for sample in samples}) > 1:
            raise with_parts(
                ValueError(f"the samples of field {name!r} differ in shape: {sorted(shapes)}"),
                field=name,
            )
        indices = [sample.indices for sample in samples]
        values = np.concatenate([sample.values for sample in samples])
        shape = (len(samples), *first.shape)
        indptr = np.cumsum([0, *map(len, indices)])
        return SparseBatch(indptr, np.concatenate(indices), values, shape)
    if len({np.shape(sample) for sample in samples}) > 1:
        # Alone, a ragged sample looks dense, so the result's type would depend on chance.
        cause = (
            f"the samples of field {name!r} differ in shape; to batch a ragged field of several "
            "datasets, join them with spmap.concatenate"
        )
        raise with_parts(ValueError(cause), field=name)
    return np.stack(samples)


def _stack_padded(samples: Sequence[PaddedBatch], **_: Any) -> PaddedBatch:
    members = zip(*samples, strict=True)
    return PaddedBatch(*(None if each[0] is None else torch.stack(each) for each in members))


# For a DataLoader that batches the samples of `to_torch(None, pad=...)`. Left to itself,
# default_collate refuses the None of a ragged field; this map is its documented extension.
default_collate_fn_map[PaddedBatch] = _stack_padded
