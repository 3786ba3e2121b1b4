"""Names, categories and column data through `convert`, from files and from views."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from tensors import assert_holds, labels_of, left_out, random_dense

import spmap

DENSE = random_dense((3, 3), density=0.7)
COLUMN_DATA = {"id": ["é1", "e2", "e3"], "length": np.arange(3.0), "varm/pc": np.eye(3, 2)}


def saved(path, column_data=COLUMN_DATA):
    fields = {"x": spmap.sparse(DENSE), "y": np.array([1, 0, 1], "u2"), "pca": np.ones((3, 2))}
    spmap.save(
        path,
        fields | {"batch": np.array([0, -1, 1], "i1")},
        column_names={"x": list("abc"), "pca": ["pc1", "pc2"]},
        category_names={"y": ["no", "yes"], "batch": ["old", "new"]},
        column_data={"x": column_data, "pca": {"share": np.array([0.75, 0.25])}},
    )
    return path


def annotations(data):
    return {
        name: (
            field.dtype,
            field.column_names,
            field.category_names,
            {key: np.asarray(items).tolist() for key, items in field.column_data.items()},
        )
        for name, field in data.fields.items()
    }


@pytest.fixture
def source(tmp_path):
    return saved(tmp_path / "source.spmap")


@pytest.mark.parametrize(
    "options",
    [{"pack": True}, {"shard_size": 1}, {"append": True}, {"skip_damaged": True}],
)
def test_they_survive_copies_and_merges(convert, source, options):
    for sources in (source, [source, source]):
        assert annotations(convert(sources, **options)) == annotations(spmap.open(source))
        assert convert.summary.left_out == []


def test_merged_inputs_pool_their_column_data(convert, source, tmp_path):
    other = saved(tmp_path / "other.spmap", {"length": np.ones(3), "more": np.arange(3)})
    column_data = convert([source, other])["x"].column_data
    assert list(column_data) == [*COLUMN_DATA, "more"]
    assert column_data["length"].tolist() == [0, 1, 2]
    assert left_out(convert) == (
        f"the column data 'length' of {other}, which differs from the data before it"
    )


def test_npz_holds_them_all(convert, source, tmp_path):
    assert spmap.convert(source, tmp_path / "a.npz").left_out == []
    assert np.load(tmp_path / "a.npz")["column_data/id"].tolist() == COLUMN_DATA["id"]
    back = convert(tmp_path / "a.npz")
    assert annotations(back) == annotations(spmap.open(source))
    assert labels_of(back["batch"]) == ["old", None, "new"]
    assert convert.summary.left_out == []


def test_npz_holds_categories_of_columns_but_no_lists(convert, tmp_path):
    lists = spmap.ragged([[1], [], [2, 3]])
    source = saved(tmp_path / "a.spmap", {"kind": pd.Categorical(list("uvu")), "lists": lists})
    with pytest.warns(UserWarning, match="the column data 'lists' of 'x'"):
        spmap.convert(source, tmp_path / "a.npz")
    column_data = convert(tmp_path / "a.npz")["x"].column_data
    assert list(column_data) == ["kind"]
    assert list(column_data["kind"]) == list(spmap.open(source)["x"].column_data["kind"])


@pytest.mark.parametrize("options", [{"transpose": True}, {"shape": (1, 3)}])
def test_column_data_that_no_longer_fits_is_named(convert, source, options):
    assert not convert(source, **options)["x"].column_data
    assert "the column data" in left_out(convert)


@pytest.mark.parametrize("extension", ["mtx", "libsvm", "tns"])
def test_text_names_the_column_data_as_left_out(source, tmp_path, extension):
    with pytest.warns(UserWarning, match="the column data of 'x'"):
        spmap.convert(source, tmp_path / f"a.{extension}")


def test_views_are_converted(convert, source, tmp_path):
    data = spmap.open(source).subset([2, 0])
    field = data["x"].select_columns(["c", "a"]).log1p()
    expected = np.log1p(DENSE[[2, 0]][:, [2, 0]])
    spmap.convert(data.assign(x=field), tmp_path / "view.npz")
    for back in (convert(tmp_path / "view.npz"), convert(field, pack=True)):
        np.testing.assert_allclose(back["x"].dense(), expected, rtol=1e-6)
        assert list(back["x"].column_data["id"]) == ["e3", "é1"]
    with pytest.warns(UserWarning, match="column names"):
        spmap.convert(field, tmp_path / "view.mtx")
    np.testing.assert_allclose(scipy.io.mmread(tmp_path / "view.mtx").toarray(), expected, 1e-6)
    assert_holds(convert(data["x"], transpose=True), DENSE[[2, 0]].T)
