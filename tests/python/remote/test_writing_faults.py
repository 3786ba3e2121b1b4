"""A write to a bucket outlasts a passing fault. After a lasting one, the old data is whole."""

import gc
import itertools
import signal
import subprocess
import sys
import threading

import fsspec
import numpy as np
import pytest

import spmap
from remote.writers import (
    append,
    is_commit,
    is_shard_upload,
    numbers,
    rows,
    shared_client,  # noqa: F401
    stored,
    unfinished_uploads,
    unlisted,
    write,
)

LARGE = 1_200_000  # Two parts.


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "1")


def is_part(request):
    return "partNumber=2" in request.query


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


@pytest.mark.parametrize("fault", ["cut", "lose_answer", 503])
def test_every_request_may_fail_once(bucket, fault):
    turns = itertools.count()
    bucket.proxy.inject(fault, when=lambda request: next(turns) % 2 == 0 and not is_part(request))
    append(bucket.url("data"), 0, 5)
    bucket.proxy.heal()
    for when in (is_part, is_completion):
        bucket.proxy.inject(fault, times=1, when=when)
    spmap.save(bucket.url("big.spmap"), rows(0, LARGE))
    assert bucket.read("big.spmap") == spmap.serialize(rows(0, LARGE))
    assert stored(bucket.url("data")) == numbers((5,))
    assert unlisted(bucket, "data") == ["big.spmap"]


@pytest.mark.usefixtures("impatient")
def test_a_stalled_upload_is_sent_again(bucket):
    bucket.proxy.inject("stall", times=1, when=is_shard_upload)
    write(bucket.url("data"), 0, 5)
    assert stored(bucket.url("data")) == numbers((5,))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    "fault", [503, 403, *(pytest.param(each, marks=pytest.mark.long) for each in ("cut", "stall"))]
)
def test_a_lasting_fault_leaves_only_the_old_data(bucket, fault):
    write(bucket.url("data"), 0, 5)
    spmap.save(bucket.url("a.spmap"), rows(0, 5))
    before = bucket.keys()
    bucket.proxy.inject(fault, when=lambda each: is_part(each) or "/000003-" in each.path)
    expected = PermissionError if fault == 403 else OSError
    with pytest.raises(expected, match="data/000003-"):
        append(bucket.url("data"), 5, 400)
    with pytest.raises(expected, match=r"a\.spmap"):
        spmap.save(bucket.url("a.spmap"), rows(0, LARGE))
    assert stored(bucket.url("data")) == stored(bucket.url("a.spmap")) == numbers((5,))
    assert (bucket.keys(), unfinished_uploads(bucket)) == (before, [])


def test_a_writer_that_fails_or_is_dropped_leaves_nothing(bucket):
    with pytest.raises(ZeroDivisionError), spmap.Writer(bucket.url("a"), shard_size=800) as writer:
        writer.extend(rows(0, 250))
        raise ZeroDivisionError
    writer = spmap.Writer(bucket.url("a"), append=True, shard_size=800)
    writer.extend(rows(0, 250))
    del writer
    gc.collect()
    bucket.proxy.inject(403, when=is_commit)
    with pytest.raises(PermissionError):
        append(bucket.url("a"), 0, 250)
    assert bucket.keys() == []


@pytest.mark.usefixtures("impatient")
def test_a_commit_without_any_answer_is_looked_up_and_keeps_its_shards(bucket):
    url = bucket.url("data")
    bucket.proxy.inject("lose_answer", when=is_commit)
    append(url, 0, 5)
    bucket.proxy.heal()

    # This one takes effect only after the writer has given up.
    given_up, passed_on = threading.Event(), threading.Event()
    bucket.proxy.inject(lambda _: given_up.wait(60), times=1, when=is_commit)
    bucket.proxy.inject("cut", when=is_commit)
    with pytest.raises(OSError, match="not known whether the change is committed"):
        append(url, 5, 150)
    assert stored(url) == numbers((5,))
    given_up.set()
    while bucket.proxy.under_way:
        passed_on.wait(0.01)
    assert stored(url) == numbers((150,))


@pytest.mark.parametrize(
    ("fault", "reason"), [("strip_conditions", "ignores If-Match"), (501, "not implement If-Match")]
)
def test_a_store_without_conditions_is_found_out_before_any_work(bucket, fault, reason):
    bucket.proxy.inject(fault, when=lambda each: {"if-match", "if-none-match"} & set(each.headers))
    for end in (3, 5):
        write(bucket.url("data"), 0, end)
    spmap.save(bucket.url("a.spmap"), rows(0, 5))
    before = {key: bucket.read(key) for key in sorted(bucket.keys())}
    with pytest.raises(ValueError, match=f"cannot append .*{reason}"):
        spmap.Writer(bucket.url("data"), append=True)
    for key in ("data", "a.spmap"):
        with pytest.raises(ValueError, match=f"cannot update .*{reason}"):
            spmap.update(bucket.url(key), {"y": np.zeros(5)})
    assert {key: bucket.read(key) for key in sorted(bucket.keys())} == before
    assert stored(bucket.url("data")) == numbers((5,))


def test_each_kind_of_condition_is_probed(bucket):
    spmap.save(bucket.url("a.spmap"), rows(0, 5))
    bucket.proxy.inject("strip_conditions", when=is_completion)
    with pytest.raises(ValueError, match="ignores If-Match for an upload in parts"):
        spmap.update(bucket.url("a.spmap"), attrs={"a": 1})
    bucket.proxy.inject("strip_conditions", when=lambda each: "if-none-match" in each.headers)
    with pytest.raises(ValueError, match="ignores If-None-Match"):
        append(bucket.url("data"), 0, 5)


@pytest.mark.long
def test_a_store_that_refuses_every_condition_does_not_hang_the_writer(bucket):
    bucket.proxy.inject(412, when=is_commit)
    with pytest.raises(OSError, match="contradict"):
        append(bucket.url("data"), 0, 5)


def test_credentials_that_may_only_write_can_replace(bucket):
    bucket.proxy.inject(403, when=lambda each: each.method == "GET")
    for end in (3, 150):
        write(bucket.url("data"), 0, end)
        spmap.save(bucket.url("a.spmap"), rows(0, end))
    with pytest.raises(PermissionError):
        append(bucket.url("data"), 0, 5)
    bucket.proxy.heal()
    assert stored(bucket.url("data")) == stored(bucket.url("a.spmap")) == numbers((150,))


WRITER = f"""
import sys, numpy, spmap
with spmap.Writer(sys.argv[1], append=True, shard_size="9MB") as writer:
    writer.extend(numpy.arange({2 * LARGE}))
"""


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_an_upload_does_not_stand_in_the_way_of_the_next_append(bucket, sent):
    url, is_stalled = bucket.url("data"), threading.Event()

    def is_in_second_shard(request):
        return is_part(request) and "/000001-" in request.path and not is_stalled.set()

    bucket.proxy.inject("stall", when=is_in_second_shard)
    with subprocess.Popen([sys.executable, "-c", WRITER, url], stderr=subprocess.PIPE) as writer:
        try:
            assert is_stalled.wait(40)
            writer.send_signal(sent)
            assert writer.wait(60) == -sent
        finally:
            writer.kill()
    if sent == signal.SIGINT:
        assert (bucket.keys(), unfinished_uploads(bucket)) == ([], [])
    else:
        assert len(bucket.keys()) == 2  # A shard, and the mark that it has lost no manifest.
    append(url, 0, 5)
    assert stored(url) == numbers((5,))


@pytest.mark.parametrize("has_conditions", [True, False])
def test_a_commit_that_is_denied_when_sent_again_keeps_its_shards(bucket, has_conditions):
    url = bucket.url("data")
    write(url, 0, 5)
    bucket.proxy.inject(501, when=lambda each: "if-match" in each.headers and not has_conditions)
    bucket.proxy.inject("lose_answer", times=1, when=is_commit)
    bucket.proxy.inject(403, when=is_commit)
    write(url, 0, 150)
    assert stored(url) == numbers((150,))


def test_so_does_one_that_fails_after_it_has_taken_effect(tmp_path, monkeypatch):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"

    def copy_only(self, source, target):
        self.copy(source, target)
        if target.endswith("MANIFEST"):
            raise PermissionError("the original cannot be removed")
        self.rm(source)

    monkeypatch.setattr(type(memory), "mv", copy_only)
    write(url, 0, 150)
    assert stored(url) == numbers((150,))
    memory.rm(url, recursive=True)


def test_a_store_that_refuses_the_right_etag_is_found_out(bucket):
    url = bucket.url("cache.spmap")
    spmap.cached(url, lambda: rows(0, 3), key=1)
    bucket.proxy.inject(412, when=lambda each: "if-match" in each.headers)
    with pytest.raises(ValueError, match="refuses If-Match even with the right ETag"):
        append(bucket.url("data"), 0, 5)
    assert len(spmap.cached(url, lambda: rows(0, 5), key=2)) == 5
    for count in 3, 5:  # The second replaces the first.
        write(bucket.url("data"), 0, count)
    assert stored(bucket.url("data")) == numbers((5,))
