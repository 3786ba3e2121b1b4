#pragma once

// A column of text that --keep makes a field, or an entry of column data. Its type is chosen from
// all of its cells, so that none of them changes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/cells.hpp"
#include "convert/text/numbers.hpp"

namespace spmap::detail {

/// The sorts of cells that a column has shown so far.
class CellKinds {
 public:
  void add(std::string_view cell, DecimalMark mark);
  void add_words() noexcept { has_words_ = true; }
  /// Counts the values of a field that the column was converted to before.
  void add_stored(const Field& field);

  bool has_words() const noexcept { return has_words_; }
  /// Whether no type of numbers holds all the cells as they are.
  bool needs_text() const noexcept;
  /// bool, int64 or float64; int32 for the codes of text.
  DType dtype() const noexcept;

 private:
  bool has_words_ = false;
  bool has_truth_values_ = false;
  bool has_integers_ = false;
  bool has_fractions_ = false;
  bool has_gaps_ = false;
  bool has_long_integers_ = false;  // Which float64 would round.
  bool has_codes_ = false;          // Digits that are no number: "007", or more than int64 holds.
};

/// What the kept columns of earlier conversions have become: the fields of the job's earlier data,
/// or with --transpose its column data.
std::optional<Dataset> kept_before(const ImportJob& job);

/// Numbers the words of a column as they first appear. An empty cell is -1.
class WordCodes {
 public:
  explicit WordCodes(std::string field) : field_(std::move(field)) {}

  /// Keeps the codes that the field has in the job's earlier data, if it has any.
  void start_from(const ImportJob& job);
  /// An error (format) past kMaxCategories.
  std::int32_t code_of(std::string_view cell, NameDecoder& decoder);
  const std::vector<std::string>& names() const noexcept { return names_; }
  /// Call it before each batch that uses the codes.
  void tell(ImportSink& sink);

 private:
  std::string field_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::int32_t> codes_;
  std::size_t told_ = 0;
};

/// Collects the cells of one kept column. An empty one is NaN or -1.
class KeptColumn {
 public:
  KeptColumn(const std::string& name, const CellKinds& kinds, DecimalMark mark);

  const FieldSchema& schema() const noexcept { return schema_; }
  WordCodes& words() noexcept { return words_; }

  void add(std::string_view cell, NameDecoder& decoder);
  /// The cells that were added since the last call.
  Tensor take();
  /// Adds those to `batch`, and tells the sink of new categories.
  void move_into(Batch& batch, ImportSink& sink);

 private:
  FieldSchema schema_;
  bool is_text_;
  ValueParser parser_;
  WordCodes words_;
  std::vector<std::int64_t> integers_;
  std::vector<double> floats_;
};

}  // namespace spmap::detail
