"""Make up the input of keras_images.py: sparse images of shape [3, 31, 31].

images.txt has one image per line, its label first. images.npz holds the same images as a SciPy
matrix with one row per channel. An image's label is the channel that is least sparse.
"""

import argparse

import numpy as np
import scipy.sparse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--samples", type=int, default=200_000)
samples = parser.parse_args().samples

rng = np.random.default_rng(0)
matrices = []
with open("images.txt", "wb") as text:
    for first in range(0, samples, 1000):
        labels = rng.integers(3, size=min(1000, samples - first))
        density = 0.01 + 0.03 * np.eye(3)[labels, :, None]
        lit = rng.random((len(labels), 3, 961), dtype=np.float32) < density
        images = lit * rng.integers(1, 10, lit.shape, dtype=np.uint8)
        matrices.append(scipy.sparse.csr_array(images.reshape(-1, 961), dtype=np.float32))

        # Every number is one digit, so the text can be laid out as an array of characters.
        lines = np.full((len(labels), 1 + 3 * 961, 2), ord(" "), dtype=np.uint8)
        lines[:, 0, 0] = ord("0") + labels
        lines[:, 1:, 0] = ord("0") + images.reshape(len(labels), -1)
        lines[:, -1, 1] = ord("\n")
        text.write(lines.tobytes())
scipy.sparse.save_npz("images.npz", scipy.sparse.vstack(matrices), compressed=False)
