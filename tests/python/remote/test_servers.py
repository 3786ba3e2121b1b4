"""The other tests prove nothing unless the servers and the proxy do what they say."""

import contextlib
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import fsspec
import psutil
import pytest

from manual import run_page
from remote import servers

CONTENT = bytes(range(256)) * 4


def read_range(url, start, end):
    filesystem, path = fsspec.url_to_fs(url)
    return filesystem.cat_file(path, start=start, end=end)


def test_the_proxy_records_and_changes_reads(place):
    place.write("a/b c", CONTENT)
    url = place.url("a/b c")
    assert read_range(url, 10, 20) == CONTENT[10:20]
    (request,) = place.proxy.requests
    assert (request.status, request.offset, request.answer_bytes) == (206, 10, 10)
    place.proxy.inject("strip_range", times=1)
    place.proxy.inject("flip", times=1)
    with contextlib.suppress(OSError, ValueError):  # The client may notice.
        read_range(url, 10, 20)
    assert (place.proxy.requests[1].status, place.proxy.requests[1].answer_bytes) == (200, 1024)
    assert sum(a != b for a, b in zip(read_range(url, 10, 20), CONTENT[10:20], strict=True)) == 1
    assert read_range(url, 10, 20) == CONTENT[10:20]


def test_the_proxy_changes_writes(bucket):
    client = servers.s3_client(bucket.proxy.port)
    bucket.write("a", b"old")
    put = {"Bucket": bucket.name, "Key": "a", "IfNoneMatch": "*"}
    with pytest.raises(client.exceptions.ClientError, match="PreconditionFailed"):
        client.put_object(Body=b"refused", **put)
    bucket.proxy.inject("strip_conditions", times=1)
    client.put_object(Body=b"new", **put)
    assert bucket.read("a") == b"new"
    bucket.remove("a")
    bucket.proxy.inject("lose_answer", times=1)
    with pytest.raises(client.exceptions.ClientError, match="PreconditionFailed"):
        client.put_object(Body=b"stored by the first try", **put)
    assert bucket.read("a") == b"stored by the first try"


def test_nginx_demands_the_secrets(site):
    site.write("a", CONTENT)
    assert read_range(site.signed_url("a"), 0, 5) == CONTENT[:5]
    assert read_range(site.private_url("a"), 0, 5) == CONTENT[:5]
    for prefix, status in ("signed", 403), ("private", 401):
        with pytest.raises(urllib.error.HTTPError, match=str(status)):
            urllib.request.urlopen(f"{site.proxy.url}/{prefix}/{site.name}/a")


def test_the_servers_listen_on_loopback_only(minio, nginx):
    children = psutil.Process().children()
    started = [each for each in children if each.name() in ("minio", "nginx")]
    assert len(started) == 2
    for server in started:
        assert {each.laddr.ip for each in server.net_connections()} <= {servers.HOST, "::1"}


def test_a_server_ends_with_a_killed_run(nginx, tmp_path):
    script = """
import pathlib, sys
from remote import servers
with servers.running_web_server(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""
    command = [sys.executable, "-c", script, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], **pipes) as run:
        run.stdout.readline()
        (server,) = psutil.Process(run.pid).children()
        port = server.net_connections()[0].laddr.port
        with socket.create_connection((servers.HOST, port), timeout=30) as connection:
            run.kill()
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_server_is_named(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    either = (pytest.skip.Exception, pytest.fail.Exception)
    with pytest.raises(either, match="needs no-such-server") as raised, servers.required_by_test():
        servers.find_program("no-such-server", "nowhere")
    assert raised.type is outcome.Exception


def test_a_page_of_the_manual_gets_a_bucket_of_its_own(bucket, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("""```python
import fsspec
filesystem, path = fsspec.url_to_fs("s3://bucket/a")
filesystem.pipe_file(path, b"abc")
print(filesystem.find("bucket"))
```""")
    assert run_page(page, tmp_path) == "['bucket/a']\n"
    assert not bucket.proxy.requests
