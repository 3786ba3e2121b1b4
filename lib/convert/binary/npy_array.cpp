#include "convert/binary/npy_array.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"
#include "write/spill.hpp"

namespace spmap::detail {
namespace {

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

void append_code_point(std::string& text, char32_t point) {
  constexpr unsigned kLeadBits[] = {0x00, 0xC0, 0xE0, 0xF0};
  int following = 0;
  for (const char32_t bound : {0x80, 0x800, 0x10000}) following += point >= bound ? 1 : 0;
  text += static_cast<char>(kLeadBits[following] | (point >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80U | ((point >> (6 * following)) & 0x3FU));
}

std::string utf8_of_utf32(std::span<const std::byte> item) {
  constexpr char32_t kPastUnicode = 0x110000;
  std::string text;
  for (std::size_t start = 0; start < item.size(); start += sizeof(char32_t)) {
    char32_t point = 0;
    std::memcpy(&point, &item[start], sizeof point);
    append_code_point(text, std::min(point, kPastUnicode));
  }
  return text;
}

}  // namespace

NpyArray::NpyArray(InputStream stream)
    : stream_(std::move(stream)), header_(read_npy_header(stream_)) {
  if (header_.items == 0 && header_.item_bytes != 0) check_end();
}

DType NpyArray::dtype() const {
  if (header_.kind == NpyKind::numbers) return header_.dtype;
  if (header_.kind == NpyKind::pickled) {
    fail(ErrorCode::format,
         "{}: holds pickled Python objects, which are never loaded; save a plain array, or a "
         "sparse matrix with scipy.sparse.save_npz",
         place());
  }
  fail(ErrorCode::format,
       "{}: has the type {}, but numbers are needed: bool, integers, floats of up to 64 bits or "
       "complex",
       place(), in_quotes(header_.descr));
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
    fail(ErrorCode::format, "{}: from item {} on: {}", place(), position_ - count, error.what());
  }
}

std::vector<std::int64_t> NpyArray::read_integers(std::int64_t count) {
  const Array wide = cast(read_indices(count), DType::int64);
  const auto integers = wide.as<std::int64_t>();
  return {integers.begin(), integers.end()};
}

std::vector<std::string> NpyArray::read_strings(std::int64_t count) {
  if (!header_.holds_strings()) {
    fail(ErrorCode::format, "{}: has the type {}, but text is needed", place(),
         in_quotes(header_.descr));
  }
  const bool is_unicode = header_.kind == NpyKind::unicode_strings;
  std::vector<std::string> strings;
  std::vector<std::byte> item(header_.item_bytes);
  for (; count > 0; --count) {
    read_items(item);
    if (is_unicode && header_.big_endian) reverse_each(item, sizeof(char32_t));
    std::string text = is_unicode
                           ? utf8_of_utf32(item)
                           : std::string(reinterpret_cast<const char*>(item.data()), item.size());
    strings.push_back(text.substr(0, text.find_last_not_of('\0') + 1));
    if (is_unicode && !is_utf8(strings.back())) {
      fail(ErrorCode::format, "{}: item {} is not valid Unicode", place(), position_ - 1);
    }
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
  stream_ = InputStream(std::make_unique<CRowSource>(std::move(spill), header_), stream_.place());
  header_.fortran_order = false;
  position_ = 0;
}

void NpyArray::read_items(std::span<std::byte> into) {
  if (header_.item_bytes == 0) dtype();  // Refuses the type, whose size is unknown.
  const std::size_t count = stream_.read(into);
  position_ += static_cast<std::int64_t>(count / header_.item_bytes);
  if (count < into.size()) {
    fail(ErrorCode::format, "{}: is cut off after {} of the {} items that its header declares",
         place(), position_, header_.items);
  }
  if (remaining() == 0) check_end();
}

void NpyArray::check_end() {
  if (stream_.peek(1).empty()) return;
  fail(ErrorCode::format,
       "{}: more data follows the {} items that its header declares; save one array to a file",
       place(), header_.items);
}

}  // namespace spmap::detail
