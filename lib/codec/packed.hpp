#pragma once

// The packed encoding: one self-contained record for each sample. format/PACKED.md has the bytes.
// A record is a head (here), a stream of the gaps between its indices or between the edges of their
// runs (bit_stream.hpp), and its values in one of several modes (value_modes.hpp).
//
// Every reading function of the codec takes the position and the record's end, and returns the
// position after what it read, or null if the record is malformed.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "codec/features.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

/// The numbers are those stored in files.
enum class ValueMode : std::uint8_t {
  raw,
  ones,
  constant,
  whole,
  float_bits,
  counts,
  table,
  scaled = 8,
};

inline constexpr unsigned kValueModeBits = 3;
/// In the place of a head's mode: the next byte is the form, which has the mode and the flags.
inline constexpr unsigned kEscapeMode = 7;
inline constexpr unsigned kFormHasRuns = 0x10;
inline constexpr unsigned kFormHasMask = 0x20;
inline constexpr unsigned kMaxVarintBytes = 9;
/// Numbers that share a width. Eight of them fill whole bytes, and one 256-bit vector.
inline constexpr std::size_t kGroupSize = 8;
/// One byte holds the width codes of two groups.
inline constexpr std::size_t kPairSize = 2 * kGroupSize;

/// A record holds fewer entries than this for each of its bytes, which bounds what a crafted file
/// can make a reader allocate. Even gaps of no bits need their width codes; for runs it is a rule.
constexpr std::size_t entries_per_byte_limit(bool has_runs) { return has_runs ? 256 : kPairSize; }

/// The first bytes of a record that is not empty.
struct RecordHead {
  std::size_t count = 0;
  ValueMode mode = ValueMode::raw;  ///< May be one that is not known.
  bool has_runs = false;            ///< The indices are stored as runs, not one by one.
  bool has_mask = false;            ///< The mode is that of the words that are not the usual one.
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

constexpr std::size_t varint_size_bytes(std::uint64_t number) {
  return (std::bit_width(number | 1) + 6) / 7;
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
  auto form = static_cast<unsigned>(number & ((1U << kValueModeBits) - 1));
  if (form == kEscapeMode) {
    if (at == end) return nullptr;
    form = static_cast<unsigned>(*at++);
  }
  // A reserved bit stays in the mode, and so makes it one that is not known.
  head = {number >> kValueModeBits, static_cast<ValueMode>(form & ~(kFormHasRuns | kFormHasMask)),
          (form & kFormHasRuns) != 0, (form & kFormHasMask) != 0};
  const std::size_t limit =
      static_cast<std::size_t>(end - at) * entries_per_byte_limit(head.has_runs);
  return head.count != 0 && head.count < limit ? at : nullptr;
}

inline std::byte* write_head(const RecordHead& head, std::byte* out) noexcept {
  const unsigned form = static_cast<unsigned>(head.mode) | (head.has_runs ? kFormHasRuns : 0) |
                        (head.has_mask ? kFormHasMask : 0);
  if (form < kEscapeMode) return write_varint(head.count << kValueModeBits | form, out);
  out = write_varint(head.count << kValueModeBits | kEscapeMode, out);
  *out = static_cast<std::byte>(form);
  return out + 1;
}

/// What a file must name if it holds a record with this head.
constexpr RecordFeatures features_of(const RecordHead& head) {
  return static_cast<RecordFeatures>((head.has_runs ? kRunsFeature : 0) |
                                     (head.has_mask ? kMaskFeature : 0) |
                                     (head.mode == ValueMode::counts ? kCountsFeature : 0) |
                                     (head.mode == ValueMode::table ? kTableFeature : 0) |
                                     (head.mode == ValueMode::scaled ? kScaledFeature : 0));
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
/// It is within entries_per_byte_limit().
inline std::int64_t record_entry_count(std::span<const std::byte> record) noexcept {
  if (record.empty()) return 0;
  RecordHead head;
  if (read_head(record.data(), record.data() + record.size(), head) == nullptr) return -1;
  return static_cast<std::int64_t>(head.count);
}

/// The features that a record needs. It must be one that encode_records() wrote.
inline RecordFeatures record_features(std::span<const std::byte> record) noexcept {
  RecordHead head;
  if (!record.empty()) read_head(record.data(), record.data() + record.size(), head);
  return features_of(head);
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
