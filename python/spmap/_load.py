"""Whole tensors from a file."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Literal

from . import _core
from ._dataset import native_paths, open_native
from ._errors import make_error
from ._remote import DEFAULT_CACHE_SIZE, Places
from ._types import Io, StrPath

_TARGETS = ("scipy", "dense", "tensorflow", "torch")


def load(
    path: StrPath | Sequence[StrPath],
    *,
    to: Literal["scipy", "dense", "tensorflow", "torch"] = "scipy",
    verify: bool | None = None,
    io: Io = "mmap",
    storage_options: Mapping[str, Any] | None = None,
    cache_dir: StrPath | None = None,
    cache_size: int | str = DEFAULT_CACHE_SIZE,
) -> Any:
    """Returns the tensor in a file or dataset, or a dict of them if it has several fields.

    A plain matrix or dense field in one file is mapped, in constant time. Each call has its own
    copy-on-write mapping: the result may be changed in place, and the file never is.

    Args:
        path: A file, a dataset directory, a glob, a URL or a list of them, as for `open`.
        to: What a sparse field becomes. "scipy" gives a csr_array, or a coo_array if the field is
            not 2-D, with 16-bit floats as float32. With "scipy" and "dense", a dense field is an
            ndarray and a ragged one a `RaggedBatch`. "tensorflow" and "torch" give their tensors.
        verify: Whether to check the data first. None checks unless the result is mapped. SciPy
            trusts its indices, and can crash on a damaged file that was not verified.
        io: As for `open`. With "pread" or "direct" the result is a copy in memory.
        storage_options, cache_dir, cache_size: As for `open`. From a URL the result is a checked
            copy in memory.
    """
    if to not in _TARGETS:
        raise make_error(
            ValueError, f"to must be one of {', '.join(map(repr, _TARGETS))}, not {to!r}"
        )
    places = Places(storage_options, cache_dir, cache_size)
    names = native_paths(path, places)
    with places:
        data = open_native(names, verify is not False, io, "", True)
    tensors = {}
    for name in data.names:
        tensors[name] = _load_field(_core.Field(data, name), to, verify)
    return tensors if len(tensors) != 1 else tensors.popitem()[1]


def _load_field(field: _core.Field, to: str, verify: bool | None) -> Any:
    verify_copy = verify is not False
    if to == "tensorflow":
        from .tensorflow._tensors import to_tensor as to_tensorflow

        return to_tensorflow(field._load(verify_copy))
    if to == "torch":
        from .torch._tensors import to_tensor as to_torch

        return to_torch(field._load(verify_copy))
    if field.kind != "sparse":
        return field._load(verify)
    if to == "dense":
        return field._load(verify_copy).to_dense()
    return _load_for_scipy(field, verify)


@functools.cache
def _scipy_adapter() -> ModuleType:
    """Imports on first use. An import statement would cost time at every load."""
    from . import _scipy

    return _scipy


def _load_for_scipy(field: _core.Field, verify: bool | None) -> Any:
    scipy, verify_copy = _scipy_adapter(), verify is not False
    if not scipy.holds(field.dtype):
        _warn(f"SciPy has no {field.dtype}, so field {field.name!r} is copied to float32")
        return field._load(verify_copy).to_scipy()
    shape = field.shape
    if len(shape) != 2:
        return field._load(verify_copy).to_scipy()
    batch = field._load(verify)
    indptr, indices = batch.indptr, batch.indices
    if scipy.can_share(indptr, indices, shape):
        return scipy.from_canonical_csr(shape, indptr, indices, batch.values)
    if not field._is_mappable:
        return batch.to_scipy()
    _warn(
        f"SciPy needs pointers and indices of one type, so those of field {field.name!r} are "
        'widened to int64 in memory; save with index_dtype="int64" to load without a copy'
    )
    return (field._load(True) if verify is None else batch).to_scipy()


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)  # The caller of load().
