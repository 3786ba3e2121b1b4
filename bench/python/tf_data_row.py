"""Row I and the row `tensorflow`: a shuffled epoch of tf.data, consumed in a tf.function."""

import math
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matrices import DIGITS
from measure import Score, medians, rate_text, require, seconds_of
from workloads import Matrix, Workspace, shape_of

import spmap

#: TFRecord has no random access, so it gets the usual buffer. The others shuffle all samples.
TFRECORD_SHUFFLE_BUFFER = 10_000
AXES = ("channel", "row", "column")
#: The real digits are repeated to the size of MNIST's training set.
DIGIT_SAMPLES = 60_000

Shape = tuple[int, ...]


def axes_of(shape: Shape) -> list[str]:
    return list(AXES[1 - len(shape) :])


def write_tfrecord(path: Path, matrix: Matrix, shape: Shape) -> None:
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for first, last in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
            example = tf.train.Example()
            features = example.features.feature
            places = np.unravel_index(matrix.indices[first:last], shape[1:])
            for axis, coordinates in zip(axes_of(shape), places, strict=True):
                features[axis].int64_list.value.extend(coordinates.tolist())
            features["value"].float_list.value.extend(matrix.data[first:last].tolist())
            writer.write(example.SerializeToString())


def sparse_pipelines(
    matrix: Matrix, shape: Shape, file: Path, tfrecord: Path, batch_size: int
) -> dict[str, Any]:
    """Each yields the same SparseTensors, in an order of its own."""
    import tensorflow as tf

    entries = matrix.tocoo()
    coordinates = np.column_stack([entries.row, *np.unravel_index(entries.col, shape[1:])])
    slices = tf.data.Dataset.from_tensor_slices(tf.SparseTensor(coordinates, entries.data, shape))

    records = tf.data.TFRecordDataset(str(tfrecord), buffer_size=8 << 20)
    feature = tf.io.SparseFeature(
        axes_of(shape), "value", tf.float32, shape[1:], already_sorted=True
    )

    def parse(batch: Any) -> Any:
        return tf.io.parse_example(batch, {"x": feature})["x"]

    return {
        "spmap": spmap.open(file).to_tensorflow(batch_size, x="x", shuffle=True),
        "in-memory slices": slices.shuffle(shape[0]).batch(batch_size).prefetch(tf.data.AUTOTUNE),
        "TFRecord": records.shuffle(TFRECORD_SHUFFLE_BUFFER)
        .batch(batch_size)
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE)
        .prefetch(tf.data.AUTOTUNE),
    }


def more_pipelines(matrix: Matrix, file: Path, batch_size: int) -> dict[str, Any]:
    """Dense batches, and the way to speed up tf.data in RAM: shuffle numbers, and gather rows."""
    import tensorflow as tf

    samples, width = matrix.shape
    dense = tf.constant(matrix.toarray())
    columns, values = (
        tf.RaggedTensor.from_row_splits(array, matrix.indptr.astype(np.int64))
        for array in (matrix.indices.astype(np.int64), matrix.data)
    )

    def gather_sparse(rows: Any) -> Any:
        chosen = tf.gather(columns, rows)
        coordinates = tf.stack([chosen.value_rowids(), chosen.values], axis=1)
        shape = [tf.size(rows, tf.int64), width]
        return tf.SparseTensor(coordinates, tf.gather(values, rows).values, shape)

    def gathered(gather: Any) -> Any:
        def epoch(_: Any) -> Any:
            # One permutation is far cheaper than Dataset.shuffle, which handles each number alone.
            order = tf.random.shuffle(tf.range(samples, dtype=tf.int64))
            return tf.data.Dataset.range(0, samples, batch_size).map(
                lambda start: gather(order[start : start + batch_size]), tf.data.AUTOTUNE
            )

        return tf.data.Dataset.range(1).flat_map(epoch).prefetch(tf.data.AUTOTUNE)

    slices = tf.data.Dataset.from_tensor_slices(dense).shuffle(samples)
    return {
        "in-memory gather": gathered(gather_sparse),
        "dense spmap": spmap.open(file).to_tensorflow(batch_size, x="x", shuffle=True, dense=True),
        "dense in-memory slices": slices.batch(batch_size).prefetch(tf.data.AUTOTUNE),
        "dense in-memory gather": gathered(lambda rows: tf.gather(dense, rows)),
    }


def require_same_data(name: str, dataset: Any, matrix: Matrix, shape: Shape) -> None:
    """Compares the sum of each column, which does not depend on the order. It warms up, too."""
    sums = np.zeros(math.prod(shape[1:]))
    for batch in dataset:
        if hasattr(batch, "indices"):
            places = np.ravel_multi_index(batch.indices.numpy().T[1:], shape[1:])
            sums += np.bincount(places, batch.values.numpy(), len(sums))
        else:
            sums += batch.numpy().sum(axis=0, dtype=np.float64)
    expected = np.bincount(matrix.indices, matrix.data, len(sums))
    require(np.allclose(sums, expected, rtol=1e-9), f"{name} yields the workload")


def epoch_seconds(pipelines: Mapping[str, Any], matrix: Matrix, shape: Shape) -> dict[str, float]:
    """With "ready", the most that tf.data can pass on: one batch that is ready, over and over."""
    import tensorflow as tf

    def count_entries(dataset: Any) -> Any:
        return dataset.reduce(0, lambda count, x: count + tf.size(getattr(x, "values", x)))

    for name, dataset in pipelines.items():
        require_same_data(name, dataset, matrix, shape)
    ours = pipelines["spmap"]
    ready = tf.data.Dataset.from_tensors(next(iter(ours))).repeat(len(ours))
    consume, contenders = tf.function(count_entries, autograph=False), {}
    for name, dataset in {**pipelines, "ready": ready}.items():
        consume.get_concrete_function(dataset)
        contenders[name] = partial(seconds_of, partial(consume, dataset))
    return medians(contenders)


def row_i(space: Workspace) -> Iterator[Score]:
    if not space.selected("images"):
        return
    matrix, shape = space.matrix("images"), shape_of(space.data, "images")
    write = partial(write_tfrecord, matrix=matrix, shape=shape)
    files = space.spmap_file("images"), space.cached_file("images.tfrecord", write)
    for batch_size, must in ((512, 7.5), (32, 1.4)):
        seconds = epoch_seconds(sparse_pipelines(matrix, shape, *files, batch_size), matrix, shape)
        own, ceiling = seconds.pop("spmap"), seconds.pop("ready")
        peer = min(seconds, key=seconds.__getitem__)
        rates = (rate_text(shape[0] / each, "rows") for each in (own, seconds[peer]))
        what = f"Shuffled tf.data, {batch_size} rows, against the faster peer, {peer}"
        goal = round(0.9 * seconds[peer] / ceiling, 1)
        yield Score("I", what, "images", *rates, seconds[peer] / own, must, goal)


def row_tensorflow(space: Workspace) -> Iterator[Score]:
    if DIGITS not in space.real:
        print(f"Skipping the row tensorflow, which needs a matrix named {DIGITS}", file=sys.stderr)
        return
    import tensorflow as tf

    matrix = space.matrix(DIGITS)[:DIGIT_SAMPLES].astype(np.float32)
    shape = matrix.shape
    file = space.file("digits.spmap", partial(spmap.save, data=matrix))
    tfrecord = space.file("digits.tfrecord", partial(write_tfrecord, matrix=matrix, shape=shape))
    for batch_size in (32, 512):
        pipelines = sparse_pipelines(matrix, shape, file, tfrecord, batch_size)
        pipelines |= more_pipelines(matrix, file, batch_size)
        seconds = epoch_seconds(pipelines, matrix, shape)
        case = {"batch_size": batch_size, "samples": shape[0], "version": tf.__version__}
        space.results.add("tf.data", DIGITS, **case, **seconds)
        for peer in (name for name in pipelines if "spmap" not in name):
            own = seconds["dense spmap" if peer.startswith("dense") else "spmap"]
            rates = (rate_text(shape[0] / each, "rows") for each in (own, seconds[peer]))
            what = f"Shuffled tf.data, {batch_size} rows, against {peer}"
            yield Score("tensorflow", what, DIGITS, *rates, seconds[peer] / own)
