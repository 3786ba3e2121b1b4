#include "convert/binary/tfrecord_reader.hpp"

#include <zlib.h>

#include <bit>
#include <boost/crc.hpp>
#include <cstring>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "core/fail.hpp"

#if defined(__x86_64__)
#include <nmmintrin.h>
#endif

namespace spmap::detail {
namespace {

constexpr std::size_t kRecordLengthBytes = 8;
constexpr std::size_t kRecordCrcBytes = 4;
constexpr std::size_t kRecordHeadBytes = kRecordLengthBytes + kRecordCrcBytes;
constexpr std::size_t kZlibHeadBytes = 65536;

template <class Number>
Number number_at(std::string_view bytes, std::size_t offset) {
  Number number = 0;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

#if defined(__x86_64__)
__attribute__((target("sse4.2"))) std::uint32_t crc32c_by_instruction(std::string_view bytes) {
  std::uint64_t wide = 0xFFFFFFFF;
  for (; bytes.size() >= sizeof wide; bytes.remove_prefix(sizeof wide)) {
    wide = _mm_crc32_u64(wide, number_at<std::uint64_t>(bytes, 0));
  }
  auto crc = static_cast<std::uint32_t>(wide);
  for (const char byte : bytes) crc = _mm_crc32_u8(crc, byte);
  return ~crc;
}
#endif

std::uint32_t crc32c(std::string_view bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) return crc32c_by_instruction(bytes);
#endif
  return boost::crc<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true>(bytes.data(), bytes.size());
}

bool has_record_head(std::string_view bytes) {
  return bytes.size() >= kRecordHeadBytes &&
         masked_crc32c(bytes.substr(0, kRecordLengthBytes)) ==
             number_at<std::uint32_t>(bytes, kRecordLengthBytes);
}

/// TensorFlow's compression "ZLIB". Its header is a weak sign, so a record must follow it.
bool has_zlib_record_head(std::string_view head) {
  char start[kRecordHeadBytes];
  uLongf size = sizeof start;
  const int status = uncompress(reinterpret_cast<Bytef*>(start), &size,
                                reinterpret_cast<const Bytef*>(head.data()), head.size());
  return (status == Z_OK && size == 0) || has_record_head({start, size});
}

InputStream open_records(const Input& input) {
  InputStream stream = input.open();
  const std::string_view head = stream.peek(kZlibHeadBytes);
  if (has_record_head(head) || !has_zlib_record_head(head)) return stream;
  return inflated(std::move(stream), DeflateFrame::zlib);
}

}  // namespace

std::uint32_t masked_crc32c(std::string_view bytes) {
  return std::rotr(crc32c(bytes), 15) + 0xA282EAD8U;
}

bool starts_with_record(std::string_view head) {
  return has_record_head(head) || has_zlib_record_head(head);
}

RecordReader::RecordReader(const ImportJob& job)
    : options_(job.options), stream_(buffered(open_records(job.input))) {}

std::optional<std::string_view> RecordReader::next() {
  stream_.skip(record_bytes_);
  offset_ += std::exchange(record_bytes_, 0);
  if (stream_.peek(1).empty()) return std::nullopt;
  ++number_;

  const std::string_view head = peek_whole(kRecordHeadBytes);
  if (!has_record_head(head)) {
    fail(ErrorCode::format, "{}: the CRC of its length does not match: the file is {}", place(),
         number_ == 1 ? "damaged, or no TFRecord file" : "damaged");
  }
  const auto length = number_at<std::uint64_t>(head, 0);
  if (std::cmp_greater(length, max_sample_bytes(options_))) {
    require_in_memory(options_, length, 1, place());
  }
  record_bytes_ = kRecordHeadBytes + length + kRecordCrcBytes;
  const std::string_view record = peek_whole(record_bytes_);
  const std::string_view data = record.substr(kRecordHeadBytes, length);
  if (masked_crc32c(data) != number_at<std::uint32_t>(record, kRecordHeadBytes + length)) {
    fail(ErrorCode::format, "{}: the CRC of its data does not match: the file is damaged", place());
  }
  return data;
}

std::string RecordReader::place() const {
  return fmt::format("{}: record {} (at byte {})", stream_.name(), number_, offset_);
}

std::string_view RecordReader::peek_whole(std::size_t count) {
  const std::string_view bytes = stream_.peek(count);
  if (bytes.size() < count) fail(ErrorCode::format, "{}: the file is cut off here", place());
  return bytes;
}

}  // namespace spmap::detail
