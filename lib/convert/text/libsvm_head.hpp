#pragma once

// What the first lines of a LIBSVM file show: its title, its sizes, and what a row starts with.

#include <cstdint>
#include <optional>
#include <string_view>

#include "convert/text/numbers.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

/// "ROWS FEATURES LABELS" of the extreme-classification repository, or "ROWS FEATURES" of its
/// matrices without labels.
struct LibsvmSizes {
  std::int64_t rows = 0;
  std::int64_t features = 0;
  std::optional<std::int64_t> labels;
  std::int64_t line = 0;
};

struct LibsvmHead {
  /// Both are 0 if there is no title.
  std::int64_t first_title_line = 0;
  std::int64_t last_title_line = 0;
  std::optional<LibsvmSizes> sizes;
  bool has_labels = false;
  bool has_query_ids = false;
  /// Every label is the number of pairs that follow it.
  bool counts_its_pairs = false;
  /// From the comment that scikit-learn writes.
  std::optional<int> declared_base;
  DecimalMark mark = DecimalMark::point;
};

inline std::string_view before_comment(std::string_view line) {
  return line.substr(0, line.find('#'));
}
bool is_query_token(std::string_view token);

bool looks_like_libsvm_row(std::string_view line);
bool looks_like_libsvm(const TextHead& head);

/// Reads the head of a file, and consumes the lines before its first row.
LibsvmHead read_libsvm_head(TextReader& reader, const ConvertOptions& options);

}  // namespace spmap::detail
