"""The statistics and products of a field."""

from typing import NamedTuple

from ._types import Array


class ColumnStats(NamedTuple):
    sum: Array


class SampleStats(NamedTuple):
    sum: Array
