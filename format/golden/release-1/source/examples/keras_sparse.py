"""Train a Keras model on a SciPy matrix and its labels, from sparse batches of 32."""

import argparse

import keras
import numpy as np
import scipy.sparse

import spmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--samples", type=int, default=20_000)
parser.add_argument("--features", type=int, default=1000)
parser.add_argument("--epochs", type=int, default=5)
args = parser.parse_args()

rng = np.random.default_rng(0)
shape = (args.samples, args.features)
matrix = scipy.sparse.random_array(shape, density=10 / args.features, dtype=np.float32, rng=rng)
labels = (matrix @ rng.normal(size=args.features) > 0).astype(np.float32)
spmap.save("train.spmap", {"x": matrix, "y": labels})

data = spmap.open("train.spmap")
train, validation = data.split([0.8, 0.2], seed=0)

# Batches are sparse on the TensorFlow backend, and dense on the others.
inputs = keras.Input((args.features,), sparse=keras.backend.backend() == "tensorflow")
model = keras.Model(inputs, keras.layers.Dense(1, activation="sigmoid")(inputs))
model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy", metrics=["accuracy"])
history = model.fit(
    train.to_keras(32, x="x", y="y", shuffle=True),
    validation_data=validation.to_keras(32, x="x", y="y"),
    epochs=args.epochs,
    shuffle=False,  # spmap shuffles
)

predictions = model.predict(data.to_keras(32, x="x"))[:, 0]  # in file order
print(f"accuracy on all samples: {np.mean((predictions > 0.5) == labels):.3f}")
