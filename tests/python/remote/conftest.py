"""Real servers on loopback. A test asks for a `bucket`, a `site`, or for `place` to get each."""

import itertools
import os
import shutil
from unittest import mock

import pytest

from remote import epochs, servers
from remote.places import Bucket, Site
from remote.proxy import Proxy

NAMES = (f"test-{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def s3_proxy():
    """One for all tests, since fsspec keeps file systems, and they their endpoint."""
    with Proxy() as proxy:
        yield proxy


@pytest.fixture(scope="session", autouse=True)
def client_environment(s3_proxy, tmp_path_factory):
    """No test here, and no process that it starts, can reach the user's stores or settings."""
    environment = servers.client_environment(s3_proxy.port, tmp_path_factory.mktemp("client"))
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        servers.without_fsspec_settings(),
    ):
        yield


@pytest.fixture(autouse=True)
def cache_dir(client_environment, tmp_path_factory, monkeypatch):
    """Where the cache is by default. Each test has its own, which does not exist yet."""
    home = tmp_path_factory.mktemp("cache-home")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return home / "spmap"


@pytest.fixture(scope="session")
def minio(s3_proxy, tmp_path_factory):
    """A botocore client that goes around the proxy."""
    folder = tmp_path_factory.mktemp("minio")
    with servers.required_by_test(), servers.running_minio(folder) as port:
        s3_proxy.upstream_port = port
        yield servers.s3_client(port)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def nginx(tmp_path_factory):
    """The folder that it serves, and its port."""
    folder = tmp_path_factory.mktemp("nginx")
    with servers.required_by_test(), servers.running_web_server(folder) as port:
        yield folder / "files", port
    shutil.rmtree(folder)


@pytest.fixture
def bucket(minio, s3_proxy):
    s3_proxy.reset()
    yield Bucket(minio, next(NAMES), s3_proxy)
    s3_proxy.reset()


@pytest.fixture
def site(nginx):
    files, port = nginx
    with Proxy(port) as proxy:
        yield Site(files, next(NAMES), proxy)


@pytest.fixture(params=["bucket", "site"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Gives local files and directories with the data of epochs.py, each written once."""
    folder = tmp_path_factory.mktemp("originals")

    def original(kind="file", version=0):
        path = folder / f"{kind}-{version}"
        options = {"shard_size": "5MB"} if kind == "directory" else {}
        return path if path.exists() else epochs.write(path, version, **options)

    yield original
    shutil.rmtree(folder)
