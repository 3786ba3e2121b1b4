#pragma once

// The packed encoding: one self-contained record for each sample. format/PACKED.md has the bytes.
// A record is a head (here), a stream of the gaps between its indices (bit_stream.hpp), and its
// values in one of several modes (value_modes.hpp).
//
// Every reading function of the codec takes the position and the record's end, and returns the
// position after what it read, or null if the record is malformed.

#include <cstddef>
#include <cstdint>
#include <span>

#include "spmap/tensor.hpp"

namespace spmap::detail {

/// The numbers are those stored in files.
enum class ValueMode : std::uint8_t { raw, ones, constant, whole, float_bits };

inline constexpr unsigned kValueModeBits = 3;
inline constexpr unsigned kMaxVarintBytes = 9;
/// Numbers that share a width. Eight of them fill whole bytes, and one 256-bit vector.
inline constexpr std::size_t kGroupSize = 8;
/// One byte holds the width codes of two groups.
inline constexpr std::size_t kPairSize = 2 * kGroupSize;

/// The first bytes of a record that is not empty.
struct RecordHead {
  std::size_t count = 0;
  ValueMode mode = ValueMode::raw;  ///< May be one that is not known.
};

inline const std::byte* read_varint(const std::byte* at, const std::byte* end,
                                    std::uint64_t& number) noexcept {
  // The lengths 1 and 2 alternate unpredictably between samples, so they share a path.
  if (end - at >= 2 && (at[0] & at[1] & std::byte{0x80}) == std::byte{0}) [[likely]] {
    const auto first = static_cast<std::uint64_t>(at[0]);
    const std::uint64_t more = first >> 7;
    number = (first & 0x7f) | (static_cast<std::uint64_t>(at[1]) * more << 7);
    return at + 1 + more;
  }
  number = 0;
  for (unsigned i = 0; i < kMaxVarintBytes && at < end; ++i) {
    const auto byte = static_cast<std::uint64_t>(*at++);
    number |= (byte & 0x7f) << (7 * i);
    if (byte < 0x80) return at;
  }
  return nullptr;
}

/// `number` must be below 2^63.
inline std::byte* write_varint(std::uint64_t number, std::byte* out) noexcept {
  for (; number >= 0x80; number >>= 7) *out++ = static_cast<std::byte>(number | 0x80);
  *out = static_cast<std::byte>(number);
  return out + 1;
}

inline const std::byte* read_head(const std::byte* at, const std::byte* end,
                                  RecordHead& head) noexcept {
  std::uint64_t number = 0;
  at = read_varint(at, end, number);
  if (at == nullptr) return nullptr;
  head.count = number >> kValueModeBits;
  head.mode = static_cast<ValueMode>(number & ((1U << kValueModeBits) - 1));
  // Even gaps of no bits need their width codes.
  const bool fits = head.count / kPairSize < static_cast<std::size_t>(end - at);
  return head.count != 0 && fits ? at : nullptr;
}

inline std::byte* write_head(const RecordHead& head, std::byte* out) noexcept {
  return write_varint(head.count << kValueModeBits | static_cast<unsigned>(head.mode), out);
}

}  // namespace spmap::detail

namespace spmap::detail {

/// The decoder may read this far past a record's end, so a block of records ends with as many
/// zeros.
inline constexpr std::size_t kRecordPaddingBytes = 64;
/// The decoder may write this many indices and values past the last entry.
inline constexpr std::size_t kDecodeSlackEntries = 32;

/// The room that encode_records() needs, its own slack included.
std::size_t max_records_size(std::size_t samples, std::size_t entries, DType dtype) noexcept;

/// Encodes samples `first` to `end` of a canonical csr tensor, whose indptr is int64 and need not
/// start at 0. `ends[i]` becomes the end of the i-th record in `out`. The bytes depend only on the
/// entries, not on the index type or the CPU.
void encode_records(const Tensor& rows, std::size_t first, std::size_t end, std::byte* out,
                    std::int64_t* ends);

/// The number of entries that a record declares, or -1 if a record of its size cannot hold them.
/// It is at most 16 times the record's size.
inline std::int64_t record_entry_count(std::span<const std::byte> record) noexcept {
  if (record.empty()) return 0;
  RecordHead head;
  if (read_head(record.data(), record.data() + record.size(), head) == nullptr) return -1;
  return static_cast<std::int64_t>(head.count);
}

struct Record {
  const std::byte* data;
  std::size_t size_bytes;
};

struct DecodeTarget {
  DType dtype;
  DType index_dtype;
  std::int64_t sample_size;  ///< Every index must be below it. It fits `index_dtype`.
  std::byte* indices;
  std::byte* values;
};

/// Decodes the records in turn, prefetching ahead, to the target's entries from `starts[0]` on. It
/// stores the end of record i in `starts[i + 1]`. Returns the position of the first record that is
/// malformed or would end after `entry_limit`, or else records.size().
std::size_t decode_records(std::span<const Record> records, std::int64_t* starts,
                           std::int64_t entry_limit, const DecodeTarget& target) noexcept;

}  // namespace spmap::detail
