"""examples/http_epoch.cpp, which fills the C++ interface for stores with libcurl."""

import os
import subprocess
from pathlib import Path

import pytest

from manual import ROOT
from remote import epochs, servers

BUILD = Path(os.environ.get("SPMAP_BUILD_DIR", ROOT / "build"))


@pytest.fixture
def program():
    with servers.required_by_test():
        if not (BUILD / "examples/http_epoch").exists():
            raise servers.MissingServer("needs examples/http_epoch, which is built with libcurl")
    return BUILD / "examples/http_epoch"


def run(program, url, status=0):
    result = subprocess.run([program, url], capture_output=True, text=True, timeout=120)
    output = result.stdout + result.stderr
    assert result.returncode == status, output
    assert not any(secret in output for secret in servers.SECRETS)
    return output


def all_read():
    return f"Read {epochs.SAMPLES} samples with {epochs.matrix().nnz} entries"


def test_only_the_example_links_libcurl(program):
    def needs_curl(path):
        return "curl" in subprocess.check_output(
            ["readelf", "-W", "-d", "--dyn-syms", path], text=True
        )

    assert needs_curl(program)
    for other in ("lib/libspmap.so", "lib/convert/libspmap-convert.so", "tools/spmap"):
        assert not needs_curl(BUILD / other)


@pytest.mark.parametrize("kind", ["file", "directory"])
@pytest.mark.parametrize("guard", ["url", "signed_url", "private_url"])
def test_it_reads_an_epoch_and_the_next_from_the_cache(program, site, originals, kind, guard):
    site.upload(originals(kind), "data")
    url, size = getattr(site, guard)("data"), epochs.size_of(originals(kind))
    assert all_read() in run(program, url)
    assert 0.99 * size <= site.proxy.answer_bytes <= 1.05 * size
    site.proxy.forget()
    assert all_read() in run(program, url)
    assert site.proxy.answer_bytes < 100_000


@pytest.mark.parametrize("fault", ["cut", "cut_body", 503])
def test_passing_failures_are_tried_again(program, site, originals, fault):
    site.proxy.inject(fault, times=2, when=lambda request: request.offset > 0)
    assert all_read() in run(program, site.upload(originals(), "data.spmap"))
    assert site.proxy.faults == 2


def test_lasting_failures_are_named(program, site, originals):
    site.upload(originals(), "data.spmap")
    assert "no such file" in run(program, site.signed_url("missing.spmap"), 1)
    assert "403" in run(program, site.signed_url("data.spmap") + "wrong", 1)
    site.write("cut.spmap", originals().read_bytes()[:100_000])
    assert "truncated" in run(program, site.url("cut.spmap"), 1)
    assert 416 in [request.status for request in site.proxy.requests]
    for ignored_from in (1, 0):
        site.proxy.inject("strip_range", when=lambda request, n=ignored_from: request.offset >= n)
        assert "range" in run(program, site.private_url("data.spmap"), 1).lower()
