import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import spmap
from spmap import FieldSchema


def write_numbers(path, numbers, **options):
    with spmap.Writer(path, sync=False, **options) as writer:
        for number in numbers:
            writer.append({"x": spmap.sparse(np.full(50, number)), "y": number, "s": str(number)})


def numbers_in(data):
    batch = data[:]
    assert batch["x"].to_dense()[:, 0].tolist() == batch["y"].tolist() == list(map(int, batch["s"]))
    return batch["y"].tolist()


def test_a_schema_casts_reshapes_and_grows(path):
    schema = {
        "words": FieldSchema("sparse", (None,), "float32"),
        "image": FieldSchema("sparse", (2, 2), np.uint8),
        "boxes": FieldSchema("ragged", (None, 2), "int16"),
        "name": FieldSchema("ragged", (None,), "uint8", "utf8"),
    }
    with spmap.Writer(path, schema=schema) as writer:
        writer.append({"words": [0, 2], "image": [1, 0, 0, 4], "boxes": [], "name": "a"})
        words = sp.csr_array([[0, 0, 0, 5]])
        writer.extend({"words": words, "image": [np.eye(2)], "boxes": [[[1, 2]]], "name": ["b"]})
    data = spmap.open(path)
    assert data.schema == {**schema, "words": FieldSchema("sparse", (4,), "float32")}
    assert data["words"].dense().tolist() == [[0, 2, 0, 0], [0, 0, 0, 5]]
    assert data["image"].dense(0).tolist() == [[1, 0], [0, 4]]
    assert [sample.tolist() for sample in data["boxes"]] == [[], [[1, 2]]]


def test_sparse_samples_of_any_rank(path, dense):
    cube = dense[:3].reshape(3, 3, 4)
    with spmap.Writer(path) as writer:
        for sample in cube:
            writer.append({"matrix": sp.csr_array(sample), "flat": sp.coo_array(sample.ravel())})
    assert_array_equal(spmap.load(path, to="dense")["matrix"], cube, strict=True)
    assert_array_equal(spmap.load(path, to="dense")["flat"], dense[:3], strict=True)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"x": np.ones(4), "y": 1}, "'x'.*3"),
        ({"x": np.ones((3, 1)), "y": 1}, "'x'.*3"),
        ({"x": np.ones(3), "y": 0.5}, "'y'.*int64"),
        ({"x": np.ones(3), "y": "one"}, "'y'.*numbers"),
        ({"x": np.ones(3)}, "'y'"),
        ({"x": np.ones(3), "y": 1, "z": 1}, "'z'"),
    ],
)
def test_a_refused_sample_leaves_the_writer_as_it_was(path, sample, message):
    with spmap.Writer(path, sync=False) as writer:
        writer.append({"x": spmap.sparse(np.ones(3)), "y": 0})
        with pytest.raises((ValueError, TypeError, KeyError), match=message):
            writer.append(sample)
        writer.append({"y": 1, "x": np.zeros(3)})
    assert spmap.load(path)["y"].tolist() == [0, 1]
    assert spmap.load(path)["x"].nnz == 3


def test_only_closing_publishes(path):
    with pytest.raises(KeyboardInterrupt), spmap.Writer(path) as writer:
        writer.append(1)
        raise KeyboardInterrupt
    spmap.Writer(path).append(1)
    assert not list(path.parent.iterdir())
    with spmap.Writer(path) as writer:
        writer.append(2)
        writer.set_attrs({"late": True})
        writer.close()
    assert (spmap.load(path).tolist(), spmap.open(path).attrs) == ([2], {"late": True})
    with pytest.raises(ValueError, match="closed"):
        writer.append(3)


def test_threads_may_share_a_writer(path):
    with spmap.Writer(path) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.append, ({"n": n, "s": str(n)} for n in range(500))))
    loaded = spmap.load(path)
    assert loaded["n"].tolist() == list(map(int, loaded["s"]))
    assert sorted(loaded["n"]) == list(range(500))


@pytest.mark.parametrize("io", ["mmap", "pread", "direct"])
def test_shards_open_as_a_directory_a_list_or_a_glob(tmp_path, io, monkeypatch):
    write_numbers(tmp_path / "set", range(40), shard_size="4KiB", encoding="packed")
    write_numbers(tmp_path / "set", range(40, 80), shard_size=4096, append=True)
    assert len(list((tmp_path / "set").glob("*.spmap"))) > 4
    for number in (2, 10):
        write_numbers(tmp_path / f"part-{number}", [number])
    monkeypatch.chdir(tmp_path)
    whole, listed, matched = (spmap.open(p, io=io) for p in ("set", ["part-10", "set"], "part-*"))
    monkeypatch.chdir("/")
    assert numbers_in(whole) == list(range(80))
    assert numbers_in(pickle.loads(pickle.dumps(listed))) == [10, *range(80)]
    assert numbers_in(pickle.loads(pickle.dumps(matched))) == [2, 10]
    assert spmap.load(tmp_path / "set")["x"].sum() == 50 * sum(range(80))


def test_readers_and_pickles_keep_their_view_across_an_append(path):
    write_numbers(path, [1, 2], append=True)
    before = spmap.open(path)
    write_numbers(path, [3], append=True)
    assert numbers_in(before) == numbers_in(pickle.loads(pickle.dumps(before))) == [1, 2]
    assert numbers_in(spmap.open(path)) == [1, 2, 3]


def test_clean_removes_replaced_shards_but_waits_for_writers(path):
    write_numbers(path, [1], append=True)
    old = {file.name for file in path.glob("*.spmap")}
    write_numbers(path, [2], shard_size="1MB")
    writer = spmap.Writer(path, append=True)
    with pytest.raises(OSError, match=path.name):
        spmap.clean(path)
    writer.abort()
    removed = spmap.clean(path)
    assert removed
    assert set(removed) <= old
    assert numbers_in(spmap.open(path)) == [2]


@pytest.mark.parametrize("io", ["pread", "direct"])
def test_reading_without_a_mapping_reports_a_file_that_was_cut_short(data, path, io):
    field = spmap.open(path, io=io)["x"]
    os.truncate(path, 100)
    with pytest.raises((spmap.CorruptError, OSError), match=path.name):
        field[:]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shard_size": "big"}, ValueError, "200MB"),
        ({"shard_size": 0}, ValueError, "shard_size"),
        ({"schema": {"x": "float32"}}, TypeError, "FieldSchema"),
        ({"schema": {"x": FieldSchema("csr", (2,), "f4")}}, ValueError, "'sparse'"),
        ({"schema": {"x": FieldSchema("dense", (None,), "f4")}}, ValueError, "'x'"),
    ],
)
def test_bad_options_are_named(path, options, error, message):
    with pytest.raises(error, match=message):
        spmap.Writer(path, **options)


@pytest.mark.parametrize("io", ["mmap", "pread", "direct"])
def test_a_pickle_of_a_glob_or_a_list_outlives_additions(tmp_path, io):
    first, second, file = (tmp_path / f"p-{number}" for number in (1, 2, 10))
    write_numbers(first, [1], append=True)
    write_numbers(second, [2], append=True)
    write_numbers(file, [3])
    sources = (tmp_path / "p-*", [first, second, file], [tmp_path / "p-?", file])
    opened = [spmap.open(source, io=io) for source in sources]
    pickled = pickle.dumps(opened)
    for added in (tmp_path / "p-3", first, second):
        write_numbers(added, [9], append=True)
        for again in pickle.loads(pickled):
            assert (numbers_in(again), again.digest) == ([1, 2, 3], opened[0].digest)
    write_numbers(file, [4])
    with pytest.raises(spmap.CorruptError, match="p-10: its content has changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize("options", [{}, {"append": True}])
@pytest.mark.parametrize("more", [{}, {"s": "text"}])
def test_a_refused_setting_takes_back_the_first_sample(path, options, more):
    with spmap.Writer(path, sync=False, **options) as writer:
        writer.set_attrs({"kept": True})
        writer.set_column_names("nope", ["a"])
        writer.set_category_names("y", ["even", "odd"])
        with pytest.raises(KeyError, match="nope"):
            writer.append({"y": 0, **more})
        assert "0 samples" in repr(writer)
        writer.append({"y": 1, **more})
    data = spmap.open(path)
    assert data["y"][:].tolist() == [1]
    assert (data.attrs, data["y"].category_names) == ({"kept": True}, ["even", "odd"])


@pytest.mark.parametrize("options", [{"append": True}, {"shard_size": "1MB", "sync": False}])
def test_a_directory_is_made_with_its_parents(tmp_path, options):
    with spmap.Writer(f"{tmp_path}/a/b/c/", **options) as writer:
        writer.append(5)
    assert spmap.load(tmp_path / "a/b/c").tolist() == [5]
