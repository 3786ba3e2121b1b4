"""The `spmap` command with URLs."""

import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.sparse as sp

import spmap
from remote.servers import SECRETS
from spmap._formats.command import main

COMMAND = [sys.executable, "-m", "spmap._formats.command"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command in this process, which has imported s3fs already. Returns all output."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["spmap", *arguments])
        found = main()
        output = "".join(capfd.readouterr())
        assert found == status, output
        assert not any(secret in output for secret in SECRETS)
        return output

    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGINT)
    yield run
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def data(tmp_path):
    matrix = sp.random(20_000, 100, density=0.2, format="csr", random_state=0)
    spmap.save(tmp_path / "a.spmap", {"x": matrix, "y": np.arange(20_000)}, sync=False)
    return tmp_path / "a.spmap"


def test_the_output_is_that_of_the_local_file(run, place, data):
    url = place.upload(data)
    for command in (["inspect"], ["inspect", "--json"], ["head", "--rows", "9000:9003"]):
        place.proxy.forget()
        assert run(*command, url) == run(*command, "a.spmap").replace("a.spmap", url)
        assert place.proxy.answer_bytes < data.stat().st_size / 2
        assert command[0] == "head" or len(place.proxy.requests) <= 3
    for command in (["inspect", "--stats", "--spy"], ["verify"]):
        assert run(*command, url) == run(*command, "a.spmap").replace("a.spmap", url)


def test_verify_reads_the_store_and_tells_damage_from_an_outage(run, place, data):
    url = place.upload(data)
    run("inspect", "--stats", url)
    damaged = bytearray(data.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    place.write("a.spmap", bytes(damaged))
    assert "DAMAGED" in run("verify", url, status=1)

    place.upload(data)
    place.proxy.forget()
    place.proxy.inject(403, when=lambda request: len(place.proxy.requests) >= 2)
    output = run("verify", url, status=1)
    assert url in output and "DAMAGED" not in output and ": ok" not in output


@pytest.mark.long
def test_bench_turns_the_cache_off_for_cold_runs(run, site, data, cache_dir):
    arguments = ["bench", site.upload(data), "--seconds", "0.01", "--batch-size", "8"]
    assert "cold: the disk cache was off" in run(*arguments, "--cold")
    assert sum(each.stat().st_size for each in cache_dir.rglob("*") if each.is_file()) < 500_000
    assert "warm: " in run(*arguments)


def test_plot_and_clean(run, bucket, data):
    run("inspect", "a.spmap", "--plot", "a.svg")
    run("inspect", "a.spmap", f"--plot={bucket.url('a.svg')}")
    assert bucket.read("a.svg") == data.with_suffix(".svg").read_bytes()
    run("convert", "a.spmap", bucket.url("train"), "--shard-size", "2MB")
    keys = bucket.keys()
    assert bucket.url("train") in run("clean", bucket.url("train"), status=1)
    assert bucket.keys() == keys


@pytest.mark.parametrize("is_remote", [False, True])
def test_update_takes_urls(is_remote, run, bucket, site, tmp_path):
    spmap.save("a.spmap", sp.eye(3, 2, format="csr"))
    spmap.save("more.spmap", {"p": np.arange(3), "q": np.arange(3) * 2})
    spmap.save("columns.spmap", {"weight": np.array([5, 6])})
    np.save("r.npy", np.arange(3) * 3)
    for name in ("more.spmap", "columns.spmap", "r.npy"):
        site.upload(tmp_path / name)
    target = bucket.url("train") if is_remote else "train"
    run("convert", "a.spmap", target, "--shard-size", "1MB")
    attrs = {"from": "a=https://example.invalid/a?b#c"}
    run(
        *("update", target, "--attrs", json.dumps(attrs)),
        *("--fields", site.private_url("more.spmap")),
        *("--field", f"r={site.signed_url('r.npy')}&until=2030-01-01T00:00:00Z"),
        f"--field=s={site.signed_url('more.spmap')}:q",
        *("--field", f"t={site.url('more.spmap')}:p"),
        *("--column-data", f"x={site.signed_url('columns.spmap')}"),
    )
    updated = spmap.open(target)
    assert [updated[name][2] for name in "pqrst"] == [2, 4, 6, 4, 2]
    assert list(updated["x"].column_data["weight"]) == [5, 6]
    assert updated.attrs == attrs


def test_a_column_may_be_named_as_a_url_is(run, tmp_path):
    label = "http://example.invalid/terms#kind"
    (tmp_path / "a.csv").write_text(f"a,b,{label}\n1,2,dog\n3,4,cat\n")
    run("convert", "a.csv", "a.spmap", "--label", label)
    run("convert", "a.csv", "b.spmap", f"--label={label}")


def test_no_error_shows_a_secret(run, site):
    for url in (site.signed_url("absent"), site.private_url("absent")):
        for arguments in (
            [url],
            ["inspect", "--colour", f"--shade={url}", url],
            ["inspect", "a.spmap", "--plot", url],
            ["head", "a.spmap", "--rows", url],
            ["update", "a.spmap", "--feild", f"y={url}"],
            ["update", "a.spmap", "--field", url],
        ):
            run(*arguments, status=2)
        for arguments in (["verify", url], ["convert", url, "a.spmap"], ["clean", url]):
            assert f"/{site.name}/absent" in run(*arguments, status=1)
    assert "nosuchstore" in run("inspect", f"nosuchstore://{SECRETS[0]}@a/b", status=1)


def test_the_cpp_build_says_what_reads_urls(site):
    if "SPMAP_BUILD_DIR" not in os.environ:
        pytest.skip("it needs a Meson build")
    program = os.path.join(os.environ["SPMAP_BUILD_DIR"], "tools", "spmap")
    url = site.private_url("a.spmap")
    for arguments in (["inspect", url], ["convert", "a", url], ["update", "a", f"--field=y={url}"]):
        done = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert done.returncode == 1 and "spmap[remote]" in done.stderr
        assert not any(secret in done.stderr for secret in SECRETS)


@pytest.mark.parametrize("command", ["verify", "convert"])
def test_ctrl_c_ends_a_wait_for_the_store(command, site, tmp_path):
    site.write("data/a.parquet", b"PAR1")
    is_waiting = threading.Event()

    def stalls(request):
        if command == "verify" or request.path.endswith(".parquet"):
            is_waiting.set()
        return is_waiting.is_set()

    site.proxy.inject("stall", when=stalls)
    arguments = [command, site.listed_url("data"), *["a.spmap"] * (command == "convert")]
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path) as process:
        assert is_waiting.wait(60)
        scratch = [each.stat().st_mode & 0o777 for each in tmp_path.iterdir()]
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT  # The store's time limit is longer.
    assert scratch == ([0o700] if command == "convert" else [])
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_the_progress_line_keeps_its_activity_during_a_wait(site, tmp_path):
    site.write("rows.txt", b"1 1:0.5 4:2\n" * 500_000)
    site.proxy.inject("stall_body", when=lambda request: request.offset == 0 and is_long(request))
    screen, terminal = os.openpty()
    arguments = [*COMMAND, "convert", site.url("rows.txt"), tmp_path / "a.spmap"]
    with subprocess.Popen(
        arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b" 50%") < 10:
            shown += os.read(screen, 4096)
        site.proxy.heal()
        while b"wrote" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert b"waiting" not in shown[shown.index(b"downloading [") :]


def is_long(request):
    return int(request.headers["range"].partition("-")[2]) > 1 << 20
