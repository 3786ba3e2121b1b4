"""`spmap.convert` and the `spmap` command themselves, whatever the format."""

import gzip
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
from tensors import assert_holds

import spmap


def run_command(*arguments, without=None):
    hide = f"sys.modules[{without!r}] = None; " if without else ""
    program = f"import sys; {hide}from spmap._formats.command import main; sys.exit(main())"
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.txt").write_text("1;0;2;0;7\n0;3;0;4;8\n")
    return tmp_path / "table.txt"


@pytest.fixture
def h5ad(tmp_path):
    with h5py.File(tmp_path / "cells.h5ad", "w") as file:
        file["X"], file["layers/counts"] = np.eye(2), np.eye(2)
    return tmp_path / "cells.h5ad"


@pytest.mark.parametrize("shape", [(2, 2), [2, 2], "2,2", np.array([2, 2])], ids=repr)
def test_options_take_python_values(convert, table, shape):
    options = {"format": "table", "delimiter": ";", "header": False, "label": 4, "pack": True}
    data = convert(str(table), shape=shape, dtype=np.int8, memory="64MB", threads=1, **options)
    assert_holds(data, np.array([[[1, 0], [2, 0]], [[0, 3], [0, 4]]], "i1"))
    assert (data["y"][:].tolist(), data["x"].encoding) == ([7, 8], "packed")
    summary = convert.summary
    assert (summary.format, summary.samples) == ("table", 2)
    assert summary.size_bytes == convert.target.stat().st_size


@pytest.mark.parametrize(
    ("options", "error", "part"),
    [
        ({"format": "excel"}, ValueError, "excel"),
        ({"shape": "wide"}, ValueError, "shape"),
        ({"memory": "much"}, ValueError, "memory"),
        ({"delimiter": ";;"}, ValueError, "delimiter"),
        ({"duplicates": "last"}, ValueError, "duplicates"),
        ({"feature_type": "Peaks"}, ValueError, "feature-type"),
        ({"matrix": 1}, TypeError, "matrix"),
        ({"id_column": False}, TypeError, "name or number, not False"),
        ({"keep": True}, TypeError, "give keep='all'"),
        ({"colour": 1}, TypeError, "colour"),
    ],
)
def test_wrong_options(convert, table, options, error, part):
    with pytest.raises(error, match=part):
        convert(table, **options)


@pytest.mark.parametrize(("label", "labels"), [(False, [1, 0]), (True, [0, 3])])
def test_a_bool_label_is_a_column_as_in_release_1(table, tmp_path, label, labels):
    with pytest.warns(UserWarning, match=f"label={label} means the column {label:d}") as caught:
        spmap.convert(table, tmp_path / "a.spmap", format="table", label=label)
    assert caught[0].filename == __file__
    assert spmap.open(tmp_path / "a.spmap")["y"][:].tolist() == labels


def test_missing_source_and_existing_target(table, tmp_path):
    target = tmp_path / "a.spmap"
    with pytest.raises(FileNotFoundError, match="absent"):
        spmap.convert(tmp_path / "absent", target)
    spmap.convert(table, target)
    with pytest.raises(FileExistsError) as raised:
        spmap.convert(table, target)
    assert raised.value.__notes__ == ["In Python, --force is force=True"]
    spmap.convert([table, table], target, force=True)
    assert len(spmap.open(target)) == 4


def test_what_is_left_out_is_a_warning(h5ad, tmp_path):
    with pytest.warns(UserWarning, match="leaves out .*layers/counts"):
        spmap.convert(h5ad, tmp_path / "a.spmap")


def test_a_doubtful_guess_is_a_warning(tmp_path, recwarn):
    ratings = tmp_path / "ratings.csv"
    ratings.write_text("user,film,stars,time\n1,1,4,96\n1,3,4,91\n2,6,5,97\n3,47,5,92\n")
    with pytest.warns(UserWarning, match=r"a\.spmap assumes .* --from is format=") as caught:
        spmap.convert(ratings, tmp_path / "a.spmap")
    assert caught[0].filename == __file__
    spmap.convert(ratings, tmp_path / "b.spmap", format="table")
    assert recwarn.list == []


def test_stray_quotes_that_join_two_lines_are_a_warning(tmp_path):
    notes = tmp_path / "notes.csv"
    notes.write_text('a,b,kind\n1,2,"good\n3,4,bad"\n5,6,good\n')
    with pytest.warns(UserWarning, match="line 2 is one row, though it has a quoted cell"):
        spmap.convert(notes, tmp_path / "a.spmap", label="kind")


def test_the_command_reads_hdf5(h5ad, tmp_path):
    done = run_command("convert", h5ad, tmp_path / "a.spmap")
    assert (done.returncode, "left out: the elements 'layers/counts'" in done.stderr) == (0, True)
    assert_holds(spmap.open(tmp_path / "a.spmap"), np.eye(2))
    refused = run_command("convert", h5ad, tmp_path / "b.spmap", "--matrix", "other")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "no matrix 'other'" in refused.stderr
    assert run_command("convert", "--colour").returncode == 2


def test_a_missing_extra_is_named(h5ad, tmp_path, monkeypatch):
    done = run_command("convert", h5ad, tmp_path / "a.spmap", without="h5py")
    assert (done.returncode, "pip install 'spmap[hdf5]'" in done.stderr) == (1, True)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (tmp_path / "a.parquet").write_bytes(b"PAR1\0\0\0\0PAR1")
    with pytest.raises(ImportError, match=r"spmap\[parquet\]"):
        spmap.convert(tmp_path / "a.parquet", tmp_path / "a.spmap")


def test_a_fault_has_its_parts(tmp_path):
    source = tmp_path / "bad.libsvm"
    source.write_text("1 1:1\n1 2:x\n")
    with pytest.raises(spmap.FormatError) as caught:
        spmap.convert(source, tmp_path / "a.spmap")
    assert (caught.value.file, caught.value.line) == (str(source), 2)
    assert str(caught.value) == f"{source}: line 2: {caught.value.cause}"


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_fault_that_python_finds_names_the_input(tmp_path, compress):
    pytest.importorskip("h5py")
    source = tmp_path / "cut.h5"
    source.write_bytes(compress(b"\x89HDF\r\n\x1a\n" + bytes(50)))
    with pytest.raises(spmap.FormatError) as caught:
        spmap.convert(source, tmp_path / "a.spmap")
    assert caught.value.file == str(source)
    assert caught.value.cause.startswith("cannot be read as HDF5")


def test_python_registers_a_format(tmp_path):
    (tmp_path / "toy.py").write_text(
        "import numpy, spmap\n"
        "from spmap._formats.job import Job\n"
        "def read(path, options, sink):\n"
        "    row = numpy.frombuffer(path.read_bytes()[4:], 'u1')[None]\n"
        "    field = spmap.FieldSchema('sparse', row.shape[1:], row.dtype)\n"
        "    Job(path, options, sink).begin('', {'x': field}, 1)\n"
        "    sink.extend({'x': row})\n"
    )
    (tmp_path / "in").write_bytes(b"\1TOY\0\7")
    # In a process of its own, since a registration lasts.
    script = (
        "import spmap\n"
        "spmap._core.register_importer('toy', 'toy', 'read', b'\\1TOY')\n"
        "assert spmap.convert('in', 'a.spmap', sync=False).format == 'toy'\n"
    )
    package = os.path.dirname(spmap.__path__[0])
    environment = {**os.environ, "PYTHONPATH": package}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert spmap.load(tmp_path / "a.spmap").toarray().tolist() == [[0, 7]]


def test_a_copy_keeps_names_that_an_append_has_outgrown(tmp_path):
    schema = {"x": spmap.FieldSchema("sparse", (None,), "f8")}
    with spmap.Writer(tmp_path / "set", schema=schema, append=True) as writer:
        writer.extend(np.eye(2))
        writer.set_column_names("x", ["a", "b"])
    with spmap.Writer(tmp_path / "set", append=True) as writer:
        writer.extend(np.eye(5))
    spmap.convert(tmp_path / "set", tmp_path / "copy.spmap")
    copy, source = (spmap.open(tmp_path / name)["x"] for name in ("copy.spmap", "set"))
    assert (copy.shape, copy.column_names) == ((7, 5), source.column_names)


def test_a_copy_of_a_lone_vector_keeps_its_names(tmp_path):
    annotations = {"column_names": {"x": ["a", "b"]}, "column_data": {"x": {"n": [4, 5]}}}
    spmap.save(tmp_path / "a.spmap", spmap.sparse(np.array([0, 2.0])), **annotations)
    spmap.convert(tmp_path / "a.spmap", tmp_path / "b.spmap")
    assert (tmp_path / "a.spmap").read_bytes() == (tmp_path / "b.spmap").read_bytes()


def test_a_copy_of_a_dataset_without_fields_keeps_its_attributes(tmp_path):
    spmap.Writer(tmp_path / "a.spmap", attrs={"k": 1}).close()
    spmap.convert(tmp_path / "a.spmap", tmp_path / "b.spmap")
    assert spmap.open(tmp_path / "b.spmap").attrs == {"k": 1}


def test_a_failing_exporter_leaves_nothing(tmp_path):
    (tmp_path / "toy.py").write_text(
        "import os\n"
        "def check(target): pass\n"
        "def write(job):\n"
        "    os.write(job.descriptor, b'half')\n"
        "    raise KeyError(job.tensor)\n"
    )
    spmap.save(tmp_path / "a.spmap", {"n": np.arange(3)})
    (tmp_path / "a.arrow").write_bytes(b"old")
    script = (
        "import spmap\n"
        "spmap._core.register_exporter('arrow', 'toy', 'write', 'check')\n"
        "spmap.convert('a.spmap', 'a.arrow', force=True)\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(spmap.__path__[0])}
    command = [sys.executable, "-B", "-c", script]
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.stderr.endswith("KeyError: 'n'\n")
    assert (tmp_path / "a.arrow").read_bytes() == b"old"
    assert sorted(os.listdir(tmp_path)) == ["a.arrow", "a.spmap", "toy.py"]
