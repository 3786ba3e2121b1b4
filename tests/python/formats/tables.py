"""A dataset with a field of every form, and the comparison of all that two datasets hold."""

import json

import ml_dtypes
import numpy as np
from tensors import DTYPES, random_dense

import spmap
from spmap import FieldSchema

LEVELS = ["low", "unused", "höher"]
NO_TIME = np.iinfo(np.int64).min


def hinted(kind, shape, dtype, content="numbers", **hints):
    return FieldSchema(kind, shape, dtype, content, hints=json.dumps(hints))


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    if dtype.kind == "b":
        return np.array([False, True, True])
    return np.array([-0.0, np.nan, complex(1.5, -np.inf) if dtype.kind == "c" else 1e-7], dtype)


def lists(*samples, dtype):
    offsets = np.cumsum([0, *map(len, samples)])
    return spmap.RaggedBatch(
        offsets, np.concatenate([np.asarray(s, dtype) for s in samples if len(s)])
    )


def sparse(values, shape, last=3):
    return spmap.SparseBatch([0, 2, 2, 3], [0, last, 1], values, (3, *shape))


def write_every_form(path):
    """Three samples."""
    codes, f8 = np.array([2, -1, 0]), np.float64
    text = ("ragged", (None,), "u1", "utf8")
    fields = {
        "level": (hinted("dense", (), "i1", ordered=3), codes),
        "x": (FieldSchema("sparse", (6,), "f4", open_width=True), sparse([1, 0, 2.5], (6,))),
        "cube": (FieldSchema("sparse", (2, 3, 4), "i2"), sparse([1, 2, 3], (2, 3, 4), 23)),
        "wide": (FieldSchema("sparse", (2**40,), "u1"), sparse([1, 2, 3], (2**40,), 2**39)),
        "obsm/a.b": (hinted("dense", (2, 3), "f4", layout="frame"), random_dense((3, 2, 3))),
        "nothing": (FieldSchema("dense", (2, 0), "f4"), np.empty((3, 2, 0), "f4")),
        "path": (
            FieldSchema("ragged", (None, 2), "i4"),
            lists([[1, 2], [3, 4]], [], [[5, 6]], dtype="i4"),
        ),
        "tags": (FieldSchema("ragged", (None,), "i4"), lists([2, -1], [], [0], dtype="i4")),
        "pair": (FieldSchema("dense", (2,), "i4"), np.array([[2, 0], [-1, 2], [0, 0]])),
        "twins": (FieldSchema("dense", (), "i4"), codes),
        "cluster": (hinted("dense", (), "i4", categories="int64", ordered=3), codes),
        "never": (hinted("dense", (), "i4", categories="none"), np.array([-1, -1, -1])),
        "sample_name": (hinted(*text, index_name="cell"), ["a", "", "ü\0"]),
        "note": (hinted(*text, nullable="string"), ["a", "", "b"]),
        "remark": (hinted("dense", (), "i4", nullable="string"), np.array([0, -1, 1])),
        "blob": (FieldSchema("ragged", (None,), "u1", "bytes"), [b"\xff", b"", b"\0"]),
        "age": (hinted("dense", (), f8, nullable="Int32"), np.array([7, np.nan, -1])),
        "flag": (hinted("dense", (), f8, nullable="boolean"), np.array([1, np.nan, 0])),
        "score": (hinted("dense", (), "f4", nullable="Float32"), np.array([1.5, np.nan, 0], "f4")),
        "stale": (hinted("dense", (), f8, nullable="Int32"), np.array([0.5, np.nan, 1])),
        "id": (
            hinted("ragged", (None,), "u8", nullable="UInt64"),
            lists([2**64 - 1], [], [0], dtype="u8"),
        ),
    }
    times = {"when": "datetime64[ns, UTC+01:00]", "day": "datetime64[s]", "span": "timedelta64[us]"}
    for name, kind in times.items():
        fields[name] = hinted("dense", (), "i8", time=kind), np.array([1000, NO_TIME, -5000])
    for dtype in [*DTYPES, np.dtype(ml_dtypes.bfloat16)]:
        values = extremes(dtype)
        fields[f"dense {dtype}"] = FieldSchema("dense", (), dtype), values
        fields[f"sparse {dtype}"] = FieldSchema("sparse", (4,), dtype), sparse(values, (4,))
        fields[f"ragged {dtype}"] = (
            FieldSchema("ragged", (None,), dtype),
            spmap.RaggedBatch([0, 0, 2, 3], values),
        )
    with spmap.Writer(
        path,
        schema={name: schema for name, (schema, _) in fields.items()},
        attrs={"source": "tëst", "nested": {"n": [1, 2.5, None]}},
        column_names={"x": list("abcdea"), "obsm/a.b": ["u", "v"]},
        column_data={
            "x": {"mean": np.arange(6.0), "varm/pc": np.eye(6, 2), "kind": ["g", None] * 3}
        },
        category_names=dict.fromkeys(["level", "tags", "pair"], LEVELS)
        | {"twins": ["a", "b", "a"], "cluster": ["30", "10", "20"], "never": [""]}
        | {"remark": ["", "r"]},
        sync=False,
    ) as writer:
        writer.extend({name: samples for name, (_, samples) in fields.items()})
    return spmap.open(path)


def _arrays(samples):
    if isinstance(samples, spmap.SparseBatch):
        return [samples.indptr.tolist(), samples.indices.tolist(), samples.values.tobytes()]
    if isinstance(samples, spmap.RaggedBatch):
        return [samples.offsets.tolist(), samples.values.tobytes()]
    return [samples.tobytes()]


def content_of(field):
    schema = field._schema
    column_data = {name: repr(items.tolist()) for name, items in field.column_data.items()}
    return {
        "schema": (field.kind, field.shape, schema.dtype, field.content, field._has_open_width),
        "hints": json.loads(schema.hints or "{}"),
        "names": (field.column_names, field.category_names),
        "column data": list(column_data.items()),
        "samples": _arrays(field._load(True)),
    }


def assert_same(data, expected):
    assert list(data.fields) == list(expected.fields)
    assert (len(data), data.attrs) == (len(expected), expected.attrs)
    for name, field in expected.fields.items():
        assert content_of(data[name]) == content_of(field), name
