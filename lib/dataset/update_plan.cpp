#include "dataset/update_plan.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/column_data.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/hints.hpp"

namespace spmap::detail {
namespace {

bool has_columns(const FieldSchema& field) {
  return field.kind != FieldKind::ragged && !field.sample_shape.empty();
}

void inherit_hint(const Field& old, const char* key, PlannedField& planned) {
  std::string& hints = planned.schema.hints;
  if (text_hint(hints, key).empty()) set_text_hint(hints, key, text_hint(old.schema().hints, key));
}

/// Gives `planned` what it keeps of the field that it replaces, if they have the same columns. An
/// array cannot bring names, and a new matrix of counts should not cost the user their genes.
bool inherit_columns(const Field& old, PlannedField& planned) {
  if (!has_columns(old.schema()) || !has_columns(planned.schema) ||
      width_of(old.schema()) != width_of(planned.schema)) {
    return false;
  }
  Names names = old.column_names();
  Names& own = planned.names.columns;
  if (!own.empty() && !names.empty() && own != names) return false;
  if (own.empty()) own = std::move(names);
  inherit_hint(old, "column_index_name", planned);
  planned.open_width |= old.has_open_width() && planned.schema.kind == FieldKind::sparse;
  return true;
}

class Planner {
 public:
  Planner(const Dataset& stored, const Names& dropped) : stays_(stored.drop(dropped)) {
    for (const FieldSchema& field : stays_.schema()) {
      fields_.push_back({.name = field.name, .schema = field});
    }
  }

  void add_field(const NewField& added) {
    const FieldInfo& info = added.info();
    const std::string& name = info.schema.name;
    PlannedField planned{name, &added, info.schema, info.open_width, added.names};
    const bool replaces = stays_.contains(name);
    if (replaces) inherit_hint(stays_[name], "index_name", planned);
    if (!replaces || !inherit_columns(stays_[name], planned)) {
      planned.column_data = sample_without_fields().slice(0, 0);
    }
    (replaces ? find(name) : fields_.emplace_back()) = std::move(planned);
    if (!added.column_data.empty()) add_entries(name, restore(bytes_of(added.column_data)));
  }

  void drop_entries(const std::string& field, const Names& entries) {
    PlannedField& planned = find(field);
    const Dataset data =
        entries.empty() ? sample_without_fields().slice(0, 0) : column_data_of(planned);
    for (const std::string& entry : entries) {
      if (data.contains(entry)) continue;
      fail(ErrorCode::unknown_field, {.field = field},
           "its column data has no entry {} to drop; the entries are {}", in_quotes(entry),
           names_text(data.schema()));
    }
    planned.column_data = data.drop(entries);
    std::erase_if(planned.new_entries,
                  [&](const std::string& entry) { return !planned.column_data->contains(entry); });
  }

  void add_entries(const std::string& field, const Dataset& added) {
    PlannedField& planned = find(field);
    if (added.fields().empty()) return;
    if (!has_columns(planned.schema) || added.size() != width_of(planned.schema)) {
      fail(ErrorCode::invalid_argument, {.field = field},
           "{} items of column data do not suit samples of the shape {}", added.size(),
           shape_text(planned.schema.sample_shape));
    }
    std::vector<std::pair<std::string, Field>> entries;
    for (const Field& entry : added.fields()) {
      entries.emplace_back(entry.name(), entry);
      if (std::ranges::count(planned.new_entries, entry.name()) != 0) continue;
      planned.new_entries.push_back(entry.name());
    }
    const Dataset data = column_data_of(planned);
    planned.column_data = data.fields().empty() ? added : in_column_data({.field = field}, [&] {
      return data.assign(entries);
    });
  }

  std::vector<PlannedField> finish() {
    check_schema(schema());
    return std::move(fields_);
  }

 private:
  Schema schema() const {
    Schema all;
    for (const PlannedField& field : fields_) all.push_back(field.schema);
    return all;
  }

  PlannedField& find(const std::string& name) {
    const auto found = std::ranges::find(fields_, name, &PlannedField::name);
    if (found != fields_.end()) return *found;
    fail(ErrorCode::unknown_field, "there is no field {} for the column data; the fields are {}",
         in_quotes(name), names_text(schema()));
  }

  Dataset column_data_of(const PlannedField& planned) const {
    return planned.column_data ? *planned.column_data : stays_[planned.name].column_data();
  }

  Dataset stays_;
  std::vector<PlannedField> fields_;
};

}  // namespace

UpdatePlan plan_update(const Dataset& stored, const std::deque<NewField>& added,
                       const UpdateOptions& options) {
  Planner planner(stored, options.drop);
  for (const NewField& field : added) planner.add_field(field);
  for (const auto& [field, entries] : options.drop_column_data)
    planner.drop_entries(field, entries);
  for (const auto& [field, data] : options.column_data) planner.add_entries(field, data);
  UpdatePlan plan{planner.finish(), patch_attributes(stored.attributes(), options.attributes)};
  if (plan.fields.empty() && !options.drop.empty()) {
    fail(ErrorCode::invalid_argument, "dropping every field would leave no samples");
  }
  return plan;
}

}  // namespace spmap::detail
