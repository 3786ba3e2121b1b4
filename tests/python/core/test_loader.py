import json
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import spmap

SHUFFLES = [{}, {"shuffle": True}, {"shuffle": "blocks", "run_samples": 5, "window_runs": 4}]


def order(batches):
    return [number for batch in batches for number in batch["y"].tolist()]


@pytest.mark.parametrize("options", SHUFFLES)
@pytest.mark.parametrize("threads", [0, 2])
def test_an_epoch_has_each_sample_once(data, dense, options, threads):
    loader = data.batches(32, threads=threads, sample_numbers="row", **options)
    assert len(loader) == 4
    batches = list(loader)
    assert [len(batch["x"]) for batch in batches] == [32, 32, 32, 4]
    assert sorted(order(batches)) == list(range(100))
    assert order(batches) == order(data.batches(7, **options))
    assert (order(batches) == order(loader) == list(range(100))) == (not options)
    for batch in batches:
        assert_array_equal(batch["row"], batch["y"], strict=True)
        assert_array_equal(batch["x"].to_dense(), dense[batch["y"]])


def test_seed_epoch_and_start_fix_the_order(data):
    loader = data.batches(10, shuffle=True, seed=3)
    first, second = order(loader), order(loader)
    assert order(data.batches(10, shuffle=True, seed=4)) != first
    assert order(data.batches(10, True, 3, epoch=1, start=25)) == second[25:]
    assert order(data.batches(30, True, 3, drop_last=True)) == first[:90]
    loader.set_epoch(0)
    assert order(loader) == first
    assert (
        order([loader._batch_at(1, 20, 2)]) == loader._rows_at(1, 20, 2).tolist() == second[40:50]
    )


@pytest.mark.parametrize("options", SHUFFLES)
def test_a_loader_resumes_from_its_state_or_its_pickle(data, options):
    loader = data.batches(16, seed=2**63, threads=1, **options)
    batches = iter(loader)
    next(batches), next(batches)
    resumed, unpickled = data.batches(5, **options), pickle.loads(pickle.dumps(loader))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    rest = order(batches)
    assert len(rest) == 68
    assert order(resumed) == order(unpickled) == rest
    assert order(resumed) == order(loader)
    with pytest.raises(ValueError, match="state_dict"):
        loader.load_state_dict({"epoch": 1})


def test_ranks_share_an_epoch_even_after_a_peek(data):
    loaders = [data.batches(8, shuffle=True, rank=rank, world_size=3) for rank in range(3)]
    next(iter(loaders[0]))
    epochs = [list(loader) for loader in loaders]
    assert [len(epoch) for epoch in epochs] == [5, 5, 5]
    assert sorted(order(batch for epoch in epochs for batch in epoch)) == list(range(100))


def test_dense_dtype_and_axes(data, dense):
    images = data.reshape("x", (-1, 2, 3, 2))
    batch = next(iter(images.batches(9, dense=True, dtype=np.float64, axes=(1, 2, 0))))
    expected = dense[:9].reshape(9, 2, 3, 2).transpose(0, 2, 3, 1).astype(np.float64)
    assert_array_equal(batch["x"], expected, strict=True)
    assert batch["y"].dtype == np.int64
    for array in batch.values():
        assert (array.ctypes.data % 64, array.flags.writeable) == (0, True)

    batch = next(iter(data.batches(9, dense={"x": False}, dtype={"y": "float32"})))
    assert (type(batch["x"]), batch["y"].dtype) == (spmap.SparseBatch, np.float32)
    for choice in ("x", ["x"], {"x": True}):
        assert_array_equal(next(iter(data.batches(9, dense=choice)))["x"], dense[:9])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"batch_size": 2.0}, TypeError, "batch_size"),
        ({"shuffle": "yes"}, ValueError, "'blocks'"),
        ({"seed": -1}, ValueError, "seed"),
        ({"start": 101}, ValueError, "start"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank"),
        ({"batch_size": 1, "world_size": 3}, ValueError, "drop_last"),
        ({"dense": ["z"]}, KeyError, "'z'"),
        ({"dtype": {"z": "f4"}}, KeyError, "'z'"),
        ({"dtype": "int32"}, ValueError, "int32"),
        ({"axes": (1, 0)}, ValueError, "axes"),
        ({"sample_numbers": True}, TypeError, "sample_numbers"),
        ({"sample_numbers": "y"}, ValueError, "'y'"),
    ],
)
def test_bad_options_are_named(data, options, error, message):
    with pytest.raises(error, match=message):
        list(data.batches(**{"batch_size": 8, **options}))


def test_a_state_within_an_epoch_needs_the_same_samples(data, tmp_path):
    first, second = data.split([0.5, 0.5])
    loader = first.batches(10, shuffle=True)
    between = loader.state_dict()
    batches = iter(loader)
    next(batches)
    within = loader.state_dict()
    rest = [batch["y"].tolist() for batch in batches]
    with pytest.raises(ValueError, match="other samples"):
        second.batches(10, shuffle=True).load_state_dict(within)
    second.batches(10, shuffle=True).load_state_dict(between)

    spmap.save(tmp_path / "packed", data, encoding="packed")
    repacked = spmap.open(tmp_path / "packed").subset(first["y"][:]).batches(10, shuffle=True)
    with pytest.warns(UserWarning, match="another digest"):
        repacked.load_state_dict(within)
    assert [batch["y"].tolist() for batch in repacked] == rest
    spmap.save(tmp_path / "first", first)
    with pytest.warns(UserWarning, match="another digest"):
        spmap.open(tmp_path / "first").batches(10, shuffle=True).load_state_dict(within)
    with warnings.catch_warnings(action="error"):
        repacked.load_state_dict(
            {k: v for k, v in within.items() if k not in ("choice", "content")}
        )
    assert [batch["y"].tolist() for batch in repacked] == rest


def test_the_hashes_in_a_state_never_change():
    data = spmap.restore(spmap.serialize({"y": np.arange(9)}))
    state = data.subset([0, 1, 2, 7, 5]).batches(2).state_dict()
    assert (state["choice"], state["content"]) == (823457348260843, 2789391017068471)


@pytest.mark.parametrize("options", [{}, {"io": "mmap"}])
def test_only_leaving_io_out_lets_a_loader_choose(data, path, monkeypatch, options):
    asked = []
    native_open = spmap._core.open

    def noting_open(path, verify, io, *more):
        asked.append(io)
        return native_open(path, verify, io, *more)

    monkeypatch.setattr(spmap._core, "open", noting_open)
    spmap.open(path, **options)
    assert asked == [options.get("io")]
