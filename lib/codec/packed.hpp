#pragma once

// The packed encoding: one self-contained record for each sample. format/PACKED.md has the bytes.

#include <cstddef>
#include <cstdint>
#include <span>

#include "codec/record_head.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

/// The decoder may read this far past a record's end, so a block of records ends with as many
/// zeros.
inline constexpr std::size_t kRecordPaddingBytes = 64;
/// The decoder may write this many indices and values past the last entry.
inline constexpr std::size_t kDecodeSlackEntries = 32;

/// The room that encode_records() needs, its own slack included.
std::size_t max_records_size(std::size_t samples, std::size_t entries, DType dtype) noexcept;

/// Encodes samples `first` to `last` of a canonical csr tensor, whose indptr is int64 and need not
/// start at 0. `ends[i]` becomes the end of the i-th record in `out`. The bytes depend only on the
/// entries, not on the index type or the CPU.
void encode_records(const Tensor& rows, std::size_t first, std::size_t last, std::byte* out,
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
