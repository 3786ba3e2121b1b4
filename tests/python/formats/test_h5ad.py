import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from tensors import SMALL_MEMORY, assert_holds, labels_of, large, left_out, random_dense, texts_of

import spmap

DENSE = random_dense((4, 5), density=0.6)
CELLS, GENES = ["c0", "c1", "célula", "c3"], list("vwxyz")
KINDS = ["T", "B", None, "T"]
LAYOUTS = {"dense": np.asarray, "csr": sp.csr_matrix, "csc": sp.csc_matrix}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cells.h5ad"


def annotated(matrix=DENSE, **columns):
    obs = pd.DataFrame({"kind": pd.Categorical(KINDS)} | columns, index=CELLS)
    return anndata.AnnData(matrix, obs, pd.DataFrame(index=GENES))


def replace(path, name, **dataset):
    with h5py.File(path, "a") as file:
        del file[name]
        file.create_dataset(name, **dataset)


def assert_is_annotated(data):
    assert_holds(data, DENSE)
    assert texts_of(data["sample_name"]) == CELLS
    assert data["x"].column_names == GENES
    assert labels_of(data["y"]) == KINDS


@pytest.mark.parametrize("layout", LAYOUTS)
def test_current_encoding(convert, path, layout):
    annotated(LAYOUTS[layout](DENSE), depth=[1, 2, 3, 4]).write_h5ad(path, compression="lzf")
    assert_is_annotated(convert(path, label="kind"))
    assert convert.summary.format == "h5ad"
    assert convert.summary.left_out == ["the obs columns 'depth' (see --keep)"]


def write_old_matrix(file, attributes):
    matrix = sp.csr_matrix(DENSE)
    for key in ("data", "indices", "indptr"):
        file[f"X/{key}"] = getattr(matrix, key)
    file["X"].attrs.update(attributes)


def test_encoding_of_anndata_0_7(convert, path):
    with h5py.File(path, "w") as file:
        write_old_matrix(file, {"encoding-type": "csr_matrix", "shape": DENSE.shape})
        file["obs/names"], file["var/_index"] = CELLS, GENES
        file["obs/kind"], file["obs/__categories/kind"] = [1, 0, -1, 1], ["B", "T"]
        file["obs/kind"].attrs["categories"] = file["obs/__categories/kind"].ref
        file["obs"].attrs.update({"_index": "names", "column-order": ["kind"]})
    assert_is_annotated(convert(path, label="obs/kind"))


def test_encoding_before_anndata_0_7(convert, path):
    with h5py.File(path, "w") as file:
        write_old_matrix(file, {"h5sparse_format": "csr", "h5sparse_shape": DENSE.shape})
        cells = [name.encode() for name in CELLS]
        file["obs"] = np.rec.fromarrays([cells, [1, 0, -1, 1]], names="index,kind")
        file["var"] = np.rec.fromarrays([np.array(GENES, "S")], names="index")
        file["uns/kind_categories"] = np.array(["B", "T"], "S")
        file["raw.X"], file["raw.var"] = DENSE[:, :2], file["var"][:2]
    assert_is_annotated(convert(path, label="kind"))
    raw = convert(path, matrix="raw")
    assert_holds(raw, DENSE[:, :2])
    assert raw["x"].column_names == GENES[:2]


@pytest.mark.parametrize("layout", [*LAYOUTS, "tall chunks"])
def test_many_batches(convert, path, layout):
    obs = pd.DataFrame({"number": np.arange(3000)}, index=[f"c{n}" for n in range(3000)])
    anndata.AnnData(LAYOUTS.get(layout, np.asarray)(large()), obs).write_h5ad(path)
    if layout == "tall chunks":
        replace(path, "X", data=large(), chunks=(2900, 70))
    data = convert(path, label="number", **SMALL_MEMORY)
    assert_holds(data, large())
    assert data["y"][:].tolist() == list(range(3000))
    assert texts_of(data["sample_name"]) == list(obs.index)


def test_layers_raw_and_obsm(convert, refused, path):
    cells = annotated()
    cells.raw = cells
    cells = cells[:, :3].copy()
    cells.layers["counts"], cells.obsm["pca"] = sp.csc_matrix(2 * DENSE[:, :3]), DENSE[:, :2]
    cells.write_h5ad(path)
    for name in ("counts", "layers/counts"):
        assert_holds(convert(path, matrix=name), 2 * DENSE[:, :3])
    assert "'X', 'raw/X', 'obsm/pca'" in left_out(convert)
    assert_is_annotated(convert(path, matrix="raw", label="kind"))
    assert_holds(convert(path, matrix="obsm/pca"), DENSE[:, :2])
    refused(path, "'spliced'", "'counts'", matrix="spliced")
    refused(path, "'batch'", "'kind'", label="batch")
    cells.X = None
    cells.write_h5ad(path)
    refused(path, "no matrix 'X'", "--matrix")


def test_kinds_of_obs_column(convert, path):
    columns = {
        "score": np.array([0.5, np.nan, 2, 3], "f4"),
        "flag": [True, False, True, True],
        "whole": pd.array([1, 2, 3, 2**60 + 1], "Int64"),
        "gaps": pd.array([1, None, 3, 4], "Int32"),
        "text": ["q", "p", "r", "s"],
        "nullable": pd.array(["q", None, "r", "q"], "string"),
        "cluster": pd.Categorical([10, 5, 10, 5]),
    }
    with anndata.settings.override(allow_write_nullable_strings=True):
        annotated(**columns).write_h5ad(path, convert_strings_to_categoricals=False)
    for name, expected in [
        ("score", columns["score"]),
        ("flag", np.array(columns["flag"])),
        ("whole", np.array([1, 2, 3, 2**60 + 1])),
        ("gaps", np.array([1, np.nan, 3, 4])),
    ]:
        np.testing.assert_array_equal(convert(path, label=name)["y"][:], expected, strict=True)
    assert labels_of(convert(path, label="text")["y"]) == columns["text"]
    assert labels_of(convert(path, label="nullable")["y"]) == ["q", None, "r", "q"]
    assert labels_of(convert(path, label="cluster")["y"]) == ["10", "5", "10", "5"]


def test_files_with_other_categories_merge(convert, path, tmp_path):
    annotated().write_h5ad(path)
    annotated(kind=pd.Categorical(["NK", "T", "T", "NK"])).write_h5ad(tmp_path / "more.h5ad")
    data = convert([path, tmp_path / "more.h5ad"], label="kind")
    assert labels_of(data["y"]) == [*KINDS, "NK", "T", "T", "NK"]


def test_a_gzipped_file(convert, refused, path):
    annotated().write_h5ad(path)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert_is_annotated(convert(path, label="kind"))
    refused(path, "'batch'", label="batch")


def test_an_error_of_the_writer_passes_through(convert, path):
    annotated(DENSE + 0.5).write_h5ad(path)
    with pytest.raises((ValueError, spmap.FormatError), match="int8"):
        convert(path, dtype="int8")


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("X/indices", lambda old: np.r_[old[:-1], 5], "the index 5 is out of range"),
        ("X/indices", lambda old: np.r_[-1, old[1:]], "entry 0: the index -1"),
        ("X/indices", lambda old: old + 0.5, "no index"),
        ("X/indices", lambda old: old[1:], "but the data has"),
        ("X/indptr", lambda old: old[1:], "pointers"),
        ("X/indptr", lambda old: np.r_[0, old[2], 0, old[3:]], "pointer 2 is 0"),
        ("X/indptr", lambda old: np.r_[old[:-1], 99], "runs from 0 to 99"),
        ("X/data", lambda old: old.astype("S"), "numbers are needed"),
        ("obs/_index", lambda old: old[:3], "3 items, but there are 4 rows"),
        ("var/_index", lambda old: np.array([b"\xff"] * 5), "not UTF-8"),
        ("obs/kind/codes", lambda old: old + 1, "is category 2, but there are 2"),
    ],
)
def test_wrong_structure(refused, path, layout, name, change, cause):
    annotated(LAYOUTS[layout](DENSE)).write_h5ad(path)
    with h5py.File(path) as file:
        # With pandas 3, an index is a group of values and a mask.
        array = f"{name}/values" if isinstance(file[name], h5py.Group) else name
        changed = change(file[array][:])
    replace(path, name, data=changed)
    refused(path, name, cause, label="kind")


def test_files_that_cannot_be_read(refused, path):
    annotated().write_h5ad(path)
    replace(path, "X", shape=(10**6, 10**6), dtype="f4", chunks=(100, 100))
    refused(path, "proportion")
    path.write_bytes(path.read_bytes()[:2000])
    refused(path, "cannot be read as HDF5", "truncated")
    with h5py.File(path, "w") as file:
        file["weights"] = [1]
    refused(path, "neither", "'weights'")


def test_a_layer_named_raw_has_the_columns_of_x(convert, path):
    cells = annotated()
    cells.layers["raw"] = 2 * DENSE
    cells.write_h5ad(path)
    data = convert(path, matrix="raw")
    assert_holds(data, 2 * DENSE)
    assert data["x"].column_names == GENES


@pytest.mark.parametrize("size_bytes", [512, 1 << 17])
def test_a_user_block_may_come_first(convert, path, size_bytes):
    with h5py.File(path, "w", userblock_size=size_bytes) as file:
        anndata.io.write_elem(file, "/", annotated())
    assert_is_annotated(convert(path, label="kind"))
