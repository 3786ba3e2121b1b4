"""What `open` and `load` take as a URL, their options, and pickles."""

import os
import pickle
import subprocess
import sys
import zipfile

import fsspec
import fsspec.asyn
import numpy as np
import pytest

import spmap
from remote.servers import ACCESS_KEY, SECRETS
from remote.studies import SAMPLES, assert_same_samples, write_study


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "a.spmap")


@pytest.fixture
def folder(tmp_path):
    return write_study(tmp_path / "set", 1, shard_size="80kB")


def test_a_list_may_mix_paths_and_urls(bucket, site, study, folder, monkeypatch):
    site.upload(folder)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    paths = [study, bucket.upload(study), site.signed_url("set"), f"file://{study}"]
    paths += site.private_url("set/"), site.url("set#part")
    data = spmap.open(paths, storage_options={"s3": bucket.storage_options})
    expected = spmap.open([study, study, folder, study, folder, folder])
    assert data.digest == expected.digest
    assert_same_samples(data, expected)
    assert_same_samples(pickle.loads(pickle.dumps(data)), expected)


def test_an_object_like_upath_brings_its_options(bucket, study, monkeypatch):
    class UniversalPath:
        protocol, storage_options = "s3", bucket.storage_options

        def __str__(self):
            return bucket.url("a.spmap")

    bucket.upload(study)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert_same_samples(spmap.open(UniversalPath()), spmap.open(study))
    with pytest.raises(PermissionError):
        spmap.open(str(UniversalPath()))


@pytest.mark.parametrize("key", ["a b+c=d,é.spmap", "a[1].spmap", "100%.spmap", "a@b:c.spmap"])
def test_odd_names(place, study, key):
    data = spmap.open(place.upload(study, key))
    assert_same_samples(pickle.loads(pickle.dumps(data)), spmap.open(study))


def test_a_dataset_with_brackets_needs_no_listing(place, folder):
    url = place.upload(folder, "set[1]")
    place.proxy.inject(403, when=lambda request: "MANIFEST" not in request.path)
    assert len(spmap.open(url)) == len(spmap.open(f"{url}/")) == SAMPLES


def test_a_signed_url_is_sent_as_it_is(bucket, site, study, folder):
    bucket.upload(study, "a b=~.spmap")
    signed = bucket.client.generate_presigned_url(
        "get_object", {"Bucket": bucket.name, "Key": "a b=~.spmap"}
    )
    data = spmap.open(signed)
    assert_same_samples(data, spmap.open(study))
    assert ACCESS_KEY in signed and ACCESS_KEY not in repr(data)

    query = "a=%2f%2F%3D%7E+*&b=[?]::"
    assert_same_samples(spmap.open(f"{site.upload(folder)}?{query}"), spmap.open(folder))
    assert {request.query for request in site.proxy.requests} == {query}
    assert all("range" in request.headers for request in site.proxy.requests)


def test_a_redirect_to_a_folders_page_is_not_followed(site, folder):
    assert len(spmap.open(site.upload(folder, "set.spmap"))) == SAMPLES
    assert [request.status for request in site.proxy.requests] == [301, 206]


PATTERNS = ["d/p-*.spmap", "d/p-[12].spmap", "d/p-[^1]*", "d/*", "d/*/", "*/p-2.spmap", "d/.*p"]


def test_globs_match_as_local_ones_do(place, tmp_path):
    names = [
        "d/p-1.spmap",
        "d/p-2.spmap",
        "d/p-10.spmap",
        "d/.p-3.spmap",
        "d/a b[1]",
        "e/p-2.spmap",
    ]
    for number, name in enumerate([*names, "d/set"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        options = {"shard_size": "1MB"} if name == "d/set" else {}
        with spmap.Writer(tmp_path / name, sync=False, **options) as writer:
            writer.append({"y": number})
        place.upload(tmp_path / name, name)
    is_site = hasattr(place, "listed_url")
    url = place.listed_url if is_site else place.url
    # nginx lists no hidden file, and there a question mark is no glob.
    for pattern in PATTERNS[:-1] if is_site else [*PATTERNS, "d/p-?.spmap"]:
        data = pickle.loads(pickle.dumps(spmap.open(url(pattern))))
        assert list(data["y"][:]) == list(spmap.open(f"{tmp_path}/{pattern}")["y"][:]), pattern
    for pattern in "d/q*", "none/*", "d/p-1.spmap/*":
        with pytest.raises(FileNotFoundError, match="no file matches it") as caught:
            spmap.open(url(pattern))
        assert caught.value.file == url(pattern)
    with pytest.raises(ValueError, match=r"cannot have \*\*"):
        spmap.open(url("**/p-1.spmap"))


def test_a_glob_sees_new_objects_and_its_pickle_does_not(bucket, study):
    bucket.upload(study, "p-1")
    first = spmap.open(bucket.url("p-*"))
    bucket.upload(study, "p-2")
    assert len(spmap.open(bucket.url("p-*"))) == 2 * SAMPLES
    assert len(pickle.loads(pickle.dumps(first))) == SAMPLES


def test_a_glob_needs_no_right_to_ask_for_its_own_name(bucket, study):
    bucket.upload(study, "p-1")
    bucket.proxy.inject(403, when=lambda request: "%2A" in request.path)
    assert len(spmap.open(bucket.url("p-*"))) == SAMPLES and bucket.proxy.faults


def test_a_file_system_in_memory(study, folder, tmp_path):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.put(str(study), f"{root}/a.spmap")
    memory.put(str(folder), f"{root}/set", recursive=True)
    assert_same_samples(spmap.open(f"{root}/*"), spmap.open([study, folder]))
    with pytest.raises(FileNotFoundError, match=f"{root}/none"):
        spmap.open(f"{root}/none")
    memory.rm(root, recursive=True)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_members_of_an_archive(bucket, site, study, folder, tmp_path, compression):
    with zipfile.ZipFile(path := tmp_path / "all.zip", "w", compression) as archive:
        for file in study, *folder.iterdir():
            archive.write(file, file.relative_to(tmp_path))
    site.upload(path)
    for container in path, bucket.upload(path), site.signed_url("all.zip"):
        data = spmap.open([f"zip://*.spmap::{container}", f"zip://set::{container}"], cache_size=0)
        assert_same_samples(pickle.loads(pickle.dumps(data)), spmap.open([study, folder]))
        with pytest.raises(FileNotFoundError, match=r"all\.zip!/none") as caught:
            spmap.open(f"zip://none::{container}")
        assert not any(secret in str(caught.value) for secret in SECRETS)


def test_a_wrapper_of_fsspec(bucket, folder, tmp_path):
    options = {"simplecache": {"cache_storage": str(tmp_path / "whole")}}
    data = spmap.open(f"simplecache::{bucket.upload(folder)}", storage_options=options)
    assert_same_samples(data, spmap.open(folder))
    assert os.listdir(tmp_path / "whole")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_file_system_of_the_users_needs_only_ranges(study, is_async):
    failures = [ConnectionResetError(), TimeoutError()]

    def cat_file(self, path, start=None, end=None):
        if failures:
            raise failures.pop()
        if (path, self.storage_options["token"]) != ("a.spmap", "right"):
            raise PermissionError(f"{self.storage_options['token']} may not read {path}")
        return study.read_bytes()[start:end]

    async def _cat_file(self, path, start=None, end=None):
        return cat_file(self, path, start, end)

    base = fsspec.asyn.AsyncFileSystem if is_async else fsspec.AbstractFileSystem
    members = {"_cat_file": _cat_file} if is_async else {"cat_file": cat_file}
    kind = type("Mine", (base,), members | {"protocol": "mine"})
    fsspec.register_implementation("mine", kind, clobber=True)
    data = spmap.open("mine://a.spmap", storage_options={"token": "right"})
    assert_same_samples(data, spmap.open(study))
    with pytest.raises(PermissionError, match=r"\*\*\* may not read a\.spmap"):
        spmap.open("mine://a.spmap", storage_options={"token": "wrong"})


def test_load_gives_a_copy(place, study, tmp_path):
    matrix = spmap.load(study)["x"]
    spmap.save(tmp_path / "x.spmap", matrix)
    url = place.upload(tmp_path / "x.spmap")
    loaded = spmap.load(url, storage_options=place.storage_options, cache_dir=tmp_path / "cache")
    loaded.data *= 2
    np.testing.assert_array_equal(spmap.load(url, to="dense", cache_size=0) * 2, loaded.toarray())
    assert (loaded != 2 * matrix).nnz == 0 and os.listdir(tmp_path / "cache")


def test_a_pickle_carries_the_options(bucket, study, tmp_path, cache_dir, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    url, options = bucket.upload(study), bucket.storage_options
    kept = pickle.dumps(spmap.open(url, storage_options=options, cache_dir="mine")["x"].log1p())
    uncached = pickle.dumps(spmap.open(url, storage_options=options, cache_size="0GB"))
    (tmp_path / "mine").rename("earlier")
    monkeypatch.chdir("/")
    np.testing.assert_array_equal(
        pickle.loads(kept).dense(), spmap.open(study)["x"].log1p().dense()
    )
    assert_same_samples(pickle.loads(uncached), spmap.open(study))
    assert os.listdir(tmp_path / "mine") and not cache_dir.exists()


def test_a_pickle_has_the_content_that_it_had(site, study, folder, tmp_path):
    file, directory = (pickle.dumps(spmap.open(site.upload(each))) for each in (study, folder))
    with spmap.Writer(folder, append=True) as writer:
        writer.extend(spmap.open(folder)[:10])
    assert len(spmap.open(site.upload(folder))) == SAMPLES + 10
    assert len(pickle.loads(directory)) == SAMPLES
    site.upload(write_study(tmp_path / "other", 2), study.name)
    with pytest.raises(spmap.CorruptError, match="its content has changed"):
        pickle.loads(file)


def test_unpickled_views_share_one_opening(site, study):
    pickles = list(map(pickle.dumps, spmap.open(site.upload(study)).split([0.5, 0.25, 0.25])))
    first = pickle.loads(pickles[0])
    site.proxy.forget()
    others = [pickle.loads(each) for each in pickles[1:]]
    assert [len(first), *map(len, others)] == [120, 60, 60] and not site.proxy.requests


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"storage_options": "anon"}, TypeError, "storage_options must be a dict, not str"),
        ({"storage_options": {"endpoint": "x"}}, OSError, "unexpected keyword .* 'endpoint'"),
        ({"cache_size": -1}, ValueError, "cache_size must be at least 0"),
        ({"cache_size": "much"}, ValueError, "cache_size must be bytes or a size"),
        ({"cache_size": None}, TypeError, "cache_size must be an integer"),
        ({"cache_dir": "memory://cache"}, ValueError, "cache_dir must be a local folder"),
    ],
)
def test_wrong_options(bucket, options, kind, message):
    with pytest.raises(kind, match=message):
        spmap.open(bucket.url("a.spmap"), **options)


def test_wrong_urls_and_time_limits(bucket, monkeypatch):
    with pytest.raises(ValueError, match="knows no file system for nowhere://"):
        spmap.open("nowhere://a")
    for url in bucket.url("none"), bucket.url(""), f"s3://{bucket.name}-none/a.spmap":
        with pytest.raises(FileNotFoundError, match=bucket.name):
            spmap.open(url)
    for text in "0", "soon", "nan":
        monkeypatch.setenv("SPMAP_STORE_TIMEOUT", text)
        with pytest.raises(ValueError, match="SPMAP_STORE_TIMEOUT must be a positive number"):
            spmap.open(bucket.url("a.spmap"))


@pytest.mark.parametrize("missing", ["fsspec", "s3fs"])
def test_local_data_needs_no_extra_and_a_url_names_it(bucket, study, missing):
    script = f"""
import sys
import spmap
spmap.open("file://{study}")["x"].sum()
assert not {{"fsspec", "spmap._remote.service"}} & sys.modules.keys()
sys.modules["{missing}"] = None
spmap.open("{bucket.url("a.spmap")}")
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ImportError" in errors and "pip install 'spmap[remote]'" in errors.splitlines()[-1]
