"""Dask's workers upload the shards, and the client commits them."""

import dask.array
import dask.bag
import pytest

import spmap
import spmap.dask
from remote.writers import (
    append,
    is_commit,
    numbers,
    shared_client,  # noqa: F401
    stored,
    unlisted,
)


def counting(first, end, chunk):
    return dask.array.arange(first, end, chunks=chunk)


def test_a_job_replaces_and_appends_and_opens_its_shards_at_once(bucket):
    url = bucket.url("data")
    bucket.proxy.delay_s = 0.02
    spmap.dask.save(url, counting(0, 120, 10), scheduler="sync", attrs={"a": 1})
    assert bucket.proxy.most_under_way > 2
    bucket.proxy.delay_s = 0
    bucket.proxy.inject(lambda _: append(url, 120, 125), times=1, when=is_commit)
    spmap.dask.save(url, counting(125, 145, 5), append=True)
    assert (stored(url), spmap.open(url).attrs) == (numbers((145,)), {"a": 1})
    assert unlisted(bucket, "data") == []


def test_an_append_may_come_before_a_jobs_first_commit(bucket):
    url = bucket.url("data")
    bucket.proxy.inject(lambda _: append(url, 0, 5), times=1, when=is_commit)
    spmap.dask.save(url, counting(5, 15, 5), append=True)
    assert stored(url) == numbers((15,))
    assert unlisted(bucket, "data") == []


def test_a_job_that_fails_removes_its_shards(bucket):
    url = bucket.url("data")
    append(url, 0, 5)
    before = bucket.keys()
    failing = dask.bag.from_sequence([1, 1, 0, 1, 1], npartitions=5).map(lambda each: 1 // each)
    with pytest.raises(ZeroDivisionError):
        spmap.dask.save(url, failing, scheduler="sync")
    uneven = dask.bag.from_sequence([{"x": 1}, {"y": 1}], npartitions=2)
    with pytest.raises(ValueError, match="schema differs"):
        spmap.dask.save(url, uneven, scheduler="sync")
    assert bucket.keys() == before


@pytest.mark.long
def test_workers_in_other_processes_get_the_storage_options(bucket, monkeypatch):
    from dask.distributed import Client, LocalCluster

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the key")
    given = {"storage_options": bucket.storage_options}
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):
        for first in (0, 50):
            spmap.dask.save(
                bucket.url("data"), counting(first, first + 50, 5), append=True, **given
            )
    assert spmap.open(bucket.url("data"), **given)["x"][:].tolist() == numbers((100,))
