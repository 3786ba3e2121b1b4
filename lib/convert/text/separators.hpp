#pragma once

// Detects what separates the cells of a line, and a number from its fraction.

#include <span>

#include "convert/text/numbers.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

/// That of the options, or else the one that leaves the fewest cells that are not numbers. With
/// --keep, the one that gives the most lines one width.
Delimiter find_delimiter(const TextReader& reader, const TextHead& head,
                         const ConvertOptions& options);

/// That of the options, or else what the lines show. An error if commas could also be separators of
/// thousands.
DecimalMark find_decimal_mark(const TextReader& reader, std::span<const Line> lines,
                              Delimiter delimiter, const ConvertOptions& options);
inline constexpr const char* kDecimalCommaNote = "the comma is the decimal mark";

}  // namespace spmap::detail
