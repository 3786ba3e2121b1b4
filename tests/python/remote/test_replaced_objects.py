"""No byte of an object's later version passes for the one that was opened.

The versions have one layout, so each piece of the new one fits the new table of checksums.
"""

import itertools
import threading

import pytest

import spmap
from remote.epochs import (
    SAMPLES,
    blocks,
    check_batch,
    check_batches,
    check_epoch,
    on_site_and_in_long_runs_on_bucket,
)

REPLACED = "replaced|changed|not the (file|shard)"


def replacement(originals, kind):
    """The key of the last data object, and the bytes of its two versions."""
    if kind == "file":
        return "data", originals(kind, 0).read_bytes(), originals(kind, 1).read_bytes()
    old, new = (
        next(
            shard
            for shard in originals(kind, version).glob("*.spmap")
            if spmap.open(shard)[-1:]["y"] == [SAMPLES - 1]
        )
        for version in (0, 1)
    )
    assert old.stat().st_size == new.stat().st_size
    return f"data/{old.name}", old.read_bytes(), new.read_bytes()


@on_site_and_in_long_runs_on_bucket
@pytest.mark.parametrize("kind", ["file", "directory"])
@pytest.mark.parametrize(
    "options", [{}, {"verify": False}, {"cache_size": 0, "verify": False}], ids=str
)
def test_a_replacement_after_the_first_batch_is_an_error(place, originals, kind, options):
    url = place.upload(originals(kind), "data")
    key, old, new = replacement(originals, kind)
    data = spmap.open(url, **options)
    check_batch(data[[0, SAMPLES - 1]])
    place.write(key, new)
    with pytest.raises(spmap.CorruptError, match=REPLACED) as raised:
        check_epoch(data)
    assert raised.value.file == place.url(key)

    if kind == "file":
        check_epoch(spmap.open(url, **options), version=1)
    # Nothing of the new version was kept as the old one.
    place.write(key, old)
    check_epoch(spmap.open(url, **options))


@pytest.mark.long
@pytest.mark.parametrize("kind", ["file", "directory"])
@pytest.mark.parametrize("cache_size", ["1GB", 0])
def test_a_replacement_before_any_one_request_never_mixes_versions(
    place, originals, kind, cache_size, tmp_path
):
    url = place.upload(originals(kind), "data")
    key, old, new = replacement(originals, kind)
    errors = 0
    for number in (1, 2, 3, 4, 6, 9, 14):
        options = {"cache_dir": tmp_path / f"cache-{number}", "cache_size": cache_size}
        count, writing, written = itertools.count(), threading.Lock(), []

        def replace(request, writing=writing, written=written):
            with writing:
                if not written:
                    written.append(place.write(key, new))

        place.proxy.inject(replace, when=lambda _, count=count, n=number: next(count) >= n)
        version = 0
        try:
            data = spmap.open(url, verify=False, **options)
            version = int(kind == "file" and data.digest == spmap.open(originals(kind, 1)).digest)
            check_epoch(data, version)
        except spmap.CorruptError:
            errors += 1
        place.proxy.heal()
        with writing:
            written.append(place.write(key, old))
        check_epoch(spmap.open(url, **options))
    assert errors


def test_what_the_cache_has_outlasts_a_replacement(place, originals):
    url = place.upload(originals(), "data")
    loader = blocks(spmap.open(url))
    check_batches(loader)
    place.upload(originals("file", 1), "data")
    assert sorted(check_batches(loader)) == list(range(SAMPLES))
    check_epoch(spmap.open(url), version=1)


@pytest.mark.parametrize("change", ["removed", "cut", "empty", "foreign"])
def test_an_object_that_is_spoilt_after_opening_is_named(place, originals, change):
    url = place.upload(originals(), "data")
    data, content = spmap.open(url), originals().read_bytes()
    if change == "removed":
        place.remove("data")
    else:
        spoilt = {"cut": content[: len(content) // 2], "empty": b"", "foreign": content[::-1]}
        place.write("data", spoilt[change])
    with pytest.raises(FileNotFoundError if change == "removed" else spmap.Error) as raised:
        check_epoch(data)
    assert raised.value.file == url
