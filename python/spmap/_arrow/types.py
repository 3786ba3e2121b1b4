"""What Arrow's types hold, whichever of its equivalent forms a writer has chosen."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: A pyarrow Array, DataType, Field, Schema or RecordBatch.
Arrow: TypeAlias = Any

#: The parts of the structs that hold a sparse sample, and a complex number.
SPARSE_PARTS = ("indices", "values")
COMPLEX_PARTS = ("real", "imag")

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def is_list(kind: Arrow) -> bool:
    return isinstance(kind, _LISTS) and not pa.types.is_map(kind)


def is_number(kind: Arrow) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    )


def is_complex(kind: Arrow) -> bool:
    return pa.types.is_struct(kind) and any(
        [(part.name, part.type) for part in kind] == [(name, floats) for name in COMPLEX_PARTS]
        for floats in (pa.float32(), pa.float64())
    )


def is_text(kind: Arrow) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def is_bytes(kind: Arrow) -> bool:
    return str(kind).startswith(("binary", "large_binary", "fixed_size_binary"))


def is_time(kind: Arrow) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_duration(kind))


def is_sparse(kind: Arrow) -> bool:
    """Whether it is a struct with a list of integers, `indices`, and one of numbers, `values`."""
    if not pa.types.is_struct(kind) or min(map(kind.get_field_index, SPARSE_PARTS)) < 0:
        return False
    lists = [plain_type(kind.field(name).type) for name in SPARSE_PARTS]
    if not all(map(is_list, lists)):
        return False
    index, value = (plain_type(each.value_type) for each in lists)
    return pa.types.is_integer(index) and (is_number(value) or is_complex(value))


def plain_type(kind: Arrow) -> Arrow:
    if isinstance(kind, pa.BaseExtensionType):
        return pa.bool_() if kind.extension_name == "arrow.bool8" else kind.storage_type
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return kind.value_type
    return kind


def plain_array(array: Arrow) -> Arrow:
    """`array` with the type that `plain_type` gives, but with offsets in place of string views."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage.cast(plain_type(array.type))
    elif pa.types.is_dictionary(array.type):
        return plain_array(array.dictionary).take(array.indices)
    elif pa.types.is_run_end_encoded(array.type):
        array = pc.run_end_decode(array)
    wide = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return array.cast(wide[array.type]) if str(array.type).endswith("_view") else array


def dtype_of(kind: Arrow) -> np.dtype[Any]:
    if is_complex(kind):
        return np.result_type(dtype_of(kind.field(0).type), np.complex64)
    return np.asarray(pa.array([], kind).to_numpy(zero_copy_only=False)).dtype


def meaning(kind: Arrow) -> Any:
    """A type as JSON, without what writers choose freely, such as the size of its offsets."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return str(kind)
    kind = plain_type(kind)
    if pa.types.is_struct(kind):
        return {part.name: meaning(part.type) for part in kind}
    if is_list(kind):
        return [meaning(kind.value_type)]
    if is_text(kind) or is_bytes(kind):
        return "text" if is_text(kind) else "bytes"
    return str(kind).replace("timestamp[s", "timestamp[ms")  # Parquet has no seconds.
