import itertools
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import spmap


def decoded(field):
    return [None if code < 0 else field.category_names[code] for code in field[:]]


@pytest.fixture
def first(stored):
    fields = {
        "x": csr_array(np.array([[1, 2, 0], [0, 3, 4]], np.uint8)),
        "kind": spmap.categorical(["T", "B"]),
        "age": np.array([30, 40]),
        "name": ["p", "q"],
    }
    about = {"id": ["E1", "E2", "E3"], "length": np.array([1, 2, 3])}
    return stored(fields, column_names={"x": ["a", "b", "c"]}, column_data={"x": about})


@pytest.fixture
def second(stored):
    fields = {
        "kind": spmap.categorical(["NK", None, "B"]),
        "x": csr_array(np.array([[5, 6, 7], [0, 0, 8], [-9, 0, 0]], np.int8)),
        "site": spmap.categorical(["u", "v", "u"]),
        "more": csr_array(np.eye(3, 2, dtype=np.int16)),
    }
    about = {"id": spmap.categorical(["E3", "E9", "E2"])}
    options = {"column_names": {"x": ["c", "d", "a"]}, "column_data": {"x": about}}
    return stored(fields, encoding="packed", **options)


def test_assign_adds_and_replaces_by_position(first, second):
    weights = np.array([0.5, 1.5])
    view = first.assign({"a b": second.subset([2, 0])["kind"], "age": weights}, t=["u", "v"])
    weights[:] = 0
    for data in view, pickle.loads(pickle.dumps(view)):
        assert list(data.fields) == ["x", "kind", "age", "name", "a b", "t"]
        assert decoded(data.subset([1, 1, 0])["a b"]) == ["NK", "NK", "B"]
        assert data[1]["age"] == 1.5
        assert data["t"][:].tolist() == ["u", "v"]
    assert first["age"][:].tolist() == [30, 40]


def test_a_renamed_field_keeps_its_names(first, stored):
    copy = stored(first.assign(counts=first["x"], c=spmap.categorical(["v", "u"])).drop("x"))
    assert list(copy.fields) == ["kind", "age", "name", "counts", "c"]
    assert copy["counts"].column_names == ["a", "b", "c"]
    assert copy["counts"].column_data["id"].tolist() == ["E1", "E2", "E3"]
    assert decoded(copy["c"]) == ["v", "u"]


def test_swapped_fields_stay_swapped_in_a_concatenation(stored):
    data = stored({"a": [1], "b": [2]})
    both = spmap.concatenate([data, data.assign(a=data["b"], b=data["a"])])
    assert (both["a"][:].tolist(), both["b"][:].tolist()) == ([1, 2], [2, 1])


def test_wrong_fields_are_refused(first, second):
    for value in second["x"], [1, 2, 3]:
        with pytest.raises(ValueError, match=r"field 'w': it has 3 samples, but .* has 2"):
            first.assign(w=value)
    with pytest.raises(KeyError, match="no field 'nothing'"):
        first.drop(["x", "nothing"])


def test_verify_covers_the_files_of_assigned_fields(first, tmp_path):
    spmap.save(path := tmp_path / "other.spmap", {"w": np.full((2, 50), 0x55, np.uint8)})
    path.write_bytes(path.read_bytes().replace(b"U" * 100, b"V" * 100))
    with pytest.raises(spmap.CorruptError, match=r"other\.spmap"):
        first.assign(w=spmap.open(path)["w"]).verify()


def test_a_union_fills_in_what_a_part_lacks(first, second, stored):
    view = spmap.concatenate({"one": first, "two": second}, align="union", source_field="study")
    for data in view, pickle.loads(pickle.dumps(view)), stored(view):
        assert list(data.fields) == ["x", "kind", "age", "name", "site", "more", "study"]
        x = data["x"]
        assert (x.column_names, x.dtype) == (["a", "b", "c", "d"], np.int16)
        assert x.dense([4, 0, 2, 1]).tolist() == [
            [0, 0, -9, 0],
            [1, 2, 0, 0],
            [7, 0, 5, 6],
            [0, 3, 4, 0],
        ]
        assert x.column_data["id"].tolist() == ["E1", "E2", "E3", "E9"]
        np.testing.assert_array_equal(x.column_data["length"], [1, 2, 3, np.nan])
        assert decoded(data["kind"]) == ["T", "B", "NK", None, "B"]
        assert decoded(data["site"]) == [None, None, "u", "v", "u"]
        assert decoded(data["study"]) == ["one"] * 2 + ["two"] * 3
        np.testing.assert_array_equal(data["age"][::-1], [np.nan] * 3 + [40, 30])
        assert data["name"][[2, 1, 4]].tolist() == ["", "q", ""]
        assert (data["more"].dtype, data["more"].nnz) == (np.int16, 2)
        assert data["more"].dense([2, 0]).tolist() == [[1, 0], [0, 0]]


def test_an_intersection_by_column_data(first, second):
    x = spmap.concatenate([first, second], align="intersection", align_on="id")["x"]
    assert x.column_names == ["b", "c"]
    assert x.dense().tolist() == [[2, 0], [3, 4], [7, 5], [8, 0], [0, -9]]
    assert x.column_data["length"].tolist() == [2, 3]


def test_types_are_promoted_as_in_numpy():
    dtypes = [np.dtype(code) for code in "?bhiqBHIQefdFD"]
    parts = {dtype: spmap.restore(spmap.serialize(np.ones(1, dtype))) for dtype in dtypes}
    for pair in itertools.product(dtypes, repeat=2):
        values = spmap.concatenate([parts[dtype] for dtype in pair], align="union")["x"][:]
        assert (values.dtype, values.tolist()) == (np.result_type(*pair), [1, 1]), pair


def test_codes_grow_to_hold_all_categories(stored):
    parts = [
        stored(
            np.arange(200, dtype=np.uint8), category_names={"x": [f"{p}{i}" for i in range(200)]}
        )
        for p in "ab"
    ]
    assert decoded(spmap.concatenate(parts, align="union")["x"])[199::200] == ["a199", "b199"]
    lacking = stored({"y": [0]})
    assert decoded(spmap.concatenate([lacking, parts[0]], align="union")["x"])[:2] == [None, "a0"]


def test_the_source_field_tells_files_of_one_name_apart(first, tmp_path):
    paths = [tmp_path / folder / "data.spmap" for folder in "ab"]
    for path in paths:
        path.parent.mkdir()
        spmap.save(path, first)
    data = spmap.concatenate([first, *map(spmap.open, paths), first], source_field="from")
    assert decoded(data["from"])[::2] == ["part0.spmap", *map(str, paths), "part0.spmap (2)"]
    assert data.subset([7, 2]).source_samples.tolist() == [7, 2]


def test_parts_that_cannot_be_joined_are_refused(first, second, stored):
    def refused(error, message, parts, **options):
        with pytest.raises(error, match=message):
            spmap.concatenate(parts, **options)

    twice = first.assign(x=first["x"].select_columns([0, 1, 0]))
    unnamed = stored(csr_array(np.ones((1, 3))))
    refused(ValueError, 'align with "union"', [first, second])
    refused(ValueError, 'align with "union"', [first, twice])
    by_id = stored(csr_array(np.ones((1, 2))), column_names={"x": ["ENSG1", "ENSG2"]})
    refused(
        ValueError, "no column is in every .*'ENSG1'.*'a'", [first, by_id], align="intersection"
    )
    refused(ValueError, "0 and 2 both have the name 'a'", [second, twice], align="union")
    refused(ValueError, "both have the id 'E1'", [twice], align="union", align_on="id")
    refused(ValueError, "3 columns have no name", [first, unnamed], align="union")
    refused(KeyError, "no entry 'id'", [first, unnamed], align="union", align_on="id")
    refused(KeyError, "no field has the column data 'q'", [first], align="union", align_on="q")
    refused(ValueError, "with categories", [first, first.assign(kind=[0, 1])], align="union")
    refused(ValueError, "align_on needs align", [first], align_on="id")
    refused(ValueError, "'union', 'intersection', not 'outer'", [first], align="outer")
    refused(ValueError, "there is a field 'age'", [first], source_field="age")


def test_too_few_groups_for_a_split_are_a_warning(first):
    with pytest.warns(UserWarning, match="'kind' has too few groups"):
        parts = first.split([0.4, 0.4, 0.2], groups="kind")
    assert list(map(len, parts)) == [1, 1, 0]


def test_convert_does_not_take_the_keys_of_parts_for_paths(first, tmp_path):
    with pytest.raises(TypeError, match="give a list of inputs"):
        spmap.convert({"one": first}, tmp_path / "out.spmap")


def test_a_pickle_keeps_its_codes_and_names_after_an_append(stored, tmp_path, monkeypatch):
    def append(kinds):
        with spmap.Writer("grows", append=True) as writer:
            writer.extend({"kind": spmap.categorical(kinds)})

    monkeypatch.chdir(tmp_path)
    append(["a", "b"])
    (tmp_path / "other").mkdir()
    spmap.save("other/grows", {"kind": spmap.categorical(["c", "a"])})
    parts = [spmap.open("grows"), spmap.open("other/grows")]
    joined = spmap.concatenate(parts, align="union", source_field="from")
    pickled = pickle.dumps(joined)
    append(["z"])
    copy = pickle.loads(pickled)
    assert copy["kind"][:].tolist() == joined["kind"][:].tolist() == [0, 1, 2, 0]
    assert decoded(copy["kind"]) == list("abca")
    assert copy["from"].category_names == ["grows", "other/grows"]


def test_categories_meet_strings_and_nothing(stored):
    kinds = [spmap.categorical([None]), ["b", "", "a"], spmap.categorical(["a"])]
    joined = spmap.concatenate([stored({"k": each}) for each in kinds], align="union")
    assert decoded(joined["k"]) == [None, "b", None, "a", "a"]


def test_a_column_of_categories_that_a_part_lacks_is_missing(stored):
    def genotypes(codes, sites, names):
        options = {"column_names": {"x": sites}, "category_names": {"x": names}}
        return stored(np.array([codes], np.uint8), **options)

    parts = [
        genotypes([0, 1], ["s", "t"], ["AA", "AB"]),
        genotypes([1, 0], ["s", "u"], ["BB", "AB"]),
    ]
    x = spmap.concatenate(parts, align="union")["x"]
    assert (x[:].tolist(), x.category_names) == ([[0, 1, -1], [1, -1, 2]], ["AA", "AB", "BB"])


def test_ids_are_never_rounded_or_lost(stored):
    def with_ids(ids):
        return stored(csr_array(np.ones((1, 2))), column_data={"x": {"id": ids}})

    large = with_ids(np.array([2**63 + 1, 2], np.uint64))
    with_gap = stored(large["x"].select_columns([0, 5], missing="zero"))["x"]
    assert with_gap.column_data["id"].tolist() == [str(2**63 + 1), None]
    x = spmap.concatenate([large, with_ids(["2", "nine"])], align="union", align_on="id")["x"]
    assert x.column_data["id"].tolist() == [str(2**63 + 1), "2", "nine"]
    assert x.dense().tolist() == [[1, 1, 0], [0, 1, 1]]


def test_assigning_again_forgets_the_array_before(first):
    data = first.assign(w=np.zeros((2, 10_000)), v=[1, 2])
    size = len(pickle.dumps(data))
    for number in range(5):
        data = data.assign(w=np.full((2, 10_000), float(number)))
    assert len(pickle.dumps(data)) == size
    copy = pickle.loads(pickle.dumps(data))
    assert (list(copy.fields)[-2:], copy["w"][1][0], copy["v"][1]) == (["w", "v"], 4, 2)


def test_samples_without_fields_cannot_be_saved(first):
    with pytest.raises(ValueError, match="no fields to save"):
        spmap.serialize(first.drop(first.fields))


def test_column_data_of_other_unnamed_columns_is_not_taken(stored, tmp_path):
    x = stored(csr_array(np.eye(4)), column_data={"x": {"id": np.arange(4)}})["x"]
    with spmap.Writer(tmp_path / "all", append=True) as writer:
        writer.extend(x.select_columns([0, 1]))
    with (
        pytest.warns(UserWarning, match="column data"),
        spmap.Writer(tmp_path / "all", append=True) as writer,
    ):
        writer.extend(x.select_columns([2, 3]))
    assert spmap.open(tmp_path / "all")["x"].column_data["id"].tolist() == [0, 1]


def test_a_partly_named_field_keeps_its_names(tmp_path):
    schema = {"x": spmap.FieldSchema("sparse", (None,), "f8")}
    with spmap.Writer(
        tmp_path / "d", schema=schema, append=True, column_names={"x": ["a", "b"]}
    ) as w:
        w.extend(csr_array(np.ones((1, 2))))
    with spmap.Writer(tmp_path / "d", append=True) as writer:
        writer.extend(csr_array(np.ones((1, 3))))
    data = spmap.open(tmp_path / "d")
    spmap.convert(data, tmp_path / "d.npz")
    spmap.convert(tmp_path / "d.npz", tmp_path / "back.spmap")
    for copy in spmap.open(tmp_path / "back.spmap"), data.assign(x=spmap.sparse(data["x"])):
        assert (list(copy.fields), copy["x"].column_names) == (["x"], ["a", "b", ""])
