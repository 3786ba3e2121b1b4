"""What each view should give, worked out on whole dense arrays with NumPy."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Reference:
    """A sparse field. `stored` tells its entries, some of which may be zero."""

    values: np.ndarray
    stored: np.ndarray
    names: list | None = None

    def flat(self, array):
        return array.reshape(len(array), int(np.prod(array.shape[1:])))

    def take(self, rows):
        return replace(self, values=self.values[rows], stored=self.stored[rows])

    def reshape(self, shape):
        names = self.names if shape[0] == self.values.shape[1] else None
        shape = (len(self.values), *shape)
        return Reference(self.values.reshape(shape), self.stored.reshape(shape), names)

    def select_columns(self, columns, names):
        """A column of -1 is zero."""
        padding = [(0, 0), (0, 1)] + [(0, 0)] * (self.values.ndim - 2)
        values, stored = np.pad(self.values, padding), np.pad(self.stored, padding)
        columns = np.array(columns, int)
        return Reference(values[:, columns], stored[:, columns], names or None)

    def computed(self, function):
        dtype = np.float64 if self.values.dtype == np.float64 else np.float32
        with np.errstate(all="ignore"):
            result = function(self.values.astype(dtype).astype(np.float64))
            return replace(self, values=np.where(self.values != 0, result, 0).astype(dtype))

    def normalize(self, norm, total):
        def scaled(values):
            norms = np.linalg.norm(self.flat(values), int(norm[1]), axis=1)
            return (values.T / norms * total).T

        return self.computed(scaled)

    def scale(self, factors):
        return self.computed(
            lambda values: np.moveaxis(np.moveaxis(values, 1, -1) * factors, -1, 1)
        )

    def top_k(self, k):
        magnitudes = np.where(self.stored, np.abs(self.values.astype(np.complex128)), -1)
        order = np.argsort(-self.flat(magnitudes), axis=1, kind="stable")
        kept = self.stored & (np.argsort(order, axis=1) < k).reshape(self.stored.shape)
        return replace(
            self, values=np.where(kept, self.values, self.values.dtype.type(0)), stored=kept
        )

    def check(self, batch):
        """`batch` has exactly these entries, in canonical order."""
        stored = self.flat(self.stored)
        assert (batch.shape, batch.dtype) == (self.values.shape, self.values.dtype)
        assert batch.indptr.tolist() == [0, *np.cumsum(stored.sum(axis=1))]
        assert batch.indices.tolist() == np.nonzero(stored)[1].tolist()
        self.check_values(batch.values, self.values[self.stored])

    @staticmethod
    def check_values(found, expected):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=100 * np.finfo(expected.dtype).eps)
        else:
            np.testing.assert_array_equal(found, expected)


def align(parts, how):
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    if how == "intersection":
        names = [name for name in names if all(name in part.names for part in parts)]
    places = [{name: i for i, name in enumerate(part.names)} for part in parts]
    return [
        part.select_columns([place.get(name, -1) for name in names], names)
        for part, place in zip(parts, places, strict=True)
    ]


def concatenate(parts):
    return Reference(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.stored for part in parts]),
        parts[0].names,
    )
