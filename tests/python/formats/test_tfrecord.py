import bz2
import gzip
import lzma
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from tensors import assert_holds, labels_of, left_out, rows_of

import spmap

SPARSE = {"indices": "ids", "values": "weights"}
EXAMPLES = [
    {"ids": [3, 1], "weights": [0.5, 2.0], "label": [7], "note": [b"a"]},
    {"label": [-1]},
    {"ids": [0], "weights": [4.0], "label": [2**62 + 1]},
]
MATRIX = np.array([[0, 2, 0, 0.5], [0, 0, 0, 0], [4, 0, 0, 0]], "f4")


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def varint(number):
    rest, low = divmod(number % 2**64, 128)
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def nested(tag, data):
    return varint(tag << 3 | 2) + varint(len(data)) + data


def feature(items, packed):
    if isinstance(items[0], bytes):
        return nested(1, b"".join(nested(1, item) for item in items))
    is_float = isinstance(items[0], float)
    encoded = [struct.pack("<f", item) if is_float else varint(item) for item in items]
    unpacked = b"".join((b"\x0d" if is_float else b"\x08") + item for item in encoded)
    return nested(2 if is_float else 3, nested(1, b"".join(encoded)) if packed else unpacked)


def record(data):
    length = struct.pack("<Q", len(data))
    return length + masked_crc(length) + data + masked_crc(data)


def records(examples, packed=True):
    def entry(name, items):
        return nested(1, nested(1, name.encode()) + nested(2, feature(items, packed)))

    return b"".join(
        record(nested(1, b"".join(entry(*pair) for pair in example.items())))
        for example in examples
    )


@pytest.fixture
def write(tmp_path):
    def run(content, name="examples"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else records(content))
        return tmp_path / name

    return run


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, zlib.compress, bz2.compress, lzma.compress]
)
def test_sparse_examples(convert, write, compress, packed):
    data = convert(write(compress(records(EXAMPLES, packed))), **SPARSE, label="label")
    assert_holds(data, MATRIX)
    assert data["y"][:].tolist() == [7, -1, 2**62 + 1]
    assert convert.summary.left_out == ["the feature 'note'"]


def test_standard_input(tmp_path):
    command = [sys.executable, "-m", "spmap._formats.command", "convert", "-", tmp_path / "a.spmap"]
    options = ["--indices", "ids", "--values", "weights"]
    subprocess.run(command + options, input=gzip.compress(records(EXAMPLES)), check=True)
    assert_holds(spmap.open(tmp_path / "a.spmap"), MATRIX)


def test_many_files_with_an_empty_one_and_late_multi_labels(convert, write):
    late = [{"ids": [5], "weights": [1.0], "label": [1, 2]}, {"ids": [5], "weights": [1.0]}]
    files = [write(EXAMPLES, "0"), write(b"", "1.tfrecord"), write(late, "2")]
    data = convert(files, **SPARSE, label="label")
    assert data["x"].shape == (5, 6)
    assert rows_of(data["y"]) == [[7], [-1], [2**62 + 1], [1, 2], []]


def test_dense_values_and_text_labels(convert, write):
    examples = [{"pixels": [0, 1, 2, 0], "kind": [kind]} for kind in (b"dog", b"cat", b"dog")]
    data = convert(write(examples), label="kind", shape=(2, 2))
    assert_holds(data, np.array([[[0, 1], [2, 0]]] * 3))
    assert labels_of(data["y"]) == ["dog", "cat", "dog"]


def test_indices_alone_from_1(convert, write):
    data = convert(write([{"other": [1]}, {"ids": [1, 3]}]), indices="ids", index_base=1)
    assert_holds(data, np.array([[0, 0, 0], [1, 0, 1]], "f4"))


def test_one_feature_for_each_axis(convert, refused, write):
    path = write([{"i": [0, 1], "j": [2, 0], "v": [5, 6]}])
    data = convert(path, indices="i,j", values="v", shape=(2, 3))
    assert_holds(data, np.array([[[0, 0, 5], [6, 0, 0]]]))
    refused(path, "record 1", "index 2", indices="i,j", values="v", shape=(3, 2))
    with pytest.raises(ValueError, match="--shape needs 2 sizes"):
        convert(path, indices="i,j")


def test_feature_lists_are_named(convert, write):
    context = records([{"v": [1.0, 2.0]}])[12:-4]
    convert(write(record(context + nested(2, b""))))
    assert "feature lists" in left_out(convert)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"ids": [1, 2], "weights": [1.0]}, "'weights' has 1 items, but 'ids' has 2"),
        ({"ids": [-1], "weights": [1.0]}, "index -1"),
        ({"ids": [1], "weights": [1]}, "holds integers, but held floats"),
    ],
)
def test_wrong_records(refused, write, second, cause):
    refused(write([EXAMPLES[0], second]), "record 2", cause, **SPARSE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--indices and --values"),
        ({"values": "absent"}, "'ids', 'label', 'note', 'weights'"),
        ({"values": "note"}, "holds bytes"),
        ({"indices": "weights"}, "indices are integers"),
        ({"values": "weights"}, "need --indices"),
    ],
)
def test_wrong_features(refused, write, options, cause):
    refused(write(EXAMPLES), cause, **options)


def test_damage(refused, write):
    first, second = records(EXAMPLES[:1]), records(EXAMPLES[1:2])
    place = f"record 2 (at byte {len(first)})"
    huge = struct.pack("<Q", 2**60)
    for damaged, cause in [
        (b"\xff" + second[1:], "CRC of its length"),
        (second[:-5] + b"\x7f" + second[-4:], "CRC of its data"),
        (second[:-1], "cut off"),
        (second[:5], "cut off"),
        (huge + masked_crc(huge), "--memory"),
        (record(b"\xff\xff"), "no tf.train.Example"),
    ]:
        refused(write(first + damaged), place, cause, **SPARSE)
    refused(write(zlib.compress(first)[:-2]), "cut off", **SPARSE)
    refused(write(b"", "empty.tfrecord"), "empty", **SPARSE)


def test_a_label_is_never_taken_for_the_tensor(convert, refused, write):
    refused(write([{"label": [1], "image": [b"png"]}]), "--values")
    refused(write([{"labels": [0, 1, 0], "image": [b"png"]}]), "--values")
    refused(write(record(records([{"y": [1]}])[12:-4] + nested(2, b""))), "SequenceExample")
    data = convert(write([{"label": [1]}, {"label": [0], "indices": [2], "values": [0.5]}]))
    assert_holds(data, np.array([[0, 0, 0], [0, 0, 0.5]], "f4"))


def test_dense_shape_is_honoured(convert, refused, write):
    def example(shape, indices):
        return {"dense_shape": shape, "indices": indices, "values": [7.0]}

    assert_holds(
        convert(write([example([4], [1]), example([3], [0])])),
        np.array([[0, 7, 0, 0], [7, 0, 0, 0]], "f4"),
    )
    expected = np.array([[[0, 0, 0], [0, 7, 0], [0, 0, 0]]], "f4")
    assert_holds(convert(write([example([3, 3], [1, 1])])), expected)
    assert_holds(convert(write([example([3, 3], [4])])), expected)
    assert_holds(
        convert(write([{"dense_shape": [3, 3], "v": expected.ravel().tolist()}])), expected
    )
    assert convert(write([{"tags": [1, 2]}, example([3, 3], [4])]))["x"].shape == (2, 3, 3)
    refused(write([example([3, 3], [1, 1])]), "may be coordinates", indices="indices")
    refused(write([example([4], [4])]), "record 1", "index 4")
    refused(write([example([3, 3], [4]), example([3, 4], [4])]), "record 2", "shape")


def test_indices_keep_their_own_base_after_text_that_starts_at_1(convert, write, tmp_path):
    (tmp_path / "train").write_text("1 1:1 4:1\n")
    convert(tmp_path / "train", dtype="f4")
    assert_holds(convert(write(EXAMPLES), like=convert.target, **SPARSE), MATRIX)
