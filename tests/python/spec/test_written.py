"""The specification alone is enough to read what today's writer gives for each kind of data."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from spec_reader import read

import spmap

RNG = np.random.default_rng(0)
SHAPE = (20, 3000)
SCATTERED = RNG.random(SHAPE) < 0.1
COUNTS = RNG.geometric(0.7, SHAPE) * SCATTERED
STROKES = np.repeat(RNG.random((20, 300)) < 0.2, 10, axis=1)
PIXELS = np.minimum(RNG.integers(1, 500, SHAPE), 255) * STROKES
WORDS = RNG.geometric(0.8, SHAPE) * (RNG.random(SHAPE) < 0.01)

#: Each matrix, the features that it needs, and the most bytes for each entry of its records.
KINDS = {
    "random": (RNG.random(SHAPE, np.float32) * SCATTERED, [], 4.2),
    "normalised": (np.log1p(COUNTS / COUNTS.sum(1, keepdims=True) * 1e4), ["mask", "table"], 1.2),
    "pixels": (PIXELS.astype(np.uint8), ["mask", "runs"], 0.9),
    "scaled pixels": (PIXELS.astype(np.float32) / 255, ["mask", "runs", "scaled"], 1),
    "prices": (RNG.integers(1, 10_000, SHAPE) / 100 * SCATTERED, ["scaled"], 2.6),
    "words": (WORDS, ["counts"], 1.6),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kind_of_data(kind, tmp_path):
    dense, features, most_bytes = KINDS[kind]
    matrix = scipy.sparse.csr_array(dense)
    spmap.save(tmp_path / "x.spmap", matrix, encoding="packed", sync=False)
    file = read(tmp_path / "x.spmap")
    assert file.features == {f"packed-{name}" for name in features}
    assert len(file.blocks[0]) - 64 <= most_bytes * matrix.nnz
    indices, values = zip(*file.samples("x"), strict=True)
    assert np.concatenate(indices).tolist() == matrix.indices.tolist()
    assert b"".join(values) == matrix.data.tobytes()
    assert spmap.load(tmp_path / "x.spmap").data.tobytes() == matrix.data.tobytes()


def test_a_shard_names_its_own_features_and_the_manifest_all(tmp_path):
    path = tmp_path / "data"
    # A shard for each sample, so that the first batch is cut in two.
    for kinds in (["prices", "random"], ["words"]):
        with spmap.Writer(path, encoding="packed", shard_size=1, append=True, sync=False) as writer:
            rows = np.stack([KINDS[kind][0][0] for kind in kinds], dtype=float)
            writer.extend(scipy.sparse.csr_array(rows))
    dataset = read(path)
    assert [shard.features for shard in dataset.shards] == [
        {"packed-scaled"},
        set(),
        {"packed-counts"},
    ]
    assert dataset.features == {"manifest", "packed-scaled", "packed-counts"}


def test_a_nullable_column_asks_for_no_feature(tmp_path):
    with spmap.Writer(tmp_path / "data", append=True, sync=False) as writer:
        writer.extend({"age": pd.Series([3, None], dtype="Int64")})
    dataset = read(tmp_path / "data")
    assert json.loads(dataset.field("age")["hints"]) == {"nullable": "Int64"}
    assert dataset.features == {"manifest"}
