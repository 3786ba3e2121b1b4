#include "convert/binary/tf_example.hpp"

#include <isa-l/crc.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <protozero/pbf_reader.hpp>

#include "convert/binary/import_support.hpp"

namespace spmap::detail {
namespace {

using protozero::pbf_reader;
using WireType = protozero::pbf_wire_type;

std::string_view take_bytes(pbf_reader& message) {
  if (message.wire_type() != WireType::length_delimited) {
    throw protozero::unknown_pbf_wire_type_exception();
  }
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

pbf_reader reader_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

Feature parse_map_entry(pbf_reader entry) {
  Feature feature;
  while (entry.next()) {
    if (entry.tag() > 2) {
      entry.skip();
    } else {
      // The tag is gone once the bytes are taken.
      std::string_view& target = entry.tag() == 1 ? feature.name : feature.message;
      target = take_bytes(entry);
    }
  }
  for (pbf_reader lists = reader_of(feature.message); lists.next(); lists.skip()) {
    if (lists.tag() <= 3) feature.kind = static_cast<ListKind>(lists.tag());
  }
  return feature;
}

/// Calls `take` at each field that holds values. Protocol buffers may split a list into several.
template <class Take>
void for_each_run(const Feature& feature, ListKind kind, Take take) {
  pbf_reader lists = reader_of(feature.message);
  while (feature.kind == kind && lists.next(static_cast<protozero::pbf_tag_type>(kind))) {
    for (pbf_reader list = reader_of(take_bytes(lists)); list.next(1);) take(list);
  }
}

/// What matters of a tensorflow.TensorProto.
struct TensorMessage {
  std::optional<DType> dtype;
  std::string_view content;
  std::vector<std::string_view> strings;
};

TensorMessage parse_tensor(std::string_view bytes) {
  constexpr std::pair<int, DType> kTypes[] = {
      {1, DType::float32},  {2, DType::float64},   {3, DType::int32},     {4, DType::uint8},
      {5, DType::int16},    {6, DType::int8},      {8, DType::complex64}, {9, DType::int64},
      {10, DType::boolean}, {14, DType::bfloat16}, {17, DType::uint16},   {18, DType::complex128},
      {19, DType::float16}, {22, DType::uint32},   {23, DType::uint64}};
  TensorMessage tensor;
  for (pbf_reader message = reader_of(bytes); message.next();) {
    if (message.tag() == 1 && message.wire_type() == WireType::varint) {
      const auto* type =
          std::ranges::find(kTypes, message.get_enum(), &std::pair<int, DType>::first);
      if (type != std::end(kTypes)) tensor.dtype = type->second;
    } else if (message.tag() == 4) {
      tensor.content = take_bytes(message);
    } else if (message.tag() == 8) {
      tensor.strings.push_back(take_bytes(message));
    } else {
      message.skip();
    }
  }
  return tensor;
}

std::vector<std::int64_t> integers_in(std::string_view bytes) {
  std::vector<std::int64_t> numbers(bytes.size() / sizeof(std::int64_t));
  bytes.copy(reinterpret_cast<char*>(numbers.data()), numbers.size() * sizeof(std::int64_t));
  return numbers;
}

// A record is its length, the CRC of that length, its data, and the CRC of the data.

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

/// CRC-32C, rotated and offset as TFRecord stores it.
std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  while (!bytes.empty()) {
    // ISA-L takes an int, and only reads the bytes; its C interface lacks const.
    const std::size_t count = std::min<std::size_t>(bytes.size(), std::numeric_limits<int>::max());
    crc = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())),
                      static_cast<int>(count), crc);
    bytes.remove_prefix(count);
  }
  return std::rotr(~crc, 15) + 0xA282EAD8U;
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

std::string_view kind_name(ListKind kind) noexcept {
  constexpr std::string_view kNames[] = {"nothing", "bytes", "floats", "integers"};
  return kNames[static_cast<std::size_t>(kind)];
}

void Feature::append_to(std::vector<float>& values) const {
  for_each_run(*this, ListKind::floats, [&](pbf_reader& list) {
    if (list.wire_type() == WireType::fixed32) return values.push_back(list.get_float());
    const std::string_view packed = take_bytes(list);
    if (packed.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
    const std::size_t start = values.size();
    values.resize(start + packed.size() / sizeof(float));
    packed.copy(reinterpret_cast<char*>(values.data() + start), packed.size());
  });
}

void Feature::append_to(std::vector<std::int64_t>& values) const {
  for_each_run(*this, ListKind::integers, [&](pbf_reader& list) {
    if (list.wire_type() == WireType::varint) return values.push_back(list.get_int64());
    const std::string_view packed = take_bytes(list);
    const char* const end = packed.data() + packed.size();
    for (const char* next = packed.data(); next != end;) {
      values.push_back(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
    }
  });
}

void Feature::append_to(std::vector<std::string_view>& values) const {
  for_each_run(*this, ListKind::bytes,
               [&](pbf_reader& list) { values.push_back(take_bytes(list)); });
}

void Example::parse(std::string_view record) {
  features.clear();
  has_feature_lists = false;
  for (pbf_reader example = reader_of(record); example.next();) {
    if (example.tag() != 1) {
      has_feature_lists = has_feature_lists || example.tag() == 2;
      example.skip();
      continue;
    }
    for (pbf_reader map = reader_of(take_bytes(example)); map.next(1);) {
      features.push_back(parse_map_entry(reader_of(take_bytes(map))));
    }
  }
}

Feature Example::operator[](std::string_view name) const {
  Feature found{.name = name, .message = {}};
  for (const Feature& feature : features) {
    if (feature.name == name) found = feature;  // The last one counts, as in any protobuf map.
  }
  return found;
}

std::size_t Feature::count() const {
  std::vector<float> floats;
  std::vector<std::int64_t> integers;
  std::vector<std::string_view> strings;
  append_to(floats);
  append_to(integers);
  append_to(strings);
  return floats.size() + integers.size() + strings.size();
}

std::optional<SerializedSparse> serialized_sparse_in(const Feature& feature) {
  std::vector<std::string_view> parts;
  feature.append_to(parts);
  try {
    if (parts.size() == 1) parts = parse_tensor(parts[0]).strings;
    if (parts.size() != 3) return std::nullopt;
    const TensorMessage indices = parse_tensor(parts[0]);
    const TensorMessage values = parse_tensor(parts[1]);
    const TensorMessage shape = parse_tensor(parts[2]);
    if (indices.dtype != DType::int64 || !values.dtype || shape.dtype != DType::int64)
      return std::nullopt;
    const std::vector<std::int64_t> sizes = integers_in(shape.content);
    SerializedSparse tensor{Shape(sizes.begin(), sizes.end()), integers_in(indices.content),
                            *values.dtype, values.content};
    const std::size_t entries = tensor.values.size() / size_of(tensor.dtype);
    const bool agrees = tensor.values.size() % size_of(tensor.dtype) == 0 &&
                        tensor.coordinates.size() == entries * sizes.size();
    return agrees ? std::optional(std::move(tensor)) : std::nullopt;
  } catch (const protozero::exception&) {
    return std::nullopt;  // Other bytes, such as an image.
  }
}

bool starts_as_tfrecord(std::string_view head) {
  return has_record_head(head) || has_zlib_record_head(head);
}

ExampleReader::ExampleReader(const ImportJob& job)
    : options_(job.options), stream_(open_records(job.input)) {
  stream_.read_ahead();
}

std::optional<std::string_view> ExampleReader::next_record() {
  stream_.skip(record_bytes_);
  offset_ += std::exchange(record_bytes_, 0);
  if (stream_.peek(1).empty()) return std::nullopt;
  ++number_;

  const std::string_view head = peek_whole(kRecordHeadBytes);
  if (!has_record_head(head)) {
    fail(ErrorCode::format, place(), "the CRC of its length does not match: the file is {}",
         number_ == 1 ? "damaged, or no TFRecord file" : "damaged");
  }
  const auto length = number_at<std::uint64_t>(head, 0);
  if (std::cmp_greater(length, max_sample_bytes(options_))) {
    require_in_memory(options_, length, 1, place(), "the record");
  }
  record_bytes_ = kRecordHeadBytes + length + kRecordCrcBytes;
  const std::string_view record = peek_whole(record_bytes_);
  const std::string_view data = record.substr(kRecordHeadBytes, length);
  if (masked_crc32c(data) != number_at<std::uint32_t>(record, kRecordHeadBytes + length)) {
    fail(ErrorCode::format, place(), "the CRC of its data does not match: the file is damaged");
  }
  return data;
}

std::string_view ExampleReader::peek_whole(std::size_t count) {
  const std::string_view bytes = stream_.peek(count);
  if (bytes.size() < count) fail(ErrorCode::format, place(), "the file is cut off here");
  return bytes;
}

}  // namespace spmap::detail
