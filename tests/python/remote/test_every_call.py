"""Each public call gives from a URL what it gives from the file.

A call that waited for the store while it held the GIL would time out. Each gets a dataset that is
newly opened without a cache, so that it is the first to need its bytes.
"""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import spmap
from remote.studies import GENES, SAMPLES, write_study


def resumed(data):
    loader = data.batches(50, shuffle="blocks", run_samples=10, threads=2)
    next(batches := iter(loader))
    again = data.batches(50, shuffle="blocks", run_samples=10)
    again.load_state_dict(loader.state_dict())
    again.set_epoch(0)
    del batches
    return len(again), again.state_dict(), list(again)


def streamed(data):
    import pyarrow

    return pyarrow.table(data).to_pydict()


def copied(data, parent):
    folder = Path(tempfile.mkdtemp(dir=parent))
    spmap.save(folder / "saved", data)
    spmap.convert(data, folder / "converted.spmap")
    with spmap.Writer(folder / "written", schema=data.schema) as writer:
        writer.set_column_data("x", data["x"].column_data)
        writer.extend(data[:])
    spmap.update(folder / "written", {"z": data["x"].log1p()})
    return [spmap.open(folder / name) for name in ("saved", "converted.spmap", "written")]


FIELD_ATTRIBUTES = ["shape", "dtype", "nnz", "encoding", "content", "kind", "column_names"]
CALLS = [
    lambda d: (len(d), d.attrs, d.digest, d.schema, d.source_samples, "x" in d, list(d.fields)),
    lambda d: repr(d.subset([5, 1]).assign(z=d["x"].top_k(2).reshape(-1, 300)[:2])).split("\n")[1:],
    lambda d: [repr(d["x"].top_k(3)), repr(d["kind"]), repr(d["x"].column_data)],
    lambda d: [getattr(d.subset([9, 200])["x"], name) for name in FIELD_ATTRIBUTES],
    lambda d: d["kind"].category_names,
    lambda d: dict(d["x"].column_data),
    lambda d: d.verify(),
    lambda d: d[-1],
    lambda d: d[:0],
    lambda d: d[[200, 3]],
    lambda d: list(d.subset(slice(100, 104))),
    lambda d: list(d.__getitems__([1, 230])),
    lambda d: d["x"][170],
    lambda d: d["x"].dense([170, 2]),
    lambda d: list(d["sample_name"]),
    lambda d: np.asarray(d["y"]),
    lambda d: d["x"].sum(),
    lambda d: d["x"].column_stats(),
    lambda d: d["x"].sample_stats(),
    lambda d: d["x"].to_operator() @ np.ones(len(GENES)),
    lambda d: d["x"].to_operator().T @ np.ones(SAMPLES),
    lambda d: d["x"].select_columns(["g7", "g2"]),
    lambda d: dict(d["x"].select_columns([7, 2]).column_data),
    lambda d: d["x"].normalize().log1p().scale(np.arange(300.0)).top_k(4),
    lambda d: d["x"].reshape(-1, 1, 30, 10).squeeze(),
    lambda d: d.reshape("x", (-1, 30, 10)).drop("y").select(["x", "id"]),
    lambda d: d.assign(z=d["x"], w=np.ones(SAMPLES)),
    lambda d: d.split([0.5, 0.5], stratify="kind"),
    lambda d: d.split([0.5, 0.5], groups="sample_name"),
    lambda d: spmap.concatenate([d, d.subset([4])], source_field="part"),
    lambda d: spmap.concatenate([d, d.assign(x=d["x"].select_columns([1]))], align="union"),
    lambda d: spmap.concatenate([d, d], align="intersection", align_on="length"),
    lambda d: (pickle.loads(pickle.dumps(d.batches(99))).state_dict(), copy.deepcopy(d)),
    lambda d: list(d.batches(100, dense=True, dtype=np.float64)),
    lambda d: list(d.batches(100, shuffle=True, threads=2, pad={"x": 300})),
    lambda d: list(d.batches(100, shuffle=True, weights="weight", rank=1, world_size=2)),
    lambda d: list(d.batches(100, shuffle=True, balance="kind")),
    lambda d: list(d.batches(100, within="kind")),
    resumed,
    lambda d: spmap.restore(spmap.serialize(d)),
    lambda d: spmap.serialize({"x": d["x"], "kind": d["kind"]}),
]
CALLS_OF_LIBRARIES = [
    lambda d: d.to_pandas().to_dict(),
    lambda d: d.to_arrow(100).read_all().to_pydict(),
    streamed,
    lambda d: (lambda cells: (cells.X, cells.obs.to_dict(), cells.var.to_dict()))(d.to_anndata()),
    lambda d: d.to_anndata(lazy=True).X.compute(scheduler="threads"),
]


def plain(value):
    """What assert_equal can compare."""
    if isinstance(value, spmap.Dataset | spmap.Field):
        return plain(value[:])
    if isinstance(value, spmap.SparseBatch):
        return value.to_dense()
    if isinstance(value, spmap.RaggedBatch):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.toarray() if scipy.sparse.issparse(value) else value


@pytest.mark.parametrize(
    "calls", [CALLS, pytest.param(CALLS_OF_LIBRARIES, marks=pytest.mark.long)], ids=["own", "other"]
)
@pytest.mark.parametrize(
    "options", [{}, {"shard_size": "40kB", "encoding": "packed"}], ids=["file", "directory"]
)
def test_every_call_gives_what_it_gives_locally(site, tmp_path, monkeypatch, calls, options):
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "3")
    url = site.upload(path := write_study(tmp_path / "study", **options))
    for number, call in enumerate([*calls, lambda data: copied(data, tmp_path)]):
        expected = plain(call(spmap.open(path)))
        np.testing.assert_equal(plain(call(spmap.open(url, cache_size=0))), expected, f"{number=}")
