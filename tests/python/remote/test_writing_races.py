"""Writers that overlap in a bucket neither lose nor double each other's samples."""

import subprocess
import sys
from pathlib import Path

import pytest

import spmap
from remote.writers import (
    append,
    is_commit,
    numbers,
    rows,
    shared_client,  # noqa: F401
    stored,
    unlisted,
    write,
)


def before_commit(bucket, action):
    """Runs it while the next commit is on its way to the server."""
    bucket.proxy.inject(lambda _: action(), times=1, when=is_commit)


def after_commit_without_answer(bucket, action):
    """The next commit succeeds unheard, and `action` runs before the request is sent again."""
    bucket.proxy.inject("lose_answer", times=1, when=is_commit)
    before_commit(bucket, action)


@pytest.mark.parametrize("old", [0, 20])
def test_an_append_that_comes_second_tries_again(bucket, old):
    url = bucket.url("data")
    if old:
        write(url, 0, old)
    before_commit(bucket, lambda: append(url, 100, 250))
    append(url, 300, 450)
    assert 412 in [each.status for each in bucket.proxy.requests if is_commit(each)]
    assert stored(url) == numbers((old,), (100, 250), (300, 450))
    assert unlisted(bucket, "data") == []


def test_writers_of_the_same_samples_do_not_share_shards(bucket):
    url = bucket.url("data")
    with spmap.Writer(url, append=True, shard_size=800) as kept:
        kept.extend(rows(0, 250))
        dropped = spmap.Writer(url, append=True, shard_size=800)
        dropped.extend(rows(0, 250))
        append(url, 0, 250)
        dropped.abort()
    assert stored(url) == numbers((250,), (250,))
    assert unlisted(bucket, "data") == []


def test_new_categories_are_renumbered(bucket):
    url = bucket.url("data")

    def add(*kinds):
        with spmap.Writer(url, append=True) as writer:
            writer.extend({"x": spmap.categorical(kinds)})

    add("a")
    before_commit(bucket, lambda: add("b", "a"))
    add("c", "a", "b")
    names = spmap.open(url)["x"].category_names
    assert [names[code] for code in stored(url)] == list("abacab")
    assert unlisted(bucket, "data") == []


def test_an_append_and_a_replacement_act_in_the_order_of_their_commits(bucket):
    url = bucket.url("data")
    write(url, 0, 5)
    before_commit(bucket, lambda: write(url, 10, 15))
    append(url, 20, 25)
    assert stored(url) == numbers((10, 15), (20, 25))
    before_commit(bucket, lambda: append(url, 30, 35))
    write(url, 40, 45)
    assert stored(url) == numbers((40, 45))

    def replace_with_other_fields():
        with spmap.Writer(url, shard_size=800) as writer:
            writer.extend({"y": [1]})

    before = set(bucket.keys())
    before_commit(bucket, replace_with_other_fields)
    with pytest.raises(ValueError, match="schema differs"):
        append(url, 50, 300)
    assert len(set(bucket.keys()) - before) == 1


@pytest.mark.parametrize("first", [append, write])
def test_a_commit_whose_answer_is_lost_counts_once_under_a_later_append(bucket, first):
    url = bucket.url("data")
    after_commit_without_answer(bucket, lambda: append(url, 200, 210))
    first(url, 0, 150)
    assert bucket.proxy.faults == 2
    assert stored(url) == numbers((150,), (200, 210))
    assert unlisted(bucket, "data") == []


def test_so_does_an_update_that_adds_no_file(bucket):
    url = bucket.url("data")
    write(url, 0, 5)
    spmap.update(url, {"y": range(5)})
    after_commit_without_answer(bucket, lambda: append(url, 5, 9))
    spmap.update(url, drop="y")
    assert (list(spmap.open(url).fields), stored(url)) == (["x"], numbers((9,)))


def test_an_append_is_not_repeated_on_a_copy_that_may_hold_it(bucket):
    url = bucket.url("data")
    write(url, 0, 5)
    after_commit_without_answer(bucket, lambda: spmap.convert(url, url, shard_size=800, force=True))
    with pytest.raises(ConnectionError, match=r"not known whether .* was replaced meanwhile"):
        append(url, 5, 9)
    assert stored(url) == numbers((9,))


@pytest.mark.parametrize("key", ["data/MANIFEST", "data.spmap"])
def test_overlapping_updates_all_count_unless_the_samples_change(bucket, key):
    url = bucket.url(key.removesuffix("/MANIFEST"))

    def replace(first):
        write(url, first, first + 3, shard_size=None if key.endswith(".spmap") else 800)

    def is_own_commit(request):
        return request.method == "PUT" and request.path.endswith(key)

    replace(0)
    bucket.proxy.inject(lambda _: spmap.update(url, {"y": [4, 5, 6]}), times=1, when=is_own_commit)
    spmap.update(url, {"z": [7, 8, 9]})
    bucket.proxy.inject("lose_answer", times=1, when=is_own_commit)
    spmap.update(url, drop="x")
    assert (stored(url, "y"), stored(url, "z")) == ([4, 5, 6], [7, 8, 9])
    bucket.proxy.inject(lambda _: replace(10), times=1, when=is_own_commit)
    with pytest.raises(ValueError, match="another writer changed the samples"):
        spmap.update(url, {"w": [1, 2, 3]})
    assert (list(spmap.open(url).fields), stored(url)) == (["x"], [10, 11, 12])


def test_shards_that_were_removed_meanwhile_are_not_committed(bucket):
    url = bucket.url("data")
    write(url, 0, 5)
    with pytest.raises(FileNotFoundError), spmap.Writer(url, append=True, shard_size=800) as writer:
        writer.extend(rows(5, 250))
        bucket.remove(unlisted(bucket, "data")[0])
    assert stored(url) == numbers((5,))
    assert unlisted(bucket, "data") == []


APPENDER = """
import sys, spmap
url, number, appends = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
print(flush=True), input()
for i in range(appends):
    with spmap.Writer(url, append=True) as writer:
        own = 100 * number + i
        writer.extend({"x": [own, own], "kind": spmap.categorical([f"k{own}", "all"])})
"""


@pytest.mark.parametrize(("count", "appends"), [(3, 2), pytest.param(8, 5, marks=pytest.mark.long)])
def test_processes_append_at_once_while_answers_are_lost(bucket, count, appends):
    url = bucket.url("data")
    commits = iter(range(10**6))
    bucket.proxy.inject("lose_answer", when=lambda each: is_commit(each) and next(commits) % 3 == 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parent}
    command = [sys.executable, "-c", APPENDER, url]
    writers = [subprocess.Popen([*command, str(i), str(appends)], **pipes) for i in range(count)]
    try:
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.write(b"\n")
            writer.stdin.flush()
        for writer in writers:
            writer.communicate(timeout=170)
            assert writer.returncode == 0
    finally:
        for writer in writers:
            writer.kill()
    names = spmap.open(url)["kind"].category_names
    found = sorted(zip(stored(url), (names[code] for code in stored(url, "kind")), strict=True))
    own = [100 * number + i for number in range(count) for i in range(appends)]
    assert found == [(each, name) for each in own for name in ("all", f"k{each}")]
    assert unlisted(bucket, "data") == []
