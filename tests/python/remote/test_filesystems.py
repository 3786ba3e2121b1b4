"""File systems and options of the user's."""

import base64
import io
import pickle
import types

import cloudpickle
import fsspec
import fsspec.asyn
import fsspec.spec
import pytest
import s3fs
from fsspec.implementations.http import HTTPFileSystem

import spmap
from remote.servers import ACCESS_KEY, PASSWORD, SECRET_KEY, USER
from remote.studies import SAMPLES, assert_same_samples, write_study


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "a.spmap")


def register(kind):
    kind.protocol = "mine"
    fsspec.register_implementation("mine", kind, clobber=True)


def test_buffered_files_fetch_only_what_is_asked_for(originals):
    content, sizes = originals().read_bytes(), []

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            sizes.append(end - start)
            return content[start:end]

    @register
    class Buffering(fsspec.AbstractFileSystem):
        def _open(self, path, mode, **options):
            return File(self, path, mode, size=len(content), **options)

    data = spmap.open("mine://a.spmap", cache_size=0)
    assert (data["x"].dense([7]) == spmap.open(originals())["x"].dense([7])).all()
    assert sum(sizes) < 2_000_000 < len(content)


def test_files_need_not_be_fsspecs(study):
    @register
    class Plain(fsspec.AbstractFileSystem):
        def _open(self, path, mode, block_size, autocommit, cache_options):
            return io.BytesIO(study.read_bytes())

    assert_same_samples(spmap.open("mine://a.spmap"), spmap.open(study))


def test_a_glob_does_not_get_the_listing_of_an_earlier_open(study):
    keys = ["d/p-1.spmap"]

    @register
    class Remembering(fsspec.asyn.AsyncFileSystem):
        async def _cat_file(self, path, start, end):
            return study.read_bytes()[start:end]

        async def _ls(self, path, detail=True):
            return self.dircache.setdefault(path, [{"name": key, "type": "file"} for key in keys])

        async def _exists(self, path):
            return path in keys

        def invalidate_cache(self, path=None):
            self.dircache.clear()

    first = spmap.open("mine://d/p-*")
    keys.append("d/p-2.spmap")
    assert (len(first), len(spmap.open("mine://d/p-*"))) == (SAMPLES, 2 * SAMPLES)


def test_a_protocol_on_top_of_http_has_its_paths_quoted(site, study):
    @register
    class OverWeb(HTTPFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return path.replace("mine://", site.url(""))

    site.upload(study, "a é.spmap")
    assert_same_samples(spmap.open("mine://a é.spmap"), spmap.open(study))


def test_the_requester_pays_with_any_s3fs(bucket, study, monkeypatch):
    """Older versions leave it to each caller to say so."""

    def arguments(self, method, *dicts, **given):
        merged = {key: value for each in (*dicts, given) for key, value in each.items()}
        return self._filter_kwargs(method, merged)

    monkeypatch.setattr(s3fs.S3FileSystem, "_get_s3_method_kwargs", arguments)
    spmap.open(bucket.upload(study), storage_options={"requester_pays": True})
    payers = {each.headers.get("x-amz-request-payer") for each in bucket.proxy.requests}
    assert payers == {"requester"}


def test_options_for_the_client_of_s3(bucket, study, monkeypatch):
    url = bucket.upload(study)
    with pytest.raises(PermissionError):
        spmap.open(url, storage_options={"anon": True})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    options = {
        "client_kwargs": {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY},
        "config_kwargs": {"retries": {"max_attempts": 3}, "user_agent": "mine"},
    }
    bucket.proxy.forget()
    assert len(pickle.loads(pickle.dumps(spmap.open(url, storage_options=options)))) == SAMPLES
    assert {each.headers["user-agent"].split()[0] for each in bucket.proxy.requests} == {"mine"}


def test_headers_for_a_web_server(site, study):
    site.upload(study)
    url = site.private_url(study.name).replace(f"{USER}:{PASSWORD}@", "")
    login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    headers = {"Authorization": f"Basic {login}"}
    for options in {"headers": headers}, {"client_kwargs": {"headers": headers}}:
        assert len(spmap.open(url, storage_options=options)) == SAMPLES
    with pytest.raises(PermissionError):
        spmap.open(url)
    options = {"headers": types.MappingProxyType(headers)}  # Plain pickle cannot take it.
    assert len(pickle.loads(cloudpickle.dumps(spmap.open(url, storage_options=options)))) == SAMPLES
