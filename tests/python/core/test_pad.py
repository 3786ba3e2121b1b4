import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import spmap
from framework_support import PAD, check_mixed_padded, check_padded, make_mixed


@pytest.fixture
def mixed(path):
    return make_mixed(path)


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("encoding", ["plain", "packed"])
def test_every_kind_of_field_is_padded(mixed, tmp_path, encoding, threads):
    spmap.save(tmp_path / "copy.spmap", mixed.data, encoding=encoding, sync=False)
    loader = spmap.open(tmp_path / "copy.spmap").batches(10, True, pad=PAD, threads=threads)
    batches = list(pickle.loads(pickle.dumps(loader)))
    assert [len(batch["x"].lengths) for batch in batches] == [10] * 10 + [3]
    for batch in pickle.loads(pickle.dumps(batches)):
        check_mixed_padded(mixed, batch)


def test_only_the_named_fields_are_padded_and_dtype_applies(mixed):
    options = {"pad": {"x": 12, "tokens": None}, "dtype": np.float64, "dense": "image"}
    batch = next(iter(mixed.data.batches(9, **options)))
    check_padded(batch["x"], mixed.x[:9].astype(np.float64), 12, sparse=True)
    assert_array_equal(batch["image"], mixed.image[:9])
    assert isinstance(batch["tokens"], spmap.RaggedBatch)
    assert all(part.flags.writeable and part.ctypes.data % 64 == 0 for part in batch["x"])


def test_ragged_items_keep_their_shape():
    boxes = [np.full((row % 3, 2, 4), row, np.float16) for row in range(8)]
    data = spmap.restore(spmap.serialize({"boxes": spmap.ragged(boxes)}))
    [batch] = data.batches(8, pad={"boxes": 2})
    check_padded(batch["boxes"], boxes, 2, sparse=False)


@pytest.mark.parametrize(("width", "index_dtype"), [(5, np.int32), (2**40, np.int64)])
def test_types_do_not_depend_on_the_batch(width, index_dtype):
    matrix = csr_array((np.int8([7]), np.int64([width - 1]), np.int64([0, 0, 1])), (2, width))
    empty, filled = (
        b["x"] for b in spmap.restore(spmap.serialize(matrix)).batches(1, pad={"x": 1})
    )
    for batch in (empty, filled):
        assert [part.dtype for part in batch] == [index_dtype, np.int8, np.int32]
    assert [part.tolist() for part in empty] == [[[0]], [[0]], [0]]
    assert [part.tolist() for part in filled] == [[[width - 1]], [[7]], [1]]


@pytest.mark.parametrize("threads", [0, 2])
def test_a_longer_sample_is_named_at_its_batch(mixed, threads):
    batches = iter(mixed.data.batches(2, pad={"tokens": 2}, threads=threads))
    next(batches)
    with pytest.raises(ValueError, match="3 items, but pad is 2") as raised:
        next(batches)
    error = raised.value
    assert (error.file, error.field, error.sample) == (str(mixed.path), "tokens", 3)
    assert next(batches)["id"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"pad": 8}, TypeError, "pad must give a length by field name"),
        ({"pad": {0: 8}}, TypeError, "pad takes the name"),
        ({"pad": {"z": 8}}, KeyError, "'z'"),
        ({"pad": {"x": 0}}, ValueError, r"pad\['x'\] must be at least 1"),
        ({"pad": {"x": 1.5}}, TypeError, r"pad\['x'\] must be an integer"),
        ({"pad": {"id": 8}}, ValueError, "'id'.*pad is for sparse and ragged"),
        ({"pad": PAD, "dense": "x"}, ValueError, "'x'.*pad contradicts dense"),
        ({"pad": {"x": 8}, "dense": True}, ValueError, "'x'.*pad contradicts dense"),
        ({"pad": PAD, "axes": {"image": (1, 2, 0)}}, ValueError, "'image'.*pad contradicts axes"),
        ({"pad": PAD, "dtype": {"name": "int32"}}, TypeError, "'name'.*strings"),
    ],
)
def test_bad_options_are_refused_before_the_first_batch(mixed, options, error, message):
    with pytest.raises(error, match=message):
        mixed.data.batches(8, **options)


@pytest.mark.parametrize("name", ["x", "tokens"])
def test_a_padded_batch_is_never_stored_as_something_else(mixed, name):
    padded = next(iter(mixed.data.batches(3, pad=PAD)))[name]
    for given in ({name: padded}, {name: spmap.ragged(padded)}, [{name: padded}]):
        with pytest.raises(TypeError, match=f"'{name}'.*PaddedBatch"):
            spmap.serialize(given)
    with pytest.raises((TypeError, ValueError)):
        spmap.serialize(padded)
