"""A store that fails gives the right data or an error that names the object, and never hangs."""

import contextlib
import errno
import itertools

import pytest

import spmap
from remote import epochs, servers
from remote.epochs import (
    SAMPLES,
    blocks,
    check_batch,
    check_batches,
    check_epoch,
    on_site_and_in_long_runs_on_bucket,
)

PASSING_FAULTS = [
    "cut",
    "cut_body",
    503,
    *(pytest.param(status, marks=pytest.mark.long) for status in (429, 500)),
]


def at_first_try(tries=1):
    """Picks the first tries of each range."""
    seen = {}

    def is_early(request):
        key = (request.path, request.headers.get("range"))
        seen[key] = seen.get(key, 0) + 1
        return seen[key] <= tries

    return is_early


@contextlib.contextmanager
def raises_about(url, kind, match):
    with pytest.raises(kind, match=match) as raised:
        yield raised
    assert raised.value.file.startswith(url)


def patiently(action):
    """With a short time limit, even a sound request may time out on a busy machine."""
    for _ in range(50):
        with contextlib.suppress(TimeoutError):
            return action()
    return action()


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_an_epoch_outlasts_a_failure_of_every_request(place, originals, fault):
    url = place.upload(originals("directory" if fault in ("cut", 503) else "file"), "data.spmap")
    place.proxy.inject(fault, when=at_first_try())
    check_epoch(spmap.open(url), window_runs=128)
    assert place.proxy.faults >= 3


@pytest.mark.long
@pytest.mark.parametrize("fault", ["cut_body", 503])
@pytest.mark.parametrize("threads", [0, 2])
def test_exact_reads_outlast_frequent_failures(place, originals, fault, threads):
    url, turns = place.upload(originals("directory")), itertools.cycle([True, False, False])
    is_early = at_first_try(3)
    place.proxy.inject(fault, when=lambda request: is_early(request) and next(turns))
    check_epoch(spmap.open(url, cache_size=0), threads=threads)
    assert place.proxy.faults >= 10


@pytest.mark.long
@pytest.mark.parametrize(("fault", "cause"), [("cut_body", "tried"), (503, "503")])
def test_a_lasting_failure_is_an_error_and_the_loop_can_go_on(place, originals, fault, cause):
    url = place.upload(originals())
    loader = blocks(spmap.open(url, cache_size=0))
    steps, numbers = iter(loader), []
    numbers += check_batch(next(steps))
    place.proxy.inject(fault)
    with raises_about(url, OSError, cause):
        for batch in steps:
            numbers += check_batch(batch)
    place.proxy.heal()
    numbers += check_batches(blocks(spmap.open(url), start=len(numbers)))
    assert sorted(numbers) == list(range(SAMPLES))
    assert check_batches(steps)


@pytest.mark.long
def test_a_server_that_is_not_there_is_an_error():
    url = f"http://{servers.HOST}:{servers.free_port()}/data.spmap"
    with raises_about(url, OSError, "onnect"):
        spmap.open(url)


@pytest.mark.parametrize("fault", [pytest.param("stall", marks=pytest.mark.long), "stall_body"])
def test_a_stalled_request_is_made_again(place, originals, fault, monkeypatch):
    url = place.upload(originals())
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "1")
    data = patiently(lambda: spmap.open(url))
    place.proxy.inject(fault, times=1)
    check_epoch(data)
    assert place.proxy.faults == 1


@pytest.mark.parametrize(
    ("fault", "threads"), [("stall", 0), pytest.param("stall_body", 2, marks=pytest.mark.long)]
)
def test_a_silent_server_is_a_timeout(place, originals, fault, threads, monkeypatch):
    url = place.upload(originals())
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "0.2")
    data = patiently(lambda: spmap.open(url))
    place.proxy.inject(fault)
    with raises_about(url, TimeoutError, "timed out") as raised:
        check_epoch(data, threads=threads)
    assert raised.value.errno == errno.ETIMEDOUT
    with raises_about(url, TimeoutError, "timed out"):
        spmap.open(url)
    place.proxy.heal()
    check_batch(patiently(lambda: data[[0, SAMPLES - 1]]))


@pytest.mark.parametrize(("cache_size", "from_the_start"), [("1GB", True), (0, False)])
def test_a_server_that_ignores_range_is_named(place, originals, cache_size, from_the_start):
    url = place.upload(originals(), "data.spmap")
    data = None if from_the_start else spmap.open(url, cache_size=cache_size)
    place.proxy.inject("strip_range")
    with raises_about(url, OSError, "(?i)range"):
        check_epoch(data or spmap.open(url, cache_size=cache_size))
    place.proxy.heal()
    check_epoch(spmap.open(url, cache_size=cache_size))


def test_a_small_file_is_read_right_from_a_server_that_ignores_range(place, tmp_path):
    url = place.upload(epochs.write(tmp_path / "small.spmap", samples=50))
    place.proxy.inject("strip_range")
    assert check_batch(spmap.open(url)[:], samples=50) == list(range(50))


@on_site_and_in_long_runs_on_bucket
@pytest.mark.parametrize(("cache_size", "verify"), [("1GB", False), (0, True)])
def test_a_changed_byte_is_never_delivered_or_kept(place, originals, cache_size, verify):
    url = place.upload(originals())
    data = spmap.open(url, cache_size=cache_size, verify=verify)
    place.proxy.inject("flip", when=lambda request: request.offset > 0)
    with raises_about(url, spmap.CorruptError, "checksum"):
        check_epoch(data)
    place.proxy.heal()
    check_epoch(spmap.open(url, cache_size=cache_size))


@pytest.mark.long
def test_a_damaged_byte_in_any_one_answer_spoils_nothing(site, originals, tmp_path):
    url = site.upload(originals("directory"))
    for number in itertools.count():
        cache, count = tmp_path / f"cache-{number}", itertools.count()
        site.proxy.reset()
        site.proxy.inject("flip", when=lambda _, count=count, n=number: next(count) == n)
        with contextlib.suppress(spmap.Error):
            check_epoch(spmap.open(url, cache_dir=cache))
        site.proxy.heal()
        if not site.proxy.faults:
            break
        check_epoch(spmap.open(url, cache_dir=cache))
    assert number > 3


@pytest.mark.parametrize(("status", "kind"), [(403, PermissionError), (404, FileNotFoundError)])
def test_a_refusal_in_mid_epoch_is_an_error(place, originals, status, kind):
    url = place.upload(originals())
    data = spmap.open(url)
    place.proxy.inject(status)
    with raises_about(url, kind, None):
        check_epoch(data)
