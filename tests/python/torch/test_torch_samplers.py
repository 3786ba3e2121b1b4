import pickle

import pytest
from torch.utils.data import DataLoader

from framework_support import BY_STUDY, SAMPLERS, check_view_epoch, make_view, order_of

each_sampler = pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)


def rows_of(batches):
    return [ids.tolist() for ids in batches]


@each_sampler
@pytest.mark.parametrize("sharing", [{}, {"rank": 1, "world_size": 2}, {"drop_last": True}])
def test_batches_follow_the_loader_without_the_samplers_field(labelled, sampler, sharing):
    options = {"shuffle": True, **sampler, **sharing}
    batches = labelled.data.to_torch(8, x="id", **options)
    for epoch, loader in enumerate([batches, DataLoader(batches, None, num_workers=2), batches]):
        expected = order_of(labelled.data, 8, epoch=epoch, **options)
        assert len(loader) == len(expected)
        assert rows_of(loader) == expected


@each_sampler
def test_single_samples(labelled, sampler):
    samples = labelled.data.to_torch(None, x="id", shuffle=True, **sampler)
    expected = order_of(labelled.data, 1, shuffle=True, **sampler)
    assert len(samples) == len(expected)
    assert [[row] for row in rows_of(samples)] == expected


@each_sampler
def test_a_pass_resumes_from_its_state_also_in_workers(labelled, sampler):
    options = {"x": "id", "shuffle": True, **sampler}
    batches = labelled.data.to_torch(8, seed=3, **options)
    steps = iter(batches)
    next(steps), next(steps), next(steps)
    resumed = labelled.data.to_torch(8, **options)
    resumed.load_state_dict(batches.state_dict())
    unpickled = pickle.loads(pickle.dumps(resumed))
    rest = rows_of(steps)
    assert len(resumed) == len(rest) > 0
    assert rows_of(DataLoader(resumed, None, num_workers=2)) == rows_of(unpickled) == rest
    assert resumed.state_dict() == batches.state_dict()


def test_the_samplers_field_is_not_read_for_the_batch(labelled):
    batches = labelled.data.to_torch(8, x="x", shuffle=True, balance="label", within="site")
    assert list(batches._loader.batch_at(0, 0, 0)) == ["x"]
    with pytest.raises(KeyError, match=r"'z'.*'label'"):
        labelled.data.to_torch(8, x="x", shuffle=True, balance="z")


def test_a_view_of_aligned_parts_is_sampled_also_in_spawned_workers(tmp_path):
    view = make_view(tmp_path)
    batches = view.data.to_torch(10, x="x", y="id", **BY_STUDY)
    spawned = DataLoader(batches, None, num_workers=2, multiprocessing_context="spawn")
    for epoch, loader in enumerate([batches, spawned]):
        check_view_epoch(view, ((x.to_dense(), ids) for x, ids in loader), epoch)
