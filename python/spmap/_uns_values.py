"""Attributes as the values of `uns`, for `to_anndata` and the .h5ad export alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._types import Array

UNNAMED_INDEX = "_index"
_FRAMES_OF_RANKING = ("pts", "pts_rest")
_TABLES_OF_RANKING = (
    *_FRAMES_OF_RANKING,
    "names",
    "scores",
    "pvals",
    "pvals_adj",
    "logfoldchanges",
)


@dataclass
class UnsFrame:
    """A data frame. Its first column is the index."""

    columns: dict[str, Array]


def uns_value(value: Any) -> Any:
    """JSON with arrays for the lists that fit one, and with the tables that can be recognised."""
    if isinstance(value, list):
        return _as_array(value)
    if not isinstance(value, dict):
        return value
    if next(iter(value), None) == UNNAMED_INDEX and (columns := _as_columns(value)):
        return UnsFrame(columns)
    is_ranking = _is_ranking(value)
    members = {}
    for key, member in value.items():
        if not (is_ranking and key in _TABLES_OF_RANKING and (columns := _as_columns(member))):
            members[key] = uns_value(member)
        elif key in _FRAMES_OF_RANKING:
            members[key] = UnsFrame(columns)
        else:
            members[key] = np.rec.fromarrays(
                list(columns.values()), [(name, each.dtype) for name, each in columns.items()]
            )
    return members


def _is_ranking(value: dict[str, Any]) -> bool:
    """Whether scanpy's rank_genes_groups made it. scanpy reads only records there."""
    params = value.get("params")
    return isinstance(params, dict) and "groupby" in params and "names" in value


def _as_columns(table: Any) -> dict[str, Array] | None:
    if not isinstance(table, dict) or not all(isinstance(each, list) for each in table.values()):
        return None
    columns = {name: _as_column(items) for name, items in table.items()}
    shapes = {getattr(each, "shape", ()) for each in columns.values()}
    return columns if len(shapes) == 1 and len(shapes.pop()) == 1 else None


def _as_column(items: list[Any]) -> Any:
    kinds = set(map(type, items)) - {type(None)}
    if kinds <= {float} or (None in items and kinds in ({str}, {int}, {bool})):
        filled = [np.nan if item is None else item for item in items]
        return np.array(filled, float if kinds <= {float} else object)
    return _as_array(items)


def _as_array(value: list[Any]) -> Any:
    items = np.array(value, object)
    kinds = set(map(type, items.ravel()))
    if kinds == {str}:
        return items
    if kinds == {bool} or kinds <= {int, float}:
        is_unsigned = kinds == {int} and items.min() >= 0 and 2**63 <= items.max() < 2**64
        numbers = np.array(value, np.uint64 if is_unsigned else None)
        if numbers.dtype != object and (int not in kinds or numbers.tolist() == value):
            return numbers
    return value
