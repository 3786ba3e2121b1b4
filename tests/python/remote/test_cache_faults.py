"""Whatever happens to the cache, the data is right. It stays within its size, and private."""

import os
import random
import shutil
import signal
import stat
import subprocess

import pytest

import spmap
from remote.epochs import (
    SAMPLES,
    blocks,
    check_batch,
    check_batches,
    check_epoch,
    data_bytes,
    on_site_and_in_long_runs_on_bucket,
    output_of,
    size_of,
    start_script,
)

#: Root may read and write anything, unless it gives that up.
WITH_PERMISSIONS = (
    ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
)


def files_in(folder):
    return sorted(each for each in folder.rglob("*") if each.is_file())


def flip_bytes(files):
    rng = random.Random(0)
    for file in files:
        content = bytearray(file.read_bytes())
        for _ in range(8 if content else 0):
            content[rng.randrange(len(content))] ^= 1
        file.write_bytes(content)


def rotate_contents(files):
    contents = [file.read_bytes() for file in files]
    for file, content in zip(files, contents[1:] + contents[:1], strict=True):
        file.write_bytes(content)


def each_file(action):
    return lambda files: [action(file) for file in files]


DAMAGE = {
    "flipped": flip_bytes,
    "swapped": rotate_contents,
    "halved": each_file(lambda file: os.truncate(file, file.stat().st_size // 2)),
    "emptied": each_file(lambda file: os.truncate(file, 0)),
    "zeroed": each_file(lambda file: file.write_bytes(bytes(file.stat().st_size))),
    "garbage": each_file(lambda file: file.write_bytes(b"\xff" * file.stat().st_size)),
    "deleted": each_file(os.unlink),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["file", pytest.param("directory", marks=pytest.mark.long)])
def test_a_damaged_cache_is_filled_again(site, originals, cache_dir, damage, kind):
    url = site.upload(originals(kind))
    check_epoch(spmap.open(url))
    DAMAGE[damage](files_in(cache_dir))
    site.proxy.forget()
    data = spmap.open(url, verify=False)
    check_epoch(data)
    assert data_bytes(site.proxy) > 100_000
    # Damage that was found late may have taken good pages along.
    check_epoch(data)
    site.proxy.forget()
    check_epoch(data)
    assert data_bytes(site.proxy) == 0


@on_site_and_in_long_runs_on_bucket
@pytest.mark.parametrize("damage", ["flipped", "halved", "folder removed"])
def test_damage_in_mid_epoch_does_no_harm(place, originals, cache_dir, damage):
    data = spmap.open(place.upload(originals()))
    check_epoch(data)
    steps = iter(blocks(data, threads=2))
    numbers = check_batch(next(steps))
    if damage == "folder removed":
        # In one step, since the loader's threads go on adding files to it.
        shutil.rmtree(cache_dir.rename(cache_dir.with_name("removed")), ignore_errors=True)
    else:
        DAMAGE[damage](files_in(cache_dir))
    assert sorted(numbers + check_batches(steps)) == list(range(SAMPLES))
    check_epoch(data)
    assert size_of(cache_dir) > size_of(originals()) / 2


@pytest.mark.parametrize("limit", [1, 100_000, 5_000_000])
def test_the_cache_stays_within_its_size(site, originals, cache_dir, limit):
    data = spmap.open(site.upload(originals("directory")), cache_size=limit)
    sizes = []
    for _ in range(2):
        numbers = []
        for batch in blocks(data):
            numbers += check_batch(batch)
            sizes.append(size_of(cache_dir))
        assert sorted(numbers) == list(range(SAMPLES))
    # Segments of up to 4 MiB are evicted whole, so at any one time it may be nearly empty.
    assert limit // 4 <= max(sizes) <= max(limit, 4096)


def test_new_data_pushes_out_the_old(site, originals, cache_dir):
    limit = int(1.3 * size_of(originals()))
    for version in (0, 1):
        data = spmap.open(site.upload(originals("file", version)), cache_size=limit)
        check_epoch(data, version)
        assert size_of(cache_dir) <= limit
    site.proxy.forget()
    check_epoch(data, version=1)
    assert data_bytes(site.proxy) == 0


def test_a_full_disk_does_no_harm(site, originals, tmp_path):
    in_own_mounts = ["unshare", "--map-root-user", "--mount"]
    mount = 'mount -t tmpfs -o size=3m tmpfs "$0" && exec "$@"'
    on_small_disk = [*in_own_mounts, "sh", "-c", mount, tmp_path]
    if subprocess.run([*on_small_disk, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs user namespaces, to mount a small disk")
    script = """
import contextlib, shutil
for cache in ("has-some-room", "has-none"):
    data = spmap.open(url, cache_dir=f"{sys.argv[2]}/{cache}")
    check_epoch(data)
    check_epoch(data, threads=2)
    with contextlib.suppress(OSError), open(f"{sys.argv[2]}/filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert shutil.disk_usage(sys.argv[2]).free == 0
"""
    output_of(start_script(script, site.upload(originals()), tmp_path, before=on_small_disk))


@pytest.mark.long
def test_a_read_only_cache_is_read_and_one_that_cannot_be_made_is_named(site, originals, cache_dir):
    url = site.upload(originals())
    check_epoch(spmap.open(url))
    other_url = site.upload(originals("file", 1))
    for each in [cache_dir, *cache_dir.rglob("*")]:
        each.chmod(0o500 if each.is_dir() else 0o400)
    script = """
check_epoch(spmap.open(url))
check_epoch(spmap.open(sys.argv[2]), version=1)
with pytest.raises(PermissionError, match="new.*cache_dir"):
    spmap.open(url, cache_dir=f"{sys.argv[3]}/new")
"""
    site.proxy.forget()
    output_of(start_script(script, url, other_url, cache_dir, before=WITH_PERMISSIONS))
    cached = (each for each in site.proxy.requests if each.path.endswith(originals().name))
    assert sum(each.answer_bytes for each in cached) < 100_000


def test_a_cache_dir_that_is_a_file_is_named(site, originals, tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(OSError, match=r"taken.*cache_dir"):
        spmap.open(site.upload(originals()), cache_dir=tmp_path / "taken")
    assert (tmp_path / "taken").read_text() == "mine"


def test_the_users_own_files_in_the_cache_dir_stay(site, originals, tmp_path):
    (tmp_path / "notes.segment").write_bytes(bytes(3_000_000))
    check_epoch(spmap.open(site.upload(originals()), cache_dir=tmp_path, cache_size="2MB"))
    assert (tmp_path / "notes.segment").stat().st_size == 3_000_000


@pytest.mark.parametrize("umask", [0, 0o022, 0o077], ids=oct)
def test_the_cache_is_private_under_any_umask(site, originals, cache_dir, umask):
    url, before = site.upload(originals()), os.umask(umask)
    try:
        check_epoch(spmap.open(url))
    finally:
        os.umask(before)
    assert size_of(cache_dir) >= size_of(originals())
    modes = {stat.S_IMODE(each.stat().st_mode) for each in [cache_dir, *cache_dir.rglob("*")]}
    assert modes == {0o700, 0o600}


READER = """
data = spmap.open(url, cache_size=int(sys.argv[2]))
print(flush=True)
input()
for seed in range(2):
    check_epoch(data, seed=os.getpid() + seed)
"""


def start_readers_together(url, count, cache_size):
    readers = [start_script(READER, url, cache_size) for _ in range(count)]
    for reader in readers:
        reader.stdout.readline()
    for reader in readers:
        print(file=reader.stdin, flush=True)
    return readers


@on_site_and_in_long_runs_on_bucket
def test_processes_on_one_cache_fetch_the_data_once(place, originals):
    url = place.upload(originals("directory"))
    place.proxy.delay_s = 0.02
    for reader in start_readers_together(url, 2, 10**9):
        output_of(reader)
    assert place.proxy.answer_bytes <= 1.2 * size_of(originals("directory"))


@pytest.mark.long
def test_processes_that_evict_each_others_data_read_it_right(place, originals, cache_dir):
    for reader in start_readers_together(place.upload(originals("directory")), 4, 6_000_000):
        output_of(reader)
    assert 0 < size_of(cache_dir) <= 6_000_000


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)
def test_a_process_that_ends_or_stops_while_fetching_holds_no_other_up(
    site, originals, how, monkeypatch
):
    url = site.upload(originals())
    site.proxy.inject("stall_body", when=lambda request: 0 < request.offset < 10_000_000)
    (reader,) = start_readers_together(url, 1, 10**9)
    try:
        site.proxy.await_fault()
        reader.send_signal(how)
        site.proxy.heal()
        monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "1")
        output_of(start_script("check_epoch(spmap.open(url))", url))
    finally:
        reader.kill()
        reader.communicate()
