"""An AnnData with one of everything, and a way to see all that a dataset stores."""

import json
import warnings

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from tensors import random_dense

import spmap

COUNTS = random_dense((4, 3), density=0.6)
RAW = random_dense((4, 5), density=0.6, seed=1)
PAIRS = random_dense((4, 4), density=0.6, seed=2)
CELLS, GENES = ["c0", "c1", "célula", "c3"], ["u", "v", "w"]
LAYOUTS = {"dense": np.asarray, "csr": sp.csr_matrix, "csc": sp.csc_matrix}


def study(layout="csr"):
    as_matrix = LAYOUTS[layout]
    obs = {
        "stage": pd.Categorical(["late", None, "early", "late"], ["early", "mid", "late"], True),
        "cluster": pd.Categorical([10, 5, 10, 5]),
        "unknown": pd.Categorical([None] * 4, pd.Index([], dtype=object)),
        "depth": np.array([1, 2, 3, 4], "u2"),
        "age": pd.array([30, None, 50, 60], "Int32"),
        "hash": pd.array([2**60 + 1, None, 3, 4], "Int64"),
        "ok": pd.array([True, None, False, True], "boolean"),
        "note": pd.array(["a", None, "b", "c"], "string"),
        "blank": pd.array(["a", None, "", "c"], "string"),
        "text": list("pqrs"),
        "x": [0.5, np.nan, 2, 3],
        "raw": [True, False, True, True],
    }
    var = {"gene_ids": ["E1", "E2", "E3"], "symbol": pd.array(["A", None, "C"], "string")}
    adata = anndata.AnnData(
        as_matrix(COUNTS),
        pd.DataFrame(obs, pd.Index(CELLS, name="cell")),
        pd.DataFrame(var, pd.Index(GENES, name="gene")),
        layers={"twice": as_matrix(2 * COUNTS)},
        obsp={"near": as_matrix(PAIRS)},
        varm={"PCs": COUNTS.T.copy(), "sets": sp.csc_matrix(COUNTS.T)},
        uns={"n": np.int32(3), "colors": np.array(["r", "g"], object), "pca": {"v": np.eye(2)}},
    )
    adata.obsm["pca"], adata.obsm["cube"] = RAW.copy(), np.arange(24).reshape(4, 2, 3)
    adata.obsm["peaks"] = sp.csc_matrix(RAW)
    adata.obsm["adt"] = pd.DataFrame(COUNTS, adata.obs_names, ["CD3", "CD4", "CD8"])
    adata.obsm["mixed"] = adata.obs[["stage", "depth"]].copy()
    raw_var = pd.DataFrame({"n": range(5)}, list("abcde"))
    adata.raw = anndata.AnnData(as_matrix(RAW), var=raw_var, varm={"PCs": RAW.T.copy()})
    return adata


def write(adata, path, zarr_format=2, **settings):
    """As .h5ad or, by its extension, as zarr. The strings stay as they are."""
    overridden = anndata.settings.override(allow_write_nullable_strings=True, **settings)
    with overridden, warnings.catch_warnings(action="ignore"):
        if path.suffix == ".zarr":
            anndata.io.write_elem(
                zarr.open_group(path, mode="w", zarr_format=zarr_format), "/", adata
            )
            zarr.consolidate_metadata(path)
        else:
            adata.write_h5ad(path, convert_strings_to_categoricals=False)
    return path


def saved(adata, **options):
    return spmap.restore(spmap.serialize(adata, **options))


def hints_of(field):
    return json.loads(field._schema.hints or "{}")


def _described(field):
    items = field[:].tolist() if field.kind == "ragged" else field.dense()
    return {
        "kind": field.kind,
        "dtype": field.dtype,
        "items": items,
        "hints": hints_of(field),
        "columns": field._column_names(),
        "categories": field._category_names(),
    }


def contents(data):
    described = {"attrs": data.attrs}
    for name, field in data.fields.items():
        described[name] = _described(field)
        entries = field._column_data()
        for entry in entries.names:
            described[name, entry] = _described(spmap._core.Field(entries, entry))
    return described


def assert_same(data, expected):
    found, wanted = contents(data), contents(expected)
    assert found.keys() == wanted.keys()
    np.testing.assert_equal(found, wanted)
