#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

/// CRC-32C, rotated and offset as TFRecord stores it.
std::uint32_t masked_crc32c(std::string_view bytes);

/// Whether `head` starts with a record's length and its CRC, also inside a zlib stream.
bool starts_with_record(std::string_view head);

/// Reads the records of a TFRecord file, and checks both CRCs of each.
class RecordReader {
 public:
  explicit RecordReader(const ImportJob& job);

  /// Empty at the end. The bytes are valid until the next call.
  std::optional<std::string_view> next();
  /// The file, and the record that next() came to last.
  std::string place() const;

 private:
  std::string_view peek_whole(std::size_t count);

  const ConvertOptions& options_;
  InputStream stream_;
  std::int64_t number_ = 0;
  std::uint64_t offset_ = 0;
  std::size_t record_bytes_ = 0;
};

}  // namespace spmap::detail
