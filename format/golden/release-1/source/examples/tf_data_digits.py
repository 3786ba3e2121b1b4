"""In place of TFRecord: a tf.data pipeline with augmentation, on scikit-learn's digits."""

import argparse

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

import spmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=15)
epochs = parser.parse_args().epochs

digits = load_digits()
images, labels = (digits.images / 16).astype(np.float32), digits.target
spmap.save("digits.spmap", {"x": spmap.sparse(images), "y": labels})
held_out = np.arange(len(labels)) % 4 == 0
train = spmap.open("digits.spmap").subset(~held_out)


def add_noise(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return x + tf.random.normal(tf.shape(x), stddev=0.05), y


def densify(x: tf.SparseTensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.sparse.to_dense(x), y


def accuracy_after_training(batches: tf.data.Dataset) -> float:
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Flatten(), keras.layers.Dense(10, activation="softmax")]
    model = keras.Sequential([keras.Input((8, 8)), *layers])
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    endless = batches.repeat().prefetch(tf.data.AUTOTUNE)
    model.fit(endless, epochs=epochs, steps_per_epoch=len(batches), shuffle=False, verbose=0)
    return float(np.mean(np.argmax(model(images[held_out]), axis=1) == labels[held_out]))


batches = train.to_tensorflow(32, x="x", y="y", shuffle=True)
samples = train.to_tensorflow(None, x="x", y="y", shuffle=True)
arrays = tf.data.Dataset.from_tensor_slices((images[~held_out], labels[~held_out]))
pipelines = {
    "spmap, map per batch": batches.map(densify).map(add_noise),
    "spmap, map per sample": samples.map(densify).map(add_noise).batch(32),
    "arrays in memory": arrays.shuffle(len(arrays)).batch(32).map(add_noise),
}
accuracies = {name: accuracy_after_training(pipeline) for name, pipeline in pipelines.items()}
for name, accuracy in accuracies.items():
    print(f"{name}: {accuracy:.3f}")
