"""The statistics and products of a field."""

import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._errors import make_error
from ._types import Array

_PLAIN_OPERANDS = (np.ndarray, np.memmap, list, tuple)


class ColumnStats(NamedTuple):
    """One item for each column. `count` is int64, and the others are float64.

    Attributes:
        count: The stored entries.
        sum: Their sum.
        mean: The sum over the number of samples.
        variance: With the zeros, and divided by the number of samples.
    """

    count: Array  # type: ignore[assignment]
    sum: Array
    mean: Array
    variance: Array


class SampleStats(NamedTuple):
    """One item for each sample: its stored entries as int64, and their sum as float64."""

    count: Array  # type: ignore[assignment]
    sum: Array


def column_stats(field: _core.Field) -> ColumnStats:
    return ColumnStats(*_core.column_stats(field))


def sample_stats(field: _core.Field) -> SampleStats:
    return SampleStats(*_core.sample_stats(field))


def multiply(field: _core.Field, dense: Any) -> Array:
    """`field @ dense`"""
    _refuse_sparse(field, dense)
    return _core.multiply(field, dense, False)


def multiply_from_left(field: _core.Field, dense: Any) -> Array:
    """`dense @ field`"""
    _refuse_sparse(field, dense)
    dense = np.asarray(dense)
    if len(field.shape) == 2 and (dense.ndim not in (1, 2) or dense.shape[-1] != len(field)):
        cause = (
            f"cannot multiply an operand of the shape {list(dense.shape)} by the shape "
            f"{list(field.shape)}: expected [{len(field)}] or [k, {len(field)}]"
        )
        raise make_error(ValueError, cause, field=field.name)
    return _core.multiply(field, dense.T, True).T


def streams(field: Any, operand: Any) -> bool:
    """Whether their product is ours. NumPy and the frameworks can read a dense field themselves."""
    if not isinstance(field, _core.Field):
        return False
    if field.kind == "sparse" or field.content != "numbers":
        return True
    if len(field.shape) != 2 or field.kind != "dense" or type(operand) not in _PLAIN_OPERANDS:
        return False
    given = np.asarray(operand)
    return given.ndim <= 2 and (
        given.dtype.char in "?bhilqBHILQefdFD" or given.dtype == field.dtype
    )


def apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Streams `array @ field`. For all else NumPy reads a field as the sequence of its samples."""
    if ufunc is np.matmul and method == "__call__" and not options:
        left, right = inputs
        if streams(left, right):
            return multiply(left, right)
        if streams(right, left):
            return multiply_from_left(right, left)
    if method == "at" and isinstance(inputs[0], _core.Field):
        return NotImplemented
    if any(isinstance(out, _core.Field) for out in options.get("out", ())):
        return NotImplemented
    for value in inputs:
        if isinstance(value, _core.Field) and value.kind == "sparse" and len(value.shape) > 1:
            cause = f"NumPy's {ufunc.__name__} cannot take a sparse field; use its views, such as"
            raise make_error(TypeError, f"{cause} scale and log1p, or dense()", field=value.name)
    options = {name: _read_if_field(value) for name, value in options.items()}
    return getattr(ufunc, method)(*map(_read_if_field, inputs), **options)


def to_operator(field: _core.Field) -> Any:
    from scipy.sparse.linalg import LinearOperator

    if field.kind == "ragged" or len(field.shape) != 2:
        multiply(field, ())  # Raises, with the reason.
    # SciPy's solvers work in the operator's type, and have none for integers or 16-bit floats.
    dtype = np.dtype("f8") if field.dtype.kind in "biu" else np.result_type(field.dtype, "f4")
    forward, adjoint = partial(_apply, field, dtype, False), partial(_apply, field, dtype, True)
    return LinearOperator(
        field.shape, matvec=forward, matmat=forward, rmatvec=adjoint, rmatmat=adjoint, dtype=dtype
    )


def _apply(field: _core.Field, dtype: np.dtype[Any], adjoint: bool, dense: Any) -> Array:
    _refuse_sparse(field, dense)
    dense = np.asarray(dense, np.result_type(dtype, dense.dtype))
    if adjoint and dtype.kind == "c":
        return _core.multiply(field, dense.conj(), True).conj()
    return _core.multiply(field, dense, adjoint)


def _refuse_sparse(field: _core.Field, operand: Any) -> None:
    """Its dense form may be vast, so the caller has to ask for that."""
    scipy_sparse = sys.modules.get("scipy.sparse")
    if scipy_sparse is not None and scipy_sparse.issparse(operand):
        method = "toarray"
    elif isinstance(operand, _core.SparseBatch):
        method = "to_dense"
    elif isinstance(operand, _core.Field) and operand.kind == "sparse":
        method = "dense"
    else:
        return
    cause = f"a product needs a dense operand, not a sparse {type(operand).__name__}"
    raise make_error(TypeError, f"{cause}; call its {method}() first", field=field.name)


def _read_if_field(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _core.Field) else value
