"""Where the fields of any dataset or view go, by each way out."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import spmap

RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(0.7, (6, 4)).astype(np.int32)
GRAPH = RANDOM.random((6, 6))
GENES = list("abcd")


@pytest.fixture
def study(stored):
    fields = {
        "x": sp.csr_array(COUNTS),
        "sample_name": [f"cell{number}" for number in range(6)],
        "kind": spmap.categorical(list("TBTBTB")),
        "layers/double": sp.csr_array(COUNTS * 2),
        "obsm/X_pca": GRAPH[:, :2],
        "obsp/near": sp.csr_array(GRAPH),
    }
    return stored(
        fields,
        column_names={"x": GENES, "layers/double": GENES},
        column_data={"x": {"length": np.arange(4), "loadings": np.eye(4, 2)}},
    )


def test_data_that_never_was_an_anndata(stored, hand_back):
    fields = {
        "x": sp.csr_array(COUNTS),
        "y": np.arange(6),
        "embedding": GRAPH[:, :3],
        "image": np.ones((6, 2, 2), np.uint8),
        "tags": sp.csr_array(COUNTS[:, :2]),
        "tokens": spmap.ragged([np.arange(2)] * 6),
        "cube": spmap.sparse(np.ones((6, 2, 2))),
    }
    result = hand_back(stored(fields, attrs={"k": 3, "sizes": [1, 2], "deep": {"no": None}}))
    assert type(result.X) is sp.csr_matrix
    assert_array_equal(result.X.toarray(), COUNTS, strict=True)
    assert (list(result.obs_names), list(result.var_names)) == (list("012345"), list("0123"))
    assert result.obs.to_dict("list") == {"y": list(range(6))}
    assert set(result.obsm) == {"embedding", "image", "tags"}
    assert_array_equal(result.obsm["embedding"], GRAPH[:, :3], strict=True)
    assert_array_equal(result.obsm["image"], fields["image"], strict=True)
    assert_array_equal(result.obsm["tags"].toarray(), COUNTS[:, :2], strict=True)
    assert (result.uns["k"], result.uns["deep"]) == (3, {"no": None})
    assert_array_equal(result.uns["sizes"], np.array([1, 2]), strict=True)
    assert hand_back.left_out.count("the field") == 2
    assert "'tokens'" in hand_back.left_out and "'cube'" in hand_back.left_out


def test_the_matrix_is_found_without_the_name_x(stored, hand_back):
    result = hand_back(stored({"embedding": GRAPH, "counts": sp.csr_array(COUNTS)}))
    assert_array_equal(result.X.toarray(), COUNTS)
    assert list(result.obsm) == ["embedding"]
    result = hand_back(stored({"y": np.arange(6), "sample_name": np.arange(6) + 10}))
    assert (result.X, result.shape, result.obs_names[0]) == (None, (6, 0), "10")


@pytest.mark.parametrize("kind", [spmap.sparse, np.asarray])
def test_samples_with_more_axes_are_flattened(stored, hand_back, kind):
    result = hand_back(stored({"x": kind(COUNTS.reshape(6, 2, 2))}))
    assert_array_equal(sp.csr_array(result.X).toarray(), COUNTS, strict=True)
    assert "the shape (6, 2, 2) of 'x'" in hand_back.left_out


def test_half_floats_are_widened_for_scipy(stored, hand_back):
    result = hand_back(stored({"x": spmap.sparse(COUNTS.astype(np.float16))}))
    assert_array_equal(result.X.toarray(), COUNTS.astype(np.float32), strict=True)
    assert "float16" in hand_back.left_out


def test_a_whole_study(study, hand_back):
    for data in (study, study.subset(np.arange(6)), study.drop("kind")):
        result = hand_back(data)
        assert_array_equal(result.obsp["near"].toarray(), GRAPH)
        assert_array_equal(result.layers["double"].toarray(), COUNTS * 2)
        assert_array_equal(result.varm["loadings"], np.eye(4, 2))
        assert (list(result.var), hand_back.left_out) == (["length"], "")


@pytest.mark.parametrize("rows", [[4, 1], [5, 4, 3, 2, 1, 0], [0, 0, 2, 3, 4, 5], []])
def test_other_samples_lose_only_their_graph(study, stored, hand_back, rows):
    for data in (study.subset(rows), stored(study.subset(rows))):
        result = hand_back(data)
        assert list(result.obs_names) == [f"cell{row}" for row in rows]
        assert_array_equal(result.layers["double"].toarray(), COUNTS[rows] * 2)
        assert_array_equal(result.obsm["X_pca"], GRAPH[rows, :2])
        assert not result.obsp
        assert hand_back.left_out == "the field 'obsp/near', whose columns are not the samples"


def test_a_graph_does_not_survive_joining_or_choosing(study, hand_back, tmp_path):
    for _ in range(2):
        with spmap.Writer(tmp_path / "set", append=True, sync=False) as writer:
            writer.extend(study[:])
    for data in (
        spmap.open(tmp_path / "set"),
        spmap.concatenate([study, study]),
        spmap.concatenate([study.subset(slice(3, 6)), study.subset(slice(3))]),
        study.assign({"obsp/near": study["obsp/near"].select_columns(slice(None, None, -1))}),
    ):
        assert not hand_back(data).obsp
        assert "'obsp/near'" in hand_back.left_out


def test_a_graph_that_is_made_for_a_subset_stays(study, hand_back):
    data = study.subset([4, 1]).assign({"obsp/near": sp.csr_array(GRAPH[:2, :2])})
    assert_array_equal(hand_back(data).obsp["near"].toarray(), GRAPH[:2, :2])


@pytest.mark.parametrize("columns", [[2, 0], [3, 2, 1, 0]])
def test_a_layer_needs_the_columns_of_x(study, hand_back, columns):
    data = study.assign(x=study["x"].select_columns(columns).log1p())
    result = hand_back(data)
    assert np.allclose(result.X.toarray(), np.log1p(COUNTS[:, columns]))
    assert result.var["length"].to_dict() == {GENES[column]: column for column in columns}
    assert not result.layers
    assert hand_back.left_out == "the field 'layers/double', whose columns are not those of X"
    layer = study["layers/double"].select_columns(columns)
    result = hand_back(data.assign({"layers/double": layer}))
    assert_array_equal(result.layers["double"].toarray(), COUNTS[:, columns] * 2)


def test_joined_studies(study, stored, hand_back):
    other = stored({"x": sp.csr_array(np.ones((1, 2)))}, column_names={"x": ["new", "a"]})
    with pytest.warns(UserWarning, match="the concatenation leaves out 'obsp/near'"):
        data = spmap.concatenate({"one": study, "two": other}, align="union", source_field="study")
    result = hand_back(data)
    assert list(result.var_names) == [*GENES, "new"]
    assert result.X[6].toarray().tolist() == [[1, 0, 0, 0, 1]]
    assert result.obs["study"].tolist() == ["one"] * 6 + ["two"]
    assert result.obs["kind"].isna().tolist() == [False] * 6 + [True]
    assert np.isnan(result.obsm["X_pca"][6]).all()
    assert_array_equal(result.layers["double"].toarray(), np.pad(COUNTS * 2, (0, 1)))


def test_names_that_clash_lose_nothing_in_silence(stored, hand_back):
    fields = {"x": COUNTS, "obs/y": np.ones(6), "y": np.zeros(6), "e": GRAPH, "obsm/e": COUNTS}
    result = hand_back(stored(fields))
    assert result.obs.iloc[0].to_dict() == {"obs/y": 1, "y": 0}
    assert_array_equal(result.obsm["e"], COUNTS)
    assert "the field 'e'" in hand_back.left_out


def test_named_columns_make_a_data_frame(stored, hand_back):
    names = {"obsm/protein": GENES, "obsm/tags": GENES}
    fields = {"x": COUNTS, "obsm/protein": COUNTS, "obsm/tags": sp.csr_array(COUNTS)}
    result = hand_back(stored(fields, column_names=names))
    pd.testing.assert_frame_equal(result.obsm["protein"], pd.DataFrame(COUNTS, [*"012345"], GENES))
    assert hand_back.left_out == "the column names of 'obsm/tags'"


def test_the_result_is_the_users_own(study, tmp_path):
    result, before = study.to_anndata(), study.to_anndata()
    for array in (result.X.data, result.X.indices, result.X.indptr, result.obsm["X_pca"]):
        array[...] = 0
    result.varm["loadings"][:] = result.var.loc[:, "length"] = 9
    assert_array_equal(study.to_anndata().X.toarray(), COUNTS)
    assert study["x"].column_data["length"].tolist() == [0, 1, 2, 3]
    study.close()
    (tmp_path / "stored-0.spmap").write_bytes(b"")
    assert_array_equal(before.X.toarray(), COUNTS)
    assert_array_equal(before.obsm["X_pca"], GRAPH[:, :2])


def test_what_update_adds_has_its_place(study, tmp_path, hand_back):
    path = tmp_path / "set"
    spmap.convert(study, path, shard_size="1kB", sync=False)
    fields = {"obsm/X_emb": GRAPH[:, :3], "embedding": GRAPH, "layers/new": sp.csr_array(-COUNTS)}
    spmap.update(path, fields, column_data={"x": {"chosen": COUNTS[0] > 0}}, attrs={"model": "a"})
    result = hand_back(spmap.open(path))
    assert_array_equal(result.obsm["X_emb"], GRAPH[:, :3])
    assert_array_equal(result.obsm["embedding"], GRAPH)
    assert_array_equal(result.layers["new"].toarray(), -COUNTS)
    assert_array_equal(result.obsp["near"].toarray(), GRAPH)
    assert_array_equal(result.var["chosen"], COUNTS[0] > 0, strict=True)
    assert (result.uns, hand_back.left_out) == ({"model": "a"}, "")


def test_tables_and_large_integers_in_attributes(stored, hand_back):
    attrs = {
        "frame": {"_index": ["p", "q"], "a/b": [0.5, None], "n": [1, 2]},
        "uneven": {"_index": ["p"], "n": [1, 2]},
        "old": {"params": {"groupby": ["kind"]}, "names": {"T": ["u"]}},
        "gaps": {"params": {"groupby": "kind"}, "names": {"T": ["u", None], "B": ["u", "v"]}},
        "hashes": [2**64 - 1, 1],
    }
    uns = hand_back(stored(np.eye(2), attrs=attrs)).uns
    expected = pd.DataFrame({"a/b": [0.5, np.nan], "n": [1, 2]}, ["p", "q"])
    pd.testing.assert_frame_equal(uns["frame"], expected)
    assert isinstance(uns["uneven"], dict) and isinstance(uns["old"]["params"], dict)
    assert uns["old"]["names"].dtype.names == ("T",)
    assert uns["gaps"]["names"]["B"].tolist() == ["u", "v"]
    assert ("'gaps/names/T'" in hand_back.left_out) == (hand_back.way == "h5ad")
    assert uns["hashes"].tolist() == attrs["hashes"]
