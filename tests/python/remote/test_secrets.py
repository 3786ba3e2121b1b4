"""No key, password or signed query gets into a message, the cache, a checkpoint or a file."""

import json
import subprocess
import sys
import traceback

import pytest

import spmap
from remote import epochs, servers
from remote.epochs import blocks, check_batch


def assert_no_secret(content):
    text = content.decode("latin-1") if isinstance(content, bytes) else str(content)
    assert [secret for secret in (*servers.SECRETS, "X-Amz-Signature") if secret in text] == []


@pytest.fixture(params=["query", "password", "keys", "presigned"])
def guarded(request, tmp_path):
    """A place with a small file, and a function that opens a key there with the secrets."""
    place = request.getfixturevalue("site" if request.param in ("query", "password") else "bucket")
    place.upload(epochs.write(tmp_path / "data.spmap", samples=500))

    def presigned_url(key):
        client = servers.s3_client(place.proxy.port, signature_version="s3v4")
        return client.generate_presigned_url("get_object", {"Bucket": place.name, "Key": key})

    if request.param == "keys":
        return place, place.url, {"storage_options": place.storage_options}
    if request.param == "presigned":
        return place, presigned_url, {}
    return place, place.signed_url if request.param == "query" else place.private_url, {}


def test_nothing_that_is_shown_or_kept_has_a_secret(guarded, cache_dir, tmp_path):
    _, url_of, options = guarded
    data = spmap.open(url_of("data.spmap"), **options)
    loader = blocks(data)
    steps = iter(loader)
    check_batch(next(steps), samples=500)
    assert_no_secret([data, data["x"], data.fields, loader, json.dumps(loader.state_dict())])
    spmap.save(tmp_path / "copy.spmap", data, sync=False)
    kept = [tmp_path / "copy.spmap", *cache_dir.rglob("*")]
    assert any(each.stat().st_size > 100_000 for each in kept[1:])
    for each in kept:
        assert_no_secret(each)
        assert_no_secret(each.read_bytes() if each.is_file() else "")


def assert_error_has_no_secret(error, key):
    assert key in str(error)
    assert_no_secret([traceback.format_exception(error), repr(error), vars(error)])
    while error := error.__cause__ or error.__context__:
        assert_no_secret(repr(error))


@pytest.mark.parametrize(
    "fault",
    [
        *(400, 403, 404, "flip", "foreign"),
        pytest.param("stall", marks=pytest.mark.long),
    ],
)
def test_no_error_has_a_secret(guarded, fault, monkeypatch):
    place, url_of, options = guarded
    if fault == "stall":
        monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "0.2")
    if fault == "foreign":
        place.write("data.spmap", b"something else" * 100)
    else:
        place.proxy.inject(fault)
    url = url_of("data.spmap")
    with pytest.raises((OSError, spmap.Error)) as raised:
        spmap.open(url, **options)[:]
    assert_error_has_no_secret(raised.value, "data.spmap")


@pytest.mark.long
def test_the_error_of_a_lost_connection_has_no_secret(site):
    site.proxy.inject("cut")
    with pytest.raises(OSError) as raised:
        spmap.open(f"{site.private_url('data.spmap')}?signature={servers.SIGNATURE}")
    assert_error_has_no_secret(raised.value, "data.spmap")


def test_wrong_keys_are_refused_and_not_shown(bucket, tmp_path):
    url = bucket.upload(epochs.write(tmp_path / "data.spmap", samples=5))
    for wrong in ({"key": servers.USER}, {"secret": servers.PASSWORD}):
        options = bucket.storage_options | wrong
        with pytest.raises(PermissionError) as raised:
            spmap.open(url, storage_options=options)
        assert_error_has_no_secret(raised.value, "data.spmap")


@pytest.mark.long
@pytest.mark.parametrize("guarded", ["query", "password"], indirect=True)
def test_the_command_shows_and_stores_no_secret(guarded, tmp_path):
    _, url_of, _ = guarded
    for status, *arguments in (
        (0, "inspect", "--json", url_of("data.spmap")),
        (0, "verify", url_of("data.spmap")),
        (0, "convert", url_of("data.spmap"), tmp_path / "copy.spmap"),
        (1, "verify", url_of("missing.spmap")),
        (2, "inspect", "--no-such-option", url_of("data.spmap")),
    ):
        command = [sys.executable, "-m", "spmap._formats.command", *arguments]
        result = subprocess.run(command, capture_output=True, timeout=120)
        assert result.returncode == status, result.stderr
        assert_no_secret(result.stdout + result.stderr)
    assert_no_secret((tmp_path / "copy.spmap").read_bytes())
