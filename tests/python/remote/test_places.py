"""The names that the library gets for URLs, and the calls of a file system."""

import errno
import pickle
import traceback

import pytest

from remote.servers import PASSWORD, SECRETS, SIGNATURE, USER
from spmap._remote import Places, is_url


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("train.spmap", "train.spmap"),
        ("a b://c", "a b://c"),
        ("file:///data/a.spmap", "/data/a.spmap"),
        ("file://localhost/data/a.spmap", "/data/a.spmap"),
        ("s3://b/part-?.spmap", "s3://b/part-?.spmap"),
        ("s3://b/a#1@2.spmap", "s3://b/a#1@2.spmap"),
        ("s3://b/a.spmap?versionId=7", "s3://b/a.spmap"),
        ("s3://key:sec/ret@b/a.spmap", "s3://b/a.spmap"),
        ("s3://key:/secret@b/a.spmap", "s3://b/a.spmap"),
        ("http://127.0.0.1?user=a:b@c", "http://127.0.0.1"),
        ("HTTP://u:p@w@127.0.0.1:9/a@b.spmap?token#x", "http://127.0.0.1:9/a@b.spmap"),
        ("http://127.0.0.1:9/a@b.spmap", "http://127.0.0.1:9/a@b.spmap"),
        ("http://[::1]:9/a?b=c::d@e", "http://[::1]:9/a"),
        ("simplecache::s3://b/a.spmap", "s3://b/a.spmap"),
        ("zip://a.spmap::http://u:p@[::1]/b.zip?s=1", "zip://http://[::1]/b.zip!/a.spmap"),
    ],
)
def test_a_name_has_no_secret(url, name):
    assert Places().name(url) == name
    assert is_url(name) == ("://" in name and " " not in name)


def test_urls_that_differ_in_secrets_keep_them_apart(site):
    site.write("d/a", b"12345")
    places = Places()
    plain = site.signed_url("d").partition("?")[0]
    wrong, right = places.name(f"{plain}?signature=wrong"), places.name(site.signed_url("d"))
    assert wrong == plain != right and right.endswith("/d") and SIGNATURE not in right
    assert places.name(site.signed_url("d")) == right
    for each in places, pickle.loads(pickle.dumps(places)):
        assert each.locate(f"{right}/a")[1] == site.signed_url("d/a")
        assert each.session.call(f"{right}/a", "cat_file") == b"12345"
        with pytest.raises(PermissionError) as caught:
            each.session.call(f"{wrong}/a", "cat_file")
        assert (caught.value.errno, caught.value.file) == (errno.EKEYREJECTED, f"{wrong}/a")


def test_a_call_is_made_again_after_a_temporary_failure(place):
    place.write("a", b"12345")
    places = Places()
    name = places.name(place.url("a"))
    place.proxy.inject(500, times=2)
    assert places.session.call(name, "cat_file", start=1, end=3) == b"23"
    assert len(place.proxy.requests) == 3
    filesystem, path = places.locate(name)
    assert filesystem.cat_file(path) == b"12345"
    with pytest.raises(FileNotFoundError, match=f"{name}b"):
        places.session.call(f"{name}b", "cat_file")


def test_a_call_has_a_time_limit(place, monkeypatch):
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "0.1")
    places = Places()
    place.proxy.inject("stall")
    with pytest.raises(TimeoutError, match=r"has not answered for 0\.3 s"):
        places.session.call(places.name(place.url("a")), "cat_file")


def test_what_a_file_system_raises_is_scrubbed_and_not_chained():
    def fail(filesystem, path, pulse):
        raise RuntimeError(f"at {url}, {USER} sent {PASSWORD}, {SIGNATURE} and {options}")

    url = f"memory://{USER}:{PASSWORD}@host/a?signature={SIGNATURE}"
    options = {"headers": {"Authorization": f"Bearer {SECRETS[1]}x"}}
    places = Places(options)
    with pytest.raises(OSError, match=r"RuntimeError: at memory://host/a \*\*\* sent") as caught:
        places.session.run(places.name(url), fail)
    text = "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None and not any(each in text for each in SECRETS)
