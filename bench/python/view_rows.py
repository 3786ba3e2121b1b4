"""The rows `columns`, `samplers` and `names`: batches as a model needs them."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from batch_rows import Rounds, warm_field
from matrices import log_normalised
from measure import Score, medians, rate_text, require, seconds_of, time_text
from numpy.typing import NDArray
from workloads import Matrix, Rows, Workspace, same_csr, shuffled_batches

import spmap

BATCH_SIZE = 512
CHOSEN_COLUMNS = 2000
NAMED_COLUMNS = 10_000_000


def highly_variable(counts: Matrix) -> Rows:
    """The columns by their dispersion among those of a like mean, as Seurat ranks genes."""
    normalised = log_normalised(counts).astype(np.float64).expm1()
    mean = normalised.mean(axis=0)
    variance = normalised.power(2).mean(axis=0) - mean**2
    (varying,) = np.nonzero(variance > 0)
    dispersion, level = np.log(variance[varying] / mean[varying]), np.log1p(mean[varying])
    bins = np.digitize(level, np.histogram_bin_edges(level, 20)[1:-1])
    score = np.full(counts.shape[1], -np.inf)
    for members in (bins == each for each in np.unique(bins)):
        own = dispersion[members]
        score[varying[members]] = (own - own.mean()) / (own.std() or 1)
    return np.argsort(-score, kind="stable")


def column_choices(counts: Matrix) -> dict[str, Rows]:
    variable = highly_variable(counts)[:CHOSEN_COLUMNS]
    commonest = np.argsort(-counts.count_nonzero(axis=0), kind="stable")[:CHOSEN_COLUMNS]
    return {
        "highly variable, ascending": np.sort(variable),
        "highly variable, by rank": variable,
        "commonest, by rank": commonest,
    }


def scipy_columns(matrix: Matrix, columns: Rows, rows: Rows) -> NDArray[Any]:
    return np.asarray(matrix[rows][:, columns].toarray())


def scipy_normalised_columns(matrix: Matrix, columns: Rows, rows: Rows) -> NDArray[Any]:
    """Scales only the chosen entries, and in float32."""
    batch = matrix[rows]
    factors = (10_000 / np.maximum(batch.sum(axis=1), 1e-30)).astype(np.float32)
    chosen = batch[:, columns]
    scaled = np.multiply(chosen.data, np.repeat(factors, np.diff(chosen.indptr)), dtype=np.float32)
    chosen.data = np.log1p(scaled, out=scaled)
    return np.asarray(chosen.toarray())


def row_columns(space: Workspace) -> Iterator[Score]:
    workload = space.first_cells()
    matrix = space.matrix(workload)
    stored = {name: warm_field(space, workload, name) for name in ("plain", "packed")}
    normalised = {name: x.normalize(total=10_000).log1p() for name, x in stored.items()}
    batches = shuffled_batches(matrix.shape[0], BATCH_SIZE)
    for choice, columns in column_choices(space.real[workload]).items():
        share = space.real[workload][:, columns].nnz / space.real[workload].nnz
        for what, fields, baseline in (
            (f"{len(columns):,} columns, dense, against SciPy in RAM", stored, scipy_columns),
            ("The same after `normalize` and `log1p`", normalised, scipy_normalised_columns),
        ):
            theirs = partial(baseline, matrix, columns)
            ours = {name: x.select_columns(columns).dense for name, x in fields.items()}
            for read in ours.values():
                same = all(np.allclose(read(rows), theirs(rows), 1e-5, 0) for rows in batches[:8])
                require(same, "spmap and SciPy return the same dense batch")
            readers: dict[str, Callable[[Rows], object]] = {**ours, "scipy": theirs}
            seconds = medians({name: Rounds(read, batches) for name, read in readers.items()})
            case = {"choice": choice, "share": share, "is_normalised": fields is normalised}
            space.results.add("columns", workload, count=len(columns), **case, **seconds)
            for name in ours:
                label = f"{workload}, {name}; {choice} ({share:.0%} of the entries)"
                own, peer = (rate_text(1 / seconds[side], "rows") for side in (name, "scipy"))
                figure = seconds["scipy"] / seconds[name]
                yield Score("columns", what, label, own, peer, figure, 2.5, 6)


def epoch_seconds(loader: spmap.Loader, samples: int) -> float:
    start = time.perf_counter()
    seen = sum(len(batch["label"]) for batch in loader)
    seconds = time.perf_counter() - start
    require(seen == samples, "an epoch has as many samples as the data")
    return seconds


def row_samplers(space: Workspace) -> Iterator[Score]:
    for workload in space.selected():
        matrix, rng = space.matrix(workload), np.random.default_rng(4)
        samples, shares = matrix.shape[0], 1 / np.arange(1, 21)
        labels = rng.choice(len(shares), samples, p=shares / shares.sum()).astype(np.int32)
        path = space.scratch / "labelled.spmap"
        spmap.save(path, {"x": matrix, "label": labels}, encoding="packed")
        data = spmap.open(path)
        options: dict[str, dict[str, Any]] = {
            "shuffle": {},
            "weights": {"weights": rng.lognormal(size=samples)},
            "balance": {"balance": "label"},
            "within": {"within": "label"},
        }
        for option in options.values():
            for batch in data.batches(BATCH_SIZE, True, sample_numbers="number", **option):
                require(same_csr(batch["x"], matrix[batch["number"]]), "a batch has its samples")
        loaders = {name: data.batches(BATCH_SIZE, True, **each) for name, each in options.items()}
        seconds = medians(
            {name: partial(epoch_seconds, loaders[name], samples) for name in loaders}
        )
        space.results.add("samplers", workload, **seconds)
        for name in ("weights", "balance", "within"):
            own, peer = (rate_text(samples / seconds[side], "rows") for side in (name, "shuffle"))
            what = f"A packed epoch with `{name}`, against the full shuffle"
            figure = seconds["shuffle"] / seconds[name]
            yield Score("samplers", what, workload, own, peer, figure, 0.8, 1)


def row_names(space: Workspace) -> Iterator[Score]:
    opens, few = 200, 100
    entries = scipy.sparse.random_array((1000, few), density=0.2, format="csr", rng=0)

    def write(path: Path, columns: int) -> None:
        with spmap.Writer(path) as writer:
            writer.extend({"x": scipy.sparse.csr_array(entries, shape=(1000, columns))})
            writer.set_column_names("x", (f"column{number}" for number in range(columns)))
        x = spmap.open(path)["x"]
        require(same_csr(x[:], entries), "both files have the same entries")
        require(len(x.column_names or ()) == columns, "each column has a name")

    def open_and_read(path: Path) -> float:
        return sum(seconds_of(lambda: spmap.open(path)["x"][0]) for _ in range(opens)) / opens

    paths = {
        side: space.file(f"{side}.spmap", partial(write, columns=columns))
        for side, columns in (("many", NAMED_COLUMNS), ("few", few))
    }
    seconds = medians({side: partial(open_and_read, path) for side, path in paths.items()})
    what = f"Open and first row, {NAMED_COLUMNS:,} named columns against {few}"
    own, peer = seconds["many"], seconds["few"]
    times = time_text(own), time_text(peer)
    yield Score("names", what, "generated", *times, own / peer, 1.5, lower_is_better=True)
