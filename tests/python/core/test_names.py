"""Names and open widths, which come with what is saved."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array, csr_array

import spmap

COLUMNS = [f"c{i}" for i in range(12)]


@pytest.fixture
def named(tmp_path, dense):
    schema = {
        "x": spmap.FieldSchema("sparse", (None,), "f4"),
        "y": spmap.FieldSchema("dense", (), "i4"),
        "text": spmap.FieldSchema("ragged", (None,), "u1", "utf8"),
    }
    with spmap.Writer(tmp_path / "named", schema=schema, append=True) as writer:
        texts = [str(i) for i in range(100)]
        writer.extend({"x": csr_array(dense), "y": np.arange(100) % 2, "text": texts})
        writer.set_column_names("x", COLUMNS)
        writer.set_category_names("y", ["no", "yes"])
    return spmap.open(tmp_path / "named")


def test_fields_in_a_dict_keep_their_names(named, dense, path):
    added = {"w": np.arange(100.0), "more": coo_array(dense), "kept": spmap.sparse(dense)}
    spmap.save(path, {**named.fields, **added})
    for data in (spmap.open(path), spmap.restore(spmap.serialize({**named.fields, **added}))):
        assert (data["x"].column_names, data["y"].category_names) == (COLUMNS, ["no", "yes"])
        for name in ("x", "more", "kept"):
            assert data[name].kind == "sparse"
            assert_array_equal(data[name].dense(), dense, strict=True)
        assert_array_equal(data["w"][:], added["w"])
        assert data["text"][:].tolist() == named["text"][:].tolist()
    with pytest.raises(ValueError, match="unequal length"):
        spmap.save(path, {**named.fields, "w": np.arange(101)})
    spmap.save(path, dict(named.subset([]).fields))
    assert spmap.open(path)["x"].column_names == COLUMNS


def test_a_width_that_may_grow_stays_so(named, dense, tmp_path, path):
    schema = named.select("x").schema
    assert schema == {"x": spmap.FieldSchema("sparse", (12,), "f4")}
    assert schema["x"].open_width
    with spmap.Writer(tmp_path / "copy", schema=schema, append=True) as writer:
        writer.extend(csr_array(dense[:, :5]))
    assert spmap.open(tmp_path / "copy")["x"].shape == (100, 12)
    with spmap.Writer(tmp_path / "copy", append=True) as writer:
        writer.extend(csr_array((1, 20), dtype="f4"))
    assert spmap.open(tmp_path / "copy")["x"].shape == (101, 20)
    spmap.save(path, named)
    assert spmap.open(path).schema["x"].open_width


def test_frames_keep_their_names_and_their_sparseness(dense, path):
    frame = pd.DataFrame(dense, columns=COLUMNS)
    cases = [
        (frame, "dense"),
        (frame.astype(pd.SparseDtype("f4", 0)), "sparse"),
        (frame.astype(pd.SparseDtype("f4", np.nan)), "dense"),
        (spmap.sparse(frame), "sparse"),
    ]
    for given, kind in cases:
        spmap.save(path, given)
        x = spmap.open(path)["x"]
        assert (x.kind, x.column_names) == (kind, COLUMNS)
        assert_array_equal(x.dense(), dense, strict=True)
    spmap.save(path, pd.DataFrame(dense))
    assert spmap.open(path)["x"].column_names is None


def test_names_are_stored_only_if_all_samples_have_them(dense, tmp_path):
    frame = pd.DataFrame(dense, columns=COLUMNS)

    def names_after(path, *batches):
        with spmap.Writer(path, append=True) as writer:
            for batch in batches:
                writer.extend(batch)
        return spmap.open(path)["x"].column_names

    assert names_after(tmp_path / "same", frame, frame) == COLUMNS
    assert names_after(tmp_path / "same", frame) == COLUMNS
    for name, batches, kept in [
        ("turned", (frame, frame[COLUMNS[::-1]]), None),
        ("unnamed", (dense, frame), None),
    ]:
        with pytest.warns(UserWarning, match="column names of field 'x' differ"):
            assert names_after(tmp_path / name, *batches) == kept
    with pytest.raises(ValueError, match="column 0 is 'c11', but 'c0' in the dataset"):
        names_after(tmp_path / "same", frame[COLUMNS[::-1]])
    assert len(spmap.open(tmp_path / "same")) == 300


@pytest.mark.parametrize("one_writer", [True, False])
def test_the_categories_of_stored_fields_are_merged_by_name(tmp_path, one_writer):
    kinds = [["B", "T"], ["NK", "T"], ["B", "T"], ["T", "A"]]
    parts = [spmap.restore(spmap.serialize({"kind": spmap.categorical(each)})) for each in kinds]
    for batches in [parts] if one_writer else [[part] for part in parts]:
        with spmap.Writer(tmp_path / "all", append=True) as writer:
            for batch in batches:
                writer.extend(batch)
    kind = spmap.open(tmp_path / "all")["kind"]
    assert np.array(kind.category_names)[kind[:]].reshape(4, 2).tolist() == kinds


def test_a_pandas_index_in_another_order_is_refused(named, path):
    x, ordered = named["x"], pd.Series(np.arange(12), COLUMNS)
    turned = ordered[::-1]
    for wrong in (
        lambda: x.scale(turned),
        lambda: x.select_columns(turned > 8),
        lambda: spmap.save(path, x, column_data={"x": {"n": turned}}),
        lambda: spmap.serialize(named, column_data={"x": turned.to_frame("n")}),
        lambda: spmap.Writer(path, column_names={"x": COLUMNS}, column_data={"x": {"n": turned}}),
    ):
        with pytest.raises(ValueError, match="index has 'c11' where column 0 is 'c0'"):
            wrong()
    with pytest.raises(ValueError, match=r"give its \.index"):
        x.select_columns((ordered // 2).nlargest(2))
    for right in (ordered > 9, ordered[["c10", "c11"]], np.where(ordered > 9)):
        assert x.scale(ordered).select_columns(right).column_names == ["c10", "c11"]


def test_frames_of_mixed_numbers(path):
    frame = pd.DataFrame({"a": [1.5, 0], "b": [True, False], "c": pd.array([2, None], "Int64")})
    spmap.save(path, frame)
    assert_array_equal(spmap.load(path), [[1.5, 1, 2], [0, 0, np.nan]])
    with pytest.raises(ValueError, match="'c' would be rounded"):
        spmap.save(path, frame.assign(c=2**60 + 1))


def test_an_open_schema_still_reshapes(named, dense, path):
    with spmap.Writer(path, schema=named.select("x").schema) as writer:
        writer.extend(dense.reshape(100, 3, 4))
    assert_array_equal(spmap.open(path)["x"].dense(), dense)


def test_the_rows_of_a_ragged_frame_have_no_columns(path):
    spmap.save(path, spmap.ragged(pd.DataFrame({"a": [1, 2], "b": [3, 4]})))
    assert spmap.open(path)["x"].column_names is None
