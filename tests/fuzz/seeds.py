"""Small valid inputs to start each fuzzer from. targets.hpp says what their first bytes mean."""

import bz2
import gzip
import io
import lzma
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

GOLDEN = Path(__file__).resolve().parents[2] / "format" / "golden"
DEFAULTS, PACK, TRANSPOSE, SHAPE, LABEL = (bytes([bits]) for bits in (0, 1, 2, 8, 16))
MATRIX = np.array([[0, 1.5, 0, 0, 2, 0], [0, 0, 0, 0, 0, 0], [3, 0, 0, -4, 0, 5], [0, 6] * 3])

TEXT = {
    "mtx": [
        "%%MatrixMarket matrix coordinate real general\n% a\n3 6 3\n3 1 1.5\n1 2 -2e3\n1 6 nan\n",
        "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 1.5D-3 +2\n",
        "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 3\n",
        "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n0\n-3\n",
        "%%MatrixMarket vector coordinate real general\n5 1\n4 2.5\n",
    ],
    "libsvm": [
        "1 1:0.5 6:2\n-1 3:1e-3 # note\n0\n",
        "2.5 qid:1 0:1 4:inf\n1 qid:2 2:7\n",
        "2 6 4\n0,3 1:1 5:2\n 2:1\n",
        "1 1:1\n0 2:1\n2 1:3\n\f2\n# note\n1\n",
        "# Column indices are zero-based\n1:0.5 1:2\n0,2:3 2:1\n",
    ],
    "tns": ["1 1 1 1.5\n2 2 3 -2\n1 2 1 7\n", "# note\n3 2\n2 2 3\n1 1 1 1\n2 2 3 4\n", "4 1.5\n"],
    "table": [
        "0 1.5 0 0 2 0\n3 0 0 -4 0 5\n",
        'A title\n"",a,"b ""c""",y\nr1,1,0,cat\nr2,0,2.5,"d,og"\n',
        "a;b;c;y\r\n1,5;0;2;1\r\n0;0;3,25;0\r\n",
        '# c\n#id,a,b,y\n"r\n1",1,,u\n#s,,2,"v\n\nw"\n,,,\n',
    ],
    "triplets": [
        "row,col,value\n0,1,1.5\n2,0,3\n0,1,2\n",
        "1\t1\t2\n3\t6\t1e9\n",
        "1;2;0,5\n",
        "2\n3\n1\n1 1 4\n",
        "1::2::3::9\n",
        'u,i,r,t\nann,a long id,1,"x\ny"\n#b,"7",2,z\n',
    ],
}
TENX = (
    "%%MatrixMarket matrix coordinate integer general\n3 2 3\n1 1 4\n3 1 1\n2 2 7\n\f"
    "G1\tA\tGene Expression\nG2\tB\tGene Expression\nP1\tC\tAntibody Capture\n\fAAAC-1\nTTTG-1\n"
)
# With the bit that asks each of the two formats for --keep.
KEPT = {
    "table": (
        32,
        'id,n,a,site,ok,late\nr1,9007199254740993,0,"n,""w""",true,\nr2,007,2.5,,false,NA\n'
        "r3,-1,1,s,true,u\n",
    ),
    "10x": (
        16,
        "%%MatrixMarket matrix coordinate integer general\n2 2 2\n1 1 4\n2 2 7\n\f"
        "G1\tA\tGene Expression\tchr1\t5\nP1\tC\tPeaks\t\t2.5\n\f"
        '\tbarcode\tx\treads\n1\tAAAC-1\t"a ""b"""\t007\n2\tTTTG-1\n',
    ),
}


def written(write: Callable[..., object], *arguments: object, **options: object) -> bytes:
    buffer = io.BytesIO()
    write(buffer, *arguments, **options)
    return buffer.getvalue()


def npy_files() -> list[bytes]:
    arrays = [MATRIX, np.asfortranarray(MATRIX, ">i2"), MATRIX.reshape(4, 2, 3) > 0, MATRIX[0] * 1j]
    return [written(np.save, array) for array in arrays]


def npz_files() -> list[bytes]:
    matrix = sparse.csr_array(MATRIX)
    forms = [matrix, matrix.tocsc(), matrix.tocoo(), matrix.todia(), matrix.tobsr((2, 3))]
    forms.append(sparse.coo_array(MATRIX.reshape(4, 2, 3)))
    files = [written(sparse.save_npz, form, compressed=False) for form in forms]
    return [*files, written(sparse.save_npz, matrix), written(np.savez, x=MATRIX, y=np.arange(4))]


def message(number: int, content: bytes) -> bytes:
    """A protocol buffer field of fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def tfrecord(**features: bytes) -> bytes:
    """Two equal records, without checksums: the target adds them."""
    entries = [message(1, name.encode()) + message(2, value) for name, value in features.items()]
    example = message(1, b"".join(message(1, entry) for entry in entries))
    return 2 * (struct.pack("<QI", len(example), 0) + example + bytes(4))


def tfrecord_files() -> list[bytes]:
    integers = message(3, message(1, bytes([0, 1])))
    floats = message(2, message(1, struct.pack("<2f", 1.5, -2)))
    shape = message(3, message(1, bytes([2, 3])))
    # The types and contents of the indices, values and shape that tf.io.serialize_sparse writes.
    parts = [(9, struct.pack("<q", 1)), (1, struct.pack("<f", 1.5)), (9, struct.pack("<q", 6))]
    strings = [message(1, bytes([8, dtype]) + message(4, content)) for dtype, content in parts]
    return [
        tfrecord(indices=integers, values=floats),
        tfrecord(indices=integers, values=floats, dense_shape=shape),
        tfrecord(x=message(1, b"".join(strings))),
        tfrecord(index_0=integers, index_1=integers, values=floats, y=message(3, b"\x08\x05")),
        tfrecord(x=floats, y=message(1, message(1, b"cat"))),
    ]


def packed_records() -> list[bytes]:
    gaps = "00 93 03 91 63 12 01 00"
    stream = "00 12 04 23 02"
    values = {3: f"02 {stream}", 0: "01" * 40, 1: "", 2: "0000803f", 4: f"82 0000803f {stream}"}
    records = [bytes.fromhex(f"{80 + mode:x} {gaps} {rest}") for mode, rest in values.items()]
    forms = [
        f"55 {gaps} 52 02 02 48",
        f"56 {gaps} 28 {'07' * 20} {stream}",
        f"57 08 {gaps} fe03 02 {stream}",
        f"57 23 {gaps} 0000803f 52 02 02 00 02 48",
        "57 11 02 00 04 45 49",
        "57 36 02 00 04 45 49 ff 14 01 10 5a c8 00 01 02",
    ]
    records += map(bytes.fromhex, forms)
    return [bytes([dtype, 40]) + record for dtype in (11, *range(15)) for record in records]


def seeds_of(target: str) -> list[bytes]:
    """The first is valid."""
    if target == "file":
        paths = [GOLDEN / "names.plain.spmap", *sorted(GOLDEN.glob("*.spmap"))]
        return [path.read_bytes() for path in paths if path.is_file()]
    if target == "manifest":
        return [path.read_bytes() for path in sorted(GOLDEN.glob("*/MANIFEST"), reverse=True)]
    if target == "packed":
        return packed_records()

    files = {name: [text.encode() for text in texts] for name, texts in TEXT.items()}
    for name, texts in TEXT.items():
        files[name].append(texts[0].encode("utf-16"))
    files["detect"] = [file for group in files.values() for file in group]
    files["detect"] += [codec.compress(files["libsvm"][0]) for codec in (gzip, bz2, lzma)]
    files |= {"npy": npy_files(), "npz": npz_files(), "tfrecord": tfrecord_files()}
    files["10x"] = [TENX.encode()]
    options = (DEFAULTS, PACK, TRANSPOSE, SHAPE, LABEL)
    seeds = [option + file for file in files[target] for option in options]
    if target in KEPT:
        bit, text = KEPT[target]
        seeds += [bytes([bit | option[0]]) + text.encode() for option in options]
    return seeds
