"""Each way of writing reaches a bucket, and leaves what it would leave on a disk."""

import errno
import stat

import fsspec
import numpy as np
import pytest
import scipy.sparse

import spmap
from remote.descriptors import open_files
from remote.servers import SECRETS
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

MATRIX = scipy.sparse.random_array((300, 50), density=0.1, format="csr", rng=0)


def test_a_file_has_the_bytes_of_a_local_one(bucket):
    sources = [MATRIX, spmap.restore(spmap.serialize(MATRIX)), [{"x": 1.5}, {"x": 2.5}]]
    for data in sources:
        spmap.save(bucket.url("a/b.spmap"), data, encoding="packed")
        assert bucket.read("a/b.spmap") == spmap.serialize(data, encoding="packed")
    assert bucket.keys() == ["a/b.spmap"]
    assert unfinished_uploads(bucket) == []


def test_a_large_file_goes_up_in_parts(bucket, tmp_path):
    values = np.arange(2_300_000)
    spmap.save(bucket.url("big.spmap"), values)
    assert sum("partNumber" in each.query for each in bucket.proxy.requests) == 3
    assert bucket.read("big.spmap") == spmap.serialize(values)
    spmap.save(tmp_path / "big.spmap", values)
    for path in (bucket.url("big.spmap"), tmp_path / "big.spmap"):
        spmap.update(path, attrs={"a": 1})
    assert bucket.read("big.spmap") == (tmp_path / "big.spmap").read_bytes()
    assert (bucket.keys(), unfinished_uploads(bucket)) == (["big.spmap"], [])


def test_shards_go_up_when_full_and_the_manifest_last(bucket, tmp_path, monkeypatch):
    url = bucket.url("data")
    write(url, 0, 10)
    bucket.proxy.forget()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with spmap.Writer(url, shard_size=800) as writer:
        writer.extend(rows(100, 550))
        assert sum(map(is_shard_upload, bucket.proxy.requests)) == 4
        assert stored(url) == numbers((10,))
        assert [stat.S_IMODE(each.st_mode) for each in open_files(str(tmp_path))] == [0o600]
    assert is_commit([each for each in bucket.proxy.requests if each.method == "PUT"][-1])
    assert stored(url) == numbers((100, 550))
    write(tmp_path / "local", 100, 550)
    assert spmap.open(url).digest == spmap.open(tmp_path / "local").digest


def test_appends_and_updates_give_what_they_give_on_a_disk(bucket, tmp_path):
    names = [f"gene {i:0400}" for i in range(50)]  # Enough for a side file.
    for path in (bucket.url("data"), tmp_path / "data"):
        for kinds in ("ab", "cb"):
            with spmap.Writer(path, append=True, column_names={"x": names}) as writer:
                writer.set_column_data("x", {"kind": np.full(50, ord(kinds[0]))})
                writer.extend({"x": MATRIX, "kind": spmap.categorical(list(kinds) * 150)})
        spmap.update(path, {"y": np.arange(600)}, attrs={"step": 1})
        with spmap.Writer(path, append=True) as writer:
            writer.extend({"x": MATRIX[:2], "kind": spmap.categorical(["d", "a"]), "y": [7, 8]})
    data = spmap.open(bucket.url("data"))
    assert data.digest == spmap.open(tmp_path / "data").digest
    assert data["kind"].category_names == list("abcd")
    assert data["x"].column_names == names
    assert unlisted(bucket, "data") == []
    copy = bucket.download("data", tmp_path / "copy")
    append_locally = {"x": MATRIX[:1], "kind": [0], "y": [9]}
    with spmap.Writer(copy, append=True) as writer:
        writer.extend(append_locally)
    assert stored(copy, "y")[-4:] == [599, 7, 8, 9]


def test_a_copied_dataset_grows_and_a_bucket_may_be_the_dataset(bucket, tmp_path):
    write(tmp_path / "data", 0, 150)
    url = bucket.upload(tmp_path / "data")
    append(url + "/", 150, 160)
    assert stored(url) == numbers((160,))
    append(bucket.url("")[:-1], 0, 5)
    assert stored(bucket.url("")) == numbers((5,))


def test_storage_options_alone_are_enough_and_are_never_stored(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the key")
    given = {"storage_options": bucket.storage_options}
    with pytest.raises(PermissionError) as caught:
        spmap.Writer(bucket.url("data"), shard_size=800)
    assert not any(secret in str(caught.value) for secret in (*SECRETS, "not the key"))
    spmap.save(bucket.url("a.spmap"), iter([1.0, 2.0]), **given)
    spmap.update(bucket.url("a.spmap"), {"y": [3, 4]}, **given)
    for kind in "ab":
        with spmap.Writer(bucket.url("data"), append=True, **given) as writer:
            writer.extend({"x": spmap.categorical([kind])})
    assert len(spmap.cached(bucket.url("c.spmap"), lambda: rows(0, 3), **given)) == 3
    assert spmap.open(bucket.url("data"), **given)["x"].category_names == ["a", "b"]
    assert spmap.open(bucket.url("a.spmap"), **given)["y"][:].tolist() == [3, 4]
    for key in sorted(bucket.keys()):
        assert not any(secret.encode() in key.encode() + bucket.read(key) for secret in SECRETS)


def test_a_file_and_a_dataset_never_share_a_url(bucket):
    spmap.save(bucket.url("file"), rows(0, 3))
    write(bucket.url("data"), 0, 3)
    before = bucket.keys()
    for options in ({}, {"append": True}):
        with pytest.raises(NotADirectoryError, match="a file cannot grow"):
            write(bucket.url("file"), 0, 3, **options)
    for key in ("data", "new/", ""):
        with pytest.raises(IsADirectoryError):
            spmap.save(bucket.url(key), rows(0, 3))
    assert bucket.keys() == before


def test_nor_do_they_when_their_writers_overlap(bucket):
    with pytest.raises(NotADirectoryError), spmap.Writer(bucket.url("a"), shard_size=800) as writer:
        writer.extend(rows(0, 3))
        spmap.save(bucket.url("a"), rows(5, 8))
    assert bucket.keys() == ["a"]

    def is_file(request):
        return request.method == "PUT" and request.path.endswith("/b")

    bucket.proxy.inject(lambda _: write(bucket.url("b"), 0, 3), times=1, when=is_file)
    with pytest.raises(IsADirectoryError):
        spmap.save(bucket.url("b"), rows(5, 8))
    assert "b" not in sorted(bucket.keys())
    assert stored(bucket.url("b")) == numbers((3,))


def test_an_append_does_not_hide_shards_that_have_lost_their_manifest(bucket):
    append(bucket.url("data"), 0, 150)
    bucket.remove("data/MANIFEST")
    before = bucket.keys()
    with pytest.raises(spmap.CorruptError, match="has lost its MANIFEST"):
        spmap.Writer(bucket.url("data"), append=True)
    assert bucket.keys() == before


def test_a_damaged_manifest_is_replaced_but_not_appended_to(bucket):
    for content in (b"", b"not a manifest" * 10):
        bucket.write("data/MANIFEST", content)
        with pytest.raises(spmap.Error):
            append(bucket.url("data"), 0, 3)
        write(bucket.url("data"), 0, 3)
        assert stored(bucket.url("data")) == numbers((3,))


def test_what_cannot_be_done_is_refused_with_the_reason(bucket, site):
    for url in (site.signed_url("a"), site.private_url("a")):
        for call in (lambda u: spmap.save(u, rows(0, 3)), lambda u: append(u, 0, 3)):
            with pytest.raises(ValueError, match="cannot write to an HTTP URL") as caught:
                call(url)
            assert not any(secret in str(caught.value) for secret in SECRETS)
        with pytest.raises(ValueError, match="cannot clean a URL") as caught:
            spmap.clean(url)
        assert not any(secret in str(caught.value) for secret in SECRETS)
    assert site.proxy.requests == []
    with pytest.raises(FileNotFoundError):
        spmap.Writer(f"s3://no-{bucket.name}/a.spmap")
    with pytest.raises(FileNotFoundError):
        spmap.update(bucket.url("missing"), attrs={"a": 1})
    write(bucket.url("data"), 0, 150)
    with pytest.raises(ValueError, match="not a glob"):
        spmap.update(bucket.url("data/*.spmap"), attrs={"a": 1})
    with pytest.raises(ValueError, match="part of the dataset"):
        spmap.update(bucket.url(bucket.keys()[0]), attrs={"a": 1})


def test_a_store_without_conditions_can_only_replace(tmp_path):
    folder = f"memory://{tmp_path.name}"
    for end in (250, 120):
        spmap.save(f"{folder}/a.spmap", rows(0, end))
        write(f"{folder}/data", 0, end)
        assert stored(f"{folder}/a.spmap") == stored(f"{folder}/data") == numbers((end,))
    before = fsspec.filesystem("memory").find(folder)
    assert len(before) == 1 + 3 + 2 + 1
    with pytest.raises(ValueError, match=r"cannot append without a conditional write.*memory://"):
        append(f"{folder}/data", 0, 3)
    for name in ("a.spmap", "data"):
        with pytest.raises(ValueError, match="cannot update without a conditional write"):
            spmap.update(f"{folder}/{name}", attrs={"a": 1})
    with pytest.raises(IsADirectoryError):
        spmap.save(f"{folder}/data", rows(0, 3))
    with pytest.raises(ZeroDivisionError), spmap.Writer(f"{folder}/data", shard_size=800) as writer:
        writer.extend(rows(0, 250))
        raise ZeroDivisionError
    assert fsspec.filesystem("memory").find(folder) == before
    assert len(spmap.cached(f"{folder}/c.spmap", lambda: rows(0, 3))) == 3
    fsspec.filesystem("memory").rm(folder, recursive=True)


def test_file_urls_are_local_paths(tmp_path):
    append(f"file://{tmp_path}/new/data", 0, 3)
    spmap.update(f"file://{tmp_path}/new/data", {"y": [1, 2, 3]})
    assert stored(tmp_path / "new/data", "y") == [1, 2, 3]
    assert spmap.clean(f"file://{tmp_path}/new/data") == []


def test_a_missing_temporary_folder_is_named(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(OSError, match="TMPDIR") as caught:
        spmap.save(bucket.url("a.spmap"), rows(0, 3))
    assert caught.value.errno == errno.ENOENT


def test_cached_builds_once_for_each_key_and_the_first_file_stays(bucket):
    url, builds = bucket.url("cache.spmap"), []

    def build():
        builds.append(None)
        return rows(0, len(builds))

    assert [len(spmap.cached(url, build, key=key)) for key in (1, 1, None, 2)] == [1, 1, 1, 2]

    def build_second():
        spmap.cached(url, build, key=3)
        return rows(0, 99)

    assert len(spmap.cached(url, build_second, key=3)) == 3
    bucket.write("cache.spmap", b"")
    assert len(spmap.cached(url, build)) == 4
    bucket.write("cache.spmap", b"somebody's notes" * 10)
    with pytest.raises(spmap.FormatError):
        spmap.cached(url, build)


def test_a_new_name_with_brackets_is_not_taken_for_what_it_matches(bucket):
    spmap.save(bucket.url("a1.spmap"), rows(0, 3))
    assert len(spmap.cached(bucket.url("a[1].spmap"), lambda: rows(0, 5))) == 5
    for key, kind in (("run1", "a"), ("run[1]", "b")):
        with spmap.Writer(bucket.url(key), append=True) as writer:
            writer.extend({"x": spmap.categorical([kind])})
    assert spmap.open(bucket.url("run[1]"))["x"].category_names == ["b"]
