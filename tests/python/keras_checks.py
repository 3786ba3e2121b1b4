"""Tests that hold on every Keras backend. Each backend's folder subclasses them."""

import keras
import numpy as np
import pytest

from framework_support import (
    BY_STUDY,
    PAD,
    SAMPLERS,
    SAMPLES,
    check_view_epoch,
    joined,
    make_labelled,
    make_mixed,
    make_view,
    order_of,
    run_example,
)

STEPS = 11


class Recorder(keras.Model):
    """Keeps the samples of each training step in a variable, which works when compiled too."""

    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(1)
        self.step_of = self.add_weight(shape=(SAMPLES,), initializer="zeros", trainable=False)
        self.visits = self.add_weight(shape=(SAMPLES,), initializer="zeros", trainable=False)
        self.step = self.add_weight(shape=(), initializer="zeros", trainable=False)

    def call(self, inputs, training=False):
        x, ids = inputs
        if training:
            seen = keras.ops.sum(keras.ops.one_hot(keras.ops.cast(ids, "int32"), SAMPLES), axis=0)
            self.step.assign_add(1.0)
            self.visits.assign_add(seen)
            self.step_of.assign_add(seen * self.step)
        return self.dense(x)


class PaddedSum(keras.Model):
    """Learns a factor for each column or token, and at first sums a padded sample."""

    def __init__(self):
        super().__init__()
        self.factors = keras.layers.Embedding(SAMPLES + 3, 1, embeddings_initializer="ones")

    def call(self, inputs):
        indices, values, lengths = inputs
        terms = (
            keras.ops.cast(values, "float32")
            * self.factors(values if indices is None else indices)[..., 0]
        )
        is_filled = keras.ops.arange(values.shape[1]) < lengths[:, None]
        return keras.ops.sum(keras.ops.where(is_filled, terms, 0.0), axis=1)


def batches_seen_by_fit(batches, epochs, **options):
    """For each epoch, the sorted samples of each step."""
    model, seen = Recorder(), []

    def note(*_):
        step_of, visits = (keras.ops.convert_to_numpy(v) for v in (model.step_of, model.visits))
        assert visits.max() == 1
        seen.append([np.flatnonzero(step_of == s).tolist() for s in np.unique(step_of[visits > 0])])
        for variable in (model.step_of, model.visits):
            variable.assign(np.zeros(SAMPLES))

    model.compile("sgd", "mse")
    callback = keras.callbacks.LambdaCallback(on_epoch_end=note)
    model.fit(batches, epochs=epochs, callbacks=[callback], verbose=0, **options)
    return seen


def sorted_order(data, **options):
    return [sorted(batch) for batch in order_of(data, 10, shuffle=True, **options)]


@pytest.mark.filterwarnings("ignore:.*shuffle=True")
class OnEveryBackend:
    backend = None

    @pytest.fixture
    def mixed(self, tmp_path):
        assert keras.backend.backend() == self.backend
        return make_mixed(tmp_path / "mixed.spmap")

    @pytest.mark.parametrize("keras_shuffles", [False, True])
    def test_each_epoch_of_fit_is_whole_and_new(self, mixed, keras_shuffles):
        batches = mixed.data.to_keras(10, x=["x", "id"], y="weight", shuffle=True)
        assert len(batches) == STEPS
        seen = batches_seen_by_fit(batches, 3, shuffle=keras_shuffles)
        expected = [sorted_order(mixed.data, epoch=epoch) for epoch in range(3)]
        if keras_shuffles:
            seen, expected = ([sorted(each) for each in both] for both in (seen, expected))
        assert seen == expected

    def test_a_resumed_epoch_does_not_shorten_the_later_ones(self, mixed):
        options = {"epoch": 4, "start": 30}
        batches = mixed.data.to_keras(10, x=["x", "id"], y="weight", shuffle=True, **options)
        seen = batches_seen_by_fit(batches, 3, shuffle=False)
        assert seen[0] == sorted_order(mixed.data, **options)
        assert seen[1:] == [sorted_order(mixed.data, epoch=epoch) for epoch in (5, 6)]

    def test_a_peek_does_not_use_up_an_epoch(self, mixed):
        batches = mixed.data.to_keras(10, x="id", shuffle=True)
        next(iter(batches))
        for epoch in range(2):
            rows = joined(np.asarray(batch).tolist() for batch in batches)
            assert rows == joined(order_of(mixed.data, 10, shuffle=True, epoch=epoch))

    def test_sparse_targets_and_weights_reach_the_loss(self, mixed):
        model = keras.Sequential([keras.Input((12,)), keras.layers.Dense(12)])
        model.compile("sgd", "mse")
        batches = mixed.data.to_keras(10, x="x", y="x", sample_weight="weight")
        expected = model.evaluate(mixed.x, mixed.x, 10, sample_weight=mixed.weight, verbose=0)
        assert model.evaluate(batches, verbose=0) == pytest.approx(expected, rel=1e-5)

    def test_several_inputs_without_a_target_are_predicted_in_file_order(self, mixed):
        inputs = [keras.Input((12,)), keras.Input((3, 4, 5))]
        flat = keras.layers.Concatenate()([inputs[0], keras.layers.Flatten()(inputs[1])])
        batches = mixed.data.to_keras(10, x=["x", "image"], dense=True)
        predictions = keras.Model(inputs, flat).predict(batches, verbose=0)
        assert np.array_equal(predictions, np.hstack([mixed.x, mixed.image.reshape(SAMPLES, -1)]))

    @pytest.mark.parametrize("name", ["x", "tokens"])
    def test_a_padded_field_is_one_input(self, mixed, name):
        model = PaddedSum()
        sums = model.predict(mixed.data.to_keras(10, x=name, pad=PAD), verbose=0)
        assert sums.tolist() == [sample.sum() for sample in getattr(mixed, name)]
        model.compile("adam", "mse", jit_compile=self.backend != "torch")
        batches = mixed.data.to_keras(10, x=name, y="weight", pad=PAD, drop_last=True)
        first, second = model.fit(batches, epochs=2, shuffle=False, verbose=0).history["loss"]
        assert second < first

    @pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
    def test_a_sampler_sets_the_length_and_the_order(self, tmp_path, sampler):
        data = make_labelled(tmp_path / "labelled.spmap").data
        batches = data.to_keras(10, x="id", shuffle=True, **sampler)
        for epoch in range(2):
            expected = order_of(data, 10, shuffle=True, epoch=epoch, **sampler)
            assert len(batches) == len(expected)
            assert [np.asarray(batch).tolist() for batch in batches] == expected

    def test_fit_takes_the_short_batches_of_within(self, tmp_path):
        data = make_labelled(tmp_path / "labelled.spmap").data
        batches = data.to_keras(10, x=["x", "id"], y="weight", shuffle=True, within="site")
        seen = batches_seen_by_fit(batches, 2, shuffle=False)
        assert seen == [sorted_order(data, within="site", epoch=epoch) for epoch in range(2)]

    def test_a_view_of_aligned_parts_is_sampled(self, tmp_path):
        view = make_view(tmp_path)
        check_view_epoch(view, view.data.to_keras(10, x="x", y="id", dense=True, **BY_STUDY))

    def test_images_example(self, tmp_path):
        keras.utils.set_random_seed(0)
        run_example("make_images.py", tmp_path, "--samples", 1100)
        result = run_example("keras_images.py", tmp_path, "--epochs", 4)
        assert result.data["x"].shape == (1100, 3, 31, 31)
        assert result.same
        assert result.history.history["accuracy"][-1] > 0.9

    def test_sparse_example(self, tmp_path):
        keras.utils.set_random_seed(0)
        sizes = ("--samples", 1000, "--features", 40, "--epochs", 4)
        result = run_example("keras_sparse.py", tmp_path, *sizes)
        assert result.history.params["steps"] == 25
        assert result.history.history["val_accuracy"][-1] > 0.85
        expected = result.model.predict(result.matrix.toarray(), verbose=0)[:, 0]
        np.testing.assert_allclose(result.predictions, expected, atol=1e-5)


class WithoutTensorFlow(OnEveryBackend):
    @pytest.mark.parametrize("name", ["tokens", "name"])
    def test_a_ragged_field_is_refused_by_name(self, mixed, name):
        with pytest.raises(TypeError, match=f"field '{name}'.*Keras on {self.backend}"):
            mixed.data.to_keras(10, x=name)

    def test_single_samples_are_refused(self, mixed):
        with pytest.raises(ValueError, match="batch_size cannot be None"):
            mixed.data.to_keras(None, x="x")

    def test_a_batch_number_is_checked(self, mixed):
        batches = mixed.data.to_keras(10, x="id")
        assert batches[-1].tolist() == [100, 101, 102]
        with pytest.raises(IndexError, match="epoch of 11 batches"):
            batches[STEPS]

    def test_blocks_out_of_turn_are_warned_of(self, mixed):
        with pytest.warns(UserWarning, match="shuffle=False"):
            mixed.data.to_keras(10, x="x", shuffle="blocks")[5]
