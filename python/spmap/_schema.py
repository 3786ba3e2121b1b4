"""What the samples of a field have in common."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._errors import make_error, with_parts
from ._types import Content, Kind

ANY_SIZE = -1


def dtype_name(dtype: Any) -> str:
    """The library's name for a NumPy, TensorFlow or PyTorch value type."""
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    if name == "bfloat16":  # NumPy knows it only through ml_dtypes.
        return "bfloat16"
    from_framework = type(dtype).__module__.startswith(("tensorflow", "torch"))
    try:
        return str(np.dtype(name if from_framework else dtype).name)
    except TypeError as error:
        raise with_parts(error) from None


@dataclass(frozen=True)
class FieldSchema:
    """The kind, sample shape and value type of a field; see `Writer`.

    Attributes:
        kind: "sparse", "dense" or "ragged".
        sample_shape: The shape without the sample axis. The first size of a ragged field is None.
            That of a sparse field may be None, and then grows to fit the data.
        dtype: The value type, which is kept as its name.
        content: "utf8" or "bytes" if the samples of a ragged uint8 field are strings.
        open_width: The first size of a sparse field may grow beyond the one that is given. It
            plays no part in equality.
        hints: What the values were in pandas, AnnData or Arrow, as the JSON object of
            format/HINTS.md, or empty. spmap sets them, and they play no part in equality.
    """

    kind: Kind
    sample_shape: tuple[int | None, ...]
    dtype: DTypeLike
    content: Content = "numbers"
    open_width: bool = field(default=False, compare=False, repr=False)
    hints: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        shape = tuple(None if size is None else operator.index(size) for size in self.sample_shape)
        object.__setattr__(self, "sample_shape", shape)
        object.__setattr__(self, "dtype", dtype_name(self.dtype))


def native_schema(schema: Mapping[str, FieldSchema] | None) -> list[_core.FieldSchema]:
    if schema is None:
        return []
    if not isinstance(schema, Mapping) or not all(
        isinstance(each, FieldSchema) for each in schema.values()
    ):
        raise make_error(
            TypeError, f"schema must be a dict from field name to FieldSchema, not {schema!r}"
        )
    return [_native_field(name, each) for name, each in schema.items()]


def _native_field(name: str, schema: FieldSchema) -> _core.FieldSchema:
    shape = _native_shape(schema)
    native = _core.FieldSchema(name, schema.kind, str(schema.dtype), shape, schema.content)
    native.hints = schema.hints
    return native


def _native_shape(schema: FieldSchema) -> list[int]:
    shape = [ANY_SIZE if size is None else size for size in schema.sample_shape]
    return (
        [ANY_SIZE, *shape[1:]] if schema.open_width and schema.kind == "sparse" and shape else shape
    )


def least_widths(schema: Mapping[str, FieldSchema] | None) -> dict[str, int]:
    """The first sizes that `native_schema` leaves open."""
    return {
        name: each.sample_shape[0] or 0
        for name, each in (schema or {}).items()
        if each.open_width and each.sample_shape
    }
