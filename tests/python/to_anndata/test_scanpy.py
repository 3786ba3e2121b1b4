"""scanpy gives on Dask arrays what it gives in memory."""

import anndata
import dask.array as da
import dask.config
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from numba.core.registry import CPUDispatcher
from numpy.testing import assert_allclose

import spmap

RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(RANDOM.gamma(1, 1, (120, 40)) * RANDOM.gamma(2, 1, 40))
RANDOM_ORDER = RANDOM.permutation(120)


@pytest.fixture(autouse=True)
def kernels_in_python(monkeypatch):
    """Compiling scanpy's kernels would take minutes, and as Python they give the same results."""
    monkeypatch.setattr(
        CPUDispatcher, "__call__", lambda kernel, *given, **named: kernel.py_func(*given, **named)
    )


def normalize(adata, **options):
    if not sp.issparse(adata.X):
        return sc.pp.normalize_total(adata, **options)
    # The kernel for a sparse matrix in memory runs only when it is compiled.
    adata.X = adata.X.toarray()
    sc.pp.normalize_total(adata, **options)
    adata.X = sp.csr_matrix(adata.X)


def normalize_total(adata):
    normalize(adata, target_sum=100)
    return adata.to_memory().X.toarray()


def log1p(adata):
    sc.pp.log1p(adata)
    return adata.to_memory().X.toarray()


def highly_variable_genes(adata):
    normalize(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=10, n_bins=3)
    return adata.var[["highly_variable", "means", "dispersions_norm"]].to_numpy(float)


def pca(adata):
    sc.pp.pca(adata, 3)
    return np.abs(np.asarray(adata.obsm["X_pca"]))


def whole_analysis(adata):
    sc.pp.filter_cells(adata, min_counts=60)
    adata = adata[RANDOM_ORDER[adata.n_obs > RANDOM_ORDER]].copy()
    highly_variable_genes(adata)
    return pca(adata)


def calculate_qc_metrics(adata):
    adata.var["first"] = np.arange(adata.n_vars) < 5
    tables = sc.pp.calculate_qc_metrics(adata, qc_vars=["first"], percent_top=[5])
    return np.concatenate([table.to_numpy(float).ravel() for table in tables])


@pytest.mark.parametrize(
    "step",
    [normalize_total, log1p, highly_variable_genes, pca, calculate_qc_metrics, whole_analysis],
)
@pytest.mark.parametrize(
    ("dtype", "encoding"), [("float32", "plain"), ("int32", "plain"), ("int64", "packed")]
)
def test_each_step_gives_what_it_gives_in_memory(stored, step, dtype, encoding):
    matrix = sp.csr_matrix(COUNTS.astype(dtype))
    matrix.data[::50] = 0  # Stored zeros are no detected genes.
    data = stored(matrix, encoding=encoding)
    expected = step(anndata.AnnData(matrix.copy()))
    with dask.config.set({"array.chunk-size": "20kB"}):
        lazy = data.to_anndata(lazy=True)
    assert lazy.X.numblocks[0] > 2
    loaded = anndata.AnnData(spmap.dask.load(data, chunks=50, chunk_type="csr"))
    for adata in (data.to_anndata(), lazy, loaded):
        assert_allclose(step(adata), expected, rtol=1e-3, atol=1e-3)
    assert (data["x"][:].to_scipy() != matrix).nnz == 0


def test_every_matrix_is_lazy_and_layers_are_cut_like_x(stored):
    sparse, dense = sp.csr_array(COUNTS), COUNTS * 0.5
    graph = sp.csr_array((np.zeros(1), ([0], [1])), shape=(120, 120))
    fields = {"x": sparse, "layers/a": dense, "raw": sparse, "obsm/b": dense, "obsp/c": graph}
    with dask.config.set({"array.chunk-size": "20kB"}):
        lazy = stored(fields).to_anndata(lazy=True)
    for matrix in (lazy.X, lazy.layers["a"], lazy.raw.X, lazy.obsm["b"], lazy.obsp["c"]):
        assert isinstance(matrix, da.Array)
    assert lazy.X.chunks == lazy.layers["a"].chunks
    assert lazy.obsp["c"].compute().nnz == 1


def test_a_restored_buffer_is_read_by_threads():
    data = spmap.restore(spmap.serialize(sp.csr_array(COUNTS)))
    assert (data.to_anndata(lazy=True).X.compute().toarray() == COUNTS).all()


@pytest.mark.parametrize("index_name", [None, "gene"])
def test_ranked_genes_return_as_scanpy_reads_them(stored, hand_back, index_name):
    kinds = pd.Categorical(np.resize(["T", "CD4/CD8", "10"], 120), ["T", "CD4/CD8", "10"])
    adata = anndata.AnnData(np.log1p(COUNTS), {"kind": kinds})
    adata.var_names.name = index_name
    sc.tl.rank_genes_groups(adata, "kind", pts=True)
    adata.uns["rank_genes_groups"]["logfoldchanges"]["T"][0] = np.nan
    with pytest.warns(UserWarning, match="the type of 'uns/rank_genes_groups/"):
        result = hand_back(stored(adata))
    assert hand_back.left_out == ""
    found, expected = (sc.get.rank_genes_groups_df(each, None) for each in (result, adata))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)
