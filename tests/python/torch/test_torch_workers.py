import functools

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset

import spmap
from framework_support import SAMPLES, order_of


def through_workers(batches, context="fork", workers=2, **options):
    return DataLoader(
        batches, None, num_workers=workers, multiprocessing_context=context, **options
    )


def checked_rows(mixed, loader):
    batches = list(loader)
    for (x, image), ids in batches:
        assert np.array_equal(x.to_dense(), mixed.x[ids.numpy()])
        assert np.array_equal(image.to_dense(), mixed.image[ids.numpy()])
    return [ids.tolist() for _, ids in batches]


@pytest.mark.parametrize(
    ("context", "persistent"), [("fork", False), ("fork", True), ("spawn", True)]
)
def test_workers_follow_passes_set_epoch_and_resume(mixed, context, persistent):
    batches = mixed.data.to_torch(20, x=["x", "image"], y="id", shuffle=True)
    loader = through_workers(batches, context, persistent_workers=persistent)
    order = functools.partial(order_of, mixed.data, 20, shuffle=True)
    assert len(loader) == 6
    assert checked_rows(mixed, loader) == order(epoch=0)
    assert checked_rows(mixed, loader) == order(epoch=1)
    assert checked_rows(mixed, batches) == order(epoch=2)
    next(iter(loader))
    assert checked_rows(mixed, loader) == order(epoch=4)
    assert batches.state_dict()["epoch"] == 5
    batches.set_epoch(9)
    assert checked_rows(mixed, loader) == order(epoch=9)
    batches.load_state_dict({**batches.state_dict(), "seed": 4, "epoch": 1, "start": 50})
    assert checked_rows(mixed, loader) == order(seed=4, epoch=1, start=50)
    assert checked_rows(mixed, loader) == order(seed=4, epoch=2)


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_workers_read_directly_beside_their_parent(tmp_path, shuffle):
    numbers = np.arange(30_000).reshape(-1, 100)
    with spmap.Writer(tmp_path / "set", shard_size="64KiB") as writer:
        writer.extend({"x": numbers, "id": np.arange(300)})
    data = spmap.open(tmp_path / "set", io="direct")
    batches = data.to_torch(20, x="x", y="id", shuffle=shuffle)
    for epoch, loader in enumerate([batches, through_workers(batches)]):
        seen = list(loader)
        assert all(np.array_equal(x, numbers[ids.numpy()]) for x, ids in seen)
        assert [ids.tolist() for _, ids in seen] == order_of(data, 20, shuffle=shuffle, epoch=epoch)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_same_torch_seed_and_any_number_of_workers_still_give_new_epochs(mixed):
    batches = mixed.data.to_torch(60, x="id", shuffle=True)
    for epoch, workers in enumerate([2, 2, 3, 1]):
        torch.manual_seed(0)
        seen = [ids.tolist() for ids in through_workers(batches, workers=workers)]
        assert seen == order_of(mixed.data, 60, shuffle=True, epoch=epoch)


def test_a_peek_leaves_a_rank_in_step_and_its_position_unknown(mixed):
    options = {"shuffle": True, "rank": 1, "world_size": 2}
    batches = mixed.data.to_torch(4, x="id", **options)
    loader = through_workers(batches)
    next(iter(loader))
    with pytest.raises(RuntimeError, match="resume with epoch and start"):
        batches.state_dict()
    for epoch in range(2):
        assert [ids.tolist() for ids in loader] == order_of(mixed.data, 4, epoch=epoch, **options)


def test_ragged_fields_strings_and_bags_come_through_workers(mixed):
    first, _ = through_workers(mixed.data.to_torch(60, layout="bag"))
    assert [t.tolist() for t in first["tokens"].unbind()] == [list(t) for t in mixed.tokens[:60]]
    assert first["name"] == mixed.name[:60]
    assert np.array_equal(first["x"].input, mixed.x[:60].nonzero()[1])


@pytest.mark.parametrize(("workers", "context"), [(0, None), (2, "fork"), (1, "spawn")])
def test_a_dataset_is_a_map_style_dataset(mixed, workers, context):
    view = mixed.data.select(["x", "image", "id", "name"]).subset(slice(3, None))
    options = {"num_workers": workers, "multiprocessing_context": context}
    batches = list(DataLoader(view, 30, True, collate_fn=spmap.torch.collate, **options))
    rows = checked_rows(mixed, (((b["x"], b["image"]), b["id"]) for b in batches))
    assert sorted(np.concatenate(rows)) == list(range(3, SAMPLES))
    assert batches[0]["name"] == [mixed.name[row] for row in rows[0]]


def test_collate_takes_samples_from_torchs_own_wrappers(mixed):
    view = mixed.data.select(["image", "id", "name"])
    both = ConcatDataset([Subset(view, [7, 5]), Subset(view, [2])])
    [batch] = DataLoader(both, 3, collate_fn=functools.partial(spmap.torch.collate, layout="dense"))
    assert np.array_equal(batch["image"], mixed.image[[7, 5, 2]])
    assert batch["id"].tolist() == [7, 5, 2]
    assert batch["name"] == [mixed.name[row] for row in (7, 5, 2)]


def test_collate_refuses_what_it_cannot_join(mixed):
    with pytest.raises(ValueError, match=r"'tokens'.*spmap\.concatenate"):
        spmap.torch.collate([mixed.data[1], mixed.data[2]])
    with pytest.raises(TypeError, match="which are dicts"):
        spmap.torch.collate([1, 2])
