"""The options reach the library, and survive pickles and states. tests/loader checks the draws."""

import json
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import spmap
from framework_support import SAMPLERS, SAMPLES, joined, make_labelled

each_sampler = pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)


@pytest.fixture
def labelled(path):
    return make_labelled(path)


def order(batches):
    return [batch["id"].tolist() for batch in batches]


def test_weights_are_a_field_or_anything_like_an_array(labelled):
    data, weight = labelled.data, labelled.weight
    options = {"shuffle": True, "samples_per_epoch": 30_000}
    expected = order(data.batches(1000, weights="weight", **options))
    counts = np.bincount(np.array(joined(expected)) % 4) / 30_000
    np.testing.assert_allclose(
        counts, np.bincount(np.arange(SAMPLES) % 4, weight) / weight.sum(), atol=0.015
    )
    assert counts[0] == 0
    strided = np.repeat(weight, 2).astype(">f2")[::2]
    for given in (weight, weight.astype(int).tolist(), strided, pd.Series(weight), data["weight"]):
        assert order(data.batches(1000, weights=given, **options)) == expected


def test_an_array_of_weights_is_copied(labelled):
    weights = np.eye(SAMPLES)[7]
    loader = labelled.data.batches(50, shuffle=True, weights=weights)
    weights[:] = 1
    for each in (loader, pickle.loads(pickle.dumps(loader))):
        assert joined(order(each)) == [7] * SAMPLES


def test_weights_count_the_samples_of_a_view(labelled):
    view = labelled.data.subset([90, 3, 41])
    assert set(joined(order(view.batches(2, True, weights=[0, 0, 5], samples_per_epoch=9)))) == {41}


def test_balance_draws_each_value_equally_often(labelled):
    loader = labelled.data.batches(1000, True, balance="label", samples_per_epoch=30_000)
    counts = Counter(joined(batch["label"].tolist() for batch in loader))
    assert [counts[label] / 30_000 for label in range(3)] == pytest.approx([1 / 3] * 3, abs=0.015)


@pytest.mark.parametrize("shuffle", [False, True])
def test_within_keeps_values_apart(labelled, shuffle):
    loader = labelled.data.batches(10, shuffle, within="site")
    assert len(loader) == 6 + 5 + 1
    batches = list(loader)
    assert [len(set(batch["site"])) for batch in batches] == [1] * 12
    assert sorted(joined(order(batches))) == list(range(SAMPLES))


@each_sampler
def test_a_loader_resumes_from_its_state_or_its_pickle(labelled, sampler):
    loader = labelled.data.batches(8, True, seed=5, threads=2, **sampler)
    batches = iter(loader)
    next(batches), next(batches)
    state = json.loads(json.dumps(loader.state_dict()))
    assert 0 < state["sampler"] < 2**53
    assert state["batch_size"] == (8 if "within" in sampler else 0)
    resumed, unpickled = (
        labelled.data.batches(8, True, **sampler),
        pickle.loads(pickle.dumps(loader)),
    )
    resumed.load_state_dict(state)
    assert order(resumed) == order(unpickled) == order(batches) != []
    assert order(resumed) == order(unpickled) == order(loader)


@each_sampler
def test_a_state_within_an_epoch_needs_the_same_sampler(labelled, sampler):
    loaders = labelled.data.batches(8, True), labelled.data.batches(8, True, **sampler)
    for saving, loading in (loaders, loaders[::-1]):
        saving.set_epoch(7)
        loading.load_state_dict(saving.state_dict())
        next(iter(saving))
        with pytest.raises(ValueError, match="within an epoch"):
            loading.load_state_dict(saving.state_dict())


def test_states_and_pickles_without_a_sampler_are_as_they_were(labelled):
    loader = labelled.data.batches(8, True, start=16)
    assert list(loader.state_dict()) == [
        *("seed", "epoch", "start", "shuffle", "samples", "world_size"),
        *("run_samples", "window_runs", "choice", "content"),
    ]
    remake, (data, options, *rest) = loader.__reduce__()
    added = ("weights", "balance", "within", "samples_per_epoch", "pad", "fields")
    old_options = {key: value for key, value in options.items() if key not in added}
    assert order(remake(data, old_options, *rest)) == order(loader)


def test_a_position_that_was_pickled_before_the_samplers_loads():
    state = {"seed": 1, "epoch": 2, "start": 3, "shuffle": "full", "samples": 9, "world_size": 1}
    state |= {"run_samples": 0, "window_runs": 0, "choice": 5, "content": 6}
    numbers = [1 if value == "full" else value for value in state.values()]
    position = spmap._core.Position.__new__(spmap._core.Position)
    position.__setstate__(np.array([*numbers, *numbers, 4, 0, 2], np.uint64).tobytes())
    assert position.next == state
    assert position.begin() == (5, 2, 3)
    assert position.repeats(0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"weights": "z"}, KeyError, "'z'"),
        ({"weights": ""}, KeyError, "''"),
        ({"balance": ""}, KeyError, "''"),
        ({"within": 0}, TypeError, "within takes the name"),
        ({"balance": np.zeros(SAMPLES)}, TypeError, "balance takes the name"),
        ({"weights": 2.0}, ValueError, r"weights.*shape \(\)"),
        ({"weights": np.ones((SAMPLES, 1))}, ValueError, r"weights.*shape \(103, 1\)"),
        ({"weights": ["1"] * SAMPLES}, TypeError, "weights"),
        ({"weights": [1j] * SAMPLES}, TypeError, "weights"),
        ({"weights": {0: 1.0}}, TypeError, "weights"),
        ({"weights": [1.0] * 5}, ValueError, "103"),
        ({"weights": []}, ValueError, "103"),
        ({"weights": [1] * 102 + [-1]}, ValueError, "sample 102"),
        ({"weights": [1] * 102 + [None]}, ValueError, "sample 102"),
        ({"weights": np.ma.masked_equal(np.arange(SAMPLES), 7)}, ValueError, "sample 7"),
        ({"weights": "weight", "balance": "label"}, ValueError, "balance"),
        ({"weights": "weight", "shuffle": False}, ValueError, "shuffle"),
        ({"within": "site", "shuffle": "blocks"}, ValueError, "blocks"),
        ({"samples_per_epoch": 5}, ValueError, "samples_per_epoch"),
        ({"balance": "label", "samples_per_epoch": 5.0}, TypeError, "samples_per_epoch"),
        ({"balance": "label", "samples_per_epoch": -1}, ValueError, "samples_per_epoch"),
    ],
)
def test_bad_options_are_refused_before_the_first_batch(labelled, options, error, message):
    with pytest.raises(error, match=message):
        labelled.data.batches(8, **{"shuffle": True, **options})


def test_categories_are_no_weights_and_a_bad_one_is_named_as_in_its_file():
    fields = {"kind": spmap.categorical(list("abab")), "w": [1, 1, 1, -1]}
    data = spmap.restore(spmap.serialize(fields))
    for weights in "kind", data["kind"]:
        with pytest.raises(TypeError, match="balance"):
            data.batches(2, shuffle=True, weights=weights)
    with pytest.raises(ValueError, match="sample 3: weights must be finite and not negative"):
        data.subset([2, 3]).batches(2, shuffle=True, weights="w")
