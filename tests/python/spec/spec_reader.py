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

    def names(self, position):
        if position == -1:
            return []
        block = self.blocks[position]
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
        (field,) = (field for field in self.metadata["fields"] if field["name"] == name)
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


class Dataset(File):
    def __init__(self, path):
        super().__init__((path / "MANIFEST").read_bytes())
        self.shards = []
        self.digest = 0
        for listed in self.metadata["shards"]:
            shard = File((path / listed["name"]).read_bytes())
            assert shard.digest == listed["digest_high"] << 64 | listed["digest_low"]
            assert (shard.size, shard.metadata["samples"]) == (listed["size"], listed["samples"])
            pair = self.digest.to_bytes(16, "little") + shard.digest.to_bytes(16, "little")
            self.digest = xxh3_128_intdigest(pair)
            self.shards.append(shard)
        has_column_data = any(field["column_data"] != -1 for field in self.metadata["fields"])
        own = {"manifest", "column_data"} if has_column_data else {"manifest"}
        assert self.features == own.union(*(shard.features for shard in self.shards))

    def samples(self, name):
        return [sample for shard in self.shards for sample in shard.samples(name)]


def read(path):
    return Dataset(path) if path.is_dir() else File(path.read_bytes())
