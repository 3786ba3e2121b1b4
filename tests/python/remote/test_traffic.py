"""How many requests and bytes reading takes, as the server sees it."""

import numpy as np
import pytest
import scipy.sparse

import spmap
from remote import epochs
from remote.epochs import SAMPLES, check_batches, check_epoch, data_bytes, size_of

RANKS = 8
#: About 50 MB if plain, so that each rank has several runs of the default size.
MANY = 24_000


@pytest.mark.parametrize("name", ["data.spmap", "data"])
@pytest.mark.parametrize("cache_size", ["1GB", 0])
def test_opening_a_file_takes_three_requests_and_2_mb(place, originals, name, cache_size):
    data = spmap.open(place.upload(originals(), name), cache_size=cache_size)
    assert (len(data), data["x"].nnz) == (SAMPLES, epochs.matrix().nnz)
    assert len(place.proxy.requests) <= 3
    assert place.proxy.answer_bytes <= 2_000_000


def test_opening_does_not_fetch_the_names_of_columns(place, tmp_path):
    names = [f"column-{number:020}" for number in range(200_000)]
    x = scipy.sparse.eye_array(3, len(names), format="csr")
    spmap.save(tmp_path / "wide.spmap", x, column_names={"x": names}, sync=False)
    data = spmap.open(place.upload(tmp_path / "wide.spmap"))
    assert len(place.proxy.requests) <= 3
    assert place.proxy.answer_bytes <= 2_000_000 < size_of(tmp_path / "wide.spmap")
    assert data["x"].column_names[-1] == names[-1]


@pytest.fixture(scope="module")
def thousand_shards(tmp_path_factory):
    path = tmp_path_factory.mktemp("shards") / "data"
    with spmap.Writer(path, shard_size=1, sync=False) as writer:
        for number in range(1000):
            writer.extend({"x": scipy.sparse.eye_array(1, 5, format="csr"), "y": [number]})
    assert len(list(path.glob("*.spmap"))) == 1000
    return path


@pytest.mark.parametrize("name", ["data", "data/", "data.spmap"])
def test_opening_a_thousand_shards_takes_three_requests(place, thousand_shards, name):
    # It cannot have looked at a shard, since none is there.
    place.upload(thousand_shards / "MANIFEST", f"{name.rstrip('/')}/MANIFEST")
    assert len(spmap.open(place.url(name))) == 1000
    assert len(place.proxy.requests) <= 3
    assert place.proxy.answer_bytes <= 2_000_000


@pytest.mark.long
def test_small_shards_are_fetched_side_by_side_and_once(place, thousand_shards):
    data = spmap.open(place.upload(thousand_shards))
    place.proxy.delay_s = 0.02
    numbers = [batch["y"] for batch in data.batches(100, shuffle="blocks")]
    assert sorted(np.concatenate(numbers)) == list(range(1000))
    assert len(place.proxy.requests) <= 2 * 1000 + 3
    assert place.proxy.most_under_way >= 8


@pytest.mark.parametrize("kind", ["file", "directory"])
def test_a_first_epoch_is_merged_and_parallel_and_a_second_fetches_no_data(place, originals, kind):
    url = place.upload(originals(kind))
    place.proxy.delay_s = 0.02
    loader = spmap.open(url).batches(250, shuffle="blocks")
    assert sorted(check_batches(loader)) == list(range(SAMPLES))
    assert place.proxy.answer_bytes <= 1.05 * size_of(originals(kind))
    assert len(place.proxy.requests) <= 40
    assert place.proxy.most_under_way > 1

    place.proxy.forget()
    assert sorted(check_batches(loader)) == list(range(SAMPLES))
    assert data_bytes(place.proxy) == 0

    reopened = spmap.open(url)
    place.proxy.forget()
    check_epoch(reopened, seed=5)
    assert sorted(check_batches(reopened.batches(250, shuffle=True))) == list(range(SAMPLES))
    assert data_bytes(place.proxy) == 0


def test_without_a_cache_each_epoch_fetches_the_data_once(place, originals, cache_dir):
    loader = spmap.open(place.upload(originals()), cache_size=0).batches(250, shuffle="blocks")
    for _ in range(2):
        place.proxy.forget()
        assert sorted(check_batches(loader)) == list(range(SAMPLES))
        assert 0.9 <= place.proxy.answer_bytes / size_of(originals()) <= 1.2
    assert not cache_dir.exists()


@pytest.mark.parametrize(
    ("place", "options", "cache_size"),
    [
        ("site", {}, "1GB"),
        ("site", {"shard_size": "8MB", "encoding": "packed"}, 0),
        *(
            pytest.param("bucket", {"encoding": encoding} | shards, size, marks=pytest.mark.long)
            for encoding in ("plain", "packed")
            for shards in ({}, {"shard_size": "8MB"})
            for size in ("1GB", 0)
        ),
    ],
    indirect=["place"],
    ids=str,
)
def test_each_of_eight_ranks_fetches_little_more_than_its_share(
    place, options, cache_size, tmp_path
):
    path = epochs.write(tmp_path / "data", samples=MANY, **options)
    url, numbers = place.upload(path), []
    for rank in range(RANKS):
        place.proxy.forget()
        data = spmap.open(url, cache_dir=tmp_path / f"machine-{rank}", cache_size=cache_size)
        loader = data.batches(250, shuffle="blocks", rank=rank, world_size=RANKS)
        numbers += check_batches(loader, samples=MANY)
        assert place.proxy.answer_bytes <= 1.2 * size_of(path) / RANKS
    assert sorted(numbers) == list(range(MANY))


WORKERS = """
from torch.utils.data import DataLoader
batches = spmap.open(url).to_torch(250, shuffle="blocks", rank=3, world_size=8)
loader = DataLoader(batches, batch_size=None, num_workers=3, multiprocessing_context=sys.argv[2])
print(*(number for batch in loader for number in batch["y"].tolist()), end="\\n\\n")
"""


@pytest.mark.long
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_the_workers_of_a_rank_together_fetch_its_share_once(place, start_method, tmp_path):
    path = epochs.write(tmp_path / "data", samples=MANY)
    url = place.upload(path)
    place.proxy.delay_s = 0.02
    output = epochs.output_of(epochs.start_script(WORKERS, url, start_method))
    local = spmap.open(path).batches(250, shuffle="blocks", rank=3, world_size=RANKS)
    assert list(map(int, output.split("\n\n")[0].split())) == check_batches(local, samples=MANY)
    assert place.proxy.answer_bytes <= 1.2 * size_of(path) / RANKS
