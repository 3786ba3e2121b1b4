#include "convert/driver/name_merger.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/fail.hpp"
#include "core/values.hpp"
#include "dataset/annotations.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/hints.hpp"

namespace spmap::detail {
namespace {

/// The bytes of the first `count` items of an entry of column data, to compare.
std::vector<std::byte> entry_bytes(const Dataset& data, const std::string& entry,
                                   std::int64_t count) {
  return serialize(data.select({entry}).slice(0, count), {.attributes = "{}"});
}

bool holds_only_missing_codes(const Tensor& tensor) {
  if (tensor.layout != Layout::dense || !is_signed_integer(tensor.values.dtype())) return false;
  return std::ranges::all_of(bytes_of(tensor.values),
                             [](std::byte part) { return part == std::byte{0xff}; });
}

}  // namespace

void NameMerger::start_from(const Dataset& earlier, bool is_continued) {
  for (const Field& field : earlier.fields()) {
    set_categories(field.name(), field.category_names());
    FieldNames& merged = names_of(field.name());
    merged.recoding.clear();
    merged.changes_codes = false;
    if (is_ordered(field.schema().hints, merged.categories.size())) {
      merged.ranked = merged.categories.size();
    }
    if (Names columns = field.column_names(); !columns.empty()) merged.columns = std::move(columns);
    if (!is_continued || earlier.size() == 0) continue;
    merged.stores_categories = !merged.categories.empty();
    merged.stores_numbers = !merged.stores_categories;
  }
}

void NameMerger::begin_input(const Schema& schema) {
  for (FieldSchema field : schema) {
    FieldNames& merged = names_of(field.name);
    merged.is_given_stand_in = has_stand_in_category(field);
    // A field that has no categories has no say in their hints.
    if (merged.hinted && !has_stand_in_category(*merged.hinted)) {
      if (merged.is_given_stand_in) continue;
      field.hints = join_hints(*merged.hinted, field, false);
    }
    merged.hinted = std::move(field);
  }
}

void NameMerger::set_columns(std::string_view field, Names names, bool are_partial) {
  if (names.empty()) return;
  FieldNames& merged = names_of(field);
  merged.is_partly_named |= are_partial;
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
  if (merged.is_given_stand_in && names == Names{""}) return;
  // The first list is kept as it is, even if it repeats a name.
  const bool is_first = merged.categories.empty();
  for (std::size_t code = merged.recoding.size(); code < names.size(); ++code) {
    const std::int64_t next = std::ssize(merged.categories);
    const auto [known, is_new] = merged.codes.try_emplace(names[code], next);
    if (is_new || is_first) merged.categories.push_back(names[code]);
    merged.recoding.push_back(is_first ? next : known->second);
    merged.changes_codes |= std::cmp_not_equal(merged.recoding.back(), code);
  }
}

void NameMerger::recode(Batch& batch) {
  for (auto& [name, tensor] : batch.fields) {
    const auto merged = fields_.find(name);
    if (merged == fields_.end()) continue;
    merged->second.has_values = merged->second.has_values || !holds_only_missing_codes(tensor);
    if (!merged->second.changes_codes) continue;
    const std::vector<std::int64_t>& recoding = merged->second.recoding;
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
    const bool has_values =
        std::exchange(merged.has_values, false) || field.kind != FieldKind::dense;
    merged.stores_numbers |= merged.recoding.empty() && has_samples && has_values;
    if (!merged.recoding.empty()) {
      merged.keeps_order &= is_ordered(field.hints, merged.recoding.size()) &&
                            std::ranges::is_sorted(merged.recoding);
      merged.ranked = std::max(merged.ranked, merged.recoding.size());
    }
    if (merged.stores_categories && merged.stores_numbers) {
      fail(ErrorCode::invalid_argument, "field {} holds {} here, but not in the data before it",
           in_quotes(field.name), merged.recoding.empty() ? "plain numbers" : "named categories");
    }
    merged.recoding.clear();
    merged.changes_codes = false;
  }
}

void NameMerger::write_to(Writer& writer) {
  for (auto& [field, merged] : fields_) {
    if (merged.hinted && has_stand_in_category(*merged.hinted) && !merged.stores_numbers) {
      if (merged.categories.empty()) merged.categories = {""};
      if (merged.categories != Names{""}) merged.hinted->hints.clear();
      merged.stores_categories = true;
    }
    if (merged.hinted) {
      const bool are_ordered = merged.stores_categories && merged.keeps_order &&
                               merged.ranked == merged.categories.size();
      set_ordered(merged.hinted->hints, are_ordered ? std::optional(merged.ranked) : std::nullopt);
      set_hints(writer, field, merged.hinted->hints);
    }
    if (merged.stores_columns && merged.is_partly_named) {
      set_first_column_names(writer, field, std::move(merged.columns));
    } else if (merged.stores_columns) {
      writer.set_column_names(field, std::move(merged.columns));
    }
    if (merged.column_data) writer.set_column_data(field, *merged.column_data);
    if (merged.stores_categories) writer.set_category_names(field, std::move(merged.categories));
  }
}

void NameMerger::write_to(WriteOptions& options) {
  for (auto& [field, merged] : fields_) {
    if (merged.stores_columns) options.column_names[field] = std::move(merged.columns);
    if (merged.column_data) options.column_data.insert_or_assign(field, *merged.column_data);
    if (merged.stores_categories) options.category_names[field] = std::move(merged.categories);
  }
}

std::vector<std::string> differing_entries(const Dataset& known, const Dataset& added,
                                           bool may_fill_gaps) {
  const std::int64_t shared = std::min(known.size(), added.size());
  const auto differs = [&](const std::string& name) {
    const Dataset old = known.select({name}).slice(0, shared);
    // The overlay keeps the old item where the new one is missing, and the concatenation gives
    // both one type and one numbering of categories.
    const Dataset overlay = merge_column_data(old, added.select({name}).slice(0, shared));
    const Dataset before = may_fill_gaps ? merge_column_data(overlay, old) : old;
    const Dataset both = concatenate({before, overlay}, {.align = Align::union_});
    return entry_bytes(both, name, shared) !=
           entry_bytes(both.slice(shared, 2 * shared), name, shared);
  };
  std::vector<std::string> names;
  for (const FieldSchema& entry : added.schema()) {
    try {
      if (known.contains(entry.name) && differs(entry.name)) names.push_back(entry.name);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      names.push_back(entry.name);  // They are not even of one kind.
    }
  }
  return names;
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
