"""Whatever is saved comes back as SciPy and NumPy would give it."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import spmap

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["float32", "float64", "complex64", "complex128"]
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]
encodings = st.sampled_from(["plain", "packed"])


@st.composite
def tensors(draw, min_dims=2, max_dims=4, min_samples=0):
    """Dense arrays that are mostly zero."""
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    sample = draw(hnp.array_shapes(min_dims=min_dims - 1, max_dims=max_dims - 1, max_side=5))
    shape = (draw(st.integers(min_samples, 9)), *sample)
    return draw(hnp.arrays(dtype, shape, fill=st.just(dtype.type(0))))


def indices(samples):
    row = st.integers(-samples, samples - 1)
    return st.one_of(
        row,
        st.slices(samples),
        st.lists(row),
        hnp.arrays(st.sampled_from(["i1", "i4", "i8", ">i8"]), st.integers(0, 9), elements=row),
        hnp.arrays(bool, samples),
    )


def assert_same(actual, expected):
    assert_array_equal(actual, expected, strict=True)


@given(tensors(max_dims=2), st.sampled_from(FORMATS), encodings)
def test_every_scipy_format_loads_as_the_same_csr(path, dense, form, encoding):
    matrix = sp.csr_array(dense).asformat(form)
    spmap.save(path, matrix, encoding=encoding, sync=False)
    loaded, expected = spmap.load(path), matrix.tocsr().sorted_indices()
    assert type(loaded) is sp.csr_array
    loaded.check_format()
    assert loaded.shape == dense.shape
    assert_array_equal(loaded.indptr, expected.indptr)
    assert_array_equal(loaded.indices, expected.indices)
    assert_same(loaded.data, expected.data)


@given(tensors(min_dims=1), encodings)
def test_tensors_of_any_rank_load_with_their_own_shape(path, dense, encoding):
    spmap.save(path, sp.coo_array(dense), encoding=encoding, sync=False)
    loaded = spmap.load(path)
    assert type(loaded) is (sp.csr_array if dense.ndim == 2 else sp.coo_array)
    assert loaded.has_canonical_format
    assert_same(loaded.toarray(), sp.coo_array(dense).toarray())
    assert_same(spmap.load(path, to="dense"), dense)


@given(tensors(min_samples=1), encodings, st.sampled_from(["mmap", "pread", "direct"]), st.data())
def test_indexing_follows_numpy(path, dense, encoding, io, more):
    spmap.save(path, {"x": spmap.sparse(dense), "d": dense}, encoding=encoding, sync=False)
    data = spmap.open(path, io=io)
    rows = more.draw(indices(len(dense)))
    batch = data["x"][rows]
    assert batch.shape == dense[rows].shape
    assert batch.nnz == np.count_nonzero(dense[rows])
    assert_same(batch.to_dense(), dense[rows])
    assert_same(batch.to_scipy().toarray(), sp.coo_array(dense[rows]).toarray())
    assert_same(data["x"].dense(rows), dense[rows])
    assert_same(data[rows]["d"], dense[rows])
    if not isinstance(rows, int):
        assert_same(data.subset(rows)["x"].dense(), dense[rows])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(-9, 9))))
def test_duplicates_are_summed_and_stored_zeros_kept(entries):
    rows, columns, values = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    matrix = sp.coo_array((values, (rows, columns)), shape=(4, 4))
    batch, expected = spmap.restore(spmap.serialize(matrix))["x"][:], matrix.tocsr()
    assert_array_equal(batch.indptr, expected.indptr)
    assert_array_equal(batch.indices, expected.indices)
    assert_same(batch.values, expected.data)


@given(hnp.arrays(np.int16, hnp.array_shapes(min_dims=2, max_dims=4, max_side=4)))
def test_sum_is_numpys(dense):
    data = spmap.restore(spmap.serialize({"x": spmap.sparse(dense), "d": dense}))
    total = data["x"].sum()
    assert type(total) is sp.coo_array
    assert_same(total.toarray(), dense.sum(axis=0))
    assert_same(data["d"].sum(), dense.sum(axis=0))


@given(tensors(min_samples=1), encodings, st.integers(0, 9))
def test_the_bytes_do_not_depend_on_how_samples_arrive(path, dense, encoding, cut):
    with spmap.Writer(path, encoding, sync=False) as writer:
        for sample in dense[:cut]:
            writer.append(spmap.sparse(sample))
        writer.extend(sp.coo_array(dense[cut:]))
    assert path.read_bytes() == spmap.serialize(spmap.sparse(dense), encoding=encoding)


@pytest.mark.parametrize("encoding", ["plain", "packed"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_values_come_back_bit_for_bit(dtype, encoding):
    dtype = np.dtype(pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)
    noise = np.random.default_rng(1).integers(0, 256, 500 * dtype.itemsize, np.uint8).view(dtype)
    values = np.concatenate([noise, np.array([0.0, -0.0, np.nan, np.inf]).astype(dtype)])
    batch = spmap.SparseBatch([0, 504], np.arange(504), values, (1, 600))
    field = spmap.restore(spmap.serialize(batch, encoding=encoding))["x"]
    assert field.dtype == field[:].dtype == dtype
    assert field[:].values.tobytes() == values.tobytes()
