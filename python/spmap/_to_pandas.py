"""`Dataset.to_pandas`. Imported on first use."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from . import _core
from ._errors import make_error
from ._scalars import Scalars, is_scalar

try:
    import pandas as pd
except ImportError as error:
    raise make_error(ImportError, "to_pandas needs pandas: pip install 'spmap[pandas]'") from error


def to_pandas(data: _core.Dataset) -> Any:
    data.rows([])  # Refuses a lone tensor that has no sample axis.
    fields = (_core.Field(data, name) for name in data.names)
    columns = {field.name: Scalars(field) for field in fields if is_scalar(field)}
    return to_frame(columns, pd.RangeIndex(len(data)))


def to_frame(columns: Mapping[str, Scalars], index: Any) -> Any:
    arrays = {name: _to_array(column) for name, column in columns.items()}
    return pd.DataFrame(arrays, index, columns=None if arrays else pd.Index([], dtype=object))


def _to_array(column: Scalars) -> Any:
    values, missing = column.read()
    if column.categories is not None:
        return pd.Categorical.from_codes(values, column.categories, column.ordered)
    if column.zone:
        times = pd.array(values).tz_localize("UTC")
        with suppress(KeyError, ValueError):  # The zone may be unknown on this machine.
            return times.tz_convert(column.zone)
        return times
    if missing is None:  # pandas 3 has a type for text, which it cannot infer from no strings.
        return pd.Index(values, dtype=str).values if column.field.content == "utf8" else values
    if values.dtype != object:
        array = pd.array(values, dtype=column.nullable)
        array[missing] = pd.NA
        return array
    values[missing] = np.nan
    return pd.array(values, "string") if str(column.nullable).startswith("string") else values
