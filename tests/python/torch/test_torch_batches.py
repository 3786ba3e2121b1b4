import copy
import itertools
import json
import multiprocessing
import pickle

import numpy as np
import pytest
import torch

import spmap
from framework_support import SAMPLES, joined, make_damaged, order_of, run_example


def rows_of(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("threads", [0, 2])
def test_batches_hold_the_data_and_later_ones_never_change_them(mixed, threads):
    batches = mixed.data.to_torch(10, shuffle=True, threads=threads)
    kept = list(batches)
    assert len(list(batches)) == len(batches) == 11
    assert rows_of(batch["id"] for batch in kept) == order_of(mixed.data, 10, shuffle=True)
    for batch in kept:
        rows = batch["id"].numpy()
        assert (batch["x"].layout, batch["image"].layout) == (torch.sparse_csr, torch.sparse_coo)
        assert np.array_equal(batch["x"].to_dense(), mixed.x[rows])
        assert np.array_equal(batch["image"].to_dense(), mixed.image[rows])
        assert rows_of(batch["tokens"].unbind()) == [mixed.tokens[row].tolist() for row in rows]
        assert batch["name"] == [mixed.name[row] for row in rows]


def test_roles_and_layouts_by_field(mixed):
    options = {"layout": {"x": "coo", "image": "dense", "tokens": "bag"}, "axes": (1, 2, 0)}
    batches = mixed.data.to_torch(4, ["x", "image", "tokens"], "id", "weight", **options)
    (x, image, tokens), ids, weight = next(iter(batches))
    assert x.layout == torch.sparse_coo
    assert np.array_equal(image, mixed.image[:4].transpose(0, 2, 3, 1))
    assert (tokens.input.tolist(), tokens.offsets.tolist()) == ([1, 2, 3, 3, 4, 5], [0, 0, 1, 3])
    assert ids.tolist() == [0, 1, 2, 3]
    assert np.array_equal(weight, mixed.weight[:4])


def test_a_torch_dtype_is_taken(mixed):
    options = {"x": "x", "y": "id", "dtype": {"x": torch.bfloat16, "id": torch.int32}}
    x, ids = next(iter(mixed.data.to_torch(4, **options)))
    assert (x.dtype, ids.dtype) == (torch.bfloat16, torch.int32)
    assert next(iter(mixed.data.to_torch(4, x="x", dtype=torch.float64))).dtype == torch.float64


def test_single_samples(mixed):
    for row, sample in zip(range(SAMPLES), mixed.data.to_torch(None), strict=True):
        assert np.array_equal(sample["x"].to_dense(), mixed.x[row])
        assert np.array_equal(sample["image"].to_dense(), mixed.image[row])
        assert np.array_equal(sample["tokens"], mixed.tokens[row])
        assert (sample["id"].tolist(), sample["name"]) == (row, mixed.name[row])


def test_passes_peeks_and_set_epoch_follow_the_loader(mixed):
    for options in ({}, {"rank": 1, "world_size": 2}):
        batches = mixed.data.to_torch(10, x="id", shuffle=True, **options)
        loader = mixed.data.batches(10, shuffle=True, **options)
        for epoch, limit in [(None, 2), (None, None), (None, None), (7, 1), (7, None), (None, 3)]:
            if epoch is not None:
                batches.set_epoch(epoch)
                loader.set_epoch(epoch)
            expected = rows_of(batch["id"] for batch in itertools.islice(loader, limit))
            assert rows_of(itertools.islice(batches, limit)) == expected
            assert batches.state_dict() == loader.state_dict()


def test_a_peek_during_a_pass_does_not_make_a_rank_repeat_it(mixed):
    batches = mixed.data.to_torch(10, x="id", shuffle=True, rank=1, world_size=2)
    for step, _ in enumerate(batches):
        if step == 1:
            next(iter(batches))
    assert (batches.state_dict()["epoch"], batches.state_dict()["start"]) == (1, 0)


def test_a_saved_state_resumes_with_its_seed_and_survives_set_epoch_and_a_peek(mixed):
    batches = mixed.data.to_torch(10, x="id", shuffle=True, seed=5, epoch=2, threads=2)
    had = joined(rows_of(itertools.islice(batches, 3)))
    resumed = mixed.data.to_torch(8, x="id", shuffle=True)
    resumed.load_state_dict(json.loads(json.dumps(batches.state_dict())))
    resumed.set_epoch(2)
    next(iter(resumed))
    assert len(resumed) == 10
    order = joined(order_of(mixed.data, 10, shuffle=True, seed=5, epoch=2))
    assert had + joined(rows_of(resumed)) == order
    assert rows_of(resumed) == order_of(mixed.data, 8, shuffle=True, seed=5, epoch=3)


def test_copies_and_forked_ranks_count_their_own_epochs(mixed):
    batches = mixed.data.to_torch(10, x="id", shuffle=True, epoch=1)
    expected = order_of(mixed.data, 10, shuffle=True, epoch=1)
    assert rows_of(pickle.loads(pickle.dumps(batches))) == expected
    assert rows_of(copy.deepcopy(batches)) == expected
    child = multiprocessing.get_context("fork").Process(target=rows_of, args=[batches])
    child.start()
    child.join()
    assert child.exitcode == 0
    assert rows_of(batches) == expected


def test_damage_is_named_at_its_own_batch(tmp_path):
    iterator = iter(make_damaged(tmp_path / "damaged.spmap").to_torch(4, x="x", threads=2))
    assert [int(next(iterator)[0, 0]) for _ in range(2)] == [1000, 1004]
    with pytest.raises(spmap.CorruptError, match=r"damaged\.spmap"):
        next(iterator)


@pytest.mark.parametrize(
    ("layout", "error", "message"),
    [
        ("bsr", ValueError, "not 'bsr'"),
        ({"z": "csr"}, KeyError, "'z'.*'image'"),
        ({"id": "csr"}, ValueError, "field 'id' is dense"),
    ],
)
def test_a_wrong_layout_is_refused_at_once(mixed, layout, error, message):
    with pytest.raises(error, match=message):
        mixed.data.to_torch(10, layout=layout)


def test_example(tmp_path):
    result = run_example("torch_train.py", tmp_path, "--samples", 1500, "--features", 40)
    assert list(result.accuracies) == ["csr", "coo", "dense", "bag"]
    assert min(result.accuracies.values()) > 0.9
