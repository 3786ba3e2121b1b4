#pragma once

// What .tns files and triplets share: a line of coordinates and a value for each entry.

#include <string_view>

#include "convert/text/dialect.hpp"
#include "convert/text/entry_reader.hpp"

namespace spmap::detail {

/// The cells between spaces, or none if the line is too long for a header.
Cells short_line_cells(std::string_view line);
/// Empty unless the line holds nothing but counts.
Shape counts_in(std::string_view line);

/// Detects the dialect, and notes what it assumed.
Dialect find_entry_dialect(const ImportJob& job, const TextReader& reader, const TextHead& head);
/// Without axes.
EntrySyntax delimited_syntax(const ImportJob& job, const Dialect& dialect);

/// Gives the rest of `reader` to the sink, and returns the number of entries. `shape` is the
/// declared one, or kAnySize for each axis.
std::int64_t read_coordinates(const ImportJob& job, TextReader& reader, const Shape& shape,
                              IndexBase base, EntrySyntax syntax, BaseGuess* guess = nullptr);

/// Whether the header names a row and a column, which hold no fractions, and either a value or
/// nothing else.
bool names_triplets(const TextReader& reader, const Dialect& dialect);

}  // namespace spmap::detail
