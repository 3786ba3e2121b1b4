"""What the tests of writing to a store share."""

import numpy as np
import pytest

import spmap
from spmap._remote import Places


@pytest.fixture(scope="module", autouse=True)
def shared_client(client_environment):
    """Making a client for S3 takes longer than most writes, and calls share one that is in use."""
    places = Places()
    places.locate(places.name("s3://bucket"))
    yield


def rows(first, end):
    return {"x": np.arange(first, end, dtype=np.int64)}


def write(url, first, end, **options):
    """About 100 samples fill a shard."""
    with spmap.Writer(url, **{"shard_size": 800, **options}) as writer:
        writer.extend(rows(first, end))


def append(url, first, end, **options):
    write(url, first, end, append=True, **options)


def stored(url, field="x"):
    return spmap.open(url, cache_size=0)[field][:].tolist()


def numbers(*spans):
    return [number for span in spans for number in range(*span)]


def is_commit(request):
    return request.method == "PUT" and request.path.endswith("/MANIFEST")


def is_shard_upload(request):
    return request.method == "PUT" and request.path.endswith(".spmap")


def unlisted(bucket, key):
    """The objects in the dataset's folder that its manifest does not name."""
    manifest = bucket.read(f"{key}/MANIFEST") + b"MANIFEST"
    return [
        each for each in sorted(bucket.keys()) if each.rpartition("/")[2].encode() not in manifest
    ]


def unfinished_uploads(bucket):
    return bucket.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads", [])
