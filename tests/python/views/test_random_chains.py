"""Seeded random chains of views, from every encoding and source, against dense NumPy."""

import itertools
import pickle
from dataclasses import dataclass, replace

import dense_reference
import numpy as np
import pytest
from dense_reference import Reference

import spmap

DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float32", "float64", "complex64"]


@dataclass(frozen=True)
class Case:
    """A dataset, and what its fields x and y and its source_samples must be."""

    data: spmap.Dataset
    x: Reference
    y: np.ndarray
    sources: np.ndarray
    opened_samples: int
    #: Rounding may have made equal magnitudes differ, so that top_k has no one right answer.
    is_rounded: bool = False

    def with_x(self, field, x, **changes):
        return replace(self, data=self.data.assign(x=field), x=x, **changes)


class Chains:
    def __init__(self, seed, folder):
        self.random = np.random.default_rng(seed)
        self.paths = (folder / f"{number}.spmap" for number in itertools.count())

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def stored(self, samples=None, dtypes=DTYPES):
        random = self.random
        # The larger ones fill several of the groups in which steps are run.
        samples = self.pick([0, 1, 7, 40, 300]) if samples is None else samples
        width = self.pick([1, 6, 24, 600])
        values = random.integers(1, 6, (samples, width)) * random.choice([1, -1], (samples, width))
        values *= random.random(values.shape) < self.pick([0.01, 0.3, 1])
        dtype = np.dtype(self.pick(dtypes))
        values = (abs(values) if dtype.kind == "u" else values).astype(dtype)
        names = [f"g{number}" for number in random.permutation(2 * width)[:width]]
        y = random.integers(0, 1000, samples)
        path = next(self.paths)
        options = {"encoding": self.pick(["plain", "packed"]), "sync": False}
        options |= self.pick([{}, {"shard_size": 20_000}, {"index_dtype": "int64"}])
        with spmap.Writer(path, **options) as writer:
            writer.extend({"x": spmap.sparse(values), "y": y})
            writer.set_column_names("x", names)
        data = spmap.open(path, io=self.pick(["mmap", "mmap", "pread", "direct"]))
        return Case(data, Reference(values, values != 0, names), y, np.arange(samples), samples)

    def subset(self, case):
        samples = len(case.y)
        rows = self.random.integers(0, max(samples, 1), samples)
        if self.pick([True, False]):
            rows = slice(samples // 5, samples - samples // 4)
        return replace(
            case,
            data=case.data.subset(rows),
            x=case.x.take(rows),
            y=case.y[rows],
            sources=case.sources[rows],
        )

    def select_columns(self, case):
        width, names, x = case.x.values.shape[1], case.x.names, case.data["x"]
        count = self.pick([width // 3, width])
        columns = self.random.choice(width, count, self.pick([True, False])) if count else []
        form = self.pick(["numbers", "mask", "names"])
        if form == "names" and names and len(set(names)) == width:
            chosen = [names[column] for column in columns]
            absent = f"absent{self.random.integers(2**60)}"
            field = x.select_columns([absent, *chosen], missing="zero")
            return case.with_x(field, case.x.select_columns([-1, *columns], [absent, *chosen]))
        given = columns
        if form == "mask":
            given = np.isin(np.arange(width), columns)
            columns = np.flatnonzero(given)
        chosen = names and [names[column] for column in columns]
        return case.with_x(x.select_columns(given), case.x.select_columns(columns, chosen))

    def arithmetic(self, case):
        field, x = case.data["x"], case.x
        if x.values.dtype.kind == "c":
            return case
        kind = self.pick(["l1", "l2", "log1p", "scale"])
        if kind == "log1p" and x.values.min(initial=0) > -0.5:
            return case.with_x(field.log1p(), x.computed(np.log1p), is_rounded=True)
        if kind in ("l1", "l2") and x.values.size:
            total = self.pick([0.25, 1e4])
            return case.with_x(
                field.normalize(kind, total), x.normalize(kind, total), is_rounded=True
            )
        factors = self.random.choice([0, 0.5, 2, -4], x.values.shape[1])
        return case.with_x(field.scale(factors), x.scale(factors))

    def top_k(self, case):
        if case.is_rounded:
            return case
        k = self.pick([0, 1, 5, 100])
        return case.with_x(case.data["x"].top_k(k), case.x.top_k(k))

    def reshape(self, case):
        size = int(np.prod(case.x.values.shape[1:]))
        if size == 0:
            return case
        shape = (size // 3, 3) if size % 3 == 0 and case.x.values.ndim == 2 else (size,)
        # Without this choice, a second reshape would bring the names back.
        field = case.data["x"].reshape(len(case.y), *shape).select_columns(slice(None))
        return case.with_x(field, case.x.reshape(shape))

    def assign(self, case):
        if self.pick([True, False]):
            return replace(case, data=case.data.assign(y=case.y + 1), y=case.y + 1)
        other = self.stored(len(case.y) + 3)
        rows = self.random.permutation(len(other.y))[3:]
        return case.with_x(other.data.subset(rows)["x"], other.x.take(rows), is_rounded=False)

    def concatenate(self, case):
        names, how = case.x.names, self.pick([None, "union", "intersection"])
        if how and names and len(set(names)) == len(names) and case.x.values.ndim == 2:
            # float64 beside rounded float32 would not be held to its own precision.
            other = self.stored(dtypes=["int8", "float32"] if case.is_rounded else DTYPES)
            parts = [case, self.top_k(self.subset(other))][:: self.pick([1, -1])]
            if not set(names) & set(other.x.names):
                how = "union"  # An empty intersection is refused.
            references = dense_reference.align([part.x for part in parts], how)
        else:
            parts, how = [self.subset(case), case], None
            references = [part.x for part in parts]
        first, second = parts
        return Case(
            spmap.concatenate([part.data for part in parts], align=how),
            dense_reference.concatenate(references),
            np.concatenate([first.y, second.y]),
            np.concatenate([first.sources, second.sources + first.opened_samples]),
            first.opened_samples + second.opened_samples,
            case.is_rounded,
        )

    def chain(self):
        case = self.stored()
        kinds = [self.subset, self.top_k, self.reshape, self.assign]
        kinds += 2 * [self.select_columns, self.arithmetic, self.concatenate]
        for _ in range(self.random.integers(1, 8)):
            case = self.pick(kinds)(case)
        return case


@pytest.mark.parametrize("seed", range(300))
def test_a_chain_of_views_gives_what_numpy_does(seed, tmp_path):
    chains = Chains(seed, tmp_path)
    case = chains.chain()
    data, x = case.data, case.x
    assert data.source_samples.tolist() == case.sources.tolist()
    assert data["x"].column_names == x.names
    assert data["x"].nnz == x.stored.sum()

    rows = chains.random.integers(0, max(len(data), 1), len(data))
    x.take(rows).check(data["x"][rows])
    x.check_values(data["x"].dense(rows), x.values[rows])
    assert data[rows]["y"].tolist() == case.y[rows].tolist()
    x.check(pickle.loads(pickle.dumps(data))["x"][:])

    options = {"shuffle": chains.pick([False, True, "blocks"]), "threads": chains.pick([0, 2])}
    seen = []
    for batch in data.batches(64, sample_numbers="row", run_samples=5, **options):
        x.take(batch["row"]).check(batch["x"])
        assert batch["y"].tolist() == case.y[batch["row"]].tolist()
        seen += batch["row"].tolist()
    assert sorted(seen) == list(range(len(data)))

    spmap.save(path := next(chains.paths), data, encoding="packed", sync=False)
    copy = spmap.open(path)
    copy.verify()
    x.check(copy["x"][:])
    assert copy["x"].column_names == x.names
