import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from tables import LEVELS, extremes, write_every_form
from tensors import DTYPES, large

import spmap

OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
X = [
    {"indices": [0, 3], "values": [1, 0]},
    {"indices": [], "values": []},
    {"indices": [1], "values": [2.5]},
]
#: What every reader must find.
EXPECTED = {
    "x": X,
    "level": ["höher", None, "low"],
    "tags": [["höher", None], [], ["low"]],
    "pair": [["höher", "low"], [None, "höher"], ["low", "low"]],
    "twins": ["a", None, "a"],
    "cluster": [20, None, 30],
    "never": [None] * 3,
    "path": [[[1, 2], [3, 4]], [], [[5, 6]]],
    "nothing": [[[], []]] * 3,
    "sample_name": ["a", "", "ü\0"],
    "note": ["a", None, "b"],
    "remark": ["", None, "r"],
    "blob": [b"\xff", b"", b"\0"],
    "age": [7, None, -1],
    "flag": [True, None, False],
    "score": [1.5, None, 0],
    "id": [2**64 - 1, None, 0],
    "dense uint64": [0, 1, 2**64 - 1],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_every_form(tmp_path_factory.mktemp("arrow") / "all.spmap")


@pytest.fixture
def sql():
    with duckdb.connect(config=OFFLINE) as connection:
        yield connection.sql


@pytest.mark.parametrize("reader", ["pyarrow", "polars", "from_arrow", "duckdb"])
def test_every_form_is_read(data, sql, reader):
    table = {
        "pyarrow": pa.table,
        "polars": lambda data: pl.DataFrame(data).to_arrow(),
        "from_arrow": lambda data: pl.from_arrow(data).struct.unnest().to_arrow(),
        "duckdb": lambda data: pa.table(sql("select * from data")),
    }[reader](data)
    table.validate(full=True)
    assert table.column_names == list(data.fields)
    assert table.select(list(EXPECTED)).to_pydict() == EXPECTED


def test_numbers_are_exact(data):
    table = pa.table(data)
    for dtype in DTYPES:
        for kind, column in [("dense", None), ("ragged", None), ("sparse", "values")]:
            items = table[f"{kind} {dtype}"].chunk(0)
            items = items.field(column) if column else items
            items = items if kind == "dense" else items.flatten()
            values = np.empty(3, dtype)
            if dtype.kind == "c":
                values.real, values.imag = items.field("real"), items.field("imag")
            else:
                values[:] = items.to_numpy(zero_copy_only=False)
            assert values.tobytes() == extremes(dtype).tobytes()


def test_hints_give_types(data):
    assert data.to_arrow().schema.field("when").type == pa.timestamp("ns", "+01:00")
    frame = pa.table(data).to_pandas()
    frame["when"] = frame["when"].dt.tz_convert("UTC")
    names = ["age", "flag", "id", "note", "when", "day", "span", "stale"]
    assert list(map(str, frame[names].dtypes)) == [
        *("Int32", "boolean", "UInt64", "string", "datetime64[ns, UTC]"),
        *("datetime64[s]", "timedelta64[us]", "float64"),
    ]
    assert frame["when"].tolist()[:2] == [pd.Timestamp(1000, tz="UTC"), pd.NaT]
    assert frame["span"].tolist()[1:] == [pd.NaT, pd.Timedelta(-5000, "us")]
    assert frame["level"].dtype == pd.CategoricalDtype(LEVELS, ordered=True)
    assert pl.DataFrame(data)["level"].dtype == pl.Enum(LEVELS)


def test_the_manual_s_way_to_make_nan_null(sql):
    data = spmap.restore(spmap.serialize({"n": np.array([1, np.nan, 9], "f4")}))
    assert sql("select count(*) from data where nullif(n, 'nan') > 5").fetchall() == [(1,)]
    assert len(pl.DataFrame(data).fill_nan(None).filter(pl.col("n") > 5)) == 1


def test_views(data):
    view = data.assign(x=data["x"].select_columns(["d", "b"]).scale(2)).subset([2, 0])
    joined = spmap.concatenate([view.select(["x", "age"])] * 2)
    rows = [({"indices": [1], "values": [5]}, -1), ({"indices": [0], "values": [0]}, 7)]
    assert [tuple(row.values()) for row in pa.table(joined).to_pylist()] == rows * 2
    assert pa.table(data.subset([])).shape == (0, len(data.fields))
    assert pa.table(data.select([])).num_rows == 3


def test_a_lone_vector_is_one_row():
    vector = spmap.restore(spmap.serialize(sp.coo_array(np.array([0, 0, 7]))))
    assert pa.table(vector).to_pylist() == [{"x": {"indices": [2], "values": [7]}}]


def test_batches_have_the_size_asked_for_and_outlive_the_dataset():
    numbers = spmap.restore(spmap.serialize({"n": np.arange(70_000)}))
    assert [len(batch) for batch in numbers.to_arrow()] == [65536, 4464]
    reader = numbers.to_arrow(30_000)
    numbers.close()
    assert isinstance(reader, pa.RecordBatchReader)
    assert [batch["n"][0].as_py() for batch in reader] == [0, 30_000, 60_000]


@pytest.mark.parametrize(("size", "error"), [(0, ValueError), (1.5, TypeError)])
def test_a_wrong_batch_size(data, size, error):
    with pytest.raises(error, match="batch_size"):
        data.to_arrow(size)


def test_large_samples_make_short_batches():
    one = spmap.restore(spmap.serialize({"blob": [bytes(20 << 20), b"a"]}))
    reader = one.subset([1] * 1000 + [0] * 200).to_arrow()
    assert [len(reader.read_next_batch()) for _ in range(2)] == [1003, 3]


def test_duckdb_reads_again_filters_and_stops_early(sql):
    data = spmap.restore(spmap.serialize({"x": sp.csr_array(large()), "n": np.arange(3000)}))
    assert "n" in data
    for _ in range(2):
        ((found,),) = sql("select sum(list_sum(x.values)) from data where n >= 10").fetchall()
        assert found == large()[10:].sum(dtype="f8")
    assert sql("select n from data limit 2").fetchall() == [(0,), (1,)]
    assert sql("select count(*) from data a join data b using (n)").fetchall() == [(3000,)]


def test_the_process_ends_with_streams_half_read():
    script = f"""if True:
        import duckdb, numpy as np, pyarrow as pa, spmap
        data = spmap.restore(spmap.serialize({{"n": np.arange(3_000_000)}}))
        sql = duckdb.connect(config={OFFLINE}).sql
        reader, foreign = data.to_arrow(10), pa.RecordBatchReader.from_stream(data)
        reader.read_next_batch(), foreign.read_next_batch()
        print(sql("select n from data where n > 5 limit 1").fetchall())
        result = sql("select n from data").to_arrow_reader(10)
        print(result.read_next_batch().num_rows)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "[(6,)]\n10\n", "")


def test_damage_ends_the_stream_with_its_cause(sql):
    content = bytearray(spmap.serialize({"n": np.full(5000, 1234.5)}))
    content[content.index(np.float64(1234.5).tobytes())] ^= 1
    data = spmap.restore(content)
    reader = data.to_arrow()
    for _ in range(2):  # Reading on must not look like the end of the data.
        with pytest.raises(spmap.CorruptError, match="checksum"):
            reader.read_all()
    with pytest.raises(duckdb.Error, match="checksum"):
        sql("select sum(n) from data").fetchall()


def test_without_pyarrow_the_extra_is_named(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for name in [name for name in sys.modules if name.startswith("spmap._arrow")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ImportError, match=r"spmap\[parquet\]"):
        data.to_arrow()
