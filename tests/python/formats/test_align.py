"""`align`, `align_on` and `source_field`, against anndata.concat."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from tensors import SMALL_MEMORY, assert_holds, labels_of, left_out, random_dense, texts_of
from test_10x import CELLS, GENES, IDS, NAMES, WRITERS

import spmap

JOINS = {"union": "outer", "intersection": "inner"}


def study(seed, layout=sp.csr_matrix, dtype="f4"):
    rng = np.random.default_rng(seed)
    genes = rng.permutation(400)[: rng.integers(250, 350)]
    cells = int(rng.integers(500, 900))
    obs = pd.DataFrame(index=[f"s{seed}c{cell}" for cell in range(cells)])
    obs["kind"] = pd.Categorical(rng.choice([f"k{seed}", "B", "T"], cells))
    var = pd.DataFrame({"number": genes}, index=[f"g{gene}" for gene in genes])
    var["id"] = [f"E{gene}" for gene in genes]
    return anndata.AnnData(layout(random_dense((cells, len(genes)), dtype, seed=seed)), obs, var)


def written(folder, studies):
    paths = [folder / f"study{number}.h5ad" for number in range(len(studies))]
    for path, each in zip(paths, studies, strict=True):
        each.write_h5ad(path)
    return paths


@pytest.mark.parametrize("align", JOINS)
def test_x_is_that_of_anndata_concat(convert, tmp_path, align):
    studies = [study(0), study(1, sp.csc_matrix, "i4"), study(2, np.asarray)]
    paths = written(tmp_path, studies)
    expected = anndata.concat(studies, join=JOINS[align], fill_value=0)
    options = {"align": align, "source_field": "study"}
    converted = convert(paths, label="kind", **options, **SMALL_MEMORY)
    parts = {path.name: convert(path, label="kind") for path in paths}
    in_order = list(dict.fromkeys(name for each in studies for name in each.var_names))
    for data in (converted, spmap.concatenate(parts, **options)):
        assert data["x"].column_names == [name for name in in_order if name in expected.var_names]
        assert_holds(data, expected[:, data["x"].column_names].X)
        assert texts_of(data["sample_name"]) == list(expected.obs_names)
        assert labels_of(data["y"]) == list(expected.obs["kind"])
        assert labels_of(data["study"]) == [
            name for name, p in parts.items() for _ in range(len(p))
        ]


@pytest.mark.parametrize("key", ["id", "number"])
def test_a_var_column_matches_where_names_repeat(convert, refused, tmp_path, key):
    studies = [study(0), study(1)]
    expected = anndata.concat(studies, join="outer")
    studies[0].var_names = ["same"] * studies[0].n_vars
    paths = written(tmp_path, studies)
    refused(paths[0], "'same'", "--align-on", align="union")
    refused(paths[1], "'absent'", "'id'", align="union", align_on="absent")
    data = convert(paths, align="union", align_on=key)
    names = [f"g{str(item).removeprefix('E')}" for item in data["x"].column_data[key]]
    assert_holds(data, expected[:, names].X)
    assert len(names) == expected.n_vars

    for path in paths:
        with pytest.warns(UserWarning, match="leaves out"):
            spmap.convert(path, tmp_path / "set", align="union", align_on=key, append=True)
    appended = spmap.open(tmp_path / "set")
    assert_holds(appended, expected[:, names].X)
    assert list(appended["x"].column_data[key]) == list(data["x"].column_data[key])


def test_a_study_may_lack_the_label(convert, refused, tmp_path):
    studies = [study(0), study(1)]
    del studies[0].obs["kind"]
    paths = written(tmp_path, studies)
    data = convert(paths, align="union", label="kind")
    assert labels_of(data["y"]) == [None] * studies[0].n_obs + list(studies[1].obs["kind"])
    assert f"{paths[0]} lacks the field 'y'" in "; ".join(convert.summary.assumed)
    refused(paths[0], "no input has the label 'kind'", align="union", label="kind")


@pytest.mark.parametrize("kind", WRITERS)
def test_10x_is_aligned_on_its_ids(convert, refused, tmp_path, kind):
    source = WRITERS[kind](tmp_path / "cells")
    refused(source, "'APP'", "--align-on", align="union")
    refused(source, "'other'", "'gene_ids'", align="union", align_on="other")
    var = pd.DataFrame({"gene_ids": ["new", IDS[4]]}, index=["NEW", "renamed"])
    [other] = written(tmp_path, [anndata.AnnData(np.array([[7, 8]]), var=var)])
    options = {"align": "union", "align_on": "gene_ids"}
    data = convert([source, other], feature_type="Gene Expression", **options)
    kept = GENES if "v3" in kind else range(5)
    assert convert.summary.format == "10x, h5ad"
    assert "feature ids" not in left_out(convert)
    assert list(data["x"].column_data["gene_ids"]) == [IDS[i] for i in kept] + ["new"]
    assert data["x"].column_names == [NAMES[i] for i in kept] + ["NEW"]
    last = [0] * (len(kept) - 1) + [8, 7]
    assert_holds(data, np.vstack([np.pad(CELLS[:, kept], [(0, 0), (0, 1)]), last]))
    with pytest.raises(ValueError, match="--label does not apply to 10x"):
        convert(source, label="kind", **options)


def test_parquet_npz_and_open_data_are_aligned(convert, tmp_path):
    pd.DataFrame({"a": [1], "b": [2]}).to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "b.npz", x=[[3, 4]], feature_names=["c", "a"])
    for name, attrs in {"c": {"k": 1}, "d": {"k": 2, "m": 3}}.items():
        x = spmap.sparse(np.array([[5, 6]]))
        spmap.save(tmp_path / name, x, column_names={"x": ["b", "d"]}, attrs=attrs)
    last = spmap.open(tmp_path / "d")
    view = last.assign(x=last["x"].select_columns(["d"]))
    data = convert([*(tmp_path / n for n in ("a.parquet", "b.npz", "c")), view], align="union")
    assert_holds(data, np.array([[1, 2, 0, 0], [4, 0, 3, 0], [0, 5, 0, 6], [0, 0, 0, 6]]))
    assert (data["x"].column_names, data.attrs) == (list("abcd"), {"k": 1, "m": 3})
    assert "attribute 'k'" in left_out(convert)
    with pytest.raises(ValueError, match="'union', 'intersection', not 'outer'"):
        convert(view, align="outer")
