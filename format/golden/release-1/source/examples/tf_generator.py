"""Store what a generator yields, whatever its shapes, and get a dataset with static ones."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import spmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--samples", type=int, default=1000)
samples = parser.parse_args().samples


def generate() -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for number in range(samples):
        places = rng.integers([1, 40, 50], size=(6, 3))
        values = (rng.normal(size=6) + 1j * rng.normal(size=6)).astype(np.complex64)
        yield {
            "spectrum": tf.SparseTensor(places, values, dense_shape=(1, 40, 50)),
            "position": tf.constant(rng.random(3), tf.float32),
            "tokens": spmap.ragged(rng.integers(100, size=number % 7)),
            "name": f"sample {number}",
        }


spmap.save("mixed.spmap", generate())
data = spmap.open("mixed.spmap")

spectrum = data["spectrum"]
print("from the metadata alone:", spectrum.shape, spectrum.dtype)
print("squeezed:", spectrum.squeeze(1).shape)
total = spectrum.squeeze(1).sum()
print(f"the sum of all samples: shape {total.shape}, {total.nnz} entries")

batches = data.to_tensorflow(32)
for name, spec in batches.element_spec.items():
    print(name, spec)
print("batches:", sum(1 for _ in batches))
