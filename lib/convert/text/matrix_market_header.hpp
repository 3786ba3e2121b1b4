#pragma once

#include <cstddef>
#include <cstdint>

#include "convert/format.hpp"
#include "convert/text/cells.hpp"
#include "convert/text/numbers.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

enum class Symmetry : std::uint8_t { general, symmetric, skew, hermitian };

struct MatrixMarketHeader {
  /// One size for a vector, two for a matrix.
  Shape shape;
  /// Every value is listed, column by column, without coordinates.
  bool is_array = false;
  DType dtype = DType::float64;
  std::size_t value_cells = 1;
  Symmetry symmetry = Symmetry::general;
  /// The lines of data.
  std::int64_t entries = 0;
  std::int64_t size_line = 0;
  char delimiter = kSpaces;
  DecimalMark mark = DecimalMark::point;
};

/// Whether a banner, be it a wrong one, stands before the first line of numbers.
bool has_matrix_market_banner(const TextHead& head);

/// Consumes the lines up to the sizes.
MatrixMarketHeader read_matrix_market_header(TextReader& reader, ImportSink& sink);

}  // namespace spmap::detail
