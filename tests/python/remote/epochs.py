"""Data for the tests of reading, in which any batch can be checked by itself."""

import contextlib
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import spmap

#: About 14 MB if plain, which takes several requests however they are merged.
SAMPLES = 7000
HEADER_BYTES = 64
#: For the slower tests. The bucket's client takes a second to import, and more for each request.
on_site_and_in_long_runs_on_bucket = pytest.mark.parametrize(
    "place", ["site", pytest.param("bucket", marks=pytest.mark.long)], indirect=True
)


@functools.cache
def matrix(version=0, samples=SAMPLES):
    """The versions differ in every value and in nothing else, so their files have one layout."""
    rng = np.random.default_rng(0)
    indptr = np.append(0, np.cumsum(rng.integers(128, 384, samples))).astype(np.int32)
    place_in_row = np.arange(indptr[-1]) - np.repeat(indptr[:-1], np.diff(indptr))
    indices = (200 * place_in_row + rng.integers(200, size=indptr[-1])).astype(np.int32)
    values = (2 * rng.integers(1, 100, indptr[-1]) + version).astype(np.float32)
    return scipy.sparse.csr_array((values, indices, indptr), (samples, 200 * 384))


def write(path, version=0, samples=SAMPLES, **options):
    """Field y has each sample's number. With a shard_size, this makes a directory."""
    with spmap.Writer(path, sync=False, **options) as writer:
        writer.extend({"x": matrix(version, samples), "y": np.arange(samples)})
    return path


def size_of(path):
    """Of a file, or of those in a folder, which may be removed meanwhile."""
    with contextlib.suppress(FileNotFoundError):
        return sum(map(size_of, path.iterdir())) if path.is_dir() else path.stat().st_size
    return 0


def check_batch(batch, version=0, samples=SAMPLES):
    """Returns the samples' numbers."""
    expected, x = matrix(version, samples)[batch["y"]], batch["x"]
    assert np.array_equal(x.indptr, expected.indptr)
    assert np.array_equal(x.indices, expected.indices)
    assert np.array_equal(x.values, expected.data)
    return batch["y"].tolist()


def check_batches(batches, version=0, samples=SAMPLES):
    return [number for batch in batches for number in check_batch(batch, version, samples)]


def blocks(data, **options):
    """Its windows are small, so that an epoch has not fetched everything at its first batch."""
    return data.batches(250, shuffle="blocks", **{"run_samples": 400, "window_runs": 3} | options)


def check_epoch(data, version=0, **options):
    assert sorted(check_batches(blocks(data, **options), version)) == list(range(SAMPLES))


def data_bytes(proxy):
    """What the server has sent, but for headers, which tell whether an object was replaced."""
    return sum(each.answer_bytes for each in proxy.requests if each.answer_bytes > HEADER_BYTES)


# A script that hangs shows where, and ends. Ctrl-C works also if the tests run in the background.
PRELUDE = """
import faulthandler, os, signal, sys
faulthandler.register(signal.SIGALRM, chain=True)
signal.alarm(100)
signal.signal(signal.SIGINT, signal.default_int_handler)
from remote.epochs import *
url = sys.argv[1]
"""


def start_script(script, *arguments, before=()):
    """The script has this module's names, and its first argument is `url`."""
    code = PRELUDE + script
    return subprocess.Popen(
        [*before, sys.executable, "-c", code, *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, status=0):
    """A process that hangs is ended, and fails the test."""
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == status, f"status {process.returncode}: {errors}"
    return output + errors
