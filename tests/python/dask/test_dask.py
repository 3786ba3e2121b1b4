"""Runs on a real cluster of worker processes."""

import errno
import os
import signal
import threading
import time

import dask.array as da
import dask.bag as db
import numpy as np
import pytest
import scipy.sparse as sp
import sparse
from distributed import Client, Event, LocalCluster
from numpy.testing import assert_array_equal

import spmap

RANDOM = np.random.default_rng(0)
DENSE = (RANDOM.random((50, 12)) * (RANDOM.random((50, 12)) < 0.2)).astype(np.float32)


@pytest.fixture(scope="module", autouse=True)
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard the scheduler still serves HTTP; any free port will do.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            local_directory=str(tmp_path_factory.mktemp("workers")),
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set"


def samples(prepare=int):
    """The rows of DENSE as a bag of five partitions; `prepare` runs on each row's number."""
    return (
        db.range(50, npartitions=5)
        .map(prepare)
        .map(lambda row: {"x": spmap.sparse(DENSE[row]), "y": row, "name": str(row)})
    )


def assert_holds(path, rows):
    data = spmap.open(path)
    data.verify()
    assert data["y"][:].tolist() == list(rows)
    assert_array_equal(data["x"].dense(), DENSE[list(rows)], strict=True)


def shards_in(path):
    return len(list(path.glob("*-*.spmap")))


def first_time(marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


@pytest.mark.parametrize("chunk_type", [sp.csr_array, sp.csc_matrix])
def test_arrays_that_are_chunked_differently(path, chunk_type):
    x = da.from_array(DENSE, chunks=(20, 5)).map_blocks(chunk_type)
    spmap.dask.save(path, {"x": x, "y": da.arange(50, chunks=7)}, encoding="packed", attrs={"a": 1})
    assert_holds(path, range(50))
    data = spmap.open(path)
    assert (data["x"].kind, data["x"].encoding, data.attrs) == ("sparse", "packed", {"a": 1})
    assert shards_in(path) == 3


def test_load_is_lazy_and_keeps_its_view(path, tmp_path):
    cube = DENSE.reshape(50, 3, 4)
    with spmap.Writer(path, append=True) as writer:
        writer.extend({"x": spmap.sparse(cube), "y": np.arange(50)})
    x, y = spmap.dask.load(path, chunks=20), spmap.dask.load(path, "y")
    spmap.dask.save(path, {"x": x, "y": y}, append=True)
    assert (x.chunks, x.dtype, y.chunks) == (((20, 20, 10), (3,), (4,)), np.float32, ((50,),))
    assert_array_equal(y.compute(), np.arange(50))
    chunk = x.blocks[1].compute()
    assert type(chunk) is sparse.COO
    assert_array_equal(chunk.todense(), cube[20:40], strict=True)
    assert_array_equal(spmap.open(path)["x"].dense(), np.concatenate([cube, cube]))


@pytest.mark.parametrize("scheduler", [None, "threads"], ids=["cluster", "threads"])
def test_csr_chunks_may_be_changed_in_place(path, scheduler):
    def doubled(chunk):
        assert type(chunk) is sp.csr_matrix
        assert chunk.indices.flags.writeable and chunk.indptr.flags.writeable
        chunk.data *= 2
        return chunk

    spmap.save(path, sp.csr_array(DENSE))
    data = spmap.open(path)
    rows, columns = [40, 3, 3, 17], [5, 0]
    view = spmap.concatenate([data, data.subset(rows)])
    view = view.assign(x=view["x"].select_columns(columns).scale(3))
    for source, expected in ((path, DENSE), (view, DENSE[[*range(50), *rows]][:, columns] * 3)):
        x = spmap.dask.load(source, chunks=20, chunk_type="csr")
        assert x.name != spmap.dask.load(source, chunks=20).name
        for _ in range(2):
            result = x.map_blocks(doubled, meta=x._meta).compute(scheduler=scheduler)
            assert_array_equal(result.toarray(), expected * 2, strict=True)


def test_csr_chunks_are_for_sparse_matrices(path):
    spmap.save(path, {"x": spmap.sparse(DENSE.reshape(50, 3, 4)), "dense": DENSE})
    assert_array_equal(spmap.dask.load(path, "dense", chunk_type="csr").compute(), DENSE)
    with pytest.raises(ValueError, match=r"'x'.*two axes"):
        spmap.dask.load(path, chunk_type="csr")
    with pytest.raises(ValueError, match="'coo' or 'csr', not 'csc'"):
        spmap.dask.load(path, chunk_type="csc")


def test_a_bag_with_empty_partitions_appended_twice(path):
    bag = samples().filter(lambda sample: sample["y"] >= 25)
    spmap.dask.save(path, bag, append=True)
    spmap.dask.save(path, bag, append=True)
    assert_holds(path, [*range(25, 50)] * 2)
    assert spmap.open(path)["name"][0] == "25"


def test_a_retried_task_leaves_no_duplicate_and_no_gap(path, tmp_path):
    def fail_once(row):
        if row == 25 and first_time(tmp_path / "failed"):
            raise OSError("a passing fault")
        return row

    spmap.dask.save(path, samples(fail_once), retries=1)
    assert (tmp_path / "failed").exists()
    assert_holds(path, range(50))


def test_a_failed_job_leaves_the_dataset_as_it_was(path):
    spmap.dask.save(path, samples())
    with pytest.raises(ZeroDivisionError):
        spmap.dask.save(path, samples(lambda row: row + 0 // (row - 49)), append=True)
    assert_holds(path, range(50))


def test_clean_refuses_during_a_job(path):
    def wait_for_clean(row):
        if row == 49:
            assert Event("cleaned").wait(timeout=100)
        return row

    spmap.dask.save(path, samples().filter(lambda sample: sample["y"] == 0))
    bag = samples(wait_for_clean)
    job = threading.Thread(target=lambda: spmap.dask.save(path, bag, append=True))
    job.start()
    try:
        while job.is_alive() and shards_in(path) == 1:
            time.sleep(0.05)
        with pytest.raises(OSError, match="set") as refusal:
            spmap.clean(path)
    finally:
        Event("cleaned").set()
        job.join()
    assert refusal.value.errno == errno.EBUSY
    assert_holds(path, [0, *range(50)])
    assert spmap.clean(path) == []


def test_a_killed_worker_leaves_no_duplicate_and_no_gap(path, tmp_path):
    def die_once(row):
        # Halfway through this worker's second shard, so that a finished result is lost as well.
        is_second = row % 10 == 5 and not first_time(tmp_path / f"worker-{os.getpid()}")
        if is_second and first_time(tmp_path / "killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        return row

    spmap.dask.save(path, samples(die_once))
    assert (tmp_path / "killed").exists()
    assert shards_in(path) > 5
    assert_holds(path, range(50))
    assert spmap.clean(path)
    assert shards_in(path) == 5
    assert_holds(path, range(50))


def test_bad_arguments_are_refused_before_any_work(path):
    with pytest.raises(TypeError, match="Dask array"):
        spmap.dask.save(path, DENSE)
    with pytest.raises(ValueError, match="equally many"):
        spmap.dask.save(path, {"x": da.zeros(3), "y": da.zeros(4)})
    with pytest.raises(ValueError, match="'packed'"):
        spmap.dask.save(path, da.zeros(3), encoding="zip")
    assert not path.exists()
    spmap.save(path, {"name": ["a"]})
    with pytest.raises(TypeError, match="ragged"):
        spmap.dask.load(path)


def test_the_directory_is_made_with_its_parents(tmp_path):
    spmap.dask.save(tmp_path / "a/b/c", db.range(3, npartitions=1), scheduler="sync")
    assert spmap.load(tmp_path / "a/b/c").tolist() == [0, 1, 2]
