#pragma once

// What the inputs of an import say about their data, made into one: the names of columns and
// categories, the column data, the hints and the attributes.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "spmap/dataset.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {

/// The end of an error about inputs whose columns differ.
inline constexpr const char* kAlignAdvice =
    "; to match columns by name, give --align union or --align intersection";

/// Keeps the names of all inputs in agreement: columns must be the same, and categories are merged
/// into one numbering.
class NameMerger {
 public:
  using Names = std::vector<std::string>;

  /// Takes the names of an earlier conversion. If `is_continued`, its samples stay, as when
  /// appending.
  void start_from(const Dataset& earlier, bool is_continued);

  /// Takes the hints of an input's fields. An error if its times have another unit.
  void begin_input(const Schema& schema);
  /// If `are_partial`, the input itself has more columns than names.
  void set_columns(std::string_view field, Names names, bool are_partial);
  /// Forgets the field's column names unless there are `count`. Returns whether it forgot any.
  bool drop_columns_unless(std::string_view field, std::int64_t count);
  /// A column keeps the data of the first input that gives it. Returns the entries in which `data`
  /// says otherwise.
  Names add_column_data(std::string_view field, const Dataset& data);
  const std::optional<Dataset>& column_data(std::string_view field) {
    return names_of(field).column_data;
  }
  /// As drop_columns_unless(), for the column data.
  bool drop_column_data_unless(std::string_view field, std::int64_t count);
  void set_categories(std::string_view field, const Names& names);
  /// Changes the input's category codes to the common ones.
  void recode(Batch& batch);
  /// An error if a field holds categories in one input and plain numbers in another.
  void end_input(const Schema& schema, bool has_samples);

  void write_to(Writer& writer);
  /// For the one input that save() is to write.
  void write_to(WriteOptions& options);

 private:
  struct FieldNames {
    Names columns;
    std::optional<Dataset> column_data;
    Names categories;
    std::unordered_map<std::string, std::int64_t> codes;
    /// For each code of the current input, the common one.
    std::vector<std::int64_t> recoding;
    /// Whether one of those differs from its code.
    bool changes_codes = false;
    /// With the hints on which the inputs agree.
    std::optional<FieldSchema> hinted;
    /// The most categories that one input ranks, and whether none contradicts their common order.
    std::size_t ranked = 0;
    bool keeps_order = true;
    /// The current input has had a value other than -1, which a missing category is too.
    bool has_values = false;
    /// The current input has_stand_in_category().
    bool is_given_stand_in = false;
    bool is_partly_named = false;
    bool stores_columns = false;
    bool stores_categories = false;
    bool stores_numbers = false;
  };

  FieldNames& names_of(std::string_view field) { return fields_[std::string(field)]; }

  std::map<std::string, FieldNames, std::less<>> fields_;
};

/// The entries of column data for which `added` has an item, and `known` another. Item i of both
/// is about the same column. Unless `may_fill_gaps`, a missing item of `known` counts as another.
std::vector<std::string> differing_entries(const Dataset& known, const Dataset& added,
                                           bool may_fill_gaps);

/// Adds the keys of the JSON object `more` to `attributes`, which may be empty. Returns the keys
/// that were there already with another value.
std::vector<std::string> merge_attributes(std::string& attributes, const std::string& more);
/// What the summary says of such a key.
std::string differing_attribute(std::string_view key, std::string_view input);

}  // namespace spmap::detail
