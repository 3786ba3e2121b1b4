"""What is particular to the .h5ad target. The other files test it beside to_anndata."""

import filecmp
import signal
import subprocess
import sys
import threading

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import spmap
from spmap._formats.hdf5_output import Hdf5Output

COUNTS = np.random.default_rng(0).poisson(0.7, (6, 4)).astype(np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:.* leaves out ")


def run_command(*arguments, prelude=""):
    script = f"import sys\nfrom spmap._formats.command import main\n{prelude}\nsys.exit(main())"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


@pytest.fixture
def export(tmp_path):
    """Gives the AnnData and the phrases for what is left out."""

    def run(data, **options):
        summary = spmap.convert(data, tmp_path / "out.h5ad", sync=False, **options)
        return anndata.read_h5ad(tmp_path / "out.h5ad"), "; ".join(summary.left_out)

    return run


def test_the_command_needs_only_h5py_and_the_file_opens_backed(tmp_path):
    source, target = tmp_path / "in.spmap", tmp_path / "out.h5ad"
    spmap.save(source, {"x": sp.csr_array(COUNTS), "raw": COUNTS, "y": np.arange(6)})
    without = "sys.modules.update(anndata=None, pandas=None)"
    result = run_command("convert", source, target, prelude=without)
    assert result.returncode == 0, result.stderr
    backed = anndata.read_h5ad(target, backed="r")
    assert_array_equal(backed.X[2:5].toarray(), COUNTS[2:5], strict=True)
    assert_array_equal(backed.raw.X[1], COUNTS[1], strict=True)
    assert backed.obs["y"].tolist() == list(range(6))


def test_another_field_may_be_the_matrix(stored, export):
    result, _ = export(stored({"x": COUNTS[:, :2], "other": COUNTS}), matrix="other")
    assert_array_equal(result.X, COUNTS)
    assert_array_equal(result.obsm["x"], COUNTS[:, :2])


def test_names_that_hdf5_refuses_are_changed_and_named(stored, export):
    names = ["a", "a/b", "a_b", "_index", "/c", "."]
    fields = {name: np.full(6, number) for number, name in enumerate(names)}
    result, left_out = export(stored({**fields, "obsm/d/e": COUNTS}, attrs={"f/g": 1, "": 2}))
    assert list(result.obs) == ["a", "a_b_", "a_b", "_index_", "_c", "._"]
    assert result.obs.iloc[0].tolist() == list(range(6))
    assert (list(result.obsm), result.uns) == (["d_e"], {"f_g": 1, "_": 2})
    assert left_out.count("which becomes") == 7


@pytest.mark.parametrize(("column", "index_name"), [(["a", "b"], "id"), (["b", "a"], None)])
def test_a_column_may_have_the_name_of_the_index(stored, export, column, index_name):
    frame = pd.DataFrame({"id": column}, pd.Index(["a", "b"], name="id"))
    result, left_out = export(stored(anndata.AnnData(np.eye(2), obs=frame, var=frame)))
    for found in (result.obs, result.var):
        pd.testing.assert_frame_equal(found, frame.rename_axis(index_name))
    assert ("the name 'id' of the index of obs" in left_out) == (index_name is None)


def test_types_that_the_format_lacks_are_named(stored, export):
    columns = {
        "day": pd.to_datetime(["2020-01-02 03:04", None], utc=True).as_unit("s"),
        "dose": pd.array([0.5, None], "Float32"),
    }
    data = stored(anndata.AnnData(np.eye(2), pd.DataFrame(columns, ["a", "b"])))
    data = stored(data.assign(blob=[b"a", b"b"]), attrs={"mixed": [1, "a"], "kept": 1})
    result, left_out = export(data)
    assert result.obs["day"].tolist() == ["2020-01-02T03:04:00Z", "NaT"]
    assert_array_equal(result.obs["dose"], np.array([0.5, np.nan], np.float32), strict=True)
    assert (list(result.obs), result.uns) == (["day", "dose"], {"kept": 1})
    assert all(f"'{name}'" in left_out for name in ("day", "dose", "blob", "mixed"))


@pytest.mark.long
def test_a_very_wide_table(stored, tmp_path):
    names = [f"protein{number}" for number in range(4200)]
    data = stored({"obsm/wide": np.ones((1, 4200), np.int8)}, column_names={"obsm/wide": names})
    spmap.convert(data, tmp_path / "wide.h5ad", sync=False)
    with h5py.File(tmp_path / "wide.h5ad") as file:
        assert list(file["obsm/wide"].attrs["column-order"]) == names


def test_a_string_with_a_nul_is_refused(stored, export, tmp_path):
    with pytest.raises(ValueError, match=r"out\.h5ad: obs/text: string 1 has a NUL"):
        export(stored({"text": ["a", "b\0c"]}))
    assert [path.name for path in tmp_path.iterdir()] == ["stored-0.spmap"]


def test_the_bytes_do_not_depend_on_memory_or_threads(stored, tmp_path):
    matrix = sp.random_array((20_000, 50), density=0.05, format="csr", rng=0)
    data = stored({"x": matrix, "sample_name": [f"cell{number}" for number in range(20_000)]})
    for memory, threads in (("1MB", 1), ("1GB", 4)):
        spmap.convert(data, tmp_path / f"{threads}.h5ad", memory=memory, threads=threads)
    assert filecmp.cmp(tmp_path / "1.h5ad", tmp_path / "4.h5ad", shallow=False)


def test_an_interrupt_stops_the_export_and_leaves_no_file(stored, tmp_path, monkeypatch):
    """HDF5 crashes if the handler's exception comes while it writes strings."""
    main, write = threading.main_thread(), Hdf5Output.write
    interrupted = threading.Event()

    def interrupting(output, content):
        if not interrupted.is_set():
            signal.pthread_kill(main.ident, signal.SIGUSR1)
            assert interrupted.wait(60)
        return write(output, content)

    def handle(*_):
        interrupted.set()
        raise KeyboardInterrupt

    data = stored({"text": ["text"] * 100_000})
    monkeypatch.setattr(Hdf5Output, "write", interrupting)
    before = signal.signal(signal.SIGUSR1, handle)
    try:
        with pytest.raises(KeyboardInterrupt):
            spmap.convert(data, tmp_path / "out.h5ad")
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert [path.name for path in tmp_path.iterdir()] == ["stored-0.spmap"]


@pytest.mark.parametrize("limit", [3000, 3_000_000])
def test_a_full_disk_leaves_the_old_file(tmp_path, limit):
    source, target = tmp_path / "in.spmap", tmp_path / "out.h5ad"
    spmap.save(source, {"x": np.ones((100_000, 1)), "text": ["text"] * 100_000})
    target.write_text("old")
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    result = run_command("convert", source, target, "--force", prelude=full)
    assert result.returncode > 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert "out.h5ad" in result.stderr and "too large" in result.stderr
    assert target.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [source, target]
