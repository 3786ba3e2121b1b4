import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from tensors import SMALL_MEMORY, assert_holds, labels_of, large, left_out, rows_of

LISTS = {"ids": [[3, 1], None, [0], []], "weights": [[0.5, 2.0], None, [0.0], []]}
MATRIX = np.array([[0, 2, 0, 0.5], [0] * 4, [0] * 4, [0] * 4])
SPARK_VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


def spark(*vectors):
    """A dense vector is a list, and a sparse one a tuple of size, indices and values."""
    rows = [(1, None, None, v) if isinstance(v, list) else v and (0, *v) for v in vectors]
    return pa.array(rows, SPARK_VECTOR)


@pytest.fixture
def write(tmp_path):
    def run(columns, name="table.parquet", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return run


def test_list_columns(convert, write):
    path = write(LISTS | {"click": [1, 0, 0, 2**62 + 1], "user": list("abcd")}, row_group_size=3)
    data = convert(path, indices="ids", values="weights", label="click")
    assert_holds(data, MATRIX, stored=3)
    assert data["y"][:].tolist() == [1, 0, 0, 2**62 + 1]
    assert convert.summary.left_out == ["the columns 'user' (see --keep)"]


def test_indices_alone_from_1(convert, write):
    data = convert(write({"ids": [[1, 3], []]}), indices="ids", index_base=1, shape=4)
    assert_holds(data, np.array([[1, 0, 1, 0], [0] * 4], "f4"))


def test_many_batches(convert, write):
    matrix = sp.csr_array(large())
    offsets = matrix.indptr.astype("i8")
    columns = {"indices": matrix.indices, "values": matrix.data}
    lists = {name: pa.LargeListArray.from_arrays(offsets, items) for name, items in columns.items()}
    labels = [f"class {row // 500}" for row in range(3000)]
    data = convert(write(lists | {"kind": labels}), label="kind", **SMALL_MEMORY)
    assert_holds(data, large())
    assert labels_of(data["y"]) == labels


@pytest.mark.parametrize(
    "options",
    [{}, {"values": "features"}, {"indices": "features.indices", "values": "features.values"}],
)
def test_spark_vectors(convert, write, options):
    vectors = spark(None, (4, [1, 2], [5.0, 0.0]), [0.0, 7.0, 0.0, 8.0], (4, [], []))
    path = write({"label": [0.0, 1.0, 1.0, 0.0], "features": vectors})
    data = convert(path, label="label", **options)
    assert_holds(data, np.array([[0] * 4, [0, 5.0, 0, 0], [0, 7, 0, 8], [0] * 4]), stored=4)
    assert data["y"][:].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("kind", [pa.list_(pa.int16()), pa.list_(pa.int16(), 3)])
def test_dense_lists(convert, write, kind):
    rows = [[0, 1, 2], [3, 0, 0]]
    assert_holds(convert(write({"pixels": pa.array(rows, kind)})), np.array(rows, "i2"))


def test_a_table_of_numbers(convert, tmp_path):
    frame = pd.DataFrame({"a": [0, 1], "b": [np.nan, 0], "kind": pd.Categorical(["u", None])})
    frame.set_axis([7, 9]).to_parquet(tmp_path / "frame.parquet")
    data = convert(tmp_path / "frame.parquet", label="kind")
    assert_holds(data, np.array([[0, np.nan], [1, 0]]))
    assert data["x"].column_names == ["a", "b"]
    assert labels_of(data["y"]) == ["u", None]


def test_lists_of_labels(convert, write):
    path = write({"v": [[1.0]] * 3, "ids": [[4, 5], [], [6]], "tags": [["b"], ["a", "b"], None]})
    assert rows_of(convert(path, values="v", label="ids")["y"]) == [[4, 5], [], [6]]
    tags = convert(path, values="v", label="tags")["y"]
    names = tags.category_names
    assert [[names[code] for code in row] for row in rows_of(tags)] == [["b"], ["a", "b"], []]


def test_a_folder_of_parts(convert, write, tmp_path):
    write({"features": spark()}, "out/day=1/part-0.snappy.parquet")
    write({"features": spark([1.0, 0.0])}, "out/day=1/part-1.snappy.parquet")
    write({"features": spark((2, [1], [2.0]))}, "out/day=2/part-0.snappy.parquet")
    (tmp_path / "out/_SUCCESS").touch()
    expected = np.array([[1.0, 0], [0, 2]])
    assert_holds(convert(tmp_path / "out"), expected)
    assert "partition columns 'day'" in left_out(convert)
    assert_holds(convert(sorted(tmp_path.glob("out/*/part-*"))), expected)


def test_no_rows(convert, write):
    assert len(convert(write({"features": spark()}))) == 0


@pytest.mark.parametrize(
    ("columns", "options", "parts"),
    [
        (LISTS, {}, ["--indices and --values", "'ids', 'weights'"]),
        (LISTS, {"values": "other"}, ["no column 'other'"]),
        (LISTS, {"indices": "weights"}, ["lists of integers"]),
        (LISTS, {"values": "weights"}, ["row 1", "need --indices"]),
        (LISTS, {"indices": "ids", "index_base": 1}, ["row 2", "index 0"]),
        ({"indices": [[1], [2, 3]], "values": [[1], [2]]}, {}, ["row 1", "one index for each"]),
        ({"indices": [[1], [None]], "values": [[1], [2]]}, {}, ["row 1", "null"]),
        ({"v": [[1], [2]], "y": [1, None]}, {"label": "y"}, ["row 1", "'y'", "null"]),
        ({"v": [[1]], "y": [b"\0"]}, {"label": "y"}, ["numbers or text"]),
        ({"v": spark([1.0], (2, [0], [1.0]))}, {}, ["row 1", "size 2", "first row has 1"]),
        ({"v": spark([1.0], (1, [1], [1.0]))}, {}, ["row 1", "index 1"]),
        ({"a": [2**60 + 1], "b": [0.5]}, {}, ["1152921504606846977"]),
    ],
)
def test_wrong_columns(refused, write, columns, options, parts):
    refused(write(columns), *parts, **options)


def test_damage(refused, write):
    path = write({"v": [[1234.5]]}, compression="none", write_page_checksum=True)
    sound = path.read_bytes()
    path.write_bytes(sound.replace(np.float64(1234.5).tobytes(), bytes(8)))
    refused(path, "row 0", "CRC")
    path.write_bytes(sound[:-9])
    refused(path, "cannot be read as Parquet")


def test_parts_are_found_as_their_writers_leave_them(convert, write, tmp_path):
    for number in (10, 2, 1):
        write({"a": [float(number)]}, f"parts/part-{number}.parquet")
    write({"a": [20.0]}, "parts/part-20")
    write({"a": [30.0]}, "elsewhere/p.parquet")
    (tmp_path / "parts/part-30").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "parts/part-latest").symlink_to(tmp_path / "elsewhere")
    write({"a": [2.0]}, "parts/part-2.parquet.bak")
    (tmp_path / "parts/README").write_text("notes")
    (tmp_path / "parts/_SUCCESS").touch()
    assert convert(tmp_path / "parts")["x"].dense().ravel().tolist() == [1, 2, 10, 20, 30]
    assert "'README', 'part-2.parquet.bak', 'part-latest/p.parquet'" in left_out(convert)


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_tables_with_deleted_rows_are_refused(refused, write, tmp_path, log, name):
    write({"a": [1.0]}, "table/day=1/p.parquet")
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).touch()
    refused(tmp_path / "table", name, "deleted rows")
    refused(tmp_path / "table/day=1", name)
    (tmp_path / "lake").mkdir()
    (tmp_path / "table").rename(tmp_path / "lake/table")
    refused(tmp_path / "lake", name)


def test_a_partition_column_may_be_the_label(convert, write, tmp_path):
    for key, value in [("10", 3.0), ("9", 2.0)]:
        write({"a": [value], "id": [f"r{key}"]}, f"hive/n={key}/kind=a%20{key}/p.parquet")
    assert convert(tmp_path / "hive", label="n")["y"][:].tolist() == [9, 10]
    data = convert(tmp_path / "hive", label="kind", id_column="id")
    assert (labels_of(data["y"]), list(data["sample_name"])) == (["a 9", "a 10"], ["r9", "r10"])
    assert_holds(data, np.array([[2.0], [3.0]]))


def test_parts_may_differ_in_the_size_of_their_offsets(convert, write, tmp_path):
    for name, text, lists in [
        ("0", pa.string(), pa.list_),
        ("1", pa.large_string(), pa.large_list),
    ]:
        columns = {"v": pa.array([[1.0, 0]], lists(pa.float64())), "y": pa.array([name], text)}
        write(columns, f"parts/{name}.parquet")
    assert labels_of(convert(tmp_path / "parts", label="y")["y"]) == ["0", "1"]


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_tensors_keep_their_shape_and_permutation(convert, write, axes):
    stored = np.arange(48.0).reshape(2, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.float64(), (2, 3, 4), permutation=axes)
    rows = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    data = convert(write({"t": pa.ExtensionArray.from_storage(kind, rows)}))
    assert_holds(data, stored.transpose(0, *np.add(axes, 1)))


def test_categoricals_keep_their_codes(convert, tmp_path):
    kinds = pd.Categorical(["high", None, "low"], ["low", "mid", "high"])
    pd.DataFrame({"a": [1.0, 2, 3], "kind": kinds}).to_parquet(tmp_path / "t.parquet")
    y = convert(tmp_path / "t.parquet", label="kind")["y"]
    assert (y[:].tolist(), y.category_names) == ([2, -1, 0], ["low", "mid", "high"])


def test_triplets(convert, refused, write):
    expected = np.array([[0, 5], [0, 0], [3, 0]], "f4")
    values = pa.array([5, 3], pa.float32())
    assert_holds(convert(write({"value": values, "col": [1, 0], "row": [0, 2]})), expected)
    path = write({"u": [1, 3], "i": [2, 1], "r": values, "when": [7, 8]})
    assert_holds(convert(path, format="triplets"), expected)
    assert_holds(convert(path, indices="i,u", values="r", transpose=True), expected)
    assert convert(path, format="triplets", samples=5)["x"].shape == (5, 2)
    late = write({"u": [0], "i": [0], "r": values[:1]}, "late.parquet")
    assert_holds(
        convert([path, late], format="triplets"),
        np.pad(expected, (1, 0)) + np.diag([5, 0, 0, 0])[:, :3].astype("f4"),
    )
    refused(write({"row": [1, -1], "col": [1, 1]}), "row 1", "'row' is out of range")


def test_triplets_of_ids(convert, refused, write):
    path = write({"user": ["zoe", "ann", "zoe"], "item": [900, 7, 7], "n": [1, 2, 3]})
    refused(path, "--ids", format="triplets")
    data = convert(path, ids=True)
    assert_holds(data, np.array([[1, 3], [0, 2]]))
    assert (list(data["sample_name"]), data["x"].column_names) == (["zoe", "ann"], ["900", "7"])
    like = convert.target
    assert list(convert(path, ids=True, transpose=True)["sample_name"]) == ["900", "7"]
    test = write({"user": ["bob"], "item": [7], "n": [4]}, "test.parquet")
    assert_holds(convert(test, ids=True, like=like), np.array([[0, 4]]))
    refused(write({"user": ["bob"], "item": [8], "n": [4]}), "row 0", ids=True, like=like)


def test_a_vector_keeps_its_own_base_after_text_that_starts_at_1(convert, write, tmp_path):
    (tmp_path / "train").write_text("1 1:1 5:1\n")
    convert(tmp_path / "train")
    data = convert(write({"v": spark((5, [2, 4], [7, 9]))}), like=convert.target)
    assert_holds(data, np.array([[0.0, 0, 7, 0, 9]]))
    assert any("--index-base 1" in phrase for phrase in convert.summary.assumed)


def test_the_index_of_a_frame_comes_first_among_triplets(convert, tmp_path):
    frame = pd.DataFrame({"user": ["zoe", "ann"], "item": [9, 9], "n": [1, 2], "time": [7, 8]})
    frame.set_index("user").to_parquet(tmp_path / "t.parquet")
    data = convert(tmp_path / "t.parquet", ids=True)
    assert_holds(data, np.array([[1], [2]]))
    assert list(data["sample_name"]) == ["zoe", "ann"]
