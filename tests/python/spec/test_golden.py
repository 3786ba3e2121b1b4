"""The specification alone is enough to read the golden files."""

import json
import re
import struct

import pytest
from packed_records import decode_record
from spec_reader import DTYPES, FORMAT_DIR, read

GOLDEN = FORMAT_DIR / "golden"


def field_lines(file, field):
    dtype, size = DTYPES[field["dtype"]]
    kind = {1: "sparse", 2: "dense", 3: "ragged"}[field["kind"]]
    content = {1: "numbers", 2: "utf8", 3: "bytes"}[field["content"]]
    name, shape, base = field["name"], field["sample_shape"], field["index_base"]
    yield f'field "{name}" {kind} {dtype} {shape} {content} index_base {base}'
    if "hints" in field:
        yield f"  hints {field['hints']}"
    for label in ("column", "category"):
        yield from (f'  {label} "{text}"' for text in file.names(field, f"{label}_names"))
    if inner := file.column_data(field):
        yield from (f"  | {line}" for line in listing_lines(inner))
    for row, (indices, values) in enumerate(file.samples(name)):
        words = values.hex(" ", size).split()
        if indices is not None:
            words = [f"{index}={word}" for index, word in zip(indices, words, strict=True)]
        yield " ".join([f"  {row}:", *words])


def listing_lines(file):
    lines = [
        f"samples {file.metadata['samples']}",
        f"sample_axis {str(file.metadata['has_sample_axis']).lower()}",
        f"attributes {file.metadata.get('attributes', '{}')}",
    ]
    for field in file.metadata["fields"]:
        lines += field_lines(file, field)
    return lines


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.spmap")), ids=lambda path: path.stem)
def test_file_reads_as_its_listing_says(path):
    listing = GOLDEN / f"{path.name.split('.')[0]}.txt"
    assert listing_lines(read(path)) == listing.read_text(encoding="utf-8").splitlines()


def test_digests_are_pinned():
    assert read(GOLDEN / "pieces.plain.spmap").digest == 0xD800405BBDC12DFEB98B4D614B9D6B04
    assert read(GOLDEN / "names.dataset.spmap").digest == 0x4CDE8895DB50E51E6A5C486D5BB8F983
    assert read(GOLDEN / "side-files.updated.spmap").digest == 0xE9882BC2E7CC67B480795349FD9AE498


@pytest.mark.parametrize("name", ["column-data", "hints"])
def test_only_a_manifest_needs_a_feature_for(name):
    assert read(GOLDEN / f"{name}.plain.spmap").features == set()
    assert name.replace("-", "_") in read(GOLDEN / f"{name}.dataset.spmap").features


def test_an_updated_dataset_keeps_the_column_data_of_its_update():
    dataset = read(GOLDEN / "side-files.updated.spmap")
    entries = dataset.column_data(dataset.field("embedding"), "column_data_at_update")
    assert entries.samples("variance") == [(None, struct.pack("<f", item)) for item in (2, 7)]


def test_the_example_record():
    record = bytes.fromhex("53 00 93 03 91 63 12 01 00 02 00 12 04 23 02")
    indices, values = decode_record(record, "float32", 4)
    assert indices == [3, 4, 9, 10, 12, 20, 21, 25, 300, 301]
    assert struct.unpack("<10f", values) == (1, 2, 1, 1, 4, 1, 3, 1, 1, 2)


def test_the_example_record_with_runs():
    record = bytes.fromhex("57 36 02 00 04 45 49 ff 14 01 10 5a c8 00 01 02")
    indices, values = decode_record(record, "uint8", 1)
    assert indices == [*range(5, 10), *range(20, 25)]
    assert list(values) == [255, 255, 90, 255, 200, 255, 255, 255, 90, 255]


@pytest.mark.parametrize("form", ["runs", "mask", "counts", "table", "scaled"])
def test_each_form_has_a_file_that_needs_no_other(form):
    assert read(GOLDEN / f"{form}.packed.spmap").features == {f"packed-{form}"}


def metadata_of_all_files():
    """Also of the files that each release saved for the tests of compatibility."""
    for path in [*GOLDEN.glob("*.spmap"), *GOLDEN.glob("release-*/files/*.spmap")]:
        file = read(path)
        for field in file.metadata["fields"]:
            assert len(file.samples(field["name"])) == file.metadata["samples"]
        yield file.metadata


def keys_set_in(value):
    if isinstance(value, list):
        return set().union(*map(keys_set_in, value))
    if not isinstance(value, dict):
        return set()
    return {key for key in value if value[key] not in (0, -1, [], "")} | keys_set_in(
        [*value.values()]
    )


def test_every_feature_hint_and_member_of_the_metadata_is_in_some_file():
    def named(pattern, *pages):
        text = "".join((FORMAT_DIR / page).read_text() for page in pages)
        names = set(re.findall(pattern, text, re.MULTILINE))
        assert len(names) >= 5
        return names

    files = list(metadata_of_all_files())
    hints = [json.loads(field.get("hints", "{}")) for file in files for field in file["fields"]]
    assert named(r"^  (\w+): ", "spmap.fbs") <= keys_set_in(files)
    assert named(r"^\| `(\w+)` \|", "HINTS.md") <= keys_set_in(hints)
    assert {hint.get("layout") for hint in hints} == {None, "dense", "csc", "frame", "none"}
    features = {name for file in files for name in file.get("required_features", [])}
    others = {"manifest", "updates", "column_data", "hints"}
    assert features == named(r"`(packed-\w+)`", "PACKED.md") | others
