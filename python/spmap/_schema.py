"""What the samples of a field have in common."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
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
    """

    kind: Kind
    sample_shape: tuple[int | None, ...]
    dtype: DTypeLike
    content: Content = "numbers"

    def __post_init__(self) -> None:
        shape = tuple(None if size is None else operator.index(size) for size in self.sample_shape)
        object.__setattr__(self, "sample_shape", shape)
        object.__setattr__(self, "dtype", dtype_name(self.dtype))


def native_schema(schema: Mapping[str, FieldSchema] | None) -> list[_core.FieldSchema]:
    if schema is None:
        return []
    if not isinstance(schema, Mapping) or not all(
        isinstance(field, FieldSchema) for field in schema.values()
    ):
        raise make_error(
            TypeError, f"schema must be a dict from field name to FieldSchema, not {schema!r}"
        )
    return [
        _core.FieldSchema(
            name,
            field.kind,
            str(field.dtype),
            [ANY_SIZE if size is None else size for size in field.sample_shape],
            field.content,
        )
        for name, field in schema.items()
    ]
