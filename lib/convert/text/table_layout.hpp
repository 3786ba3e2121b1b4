#pragma once

// What each column of a table is: values, the label, the samples' names, or left out.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/dialect.hpp"

namespace spmap::detail {

enum class ColumnRole : std::uint8_t { value, name, label, dropped };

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

  /// What to do about words in a column of values, to follow the cause in an error.
  std::string advice_on_words(std::size_t column) const;
};

/// Applies the options, and tells the sink what it assumed, left out or suspects. It consumes the
/// lines before the data.
TableLayout find_table_layout(const ImportJob& job, TextReader& reader);

}  // namespace spmap::detail
