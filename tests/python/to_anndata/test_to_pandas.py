import datetime
import json
import sys

import anndata
import dateutil.tz
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import spmap


@pytest.fixture
def column(tmp_path):
    """What to_pandas makes of these stored values with these hints."""

    def run(values, names=None, **hints):
        (plain,) = spmap.restore(spmap.serialize({"a": values})).schema.values()
        schema = spmap.FieldSchema(
            plain.kind, plain.sample_shape, plain.dtype, plain.content, hints=json.dumps(hints)
        )
        options = {"schema": {"a": schema}, "category_names": {"a": names}, "sync": False}
        with spmap.Writer(tmp_path / "a.spmap", **options) as writer:
            writer.extend({"a": values})
        return spmap.open(tmp_path / "a.spmap").to_pandas()["a"].rename(None)

    return run


def test_the_fields_with_one_value_for_each_sample(stored):
    fields = {
        "x": sp.csr_array(np.eye(3)),
        "sample_name": ["a", "", "ü"],
        "kind": spmap.categorical(["T", None, "B"]),
        "embedding": np.ones((3, 2)),
        "tokens": spmap.ragged([np.arange(1)] * 3),
        "count": np.array([1, 2, 2**64 - 1], np.uint64),
        "half": np.array([0.5, np.nan, 2], np.float16),
        "flag": np.array([True, False, True]),
        "blob": [b"\xff", b"", b"\0"],
    }
    expected = pd.DataFrame({name: fields[name] for name in ("count", "half", "flag", "blob")})
    expected.insert(0, "sample_name", fields["sample_name"])
    expected.insert(1, "kind", pd.Categorical(["T", None, "B"]))
    data = stored(fields)
    assert_frame_equal(data.to_pandas(), expected)
    for rows in ([2, 0, 2], []):
        chosen = expected.iloc[rows].reset_index(drop=True)
        assert_frame_equal(data.subset(rows).to_pandas(), chosen)
    assert data.select("x").to_pandas().shape == (3, 0)


def test_the_frame_is_a_copy(stored):
    data = stored({"n": np.arange(3)})
    frame = data.to_pandas()
    frame.loc[0, "n"] = 7
    assert data["n"][0] == data.to_pandas()["n"][0] == 0


@pytest.mark.parametrize(
    ("values", "names", "hints", "expected"),
    [
        (
            [1, -1, 0],
            ["z", "a"],
            {"ordered": 2},
            pd.Categorical(["a", None, "z"], ["z", "a"], True),
        ),
        ([1, 0], ["10", "9"], {"categories": "int64"}, pd.Categorical([9, 10], [10, 9])),
        ([1, 0], ["False", "True"], {"categories": "bool"}, pd.Categorical([True, False])),
        ([0], ["0.1"], {"categories": "float64"}, pd.Categorical([0.1])),
        ([-1], [""], {"categories": "none"}, pd.Categorical([None], pd.Index([], dtype=object))),
        ([2.0, np.nan], None, {"nullable": "Int8"}, pd.array([2, None], "Int8")),
        ([1.0, np.nan], None, {"nullable": "boolean"}, pd.array([True, None])),
        ([1.5, np.nan], None, {"nullable": "Float32"}, pd.array([1.5, None], "Float32")),
        ([3, 4], None, {"nullable": "Int64"}, pd.array([3, 4])),
        (["a", ""], None, {"nullable": "string"}, pd.array(["a", None], "string")),
        ([0, -1, 1], ["", "a"], {"nullable": "string"}, pd.array(["", None, "a"], "string")),
        (["a", ""], None, {"nullable": "object"}, ["a", np.nan]),
        ([5, -(2**63)], None, {"time": "timedelta64[s]"}, np.array([5, "NaT"], "m8[s]")),
        (
            [0, -(2**63)],
            None,
            {"time": "datetime64[ms, Asia/Tokyo]"},
            pd.array(["1970-01-01 09:00", None], "datetime64[ms, Asia/Tokyo]"),
        ),
    ],
)
def test_hints_are_applied(column, values, names, hints, expected):
    values = values if isinstance(values[0], str) else np.array(values)
    assert_series_equal(column(values, names, **hints), pd.Series(expected))


def test_large_nullable_integers_are_exact(column):
    values = spmap.ragged([np.array([2**62 + 1]), np.array([], np.int64)])
    assert_series_equal(
        column(values, nullable="Int64"), pd.Series([2**62 + 1, None], dtype="Int64")
    )


@pytest.mark.parametrize(
    ("values", "names", "hints"),
    [
        ([0, 1], ["a", "b", "later"], {"ordered": 2}),
        ([0, 1], ["1", "other"], {"categories": "int64"}),
        ([0, 1], ["1", "01"], {"categories": "int64"}),
        ([0, 1], ["1", "2"], {"categories": "no type"}),
        ([1.5, np.nan], None, {"nullable": "Int32"}),
        ([300.0, 1], None, {"nullable": "Int8"}),
        ([2.0, 1], None, {"nullable": "boolean"}),
        ([1.0, np.nan], None, {"time": "datetime64[ns]"}),
        ([1, 2], None, {"time": 5, "nullable": [], "unknown": "key"}),
    ],
)
def test_a_hint_that_does_not_fit_changes_no_value(column, values, names, hints):
    assert_series_equal(column(np.array(values), names, **hints), column(np.array(values), names))


def test_a_lone_vector_has_no_samples(stored):
    with pytest.raises((TypeError, ValueError), match="sample axis"):
        stored(sp.coo_array(np.ones(3))).to_pandas()


def test_column_data_is_decoded_too(stored):
    var = {
        "cluster": pd.Categorical([10, None]),
        "id": pd.array([2**62 + 1, None], "Int64"),
        "age": pd.array([3, None], "Int32"),
        "day": np.array(["2020-01-02", "NaT"], "M8[s]"),
    }
    entries = stored(anndata.AnnData(np.eye(2), var=pd.DataFrame(var, ["a", "b"])))["x"].column_data
    assert entries["cluster"].tolist() == [10, None]
    assert entries["id"].tolist() == [2**62 + 1, None]
    assert_array_equal(entries["age"], np.array([3, np.nan]), strict=True)
    assert_array_equal(entries["day"], var["day"], strict=True)


@pytest.mark.parametrize(
    ("call", "module", "library"),
    [
        (spmap.Dataset.to_pandas, "_to_pandas", "pandas"),
        (spmap.Dataset.to_anndata, "_to_anndata", "anndata"),
        (lambda data: data.to_anndata(lazy=True), "_dask_arrays", "dask"),
    ],
)
def test_a_missing_library_is_named_with_its_extra(stored, monkeypatch, call, module, library):
    data = stored(np.eye(2))
    monkeypatch.delitem(sys.modules, f"spmap.{module}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"spmap\[{library}\]"):
        call(data)


@pytest.mark.parametrize(
    ("zone", "returned"),
    [
        (dateutil.tz.tzutc(), "UTC"),
        (dateutil.tz.tzoffset(None, -5400), "UTC-01:30"),
        (datetime.timezone(datetime.timedelta(hours=2), "CEST"), "UTC+02:00"),
        (dateutil.tz.tzlocal(), None),
    ],
)
def test_times_in_a_zone_without_a_name_return(stored, zone, returned):
    times = pd.Series(pd.to_datetime(["2020-01-01", "2020-07-01"]).tz_localize(zone))
    found = stored({"when": times}).to_pandas()["when"]
    assert found.tolist() == times.tolist()
    assert returned in (None, str(found.dt.tz))


def test_an_unknown_zone_is_utc(column):
    found = column(np.array([60]), time="datetime64[s, Moon/Base]")
    assert found.tolist() == [pd.Timestamp("1970-01-01 00:01", tz="UTC")]
