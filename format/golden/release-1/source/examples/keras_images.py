"""Stream mostly empty images from a text file, and train a Keras convolution on them.

Run make_images.py first, in the same folder. Any Keras backend works.
"""

import argparse
import resource

import numpy as np
import scipy.sparse

import spmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=1)
epochs = parser.parse_args().epochs

with open("images.txt") as lines, spmap.Writer("images.spmap") as writer:
    for line in lines:
        numbers = np.fromstring(line, dtype=np.float32, sep=" ")
        writer.append({"x": spmap.sparse(numbers[1:].reshape(3, 31, 31)), "y": int(numbers[0])})
data = spmap.open("images.spmap")
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
dense_mb = 4 * np.prod(data["x"].shape) / 1e6
print(f"wrote {data['x']} with a peak of {peak_mb:.0f} MB; dense it takes {dense_mb:.0f} MB")

# A matrix with one row per channel gives the same tensor.
spmap.save("matrix.spmap", scipy.sparse.load_npz("images.npz"), shape=(-1, 3, 31, 31))
ours, theirs = data["x"][:], spmap.open("matrix.spmap")["x"][:]
same = ours.shape == theirs.shape and all(
    np.array_equal(getattr(ours, part), getattr(theirs, part))
    for part in ("indptr", "indices", "values")
)
print("the same tensor from the matrix:", same)

import keras  # noqa: E402 - imported late, so that the peak above is the writer's

model = keras.Sequential(
    [
        keras.Input((31, 31, 3)),
        keras.layers.Conv2D(8, 3, strides=2, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(3, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
# Convolutions need dense input, and on a CPU channels last. Only one batch is dense at a time.
batches = data.to_keras(64, x="x", y="y", shuffle=True, dense=True, axes={"x": (1, 2, 0)})
history = model.fit(batches, epochs=epochs, shuffle=False)
