#include "dataset/renumbering.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/schema.hpp"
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
                               const std::vector<FieldNames>& own,
                               std::vector<FieldNames> current) {
  options.unordered_fields.clear();
  options.merge_names = true;  // Yet another append may come first.
  const Schema& schema = options.schema;
  Writer writer(directory, options);
  std::vector<std::vector<std::int64_t>> columns;
  std::vector<std::vector<std::int64_t>> categories;
  for (std::size_t i = 0; i < schema.size(); ++i) {
    columns.push_back(merge_by_name(current[i].columns, own[i].columns));
    categories.push_back(merge_by_name(current[i].categories, own[i].categories));
    writer.set_column_names(schema[i].name, current[i].columns);
    writer.set_category_names(schema[i].name, current[i].categories);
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
