"""Strings that are stored as codes with names."""

import numpy as np
import pandas as pd
import pytest

import spmap
from spmap import categorical


def decoded(path):
    y = spmap.open(path)["y"]
    return [None if code < 0 else y.category_names[code] for code in y[:]]


def write(path, *batches, **options):
    with spmap.Writer(path, **options) as writer:
        for batch in batches:
            writer.extend({"y": batch})


@pytest.mark.parametrize(
    ("values", "names", "codes"),
    [
        (["b", None, "a", np.nan, "b", ""], ["", "a", "b"], [2, -1, 1, -1, 2, 0]),
        (np.array(["b", "a"]), ["a", "b"], [1, 0]),
        (np.array([b"b", b"a"]), ["a", "b"], [1, 0]),
        (pd.Series(["b", None], dtype="string"), ["b"], [0, -1]),
        (pd.Categorical(["a", None], ["z", "a"]), ["z", "a"], [1, -1]),
        (pd.Series([20, 10], dtype="category"), ["10", "20"], [1, 0]),
        ([], None, []),
    ],
)
def test_codes_and_names(path, values, names, codes):
    spmap.save(path, categorical(values))
    x = spmap.open(path)["x"]
    assert (x.category_names, x[:].tolist(), x.dtype) == (names, codes, np.int32)
    assert path.read_bytes() == spmap.serialize(categorical(values))


def test_a_pandas_categorical_alone_is_stored_as_its_values(path):
    spmap.save(path, {"y": pd.Categorical(["b", "a"])})
    y = spmap.open(path)["y"]
    assert (y[:].tolist(), y.category_names) == (["b", "a"], None)


@pytest.mark.parametrize("values", ["ab", [1, 2], ["a", 0], [["a"], "b"]])
def test_only_strings_are_taken(values):
    with pytest.raises(TypeError, match="categorical"):
        categorical(values)


def test_batches_and_appends_are_merged_by_name(path):
    write(path, categorical([None]), append=True)
    write(path, categorical(["t", "b"]), categorical(["nk", "t", None]), append=True)
    write(path, categorical(["a", "nk"]), [0], append=True)
    assert decoded(path) == [None, "t", "b", "nk", "t", None, "a", "nk", "b"]
    assert spmap.open(path)["y"].category_names == ["b", "t", "nk", "a"]


def test_appends_that_overlap_are_merged(path):
    write(path, categorical(["a"]), append=True)
    with spmap.Writer(path, append=True) as slow:
        slow.extend({"y": categorical(["late", "a"])})
        write(path, categorical(["early"]), append=True)
    assert decoded(path) == ["a", "early", "late", "a"]


def test_stored_categories_may_come_before_and_after(path):
    stored = spmap.restore(spmap.serialize(categorical(["m", "z"])))["x"]
    write(path, stored, categorical(["a", "z"]))
    assert decoded(path) == ["m", "z", "a", "z"]
    write(path, categorical(["z", "a"]), stored)
    assert decoded(path) == ["z", "a", "m", "z"]


def test_given_names_fix_the_codes(path):
    names = {"y": ["z", "a"]}
    spmap.save(path, {"y": categorical(["a", "z"])}, category_names=names)
    assert spmap.open(path)["y"][:].tolist() == [1, 0]
    with pytest.raises(ValueError, match="'y': 'q' is not among"):
        write(path, categorical(["a", "q"]), category_names=names)


def test_a_refused_batch_leaves_no_names(path):
    with spmap.Writer(path) as writer:
        writer.extend({"y": categorical(["a"])})
        with pytest.raises(ValueError, match="unexpected field"):
            writer.extend({"y": categorical(["b"]), "z": [1]})
    assert spmap.open(path)["y"].category_names == ["a"]


def test_codes_never_get_names_that_are_not_theirs(path):
    with pytest.raises(ValueError, match="no common category names"):
        write(path, [0, 1], categorical(["a"]))
    write(path, [0, 1], append=True)
    with pytest.raises(ValueError, match="no common category names"):
        write(path, categorical(["a"]), append=True)
    writer = spmap.Writer(path.with_name("other"))
    writer.extend({"y": categorical(["a", "b"])})
    with pytest.raises(ValueError, match="must begin with the 2"):
        writer.set_category_names("y", ["b", "a"])
    with pytest.raises(TypeError, match="would lose its names"):
        writer.append({"y": categorical(["a"])})
