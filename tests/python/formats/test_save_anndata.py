"""`save` and `Writer` with an AnnData object."""

import anndata
import dask.array as da
import dateutil.tz
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from studies import (
    CELLS,
    COUNTS,
    GENES,
    LAYOUTS,
    PAIRS,
    RAW,
    assert_same,
    hints_of,
    saved,
    study,
    write,
)
from tensors import assert_holds, labels_of, large

import spmap

pytestmark = pytest.mark.filterwarnings("error:.* leaves out ")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("spmap._writer.BATCH_BYTES", 1 << 20)
    monkeypatch.setattr("spmap._anndata_input.BATCH_BYTES", 1 << 18)


def saved_with_warning(adata):
    with pytest.warns(UserWarning, match="leaves out") as caught:
        data = saved(adata)
    return data, str(caught[0].message)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_matrices(tmp_path, layout):
    spmap.save(tmp_path / "a.spmap", study(layout), encoding="packed")
    data = spmap.open(tmp_path / "a.spmap")
    expected = {"x": COUNTS, "layers/twice": 2 * COUNTS, "raw": RAW, "obsp/near": PAIRS}
    for name, matrix in expected.items():
        assert (data[name].kind, data[name].encoding) == ("sparse", "packed")
        assert hints_of(data[name]).get("layout", "csr") == layout
        assert_array_equal(data[name].dense(), matrix, strict=True)
    assert data["x"].column_names == data["layers/twice"].column_names == GENES
    assert data["raw"].column_names == list("abcde")
    assert_array_equal(data["raw"].column_data["varm/PCs"], RAW.T)
    assert list(data["x"].column_data) == ["gene_ids", "symbol", "varm/PCs", "varm/sets"]
    assert data["x"].column_data["symbol"].tolist() == ["A", None, "C"]
    assert_array_equal(data["x"].column_data["varm/sets"], COUNTS.T)
    assert hints_of(data["x"])["column_index_name"] == "gene"


def test_obsm():
    data = saved(study())
    assert_array_equal(data["obsm/pca"][:], RAW, strict=True)
    assert data["obsm/cube"].shape == (4, 2, 3)
    assert (data["obsm/peaks"].kind, hints_of(data["obsm/peaks"])) == ("sparse", {"layout": "csc"})
    assert data["obsm/adt"].column_names == ["CD3", "CD4", "CD8"]
    assert hints_of(data["obsm/adt"]) == {"layout": "frame"}
    assert hints_of(data["obsm/mixed/stage"]) == {"frame_column": "stage", "ordered": 3}
    assert data["obsm/mixed/depth"].dtype == np.uint16


def test_obs():
    data = saved(study())
    assert data["sample_name"][:].tolist() == CELLS
    assert data["stage"].category_names == ["early", "mid", "late"]
    assert labels_of(data["stage"]) == ["late", None, "early", "late"]
    assert labels_of(data["cluster"]) == ["10", "5", "10", "5"]
    assert labels_of(data["blank"]) == ["a", None, "", "c"]
    assert labels_of(data["unknown"]) == [None] * 4
    assert data["note"][:].tolist() == ["a", "", "b", "c"]
    assert [list(each) for each in data["hash"][:]] == [[2**60 + 1], [], [3], [4]]
    assert_array_equal(data["age"][:], [30, np.nan, 50, 60])
    assert_array_equal(data["ok"][:], [1, np.nan, 0, 1])
    assert {name: hints_of(data[name]) for name in data.fields if "/" not in name} == {
        "x": {"column_index_name": "gene"},
        "sample_name": {"index_name": "cell"},
        "stage": {"ordered": 3},
        "cluster": {"categories": "int64"},
        "unknown": {"categories": "none"},
        "depth": {},
        "age": {"nullable": "Int32"},
        "hash": {"nullable": "Int64"},
        "ok": {"nullable": "boolean"},
        "note": {"nullable": "string"},
        "blank": {"nullable": "string"},
        "text": {},
        "raw": {},
    }
    assert data.attrs == {"n": 3, "colors": ["r", "g"], "pca": {"v": [[1, 0], [0, 1]]}}


def test_names_that_are_taken():
    labels = ["x", "sample_name", "raw", "y", "layers/a", "obs/x", "", "y"]
    obs = pd.DataFrame([range(8)], ["c"], labels)
    var = pd.DataFrame({"varm/a": [1], "x": [2]}, ["g"])
    data = saved(anndata.AnnData(np.ones((1, 1)), obs, var, varm={"a": np.array([[3]])}))
    names = ["obs/x", "obs/sample_name", "raw", "y", "obs/layers/a", "obs/obs/x", "obs/", "obs/y"]
    assert [data[name][:].item() for name in names] == list(range(8))
    assert {name: items.item() for name, items in data["x"].column_data.items()} == {
        "var/varm/a": 1,
        "x": 2,
        "varm/a": 3,
    }


def test_columns_that_no_h5ad_holds():
    obs = {
        "when": pd.to_datetime(["2020-01-01", None], utc=True).as_unit("s"),
        "gaps": pd.Series(["a", np.nan], ["a", "b"], object),
        "flags": np.array([True, None], object),
        "bins": pd.cut([1, 9], [0, 5, 10]),
        "lists": [[1], [2, 3]],
    }
    adata = anndata.AnnData(np.ones((2, 1)), pd.DataFrame(obs, ["a", "b"]))
    adata.varp["links"], adata.obsm["words"] = np.ones((1, 1)), np.array([["a", "b"]] * 2)
    data, warning = saved_with_warning(adata)
    assert data["when"][:].tolist() == [1577836800, -(2**63)]
    assert hints_of(data["when"]) == {"time": "datetime64[s, UTC]"}
    assert (data["gaps"][:].tolist(), hints_of(data["gaps"])) == (["a", ""], {"nullable": "object"})
    assert_array_equal(data["flags"][:], [1, np.nan])
    assert labels_of(data["bins"]) == ["(0, 5]", "(5, 10]"]
    for part in ("'obs/lists'", "the type of 'obs/bins'", "'varp/links'", "'obsm/words'"):
        assert part in warning


def test_uns_names_exactly_what_it_leaves_out():
    ranks = np.rec.fromarrays([["a", "b"], [1.5, np.nan]], names="names,scores")
    uns = {
        "kept": {"none": None, "pair": (1, "a"), "bytes": b"ab", "rows": [{"a": np.float32(2)}]},
        "some": {"nan": np.nan, "fine": 1, 7: 1, "graph": sp.eye(2), "huge": 2**70},
        "infinite": np.array([1, np.inf]),
        "ranks": ranks,
        "frame": pd.DataFrame({"k": pd.Categorical(["u", None])}, ["p", "q"]),
        "image": {"pixels": np.full((1100, 1000), 1 / 3), "scale": 2},
        "when": np.datetime64("2020-01-01"),
    }
    data, warning = saved_with_warning(anndata.AnnData(np.ones((1, 1)), uns=uns))
    assert data.attrs == {
        "kept": {"none": None, "pair": [1, "a"], "bytes": "ab", "rows": [{"a": 2}]},
        "some": {"fine": 1},
        "ranks": {"names": ["a", "b"], "scores": [1.5, None]},
        "frame": {"_index": ["p", "q"], "k": ["u", None]},
        "image": {"scale": 2},
    }
    lost = ["some/nan", "some/7", "some/graph", "some/huge", "infinite", "when"]
    named = [*lost, "image/pixels", "ranks", "frame"]
    assert sorted(part for part in warning.split("'") if part.startswith("uns")) == sorted(
        f"uns/{path}" for path in named
    )
    assert "the type of 'uns/ranks', 'uns/frame'" in warning


def test_every_change_of_type_is_named():
    obs = {
        "sparse": pd.arrays.SparseArray([0, 1]),
        "objects": np.array([1, 2], object),
        "nullable": pd.Categorical(pd.array([1, 2], "Int8")),
        "zone": pd.to_datetime(["2020-01-01"] * 2).tz_localize(dateutil.tz.tzoffset(None, 3600)),
    }
    adata = anndata.AnnData(np.ones((2, 1)), obs, uns={"empty": np.ones((0, 3))})
    adata.obsm["mixed"] = pd.DataFrame({0: 1, 1: "a"}, adata.obs_names)
    adata.var.columns.name = "kind"
    warning = saved_with_warning(adata)[1]
    paths = [*(f"obs/{key}" for key in obs), "uns/empty", "obsm/mixed/0", "var.columns.name"]
    assert [path for path in paths if repr(path) not in warning] == []


@pytest.mark.parametrize("chosen", [np.s_[:, :], np.s_[[3, 0], 1:]])
def test_a_large_csc_matrix_is_not_copied_whole(monkeypatch, chosen):
    adata = anndata.AnnData(sp.csc_matrix(COUNTS))[chosen]
    monkeypatch.setattr("spmap._anndata_input._SORT_BYTES", 1)
    monkeypatch.setattr("spmap._anndata_matrices.to_csr", None)
    x = saved(adata)["x"]
    assert_array_equal(x.dense(), COUNTS[chosen], strict=True)
    assert hints_of(x) == {"layout": "csc"}


def test_the_largest_part_of_uns_makes_room(monkeypatch):
    monkeypatch.setattr("spmap._uns._MOST_BYTES", 200)
    uns = {"a": {"long": "x" * 120, "short": 1}, "b": "y" * 100}
    data, warning = saved_with_warning(anndata.AnnData(np.ones((1, 1)), uns=uns))
    assert (data.attrs, "'uns/a/long'" in warning) == ({"a": {"short": 1}, "b": "y" * 100}, True)


def test_options_override_what_it_brings():
    data = saved(study(), attrs={"n": 0}, column_names={"x": list("abc")}, column_data={"x": None})
    assert (data.attrs["n"], data.attrs["colors"]) == (0, ["r", "g"])
    assert (data["x"].column_names, dict(data["x"].column_data)) == (list("abc"), {})


def test_without_x():
    adata = study()
    adata.X = None
    x = saved(adata)["x"]
    assert (x.shape, x.nnz, x.column_names, hints_of(x)["layout"]) == ((4, 3), 0, GENES, "none")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("chosen", [np.s_[:0, :], np.s_[:, :0], np.s_[:0, :0]])
def test_no_samples_or_no_columns(layout, chosen):
    adata = study(layout)[chosen]
    for each in (adata, adata.copy()):
        data = saved(each)
        assert data["x"].shape == data["layers/twice"].shape == adata.shape
        assert data["depth"].dtype == np.uint16
        assert list(data["x"].column_data) == ["gene_ids", "symbol", "varm/PCs", "varm/sets"]


@pytest.mark.filterwarnings("ignore:.* names are not unique")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_and_backed_files(tmp_path, layout):
    whole = study(layout)
    backed = anndata.read_h5ad(write(whole, tmp_path / "a.h5ad"), backed="r")
    assert_same(saved(backed), saved(whole))
    for chosen in (np.s_[[3, 0, 3], :], np.s_[1:3, [2, 0]], np.s_[COUNTS[:, 0] > 0, 1:]):
        expected = saved(whole[chosen].copy())
        assert_same(saved(whole[chosen]), expected)
        assert_same(saved(backed[chosen]), expected)
    backed.file.close()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_batches(small_batches, tmp_path, layout):
    adata = anndata.AnnData(LAYOUTS[layout](large()), obsm={"e": large()})
    adata.write_h5ad(tmp_path / "a.h5ad", compression="lzf")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    for source, rows in ((adata, np.s_[:]), (backed, np.s_[:]), (backed[::-2], np.s_[::-2])):
        data = saved(source)
        assert_holds(data, large()[rows])
        assert_array_equal(data["obsm/e"][:], large()[rows])
    backed.file.close()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("chunks", [(1000, -1), (-1, 100)])
def test_dask_is_computed_once_and_by_chunks(small_batches, layout, chunks):
    shapes = []

    def load(block):
        shapes.append(block.shape)
        return LAYOUTS[layout](block)

    meta = LAYOUTS[layout](large()[:0, :0])
    lazy = da.from_array(large(), chunks).map_blocks(load, dtype="f4", meta=meta)
    adata = anndata.AnnData(lazy, obsm={"e": da.from_array(large(), 700)})
    data = saved(adata)
    assert_holds(data, large())
    assert_array_equal(data["obsm/e"][:], large())
    assert shapes == [lazy.chunksize] * 3
    assert_holds(saved(adata[[2000, 5], 10:20]), large()[[2000, 5], 10:20])


def test_shards_and_appends(tmp_path):
    first, second = study(), study()[:3].copy()
    second.obs["cluster"], second.uns["n"], second.uns["new"] = pd.Categorical([7, 5, 7]), 4, 1
    with spmap.Writer(tmp_path / "d", shard_size=100) as writer:
        writer.extend(first)
    assert_same(spmap.open(tmp_path / "d"), saved(first))
    second.obs["stage"] = first.obs["stage"][:3]
    writer = spmap.Writer(tmp_path / "d", append=True)
    with writer, pytest.warns(UserWarning, match=r"leaves out 'obsp/near'.*'uns/n'"):
        writer.extend(second)
    data = spmap.open(tmp_path / "d")
    assert_holds(data, np.vstack([COUNTS, COUNTS[:3]]))
    assert labels_of(data["cluster"]) == ["10", "5", "10", "5", "7", "5", "7"]
    assert (data.attrs["n"], data.attrs["new"], hints_of(data["stage"])) == (3, 1, {"ordered": 3})
    assert data["obsp/near"].nnz == np.count_nonzero(PAIRS)
    writer = spmap.Writer(tmp_path / "d", append=True)
    with writer, pytest.raises(ValueError, match="column 0 is 'w', but 'u'"):
        writer.extend(first[:, ::-1])


@pytest.mark.parametrize("appends", [False, True])
def test_later_samples_take_the_form_of_earlier_ones(tmp_path, appends):
    def part(coded, plain, n):
        obs = pd.DataFrame({"coded": coded, "plain": plain}, ["a", "b"])
        var = pd.DataFrame({"n": [n], "same": [np.nan], f"only{n}": ["s"]}, ["g"])
        return anndata.AnnData(np.ones((2, 1)), obs, var)

    writer = spmap.Writer(tmp_path / "d", append=appends)
    writer.extend(part(pd.Categorical(["u", "u"]), ["p", "q"], 1))
    if appends:
        writer.close()
        writer = spmap.Writer(tmp_path / "d", append=True)
    with writer, pytest.warns(UserWarning, match=r"leaves out 'var/n' \("):
        writer.extend(part(["v", None], pd.Categorical(["r", "r"]), 2))
    data = spmap.open(tmp_path / "d")
    assert labels_of(data["coded"]) == ["u", "u", "v", None]
    assert data["plain"][:].tolist() == list("pqrr")
    entries = data["x"].column_data
    assert (list(entries), entries["n"].tolist()) == (["n", "same", "only1", "only2"], [1])


def test_hints_hold_only_if_they_do_for_all_samples(tmp_path):
    kinds = [pd.Categorical([3], ordered=True), pd.Categorical([None], [])]
    with spmap.Writer(tmp_path / "a.spmap") as writer:
        for matrix, kind in zip([None, np.ones((1, 2), "f4")], kinds, strict=True):
            obs, var = pd.DataFrame({"kind": kind}, ["c"]), pd.DataFrame(index=["u", "v"])
            writer.extend(anndata.AnnData(matrix, obs, var))
    data = spmap.open(tmp_path / "a.spmap")
    assert (hints_of(data["x"]), data["kind"].category_names) == ({}, ["3"])
    assert hints_of(data["kind"]) == {"categories": "int64", "ordered": 1}


def test_a_part_of_an_anndata_is_never_published(small_batches, tmp_path):
    values = large()
    values[-1, -1] = 0.5
    schema = saved(anndata.AnnData(values[:1].astype("i4"))).schema
    writer = spmap.Writer(tmp_path / "a.spmap", schema=schema)
    with pytest.raises(ValueError, match="int32"):
        writer.extend(anndata.AnnData(values))
    with pytest.raises(ValueError, match="only a part"):
        writer.close()
    assert not list(tmp_path.iterdir())


def test_an_x_that_cannot_be_stored():
    with pytest.raises(TypeError, match=r"X cannot be stored.*masked"):
        saved(anndata.AnnData(np.ma.masked_equal(COUNTS, 0)))
