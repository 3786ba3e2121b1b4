#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "convert/input/input.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

enum class NpyKind : std::uint8_t { numbers, byte_strings, unicode_strings, pickled, other };

struct NpyHeader {
  /// NumPy's text for the type, such as "<f4".
  std::string descr;
  NpyKind kind = NpyKind::other;
  /// For NpyKind::numbers.
  DType dtype = DType::uint8;
  std::size_t item_bytes = 0;
  bool big_endian = false;
  /// False if both orders are the same for this shape.
  bool fortran_order = false;
  Shape shape;
  /// The product of the sizes. Its bytes are known to fit 63 bits, not to be there.
  std::int64_t items = 0;

  bool holds_strings() const noexcept {
    return kind == NpyKind::byte_strings || kind == NpyKind::unicode_strings;
  }
  /// The items under one index of the first axis.
  std::int64_t row_items() const noexcept { return items == 0 ? 0 : items / shape.at(0); }
};

/// Whether C order and Fortran order differ for this shape.
bool has_two_orders(const Shape& shape);

/// Reads a header of version 1, 2 or 3, and leaves `stream` at the first item.
NpyHeader read_npy_header(InputStream& stream);

/// The bytes that come before the items. NumPy has no bfloat16.
std::string npy_header_bytes(DType dtype, const Shape& shape, bool fortran_order = false);
std::string npy_header_bytes(std::string_view descr, const Shape& shape,
                             bool fortran_order = false);

}  // namespace spmap::detail
