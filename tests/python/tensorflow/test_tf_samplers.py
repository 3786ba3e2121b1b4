import pytest
import tensorflow as tf

from framework_support import BY_STUDY, SAMPLERS, check_view_epoch, joined, make_view, order_of

each_sampler = pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)


def rows_of(dataset):
    return [batch.tolist() for batch in dataset.as_numpy_iterator()]


@each_sampler
@pytest.mark.parametrize("sharing", [{}, {"rank": 1, "world_size": 2, "threads": 2}])
def test_batches_follow_the_loader_without_the_samplers_field(labelled, sampler, sharing):
    options = {"shuffle": True, **sampler, **sharing}
    dataset = labelled.data.to_tensorflow(3, x="id", **options)
    for epoch in range(2):
        expected = order_of(labelled.data, 3, epoch=epoch, **options)
        assert len(dataset) == len(expected)
        assert rows_of(dataset) == expected


@each_sampler
def test_single_samples(labelled, sampler):
    dataset = labelled.data.to_tensorflow(None, x="id", shuffle=True, **sampler)
    expected = joined(order_of(labelled.data, 1, shuffle=True, **sampler))
    assert len(dataset) == len(expected)
    assert rows_of(dataset) == expected


@each_sampler
def test_a_pass_resumes_with_static_shapes(labelled, sampler):
    options = {"shuffle": True, "drop_last": True, **sampler}
    dataset = labelled.data.to_tensorflow(8, "x", "id", start=16, pad={"x": 12}, **options)
    ids = dataset.map(lambda _, ids: ids)
    assert ids.element_spec.shape == [8]
    assert rows_of(ids) == order_of(labelled.data, 8, **options)[2:]
    assert rows_of(ids) == order_of(labelled.data, 8, epoch=1, **options)


def test_a_view_of_aligned_parts_is_sampled(tmp_path):
    view = make_view(tmp_path)
    dataset = view.data.to_tensorflow(10, x="x", y="id", **BY_STUDY)
    assert dataset.element_spec[0] == tf.SparseTensorSpec((None, 3), tf.float32)
    check_view_epoch(view, dataset.map(lambda x, ids: (tf.sparse.to_dense(x), ids)))
    padded = view.data.to_tensorflow(10, x="x", y="id", pad={"x": 3}, **BY_STUDY)
    scattered = padded.map(
        lambda x, ids: (tf.einsum("bp,bpc->bc", x.values, tf.one_hot(x.indices, 3)), ids)
    )
    check_view_epoch(view, scattered)
