"""A reader written from format/SPEC.md alone. It shares no code with spmap."""

import json
import math
import struct
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from packed_records import decode_record, features_of
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

FORMAT_DIR = Path(__file__).resolve().parents[3] / "format"
MAGIC = bytes.fromhex("89 53 50 4D 0D 0A 1A 0A")
SPARSE, DENSE, RAGGED = 1, 2, 3
PACKED = 2
DTYPES = dict(
    enumerate(
        [("bool", 1)]
        + [(f"{kind}{8 * size}", size) for kind in ("int", "uint") for size in (1, 2, 4, 8)]
        + [("float16", 2), ("bfloat16", 2), ("float32", 4), ("float64", 8)]
        + [("complex64", 8), ("complex128", 16)],
        start=1,
    )
)


def parse_metadata(buffer):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "metadata.bin").write_bytes(buffer)
        options = ["--json", "--strict-json", "--defaults-json", "--raw-binary", "--natural-utf8"]
        command = ["flatc", *options, FORMAT_DIR / "spmap.fbs", "--", "metadata.bin"]
        subprocess.run(command, cwd=directory, check=True)
        return json.loads(Path(directory, "metadata.json").read_bytes())


def integers(block, size):
    return [number for (number,) in struct.iter_unpack({4: "<i", 8: "<q"}[size], block)]


class File:
    """Checks every byte of a file as it opens it."""

    def __init__(self, data):
        magic, version, self.size, offset, metadata_size = struct.unpack_from("<8s4Q", data)
        assert magic == MAGIC
        assert data[56:64] == struct.pack("<Q", xxh3_64_intdigest(data[:56]))
        assert version == 1
        assert self.size == len(data) == offset + metadata_size
        self.digest = int.from_bytes(data[40:56], "little")
        assert self.digest == xxh3_128_intdigest(data[offset:])
        self.metadata = parse_metadata(data[offset:])
        self.blocks = self.read_blocks(data[:offset])
        self.features = set(self.metadata.get("required_features", []))
        assert "manifest" in self.features or self.features == self.features_in_use()

    def features_in_use(self):
        features = set()
        for field in self.metadata["fields"]:
            if field["encoding"] == PACKED:
                pointers = integers(self.blocks[field["pointers"]], field["pointer_size"])
                for a, b in pairwise(pointers):
                    features |= features_of(self.blocks[field["values"]][a:b])
        return features

    def read_blocks(self, data):
        step = self.metadata["piece_size"]
        blocks, tables, end = [], b"", 64
        for place in self.metadata["blocks"]:
            offset, size = place["offset"], place["size"]
            assert offset % (4096 if size >= 4096 else 64) == 0
            assert data[end:offset] == bytes(offset - end)
            end = offset + size
            block = data[offset:end]
            hashes = [xxh3_64_intdigest(block[i : i + step]) for i in range(0, size, step)]
            table = struct.pack(f"<{len(hashes)}Q", *hashes)
            assert xxh3_64_intdigest(table) == place["table_hash"]
            blocks.append(block)
            tables += table
        assert data[end:] == bytes(self.metadata["tables_offset"] - end) + tables
        return blocks

    def field(self, name):
        (field,) = (field for field in self.metadata["fields"] if field["name"] == name)
        return field

    def names(self, field, key):
        if field[key] == -1:
            return []
        block = self.blocks[field[key]]
        start = 8 * (integers(block[:8], 8)[0] + 2)
        offsets = integers(block[8:start], 8)
        return [block[start + a : start + b].decode() for a, b in pairwise(offsets)]

    def column_data(self, field):
        if field["column_data"] == -1:
            return None
        inner = File(self.blocks[field["column_data"]])
        assert inner.metadata["has_sample_axis"]
        assert "manifest" not in inner.features
        assert inner.metadata["samples"] <= field["sample_shape"][0]
        assert all(entry["column_data"] == -1 for entry in inner.metadata["fields"])
        return inner

    def samples(self, name):
        """For each sample, its indices (None unless sparse) and the bytes of its values."""
        field = self.field(name)
        dtype, size = DTYPES[field["dtype"]]
        shape, values = field["sample_shape"], self.blocks[field["values"]]
        if field["kind"] == DENSE:
            ranges = list(pairwise(range(self.metadata["samples"] + 1)))
        else:
            ranges = list(pairwise(integers(self.blocks[field["pointers"]], field["pointer_size"])))
        if field["kind"] != SPARSE:
            step = size * math.prod(shape if field["kind"] == DENSE else shape[1:])
            return [(None, values[a * step : b * step]) for a, b in ranges]
        if field["encoding"] == PACKED:
            return [decode_record(values[a:b], dtype, size) for a, b in ranges]
        indices = integers(self.blocks[field["indices"]], field["index_size"])
        return [(indices[a:b], values[a * size : b * size]) for a, b in ranges]


def digest_in(table):
    return table["digest_high"] << 64 | table["digest_low"]


def listed_file(directory, listed):
    file = File((directory / listed["name"]).read_bytes())
    assert file.digest == digest_in(listed)
    assert (file.size, file.metadata["samples"]) == (listed["size"], listed["samples"])
    return file


class Entries:
    """Column data from side files, which looks like one file. They must have as many items."""

    def __init__(self, files_by_entry):
        self.files = files_by_entry
        (count,) = {file.metadata["samples"] for file in self.files.values()}
        fields = [file.field(name) for name, file in self.files.items()]
        self.metadata = {"samples": count, "has_sample_axis": True, "fields": fields}

    def names(self, field, key):
        return self.files[field["name"]].names(field, key)

    def column_data(self, field):
        assert field["column_data"] == -1

    def samples(self, name):
        return self.files[name].samples(name)


class Dataset(File):
    def __init__(self, path):
        super().__init__((path / "MANIFEST").read_bytes())
        update = self.metadata.get("update")
        self.shards = [listed_file(path, each) for each in self.metadata["shards"]]
        self.side_files = (
            [listed_file(path, each) for each in update["side_files"]] if update else []
        )
        self.digest = digest_in(update) if update else 0
        for shard in self.shards[update["shards"] if update else 0 :]:
            pair = self.digest.to_bytes(16, "little") + shard.digest.to_bytes(16, "little")
            self.digest = xxh3_128_intdigest(pair)
        fields = self.metadata["fields"]
        hints = {key for field in fields for key in json.loads(field.get("hints", "{}"))}
        used = {
            "manifest": True,
            "updates": update,
            "column_data": any(field["column_data"] != -1 for field in fields),
            "hints": hints - {"nullable", "stale_columns"},
        }
        own = {feature for feature in used if used[feature]}
        assert self.features == own.union(*(f.features for f in self.shards + self.side_files))

    def side_file(self, field, key):
        position = field.get("files", {}).get(key, -1)
        return None if position == -1 else self.side_files[position]

    def names(self, field, key):
        if file := self.side_file(field, key):
            return file.names(file.field("names"), "category_names")
        return super().names(field, key)

    def column_data(self, field, key="column_data"):
        if entries := field.get("files", {}).get(key):
            return Entries({entry["name"]: self.side_files[entry["file"]] for entry in entries})
        return super().column_data(field)

    def samples(self, name):
        field, files = self.field(name), self.shards
        if values := self.side_file(field, "values"):
            files = [values, *self.shards[field["files"]["first_shard"] :]]
        return [sample for file in files for sample in file.samples(name)]


def read(path):
    return Dataset(path) if path.is_dir() else File(path.read_bytes())
