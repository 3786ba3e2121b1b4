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
        ({"colour": 1}, TypeError, "colour"),
    ],
)
def test_wrong_options(convert, table, options, error, part):
    with pytest.raises(error, match=part):
        convert(table, **options)


def test_missing_source_and_existing_target(table, tmp_path):
    target = tmp_path / "a.spmap"
    with pytest.raises(FileNotFoundError, match="absent"):
        spmap.convert(tmp_path / "absent", target)
    spmap.convert(table, target)
    with pytest.raises(FileExistsError):
        spmap.convert(table, target)
    spmap.convert([table, table], target, force=True)
    assert len(spmap.open(target)) == 4


def test_what_is_left_out_is_a_warning(h5ad, tmp_path):
    with pytest.warns(UserWarning, match="leaves out .*layers/counts"):
        spmap.convert(h5ad, tmp_path / "a.spmap")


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
