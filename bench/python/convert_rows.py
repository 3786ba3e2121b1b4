"""Rows Q, R and T: converting text, against SciPy, scikit-learn and pandas. Neither side syncs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from file_rows import writing
from measure import Score, medians, rate_text, require, seconds_of
from workloads import Matrix, Workspace, same_csr

import spmap

RATINGS, USERS, ITEMS = 20_000_000, 140_000, 27_000


def text_rates(text: Path, seconds: dict[str, float]) -> tuple[str, str, float]:
    own, peer = (rate_text(text.stat().st_size / seconds[side], "B") for side in ("spmap", "peer"))
    return own, peer, seconds["peer"] / seconds["spmap"]


def convert_with_scipy(text: Path, target: Path) -> None:
    scipy.sparse.save_npz(target, scipy.io.mmread(text).tocsr(), compressed=False)


def row_q(space: Workspace) -> Iterator[Score]:
    if not space.selected("images"):
        return
    matrix = space.matrix("images")
    text, ours, theirs = (space.scratch / f"text.{kind}" for kind in ("mtx", "spmap", "npz"))
    for order, ordered in (("row", matrix), ("column", matrix.tocsc())):
        scipy.io.mmwrite(text, ordered)
        seconds = medians(
            {
                "spmap": writing(ours, partial(spmap.convert, text, sync=False)),
                "peer": writing(theirs, partial(convert_with_scipy, text)),
            }
        )
        require(same_csr(spmap.load(ours), scipy.sparse.load_npz(theirs)), "both read the same")
        what = f"Matrix Market in {order} order, against `mmread`, `tocsr` and `save_npz`"
        yield Score("Q", what, "images", *text_rates(text, seconds), 1.5, 3)
    for path in (text, ours, theirs):
        path.unlink()


def write_libsvm(space: Workspace, matrix: Matrix, path: Path) -> None:
    """Through spmap, since scikit-learn would take longer to write it than all the rounds."""
    source = space.scratch / "labelled.spmap"
    spmap.save(source, {"x": matrix, "y": np.arange(matrix.shape[0]) % 10}, sync=False)
    spmap.convert(source, path, sync=False)
    source.unlink()


def row_r(space: Workspace) -> Iterator[Score]:
    if not space.selected("images"):
        return
    from sklearn.datasets import load_svmlight_file

    text, ours = space.scratch / "text.libsvm", space.scratch / "text.spmap"
    write_libsvm(space, space.matrix("images"), text)
    loaded: list[Matrix] = []

    def load_with_peer() -> float:
        loaded.clear()
        return seconds_of(lambda: loaded.extend(load_svmlight_file(str(text))))

    convert = partial(spmap.convert, text, sync=False)
    seconds = medians({"spmap": writing(ours, convert), "peer": load_with_peer})
    fields = spmap.load(ours)
    same = same_csr(fields["x"], loaded[0]) and np.array_equal(fields["y"], loaded[1])
    require(same, "both read the same")
    what = "LIBSVM to a file, against `load_svmlight_file` into RAM"
    yield Score("R", what, "images", *text_rates(text, seconds), 10, 50)
    text.unlink()
    ours.unlink()


def write_ratings(path: Path, has_text_ids: bool) -> None:
    """Numbers as ids are grouped by user, as in MovieLens. Text ids are in no order."""
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    users = (USERS * rng.random(RATINGS) ** 2).astype(np.int32)
    items = (ITEMS * rng.random(RATINGS) ** 3).astype(np.int32)
    columns = {}
    for name, numbers, count in (("user", users, USERS), ("item", items, ITEMS)):
        ids = rng.choice(10**9 if has_text_ids else 5 * count, count, replace=False).tolist()
        labels = pa.array([f"{name[0]}{each:011X}" for each in ids] if has_text_ids else ids)
        columns[name] = labels.take(
            np.sort(numbers) if name == "user" and not has_text_ids else numbers
        )
    columns["rating"] = pa.array(rng.integers(1, 11, RATINGS) / 2)
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def row_t(space: Workspace) -> Iterator[Score]:
    import pandas as pd

    text, ours = space.scratch / "ratings.csv", space.scratch / "ratings.spmap"
    loaded: list[Any] = []

    def load_with_pandas() -> None:
        frame = pd.read_csv(text)
        (rows, users), (columns, items) = pd.factorize(frame["user"]), pd.factorize(frame["item"])
        matrix = scipy.sparse.coo_array((frame["rating"].to_numpy(), (rows, columns))).tocsr()
        loaded.extend([matrix, users, items])

    def time_peer() -> float:
        loaded.clear()
        return seconds_of(load_with_pandas)

    for has_text_ids in (False, True):
        write_ratings(text, has_text_ids)
        convert = partial(spmap.convert, text, ids=True, sync=False)
        seconds = medians({"spmap": writing(ours, convert), "peer": time_peer})
        matrix, users, items = loaded
        data = spmap.open(ours)
        names = [data["sample_name"][:].tolist(), data["x"].column_names]
        require(names == [list(map(str, each)) for each in (users, items)], "the ids are the same")
        require(same_csr(spmap.load(ours)["x"], matrix), "both read the same")
        ids = "Text ids in no order" if has_text_ids else "Numbers as ids, by user"
        what = f"{ids}, against pandas' `read_csv` and `factorize`, and `tocsr`"
        yield Score("T", what, "ratings", *text_rates(text, seconds), 2)
    text.unlink()
    ours.unlink()
