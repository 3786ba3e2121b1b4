import copy
import gc
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import spmap


def numbers(data):
    return data["y"][:].tolist()


def test_a_dataset_describes_itself(data, dense):
    x = data["x"]
    assert (len(data), list(data.fields), "x" in data, "z" in data) == (
        100,
        ["x", "y"],
        True,
        False,
    )
    assert (x.name, x.kind, x.shape, x.dtype) == ("x", "sparse", (100, 12), np.float32)
    assert (len(x), x.nnz, x.encoding) == (100, np.count_nonzero(dense), "plain")
    assert data.schema["y"] == spmap.FieldSchema("dense", (), np.int64)
    assert repr(x) == "<spmap.Field 'x': sparse float32 (100, 12)>"
    assert repr(data).endswith(
        "data.spmap': 100 samples\n  'x': sparse float32 (100, 12)\n  'y': dense int64 (100,)>"
    )
    assert repr(x[:0]) == "<spmap.SparseBatch: float32 (0, 12), 0 entries>"


@pytest.mark.parametrize(
    "rows",
    [..., range(9, -3, -2), np.int8(-1), np.array(4), np.arange(9, dtype="u8")[::3], [np.int32(2)]],
)
def test_more_kinds_of_index(data, dense, rows):
    assert_array_equal(data["x"].dense(rows), dense[rows], strict=True)


@pytest.mark.parametrize(
    "rows", [100, -101, 2**70, [0, 100], np.array([-101]), np.array([2**64 - 1], "u8"), [True] * 99]
)
def test_rows_out_of_range_name_the_size(data, rows):
    with pytest.raises(IndexError, match="100 samples"):
        data["x"][rows]


@pytest.mark.parametrize(
    "rows", [(1, 2), 1.0, [0.5], np.zeros((2, 2), int), None, True, ["x"], {1}]
)
def test_other_indices_say_what_was_expected(data, rows):
    for error in (IndexError, TypeError):
        with pytest.raises(error, match="an int, a slice"):
            data[rows]


def test_an_unknown_field_lists_the_known(data):
    with pytest.raises(KeyError, match=r"'z'.*'x'.*'y'"):
        data["z"]


def test_arrays_outlive_their_dataset_and_later_batches(data, dense):
    field, values, labels = data["x"], data["x"][:50].values, data[:50]["y"]
    data.close()
    gc.collect()
    for _ in range(20):
        field[50:].values[:] = -1
    assert_array_equal(values, dense[:50][dense[:50] != 0])
    assert_array_equal(labels, np.arange(50))
    assert_array_equal(field.dense(), dense)
    assert "closed" in repr(data)
    with pytest.raises(ValueError, match="closed"):
        data[0]


def test_reshape_and_squeeze_keep_the_samples(data, dense):
    x = data["x"].reshape(-1, 1, 3, 1, 4)
    assert_array_equal(x[[3, 1]].to_dense(), dense[[3, 1]].reshape(2, 1, 3, 1, 4))
    assert x.reshape((100, -1)).shape == x.reshape(12).shape == (100, 12)
    assert (x.squeeze().shape, x.squeeze(-2).shape) == ((100, 3, 4), (100, 1, 3, 4))
    assert data.subset([0])["x"].squeeze().shape == (1, 12)
    assert data.reshape("y", (-1, 1))["y"].squeeze(1).shape == (100,)
    assert data.reshape("x", (-1, 3, 4))[:2]["x"].shape == (2, 3, 4)
    for shape in [(-1, 6), (50, 24), (100, 5), (100, -1, 5)]:
        with pytest.raises(ValueError, match="shape"):
            x.reshape(shape)
    for axis in (0, 2, 5):
        with pytest.raises(ValueError, match=f"axis {axis}"):
            x.squeeze(axis)


def test_split_and_concatenate(data):
    train, test = data.split([0.8, 0.2], seed=1)
    assert (len(train), len(test)) == (80, 20)
    assert sorted(numbers(train) + numbers(test)) == list(range(100))
    assert numbers(test) == numbers(data.split([0.8, 0.2], seed=1)[1])
    assert numbers(test) != numbers(data.split([0.8, 0.2], seed=2)[1])
    assert numbers(data.split([0.8, 0.2], seed=None)[1]) == list(range(80, 100))
    assert numbers(spmap.concatenate([test, train])) == numbers(test) + numbers(train)
    with pytest.raises(ValueError, match="1"):
        data.split([0.8, 0.8])
    with pytest.raises((ValueError, TypeError), match="field"):
        spmap.concatenate([data, data.select("x")])


def test_views_are_pickled_by_path(data, path, dense, monkeypatch):
    monkeypatch.chdir(path.parent)
    part = spmap.open(path.name).split([0.5, 0.5])[1].subset([7, 3])
    view = spmap.concatenate([part, data.subset(slice(-2, None))]).reshape("x", (-1, 3, 4))
    pickled = pickle.dumps((view.select(["y", "x"]), view["x"].reshape(-1, 2, 6)))
    monkeypatch.chdir("/")
    again, field = pickle.loads(pickled)
    assert dense[dense != 0][:4].tobytes() not in pickled
    assert (list(again.fields), numbers(again)) == (["y", "x"], numbers(view))
    assert_array_equal(field.dense(), dense[numbers(view)].reshape(4, 2, 6))
    spmap.save(path, {"x": spmap.sparse(dense * 2), "y": np.arange(100)})
    with pytest.raises(spmap.CorruptError, match=path.name):
        pickle.loads(pickled)


def test_a_restored_dataset_is_copied_but_not_pickled(data, path):
    restored = spmap.restore(path.read_bytes())
    assert numbers(copy.deepcopy(restored)) == numbers(data)
    with pytest.raises(TypeError, match="no path"):
        pickle.dumps(restored.subset([1]))


def test_batches_are_pickled_by_content(data, dense):
    strings = spmap.restore(spmap.serialize({"s": ["a", "bc"]}))["s"][:]
    many, one, strings = pickle.loads(pickle.dumps((data["x"][:9], data["x"][9], strings)))
    assert_array_equal(many.to_dense(), dense[:9], strict=True)
    assert_array_equal(one.to_dense(), dense[9], strict=True)
    assert strings.tolist() == ["a", "bc"]


def test_batches_that_are_built_or_changed_by_hand_are_checked():
    batch = spmap.SparseBatch([0, 3], [2, 0, 2], [1, 2, 3], (1, 3))
    assert (batch.indices.tolist(), batch.values.tolist()) == ([0, 2], [2, 4])
    batch.indices[1] = 3
    with pytest.raises(ValueError, match="3"):
        batch.to_dense()
    with pytest.raises(ValueError, match="offsets"):
        spmap.RaggedBatch([0, 3], [1, 2])
    ragged = spmap.RaggedBatch([0, 1, 2], [1, 2])
    ragged.offsets[1] = 9
    with pytest.raises(ValueError, match="offsets"):
        ragged[0]


def test_getitems_gives_samples_singly_or_as_one_batch(data):
    samples = data.__getitems__([4, 2, 9])
    assert [sample["y"] for sample in samples] == samples.gather()["y"].tolist() == [4, 2, 9]
    assert [sample["y"] for sample in samples[1:]] == [2, 9]


def test_an_empty_mask_chooses_nothing_as_in_numpy(data, dense):
    mask = np.array([], bool)
    assert_array_equal(data["x"].dense(mask), dense[mask], strict=True)


def field_of(tensor, **options):
    return spmap.restore(spmap.serialize(tensor, **options))["x"]


@pytest.mark.parametrize(
    ("values", "total"),
    [
        (np.full((500_000, 2), 0.1, "f4"), np.full(2, 50_000, "f4")),
        (np.full(3000, 1, "f2"), np.float32(3000)),
        (np.full((2, 1, 2), 200, "u1"), np.full((1, 2), 400, "u8")),
        (np.array([[True, False]] * 3), np.array([3, 0])),
        (np.array([[np.nan, 1j, 0]] * 2), np.array([np.nan, 2j, 0])),
        (np.zeros(0, "i1"), np.int64(0)),
        (np.zeros((4, 0, 2)), np.zeros((0, 2))),
    ],
)
def test_a_dense_sum_does_not_drift(values, total):
    result = field_of(values).sum()
    assert type(result) is type(total)
    assert_array_equal(result, total, strict=True)


def test_a_dense_sum_does_not_wrap():
    with pytest.raises(ValueError, match="does not fit int64"):
        field_of(np.full(4, 2**62)).sum()


def test_a_tall_sample_gets_no_pointer_for_each_row():
    rows = 2**25
    tall = field_of(sp.coo_array(([7.0], ([1], [rows - 1], [2])), shape=(2, rows, 3)))[1].to_scipy()
    assert (tall.format, tall.shape, tall.data.tolist()) == ("coo", (rows, 3), [7])
    assert np.stack(tall.coords).tolist() == [[rows - 1], [2]]
    assert field_of(spmap.sparse(np.ones((2, 4, 3))))[1].to_scipy().format == "csr"


def test_unpickled_views_share_their_files(data, path):
    def mappings():
        with open("/proc/self/maps") as maps:
            return maps.read().count(str(path))

    pickles = [pickle.dumps(data.subset([i])) for i in range(50)]
    before = mappings()
    views = [pickle.loads(each) for each in pickles]
    assert mappings() == before + 1
    assert [view["y"][0] for view in views] == list(range(50))


def test_deeply_nested_views_are_pickled(data):
    joined = data.subset([0])
    for i in range(1, 1200):
        joined = spmap.concatenate([joined, data.subset([i % 100])])
    assert_array_equal(pickle.loads(pickle.dumps(joined["y"]))[:], np.arange(1200) % 100)
    assert len(pickle.loads(pickle.dumps(joined))) == 1200


def test_a_pickle_outlasts_a_switched_link(data, path, tmp_path):
    (link := tmp_path / "current").symlink_to(path)
    pickled = pickle.dumps(spmap.open(link))
    spmap.save(tmp_path / "newer", {"y": [1]})
    link.unlink()
    link.symlink_to(tmp_path / "newer")
    assert numbers(pickle.loads(pickled)) == numbers(data)
