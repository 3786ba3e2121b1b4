#pragma once

// What each column of a table is: values, the label, the samples' names, a field of its own, or
// left out.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/dialect.hpp"
#include "convert/text/kept_column.hpp"

namespace spmap::detail {

enum class ColumnRole : std::uint8_t { value, name, label, kept, dropped };

/// What the tables of one conversion share.
struct TableState {
  /// Once the labels are words, numbers in later inputs are words too.
  bool labels_are_words = false;
  /// For the columns that --keep may take, by TableLayout::title_of(): the cells of all inputs.
  std::map<std::string, CellKinds> kinds{};
  /// Until then, a layout keeps each column that must be looked at to fill in `kinds`.
  bool is_surveyed = false;
};

struct TableLayout {
  /// Neighbouring columns of values, or one other column.
  struct Run {
    ColumnRole role;
    std::size_t count;
  };

  Dialect dialect;
  std::vector<ColumnRole> roles{};
  std::vector<Run> runs{};
  std::size_t value_columns = 0;
  std::optional<std::size_t> name_column{};
  std::optional<std::size_t> label_column{};
  bool has_text_labels = false;
  /// Whether --keep is given, and the columns that it takes.
  bool is_keeping = false;
  std::vector<std::size_t> kept_columns{};
  std::set<std::string> repeated_names{};

  /// Its name if that is its alone, or else "columns/" and its number.
  std::string title_of(std::size_t column) const;
  /// That of the field that a kept column becomes.
  std::string field_name(std::size_t column) const;

  /// What to do about words in a column of values, to follow the cause in an error.
  std::string advice_on_words(std::size_t column) const;
};

/// Applies the options, and tells the sink what it assumed, left out or suspects. It consumes the
/// lines before the data.
TableLayout find_table_layout(const ImportJob& job, TextReader& reader);

}  // namespace spmap::detail
