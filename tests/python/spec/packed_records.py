"""A decoder of packed records, written from format/PACKED.md alone."""

import struct
from itertools import accumulate

import numpy as np

RAW, ONES, CONSTANT, WHOLE, FLOAT_BITS, COUNTS, TABLE, ESCAPE, SCALED = range(9)
HAS_RUNS, HAS_MASK = 0x10, 0x20
FLOAT_ONES = {"float16": 0x3C00, "bfloat16": 0x3F80}


class Cursor:
    def __init__(self, data):
        self.data = data
        self.position = 0

    def take(self, size):
        assert self.position + size <= len(self.data), "a part reaches past the record's end"
        self.position += size
        return self.data[self.position - size : self.position]

    def number(self, size):
        return int.from_bytes(self.take(size), "little")

    def varint(self):
        value = 0
        for shift in range(0, 63, 7):
            byte = self.number(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise AssertionError("a varint has more than 9 bytes")

    def group(self, count, width):
        bits = self.number((count * width + 7) // 8)
        return [(bits >> i * width) % 2**width for i in range(count)]

    def stream(self, count):
        scale = self.number(1)
        base = scale & 0x7F
        last = self.number(1) if scale & 0x80 else base + 15
        assert base + 15 <= last <= 63
        codes = self.number((count + 15) // 16)
        numbers = []
        for group, first in enumerate(range(0, count, 8)):
            code = (codes >> 4 * group) & 15
            width = last if code == 15 else base + code
            numbers += self.group(min(8, count - first), width)
        return numbers


def word_of(number, dtype, word_size):
    """The bytes of a whole number as one word of this type."""
    if dtype in FLOAT_ONES:
        assert number == 1
        return FLOAT_ONES[dtype].to_bytes(2, "little")
    if dtype.startswith(("float", "complex")):
        return struct.pack("<f" if word_size == 4 else "<d", (number + 2**31) % 2**32 - 2**31)
    return (number % 256**word_size).to_bytes(word_size, "little")


def whole_words(cursor, count, dtype, size):
    assert dtype not in FLOAT_ONES
    z = cursor.varint()
    least = -(z + 1) // 2 if z % 2 else z // 2
    return [word_of(least + x, dtype, size) for x in cursor.stream(count)]


def decode_words(cursor, mode, count, dtype, size):
    """A list of `count` words, each as its bytes."""
    if mode == RAW:
        return [cursor.take(size) for _ in range(count)]
    if mode == WHOLE:
        return whole_words(cursor, count, dtype, size)
    if mode == COUNTS:
        return [word_of(2 + x, dtype, size) for x in cursor.group(count, cursor.number(1))]
    if mode == TABLE:
        table_size, table_mode = divmod(cursor.varint(), 8)
        table = decode_words(cursor, table_mode, table_size, dtype, size)
        return [table[position] for position in cursor.stream(count)]
    if mode == SCALED:
        divisor, multiplies = divmod(cursor.varint(), 2)
        wholes = np.frombuffer(b"".join(whole_words(cursor, count, dtype, size)), f"<f{size}")
        one, divisor = np.array([1, divisor], wholes.dtype)
        return [x.tobytes() for x in (wholes * (one / divisor) if multiplies else wholes / divisor)]
    assert mode == FLOAT_BITS
    s, shift = divmod(cursor.number(1), 0x80)
    greatest = cursor.number(size)
    bits = 8 * size
    words = [
        ((greatest - (x >> s << shift)) % 2**bits) ^ ((x & s) << bits - 1)
        for x in cursor.stream(count)
    ]
    return [word.to_bytes(size, "little") for word in words]


def decode_values(cursor, form, count, dtype, value_size):
    words_per_value = 2 if dtype.startswith("complex") else 1
    size, words, mode = value_size // words_per_value, count * words_per_value, form % 16
    if mode == ONES:
        return word_of(1, dtype, size).ljust(value_size, b"\0") * count
    if mode == CONSTANT:
        return cursor.take(value_size) * count
    if mode != COUNTS and not form & HAS_MASK:
        return b"".join(decode_words(cursor, mode, words, dtype, size))
    usual = word_of(1, dtype, size) if mode == COUNTS else cursor.take(size)
    mask = cursor.group(words, 1)
    listed = iter(decode_words(cursor, mode, sum(mask), dtype, size))
    return b"".join(next(listed) if bit else usual for bit in mask)


def decode_indices(cursor, form, count):
    gaps = cursor.stream(2 * cursor.varint() if form & HAS_RUNS else count)
    sums = [total - 1 for total in accumulate(gap + 1 for gap in gaps)]
    if not form & HAS_RUNS:
        return sums
    return [i for start, end in zip(sums[::2], sums[1::2], strict=True) for i in range(start, end)]


def read_head(cursor):
    """The count, and the form."""
    count, mode = divmod(cursor.varint(), 8)
    return count, cursor.number(1) if mode == ESCAPE else mode


def features_of(record):
    form = read_head(Cursor(record))[1] if record else RAW
    used = {"runs": form & HAS_RUNS, "mask": form & HAS_MASK, "counts": form % 16 == COUNTS}
    used |= {"table": form % 16 == TABLE, "scaled": form % 16 == SCALED}
    return {f"packed-{name}" for name in used if used[name]}


def decode_record(record, dtype, value_size):
    """Returns the indices, and the bytes of the values."""
    if not record:
        return [], b""
    cursor = Cursor(record)
    count, form = read_head(cursor)
    indices = decode_indices(cursor, form, count)
    assert len(indices) == count
    values = decode_values(cursor, form, count, dtype, value_size)
    assert cursor.position == len(record), "bytes remain after the values"
    return indices, values
