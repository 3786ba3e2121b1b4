"""The rows `update` and `exchange`: changing what is stored, and whole files in and out.

Each side of `exchange` runs in a process of its own: store_rows.py TASK SOURCE TARGET.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from measure import (
    ROUNDS,
    Contender,
    Score,
    medians,
    peak_memory_bytes,
    require,
    seconds_of,
    size_text,
    time_text,
)
from numpy.typing import NDArray
from stores import as_anndata
from workloads import Matrix, Workspace, repeated, same_csr

import spmap

EMBEDDING_COLUMNS = 50
SHARD_SIZE = "10MB"
#: What an update may write beyond 1.1 times the bytes of its field.
ALLOWED_BYTES = 1_000_000
#: The study of `exchange` has this share of a workload's entries, twice. All would take minutes.
STUDY_SHARE = 1 / 3


def written_bytes() -> int:
    """All that this process has passed to write calls, temporary files too."""
    return int(re.findall(r"wchar:\s*(\d+)", Path("/proc/self/io").read_text())[0])


def annotations(matrix: Matrix) -> dict[str, Any]:
    columns = matrix.shape[1]
    loadings = np.random.default_rng(7).random((columns, EMBEDDING_COLUMNS), np.float32)
    return {
        "column_names": {"x": [f"ENSG{number:011}" for number in range(columns)]},
        "column_data": {"x": {"varm/PCs": loadings}},
    }


def sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def add_to_h5ad(path: Path, embedding: NDArray[np.float32]) -> None:
    """In place, as HDF5 allows. It is synced as an update is, but is not atomic."""
    import anndata
    import h5py

    with h5py.File(path, "r+") as file:
        anndata.io.write_elem(file["obsm"], "embedding", embedding)
    sync(path)


def update_seconds(path: Path, embedding: NDArray[np.float32]) -> float:
    """The last round's embedding is dropped first, so that each round adds one."""
    if "embedding" in spmap.open(path).fields:
        spmap.update(path, drop=["embedding"])
    return seconds_of(partial(spmap.update, path, {"embedding": embedding}))


def h5ad_seconds(path: Path, embedding: NDArray[np.float32]) -> float:
    """As update_seconds(), whose drop is synced too."""
    import h5py

    with h5py.File(path, "r+") as file:
        file["obsm"].pop("embedding", None)
    sync(path)
    return seconds_of(partial(add_to_h5ad, path, embedding))


def rewrite_seconds(path: Path, copy: Path, embedding: NDArray[np.float32]) -> float:
    def rewrite() -> None:
        options: dict[str, Any] = {"shard_size": SHARD_SIZE} if path.is_dir() else {}
        data = spmap.open(path).assign(embedding=embedding)
        spmap.convert(data, copy, pack=True, force=True, **options)

    return seconds_of(rewrite)


def row_update(space: Workspace) -> Iterator[Score]:
    workload = space.first_cells()
    matrix, rng = space.matrix(workload), np.random.default_rng(8)
    directory, file = space.scratch / "shards", space.scratch / "whole.spmap"
    spmap.save(file, matrix, encoding="packed", **annotations(matrix))
    spmap.convert(file, directory, shard_size=SHARD_SIZE, pack=True)
    spmap.update(directory, attrs={"step": 1})  # It moves the names and the column data.
    embedding = rng.random((matrix.shape[0], EMBEDDING_COLUMNS), np.float32)
    fields = {
        "a label": rng.integers(20, size=matrix.shape[0], dtype=np.int32),
        "an embedding": embedding,
        "a sparse layer": spmap.open(directory)["x"].log1p(),
    }
    for name, values in fields.items():
        own_bytes = len(
            spmap.serialize({name: values}, encoding="packed", column_data={name: None})
        )
        before = written_bytes()
        spmap.update(directory, {name: values})
        cost = written_bytes() - before
        space.results.add("update bytes", workload, field=name, written=cost, own=own_bytes)
        what = f"Bytes written to add {name} to a directory, against the field's"
        bound = round(1.1 + ALLOWED_BYTES / own_bytes, 2)
        sizes = size_text(cost), size_text(own_bytes)
        yield Score("update", what, workload, *sizes, cost / own_bytes, bound, lower_is_better=True)
    spmap.update(directory, drop=fields)

    h5ad = space.scratch / "updated.h5ad"
    as_anndata(matrix).write_h5ad(h5ad)
    os.sync()

    paths = {"directory": directory, "file": file}
    copies = {kind: space.scratch / f"copy-{path.name}" for kind, path in paths.items()}
    ways: dict[str, Contender] = {"h5ad": partial(h5ad_seconds, h5ad, embedding)}
    for kind, path in paths.items():
        ways[kind] = partial(update_seconds, path, embedding)
        ways[f"{kind} anew"] = partial(rewrite_seconds, path, copies[kind], embedding)
    seconds = medians(ways)
    space.results.add("update", workload, **seconds)
    for kind, path in paths.items():
        updated, rewritten = (spmap.serialize(spmap.open(each)) for each in (path, copies[kind]))
        require(updated == rewritten, "both agree")
        for name, against in (
            (f"{kind} anew", "writing it anew"),
            ("h5ad", "adding it to an h5ad"),
        ):
            own, peer = seconds[kind], seconds[name]
            what = f"Adding an embedding to a packed {kind}, against {against}"
            yield Score("update", what, workload, time_text(own), time_text(peer), peer / own)

    import anndata

    require(np.array_equal(anndata.read_h5ad(h5ad).obsm["embedding"], embedding), "h5ad has it")
    h5ad.unlink()


def copy_h5ad(source: Path, target: Path) -> None:
    import anndata

    anndata.read_h5ad(source).write_h5ad(target)


def copy_parquet(source: Path, target: Path) -> None:
    """With the compression and the checksums that spmap's import and export have."""
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(source, page_checksum_verification=True)
    pyarrow.parquet.write_table(table, target, compression="zstd", write_page_checksum=True)


#: None of them waits for the disk.
TASKS: dict[str, Callable[[Path, Path], object]] = {
    "import": partial(spmap.convert, keep="all", pack=True, sync=False),
    "export": partial(spmap.convert, sync=False),
    "h5ad": copy_h5ad,
    "parquet": copy_parquet,
}


def run_task(task: str, source: Path, target: Path) -> dict[str, float]:
    import anndata  # noqa: F401 - Loading the libraries is not counted.
    import pyarrow.parquet  # noqa: F401

    target.unlink(missing_ok=True)
    before = peak_memory_bytes()
    seconds = seconds_of(partial(TASKS[task], source, target))
    return {"s": seconds, "bytes": peak_memory_bytes() - before}


def run_in_new_process(task: str, source: Path, target: Path) -> dict[str, float]:
    os.sync()  # The disk is then not busy with the last task's file.
    return dict(
        json.loads(subprocess.check_output([sys.executable, __file__, task, source, target]))
    )


def write_study(matrix: Matrix, path: Path) -> None:
    import anndata
    import pandas as pd

    rng, (cells, genes) = np.random.default_rng(9), matrix.shape
    obs = {"type": pd.Categorical(rng.choice(list("abcdef"), cells)), "depth": rng.random(cells)}
    anndata.AnnData(
        scipy.sparse.csr_matrix(matrix),
        pd.DataFrame(obs, [f"cell{number}" for number in range(cells)]),
        pd.DataFrame({"n": np.arange(genes)}, annotations(matrix)["column_names"]["x"]),
        layers={"log": scipy.sparse.csr_matrix(matrix.astype(np.float32).log1p())},
        obsm={"pca": rng.random((cells, EMBEDDING_COLUMNS), np.float32)},
    ).write_h5ad(path)


def row_exchange(space: Workspace) -> Iterator[Score]:
    workload = space.first_cells()
    matrix, folder = repeated(space.real[workload], STUDY_SHARE), space.scratch
    write_study(matrix, folder / "study.h5ad")
    for kind, library, source in (
        ("h5ad", "anndata", "study.h5ad"),
        ("parquet", "pyarrow", "out.parquet"),
    ):
        steps = {
            "import": (source, f"from-{kind}.spmap"),
            "export": ("from-h5ad.spmap", f"out.{kind}"),
            kind: (source, f"copy.{kind}"),
        }
        # The Parquet file comes from the export.
        order = list(steps) if kind == "h5ad" else ["export", "import", kind]
        runs: dict[str, list[dict[str, float]]] = {task: [] for task in steps}
        for task in order * ROUNDS:
            runs[task].append(run_in_new_process(task, *(folder / name for name in steps[task])))
        spmap.convert(folder / f"out.{kind}", folder / "back.spmap", keep="all", force=True)
        back = spmap.open(folder / "back.spmap")
        require(same_csr(back["x"][:], matrix), "the matrix returns")
        require(back.schema == spmap.open(folder / "from-h5ad.spmap").schema, "all fields return")
        seconds, sizes = (
            {task: np.median([run[key] for run in runs[task]]) for task in runs}
            for key in ("s", "bytes")
        )
        measured = {"entries": matrix.nnz, "seconds": seconds, "peak": sizes}
        space.results.add("exchange", workload, kind=kind, library=library, **measured)
        for task in ("import", "export"):
            what = f"Peak memory of the {kind} {task}, against {library} reading and writing it"
            texts = size_text(sizes[task]), size_text(sizes[kind])
            ratio = sizes[task] / max(sizes[kind], 1)
            yield Score("exchange", what, workload, *texts, ratio, lower_is_better=True)
            times = time_text(seconds[task]), time_text(seconds[kind])
            what = f"The time of that {kind} {task}"
            yield Score("exchange", what, workload, *times, seconds[kind] / seconds[task])


if __name__ == "__main__":
    print(json.dumps(run_task(sys.argv[1], *map(Path, sys.argv[2:]))))
