"""`keep` together with the options that join, append and transpose, and for 10x folders."""

import gzip
import shutil
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from studies import COUNTS, study, write
from tensors import assert_holds, labels_of, left_out, random_dense
from test_10x import CELLS, GENES, IDS, TYPES, write_folder

import spmap


def small_study(genes, cells, seed, layer=True, pcs=2):
    counts = random_dense((cells, len(genes)), density=0.8, seed=seed)
    obs = pd.DataFrame({"kind": pd.Categorical(list("BT" if seed else "TN") * (cells // 2))})
    obs.index = [f"s{seed}c{cell}" for cell in range(cells)]
    var = pd.DataFrame({"id": [f"E{gene}" for gene in genes], "mean": 1.0 + seed}, list(genes))
    adata = anndata.AnnData(sp.csr_matrix(counts), obs, var, uns={"seed": seed, f"own{seed}": 1})
    adata.layers = {"twice": 2 * adata.X} if layer else {}
    adata.obsm = {"pca": np.full((cells, pcs), seed, "f4"), "umap": np.full((cells, 2), seed, "f4")}
    adata.obsp["near"] = sp.identity(cells, format="csr")
    adata.varm["PCs"] = np.full((len(genes), 2), 1.0 + seed)
    adata.raw = anndata.AnnData(3 * adata.X, var=pd.DataFrame(index=[f"r{g}" for g in genes]))
    return adata


def written(folder, *studies):
    paths = [folder / f"study{number}.h5ad" for number in range(len(studies))]
    for path, each in zip(paths, studies, strict=True):
        each.write_h5ad(path)
    return paths


def append(source, target, **options):
    with warnings.catch_warnings(action="ignore"):
        summary = spmap.convert(source, target, append=True, keep="all", sync=False, **options)
    return "; ".join(summary.left_out)


@pytest.mark.parametrize("align_on", [None, "id"])
@pytest.mark.parametrize(("align", "genes"), [("union", "abcd"), ("intersection", "bc")])
def test_aligning_whole_studies(convert, tmp_path, align, genes, align_on):
    one, two = small_study("abc", 4, 0, layer=False), small_study("cdb", 4, 1, pcs=3)
    paths = written(tmp_path, one, two)
    options = {"align": align, "align_on": align_on}
    parts = [convert(path, keep="all") for path in paths]
    with pytest.warns(UserWarning, match="obsm/pca.*obsp/near"):
        view = spmap.concatenate(parts, **options)
    from_parts = convert(parts, keep="all", **options)
    from_parts_notes = left_out(convert)
    from_files = convert(paths, keep="all", pack=True, **options)
    for notes in (from_parts_notes, left_out(convert)):
        for part in ("obsm/pca", "obsp/near", "data 'mean'", "'varm/PCs'", "attribute 'seed'"):
            assert part in notes
        assert "'id'" not in notes
        assert ("1 of the 3 columns of 'raw'" in notes) == (align == "intersection")
    assert from_files.attrs == {"seed": 0, "own0": 1, "own1": 1}

    expected = anndata.concat([one, two], join="outer")[:, list(genes)].X.toarray()
    for data in (view, from_parts, from_files):
        adata = data.to_anndata()
        assert list(adata.var_names) == data["layers/twice"].column_names == list(genes)
        np.testing.assert_array_equal(adata.X.toarray(), expected)
        np.testing.assert_array_equal(
            adata.layers["twice"].toarray(), np.vstack([0 * expected[:4], 2 * expected[4:]])
        )
        assert list(adata.raw.var_names) == [f"r{gene}" for gene in genes]
        np.testing.assert_array_equal(adata.raw.X.toarray(), 3 * expected)
        assert list(adata.obs["kind"]) == list("TNTNBTBT")
        assert (list(adata.obsm), list(adata.obsp)) == (["umap"], [])
        assert list(adata.var["mean"]) == [2 if gene == "d" else 1 for gene in genes]
        np.testing.assert_array_equal(
            adata.varm["PCs"][:, 0], [np.nan if gene == "d" else 1 for gene in genes]
        )


@pytest.mark.parametrize("layers", [(True, False), (True, True), (False, True)])
@pytest.mark.parametrize(("align", "genes"), [("union", "abcd"), ("intersection", "abc")])
def test_appending_aligned_studies(tmp_path, align, genes, layers):
    one, two = small_study("abc", 4, 0, layers[0]), small_study("cdb", 2, 1, layers[1], pcs=3)
    paths = written(tmp_path, one, two)
    append(paths[0], tmp_path / "set", align=align)
    notes = append(paths[1], tmp_path / "set", align=align)
    assert "obsm/pca" in notes
    assert "earlier attribute 'seed'" in notes
    assert ("layers/twice" in notes) == (not layers[0])
    data = spmap.open(tmp_path / "set")
    expected = anndata.concat([one, two], join="outer")[:, list(genes)].X.toarray()
    np.testing.assert_array_equal(data["x"].dense(), expected)
    assert np.isnan(data["obsm/pca"][4:]).all()
    if layers[0]:
        expected[4:] *= layers[1]
        np.testing.assert_array_equal(data["layers/twice"].dense(), 2 * expected)
        assert data["layers/twice"].column_names == list(genes)


def test_a_layer_follows_the_columns_of_like(convert, tmp_path):
    two = small_study("cdb", 2, 1)
    paths = written(tmp_path, small_study("abc", 4, 0, layer=False), two)
    convert(paths[0])
    data = convert(paths[1], keep="all", like=convert.target, align="intersection")
    assert data["layers/twice"].column_names == list("abc")
    np.testing.assert_array_equal(data["layers/twice"].dense(), 2 * data["x"].dense())
    np.testing.assert_array_equal(data["x"].dense()[:, 1:], two[:, ["b", "c"]].X.toarray())


def test_studies_with_the_same_columns_need_no_aligning(tmp_path):
    paths = written(tmp_path, small_study("abc", 4, 0), small_study("abc", 2, 1))
    notes = append(paths, tmp_path / "both", shard_size=100, source_field="study", dtype="f8")
    assert all(part in notes for part in ("obsp/near", "data 'mean'", "attribute 'seed'"))
    append(paths[0], tmp_path / "in turn")
    notes = append(paths[1], tmp_path / "in turn")
    assert all(part in notes for part in ("obsp/near", "earlier column data 'mean'"))
    assert "'id'" not in notes
    for name in ("both", "in turn"):
        data = spmap.open(tmp_path / name)
        assert labels_of(data["kind"]) == list("TNTNBT")
        np.testing.assert_array_equal(data["raw"].dense(), 3 * data["x"].dense())


def test_an_append_says_which_field_it_lacks(tmp_path):
    paths = written(tmp_path, small_study("abc", 4, 0), small_study("abc", 2, 1, layer=False))
    append(paths[0], tmp_path / "set")
    with pytest.raises(spmap.FormatError, match="it lacks 'layers/twice'"):
        append(paths[1], tmp_path / "set")


def test_an_export_of_joined_inputs_has_the_attributes_of_all(tmp_path):
    paths = written(tmp_path, small_study("abc", 4, 0), small_study("cdb", 2, 1))
    with pytest.warns(UserWarning, match="leaves out"):
        summary = spmap.convert(paths, tmp_path / "both.h5ad", keep="all", align="union")
    assert "the attributes" not in summary.left_out
    both = anndata.read_h5ad(tmp_path / "both.h5ad")
    assert (both.uns, both.shape) == ({"seed": 0, "own0": 1, "own1": 1}, (6, 4))


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_transposing_swaps_obs_and_var(convert, tmp_path, layout):
    source = study(layout)
    del source.obsm["mixed"]
    write(source, tmp_path / "study.h5ad")
    data = convert(tmp_path / "study.h5ad", keep="all", transpose=True)
    assert all(name in left_out(convert) for name in ("layers/twice", "obsp/near", "'raw'"))
    assert_holds(data, COUNTS.T)
    adata = data.to_anndata()
    assert (adata.obs_names.name, adata.var_names.name) == ("gene", "cell")
    assert list(adata.obs["gene_ids"]) == ["E1", "E2", "E3"]
    for name in ("stage", "cluster", "age", "hash", "text"):
        pd.testing.assert_series_equal(adata.var[name], source.obs[name])
    np.testing.assert_array_equal(adata.obsm["PCs"], source.varm["PCs"])
    np.testing.assert_array_equal(adata.varm["pca"], source.obsm["pca"])


@pytest.mark.parametrize("root", ["study.zarr", "."])
def test_zipped_zarr_is_not_taken_for_npz(convert, tmp_path, root):
    write(small_study("abc", 4, 0), tmp_path / "study.zarr")
    base = tmp_path if root != "." else tmp_path / "study.zarr"
    archive = shutil.make_archive(tmp_path / "packed", "zip", base, root)
    assert len(convert(archive)) == 4
    assert convert.summary.format == "zarr"


def test_a_10x_folder_keeps_its_lists(convert, refused, tmp_path):
    folder = write_folder(tmp_path / "cells")
    data = convert(folder, keep="all")
    assert not convert.summary.left_out
    assert {name: list(items) for name, items in data["x"].column_data.items()} == {
        "gene_ids": IDS,
        "feature_types": TYPES,
    }
    data = convert(folder, keep="gene_ids", feature_type="Gene Expression")
    assert_holds(data, CELLS[:, GENES])
    assert list(data["x"].column_data) == ["gene_ids"]
    assert list(data["x"].column_data["gene_ids"]) == [IDS[gene] for gene in GENES]
    convert(folder)
    assert "--keep" in left_out(convert)
    refused(folder, "'genome'", "'gene_ids', 'feature_types'", keep="genome")


def test_the_other_columns_of_10x_lists_are_kept_or_named(convert, tmp_path):
    cells = ["barcode\tsample\treads", "A\tliver\t10", "B\tlung\t20", "C\t\t30", "D\tliver\t40"]
    folder = write_folder(tmp_path / "cells", barcodes=cells)
    features = [f"{IDS[i]}\tg{i}\t{TYPES[i]}\tchr{i % 2}\t{100 * i}\n" for i in range(5)]
    (folder / "features.tsv.gz").write_bytes(gzip.compress("".join(features).encode()))
    data = convert(folder, keep="all")
    assert data["sample"][:].tolist() == [0, 1, -1, 0]
    assert data["sample"].category_names == ["liver", "lung"]
    assert data["reads"][:].tolist() == [10, 20, 30, 40]
    var = data.to_anndata().var
    assert list(var["columns/3"]) == ["chr0", "chr1", "chr0", "chr1", "chr0"]
    assert list(var["columns/4"]) == [0, 100, 200, 300, 400]
    assert "reads" not in convert(folder, keep="sample")
    assert "'reads' of the barcodes file" in left_out(convert)
    assert "'columns/3', 'columns/4' of the features file" in left_out(convert)


def test_a_cell_of_a_10x_list_is_kept_as_it_is_meant(convert, tmp_path):
    cells = ["barcode\tnote", 'A\t"say ""hi"""', 'B\t5" disk', "C", "D\t7"]
    data = convert(write_folder(tmp_path / "cells", barcodes=cells), keep="all")
    assert data["note"].category_names == ['say "hi"', '5" disk', "7"]


def test_10x_lists_give_only_the_ids_and_types_that_they_have(convert, tmp_path):
    folder = write_folder(tmp_path / "cells", version=2)
    assert list(convert(folder, keep="all")["x"].column_data) == ["gene_ids"]
    genes = [f"g{i}\t{IDS[i]}\n" for i in range(5)]
    (folder / "genes.tsv").write_text("".join(["gene_name\tgene_id\n", *genes]))
    kept = convert(folder, keep="all")["x"].column_data
    assert {name: list(items) for name, items in kept.items()} == {"gene_ids": IDS}


def test_an_appended_10x_folder_follows_the_types_of_the_dataset(tmp_path):
    for name, lanes in [("one", "abab"), ("two", "1122")]:
        cells = ["barcode\tlane", *(f"{name}{i}\t{lane}" for i, lane in enumerate(lanes))]
        append(write_folder(tmp_path / name, barcodes=cells), tmp_path / "set")
    assert labels_of(spmap.open(tmp_path / "set")["lane"]) == list("abab1122")
