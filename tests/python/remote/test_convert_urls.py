"""`spmap.convert` from and to URLs. The right result is always that of the local file."""

import bz2
import gzip
import os
import resource
import shutil
import signal
import tempfile
import warnings

import anndata
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import zarr

import spmap
from remote.descriptors import open_files
from remote.places import Site
from remote.servers import SECRETS
from spmap._remote import Places, downloads, session

pytestmark = pytest.mark.filterwarnings("ignore:.* leaves out ")

HEAD_BYTES = 256 << 10
MATRIX = sp.csr_matrix(np.array([[1, 0, 2], [0, 0, 3], [4, 5, 0], [0, 6, 0]], np.float32))
ROWS = "1 1:0.5 4:2\n0 2:1\n1 3:7 4:1\n"


@pytest.fixture(scope="module", autouse=True)
def one_s3_client(client_environment):
    """Making one takes longer than most tests, and it is shared while a store has it."""
    places = Places()
    places.locate(places.name("s3://unused"))
    yield


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)
    yield
    assert not [*scratch.iterdir(), *tmp_path.glob(".spmap-*"), *scratch_files(tmp_path)]


def scratch_files(folder):
    """The sizes of the open files without a name in `folder`."""
    return [each.st_size for each in open_files(f"{folder}/#")]


def many_rows(count=40_000, seed=0):
    """Far longer than the first bytes that tell a format, even when it is compressed."""
    values = np.random.default_rng(seed).integers(10**8, 10**9, (count, 2))
    return "".join(f"{row % 2} 1:{a} 7:{b}\n" for row, (a, b) in enumerate(values)).encode()


def folder_url(place, key):
    return place.listed_url(key) if isinstance(place, Site) else place.url(key)


def assert_converts_alike(local, url, **options):
    expected = spmap.convert(local, "local.spmap", force=True, sync=False, **options)
    found = spmap.convert(url, "remote.spmap", force=True, sync=False, **options)
    assert spmap.open("remote.spmap").digest == spmap.open("local.spmap").digest
    assert (found.format, found.samples) == (expected.format, expected.samples)
    assert len(found.assumed + found.left_out) == len(expected.assumed + expected.left_out)
    return found


def cells():
    obs = pd.DataFrame({"depth": range(4)}, list("abcd"))
    return anndata.AnnData(MATRIX, obs, pd.DataFrame(index=pd.Index(list("xyz"), object)))


def write_h5ad(path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells().write_h5ad(path)


def write_zarr(path):
    overridden = anndata.settings.override(allow_write_nullable_strings=True)
    with overridden, warnings.catch_warnings(action="ignore"):
        anndata.io.write_elem(zarr.open_group(path, mode="w", zarr_format=2), "/", cells())


def write_zipped_zarr(path):
    write_zarr(path.with_name("unzipped"))
    shutil.make_archive(path.with_suffix(""), "zip", path.with_name("unzipped"))


def write_parquet(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"indices": [[0, 2], [1]], "values": [[1.0, 2.0], [3.0]]}), path)


def write_partitions(path):
    for part in ("kind=a b/part-10.parquet", "kind=a b/part-2.parquet", "kind=c/000000_0"):
        write_parquet(path / part)
    (path / "_SUCCESS").touch()


def write_10x(path):
    (path / "hg19").mkdir(parents=True)
    matrix = "%%MatrixMarket matrix coordinate integer general\n2 3 2\n1 1 5\n2 3 7\n"
    (path / "hg19/matrix.mtx.gz").write_bytes(gzip.compress(matrix.encode()))
    (path / "hg19/genes.tsv").write_text("E1\tA\nE2\tB\n")
    (path / "hg19/barcodes.tsv").write_text("AA\nCC\nGG\n")
    (path / "reads.bam").write_text("not needed")


FILES = {
    "rows.txt": lambda path: path.write_bytes(many_rows()),
    "rows.gz": lambda path: path.write_bytes(gzip.compress(many_rows(), 1)),
    "rows.bz2": lambda path: path.write_bytes(bz2.compress(ROWS.encode())),
    "by extension.tns": lambda path: path.write_text("1 1 2 5\n2 2 1 7\n"),
    "a.npz": lambda path: sp.save_npz(path, MATRIX),
    "a.npy": lambda path: np.save(path, MATRIX.toarray()),
    "a.h5ad": write_h5ad,
    "a.zarr.zip": write_zipped_zarr,
    "a.parquet": write_parquet,
    "a.spmap": lambda path: spmap.save(path, MATRIX),
    "a.spmap.gz": lambda path: path.write_bytes(gzip.compress(spmap.serialize(MATRIX))),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_converts_as_it_does_locally(name, place, tmp_path):
    FILES[name](tmp_path / name)
    assert_converts_alike(name, place.upload(tmp_path / name))


@pytest.mark.parametrize("write", [write_zarr, write_partitions, write_10x])
def test_a_folder_converts_as_it_does_locally(write, place, tmp_path):
    write(tmp_path / "data")
    place.upload(tmp_path / "data", "in")
    assert_converts_alike("data", folder_url(place, "in"), keep="all")
    assert not any("bam" in request.path for request in place.proxy.requests)


def test_a_dataset_needs_no_listing(place, tmp_path):
    spmap.save("part.spmap", MATRIX)
    spmap.convert(["part.spmap"] * 2, "data", shard_size=1)
    url = place.upload(tmp_path / "data")
    place.proxy.inject(403, when=lambda request: "list-type" in request.query)
    assert_converts_alike("data", url, pack=True)


def test_a_folder_that_cannot_be_listed_says_so(site, tmp_path):
    write_10x(tmp_path / "data")
    url = site.upload(tmp_path / "data")
    with pytest.raises(PermissionError, match="cannot list"):
        spmap.convert(url, "a.spmap")
    assert_converts_alike("data", site.signed_url("data/hg19/matrix.mtx.gz"), format="10x")


def test_another_file_system(tmp_path):
    write_partitions(tmp_path / "data")
    (tmp_path / "rows.txt").write_bytes(many_rows())
    memory = fsspec.filesystem("memory")
    memory.put(str(tmp_path), "/convert", recursive=True)
    try:
        assert_converts_alike("data", "memory://convert/data", keep="all")
        assert_converts_alike("rows.txt", "memory://convert/rows.txt")
        archive = shutil.make_archive("archive", "zip", "data")
        assert_converts_alike("data/kind=c", f"zip://kind=c::{archive}")
        assert_converts_alike("rows.txt", f"file://{tmp_path}/rows.txt")
    finally:
        memory.rm("/convert", recursive=True)


def test_a_glob_is_in_natural_order_and_one_download_waits_at_a_time(place, tmp_path):
    for number in (1, 2, 10):
        (tmp_path / f"part-{number}.txt").write_bytes(many_rows(seed=number))
        place.upload(tmp_path / f"part-{number}.txt")
    (tmp_path / "part-3.txt").touch()
    place.upload(tmp_path / "part-3.txt")
    size = (tmp_path / "part-1.txt").stat().st_size
    held = []
    place.proxy.inject(lambda request: held.append(scratch_files(tmp_path).count(size)))
    assert_converts_alike("part-*.txt", folder_url(place, "part-*.txt"), source_field="part")
    assert max(held) <= 1
    assert place.proxy.answer_bytes < 3 * (size + HEAD_BYTES) + 20_000


@pytest.mark.long
def test_more_inputs_than_are_kept(site, tmp_path):
    for number in range(80):
        (tmp_path / f"{number}.txt").write_text(f"{number} 1:{number}\n")
        site.upload(tmp_path / f"{number}.txt")
    held = []
    site.proxy.inject(lambda request: held.append(len(scratch_files(tmp_path))))
    assert_converts_alike("*.txt", site.listed_url("*.txt"))
    assert 60 < max(held) < 75


@pytest.mark.parametrize("url_of", [Site.signed_url, Site.private_url])
def test_side_files_get_the_credentials_and_nothing_shows_them(url_of, site, tmp_path):
    for name, text in {"my rows": ROWS, "my rows.query": "2\n1\n", "my rows.init": "0\n"}.items():
        (tmp_path / name).write_text(text)
        site.upload(tmp_path / name)
    summary = assert_converts_alike("my rows", url_of(site, "my%20rows"), source_field="file")
    assert "qid" in spmap.open("remote.spmap").fields
    assert f"/{site.name}/my%20rows.init" in str(summary.left_out)
    assert not any(secret in str(summary) for secret in SECRETS)


def test_a_url_that_is_signed_for_one_object(bucket, tmp_path):
    (tmp_path / "rows.txt").write_bytes(many_rows())
    bucket.upload(tmp_path / "rows.txt")
    object_ = {"Bucket": bucket.name, "Key": "rows.txt"}
    assert_converts_alike("rows.txt", bucket.client.generate_presigned_url("get_object", object_))


def test_like_and_storage_options(bucket, tmp_path, monkeypatch):
    spmap.save("train.spmap", sp.csr_matrix((1, 9), dtype=np.float32))
    bucket.write("test.txt", ROWS.encode())
    like = bucket.upload(tmp_path / "train.spmap")
    wrong = bucket.storage_options | {"secret": "madeupwrongsecret"}
    with pytest.raises(PermissionError, match=bucket.url("test.txt")):
        spmap.convert(bucket.url("test.txt"), "a.spmap", storage_options=wrong)
    options = bucket.storage_options
    spmap.convert(bucket.url("test.txt"), "a.spmap", like=like, storage_options=options)
    assert spmap.open("a.spmap")["x"].shape == (3, 9)


def test_errors_name_the_url(place, tmp_path):
    with pytest.raises(FileNotFoundError, match=place.url("absent")):
        spmap.convert(place.url("absent"), "a.spmap")
    write_partitions(tmp_path / "data")
    place.upload(tmp_path / "data")
    broken = {
        "rows.txt": ROWS.encode() + b"1 2:x\n",
        "a.h5ad": b"\x89HDF\r\n\x1a\n and no more",
        "a.parquet": b"PAR1\x15 and no more",
        "data/kind=c/last.parquet": b"PAR1\x15 and no more",
    }
    for key, content in broken.items():
        place.write(key, content)
        with pytest.raises(spmap.FormatError) as caught:
            spmap.convert(folder_url(place, key.partition("/")[0]), "a.spmap")
        assert caught.value.file == folder_url(place, key)
        assert "/dev/fd" not in str(caught.value) and str(tmp_path) not in str(caught.value)


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_partition_of_a_table_with_a_log_is_refused(log, bucket, tmp_path):
    write_parquet(tmp_path / "a.parquet")
    bucket.upload(tmp_path / "a.parquet", "table/data/day=1/a.parquet")
    assert spmap.convert(bucket.url("table/data/day=1"), "a.spmap").samples == 2
    bucket.write(f"table/{log}", b"{}")
    with pytest.raises(spmap.FormatError, match="deleted rows"):
        spmap.convert(bucket.url("table/data/day=1"), "b.spmap")


def test_a_listing_cannot_lead_out_of_the_scratch_folder(site, tmp_path):
    write_parquet(tmp_path / "a.parquet")
    site.upload(tmp_path / "a.parquet", "data/a.parquet")
    site.upload(tmp_path / "a.parquet", "outside.parquet")
    links = ["a.parquet", "..%2Foutside.parquet", "../outside.parquet", "%2E%2E/", "?C=N", "/"]
    site.write("data/index.html", "".join(f'<a href="{to}">' for to in links).encode())
    assert spmap.convert(site.url("data"), "a.spmap").samples == 2
    assert not (tmp_path / "outside.parquet").exists()


def is_past_head(request):
    """Whether it asks for more of the input than tells its format."""
    last = request.headers.get("range", "-").rpartition("-")[2]
    is_download = request.method == "GET" and request.path.endswith("rows.txt")
    return is_download and (not last or int(last) > HEAD_BYTES)


@pytest.fixture
def rows(place, tmp_path):
    (tmp_path / "rows.txt").write_bytes(many_rows())
    return place.upload(tmp_path / "rows.txt")


@pytest.mark.parametrize("fault", ["cut", "cut_body", 503, "stall", "stall_body"])
def test_a_download_is_tried_again(fault, place, rows, monkeypatch):
    if fault in ("stall", "stall_body"):
        monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "1")
    place.proxy.inject(fault, times=1, when=is_past_head)
    assert_converts_alike("rows.txt", rows)
    assert place.proxy.faults == 1


@pytest.mark.long
@pytest.mark.parametrize("fault", ["cut", 503, "stall"])
def test_a_download_that_keeps_failing_is_an_error(fault, place, rows, monkeypatch):
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "1")
    place.proxy.inject(fault, when=is_past_head)
    with pytest.raises(OSError, match=rows):
        spmap.convert(rows, "a.spmap")
    assert not os.path.exists("a.spmap")


def test_a_failing_store_does_not_pass_for_a_missing_side_file(site, monkeypatch):
    monkeypatch.setattr(session, "_PAUSES_S", (0, 0))
    site.write("rows", ROWS.encode())
    site.proxy.inject(503, when=lambda request: request.path.endswith(".query"))
    with pytest.raises(OSError, match=r"rows\.query.*503"):
        spmap.convert(site.url("rows"), "a.spmap")


def test_a_server_may_ignore_ranges(place, rows):
    place.proxy.inject("cut_body", times=1, when=is_past_head)
    place.proxy.inject("strip_range")
    assert_converts_alike("rows.txt", rows)


def test_a_large_file_comes_in_parts(place, rows, monkeypatch):
    monkeypatch.setattr(downloads, "_PART_BYTES", 70_000)
    place.proxy.delay_s = 0.02
    place.proxy.inject("cut_body", times=9, when=is_past_head)
    assert_converts_alike("rows.txt", rows)
    assert place.proxy.most_under_way > 1 and place.proxy.faults == 9


@pytest.mark.parametrize("is_midway", [False, True])
def test_an_input_that_is_replaced_is_an_error(is_midway, place, rows):
    def replace(request):
        # The same size, and the same first bytes.
        place.write("rows.txt", many_rows()[:-5] + b"0000\n")
        if isinstance(place, Site):
            os.utime(place.folder / "rows.txt", (0, 0))  # nginx counts whole seconds.

    place.proxy.inject("cut_body", times=int(is_midway), when=is_past_head)
    place.proxy.inject(replace, times=1, when=is_past_head)
    with pytest.raises(OSError, match=f"{rows}.*replaced"):
        spmap.convert(rows, "a.spmap")


def test_ctrl_c_frees_the_download(site):
    site.write("rows.txt", many_rows())

    def interrupts(request):
        if is_past_head(request):
            os.kill(os.getpid(), signal.SIGINT)
        return is_past_head(request)

    site.proxy.inject("stall_body", times=1, when=interrupts)
    with pytest.raises(KeyboardInterrupt):
        spmap.convert(site.url("rows.txt"), "a.spmap")


def test_a_full_disk_is_not_taken_for_the_end(site):
    site.write("rows.txt", many_rows())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * HEAD_BYTES, limits[1]))
    try:
        with pytest.raises(OSError, match=r"rows\.txt: cannot write its copy.*too large"):
            spmap.convert(site.url("rows.txt"), "a.spmap")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_object_may_have_a_content_encoding(bucket, tmp_path):
    (tmp_path / "rows.txt").write_bytes(many_rows())
    object_ = {"Bucket": bucket.name, "Key": "rows.txt"}
    bucket.client.put_object(**object_, Body=gzip.compress(many_rows(), 1), ContentEncoding="gzip")
    assert_converts_alike("rows.txt", bucket.url("rows.txt"))
    assert_converts_alike("rows.txt", bucket.client.generate_presigned_url("get_object", object_))


def test_an_outage_loses_no_samples(site, tmp_path):
    (tmp_path / "rows.txt").write_bytes(many_rows())
    spmap.convert("rows.txt", "rows.spmap")
    url = site.upload(tmp_path / "rows.spmap")
    site.proxy.inject(403, when=lambda request: request.offset > 0 and len(site.proxy.requests) > 4)
    with pytest.raises(PermissionError):
        spmap.convert(url, "a.spmap", skip_damaged=True)
    site.proxy.heal()

    damaged = bytearray(site.read("rows.spmap"))
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "rows.spmap").write_bytes(damaged)
    assert assert_converts_alike("rows.spmap", site.upload("rows.spmap"), skip_damaged=True).lost


@pytest.mark.parametrize(
    "name", ["a.spmap", "a.npz", "a.libsvm", "a.mtx.gz", "a.h5ad", "a.parquet", "a.arrow"]
)
def test_a_target_gets_the_bytes_of_the_local_file(name, bucket, tmp_path):
    sp.save_npz("in.npz", MATRIX.tocsc())
    expected = spmap.convert("in.npz", name)
    assert spmap.convert("in.npz", bucket.url(name)) == expected
    assert bucket.keys() == [name]
    assert bucket.read(name) == (tmp_path / name).read_bytes()


def test_shards_and_appends(bucket, tmp_path):
    (tmp_path / "rows.txt").write_text(ROWS)
    source, target = bucket.upload(tmp_path / "rows.txt"), bucket.url("train")
    for one, other in (("rows.txt", "train"), (source, target)):
        spmap.convert(one, other, shard_size=1, source_field="file")
        spmap.convert(one, other, append=True, source_field="file")
    assert spmap.serialize(spmap.open(target)) == spmap.serialize(spmap.open("train"))
    assert len(spmap.open(target)) == 6


@pytest.mark.parametrize("options", [{}, {"shard_size": 1}])
def test_the_target_may_be_the_input(options, bucket):
    spmap.save("a.spmap", MATRIX)
    url = bucket.url("data")
    spmap.convert("a.spmap", url, **options)
    with pytest.raises(FileExistsError):
        spmap.convert(url, url, pack=True, **options)
    spmap.convert(url, url, pack=True, force=True, **options)
    assert spmap.open(url)["x"].encoding == "packed"
    assert (spmap.load(url) != MATRIX).nnz == 0


def test_what_is_at_the_target_stays(bucket, site, tmp_path):
    (tmp_path / "rows.txt").write_text(ROWS)
    (tmp_path / "bad.txt").write_text(ROWS + "1 2:x\n")
    for key in ("a.npz", "folder.npz/kept"):
        bucket.write(key, b"old")
    for key in ("a.npz", "folder.npz"):
        with pytest.raises(FileExistsError, match="--force"):
            spmap.convert("rows.txt", bucket.url(key))
    with pytest.raises(IsADirectoryError):
        spmap.convert("rows.txt", bucket.url("folder.npz"), force=True)
    with pytest.raises(spmap.FormatError):
        spmap.convert("bad.txt", bucket.url("a.npz"), force=True)
    assert list(map(bucket.read, bucket.keys())) == [b"old", b"old"]
    with pytest.raises((OSError, ValueError), match=site.url("a.npz")):
        spmap.convert("rows.txt", site.url("a.npz"))


def test_no_link_of_an_index_page_is_missed(site, tmp_path):
    for name in ("a", "http-1"):
        write_parquet(tmp_path / f"data/{name}.parquet")
    site.upload(tmp_path / "data")
    assert spmap.convert(site.listed_url("data"), "a.spmap").samples == 4
    assert spmap.convert(site.listed_url("data/*.parquet"), "b.spmap").samples == 4
    for name in ("b:c", "d&e"):
        site.upload(tmp_path / "data/a.parquet", f"data/{name}.parquet")
    links = [f"/{site.name}/data/a.parquet", "./b:c.parquet", "d&amp;e.parquet", "//[", "#top"]
    site.write("data/index.html", "".join(f'<a href="{to}">' for to in links).encode())
    assert spmap.convert(site.url("data"), "c.spmap").samples == 6


def test_a_subfolder_without_an_index_page_is_not_taken_for_empty(site, tmp_path):
    write_partitions(tmp_path / "data")
    site.upload(tmp_path / "data")
    site.proxy.inject(404, when=lambda request: request.path.endswith("c/"))
    with pytest.raises(FileNotFoundError, match="no index page"):
        spmap.convert(site.listed_url("data"), "a.spmap")
