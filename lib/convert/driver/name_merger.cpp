#include "convert/driver/name_merger.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/fail.hpp"
#include "dataset/column_merge.hpp"

namespace spmap::detail {
namespace {

/// The bytes of the first `count` items of an entry of column data, to compare.
std::vector<std::byte> entry_bytes(const Dataset& data, const std::string& entry,
                                   std::int64_t count) {
  return serialize(data.select({entry}).slice(0, count), {.attributes = "{}"});
}

}  // namespace

void NameMerger::start_from(const Dataset& earlier, bool is_continued) {
  for (const Field& field : earlier.fields()) {
    set_categories(field.name(), field.category_names());
    FieldNames& merged = names_of(field.name());
    merged.recoding.clear();
    if (Names columns = field.column_names(); !columns.empty()) merged.columns = std::move(columns);
    if (!is_continued || earlier.size() == 0) continue;
    merged.stores_categories = !merged.categories.empty();
    merged.stores_numbers = !merged.stores_categories;
  }
}

void NameMerger::set_columns(std::string_view field, Names names) {
  if (names.empty()) return;
  FieldNames& merged = names_of(field);
  const auto [given, known] = std::ranges::mismatch(names, merged.columns);
  if (given != names.end() && known != merged.columns.end()) {
    fail(ErrorCode::invalid_argument, "column {} is named {}, but {} in the data before it{}",
         given - names.begin(), in_quotes(*given), in_quotes(*known), kAlignAdvice);
  }
  if (!merged.stores_columns || names.size() > merged.columns.size())
    merged.columns = std::move(names);
  merged.stores_columns = true;
}

bool NameMerger::drop_columns_unless(std::string_view field, std::int64_t count) {
  FieldNames& merged = names_of(field);
  if (!merged.stores_columns || std::ssize(merged.columns) == count) return false;
  merged.columns.clear();
  merged.stores_columns = false;
  return true;
}

NameMerger::Names NameMerger::add_column_data(std::string_view field, const Dataset& data) {
  std::optional<Dataset>& known = names_of(field).column_data;
  if (!known) {
    known = data;
    return {};
  }
  const std::int64_t shared = std::min(known->size(), data.size());
  Names entries;
  Names differing;
  for (const FieldSchema& entry : known->schema()) entries.push_back(entry.name);
  for (const FieldSchema& entry : data.schema()) {
    const std::string& name = entry.name;
    if (!known->contains(name)) {
      entries.push_back(name);
    } else if (entry_bytes(*known, name, shared) != entry_bytes(data, name, shared)) {
      differing.push_back(name);
    }
  }
  known = merge_column_data(data, *known).select(entries);
  return differing;
}

bool NameMerger::drop_column_data_unless(std::string_view field, std::int64_t count) {
  std::optional<Dataset>& known = names_of(field).column_data;
  if (!known || known->size() == count) return false;
  known.reset();
  return true;
}

void NameMerger::set_categories(std::string_view field, const Names& names) {
  FieldNames& merged = names_of(field);
  // The first list is kept as it is, even if it repeats a name.
  const bool is_first = merged.categories.empty();
  for (std::size_t code = merged.recoding.size(); code < names.size(); ++code) {
    const std::int64_t next = std::ssize(merged.categories);
    const auto [known, is_new] = merged.codes.try_emplace(names[code], next);
    if (is_new || is_first) merged.categories.push_back(names[code]);
    merged.recoding.push_back(is_first ? next : known->second);
  }
}

void NameMerger::recode(Batch& batch) const {
  for (auto& [name, tensor] : batch.fields) {
    const auto merged = fields_.find(name);
    if (merged == fields_.end()) continue;
    const std::vector<std::int64_t>& recoding = merged->second.recoding;
    std::int64_t unchanged = 0;
    if (std::ranges::all_of(recoding, [&](std::int64_t code) { return code == unchanged++; })) {
      continue;
    }
    const Array wide = cast(tensor.values, DType::int64);
    std::vector<std::int64_t> codes;
    for (const std::int64_t code : wide.as<std::int64_t>()) {
      if (code >= std::ssize(recoding)) {
        fail(ErrorCode::invalid_argument, {.field = name}, "the category {} has no name", code);
      }
      codes.push_back(code < 0 ? code : recoding[static_cast<std::size_t>(code)]);
    }
    tensor.values = std::move(codes);
  }
}

void NameMerger::end_input(const Schema& schema, bool has_samples) {
  for (const FieldSchema& field : schema) {
    FieldNames& merged = names_of(field.name);
    merged.stores_categories |= !merged.recoding.empty();
    merged.stores_numbers |= merged.recoding.empty() && has_samples;
    if (merged.stores_categories && merged.stores_numbers) {
      fail(ErrorCode::invalid_argument, "field {} holds {} here, but not in the data before it",
           in_quotes(field.name), merged.recoding.empty() ? "plain numbers" : "named categories");
    }
    merged.recoding.clear();
  }
}

void NameMerger::write_to(Writer& writer) {
  for (auto& [field, merged] : fields_) {
    if (merged.stores_columns) writer.set_column_names(field, std::move(merged.columns));
    if (merged.column_data) writer.set_column_data(field, *merged.column_data);
    if (merged.stores_categories) writer.set_category_names(field, std::move(merged.categories));
  }
}

std::vector<std::string> merge_attributes(std::string& attributes, const std::string& more) {
  if (more.empty() || more == "{}" || more == attributes) return {};
  if (attributes.empty()) {
    attributes = more;
    return {};
  }
  auto merged = nlohmann::ordered_json::parse(attributes, nullptr, false);
  const auto added = nlohmann::ordered_json::parse(more, nullptr, false);
  if (!merged.is_object() || !added.is_object()) {
    fail(ErrorCode::corrupt, "the attributes of an input are not a JSON object");
  }
  std::vector<std::string> conflicts;
  for (const auto& [key, value] : added.items()) {
    if (!merged.contains(key)) merged[key] = value;
    if (merged[key] != value) conflicts.push_back(key);
  }
  attributes = merged.dump();
  return conflicts;
}

std::string differing_attribute(std::string_view key, std::string_view input) {
  return fmt::format("the attribute {} of {}, which differs from an earlier input's",
                     in_quotes(key), escaped(input));
}

}  // namespace spmap::detail
