"""The folder of matrices that `bench/run --matrices` takes."""

import gzip
import math
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import spmap
from remote import servers

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "bench" / "python"))

import distant_bucket
import main
import store_rows
import view_rows
import workloads
from matrices import BadMatrices, choose_workloads, read_folder

COUNTS = np.array([[1, 0, 3], [0, 0, 0], [2, 2, 0]], np.int32)


def save(path, dense=COUNTS):
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(dense))


def unsorted_with_duplicates():
    indices, indptr = np.array([2, 0, 2, 1, 0], np.int64), np.array([0, 3, 3, 5], np.int64)
    return scipy.sparse.csr_array((np.array([1, 1, 2, 2, 2], np.int32), indices, indptr), (3, 3))


@pytest.mark.parametrize(
    "matrix",
    [scipy.sparse.csc_matrix(COUNTS), scipy.sparse.coo_array(COUNTS), unsorted_with_duplicates()],
)
def test_any_layout_becomes_canonical_csr_with_its_value_type(tmp_path, matrix):
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    read = read_folder(tmp_path)["m"]
    assert workloads.same_csr(read, scipy.sparse.csr_array(COUNTS))
    assert (read.dtype, read.indices.dtype, read.indptr.dtype) == (np.int32,) * 3


def test_other_formats_are_read_and_other_files_are_named_as_skipped(tmp_path, capsys):
    np.save(tmp_path / "dense.npy", COUNTS.reshape(3, 1, 3))
    spmap.save(tmp_path / "own.spmap", {"x": scipy.sparse.csr_array(COUNTS), "y": [1, 2, 3]})
    with gzip.open(tmp_path / "market.v2.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, scipy.sparse.coo_array(COUNTS))
    (tmp_path / "README.md").write_text("Three matrices")
    matrices = read_folder(tmp_path)
    assert list(matrices) == ["dense", "market.v2", "own"]
    assert all(np.array_equal(matrix.toarray(), COUNTS) for matrix in matrices.values())
    assert "README.md" in capsys.readouterr().err


def test_counts_of_cells_and_of_words_each_give_one_more_matrix(tmp_path):
    for name in ("cells_a_counts", "text_counts", "other_counts"):
        save(tmp_path / f"{name}.npz")
    matrices = read_folder(tmp_path)
    assert matrices.keys() == {
        *("cells_a_counts", "cells_a_lognorm", "other_counts", "text_counts", "text_tfidf")
    }
    assert np.array_equal(matrices["cells_a_counts"].toarray(), COUNTS)

    normalised = np.log1p([[2500, 0, 7500], [0, 0, 0], [5000, 5000, 0]]).astype(np.float32)
    assert np.array_equal(matrices["cells_a_lognorm"].toarray(), normalised)
    weights = COUNTS * [1 + math.log(4 / 3), 1 + math.log(2), 1 + math.log(2)]
    weights[[0, 2]] /= np.linalg.norm(weights[[0, 2]], axis=1, keepdims=True)
    assert np.allclose(matrices["text_tfidf"].toarray(), weights)
    assert matrices["cells_a_lognorm"].dtype == matrices["text_tfidf"].dtype == np.float32


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("zeros.npz", lambda path: save(path, np.zeros((2, 2))), "no entries"),
        ("rowless.npz", lambda path: save(path, np.zeros((0, 2))), "no entries"),
        ("vector.npy", lambda path: np.save(path, np.ones(3)), "two or more axes"),
        ("labels.spmap", lambda path: spmap.save(path, {"y": [1, 2]}), "no sparse matrix"),
        ("nothing.npz", lambda path: path.touch(), "empty"),
        ("cut.npz", lambda path: (save(path), path.write_bytes(path.read_bytes()[:99])), "zip"),
        ("cells_counts.npz", lambda path: save(path, -COUNTS), "promises counts"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, write, cause):
    save(tmp_path / "good.npz")
    write(tmp_path / name)
    with pytest.raises(BadMatrices, match=f"{re.escape(str(tmp_path / name))}.*{cause}"):
        read_folder(tmp_path)


def test_a_folder_that_is_missing_or_empty_or_repeats_a_name_is_refused(tmp_path):
    with pytest.raises(BadMatrices, match="missing: No such file"):
        read_folder(tmp_path / "missing")
    with pytest.raises(BadMatrices, match=r"has no file that ends with one of \.npz"):
        read_folder(tmp_path)
    save(tmp_path / "text_counts.npz")
    save(tmp_path / "text_tfidf.npz")
    with pytest.raises(BadMatrices, match="a matrix named text_tfidf too"):
        read_folder(tmp_path)


def test_the_default_workloads_are_the_largest_of_each_kind(tmp_path):
    sizes = {"cells_a_counts": 2, "cells_b_counts": 3, "text_counts": 9, "few": 1, "many": 4}
    for name, size in sizes.items():
        save(tmp_path / f"{name}.npz", np.eye(size))
    matrices = read_folder(tmp_path)
    expected = ["cells_b_counts", "cells_b_lognorm", "text_tfidf", "many"]
    assert choose_workloads(matrices, None) == expected
    assert choose_workloads(matrices, ["few"]) == ["few"]
    with pytest.raises(BadMatrices, match=r"no matrix is named images; choose from .*few"):
        choose_workloads(matrices, ["images"])


def run_main(monkeypatch, folder, *options):
    monkeypatch.setattr(workloads, "ENTRIES", 4000)
    arguments = ["--matrices", str(folder), "--data", str(folder / "data"), *options]
    monkeypatch.setattr(sys, "argv", ["main.py", *arguments])
    main.main()


def test_the_cpp_rows_get_the_first_workload_repeated(tmp_path, monkeypatch):
    save(tmp_path / "cells_counts.npz")
    run_main(monkeypatch, tmp_path, "--write-raw")
    raw = workloads.read_matrix(tmp_path / "data", "real-cells")
    assert np.array_equal(raw.toarray(), np.tile(COUNTS, (1000, 1)))


def test_sizes_are_of_the_matrix_itself_and_speeds_of_its_repetitions(tmp_path, monkeypatch):
    matrix = scipy.sparse.csr_array(np.where(COUNTS == 3, np.nan, COUNTS))
    save(tmp_path / "odd.npz", matrix)
    run_main(monkeypatch, tmp_path, "--rows", "U,V,J", "--markdown", str(tmp_path / "table"))
    lines = [line.split(" | ") for line in (tmp_path / "table").read_text().splitlines()[2:]]
    assert [cells[0].removeprefix("| ") for cells in lines] == list("UUUVVVVJ")
    packed = spmap.serialize(matrix, encoding="packed")
    assert lines[0][3] == f"{len(packed) / 4:.2f} B"
    assert lines[0][4] == f"{(tmp_path / 'odd.npz').stat().st_size / 4:.2f} B"


def test_the_rows_of_views_and_mathematics_agree_with_their_baselines(tmp_path, monkeypatch):
    save(tmp_path / "cells_counts.npz", np.random.default_rng(0).poisson(0.2, (60, 30)))
    monkeypatch.setattr(view_rows, "CHOSEN_COLUMNS", 10)
    monkeypatch.setattr(view_rows, "NAMED_COLUMNS", 1000)
    options = ["--rows", ",".join(main.VIEW_ROWS), "--workloads", "cells_counts"]
    run_main(monkeypatch, tmp_path, *options, "--markdown", str(tmp_path / "table"))
    rows = Counter(line.split()[1] for line in (tmp_path / "table").read_text().splitlines()[2:])
    assert rows == {"columns": 12, "samplers": 3, "names": 1, "math": 4, "svds": 2}


def test_the_rows_of_updates_and_exchange_agree_with_their_baselines(tmp_path, monkeypatch):
    save(tmp_path / "cells_counts.npz", np.random.default_rng(0).poisson(0.2, (60, 30)))
    monkeypatch.setattr(store_rows, "run_in_new_process", store_rows.run_task)
    options = ["--rows", ",".join(main.STORE_ROWS), "--workloads", "cells_counts"]
    run_main(monkeypatch, tmp_path, *options, "--markdown", str(tmp_path / "table"))
    rows = Counter(line.split()[1] for line in (tmp_path / "table").read_text().splitlines()[2:])
    assert rows == {"update": 7, "exchange": 8}


@pytest.mark.long
def test_the_row_of_the_device_agrees_with_its_baselines(tmp_path, monkeypatch):
    save(tmp_path / "cells_counts.npz")
    page = tmp_path / "page.md"
    run_main(monkeypatch, tmp_path, "--rows", "device", "--markdown", str(page))
    assert page.read_text().count("| device | Summed, against") >= 4


@pytest.mark.long
def test_the_rows_of_s3_agree_with_their_baselines_and_count_at_the_server(tmp_path, monkeypatch):
    with servers.required_by_test():
        distant_bucket.find_servers()
    save(tmp_path / "cells_counts.npz")
    options = ["--rows", "s3,ranks", "--workloads", "cells_counts", "--markdown", tmp_path / "page"]
    run_main(monkeypatch, tmp_path, *map(str, options), "--layouts", "packed-file,plain-shards")
    lines = (tmp_path / "page").read_text().splitlines()[2:]
    assert Counter(line.split()[1] for line in lines) == {"s3": 5, "ranks": 2}
    assert len([line for line in lines if re.search(r"kB in [1-9]\d* requests", line)]) == 4
