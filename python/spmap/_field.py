"""One field of a dataset. Its indexing is in the binding."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import ArrayLike

from . import _core, _math
from ._column_data import ColumnData
from ._columns import check_index, names_or_numbers, real_numbers, refusal
from ._errors import make_error, with_parts
from ._recipe import Made, Recipe, field_view, make, steps_of, view
from ._types import Array


class Field(_core.Field):
    """One field of a `Dataset`, such as `data["x"]`, or a view of one.

    `field[rows]` takes an int, slice, list, array or mask, by NumPy's rules. It returns a
    `SparseBatch`, an ndarray or a `RaggedBatch`; an int gives one sample, without the sample axis.
    `len(field)` counts the samples, and a loop gives them one by one. `field @ dense` and `dense @
    field` stream a field of two axes on all cores, and give an ndarray.

    The columns of a field are the first axis of a sample. A view copies no sample: its steps work
    on each sample as it is read, in the order written. A field keeps its files open, and may be
    used from any thread and after fork.
    """

    __module__ = "spmap"

    def __init__(self, data: _core.Dataset, name: str, recipe: Recipe) -> None:
        super().__init__(data, name)
        self._data = data
        self._recipe = recipe
        self._shared: list[Made] = []

    @cached_property
    def column_names(self) -> list[str] | None:
        """A list with the name of each column, or None. It is read on first use."""
        return self._column_names() or None

    @cached_property
    def category_names(self) -> list[str] | None:
        """A list of what the values 0, 1, ... stand for, or None. It is read on first use."""
        return self._category_names() or None

    @cached_property
    def column_data(self) -> Mapping[str, Array]:
        """A read-only mapping from name to an array with one item for each column.

        Each array is read on first use. Strings and categories come as arrays of objects.
        """
        return ColumnData(self._column_data())

    def _view(self, method: str, *arguments: Any) -> "Field":
        recipe = Recipe(field_view, (self._recipe, self.name, method, *arguments))
        return Field(field_view(self._data, self.name, method, *arguments), self.name, recipe)

    def select_columns(
        self,
        columns: Iterable[str] | ArrayLike | slice,
        missing: Literal["error", "zero"] = "error",
    ) -> "Field":
        """A view of these columns, which are the first axis of a sample.

        Args:
            columns: Names, numbers, a mask or a slice; in any order, and with repeats.
            missing: A column that the field lacks is an error, or with "zero" all zeros.
        """
        chosen = names_or_numbers(self, columns)
        method = "_select_named" if isinstance(chosen, list) else "_select_numbered"
        return self._view(method, chosen, str(missing))

    def normalize(self, norm: Literal["l1", "l2"] = "l1", total: float = 1.0) -> "Field":
        """A view in which each whole sample is scaled to the norm `total`. Zeros stay zeros.

        It takes a real sparse field, and gives float32, or float64 if that was stored.

        Args:
            norm: "l1" is the sum of the magnitudes, and "l2" the root of the sum of the squares.
            total: The norm that each sample gets.
        """
        given: object = norm
        if isinstance(given, int | float):
            raise refusal(self, ValueError, f"norm is 'l1' or 'l2'; give total={given} by name")
        number = real_numbers(self, "total", total)
        if number.ndim:
            raise refusal(self, TypeError, f"total must be one number, not {number.size}")
        return self._view("_normalize", str(norm), float(number))

    def log1p(self) -> "Field":
        """A view with log(1 + value) for each value.

        It takes a real sparse field, and gives float32, or float64 if that was stored.
        """
        return self._view("_log1p")

    def scale(self, factors: ArrayLike) -> "Field":
        """A view in which each column is multiplied by its factor.

        It takes a real sparse field, and gives float32, or float64 if that was stored.

        Args:
            factors: A finite number for each column, or one for all.
        """
        check_index(factors, self._column_names, field=self.name)
        numbers = real_numbers(self, "factors", factors)
        if numbers.ndim == 0:
            return self._view("_scale_all", float(numbers))
        # SciPy's sums over the samples have the shape (1, columns).
        if numbers.shape not in ((numbers.size,), (1, numbers.size)):
            raise refusal(
                self, ValueError, f"expected a factor for each column, not shape {numbers.shape}"
            )
        return self._view("_scale_columns", numbers.ravel())

    def top_k(self, k: int) -> "Field":
        """A view with the `k` entries of each sample that have the largest magnitudes.

        Of equal ones, the lower index is kept. NaN counts as the largest.
        """
        if not hasattr(k, "__index__"):
            raise refusal(self, TypeError, f"k must be an integer, not {k!r}")
        return self._view("_top_k", max(-(2**63), min(operator.index(k), 2**63 - 1)))

    def sum(self) -> Any:
        """The sum over all samples, streamed, in the shape of one sample.

        It is a coo_array for a sparse field, and an ndarray for a dense one. Integers sum to 64
        bits, and overflow is a ValueError. Floats are added as float64, and returned in their own
        type, or as float32 if that has 16 bits.
        """
        if self.kind == "sparse" and (len(self.shape) > 1 or not has_sample_axis(self)):
            from . import _scipy

            return _scipy.from_coo(self._sum())
        coordinates, values, shape = self._sum()
        total = np.zeros(shape, values.dtype)
        total[tuple(coordinates.T)] = values
        return total if len(self.shape) > 1 else total[0]

    def column_stats(self) -> _math.ColumnStats:
        """The statistics of each column of a real field of two axes, streamed on all cores.

        Returns:
            A named tuple of the arrays `count` (the stored entries, as int64), and `sum`, `mean`
            and `variance` (as float64). The mean and the variance include the zeros, and divide by
            the number of samples.
        """
        return _math.column_stats(self)

    def sample_stats(self) -> _math.SampleStats:
        """The statistics of each sample of a real field of two axes, streamed on all cores.

        Returns:
            A named tuple of the arrays `count` (the stored entries, as int64) and `sum` (as
            float64).
        """
        return _math.sample_stats(self)

    def __matmul__(self, dense: ArrayLike) -> Any:
        return _math.multiply(self, dense) if _math.streams(self, dense) else NotImplemented

    def __rmatmul__(self, dense: ArrayLike) -> Any:
        is_ours = _math.streams(self, dense)
        return _math.multiply_from_left(self, dense) if is_ours else NotImplemented

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _math.apply_ufunc(ufunc, method, *inputs, **options)

    def to_operator(self) -> Any:
        """A SciPy LinearOperator, with its transpose, that streams the field for each product."""
        return _math.to_operator(self)

    def reshape(self, *shape: int | Sequence[int]) -> "Field":
        """A view whose samples have another shape, such as `x.reshape(-1, 3, 31, 31)`.

        As in NumPy, `shape` begins with the sample axis, and one size may be -1. The number of
        samples cannot change. The shape of one sample, written out, is taken too.
        """
        arguments = ("reshape", self.name, sample_shape_of(self, shape))
        recipe = Recipe(view, (self._recipe, *arguments))
        return Field(view(self._data, *arguments), self.name, recipe)

    def squeeze(self, axis: int | Sequence[int] | None = None) -> "Field":
        """A view without the given axes of size 1, or without all such. The sample axis stays."""
        shape = self.shape
        if axis is None:
            axes = {each for each in range(1, len(shape)) if shape[each] == 1}
        else:
            axes = {_squeezed_axis(shape, each) for each in np.atleast_1d(axis).tolist()}
        if not axes:
            return self
        kept = [size for each, size in enumerate(shape) if each not in axes]
        return self.reshape([len(self), *(-1 if size is None else size for size in kept[1:])])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _remake_last, (steps_of(self._recipe), self.name)

    def __repr__(self) -> str:
        return f"<spmap.Field {self.name!r}: {describe(self)}>"


def _remake(recipe: Recipe, name: str) -> Field:
    native, shared = make(recipe)
    field = Field(native, name, recipe)
    field._shared = shared
    return field


def _remake_last(steps: list[Recipe], name: str) -> Field:
    return _remake(steps[-1], name)


def describe(field: Field) -> str:
    """A line for a repr. It reads no sample, so it leaves out nnz, which a view has to count."""
    if field.content != "numbers":
        return f"{field.content} strings, {len(field):,} samples"
    packed = ", packed" if field.encoding == "packed" else ""
    return f"{field.kind} {field._schema.dtype} {field.shape}{packed}"


def has_sample_axis(field: Field) -> bool:
    """False for a lone tensor of rank 1, whose one axis does not count samples."""
    return field._data.has_sample_axis


def read_chunk(field: Field, first: int, end: int) -> Any:
    """`field[first:end]`, or the whole of a lone tensor of rank 1, which has no such slices."""
    return field[first:end] if has_sample_axis(field) else field._load(True)


def _squeezed_axis(shape: tuple[int | None, ...], axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise with_parts(AxisError(axis, len(shape)))
    if axis % len(shape) == 0:
        raise make_error(ValueError, "cannot squeeze axis 0, which counts the samples")
    if shape[axis] != 1:
        raise make_error(
            ValueError, f"cannot squeeze axis {axis} of shape {shape}: expected a size of 1"
        )
    return axis % len(shape)


def sample_shape_of(field: Field, sizes: Sequence[Any]) -> list[int]:
    """The shape of a sample after `field.reshape(*sizes)`."""
    if len(sizes) == 1 and np.ndim(sizes[0]) == 1:
        sizes = sizes[0]
    shape = [-1 if size is None else operator.index(size) for size in sizes]
    if field.kind == "ragged" and shape[:1] in ([-1], [len(field)]):
        return shape[1:]
    sample_size = math.prod(size or 0 for size in field.shape[1:])
    for samples, sample_shape in ((shape[:1], shape[1:]), ([len(field)], shape)):
        if samples in ([-1], [len(field)]) and math.prod(sample_shape) == sample_size:
            return sample_shape
    if shape[:1] == [len(field)] and -1 in shape:
        return shape[1:]
    raise with_parts(
        ValueError(
            f"cannot reshape field {field.name!r} from {field.shape} to {tuple(shape)}: expected "
            f"{len(field)} samples of {sample_size} values each. To regroup samples, give `shape` "
            "to spmap.save"
        ),
        field=field.name,
    )
