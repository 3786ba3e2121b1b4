"""`to_xgboost` against XGBoost on the same data in memory."""

import ctypes
import functools
import gc
import itertools
import os
import signal

import numpy as np
import pytest
import scipy.sparse
import xgboost

import spmap
from framework_support import (
    BY_STUDY,
    SAMPLERS,
    SAMPLES,
    VALUE_TYPES,
    joined,
    make_damaged,
    make_labelled,
    make_mixed,
    make_view,
    order_of,
)

KINDS = [xgboost.DMatrix, xgboost.QuantileDMatrix, xgboost.ExtMemQuantileDMatrix]
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def in_a_folder_for_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with xgboost.config_context(nthread=1):
        yield
        gc.collect()  # XGBoost removes its files by relative paths.


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return make_mixed(tmp_path_factory.mktemp("mixed") / "mixed.spmap")


def in_memory(fields):
    return spmap.restore(spmap.serialize(fields))


def with_nan(matrix):
    """What XGBoost sees: absent entries are missing."""
    if isinstance(matrix, np.ndarray):
        return matrix
    entries, dense = matrix.tocoo(), np.full(matrix.shape, np.nan, np.float32)
    dense[entries.row, entries.col] = entries.data
    return dense


def one_pass(iterator):
    batches = []
    iterator.reset()
    while iterator.next(lambda **arguments: batches.append(arguments)):
        pass
    return batches


def features_of(iterator):
    return np.vstack([with_nan(batch["data"]) for batch in one_pass(iterator)])


def check_training(kind, iterator, x, y, weight=None, **parameters):
    whole, streamed = xgboost.DMatrix(x, y, weight=weight), kind(iterator)
    assert (streamed.num_row(), streamed.num_col()) == x.shape
    expected = xgboost.train(parameters, whole, 5).predict(whole)
    assert len(np.unique(expected)) > 1
    model = xgboost.train(parameters, streamed, 5)
    np.testing.assert_array_equal(model.predict(whole), expected)
    np.testing.assert_array_equal(model.predict(streamed), expected)


@each_kind
@pytest.mark.parametrize("batch_size", [1, 25, 1000])
def test_training_gives_the_predictions_of_the_scipy_matrix(mixed, kind, batch_size):
    labels = mixed.x[:, :6].sum(axis=1) > 5
    iterator = mixed.data.assign(y=labels).to_xgboost(batch_size, "x", "y", "weight")
    assert isinstance(iterator, xgboost.DataIter)
    matrix = scipy.sparse.csr_array(mixed.x)
    check_training(kind, iterator, matrix, labels, mixed.weight, objective="binary:logistic")


@each_kind
def test_columns_with_far_more_values_than_bins(kind):
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.random_array((20_000, 4), density=0.5, rng=rng, dtype="f4", format="csr")
    fields = {"x": matrix, "y": matrix @ [1, -2, 3, 0], "w": rng.random(20_000)}
    check_training(kind, in_memory(fields).to_xgboost(3000, *fields), *fields.values())


@each_kind
def test_a_stored_zero_is_not_missing(kind):
    is_stored = np.arange(60) % 3 == 0
    arrays = np.zeros(20, "f4"), np.ones(20, "i4"), np.cumsum([0, *is_stored])
    matrix = scipy.sparse.csr_array(arrays, (60, 3))
    iterator = in_memory({"x": matrix, "y": is_stored}).to_xgboost(16, "x", "y")
    check_training(kind, iterator, matrix, is_stored)


@each_kind
@pytest.mark.parametrize(("filling", "empty_columns"), [(0, 3), (1, 0)])
def test_batches_without_entries_or_with_all(mixed, kind, filling, empty_columns):
    x = np.pad(mixed.x, [(0, 0), (0, empty_columns)])
    x[:20] = x[40:60] = x[100:] = filling
    iterator = in_memory({"x": spmap.sparse(x), "y": mixed.weight}).to_xgboost(20, "x", "y")
    check_training(kind, iterator, scipy.sparse.csr_array(x), mixed.weight)


@each_kind
def test_the_zeros_of_dense_output_are_values(mixed, kind):
    flat = mixed.image.reshape(SAMPLES, -1)
    stored_dense = mixed.data.assign(image=mixed.image).to_xgboost(30, "image", "weight")
    for iterator in (stored_dense, mixed.data.to_xgboost(30, "image", "weight", dense=True)):
        np.testing.assert_array_equal(features_of(iterator), flat)
        check_training(kind, iterator, flat, mixed.weight)


@each_kind
def test_the_fields_of_a_list_stand_side_by_side(mixed, kind):
    plain = np.where(mixed.x == 9, np.nan, mixed.x)
    iterator = mixed.data.assign(plain=plain).to_xgboost(30, ["image", "plain", "id"], "weight")
    image = np.where(mixed.image == 0, np.nan, mixed.image).reshape(SAMPLES, -1)
    expected = np.column_stack([image, plain, mixed.id])
    np.testing.assert_array_equal(features_of(iterator), expected)
    check_training(kind, iterator, expected, mixed.weight)


def test_lists_of_one_kind_and_the_order_of_axes(mixed):
    both = np.column_stack([mixed.image.transpose(0, 2, 3, 1).reshape(SAMPLES, -1), mixed.x])
    iterator = mixed.data.to_xgboost(30, ["image", "x"], dense=True, axes=(1, 2, 0))
    np.testing.assert_array_equal(features_of(iterator), both)
    twice = np.tile(np.where(mixed.x == 0, np.nan, mixed.x), 2)
    np.testing.assert_array_equal(features_of(mixed.data.to_xgboost(30, ["x", "x"])), twice)


@each_kind
@pytest.mark.parametrize("y", [["weight", "id"], "x"], ids=str)
def test_several_labels(mixed, kind, y):
    labels = mixed.x if y == "x" else np.column_stack([mixed.weight, mixed.id])
    matrix = scipy.sparse.csr_array(mixed.image.reshape(SAMPLES, -1))
    check_training(kind, mixed.data.to_xgboost(30, "image", y), matrix, labels)


@pytest.mark.parametrize("name", [name for name in VALUE_TYPES if "complex" not in name])
def test_every_real_type(mixed, name):
    import ml_dtypes

    values = mixed.x.astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    data = in_memory({"x": spmap.sparse(values), "plain": values, "y": values[:, 0].copy()})
    expected = values.astype("f4")
    for x, matrix in (("x", scipy.sparse.csr_array(expected)), ("plain", expected)):
        iterator = data.to_xgboost(50, x, "y")
        check_training(xgboost.QuantileDMatrix, iterator, matrix, expected[:, 0])


def test_the_filling_of_a_padded_field_is_missing(mixed):
    pairs = [np.column_stack([tokens, -tokens]) for tokens in mixed.tokens]
    data = mixed.data.assign(pairs=spmap.ragged(pairs))
    iterator = data.to_xgboost(30, ["x", "tokens", "pairs"], pad={"x": 12, "tokens": 3, "pairs": 4})
    expected = np.full((SAMPLES, 12 + 3 + 8), np.nan)
    expected[:, :12] = np.where(mixed.x == 0, np.nan, mixed.x)
    for row, tokens in enumerate(mixed.tokens):
        expected[row, 12 : 12 + len(tokens)] = tokens
        expected[row, 15 : 15 + 2 * len(tokens)] = pairs[row].ravel()
    np.testing.assert_array_equal(features_of(iterator), expected)


def test_a_missing_category_is_a_missing_value():
    codes = np.array([0, -1, 1, 0])
    content = spmap.serialize(
        {"named": codes, "plain": codes}, category_names={"named": ["a", "b"]}
    )
    iterator = spmap.restore(content).to_xgboost(3, ["named", "plain"])
    np.testing.assert_array_equal(features_of(iterator).T, [[0, np.nan, 1, 0], codes])


@each_kind
@pytest.mark.parametrize(
    "options",
    [
        {"seed": 3, "epoch": 2, "threads": 2},
        {"start": 20, "drop_last": True},
        {"rank": 1, "world_size": 2},
        {"shuffle": "blocks", "run_samples": 8},
        *SAMPLERS.values(),
    ],
    ids=lambda options: "+".join(options),
)
def test_every_pass_has_the_order_of_the_plain_loader(tmp_path, kind, options):
    held, options = make_labelled(tmp_path / "labelled.spmap"), {"shuffle": True} | options
    order = order_of(held.data, 10, **options)
    iterator = held.data.to_xgboost(10, "x", "number", sample_numbers="number", **options)
    assert iterator.next(lambda **_: None)
    for _ in range(2):
        assert [batch["label"].tolist() for batch in one_pass(iterator)] == order
        assert not iterator.next(lambda **_: None)
    rows = joined(order)
    check_training(kind, iterator, scipy.sparse.csr_array(held.x[rows]), rows)


@each_kind
def test_a_view_with_named_columns(tmp_path, kind):
    data = make_view(tmp_path).data
    rows = joined(order_of(data, 10, **BY_STUDY))
    iterator = data.to_xgboost(10, "x", "id", **BY_STUDY)
    check_training(kind, iterator, data["x"][rows].to_scipy(), rows)
    matrix = kind(iterator)
    matrix.feature_names = data["x"].column_names
    assert set(xgboost.train({}, matrix, 5).get_score()) == {"g4", "g0", "g2"}


@pytest.mark.parametrize("kind", [xgboost.DMatrix, xgboost.ExtMemQuantileDMatrix])
def test_the_cache_lies_at_its_prefix_and_goes_with_the_matrix(mixed, tmp_path, kind):
    (tmp_path / "cache").mkdir()
    iterator = mixed.data.to_xgboost(30, "x", "weight", cache_prefix=tmp_path / "cache/pages")
    check_training(kind, iterator, scipy.sparse.csr_array(mixed.x), mixed.weight)
    matrix = kind(iterator)
    assert {name.split("-")[0] for name in os.listdir("cache")} == {"pages"}
    del matrix
    assert os.listdir() == ["cache"] and os.listdir("cache") == []


@each_kind
def test_an_error_in_reading_is_raised_as_it_is(tmp_path, kind):
    iterator = make_damaged(tmp_path / "damaged.spmap").to_xgboost(4, "x")
    for _ in range(2):
        with pytest.raises(spmap.CorruptError, match=r"damaged\.spmap"):
            kind(iterator)


@each_kind
@pytest.mark.parametrize("method", ["next", "reset"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_an_interruption_at_any_call_gives_no_matrix(mixed, kind, method, error):
    iterator = mixed.data.to_xgboost(40, "x", "weight")
    original = getattr(iterator, method)

    def interrupted(*arguments):
        if next(countdown) == 0:
            raise error
        return original(*arguments)

    setattr(iterator, method, interrupted)
    countdown = itertools.count(1)
    kind(iterator)
    calls = next(countdown) - 1
    assert calls > 0
    for call in range(calls):
        countdown = itertools.count(call, -1)
        with pytest.raises(error):
            kind(iterator)
        assert kind(iterator).num_row() == SAMPLES


def test_ctrl_c_while_xgboost_computes_is_kept_for_it(mixed):
    iterator = mixed.data.to_xgboost(40, "x")
    _, next_batch = iterator.get_callbacks(False)
    # As in XGBoost's C++, no Python code runs between a signal and the callback that follows it.
    ctrl_c = functools.partial(getattr(ctypes.CDLL(None), "raise"), int(signal.SIGINT))
    steps = [ctrl_c, functools.partial(next_batch, None)] * 2
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert list(map(functools.partial.__call__, steps)) == [0, 0, 0, 0]
    finally:
        signal.signal(signal.SIGINT, previous)
    with pytest.raises(KeyboardInterrupt):
        iterator.reraise()


@each_kind
@pytest.mark.parametrize("role", ["y", "sample_weight"])
def test_a_sample_without_a_label_is_named(mixed, kind, role):
    names = ["a" if row != 77 else None for row in range(SAMPLES)]
    for bad in (spmap.categorical(names), np.where(mixed.id == 77, np.nan, 1)):
        iterator = mixed.data.assign(bad=bad).to_xgboost(10, "x", shuffle=True, **{role: "bad"})
        with pytest.raises(ValueError, match="no missing or infinite label or weight") as caught:
            kind(iterator)
        assert (caught.value.field, caught.value.sample) == ("bad", 77)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": None}, TypeError, "x must be a field's name"),
        ({"x": "nothing"}, KeyError, "nothing"),
        ({"x": "tokens"}, TypeError, "field 'tokens': XGBoost takes no ragged field"),
        ({"y": "name"}, TypeError, "field 'name': XGBoost takes no strings"),
        ({"x": ["x", "complex"]}, TypeError, "field 'complex': XGBoost takes no complex"),
        ({"dtype": "complex64"}, TypeError, "field 'x': XGBoost takes no complex"),
        ({"x": "wide"}, ValueError, "x has 2,147,483,648 columns"),
        ({"sample_weight": "x"}, ValueError, "one value for each sample, not 12"),
        ({"batch_size": None}, TypeError, "batch_size must be an integer"),
        ({"batch_size": 200, "drop_last": True}, ValueError, "make none of 103 samples"),
        ({"cache_prefix": True}, TypeError, "cache_prefix must be a path"),
        ({"cache_prefix": "memory://pages"}, ValueError, "cache_prefix must be a local path"),
        ({"cache_prefix": "absent/pages"}, FileNotFoundError, "absent: the folder of cache_prefix"),
        ({"label": "id"}, TypeError, "no option .label.; beside x, y"),
    ],
)
def test_wrong_arguments_are_refused_at_once(mixed, arguments, error, message):
    wide = scipy.sparse.csr_array((SAMPLES, 2**31))
    data = mixed.data.assign(complex=mixed.weight * 1j, wide=wide)
    with pytest.raises(error, match=message):
        data.to_xgboost(**{"batch_size": 10, "x": "x"} | arguments)
