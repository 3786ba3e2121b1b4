"""pandas columns of nullable, ordered and time types get their hints, wherever they are given."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import spmap

NAT, NAN = -(2**63), np.nan
DAYS = pd.to_datetime(["1970-01-02", None]).as_unit("s")


def hints_of(field):
    return json.loads(field._schema.hints or "{}")


def ordered(names, values=None):
    return spmap.categorical(pd.Categorical(values or list(names), list(names), ordered=True))


def write(path, *batches, **options):
    with spmap.Writer(path, **options) as writer:
        for batch in batches:
            writer.extend({"y": batch})
    return spmap.open(path)["y"]


@pytest.mark.parametrize(
    ("column", "stored", "hints"),
    [
        (pd.array([1, 2], "Int16"), np.array([1, 2], "i2"), {"nullable": "Int16"}),
        (pd.Series([1, None], dtype="UInt8"), np.array([1, NAN]), {"nullable": "UInt8"}),
        (pd.array([True, None]), np.array([1, NAN]), {"nullable": "boolean"}),
        (pd.array([1, None], "Float32"), np.array([1, NAN], "f4"), {"nullable": "Float32"}),
        (pd.array([1, None], "int8[pyarrow]"), np.array([1, NAN]), {"nullable": "Int8"}),
        (pd.array([2**53 + 1, None]), [[2**53 + 1], []], {"nullable": "Int64"}),
        (pd.array(["a", None], "string"), ["a", ""], {"nullable": "string"}),
        (pd.array(["a", ""], "string"), ["a", ""], {}),
        (pd.array(["", None], "string"), np.array([0, -1], "i4"), {"nullable": "string"}),
        (DAYS, np.array([86400, NAT]), {"time": "datetime64[s]"}),
        (
            pd.Series(DAYS.tz_localize("CET")),
            np.array([82800, NAT]),
            {"time": "datetime64[s, CET]"},
        ),
        (DAYS - DAYS, np.array([0, NAT]), {"time": "timedelta64[s]"}),
        (ordered("ba"), np.array([0, 1], "i4"), {"ordered": 2}),
        (
            spmap.categorical(pd.Categorical([7, 5])),
            np.array([1, 0], "i4"),
            {"categories": "int64"},
        ),
    ],
)
def test_every_way_in(path, column, stored, hints):
    base = spmap.restore(spmap.serialize({"x": np.eye(2)}))
    first = spmap.restore(spmap.serialize({"y": column}))["y"]
    spmap.save(path, {"x": base["x"], "y": column})
    fields = [first, spmap.open(path)["y"], base.assign(y=column)["y"]]
    fields.append(write(path.with_name("written"), column))
    for field in fields:
        assert hints_of(field) == hints
        if isinstance(stored, list):
            assert [np.asarray(item).tolist() for item in field[:]] == stored
        else:
            assert_array_equal(field[:], stored, strict=True)
    entries = spmap.restore(spmap.serialize(np.eye(2), column_data={"x": {"y": column}}))
    assert hints_of(spmap._core.Field(entries["x"]._column_data(), "y")) == (
        {} if "categories" in hints else hints  # An entry keeps giving the names.
    )


def test_stored_fields_bring_their_hints(path):
    data = spmap.restore(spmap.serialize({"y": ordered("ba"), "t": DAYS}))
    assert hints_of(write(path, data["y"], data["y"])) == {"ordered": 2}
    spmap.save(path, {"when": data["t"], "n": [1, 2]})
    assert hints_of(spmap.open(path)["when"]) == {"time": "datetime64[s]"}


def test_times_take_the_unit_of_the_first(path):
    write(path, DAYS, DAYS.as_unit("ms"), append=True)
    y = write(path, DAYS.as_unit("ns"), append=True)
    assert (y[:].tolist(), hints_of(y)) == ([86400, NAT] * 3, {"time": "datetime64[s]"})
    with pytest.raises(ValueError, match=r"'y'.*cannot hold 1970-01-02T00:00:00.001"):
        write(path, DAYS.as_unit("ms") + pd.Timedelta("1ms"), append=True)
    with pytest.raises(ValueError, match=r"UTC\] cannot follow"):
        write(path, DAYS.tz_localize("UTC"), append=True)
    with pytest.raises(ValueError, match="no times"):
        write(path.with_name("other"), [1], DAYS)


@pytest.mark.filterwarnings("error")
def test_an_order_holds_while_the_batches_agree(path):
    assert hints_of(write(path, ordered("ab"), ordered("abc"), ordered("ac"))) == {"ordered": 3}
    for second in (ordered("ba"), spmap.categorical(["c"])):
        with pytest.warns(UserWarning, match="'y' have no one order"):
            assert hints_of(write(path, ordered("ab"), second)) == {}
    with pytest.warns(UserWarning, match="'y' have no one order"):
        assert hints_of(write(path, ordered("ab"), category_names={"y": ["b", "a"]})) == {}


@pytest.mark.filterwarnings("error")
def test_an_empty_string_never_becomes_missing_in_silence(path):
    full, empty, gap = (pd.array([item], "string") for item in ("a", "", None))
    assert hints_of(write(path, full, gap)) == {"nullable": "string"}
    assert hints_of(write(path, full, empty)) == hints_of(write(path, empty, full)) == {}
    with pytest.warns(UserWarning, match="empty strings count as missing"):
        write(path, gap, empty)
