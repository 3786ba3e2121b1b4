// Parses and writes the header of a NumPy array, and reads its items in either byte order.

#include "convert/binary/npy.hpp"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <optional>

#include "core/fail.hpp"
#include "core/values.hpp"
#include "write/spill.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kMaxNpyHeaderBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxNpyStringLength = std::size_t{1} << 22;
constexpr std::size_t kNpyAlignment = 64;

constexpr std::pair<std::string_view, DType> kNpyTypeCodes[] = {
    {"b1", DType::boolean},     {"i1", DType::int8},      {"i2", DType::int16},
    {"i4", DType::int32},       {"i8", DType::int64},     {"u1", DType::uint8},
    {"u2", DType::uint16},      {"u4", DType::uint32},    {"u8", DType::uint64},
    {"f2", DType::float16},     {"f4", DType::float32},   {"f8", DType::float64},
    {"c16", DType::complex128}, {"c8", DType::complex64},
};

/// Parses the header's Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class NpyLiteral {
 public:
  NpyLiteral(std::string_view text, const ErrorPlace& place) : rest_(text), place_(place) {}

  NpyHeader parse() {
    NpyHeader header;
    unsigned seen = 0;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        header.descr = accept("[") ? skip_record_fields() : quoted();
        seen |= 1U;
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
        seen |= 2U;
      } else if (key == "shape") {
        header.shape = sizes();
        seen |= 4U;
      } else {
        fail(ErrorCode::format, place_, "its header has the unknown key {}", in_quotes(key));
      }
      accept(",");
    }
    if (seen != 7U) refuse("descr, fortran_order and shape");
    return header;
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(token);
  }

  std::string_view quoted() {
    const bool is_double = accept("\"");
    if (!is_double) expect("'");
    const std::size_t end = rest_.find(is_double ? '"' : '\'');
    if (end == std::string_view::npos) refuse("a closing quote");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::string_view skip_record_fields() {
    const std::size_t end = rest_.rfind(']');
    if (end == std::string_view::npos) refuse("]");
    rest_.remove_prefix(end + 1);
    return "records";
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      std::int64_t size = -1;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) refuse("a size from 0 to 2^63 - 1");
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      accept("L");  // Python 2 marked long integers.
      accept(",");
    }
    return shape;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorCode::format, place_, "its header is malformed: expected {} at {}", expected,
         in_quotes(rest_));
  }

  std::string_view rest_;
  const ErrorPlace& place_;
};

void interpret_descr(NpyHeader& header) {
  std::string_view code = header.descr;
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O')) header.kind = NpyKind::pickled;
  for (const auto& [known_code, dtype] : kNpyTypeCodes) {
    if (code != known_code) continue;
    header.kind = NpyKind::numbers;
    header.dtype = dtype;
    header.item_bytes = size_of(dtype);
  }
  if (code.find_first_of("SU") != 0) return;
  std::size_t length = 0;
  std::from_chars(code.data() + 1, code.data() + code.size(), length);
  if (length == 0 || length > kMaxNpyStringLength) return;
  header.kind = code.front() == 'S' ? NpyKind::byte_strings : NpyKind::unicode_strings;
  header.item_bytes = code.front() == 'S' ? length : length * sizeof(char32_t);
}

/// Whether C order and Fortran order differ for this shape.
bool has_two_orders(const Shape& shape) {
  return std::ranges::count(shape, 0) == 0 && std::ssize(shape) - std::ranges::count(shape, 1) > 1;
}

void count_items(NpyHeader& header, const ErrorPlace& place) {
  auto bytes = static_cast<std::int64_t>(std::max<std::size_t>(header.item_bytes, 1));
  header.items = 1;
  for (const std::int64_t size : header.shape) {
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      fail(ErrorCode::format, place, "the shape {} is too large for any file",
           shape_text(header.shape));
    }
    header.items *= size;
  }
  header.fortran_order = header.fortran_order && has_two_orders(header.shape);
}

std::string take_header_bytes(InputStream& stream, std::size_t count) {
  std::string bytes(stream.peek(count));
  if (bytes.size() < count) fail(ErrorCode::format, stream.place(), "ends within its header");
  stream.skip(count);
  return bytes;
}

/// Reads a header of version 1, 2 or 3, and leaves `stream` at the first item.
NpyHeader read_npy_header(InputStream& stream) {
  if (stream.peek(kNpyMagic.size()) != kNpyMagic) {
    fail(ErrorCode::format, stream.place(), "does not start as a NumPy array does");
  }
  const int version = static_cast<std::uint8_t>(take_header_bytes(stream, 8)[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    fail(ErrorCode::format, stream.place(), "has .npy version {}; 1 to 3 are known", version);
  }
  const std::string length_bytes = take_header_bytes(stream, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxNpyHeaderBytes) {
    fail(ErrorCode::format, stream.place(), "declares a header of {} bytes; the limit is {}",
         length, kMaxNpyHeaderBytes);
  }
  const std::string literal = take_header_bytes(stream, length);
  NpyHeader header = NpyLiteral(literal, stream.place()).parse();
  interpret_descr(header);
  count_items(header, stream.place());
  return header;
}

constexpr std::int64_t kReorderBytes = std::int64_t{4} << 20;

/// Gives the bytes of a spilled Fortran-order array in C order, some rows at a time.
class CRowSource final : public ByteSource {
 public:
  CRowSource(SpillFile items, NpyHeader header)
      : items_(std::move(items)), header_(std::move(header)) {}

  std::size_t read_some(std::span<char> into) override {
    if (taken_bytes_ == rows_.size()) load_rows();
    const std::size_t count = std::min(into.size(), rows_.size() - taken_bytes_);
    std::copy_n(rows_.data() + taken_bytes_, count, into.data());
    taken_bytes_ += count;
    return count;
  }

 private:
  void load_rows() {
    const auto item_bytes = static_cast<std::int64_t>(header_.item_bytes);
    const std::int64_t row_bytes = header_.row_items() * item_bytes;
    const std::int64_t count =
        std::min(items_within(kReorderBytes, row_bytes), header_.shape[0] - next_row_);
    rows_.resize(count * row_bytes);
    std::vector<std::byte> column(count * item_bytes);
    for (std::int64_t place = 0; count > 0 && place < header_.row_items(); ++place) {
      items_.read((stored_column(place) * header_.shape[0] + next_row_) * item_bytes, column);
      for (std::int64_t row = 0; row < count; ++row) {
        std::memcpy(&rows_[row * row_bytes + place * item_bytes], &column[row * item_bytes],
                    item_bytes);
      }
    }
    next_row_ += count;
    taken_bytes_ = 0;
  }

  std::int64_t stored_column(std::int64_t place_in_row) const {
    std::int64_t column = 0;
    for (std::size_t axis = header_.shape.size() - 1; axis > 0; --axis) {
      column = column * header_.shape[axis] + place_in_row % header_.shape[axis];
      place_in_row /= header_.shape[axis];
    }
    return column;
  }

  SpillFile items_;
  NpyHeader header_;
  std::int64_t next_row_ = 0;
  std::vector<char> rows_;
  std::size_t taken_bytes_ = 0;
};

void reverse_each(std::span<std::byte> bytes, std::size_t unit_bytes) {
  for (std::size_t start = 0; start < bytes.size(); start += unit_bytes) {
    std::ranges::reverse(bytes.subspan(start, unit_bytes));
  }
}

/// Empty if the item is not valid Unicode.
std::optional<std::string> utf8_of_utf32(std::span<const std::byte> item) {
  std::u32string points(item.size() / sizeof(char32_t), U'\0');
  std::memcpy(points.data(), item.data(), item.size());
  points.resize(points.find_last_not_of(U'\0') + 1);
  try {
    return utf8::utf32to8(points);
  } catch (const utf8::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::string npy_header_bytes(DType dtype, const Shape& shape, bool fortran_order) {
  for (const auto& [code, known_dtype] : kNpyTypeCodes) {
    if (dtype != known_dtype) continue;
    const std::string descr = (size_of(dtype) == 1 ? "|" : "<") + std::string(code);
    return npy_header_bytes(descr, shape, fortran_order);
  }
  fail(ErrorCode::wrong_type, "NumPy has no type {}", name_of(dtype));
}

std::string npy_header_bytes(std::string_view descr, const Shape& shape, bool fortran_order) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{}, ", size);
  std::string literal = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}",
                                    descr, fortran_order ? "True" : "False", sizes);
  std::string start = std::string(kNpyMagic) + std::string("\1\0\0\0", 4);
  literal.append(kNpyAlignment - 1 - (start.size() + literal.size()) % kNpyAlignment, ' ');
  literal += '\n';
  const auto length = static_cast<std::uint16_t>(literal.size());
  std::memcpy(&start[start.size() - sizeof length], &length, sizeof length);
  return start + literal;
}

NpyArray::NpyArray(InputStream stream)
    : stream_(std::move(stream)), header_(read_npy_header(stream_)) {
  if (header_.items == 0 && header_.item_bytes != 0) check_end();
}

DType NpyArray::dtype() const {
  if (header_.kind == NpyKind::numbers) return header_.dtype;
  if (header_.kind == NpyKind::pickled) {
    fail(ErrorCode::format, place(),
         "holds pickled Python objects, which are never loaded; save a plain array, or a "
         "sparse matrix with scipy.sparse.save_npz");
  }
  fail(ErrorCode::format, place(),
       "has the type {}, but numbers are needed: bool, integers, floats of up to 64 bits or "
       "complex",
       in_quotes(header_.descr));
}

Array NpyArray::read(std::int64_t count) {
  Array values = Array::allocate(dtype(), count);
  if (count == 0) return values;
  const std::span bytes(values.mutable_data(), values.size_bytes());
  read_items(bytes);
  if (header_.big_endian) reverse_each(bytes, header_.item_bytes / (is_complex(dtype()) ? 2 : 1));
  return values;
}

Array NpyArray::read_indices(std::int64_t count) {
  Array stored = read(count);
  if (is_index_dtype(stored.dtype())) return stored;
  try {
    return cast(stored, DType::int64);
  } catch (const Error& error) {
    fail(ErrorCode::format, place(), "from item {} on: {}", position_ - count, error.cause());
  }
}

std::vector<std::int64_t> NpyArray::read_integers(std::int64_t count) {
  const Array wide = cast(read_indices(count), DType::int64);
  const auto integers = wide.as<std::int64_t>();
  return {integers.begin(), integers.end()};
}

std::vector<std::string> NpyArray::read_strings(std::int64_t count) {
  if (!header_.holds_strings()) {
    fail(ErrorCode::format, place(), "has the type {}, but text is needed",
         in_quotes(header_.descr));
  }
  std::vector<std::string> strings;
  std::vector<std::byte> item(header_.item_bytes);
  for (; count > 0; --count) {
    read_items(item);
    if (header_.kind == NpyKind::byte_strings) {
      const std::string_view text(reinterpret_cast<const char*>(item.data()), item.size());
      strings.emplace_back(text.substr(0, text.find_last_not_of('\0') + 1));
      continue;
    }
    if (header_.big_endian) reverse_each(item, sizeof(char32_t));
    std::optional<std::string> text = utf8_of_utf32(item);
    if (!text) fail(ErrorCode::format, place(), "item {} is not valid Unicode", position_ - 1);
    strings.push_back(std::move(*text));
  }
  return strings;
}

void NpyArray::transpose() {
  std::ranges::reverse(header_.shape);
  header_.fortran_order = !header_.fortran_order && has_two_orders(header_.shape);
}

void NpyArray::use_c_order(const std::filesystem::path& target) {
  if (!header_.fortran_order) return;
  SpillFile spill(target);
  std::vector<std::byte> part;
  while (remaining() > 0) {
    part.resize(std::min(remaining(), items_within(kReorderBytes, header_.item_bytes)) *
                header_.item_bytes);
    read_items(part);
    spill.append(part);
  }
  stream_ = InputStream(std::make_unique<CRowSource>(std::move(spill), header_), place());
  header_.fortran_order = false;
  position_ = 0;
}

void NpyArray::read_items(std::span<std::byte> into) {
  if (header_.item_bytes == 0) dtype();  // Refuses the type, whose size is unknown.
  const std::size_t count = stream_.read(into);
  position_ += static_cast<std::int64_t>(count / header_.item_bytes);
  if (count < into.size()) {
    fail(ErrorCode::format, place(), "is cut off after {} of the {} items that its header declares",
         position_, header_.items);
  }
  if (remaining() == 0) check_end();
}

void NpyArray::check_end() {
  if (stream_.peek(1).empty()) return;
  fail(ErrorCode::format, place(),
       "more data follows the {} items that its header declares; save one array to a file",
       header_.items);
}

}  // namespace spmap::detail
