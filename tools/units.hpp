#pragma once

// Numbers and tables as people read them.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spmap::cli {

/// "1,234,567"
std::string count_text(std::uint64_t count);
/// "1 sample", "1,200 samples"
std::string count_text(std::uint64_t count, std::string_view one, std::string_view many);
/// "512 B", "1.50 MB", in powers of 1,000.
std::string size_text(double bytes);
/// "870", "1.50 M"
std::string rate_text(double rate);
/// "25.0 us", "1.50 s"
std::string duration_text(double seconds);
/// "17.5%", "0.00372%"
std::string percent_text(double share);

using TableRow = std::vector<std::string>;

/// Rows in aligned columns. `alignment` has a '<' or a '>' for each column. Cells are escaped.
std::string table_text(std::string_view alignment, std::vector<TableRow> rows);

}  // namespace spmap::cli
