"""What the importers that are written in Python share."""

import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from .. import _core
from .._errors import FormatError, make_error
from .._schema import FieldSchema, least_widths, native_schema
from .._types import Array

TENSOR = "x"
LABEL = "y"
SAMPLE_NAME = "sample_name"
STRINGS = FieldSchema("ragged", (None,), np.uint8, "utf8")
CODES = FieldSchema("dense", (), np.int32)

_MAX_LISTED_NAMES = 20
_MAX_CATEGORIES = 1 << 20
_ALWAYS_ALLOWED_SAMPLE_BYTES = 64 << 20


def name_list(names: Iterable[str]) -> str:
    """The names in quotes, cut short if there are many."""
    quoted = [repr(name) for name in names]
    more = len(quoted) - _MAX_LISTED_NAMES
    listed = ", ".join(quoted[:_MAX_LISTED_NAMES]) or "none"
    return f"{listed} and {more} more" if more > 0 else listed


def require_library(file: str, action: str, package: str, extra: str) -> None:
    """`action` is "reading" or "writing"."""
    try:
        importlib.import_module(package)
    except ImportError as error:
        advice = f"{action} it needs {package}: pip install 'spmap[{extra}]'"
        missing = make_error(ImportError, advice, file=file)
        missing.name = package
        raise missing from error


def spans(count: int, step: int) -> Iterator[tuple[int, int]]:
    """Divides range(count) into parts of at most `step`, as (first, last)."""
    return ((first, min(first + step, count)) for first in range(0, count, step))


class Job:
    """The import of one input."""

    def __init__(self, path: Path, options: _core.ConvertOptions, sink: _core.ImportSink) -> None:
        #: It may be that of a scratch copy. In a FormatError, the driver puts the input's there.
        self.path = path
        self.options = options
        self.sink = sink
        self.batch_bytes = sink.batch_bytes()
        #: Allows for coordinates, a value, and NumPy's temporary arrays.
        self.batch_entries = max(1, self.batch_bytes // 32)
        #: Allows for a Python string or two.
        self.batch_samples = max(1, self.batch_bytes // 256)

    def fault(self, cause: str, part: str | None = None) -> FormatError:
        """An error to raise. `part` names the array or column that is at fault."""
        return make_error(FormatError, cause, file=self.path, part=part)

    def begin(
        self,
        format: str,
        fields: Mapping[str, FieldSchema],
        samples: int | None,
        *,
        unordered: bool = False,
        index_base: int | None = None,
        tensor: str | None = None,
        has_sample_axis: bool = True,
    ) -> None:
        """The tensor is by default "x", else the first sparse field, else the first."""
        self.sink.begin(
            format,
            native_schema(fields),
            samples,
            unordered,
            index_base,
            None if tensor is None else list(fields).index(tensor),
            has_sample_axis,
            least_widths(fields),
        )

    def note_left_out(self, what: str, names: Sequence[str]) -> None:
        if names:
            self.sink.note_left_out(f"{what} {name_list(names)}")

    def require_in_memory(self, what: str, size_bytes: int) -> None:
        limit = max(self.options.memory_bytes, _ALWAYS_ALLOWED_SAMPLE_BYTES)
        if size_bytes > limit:
            cause = f"takes {size_bytes} bytes, and the limit is {limit}; raise --memory"
            raise self.fault(f"{what} {cause}")


class LabelCodes:
    """Numbers text labels in the order in which they first occur. A missing one is -1."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._codes: dict[str, int] = {}

    def encode(self, labels: Iterable[str | None], categories: Iterable[str] = ()) -> Array:
        """`categories` are numbered first, in their order, whether they occur or not."""
        codes = self._codes
        known = len(codes)
        for text in categories:
            codes.setdefault(text, len(codes))
        encoded = [-1 if text is None else codes.setdefault(text, len(codes)) for text in labels]
        if len(codes) > _MAX_CATEGORIES:
            raise self._job.fault(f"has more than {_MAX_CATEGORIES} different labels")
        if len(codes) > known:
            self._job.sink.set_category_names(LABEL, list(codes))
        return np.array(encoded, np.int32)
