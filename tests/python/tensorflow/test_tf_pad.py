import numpy as np
import pytest
import tensorflow as tf

import spmap
from framework_support import PAD, SAMPLES, check_mixed_padded, order_of


@pytest.mark.parametrize(
    "options",
    [{}, {"drop_last": True}, {"drop_last": True, "world_size": 2, "threads": 2}],
)
def test_every_kind_of_field_is_padded(mixed, options):
    batches = list(mixed.data.to_tensorflow(10, shuffle=True, pad=PAD, **options))
    expected = order_of(mixed.data, 10, shuffle=True, **options)
    assert [batch["id"].numpy().tolist() for batch in batches] == expected
    for batch in batches:
        check_mixed_padded(mixed, batch)


@pytest.mark.parametrize(("drop_last", "size"), [(True, 10), (False, None)])
def test_drop_last_makes_the_batch_axis_of_every_field_static(mixed, drop_last, size):
    dataset = mixed.data.to_tensorflow(10, pad={"x": 12}, drop_last=drop_last)
    assert dataset.element_spec == {
        "x": spmap.PaddedBatch(
            tf.TensorSpec((size, 12), tf.int32),
            tf.TensorSpec((size, 12), tf.float32),
            tf.TensorSpec((size,), tf.int32),
        ),
        "image": tf.SparseTensorSpec((size, 3, 4, 5), tf.float32),
        "id": tf.TensorSpec((size,), tf.int64),
        "weight": tf.TensorSpec((size,), tf.float32),
        "tokens": tf.RaggedTensorSpec((size, None), tf.int64, 1, tf.int64),
        "name": tf.TensorSpec((size,), tf.string),
    }
    images = dataset.map(lambda batch: tf.sparse.to_dense(batch["image"]))
    assert np.array_equal(np.concatenate(list(images)), mixed.image[: 100 if size else None])


def test_an_xla_step_is_traced_once(mixed):
    traces = []

    @tf.function(jit_compile=True)
    def step(x, tokens):
        traces.append(None)
        sums = tf.reduce_sum(x.values * tf.gather(tf.range(12.0), x.indices), axis=1)
        return sums + tf.cast(tokens.lengths, tf.float32)

    options = {"shuffle": True, "drop_last": True, "pad": PAD}
    for inputs, ids in mixed.data.to_tensorflow(10, ["x", "tokens"], "id", **options).repeat(2):
        rows = ids.numpy()
        assert np.array_equal(step(*inputs), mixed.x[rows] @ range(12) + rows % 4)
    assert len(traces) == 1


def test_single_samples_can_be_batched_again(mixed):
    samples = mixed.data.to_tensorflow(None, pad=PAD, drop_last=True)
    assert len(samples) == SAMPLES
    assert samples.element_spec["tokens"].values == tf.TensorSpec([3], tf.int64)
    [batch] = samples.batch(SAMPLES)
    check_mixed_padded(mixed, batch)


def test_indices_past_32_bits():
    wide = spmap.SparseBatch([0, 1], [2**40 - 1], [1.0], (1, 2**40))
    [batch] = spmap.restore(spmap.serialize(wide)).to_tensorflow(1, x="x", pad={"x": 2})
    assert batch.indices.numpy().tolist() == [[2**40 - 1, 0]]


def test_errors(mixed):
    with pytest.raises(ValueError, match=r"'x'.*pad contradicts dense"):
        mixed.data.to_tensorflow(10, x="x", pad=PAD, dense=True)
    with pytest.raises(tf.errors.OpError, match="sample 3: it has 3 items, but pad is 2"):
        list(mixed.data.to_tensorflow(2, x="tokens", pad={"tokens": 2}))
