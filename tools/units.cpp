#include "units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "core/fail.hpp"

namespace spmap::cli {
namespace {

/// Three digits, in the first of `units` that needs no more. Each is 1,000 of the one before.
std::string scaled_text(double value, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f}{}", value, decimals, *unit);
}

std::size_t character_count(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string count_text(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t place = digits.size(); place > 3;) digits.insert(place -= 3, ",");
  return digits;
}

std::string count_text(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count_text(count), count == 1 ? one : many);
}

std::string size_text(double bytes) {
  return scaled_text(bytes, {" B", " kB", " MB", " GB", " TB", " PB"});
}

std::string rate_text(double rate) { return scaled_text(rate, {"", " k", " M", " G"}); }

std::string duration_text(double seconds) {
  return scaled_text(seconds * 1e9, {" ns", " us", " ms", " s"});
}

std::string percent_text(double share) { return fmt::format("{:.3g}%", share * 100); }

std::string table_text(std::string_view alignment, std::vector<TableRow> rows) {
  std::vector<std::size_t> widths(alignment.size());
  for (TableRow& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = detail::escaped(row[column]);
      widths[column] = std::max(widths[column], character_count(row[column]));
    }
  }
  std::string text;
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - character_count(row[column]), ' ');
      line += alignment[column] == '<' ? row[column] + padding : padding + row[column];
      line += "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace spmap::cli
