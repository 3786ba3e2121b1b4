"""What TensorFlow itself writes and yields, as spmap's input."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import spmap

SAMPLES = np.array([[[0, 0, 0], [0, 0, 0]], [[0, 3, 0], [4, 0, 0]], [[0, 0, 0], [0, 0, 1]]])


@pytest.mark.parametrize("dtype", ["f2", "f8", "i4", "?"])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_serialized_sparse_tensors(tmp_path, dtype, is_wrapped):
    with tf.io.TFRecordWriter(str(tmp_path / "records")) as writer:
        for number, sample in enumerate(SAMPLES.astype(dtype)):
            parts = tf.io.serialize_sparse(tf.sparse.from_dense(sample))
            strings = [tf.io.serialize_tensor(parts).numpy()] if is_wrapped else parts.numpy()
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.extend(strings)
            example.features.feature["label"].int64_list.value.append(number)
            writer.write(example.SerializeToString())
    with pytest.warns(UserWarning, match="'label'"):
        spmap.convert(tmp_path / "records", tmp_path / "alone")
    spmap.convert(tmp_path / "records", tmp_path / "labelled", label="label")
    for name in ("alone", "labelled"):
        x = spmap.open(tmp_path / name)["x"]
        assert_array_equal(x.dense(), SAMPLES.astype(dtype), strict=True)
    assert spmap.open(tmp_path / "labelled")["y"][:].tolist() == [0, 1, 2]


def test_a_dataset_of_pairs(tmp_path):
    pairs = tf.data.Dataset.from_tensor_slices((tf.sparse.from_dense(SAMPLES), [7, 8, 9]))
    spmap.save(tmp_path / "pairs", pairs)
    data = spmap.open(tmp_path / "pairs")
    assert_array_equal(data["x"].dense(), SAMPLES, strict=True)
    assert data["y"][:].tolist() == [7, 8, 9]
