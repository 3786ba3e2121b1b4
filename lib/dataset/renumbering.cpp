#include "dataset/renumbering.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/column_data.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/origin.hpp"
#include "spmap/scan.hpp"

namespace spmap::detail {
namespace {

bool lists_agree(const Names& first, const Names& second) {
  const auto [one, other] = std::ranges::mismatch(first, second);
  return one == first.end() || other == second.end();
}

bool are_distinct(const Names& names) {
  return std::unordered_set<std::string_view>(names.begin(), names.end()).size() == names.size();
}

/// For each of `own`, its position in `merged`, which gains those that it lacks. Empty if no number
/// changes.
std::vector<std::int64_t> merge_by_name(Names& merged, const Names& own) {
  if (lists_agree(merged, own)) {
    merged = own;
    return {};
  }
  std::unordered_map<std::string, std::int64_t> positions;
  for (std::size_t i = 0; i < merged.size(); ++i) positions.try_emplace(merged[i], i);
  std::vector<std::int64_t> numbers;
  for (const std::string& name : own) {
    const auto [entry, is_new] = positions.try_emplace(name, std::ssize(merged));
    if (is_new) merged.push_back(name);
    numbers.push_back(entry->second);
  }
  return numbers;
}

/// Negative numbers stand for no category, and stay.
void renumber(Array& array, const std::vector<std::int64_t>& numbers, const std::string& field) {
  if (numbers.empty()) return;
  const Array wide = cast(array, DType::int64);
  std::vector<std::int64_t> changed;
  changed.reserve(wide.size());
  for (const std::int64_t number : wide.as<std::int64_t>()) {
    if (number >= std::ssize(numbers)) {
      fail(ErrorCode::invalid_argument, {.field = field}, "the category {} has no name", number);
    }
    changed.push_back(number < 0 ? number : numbers[static_cast<std::size_t>(number)]);
  }
  array = std::move(changed);
}

/// The entries of `own` for all `width` columns. The first `known` are the dataset's, and those of
/// them that `own` lacks have the dataset's items.
Dataset renumber_column_data(const Dataset& own, const std::vector<std::int64_t>& columns,
                             const std::optional<Dataset>& stored, std::int64_t known,
                             std::int64_t width) {
  if (own.size() > std::ssize(columns)) {
    fail(ErrorCode::invalid_argument, "the column {} has no name", columns.size());
  }
  Dataset old = stored.value_or(own.slice(0, 0));
  std::vector<std::string> shared;
  for (const Field& entry : own.fields()) {
    if (old.contains(entry.name())) shared.push_back(entry.name());
  }
  old = old.slice(0, std::min(old.size(), known)).select(shared);
  return merge_column_data(old, own, columns, width);
}

}  // namespace

bool names_agree(const FieldNames& first, const FieldNames& second) {
  return lists_agree(first.columns, second.columns) &&
         lists_agree(first.categories, second.categories);
}

bool can_renumber(const FieldSchema& field, const FieldNames& own, const FieldNames& current) {
  // What a sparse field leaves out is category 0, which cannot be given another number.
  const bool has_all_values = field.kind != FieldKind::sparse;
  const bool has_free_columns = grows(field) && field.sample_shape.size() == 1 &&
                                are_distinct(own.columns) && are_distinct(current.columns);
  return (has_all_values || lists_agree(own.categories, current.categories)) &&
         (has_free_columns || lists_agree(own.columns, current.columns));
}

WriteSummary append_renumbered(const std::filesystem::path& directory, WriteOptions options,
                               const std::vector<std::filesystem::path>& shards,
                               const std::vector<FieldNames>& own, std::vector<FieldNames> current,
                               const std::vector<Array>& column_data) {
  options.column_names.clear();
  options.category_names.clear();
  options.column_data.clear();
  options.unordered_fields.clear();
  options.internal.merge_names = true;  // Yet another append may come first.
  const Schema& schema = options.schema;
  Writer writer(directory, options);
  std::vector<std::vector<std::int64_t>> columns;
  std::vector<std::vector<std::int64_t>> categories;
  for (std::size_t i = 0; i < schema.size(); ++i) {
    const std::int64_t known = std::ssize(current[i].columns);
    columns.push_back(merge_by_name(current[i].columns, own[i].columns));
    categories.push_back(merge_by_name(current[i].categories, own[i].categories));
    writer.set_column_names(schema[i].name, current[i].columns);
    writer.set_category_names(schema[i].name, current[i].categories);
    if (column_data[i].empty()) continue;
    Dataset data = restore(bytes_of(column_data[i]));
    if (!columns[i].empty()) {
      const auto stored = open_directory(directory, directory, {.io = Io::pread});
      data = at_place({.field = schema[i].name}, [&] {
        return renumber_column_data(
            data, columns[i], stored ? read_column_data(stored, schema[i].name) : std::nullopt,
            known, std::ssize(current[i].columns));
      });
    }
    writer.set_column_data(schema[i].name, data);
  }
  const auto add = [&](std::int64_t /*first_sample*/, const Batch& stored) {
    Batch batch = stored;
    for (std::size_t i = 0; i < schema.size(); ++i) {
      Tensor& tensor = batch.fields[i].second;
      renumber(tensor.values, categories[i], schema[i].name);
      renumber(tensor.indices, columns[i], schema[i].name);
      if (!columns[i].empty()) tensor.shape[1] = std::ssize(current[i].columns);
    }
    writer.extend(batch);
  };
  scan(open(shards, {.io = Io::pread}), add,
       {.threads = options.threads, .activity = "renumbering"});
  return writer.finish();
}

}  // namespace spmap::detail
