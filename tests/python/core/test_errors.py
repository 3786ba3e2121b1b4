"""Every error has its parts as attributes, whatever its class."""

import ast
import errno
import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import spmap
from spmap._errors import make_error

PARTS = ("file", "field", "sample", "line", "cause")


def parts_of(error):
    return {name: getattr(error, name) for name in PARTS}


def raised(kind, call):
    """The error of `call`, which must be the same after pickling."""
    with pytest.raises(kind) as caught:
        call()
    error = caught.value
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.args, parts_of(copy)) == (type(error), error.args, parts_of(error))
    assert error.cause
    return error


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (IndexError, lambda data: data[100]),
        (TypeError, lambda data: data[1, 2]),
        (KeyError, lambda data: data["z"]),
        (ValueError, lambda data: data.batches(0)),
        (ValueError, lambda data: data.batches(1, start=101)),
        (TypeError, lambda data: data.batches(1, dtype="no such type")),
        (np.exceptions.AxisError, lambda data: data["x"].squeeze(5)),
        (TypeError, lambda data: spmap.open(7)),
        (TypeError, lambda data: spmap.serialize((np.ones(2), 1, "a"), attrs=[])),
        (ValueError, lambda data: spmap.serialize([1], attrs={"a": float("nan")})),
        (ValueError, lambda data: spmap.RaggedBatch([0], 1)),
    ],
)
def test_a_wrong_call_has_a_cause_and_no_line(data, kind, call):
    assert raised(kind, lambda: call(data)).line is None


def test_the_message_is_made_of_the_parts():
    error = make_error(KeyError, "why", file=Path("a\nb"), field="é", sample=0, line=7, part="p")
    assert error.args == ("a\\x0ab: line 7: field 'é': sample 0: p: why",)
    assert list(parts_of(error).values()) == ["a\nb", "é", 0, 7, "why"]
    assert list(parts_of(make_error(ValueError, "why")).values()) == [None] * 4 + ["why"]
    assert list(parts_of(spmap.FormatError("by a user")).values()) == [None] * 5


def test_a_path_that_is_not_utf8_is_escaped_only_in_the_message(tmp_path):
    path = os.fsdecode(bytes(tmp_path) + b"/a\xff")
    error = raised(TypeError, lambda: spmap.save(path, {"x": None}))
    assert (error.file, "/a\\xff: " in str(error)) == (path, True)


def test_a_system_error_keeps_its_number(tmp_path):
    path = str(tmp_path / "missing")
    error = raised(FileNotFoundError, lambda: spmap.open(path))
    assert (error.errno, error.file, error.field) == (errno.ENOENT, path, None)


def test_a_folder_that_cannot_be_made_is_the_file(data, path):
    error = raised(OSError, lambda: spmap.Writer(path / "a" / "b", append=True))
    assert (error.file, error.cause) == (str(path / "a"), os.strerror(errno.ENOTDIR))
    assert raised(OSError, lambda: spmap.cached(path / "a", list)).file == str(path / "a")


@pytest.mark.parametrize(
    ("kind", "value"),
    [(TypeError, object()), (ValueError, [[1], [2, 3]]), (TypeError, "text"), (ValueError, 1)],
)
def test_a_value_that_cannot_be_stored_names_its_file_and_field_once(path, kind, value):
    error = raised(kind, lambda: spmap.save(path, {"v": value}))
    assert (error.file, error.field) == (str(path), "v")
    assert str(error) == f"{path}: field 'v': {error.cause}"


def test_an_error_of_python_keeps_its_class_and_gets_the_place(path):
    error = raised(UnicodeEncodeError, lambda: spmap.save(path, {"v": ["\udcff"]}))
    assert (error.file, error.field) == (str(path), "v")


def test_damage_names_its_file_and_field(path):
    content = bytearray(spmap.serialize({"v": np.full((4, 1024), 7, np.int32)}))
    content[content.index(np.full(1024, 7, np.int32).tobytes())] ^= 1
    path.write_bytes(content)
    data = spmap.open(path)
    for call in (lambda: data[0], lambda: list(data.batches(2, threads=2))):
        error = raised(spmap.CorruptError, call)
        assert (error.file, error.field) == (str(path), "v")


def test_a_wrong_shape_names_the_field(data, path):
    error = raised(ValueError, lambda: spmap.save(path, np.ones((2, 3)), shape=(4, 4)))
    assert str(error) == f"{path}: field 'x': {error.cause}"
    assert raised(ValueError, lambda: data["x"].reshape(-1, 5)).field == "x"
    ragged = spmap.restore(spmap.serialize({"r": spmap.ragged([[1]])}))
    assert raised(TypeError, ragged["r"].dense).field == "r"


def test_the_package_raises_no_exception_without_the_parts():
    package = Path(spmap.__file__).parent
    bare = [
        f"{file.name}:{node.lineno}"
        for file in package.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call)
        if ast.unparse(node.exc.func).endswith("Error")
        # A session turns a StoreError into an OSError before any caller sees it.
        if ast.unparse(node.exc.func) not in ("AttributeError", "StoreError")
    ]
    assert bare == []


def test_targets_that_would_get_the_wrong_thing(dense, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ("http://127.0.0.1:1/a", Path("s3://bucket/a")):
        with pytest.raises(ValueError, match="URL"):
            spmap.save(url, dense)
        with pytest.raises(ValueError, match="URL"):
            spmap.Writer(url, append=True)
    with (
        tempfile.TemporaryFile(dir=tmp_path) as file,
        pytest.raises(OSError, match="without a name"),
    ):
        spmap.save(f"/dev/fd/{file.fileno()}", dense)
    assert os.listdir() == []
    with pytest.warns(UserWarning, match="own format"):
        spmap.save("a.npz", dense)
    for name in ("a.zarr", "a.zarr/", "a.orc", "a.parquet.gz", "a.jsonl"):
        with pytest.raises(ValueError, match="cannot write"):
            spmap.convert("a.npz", name)


def test_what_is_no_path_is_named(data, path):
    with path.open("rb") as file, pytest.raises(TypeError, match="not an open file"):
        spmap.open(file)
    with pytest.raises(TypeError, match="not a Dataset"):
        spmap.load(data.subset([1]))
    with pytest.raises(ValueError, match=r"spmap\.restore") as caught:
        spmap.open(path.read_bytes())
    assert len(str(caught.value)) < 600


def test_a_dense_batch_beyond_memory_says_how_large_it_is(path):
    spmap.save(path, csr_array((64, 2**40), dtype="f4"))
    with pytest.raises(MemoryError, match=r"field 'x'.*64 samples.*262144\.0 GiB.*sparse"):
        spmap.open(path)["x"].dense()
