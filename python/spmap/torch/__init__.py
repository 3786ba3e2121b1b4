"""The PyTorch adapter: what `spmap.Dataset.to_torch` returns, and a collate function."""

from ._batches import Batches
from ._collate import collate
from ._tensors import Bags

__all__ = ["Bags", "Batches", "collate"]
