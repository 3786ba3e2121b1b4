"""What becomes of a field's hints in the writer, in views and in conversions."""

import json
import pickle

import numpy as np
import pytest

import spmap

MISSING_TIME = np.iinfo("i8").min


def stored(path, values, names=None, name="f", append=False, **hints):
    """A dataset of one dense field that has these hints."""
    values = np.asarray(values, "i4" if names else None)
    schema = spmap.FieldSchema("dense", values.shape[1:], values.dtype, hints=json.dumps(hints))
    with spmap.Writer(path, schema={name: schema}, append=append) as writer:
        writer.extend({name: values})
        if names:
            writer.set_category_names(name, names)
    return spmap.open(path)


def hints_of(field):
    return json.loads(field._schema.hints or "{}")


def aligned(*parts):
    return spmap.concatenate(parts, align="union")["f"]


@pytest.mark.parametrize("text", ["[1]", "{", "ordered"])
def test_the_writer_refuses_hints_that_are_no_object(tmp_path, text):
    schema = {"f": spmap.FieldSchema("dense", (), "f8", hints=text)}
    with pytest.raises(ValueError, match="hints must be a JSON object"):
        spmap.Writer(tmp_path / "a.spmap", schema=schema)
    assert not list(tmp_path.iterdir())


def test_copies_keep_them(tmp_path):
    hints = {"nullable": "Int32", "later": [1]}
    data = stored(tmp_path / "a.spmap", np.arange(400.0).reshape(-1, 2), **hints)
    spmap.save(tmp_path / "dataset.spmap", data.subset([3, 1]))
    spmap.save(tmp_path / "fields.spmap", {"f": data["f"], "g": np.arange(200)})
    spmap.convert(tmp_path / "a.spmap", tmp_path / "shards", pack=True, shard_size=500)
    spmap.convert([tmp_path / "shards", data], tmp_path / "merged.spmap")
    names = ["dataset.spmap", "fields.spmap", "shards", "merged.spmap"]
    views = [data.assign(g=data["f"])["g"], data["f"].select_columns([1])]
    views += [pickle.loads(pickle.dumps(data))["f"], spmap.concatenate([data, data])["f"]]
    for field in views + [spmap.open(tmp_path / name)["f"] for name in names]:
        assert hints_of(field) == hints


def test_a_change_of_values_drops_those_of_the_values(tmp_path):
    hints = json.dumps({"nullable": "Int8", "layout": "dense"})
    schema = {"x": spmap.FieldSchema("sparse", (4,), "f4", hints=hints)}
    with spmap.Writer(tmp_path / "a.spmap", schema=schema) as writer:
        writer.extend(np.eye(4))
    assert hints_of(spmap.open(tmp_path / "a.spmap")["x"].log1p()) == {"layout": "dense"}
    for name, option, left in [
        ("cast.spmap", {"dtype": "i2"}, {"layout": "dense"}),
        ("reshaped.spmap", {"shape": (2, 2)}, {"nullable": "Int8"}),
    ]:
        spmap.convert(tmp_path / "a.spmap", tmp_path / name, **option)
        assert hints_of(spmap.open(tmp_path / name)["x"]) == left


def test_the_keys_on_which_parts_agree_stay(tmp_path):
    one = stored(tmp_path / "a.spmap", [1.0], nullable="Int8", layout="dense", index_name="i")
    two = stored(tmp_path / "b.spmap", [2.0], nullable="UInt8", index_name="i")
    spmap.convert([one, two], tmp_path / "merged", shard_size=1)
    joined = [spmap.concatenate([one, two])["f"], aligned(one, two)]
    for field in [*joined, spmap.open(tmp_path / "merged")["f"]]:
        assert hints_of(field) == {"nullable": "Int16", "index_name": "i"}


def test_nullable_integers_meet_plain_numbers(tmp_path):
    nullable = stored(tmp_path / "a.spmap", [1.0, np.nan], nullable="Int32")
    assert hints_of(aligned(stored(tmp_path / "b.spmap", [7]), nullable)) == {"nullable": "Int64"}
    assert hints_of(aligned(nullable, stored(tmp_path / "c.spmap", [0.5]))) == {}
    lacking = stored(tmp_path / "d.spmap", [1], name="g")
    assert hints_of(aligned(lacking, nullable)) == {"nullable": "Int32"}


@pytest.mark.parametrize(
    ("second", "is_ordered", "rank"),
    [
        (["low", "high"], True, 2),
        (["high"], True, 2),
        (["low", "high", "top"], True, 3),
        (["low", "high"], False, None),
        (["high", "low"], True, None),
        (["low", "middle", "high"], True, None),
        (["low", "top"], True, None),
    ],
)
def test_categories_stay_ordered_if_their_common_order_is_known(tmp_path, second, is_ordered, rank):
    one = stored(tmp_path / "a.spmap", [1, 0], ["low", "high"], ordered=2)
    two = stored(
        tmp_path / "b.spmap", [0], second, **{"ordered": len(second)} if is_ordered else {}
    )
    spmap.convert([one, two], tmp_path / "merged.spmap")
    for field in (aligned(one, two), spmap.open(tmp_path / "merged.spmap")["f"]):
        assert hints_of(field).get("ordered") == rank
        assert [field.category_names[code] for code in field[:]] == ["high", "low", second[0]]


def test_other_names_are_not_of_the_type_of_the_old_ones(tmp_path):
    data = stored(tmp_path / "a.spmap", [1, 0], ["4", "2"], categories="int64", ordered=2)
    for names, left in [(["4", "2"], {"categories": "int64"}), (["few", "many"], {})]:
        spmap.save(tmp_path / "b.spmap", data, category_names={"f": names})
        assert hints_of(spmap.open(tmp_path / "b.spmap")["f"]) == {"ordered": 2, **left}


def test_a_stand_in_for_no_categories_gives_way(tmp_path):
    none = stored(tmp_path / "a.spmap", [-1], [""], categories="none")
    some = stored(tmp_path / "b.spmap", [1], ["4", "2"], categories="int64", ordered=2)
    for parts, names, hints in [
        ([none, some, none], ["4", "2"], {"categories": "int64", "ordered": 2}),
        ([none, none], [""], {"categories": "none"}),
    ]:
        spmap.convert(parts, tmp_path / "merged.spmap", force=True)
        for field in (aligned(*parts), spmap.open(tmp_path / "merged.spmap")["f"]):
            assert (field.category_names, hints_of(field)) == (names, hints)


def test_times_are_never_mixed(tmp_path):
    seconds = stored(tmp_path / "a.spmap", [2, MISSING_TIME], time="datetime64[s, UTC]")
    millis = stored(tmp_path / "b.spmap", [5], time="datetime64[ms, Asia/Tokyo]")
    field = aligned(seconds, stored(tmp_path / "c.spmap", [1], name="g"), millis)
    assert field[:].tolist() == [2000, MISSING_TIME, MISSING_TIME, 5]
    assert hints_of(field) == {"time": "datetime64[ms, UTC]"}
    with pytest.raises(ValueError, match="holds times as"):
        spmap.concatenate([seconds, millis])
    spmap.convert(seconds, tmp_path / "set", append=True)
    with pytest.raises(spmap.FormatError, match="holds times as"):
        spmap.convert(millis, tmp_path / "set", append=True)
    far = stored(tmp_path / "d.spmap", [2**62], time="datetime64[s, UTC]")
    with pytest.raises(ValueError, match="past the range"):
        aligned(far, millis)


def test_times_do_not_become_plain_numbers(tmp_path):
    times = stored(tmp_path / "a.spmap", [2, MISSING_TIME], time="datetime64[s]")
    plain = stored(tmp_path / "set", [1], append=True)
    for parts in ([times, plain], [plain, times]):
        for align in (None, "union"):
            with pytest.raises(ValueError, match="plain numbers"):
                spmap.concatenate(parts, align=align)
        with pytest.raises(spmap.FormatError, match="plain numbers"):
            spmap.convert(parts, tmp_path / "both.spmap")
    with pytest.raises(spmap.FormatError, match="holds times, but plain numbers"):
        spmap.convert(times, tmp_path / "set", append=True)


def test_a_missing_time_of_a_column_hides_no_other(tmp_path):
    pd = pytest.importorskip("pandas")
    parts = []
    for items in (pd.to_datetime([None, "2001"]), pd.to_datetime(["2002", "2003"]), [4, 5]):
        path = tmp_path / f"{len(parts)}.spmap"
        table = {"x": {"seen": pd.Series(items)}}
        spmap.save(path, spmap.sparse(np.eye(2)), column_names={"x": ["a", "b"]}, column_data=table)
        parts.append(spmap.open(path))
    for chosen, years in [(parts[:2], [2002, 2001]), (parts[::2], [np.nan, 2001])]:
        seen = spmap.concatenate(chosen, align="union").to_anndata().var["seen"]
        np.testing.assert_array_equal(seen.dt.year, years)


def test_aligning_rounds_no_nullable_integer(tmp_path):
    pytest.importorskip("pandas")
    long = stored(tmp_path / "a.spmap", [2**60 + 1], nullable="Int64")
    gaps = stored(tmp_path / "b.spmap", [np.nan, 3], nullable="Int8")
    lacking = stored(tmp_path / "c.spmap", [1.5], name="g")
    ragged = spmap.concatenate([long, lacking], align="union")
    for parts, values in [
        ([long, lacking], [2**60 + 1, -1]),
        ([gaps, long], [-1, 3, 2**60 + 1]),
        ([ragged, gaps, long], [2**60 + 1, -1, -1, 3, 2**60 + 1]),
    ]:
        view = pickle.loads(pickle.dumps(spmap.concatenate(parts, align="union")))
        column = view.to_pandas()["f"]
        assert (column.dtype, column.fillna(-1).tolist()) == ("Int64", values)


def test_an_append_leaves_the_dataset_its_hints(tmp_path):
    stored(tmp_path / "set", [1], append=True, time="datetime64[s]", layout="dense")
    with spmap.Writer(tmp_path / "set", append=True) as writer:
        writer.extend({"f": np.array([2])})
    assert hints_of(spmap.open(tmp_path / "set")["f"])["time"] == "datetime64[s]"
    spmap.convert(stored(tmp_path / "plain.spmap", [3]), tmp_path / "set", append=True)
    assert hints_of(spmap.open(tmp_path / "set")["f"]) == {"time": "datetime64[s]"}


def test_merged_column_data_keeps_them(tmp_path):
    pd = pytest.importorskip("pandas")
    parts = []
    for columns in (["a", "b"], ["b", "c"]):
        table = {"x": {"n": pd.array([1, None], "Int16")}}
        path = tmp_path / f"{columns[0]}.spmap"
        spmap.save(path, spmap.sparse(np.eye(2)), column_names={"x": columns}, column_data=table)
        parts.append(spmap.open(path))
    spmap.convert(parts, tmp_path / "both.spmap", align="union")
    entry = spmap.open(tmp_path / "both.spmap").to_anndata().var["n"]
    pd.testing.assert_extension_array_equal(entry.array, pd.array([1, 1, None], "Int16"))


def test_an_obsp_knows_that_its_columns_are_no_longer_the_samples(tmp_path):
    data = stored(tmp_path / "a.spmap", np.eye(3), name="obsp/near")
    assert hints_of(data.subset([0, 1, 2])["obsp/near"]) == {}
    spmap.save(tmp_path / "b.spmap", data.subset([2, 1, 0]))
    for field in (
        spmap.open(tmp_path / "b.spmap")["obsp/near"],
        data["obsp/near"].select_columns([1, 0, 2]),
        spmap.concatenate([data, data])["obsp/near"],
    ):
        assert hints_of(field) == {"stale_columns": True}


def test_a_job_commits_the_hints_on_which_its_parts_agree(tmp_path):
    def options(job_part=None, **hints):
        return spmap._core.WriteOptions(
            schema=[],
            encoding="plain",
            duplicates="sum",
            index_dtype=None,
            attributes="",
            sync=False,
            shard_size_bytes=1,
            append=False,
            job_part=job_part,
            least_widths={},
            column_names={},
            column_data={},
            category_names={},
            hints={"f": json.dumps(hints)} if hints else {},
        )

    job = spmap._core.DatasetJob(tmp_path / "set", options())
    shards = []
    for part, layout in enumerate(["dense", "csc"]):
        writer = spmap._core.Writer(tmp_path / "set", options(part, nullable="Int8", layout=layout))
        writer.extend({"f": np.ones(2)})
        shards += writer._finish()
    job.commit(shards)
    job.end()
    assert hints_of(spmap.open(tmp_path / "set")["f"]) == {"nullable": "Int8"}
