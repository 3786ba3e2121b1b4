"""Small data with every kind of field, for comparing what a URL gives with what its file does."""

import numpy as np

import spmap

SAMPLES = 240
GENES = [f"g{number}" for number in range(300)]


def write_study(path, seed=0, **options):
    """It is larger than what an open fetches. With a shard_size, this makes a directory."""
    rng = np.random.default_rng(seed)
    shape = SAMPLES, len(GENES)
    fields = {
        "x": spmap.sparse((rng.integers(1, 9, shape) * (rng.random(shape) < 0.3)).astype("f4")),
        "id": np.arange(SAMPLES) + 1000 * seed,
        "y": rng.integers(2, size=SAMPLES).astype("f4"),
        "weight": rng.random(SAMPLES),
        "kind": spmap.categorical([f"kind {number % 3}" for number in range(SAMPLES)]),
        "sample_name": [f"cell {seed}-{number}" for number in range(SAMPLES)],
    }
    labels = {"column_names": {"x": GENES}, "column_data": {"x": {"length": np.arange(300)}}}
    with spmap.Writer(path, sync=False, attrs={"seed": seed}, **labels, **options) as writer:
        writer.extend(fields)
    return path


def assert_same_samples(data, expected):
    np.testing.assert_array_equal(data["id"][:], expected["id"][:])
    np.testing.assert_array_equal(data["x"].dense(), expected["x"].dense())
