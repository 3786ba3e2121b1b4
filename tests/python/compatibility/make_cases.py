"""Usage: make_cases.py RELEASE FOLDER. Saves work with the spmap that Python finds, and resumes it.

That spmap must be the release of this number. FOLDER gets `files` and `cases.jsonl`, which
saved_work.py describes; format/golden/README.md has the whole command.
"""

import itertools
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

import spmap
from saved_work import HERE, appended, decoded, encoded, evaluate, pickled, plain

CACHE_KEY = {"version": [1, 2.5], "größe": True, "a": None}
SHUFFLES = {
    "in order": "shuffle=False",
    "full": "shuffle=True, seed=7",
    "blocks": "shuffle='blocks', seed=7, run_samples=3, window_runs=2",
    "default blocks": "shuffle='blocks', seed=7",
}
RANKS = {
    "one rank": "",
    "drop_last": ", drop_last=True",
    # Of 41 samples in batches of 5, the tail is then too short for the ranks.
    "rank 1 of 2": ", rank=1, world_size=2",
    "rank 2 of 3, drop_last": ", rank=2, world_size=3, drop_last=True",
}
STOPS = {"in mid-epoch": 2, "at the end": None}
VIEWS = {
    "file": "a",
    "packed file": "b",
    "directory": "folder",
    "list of files": "spmap.open([HERE + 'b.spmap', HERE + 'a.spmap'], verify=False, io='pread')",
    "slice": "a.subset(slice(3, 20))",
    "subset": "a.subset([40, 3, 3, 17, 9, 0, 22, 21, 20, 5, 38, 11])",
    "split": "a.split([0.6, 0.4], seed=5)[1]",
    "split in order": "a.split([0.7, 0.3], seed=None)[1]",
    "selected and reshaped": "b.select(['x', 'id']).reshape('x', (-1, 2, 3))",
    "concatenation": "spmap.concatenate([b, a.subset(slice(None, None, 9))])",
}
SAMPLERS = {
    "weights": "shuffle=True, seed=7, weights='weight'",
    "array of weights": "shuffle=True, weights=np.arange(41) % 3, samples_per_epoch=57",
    "balance": "shuffle=True, seed=7, balance='kind'",
    "within": "shuffle=True, seed=7, within='donor'",
    "within in order": "within='kind'",
    "weights within": "shuffle=True, seed=7, weights='weight', within='kind'",
    "balance within": "shuffle=True, balance='kind', within='donor', samples_per_epoch=50",
}
LATER_VIEWS = {
    "columns": "b.assign(x=b['x'].select_columns(['g5', 'no', 'g1', 'g5'], missing='zero'))",
    "arithmetic": "b.assign(x=b['x'].normalize(total=9).log1p().scale(range(6)).normalize('l2'))",
    "top_k": "b.assign(top=b['x'].top_k(1)).drop(['x', 'tokens'])",
    "assigned arrays": "b.assign(twice=np.arange(12) * 2, x=spmap.sparse(np.eye(12)))",
    "field of other files": "b.assign(other=a.subset(slice(12))['x'])",
    "stratified split": "a.split([0.7, 0.3], seed=5, stratify='kind')[1]",
    "grouped split": "a.split([0.7, 0.3], seed=5, groups='donor')[1]",
    "union": "spmap.concatenate({'p': b, 'q': spmap.open(HERE + 'other.spmap')}, align='union', "
    "source_field='part')",
    "intersection": "spmap.concatenate([b, spmap.open(HERE + 'other.spmap')], "
    "align='intersection', align_on='key')",
    "updated directory": "spmap.open(HERE + 'updated.spmap', io='direct')",
    "URL": "spmap.open('zip://b.spmap::' + HERE + 'b.zip', cache_size=0)",
}


def samples(first, count):
    ids = np.arange(first, first + count)
    x = (ids[:, None] * [1, 2, 3, 5, 7, 11] % 13 + 1) * ((ids[:, None] + range(6)) % 3 == 0)
    tokens = spmap.ragged([np.arange(row % 3, dtype=np.int16) for row in ids])
    return {"id": ids, "x": spmap.sparse(x.astype(np.float32)), "tokens": tokens}


def annotated(first, count, genes=range(6)):
    """The samples, with all that samplers and views need."""
    fields = samples(first, count)
    ids, kinds = fields["id"], ["T", "B", "T", "NK", None, "T", "B"]
    fields["kind"] = spmap.categorical([kinds[row * (row + 1) // 2 % 11 % 7] for row in ids])
    fields |= {"weight": ids % 4 / 4, "donor": [f"d{row * row % 11}" for row in ids]}
    names, data = [f"g{gene}" for gene in genes], {"key": [f"E{7 - gene}" for gene in genes]}
    return spmap.restore(
        spmap.serialize(fields, column_names={"x": names}, column_data={"x": data})
    )


def save_common_files(release):
    """Returns pickles, by name, of what was opened before the files last changed."""
    make = samples if release == 1 else annotated
    spmap.save("a.spmap", make(0, 41), attrs={"source": "génome"})
    spmap.save("b.spmap", make(100, 12), encoding="packed")
    early = pickled(appended(HERE + "folder.spmap", make(200, 7)))
    appended("folder.spmap", make(207, 9), encoding="packed")
    spmap.cached("cached.spmap", lambda: samples(300, 3), key=CACHE_KEY)
    Path("rows.libsvm").write_text("1 1:0.5 4:2\n0 3:1\n")
    spmap.convert("rows.libsvm", "rows.spmap", append=True)
    return {"before_append": early}


def make_study():
    """An AnnData that needs every hint of format/HINTS.md but that of a join."""
    import anndata
    import pandas as pd
    import scipy.sparse as sp

    counts = np.array([[0, 2, 1], [3, 0, 0], [0, 0, 0], [4, 5, 0]], np.float32)
    obs = {
        "stage": pd.Categorical(["late", None, "early", "late"], ["early", "mid", "late"], True),
        "cluster": pd.Categorical([10, 5, 10, 5]),
        "unknown": pd.Categorical([None] * 4, pd.Index([], dtype=object)),
        "age": pd.array([30, None, 50, 60], "Int32"),
        "hash": pd.array([2**60 + 1, None, 3, 4], "Int64"),
        "ok": pd.array([True, None, False, True], "boolean"),
        "note": pd.array(["a", None, "b", "c"], "string"),
        "blank": pd.array(["a", None, "", "c"], "string"),
        "taken": pd.to_datetime(["2020-01-02", None, "1969-12-31", "2024-02-29"], utc=True),
        "x": [0.5, np.nan, 2, 3],
    }
    var = {"key": ["E1", "E2", "E3"], "symbol": pd.array(["A", None, "C"], "string")}
    study = anndata.AnnData(
        sp.csr_matrix(counts),
        pd.DataFrame(obs, pd.Index(["c0", "c1", "célula", "c3"], name="cell")),
        pd.DataFrame(var, pd.Index(["u", "v", "w"], name="gene")),
        layers={"dense": 2 * counts, "csc": sp.csc_matrix(counts)},
        obsp={"near": sp.eye(4, k=1, format="csr")},
        varm={"PCs": counts.T.copy()},
        uns={"n": 3, "colors": np.array(["r", "g"], object)},
    )
    study.obsm["adt"] = pd.DataFrame(counts, study.obs_names, ["CD3", "CD4", "CD8"])
    study.obsm["mixed"] = study.obs[["stage", "age"]].copy()
    study.raw = anndata.AnnData(sp.csr_matrix(counts[:, :2]), var=pd.DataFrame(index=["r", "s"]))
    return study


def save_later_files():
    import anndata

    spmap.save("other.spmap", annotated(400, 3, genes=[7, 5, 3, 1, 6, 0]))
    with zipfile.ZipFile("b.zip", "w") as archive:
        archive.write("b.spmap")

    appended("updated.spmap", annotated(500, 5))
    spmap.update("updated.spmap", {"gone": np.ones(5), "score": np.arange(5) / 2}, drop="tokens")
    packed = spmap.restore(
        spmap.serialize(spmap.sparse(np.tri(5, 60, 40, "f4")), encoding="packed")
    )
    spmap.update("updated.spmap", {"x": packed["x"]}, drop="gone", attrs={"updates": 2})
    before = pickled(spmap.open(HERE + "updated.spmap"))
    appended("updated.spmap", spmap.open("updated.spmap").subset([4, 0]), encoding="packed")

    Path("entries.tns").write_text("1 1 0.5\n2 4 2\n")
    spmap.convert("entries.tns", "against-the-rule.spmap", index_base=0)

    study = make_study()
    spmap.save("study.spmap", study)
    spmap.save("study-subset.spmap", spmap.open("study.spmap").subset([3, 0]))
    spmap.save("study-without-x.spmap", anndata.AnnData(obs=study.obs[["age"]], var=study.var))
    for target in ("study.parquet", "study.arrow"):
        spmap.convert("study.spmap", target)
    # Past its limit, which is too large for a golden file, metadata follows the last row group.
    with mock.patch("spmap._formats.arrow_export.METADATA_BYTES", 0):
        spmap.convert("b.spmap", "overflowing.parquet")
    return {"before_last_append": before}


def state_case(name, batches, stop, other=None):
    save = f"after({stop}, {batches}).state_dict()"
    return name, save, f"ids(loaded({other or batches}, saved))"


def pickle_case(name, value, resume="unpickled(saved)"):
    return f"pickled {name}", f"pickled({value})", resume


def loader_cases(orders, views):
    for order, ranks, stop in itertools.product(orders, RANKS, STOPS):
        batches = f"a.batches(5, {orders[order]}{RANKS[ranks]})"
        yield state_case(f"{order}, {ranks}, {stop}", batches, STOPS[stop])
    for order, options in orders.items():
        batches = f"a.batches(5, {options}, rank=1, world_size=2)"
        yield state_case(f"{order}, before the last step", batches, 4)
        yield pickle_case(f"loader, {order}", f"after(2, {batches})", "ids(unpickled(saved))")
    for view, expression in views.items():
        for order in ("full", "default blocks"):
            batches = f"{expression}.batches(3, {SHUFFLES[order]})"
            yield state_case(f"{view}, {order}", batches, 1)
        yield pickle_case(view, expression)


def common_cases():
    """Only calls of release 1. A later release saves them again, in its own way."""
    yield from loader_cases(SHUFFLES, VIEWS)
    full, blocks = (f"a.batches(5, {SHUFFLES[order]})" for order in ("full", "blocks"))
    yield state_case("other ranks", full, 3, "a.batches(4, shuffle=True, rank=2, world_size=3)")
    yield state_case("other batch size", blocks, 3, "a.batches(8, shuffle='blocks')")
    yield state_case("after the last batch", full, 9)
    yield state_case("large numbers", "a.batches(9, True, seed=2**64 - 1, epoch=2**63 + 5)", 1)
    yield state_case("with threads", "a.batches(9, True, threads=2)", 1)

    formats = "dense='x', dtype={'x': 'int8'}, axes={'x': (1, 0)}, sample_numbers='row'"
    loader = f"after(1, b.reshape('x', (-1, 2, 3)).batches(5, True, {formats}))"
    yield pickle_case("loader with formats", loader, "epochs(unpickled(saved))")
    yield pickle_case("fields", "[b['x'], b['tokens'], b['x'].reshape(-1, 1, 6).squeeze(1)]")
    yield pickle_case("batches", "[b[[3, 0]], b[2], list(b.__getitems__([1]))]")
    yield pickle_case("list of samples", "b.__getitems__([5, 1])", "list(unpickled(saved))")
    schema = "[[f.kind, f.sample_shape, f.dtype, f.content] for f in unpickled(saved).values()]"
    yield pickle_case("schema", "b.schema", schema)
    marked = "{'x': spmap.sparse(np.eye(2)), 'r': spmap.ragged([[1], [2, 3]])}"
    yield pickle_case("marked inputs", marked, "spmap.restore(spmap.serialize(unpickled(saved)))")
    yield "pickled directory, before an append", "before_append", "unpickled(saved)"

    yield "serialized", "bytes(spmap.serialize(b, encoding='packed'))", "spmap.restore(saved)"
    yield "cached", "None", f"spmap.cached('cached.spmap', None, key={CACHE_KEY})"
    yield "append", "None", "appended('folder.spmap', b[[1]])"
    yield "append of text", "None", "converted('rows.libsvm', 'rows.spmap', append=True)"
    yield "convert like", "None", "converted('rows.libsvm', like='rows.spmap')"


def later_cases():
    yield from loader_cases(SAMPLERS, LATER_VIEWS)
    weighted = f"a.batches(5, {SAMPLERS['weights']})"
    other = f"a.batches(4, {SAMPLERS['weights']}, rank=2, world_size=3)"
    yield state_case("weights, on other ranks", weighted, 3, other)
    padded = "after(1, b.select(['x', 'tokens']).batches(5, True, pad={'x': 3, 'tokens': 2}))"
    yield pickle_case("loader with pad", padded, "epochs(unpickled(saved))")
    yield pickle_case("padded batch", f"next(iter({padded}))")
    yield pickle_case("view of a field", "b['x'].log1p().select_columns([4, 1])")
    yield pickle_case("column data", "b['x'].column_data")
    yield pickle_case("statistics", "[b['x'].column_stats(), b['x'].sample_stats()]",
                      "[[each.count, each.sum] for each in unpickled(saved)]")  # fmt: skip
    marked = "spmap.categorical(['b', None, 'a'])"
    yield pickle_case("categories", marked, "spmap.restore(spmap.serialize(unpickled(saved)))")
    yield "pickled update, before an append", "before_last_append", "unpickled(saved)"
    yield "update", "None", "updated('updated.spmap', {'score': np.arange(7)}, drop='x')"

    yield "index base", "None", "converted('entries.tns', like='against-the-rule.spmap')"

    for name in ("study", "study-without-x"):
        yield name, "None", f"described_study(spmap.open('{name}.spmap').to_anndata())"
    yield "stale columns", "None", "left_out_of_anndata(spmap.open('study-subset.spmap'))"
    for name in ("study.parquet", "study.arrow"):
        yield name, "None", f"described_study(converted('{name}').to_anndata())"
    yield "overflowing.parquet", "None", "converted('overflowing.parquet')"
    yield "Arrow metadata", "arrow_metadata(spmap.open('study.spmap'))", "None"


def torch_cases(orders, release):
    for order, options in orders.items():
        for ranks in ("one rank", "rank 2 of 3, drop_last"):
            batches = f"a.to_torch(5, x='id', {options}{RANKS[ranks]})"
            for stop, steps in (("in mid-epoch", 1), ("at the end", None)):
                name = f"{order}, {ranks}, {stop}"
                save = f"after({steps}, {batches}).state_dict()"
                yield name, save, f"epochs(loaded({batches}, saved))"
        batches = f"a.to_torch(5, x='id', {options})"
        for stop, steps in STOPS.items():
            resume = "epochs(unpickled(saved))"
            yield pickle_case(f"{order}, {stop}", f"after({steps}, {batches})", resume)

    batches = f"a.to_torch(5, x='id', {options})"
    single = "b.to_torch(None, x='id', shuffle=True)"
    yield "single samples", f"after(4, {single}).state_dict()", f"epochs(loaded({single}, saved))"
    layouts = "b.to_torch(5, x='x', y='id', shuffle=True, start=2, layout='coo')"
    yield pickle_case("with a layout", layouts, "epochs(unpickled(saved))")
    resumed = "unpickled(saved).state_dict()['start']"
    yield pickle_case("and asked for its state", f"after(2, {batches})", resumed)
    # The workers of release 1 could not save a state.
    for workers, stop in itertools.product([0] if release == 1 else [0, 2], STOPS):
        loader = f"stateful({batches}, {workers})"
        save = f"pickled(after({STOPS[stop]}, {loader}).state_dict())"
        resume = f"epochs(loaded({loader}, unpickled(saved)))"
        yield f"StatefulDataLoader, {workers} workers, {stop}", save, resume
    if release > 1:
        save = f"fit_with_lightning({batches}, stop=12)"
        yield "Lightning", save, f"fit_with_lightning({batches}, saved)"
        on_device = "after(1, b.to_torch(5, x='x', shuffle=True, dense=True, device='cpu'))"
        yield pickle_case("with a device", on_device, "epochs(unpickled(saved), 1)")


def counted_cases(method, orders):
    """Runs that the user resumes with `epoch` and `start`, as all did in release 1."""
    for order, ranks in itertools.product(orders, ("one rank", "rank 1 of 2")):
        options = orders[order] + RANKS[ranks]
        save = f"after(2, a.batches(5, {options}, epoch=3)).state_dict()"
        resume = f"a.{method}(5, x='id', {options}, epoch=saved['epoch'], start=saved['start'])"
        yield f"{order}, {ranks}", save, f"epochs({resume})"


def tensorflow_cases(orders, release):
    yield from counted_cases("to_tensorflow", orders)
    if release == 1:  # Its iterators could not be saved.
        return
    for order, options in orders.items():
        iterator = f"iter(a.to_tensorflow(5, x='id', {options}, rank=1, world_size=2).repeat())"
        save = f"tf_checkpoint(after(7, {iterator}))"
        yield f"checkpoint, {order}", save, f"tf_restored({iterator}, saved, 9)"


def keras_cases(orders):
    yield from counted_cases("to_keras", orders)
    for order, options in orders.items():
        batches = f"a.to_keras(5, x='id', {options}, start=10)"
        for stop, steps in STOPS.items():
            resume = "epochs(unpickled(saved))"
            yield pickle_case(f"{order}, {stop}", f"after({steps}, {batches})", resume)


def cases_by_framework(release):
    plain_cases = list(common_cases())
    orders = {name: SHUFFLES[name] for name in ("in order", "blocks", "full")}
    if release > 1:
        plain_cases += later_cases()
        orders = {name: SAMPLERS[name] for name in ("weights", "within", "balance within")} | {
            "full": orders["full"]
        }
    return {
        None: plain_cases,
        "torch": torch_cases(orders, release),
        "keras": keras_cases(orders),
        "tensorflow": tensorflow_cases(orders, release),
    }


def main(release, folder):
    os.environ |= {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "NO_GCE_CHECK": "true"}
    files = folder / "files"
    files.mkdir(parents=True)
    os.chdir(files)
    early = save_common_files(release) | (save_later_files() if release > 1 else {})
    with tempfile.TemporaryDirectory() as scratch, open(folder / "cases.jsonl", "x") as lines:
        folders = (Path(scratch, str(number)) for number in itertools.count())
        for needs, cases in cases_by_framework(release).items():
            for name, save, resume in cases:
                saved = evaluate(save, files, next(folders), **early)
                saved = json.loads(json.dumps(encoded(saved)))
                result = evaluate(resume, files, next(folders), saved=decoded(saved))
                case = {"name": name, "needs": needs, "save": save, "resume": resume}
                case |= {"result": plain(result), "saved": saved}
                print(json.dumps(case, separators=(",", ":"), allow_nan=False), file=lines)


def unresolved_here(path, realpath=os.path.realpath, **options):
    """A pickle also notes where its links led, which would be a folder of this machine."""
    return path if str(path).startswith(HERE) else realpath(path, **options)


if __name__ == "__main__":
    with mock.patch("os.path.realpath", unresolved_here):
        main(int(sys.argv[1]), Path(sys.argv[2]).resolve())
