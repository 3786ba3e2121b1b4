"""Memory-mapped sparse tensors: save once, reload instantly, draw random batches.

For example::

    spmap.save("train.spmap", {"x": matrix, "y": labels})
    data = spmap.open("train.spmap")
    for batch in data.batches(512, shuffle=True):
        batch["x"].to_scipy(), batch["y"]
"""

import importlib as _importlib
import typing as _typing

from ._cache import cached
from ._categorical import categorical
from ._core import RaggedBatch, SparseBatch
from ._core import __version__ as __version__
from ._dataset import Dataset, concatenate, open, restore
from ._errors import CorruptError, Error, FormatError
from ._field import Field
from ._formats import ConvertSummary, convert
from ._inputs import ragged, sparse
from ._load import load
from ._loader import Loader, PaddedBatch
from ._schema import FieldSchema
from ._update import update
from ._writer import Writer, clean, save, serialize

__all__ = [
    "ConvertSummary",
    "CorruptError",
    "Dataset",
    "Error",
    "Field",
    "FieldSchema",
    "FormatError",
    "Loader",
    "PaddedBatch",
    "RaggedBatch",
    "SparseBatch",
    "Writer",
    "cached",
    "categorical",
    "clean",
    "concatenate",
    "convert",
    "load",
    "open",
    "ragged",
    "restore",
    "save",
    "serialize",
    "sparse",
    "update",
]

if _typing.TYPE_CHECKING:
    from . import dask as dask
    from . import torch as torch
else:

    def __getattr__(name):
        # On first use, so that `import spmap` imports no framework.
        if name in ("dask", "torch"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
