"""Column data, and the options that give it and names."""

import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import spmap

OPEN = {"x": spmap.FieldSchema("sparse", (None,), "f4")}
X = csr_array(np.eye(3, dtype="f4"))
NAN = np.nan


def as_lists(field):
    return {
        name: [None if pd.isna(item) else item for item in items.tolist()]
        for name, items in field.column_data.items()
    }


def append(path, width, entries=None):
    with spmap.Writer(path, schema=OPEN, append=True, column_data={"x": entries}) as writer:
        writer.extend(csr_array(np.ones((1, width), "f4")))
    return spmap.open(path)["x"]


@pytest.fixture
def genes(tmp_path):
    spmap.save(
        tmp_path / "genes",
        {"x": X, "y": [0, 1, -1]},
        column_names={"x": ["a", "b", "c"]},
        column_data={"x": {"n": [5, 6, 7], "kind": spmap.categorical(["u", None, "v"])}},
        category_names={"y": ["no", "yes"]},
    )
    return spmap.open(tmp_path / "genes")


@pytest.mark.parametrize("io", ["mmap", "pread", "direct"])
def test_each_kind_of_entry_returns(path, io):
    entries = {
        "small": np.array([1, 2, 3], "u1"),
        "flag": np.array([True, False, True]),
        "varm/pca": np.arange(12, dtype="f2").reshape(3, 2, 2),
        "text": np.array(["é", "", "c"], object),
        "gaps": np.array(["b", None, "a"], object),
        "unknown": np.array([None] * 3),
    }
    spmap.save(path, X, column_data={"x": {**entries, "sparse": X}})
    found = spmap.open(path, io=io)["x"].column_data
    for each in (found, pickle.loads(pickle.dumps(found))):
        assert list(each) == [*entries, "sparse"]
        for name, items in {**entries, "sparse": X.toarray()}.items():
            assert_array_equal(each[name], items, strict=True)


def test_a_frame_gives_its_columns(path):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["z", None, "a"]),
            "level": pd.Categorical([3, 1, 3]),
            "count": pd.array([1, None, 3], "Int64"),
            "ok": pd.array([True, False, True], "boolean"),
            "symbol": pd.array(["A", None, "C"], "string"),
            "joined": np.array([True, NAN, False], object),
            7: ["p", "q", "r"],
        },
        index=["a", "b", "c"],
    )
    spmap.save(path, X, column_names={"x": frame.index}, column_data={"x": frame})
    x = spmap.open(path)["x"]
    assert x.column_names == ["a", "b", "c"]
    assert as_lists(x) == {
        "kind": ["z", None, "a"],
        "level": [3, 1, 3],
        "count": [1, None, 3],
        "ok": [True, False, True],
        "symbol": ["A", None, "C"],
        "joined": [1, None, 0],
        "7": ["p", "q", "r"],
    }
    assert x.column_data["ok"].dtype == bool


@pytest.mark.parametrize("dtype", ["U", "S", object])
def test_names_may_be_an_array(dtype):
    names = np.array(["a", "b", "c"], dtype)
    data = spmap.restore(spmap.serialize(X, column_names={"x": names}))
    assert data["x"].column_names == ["a", "b", "c"]


def test_the_mapping_is_read_only(genes):
    data = genes["x"].column_data
    assert repr(data) == "<spmap column data of 3 columns: {'n': int64, 'kind': categories}>"
    with pytest.raises(KeyError, match=r"'m'.*\['n', 'kind'\]"):
        data["m"]
    with pytest.raises(ValueError, match="read-only"):
        data["n"][0] = 1
    assert dict(pickle.loads(pickle.dumps(genes["y"].column_data))) == {}


def test_every_copy_keeps_it(genes, tmp_path):
    x = genes["x"]

    def extend(path):
        with spmap.Writer(path, shard_size=1) as writer:
            writer.extend(genes.subset([0])["x"])
            writer.extend(x)

    def set_before_the_samples(path):
        with spmap.Writer(path, column_names={"x": x.column_names}) as writer:
            writer.set_column_data("x", x.column_data)
            writer.append(X[[0]].toarray()[0])

    for number, write in enumerate(
        [
            lambda path: spmap.save(path, genes.subset([2])),
            lambda path: spmap.save(path, x, encoding="packed"),
            lambda path: spmap.save(path, {"x": x, "z": spmap.categorical(["a"] * 3)}),
            lambda path: path.write_bytes(spmap.serialize(genes)),
            lambda path: path.write_bytes(spmap.serialize({"x": x})),
            lambda path: spmap.save(path, x, shape=(-1, 3, 1)),
            lambda path: spmap.cached(path, lambda: genes),
            extend,
            set_before_the_samples,
        ]
    ):
        write(tmp_path / str(number))
        copy = spmap.open(tmp_path / str(number))["x"]
        assert copy.column_names == ["a", "b", "c"]
        assert as_lists(copy) == {"n": [5, 6, 7], "kind": ["u", None, "v"]}


def test_options_replace_or_drop_what_a_copy_brings(genes, path):
    for data in (genes, dict(genes.fields)):
        spmap.save(path, data, column_data={"x": {"m": [1, 2, 3]}}, column_names={"x": None})
        copy = spmap.open(path)
        assert (as_lists(copy["x"]), copy["x"].column_names) == ({"m": [1, 2, 3]}, None)
        assert copy["y"].category_names == ["no", "yes"]
        spmap.save(path, data, column_data={"x": None})
        assert not spmap.open(path)["x"].column_data


def test_it_is_not_kept_for_other_columns(genes, path):
    writer = spmap.Writer(path)
    writer.extend(genes["x"])
    writer.extend(pd.DataFrame(X.toarray(), columns=["c", "b", "a"]))
    with pytest.warns(UserWarning, match="column names"), pytest.warns(match="column data of"):
        writer.close()
    assert not spmap.open(path)["x"].column_data


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"column_data": {"x": {"n": [1, 2]}}}, ValueError, "'x': 2 items of column data"),
        ({"column_data": {"x": {"n": [1, 2, 3], "m": [1]}}}, ValueError, "'m' has 1"),
        ({"column_data": {"x": {"n": [1, "a", None]}}}, TypeError, "'x'.*entry 'n'"),
        ({"column_data": {"x": {"n": [2**60, None, 1]}}}, ValueError, "entry 'n'.*rounded"),
        ({"column_data": {"x": [1, 2, 3]}}, TypeError, "'x'.*mapping"),
        ({"column_data": {"y": {"n": [1, 2, 3]}}}, ValueError, "'y': 3 items"),
        ({"column_data": {"z": {"n": [1, 2, 3]}}}, KeyError, "no field 'z'"),
        ({"column_names": {"x": ["a"]}}, ValueError, "'x': 1 column names"),
        ({"column_names": {"x": [1, 2, 3]}}, TypeError, "'x': names must be"),
        ({"column_names": ["a", "b", "c"]}, TypeError, "column_names must be a dict"),
        ({"category_names": {"y": ["a", "b"]}}, ValueError, "'y': sample 1: the code 2 has no"),
    ],
)
def test_what_does_not_suit_is_named_and_the_old_file_stays(path, options, kind, message):
    spmap.save(path, X)
    before, data = path.read_bytes(), {"x": X, "y": [0, 2, -1]}
    with pytest.raises(kind, match=message):
        spmap.save(path, data, **options)
    with pytest.raises(kind, match=message), spmap.Writer(path, **options) as writer:
        writer.extend(data)
    assert path.read_bytes() == before


def test_an_entry_cannot_have_column_data(genes, path):
    with pytest.raises(ValueError, match=r"entry 'inner'.*of its own"):
        spmap.save(path, X, column_data={"x": {"inner": genes["x"]}})


@pytest.mark.parametrize(
    ("old", "added", "merged"),
    [
        ([1, 2], [7, 8, 9], [7, 8, 9]),
        ([1, 2], [NAN, 8, NAN], [1, 8, None]),
        ([1, 2, 3], [0.5], [0.5, 2, 3]),
        (np.array([1, 200], "u1"), np.array([-1], "i1"), [-1, 200]),
        ([1, 2], ["a", "b"], ["a", "b"]),
        (["a", "b"], ["", "B", "C"], ["a", "B", "C"]),
        (["a", "b"], [None, "B", None], ["a", "B", None]),
        (["a", None], pd.Categorical([None, "c", "a"]), ["a", "c", "a"]),
    ],
)
def test_an_append_replaces_the_items_that_it_has(path, old, added, merged):
    append(path, len(old), {"n": old})
    assert as_lists(append(path, len(added), {"n": added})) == {"n": merged}


def test_an_entry_that_an_append_lacks_is_missing_for_its_new_columns(path):
    before = append(path, 1, {"n": [1], "s": ["a"], "c": pd.Categorical(["u"]), "m": [[1, 2]]})
    pickled = pickle.dumps(before)
    x = append(path, 2, {"new": [True, False]})
    assert_array_equal(x.column_data["m"], [[1, 2], [NAN, NAN]])
    assert_array_equal(x.column_data["n"], [1, NAN])
    assert [x.column_data[name].tolist() for name in "sc"] == [["a", ""], ["u", None]]
    assert list(pickle.loads(pickled).column_data) == ["n", "s", "c", "m"]


@pytest.mark.parametrize(
    ("old", "added", "message"),
    [
        ({"n": [1, 2]}, {"n": ["a"]}, "entry 'n': it is strings, but dense int64"),
        ({"id": [2**60 + 1]}, {"n": [1, 2]}, "entry 'id': its integers would be rounded"),
    ],
)
def test_an_append_that_would_spoil_items_is_refused(path, old, added, message):
    append(path, 1, old)
    with pytest.raises(ValueError, match=message):
        append(path, 1, added)
    x = spmap.open(path)["x"]
    assert (len(x), as_lists(x)) == (1, old)


def test_serialize_needs_no_temporary_file(genes, monkeypatch):
    monkeypatch.delattr(tempfile, "TemporaryDirectory")
    fields = {"y": spmap.categorical(["b", "a"]), "f": pd.DataFrame({"p": [1, 2]})}
    data = spmap.restore(spmap.serialize(fields, column_data={"f": {"n": [3]}}))
    assert (data["y"].category_names, data["f"].column_names) == (["a", "b"], ["p"])
    assert spmap.restore(spmap.serialize(genes)).digest == genes.digest
