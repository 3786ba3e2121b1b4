// Tells the text formats apart: first by asking each registered one, and then, for plain columns of
// numbers, by what the numbers look like.

#include <algorithm>

#include "convert/format.hpp"
#include "convert/text/coordinates.hpp"

namespace spmap::detail {
namespace {

/// What speaks for all cells but the last being coordinates.
struct CoordinateSigns {
  bool are_counts = true;
  bool has_zero = false;
  bool last_has_fraction = false;
  bool others_have_point = false;
};

CoordinateSigns coordinate_signs(const TextReader& reader, const Dialect& dialect) {
  CoordinateSigns signs;
  Cells cells;
  for (const Line& line : dialect.data) {
    split_line(reader, line, dialect.delimiter, cells);
    if (cells.size() != dialect.width) continue;
    for (std::size_t i = 0; i + 1 < cells.size(); ++i) {
      const auto count = to_count(cells[i], dialect.mark);
      signs.are_counts &= count.has_value();
      signs.has_zero |= count == 0;
      signs.others_have_point |= cells[i].find_first_of(".,") != std::string_view::npos;
    }
    signs.last_has_fraction |= cells.back().find_first_of(".,") != std::string_view::npos;
  }
  return signs;
}

std::string_view delimited_format(const TextReader& reader, const Dialect& dialect,
                                  const ConvertOptions& options) {
  const std::size_t width = dialect.width;
  if (names_triplets(reader, dialect) &&
      wanted_sample_size(options) != static_cast<std::int64_t>(width)) {
    return "triplets";
  }
  if (dialect.data.empty() || std::ranges::count(dialect.is_text_column, true) != 0) return "table";
  if (dialect.has_row_names) return "table";
  if (width < 3 || width > kMaxRank + 1) return "table";
  const CoordinateSigns signs = coordinate_signs(reader, dialect);
  if (!signs.are_counts) return "table";
  const bool fits_table = wanted_sample_size(options) == static_cast<std::int64_t>(width);
  if (fits_table && !options.index_base) return "table";

  const std::string_view entries = width == 3 ? "triplets" : "tns";
  if (width == 3 && options.index_base) return entries;
  if (width > 3) {
    const bool is_spaced = dialect.delimiter == kSpaces || dialect.delimiter == '\t';
    if (!is_spaced || !dialect.header.empty() || signs.others_have_point) return "table";
    if (options.index_base || (signs.last_has_fraction && !signs.has_zero)) return entries;
    if (signs.has_zero && !signs.last_has_fraction) return "table";
  }
  reader.fail_at(dialect.data[0].number,
                 "these {} columns of numbers are ambiguous: give --from table if each line is a "
                 "dense sample, {}or --from triplets if it holds a row, a column and a value",
                 width, width == 3 ? "" : "--from tns if it holds coordinates and a value, ");
}

}  // namespace

const Format& detect_text_format(const Input& input, const ConvertOptions& options) {
  TextReader reader(input.open(), options);
  const TextHead head = reader.head();
  const std::string extension = format_extension(input.path());
  const Format* best = nullptr;
  Evidence strongest = Evidence::none;
  for (const Format* format : registered_formats()) {
    if (!format->detect_text || strongest == Evidence::certain) continue;
    const Evidence evidence = format->detect_text(head, extension);
    if (evidence > strongest) best = format;
    strongest = std::max(strongest, evidence);
  }
  if (best != nullptr) return *best;
  // Options that tell the remaining formats apart.
  if (options.ids || options.indices) return find_input_format("triplets");
  if (options.label || options.id_column || !options.drop_columns.empty() ||
      !names_to_keep(options).empty() || options.empty != EmptyCells::error) {
    return find_input_format("table");
  }
  return find_input_format(delimited_format(reader, find_dialect(reader, head, options), options));
}

}  // namespace spmap::detail
