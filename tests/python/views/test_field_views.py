import pickle

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array

import spmap

COUNTS = np.array([[1, 0, 3, 0], [0, 0, 0, 0], [2, 2, 0, 4]], np.int32)
NAMES = ["a", "b", "c", "b"]


@pytest.fixture
def data(stored):
    fields = {"x": csr_array(COUNTS), "d": COUNTS, "y": [1, 2, 3], "s": ["p", "q", "r"]}
    about = {"length": np.array([10, 20, 30, 40]), "kind": spmap.categorical(list("uvuv"))}
    return stored(fields, column_names={"x": NAMES, "d": NAMES}, column_data={"x": about})


@pytest.mark.parametrize("name", ["x", "d"])
@pytest.mark.parametrize(
    ("columns", "numbers"),
    [
        (["c", "a", "c"], [2, 0, 2]),
        (np.array(["c", "a"]), [2, 0]),
        (iter(["c"]), [2]),
        ("a", [0]),
        (np.array([3, 1], np.uint64), [3, 1]),
        ([-1, 0], [3, 0]),
        (range(1, 3), [1, 2]),
        (slice(None, None, -2), [3, 1]),
        ([True, False, False, True], [0, 3]),
        ([], []),
    ],
)
def test_columns_are_chosen_in_any_form(data, name, columns, numbers):
    view = data[name].select_columns(pickle.loads(pickle.dumps(columns)))
    assert (view.kind, view.dtype, view.shape) == (data[name].kind, np.int32, (3, len(numbers)))
    assert view.dense().tolist() == COUNTS[:, numbers].tolist()
    assert view.column_names == ([NAMES[number] for number in numbers] or None)


def test_column_data_follows_the_columns(data, stored):
    view = data["x"].normalize().select_columns([3, 0, 0]).top_k(1).select_columns([1, 0])
    for field in view, stored(view)["x"], pickle.loads(pickle.dumps(view)):
        assert field.column_data["length"].tolist() == [10, 40]
        assert field.column_data["length"].dtype == np.int64
        assert field.column_data["kind"].tolist() == ["u", "v"]
    assert not data["d"].column_data
    assert not data["x"].reshape(3, 2, 2).column_data


def test_a_missing_column_is_zero_and_has_no_data(data):
    view = data["x"].select_columns(["z", "c"], missing="zero")
    assert (view.dense().tolist(), view.column_names) == ([[0, 3], [0, 0], [0, 0]], ["z", "c"])
    np.testing.assert_array_equal(view.column_data["length"], [np.nan, 30])
    assert view.column_data["kind"].tolist() == [None, "u"]
    assert data["d"].select_columns([9, 0], missing="zero")[0].tolist() == [0, 1]


def test_steps_run_in_the_order_written(data):
    x = data["x"]
    assert x.normalize().select_columns(["a"]).dense().ravel().tolist() == [0.25, 0, 0.25]
    assert x.select_columns(["a"]).normalize().dense().ravel().tolist() == [1, 0, 1]
    assert x.scale(2).normalize("l2", 5).dense(0) == pytest.approx(
        [5 / 10**0.5, 0, 15 / 10**0.5, 0]
    )


def test_columns_of_a_vast_field_take_no_table(stored):
    width = 2**40
    x = stored(coo_array(([1.0, 2, 3], ([0, 0, 1], [5, width - 1, 2**33])), (2, width)))["x"]
    view = x.select_columns([width - 1, 2**33, 5, 5])
    assert view.dense().tolist() == [[2, 0, 1, 1], [0, 3, 0, 0]]
    assert view[:].indices.dtype == np.int32
    assert x.scale(2).top_k(1)[:].indices.tolist() == [width - 1, 2**33]


def test_top_k_is_exact_for_long_integers_and_keeps_nan(stored):
    big = np.array([[2**62, -(2**62) - 1, 2**62, -(2**63)]])
    assert stored(csr_array(big))["x"].top_k(3)[:].indices.tolist() == [0, 1, 3]
    odd = stored(csr_array([[5, np.nan, -np.inf, 1]]))["x"]
    assert odd.top_k(2)[:].indices.tolist() == [1, 2]
    assert stored(COUNTS)["x"].top_k(2)[:].tolist() == [[1, 0, 3, 0], [0] * 4, [2, 0, 0, 4]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log1p_is_as_numpys_over_the_whole_range(stored, dtype):
    limits = np.finfo(dtype)
    positive = np.geomspace(float(limits.tiny), float(limits.max) / 2, 5000).astype(dtype)
    odd = [limits.max, limits.smallest_subnormal, -1, -2, -0.5, np.nan, np.inf, -np.inf]
    values = np.random.default_rng(0).permutation(np.array([*positive, *-positive, *odd], dtype))
    found = stored(csr_array(values[None]))["x"].log1p()[:].values
    with np.errstate(all="ignore"):
        expected = np.log1p(values.astype(np.longdouble)).astype(dtype)
    np.testing.assert_allclose(found, expected, rtol=3 * limits.eps)


@pytest.mark.parametrize("size", [1e-320, 1e-200, 1, 1e200, 4e307])
def test_a_norm_may_be_past_what_a_float_holds(stored, size):
    x = stored(csr_array([[3 * size, 0, -4 * size]]))["x"]
    assert x.normalize("l2").dense(0) == pytest.approx([0.6, 0, -0.8], rel=1e-3)
    assert x.normalize("l1", 7).dense(0) == pytest.approx([3, 0, -4], rel=1e-3)


def test_stored_zeros_stay_zeros(stored):
    x = stored(csr_array(([0, 0, 0, np.nan], [0, 1, 0, 1], [0, 2, 4])))["x"]
    np.testing.assert_array_equal(x.normalize()[:].values, [0, 0, 0, np.nan])


def test_a_view_keeps_what_it_was_given(data):
    columns, factors = np.array([2, 0]), np.array([10.0, 100.0])
    view = data["x"].select_columns(columns).scale(factors)
    columns[:], factors[:] = 1, 0
    for field in view, pickle.loads(pickle.dumps(view)):
        assert field.dense(0).tolist() == [30, 100]
    assert view.sum().toarray().tolist() == [30, 300]


@pytest.mark.parametrize(
    ("name", "make", "error", "message"),
    [
        ("x", lambda x: x.select_columns(["a", "z", "w"]), KeyError, "no column .*z.*, nor 1 more"),
        ("x", lambda x: x.select_columns(["b"]), ValueError, r"columns \[1, 3\] are all named 'b'"),
        ("x", lambda x: x.select_columns([4]), IndexError, "column 4 is out of range for 4"),
        ("x", lambda x: x.select_columns([-5], "zero"), IndexError, "column -5"),
        ("x", lambda x: x.select_columns([True]), IndexError, "1 items for 4 columns"),
        ("x", lambda x: x.select_columns([0.0]), TypeError, "names, integers or bools"),
        ("x", lambda x: x.select_columns(["a", 1]), TypeError, "names, integers or bools"),
        ("x", lambda x: x.select_columns({"a", "c"}), TypeError, "no order"),
        ("x", lambda x: x.reshape(3, 2, 2).select_columns(["a"]), ValueError, "no names"),
        ("y", lambda y: y.select_columns([0]), TypeError, "has no columns"),
        ("s", lambda s: s.select_columns([0]), TypeError, "has no columns"),
        ("s", lambda s: s.top_k(1), TypeError, "top_k takes a sparse or dense field"),
        ("d", lambda d: d.log1p(), TypeError, "log1p takes a sparse field of real numbers"),
        ("x", lambda x: x.top_k(-1), ValueError, "k must not be negative"),
        ("x", lambda x: x.top_k(1.5), TypeError, "k must be an integer"),
        ("x", lambda x: x.normalize(total=0), ValueError, "total must be positive"),
        ("x", lambda x: x.normalize(total=None), TypeError, "total must be real"),
        ("x", lambda x: x.normalize(1e4), ValueError, "give total=10000.0 by name"),
        ("x", np.log1p, TypeError, "use its views"),
        ("x", lambda x: x.scale([1]), ValueError, "1 factors for 4 columns"),
        ("x", lambda x: x.scale(np.ones((2, 2))), ValueError, "a factor for each column"),
        ("x", lambda x: x.scale([1, 1, np.inf, 1]), ValueError, "factor of column 2 is inf"),
    ],
)
def test_a_wrong_view_is_refused_at_once(data, name, make, error, message):
    with pytest.raises(error, match=message) as raised:
        make(data[name])
    assert raised.value.field == name


def test_an_unknown_choice_lists_the_known_ones(data):
    with pytest.raises(ValueError, match="norm must be one of 'l1', 'l2', not 'max'"):
        data["x"].normalize("max")
    with pytest.raises(ValueError, match="missing must be one of 'error', 'zero'"):
        data["x"].select_columns([0], missing="skip")
