import gc
from multiprocessing import shared_memory

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import spmap


def damage(path, content):
    """Flips a bit within the first occurrence of `content` in the file."""
    raw = bytearray(path.read_bytes())
    raw[raw.index(content)] ^= 1
    path.write_bytes(raw)


def test_several_fields_load_as_a_dict(data, path, dense):
    loaded = spmap.load(path)
    assert list(loaded) == ["x", "y"]
    assert_array_equal(loaded["x"].toarray(), dense, strict=True)
    assert_array_equal(loaded["y"], np.arange(100), strict=True)


def test_shape_regroups_rows(path, dense):
    spmap.save(path, sp.csr_matrix(dense), shape=(-1, 2, 3, 4))
    assert_array_equal(spmap.load(path).toarray(), dense.reshape(50, 2, 3, 4), strict=True)


def test_changes_reach_neither_the_file_nor_another_load(data, path, dense):
    before = path.read_bytes()
    first, second = spmap.load(path), spmap.load(path)
    first["x"] *= 2
    first["x"].data[0] = 0
    first["x"].eliminate_zeros()
    first["y"][:] = -1
    assert first["x"].nnz == np.count_nonzero(dense) - 1
    assert_array_equal(second["x"].toarray(), dense)
    assert_array_equal(data[:]["y"], np.arange(100))
    assert path.read_bytes() == before


def test_a_loaded_matrix_is_mapped_and_outlives_its_file(data, path, dense):
    matrix = spmap.load(path)["x"]
    address = matrix.data.ctypes.data
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if str(path) in line]
    assert any(int(first, 16) <= address < int(last, 16) for first, last in ranges)
    assert vars(matrix).keys() >= vars(sp.csr_array(dense)).keys()
    spmap.save(path, np.zeros(3))
    gc.collect()
    assert_array_equal((matrix @ matrix.T).toarray(), (sp.csr_array(dense) @ matrix.T).toarray())


@pytest.mark.parametrize("io", ["pread", "direct"])
def test_without_a_mapping_a_loaded_matrix_survives_the_truncation_of_its_file(
    data, path, dense, io
):
    matrix = spmap.load(path, io=io)["x"]
    path.write_bytes(b"")
    assert_array_equal(matrix.toarray(), dense)


def test_load_verifies_whatever_it_copies(data, path, dense):
    damage(path, dense[dense != 0].tobytes())
    assert spmap.load(path)["x"].shape == dense.shape
    assert spmap.load(path, to="dense", verify=False)["x"].shape == dense.shape
    for options in ({"verify": True}, {"to": "dense"}):
        with pytest.raises(spmap.CorruptError, match=path.name):
            spmap.load(path, **options)
    with pytest.raises(spmap.CorruptError):
        spmap.open(path)["x"][:]
    with pytest.raises(spmap.CorruptError):
        spmap.open(path, verify=False).verify()


def test_load_warns_when_it_widens_indices(path, recwarn):
    matrix = sp.csr_array(([1.5], [2**40], [0, 1]), shape=(1, 2**41))
    spmap.save(path, matrix, index_dtype=np.int64)
    assert spmap.load(path).indptr.dtype == np.int64
    assert not recwarn
    spmap.save(path, matrix)
    with pytest.warns(UserWarning, match="index_dtype") as caught:
        loaded = spmap.load(path)
    assert caught[0].filename == __file__
    assert (loaded.indptr.dtype, loaded[0, 2**40]) == (np.int64, 1.5)


def test_scipy_gets_half_floats_as_float32(path, dense):
    spmap.save(path, spmap.sparse(dense.astype(np.float16)))
    with pytest.warns(UserWarning, match="float16"):
        loaded = spmap.load(path)
    assert_array_equal(loaded.toarray(), dense.astype(np.float16).astype(np.float32), strict=True)
    assert spmap.load(path, to="dense").dtype == np.float16


def test_a_lone_vector_has_no_rows(path):
    spmap.save(path, spmap.sparse(np.array([0, 3, 0, 4])))
    field = spmap.open(path)["x"]
    assert field.shape == (4,)
    assert spmap.serialize(field) == spmap.serialize({"x": field}) == path.read_bytes()
    with pytest.raises((ValueError, TypeError), match="sample axis"):
        field[3]
    spmap.save(path, {"x": spmap.sparse(np.array([0, 3, 0, 4])), "y": np.arange(4)})
    assert spmap.open(path)["x"].dense(3) == 4
    assert spmap.open(path)["x"].sum() == 7
    assert_array_equal(spmap.load(path)["x"].toarray(), [0, 3, 0, 4])


@pytest.mark.parametrize("form", ["coo", "dok", pytest.param("gcxs", marks=pytest.mark.long)])
def test_pydata_sparse(path, dense, form):
    sparse = pytest.importorskip("sparse")
    cube = dense.reshape(100, 3, 4)
    entries = sparse.COO(np.array(cube.nonzero()), cube[cube != 0], cube.shape, False, True)
    spmap.save(path, entries.asformat(form))
    assert spmap.open(path)["x"].kind == "sparse"
    assert_array_equal(spmap.load(path, to="dense"), cube, strict=True)
    entries.fill_value = np.float32(1)
    with pytest.raises(ValueError, match="fill value"):
        spmap.save(path, entries)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda array: array.astype(">f4"),
        lambda array: array.repeat(2, axis=1)[:, ::2],
        lambda array: np.frombuffer(b"." + array.tobytes(), "f4", offset=1).reshape(array.shape),
        lambda array: (row for row in array),
    ],
)
def test_dense_arrays_in_any_memory_layout(path, dense, disguise):
    spmap.save(path, disguise(dense), sync=False)
    assert_array_equal(spmap.load(path), dense)


def test_ragged_fields_and_strings(path):
    tokens, names, blobs = [[1, 2, 3], [], [4]], ["é", "", "end\0"], [b"\xff", b"\0", b""]
    whole = {"t": spmap.ragged(tokens), "n": names, "b": blobs, "u": np.array(["a", "bc", ""])}
    spmap.save(path, whole)
    data = spmap.open(path)
    batch = data[[2, 0, 1]]
    assert_array_equal(batch["t"].offsets, [0, 1, 4, 4])
    assert_array_equal(batch["t"].values, np.array([4, 1, 2, 3]), strict=True)
    assert (data["t"].shape, data["n"].content, data["b"].content) == ((3, None), "utf8", "bytes")
    assert (list(data["n"]), list(data["b"][:]), batch["u"][-1]) == (names, blobs, "bc")
    assert spmap.load(path)["n"].tolist() == names
    samples = ({**sample, "t": spmap.ragged(sample["t"])} for sample in data)
    assert spmap.serialize(samples) == path.read_bytes()


def test_attributes(path):
    spmap.save(path, np.zeros(2), attrs={"name": "é", "mean": np.float32(0.5), "n": np.arange(2)})
    assert spmap.open(path).attrs == {"name": "é", "mean": 0.5, "n": [0, 1]}


def test_saving_a_view_keeps_names_and_attributes(path, tmp_path, dense):
    with spmap.Writer(path, attrs={"a": 1}) as writer:
        writer.set_column_names("x", list("abcdefghijkl"))
        writer.extend({"x": spmap.sparse(dense), "y": np.arange(100) % 2, "id": ["s"] * 100})
        writer.set_category_names("y", ["cat", "dog"])
    spmap.save(tmp_path / "copy", spmap.open(path).subset([5, 2]), encoding="packed")
    copy = spmap.open(tmp_path / "copy")
    assert_array_equal(copy["x"].dense(), dense[[5, 2]])
    assert (copy.attrs, copy["x"].encoding, list(copy["id"])) == ({"a": 1}, "packed", ["s", "s"])
    assert copy["x"].column_names == list("abcdefghijkl")
    assert (copy["y"].category_names, copy["y"].column_names) == (["cat", "dog"], None)
    spmap.save(path, copy["x"].reshape(-1, 3, 4))
    assert_array_equal(spmap.load(path, to="dense"), dense[[5, 2]].reshape(2, 3, 4))


def test_restore_holds_its_buffer(dense):
    content = spmap.serialize(spmap.sparse(dense))
    memory = shared_memory.SharedMemory(create=True, size=len(content) + 100)
    memory.unlink()
    memory.buf[: len(content)] = content
    with spmap.restore(memory.buf) as data:
        batch = data["x"][:]
    memory.close()
    assert_array_equal(batch.to_dense(), dense)

    resizable = bytearray(content)
    field = spmap.restore(resizable)["x"]
    with pytest.raises(BufferError):
        resizable.clear()
    assert_array_equal(field.dense(), dense)
    assert_array_equal(spmap.restore(memoryview(b"." + content)[1:])["x"].dense(), dense)


def malformed(**arrays):
    matrix = sp.csr_array(np.eye(2))
    vars(matrix).update({name: np.array(values, np.int32) for name, values in arrays.items()})
    return matrix


TWICE = sp.coo_array(([1, 2], ([0, 0], [1, 1])), shape=(2, 2))


@pytest.mark.parametrize(
    ("value", "options", "error", "message"),
    [
        (None, {}, TypeError, "NoneType"),
        ("other.spmap", {}, TypeError, "must be a tensor"),
        ({}, {}, ValueError, "field"),
        ({1: np.zeros(2)}, {}, TypeError, "name must be a str"),
        ({"x": np.zeros(2), "y": np.zeros(3)}, {}, ValueError, "'y'"),
        ({"x": 3}, {}, ValueError, "field 'x'.*counts the samples"),
        ({"t": [[1], [1, 2]]}, {}, ValueError, "field 't'.*spmap.ragged"),
        ({"s": ["a", 1]}, {}, TypeError, "only str"),
        ({"x": [2**70]}, {}, TypeError, "64 bits"),
        ([(np.zeros(2),) * 4], {}, TypeError, "as a dict"),
        (np.zeros(2, "datetime64[s]"), {}, TypeError, "datetime64"),
        (np.zeros(2, np.longdouble), {}, TypeError, "64 bits"),
        (np.ma.masked_all(2), {}, TypeError, "mask"),
        (np.zeros((1,) * 9), {}, ValueError, "8"),
        (np.zeros(6), {"shape": (4, -1)}, ValueError, "shape"),
        (iter([np.zeros(6)]), {"shape": (3, 2)}, ValueError, "whole tensors"),
        ({"a": np.zeros(6), "b": np.zeros(6)}, {"shape": (3, 2)}, ValueError, "no field 'x'"),
        (malformed(indices=[0, 2]), {}, ValueError, "2"),
        (malformed(indptr=[0, 3, 2]), {}, ValueError, "indptr|pointer"),
        (TWICE, {"duplicates": "error"}, ValueError, "twice|duplicate|repeat"),
        (TWICE, {"encoding": "zip"}, ValueError, "'plain', 'packed'"),
        (TWICE, {"index_dtype": "int8"}, (TypeError, ValueError), "int32"),
        (TWICE, {"attrs": [1]}, TypeError, "attrs"),
        (TWICE, {"attrs": {"a": object()}}, TypeError, "JSON"),
    ],
)
def test_bad_data_is_refused_and_the_old_file_kept(path, value, options, error, message):
    path.write_bytes(b"old")
    with pytest.raises(error, match=message):
        spmap.save(path, value, **options)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_bad_files_raise_what_python_users_expect(data, path):
    with pytest.raises(FileNotFoundError, match="missing"):
        spmap.load(path.with_name("missing\udcff"))
    with pytest.raises(FileNotFoundError, match="folder"):
        spmap.save(path.parent / "folder" / "x", np.zeros(2))
    with pytest.raises(TypeError, match="PathLike"):
        spmap.open(3)
    with pytest.raises(ValueError, match="NUL"):
        spmap.open(f"{path}\0")
    with pytest.raises(ValueError, match="'pread'"):
        spmap.open(path, io=None)
    with pytest.raises(ValueError, match="'scipy'"):
        spmap.load(path, to="pandas")
    with pytest.raises(spmap.CorruptError):
        spmap.restore(path.read_bytes()[:-1])
    with pytest.raises(spmap.FormatError):
        spmap.restore(b"1,2,3\n" * 100)
    assert issubclass(spmap.CorruptError, spmap.Error)
    assert issubclass(spmap.FormatError, spmap.Error)


def test_tuples_are_x_y_and_weight(dense, path):
    spmap.save(path, ((spmap.sparse(row), i, 0.5) for i, row in enumerate(dense)))
    data = spmap.open(path)
    assert_array_equal(data["x"].dense(), dense)
    assert (data["y"][99], data["weight"][0]) == (99, 0.5)
    spmap.save(path, [([1, 2], 0), ([3, 4], 1)])
    assert spmap.load(path)["x"].tolist() == [[1, 2], [3, 4]]
    spmap.save(path, [({"a": 1, "b": "text"}, 7)])
    assert list(spmap.open(path).fields) == ["a", "b", "y"]
    spmap.save(path, [(1, 2), (3, 4)])
    assert spmap.load(path).tolist() == [[1, 2], [3, 4]]


def test_a_shape_beside_a_dict(dense, path):
    spmap.save(path, {"x": sp.csr_array(dense), "y": np.arange(100)}, shape=(-1, 3, 4))
    assert_array_equal(spmap.open(path)["x"].dense(), dense.reshape(-1, 3, 4))
    spmap.save(path, {"a": dense, "b": np.arange(200)}, shape={"b": (100, 2)})
    assert spmap.open(path)["b"][1].tolist() == [2, 3]
