"""Turns other libraries' tensors into what the binding reads. It calls these when it must."""

import sys
from typing import Any

import numpy as np

from . import _core
from ._categorical import Categorical
from ._errors import make_error
from ._sparse_inputs import from_pydata, from_scipy
from ._types import Array

_NUMBERS = (int, float, complex, np.number, np.bool_)
_OWN_TENSORS = (_core.Marked, _core.Input, _core.SparseBatch, _core.RaggedBatch, Categorical)


def sparse(array: Any) -> _core.Marked:
    """Marks a dense array to be stored as a sparse field, without its zeros.

    Give the result to `save`, `Writer`, `update` or `Dataset.assign` as a field.
    """
    return _core.Marked("sparse", array)


def ragged(array: Any) -> _core.Marked:
    """Marks samples whose first axis varies in length, to be stored as a ragged field.

    Args:
        array: One array for the one sample of `Writer.append`, or a list of arrays for the many of
            `save` and `Writer.extend`.
    """
    return _core.Marked("ragged", array)


def _library_of(value: object) -> str | None:
    """Which library's tensor this is, found without importing any."""
    for name, classes in (
        ("scipy.sparse", ("sparray", "spmatrix")),
        ("sparse", ("SparseArray",)),
        ("torch", ("Tensor",)),
        ("tensorflow", ("Tensor", "SparseTensor", "RaggedTensor", "Variable")),
    ):
        module = sys.modules.get(name)
        if module and isinstance(value, tuple(getattr(module, each, ()) for each in classes)):
            return name
    from_session = _type_name(value) in ("SparseTensorValue", "RaggedTensorValue")
    return "tensorflow" if from_session else None


def is_tensor(value: object) -> bool:
    """Whether `value` is one whole tensor, rather than an iterable of samples."""
    return (
        isinstance(value, _OWN_TENSORS)
        or hasattr(value, "__array__")
        or _library_of(value) is not None
    )


def simplify(value: Any) -> Any:
    """`value` as an ndarray, a string, an Input or a batch."""
    library = _library_of(value)
    if library == "scipy.sparse":
        return from_scipy(value)
    if library == "sparse":
        return from_pydata(value)
    if library == "torch":
        from .torch._storing import from_tensor as from_torch

        return from_torch(value)
    if library == "tensorflow":
        from .tensorflow._tensors import from_tensor as from_tensorflow

        return from_tensorflow(value)
    if _is_sparse_frame(value):
        return from_scipy(value.sparse.to_coo())
    if is_frame(value) and (numbers := numbers_in_frame(value)) is not None:
        return numbers
    if isinstance(value, _core.Field):
        return value._load(True)
    if isinstance(value, Categorical):
        raise make_error(
            TypeError,
            "categorical() would lose its names here; give it as a whole field to save, "
            "serialize or Writer.extend",
        )
    if isinstance(value, np.ma.MaskedArray):
        raise make_error(
            TypeError, "a masked array would lose its mask; store array.filled() instead"
        )
    if isinstance(value, list | tuple):
        return _from_list(value)
    if isinstance(value, range):
        return _from_array(exact_array(value))
    if hasattr(value, "__array__"):
        return _from_array(np.asarray(value))
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, int | float | complex):
        return _from_array(np.asarray(value))
    raise make_error(
        TypeError, f"expected an array, sparse tensor, number or string, not {_type_name(value)}"
    )


def is_frame(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _is_sparse_frame(value: Any) -> bool:
    """With another fill, such as NaN, what a column leaves out is not zero."""
    if not is_frame(value) or value.shape[1] == 0:
        return False
    pandas = sys.modules["pandas"]
    return all(
        isinstance(dtype, pandas.SparseDtype)
        and dtype.subtype.kind in "biufc"
        and not pandas.isna(dtype.fill_value)
        and dtype.fill_value == 0
        for dtype in set(value.dtypes)
    )


def numbers_in_frame(frame: Any) -> Array | None:
    """Like np.asarray, which makes objects of bools among numbers, and rounds large integers."""
    dtypes = {getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes}
    if not dtypes or not all(
        isinstance(each, np.dtype) and each.kind in "biufc" for each in dtypes
    ):
        return None
    common = np.result_type(*dtypes)
    if common.kind in "biu":
        if not frame.isna().any(axis=None):
            return np.asarray(frame.to_numpy(common))
        common = np.dtype(np.float64)
    for name, column in frame.select_dtypes("integer").items():
        if ((column > 2**53) | (column < -(2**53))).any():
            raise make_error(
                ValueError, f"the integers of column {name!r} would be rounded to {common}"
            )
    return np.asarray(frame.to_numpy(common, na_value=np.nan))


def _type_name(value: object) -> str:
    return type(value).__name__


def is_list_of_numbers(value: object) -> bool:
    """Whether `value` is a list, nested or not, of nothing but numbers."""
    return (
        isinstance(value, list | tuple)
        and len(value) > 0
        and all(isinstance(item, _NUMBERS) or is_list_of_numbers(item) for item in value)
    )


def _holds_only_integers(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return all(map(_holds_only_integers, value))
    return isinstance(value, int) or np.asarray(value).dtype.kind in "biu"


def exact_array(value: Any) -> Array:
    """Like np.asarray, which rounds to float64 if some integers are uint64 and others signed."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise make_error(
            ValueError,
            "the items differ in shape; wrap samples of different lengths in spmap.ragged()",
        ) from error
    if array.dtype != np.float64 or not array.size or not _holds_only_integers(value):
        return array
    integers = [int(item) for item in np.asarray(value, dtype=object).flat]
    return np.array(integers, _integer_type(min(integers), max(integers))).reshape(array.shape)


def _exact_concatenate(arrays: list[Array]) -> Array:
    dtypes = {array.dtype for array in arrays}
    if any(dtype.kind not in "biu" for dtype in dtypes) or np.result_type(*dtypes).kind != "f":
        return np.concatenate(arrays)
    least = min(int(array.min(initial=0)) for array in arrays)
    most = max(int(array.max(initial=0)) for array in arrays)
    return np.concatenate(arrays, dtype=_integer_type(least, most), casting="unsafe")


def _integer_type(least: int, most: int) -> type[np.integer[Any]]:
    if least < 0 and most >= 2**63:
        raise make_error(ValueError, f"no integer type holds both {least} and {most}")
    return np.int64 if least < 0 else np.uint64


def _from_list(items: list[Any] | tuple[Any, ...]) -> Any:
    # NumPy would drop the NULs that end a string, and turn numbers among strings into text.
    if any(isinstance(item, str | bytes) for item in items):
        return _core.Input.strings(list(items))
    if items and _library_of(items[0]) in ("scipy.sparse", "sparse"):
        raise make_error(
            TypeError, "a list of sparse tensors is not a tensor; append them one at a time"
        )
    return _from_array(exact_array(items))


def _from_array(array: Array) -> Any:
    if array.dtype.kind not in "OSTU":
        return array
    if array.ndim == 0 and isinstance(array.item(), str | bytes):
        return array.item()
    if array.ndim == 1 and all(isinstance(item, str | bytes) for item in array):
        return _core.Input.strings(array.tolist())
    raise make_error(
        TypeError,
        f"cannot store an array of shape {array.shape} and dtype {array.dtype}: expected numbers "
        "of at most 64 bits, or one string for each sample; for strings with gaps, use "
        "spmap.categorical",
    )


def join_ragged(samples: Any) -> Any:
    """Many samples of a ragged field as one tensor."""
    if _library_of(samples) == "tensorflow":
        samples = simplify(samples)
    if isinstance(samples, _core.RaggedBatch | _core.Input):
        return samples
    samples = list(samples)
    if any(isinstance(sample, str | bytes) for sample in samples):
        return _core.Input.strings(samples)
    arrays = [exact_array(sample) for sample in samples]
    if any(array.ndim == 0 for array in arrays):
        raise make_error(
            ValueError, "expected one array for each sample of a ragged field, not a number"
        )
    offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int64)
    # An empty list counts as float64, which must not decide the type.
    filled = [array for array in arrays if len(array)] or arrays[:1] or [np.empty(0)]
    return _core.RaggedBatch(offsets, _exact_concatenate(filled))
