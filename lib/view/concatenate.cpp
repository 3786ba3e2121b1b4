// The samples of several datasets in turn.

#include "view/concatenate.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/hints.hpp"
#include "dataset/manifest.hpp"
#include "view/align.hpp"

namespace spmap {
namespace detail {
namespace {

std::vector<FieldInfo> field_infos(const View& view) {
  std::vector<FieldInfo> infos;
  for (const ViewField& field : view.fields) {
    infos.push_back({.schema = field.schema, .open_width = field.has_open_width()});
  }
  return infos;
}

/// Adds to an error about parts that differ what would make them agree.
template <class Check>
void suggesting_align(const ConcatenateOptions& options, const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    throw Error(error.code(), error.place(),
                error.cause() + (options.align == Align::none
                                     ? "; to match columns by name, align with \"union\" or "
                                       "\"intersection\""
                                     : "; its columns have no names to align them by"));
  }
}

/// Joins the views' fields one after another. They must agree.
class Joiner {
 public:
  explicit Joiner(const std::vector<View>& views) : views_(views) {
    files_.attributes = views[0].set->contents().attributes;
    for (const View& view : views) {
      const ShardSet::Contents& added = view.set->contents();
      std::ranges::copy(added.origins, std::back_inserter(files_.origins));
      for (const auto& shard : added.shards) {
        files_.shards.push_back(shard);
        files_.digest = files_.digest.followed_by(shard->digest());
      }
    }
  }

  void add_field(const FieldInfo& info) {
    ViewField& joined = fields_.emplace_back(ViewField{info.schema, DType::int32});
    std::vector<const ViewField*> members;
    bool is_in_own_files = true;
    for (const View& view : views_) {
      const ViewField& own = view.fields[view.position_of(info.schema.name)];
      members.push_back(&own);
      if (own.index_dtype == DType::int64) joined.index_dtype = DType::int64;
      is_in_own_files = is_in_own_files && own.is_stored() && own.parts[0].set == view.set &&
                        !own.own_rows && own.parts[0].stored().info.schema.name == info.schema.name;
    }
    if (unit_size(info.schema) > kInt32Max) joined.index_dtype = DType::int64;
    joined.labels = join_labels(members, info);
    if (is_in_own_files) {
      store_in_all_files(members, info);
    } else {
      join_parts(members, joined);
    }
  }

  View finish() {
    View joined{std::make_shared<const ShardSet>(std::move(files_)), {}, std::move(fields_)};
    std::int64_t shift = 0;
    for (const View& view : views_) {
      joined.rows.append(view.rows, shift);
      shift += view.set->samples();
    }
    std::size_t position = 0;
    for (ViewField& field : joined.fields) {
      if (field.parts.empty())
        field.parts = {{.set = joined.set, .position = position++, .end = shift}};
    }
    return joined;
  }

 private:
  static Labels join_labels(const std::vector<const ViewField*>& members, const FieldInfo& info) {
    Labels labels{.width = width_of(info.schema), .has_open_width = info.open_width};
    const bool keeps_columns = std::ranges::all_of(members, &ViewField::keeps_first_axis);
    for (const ViewField* own : members) {
      labels.categories.add(own->labels.categories);
      if (!keeps_columns) continue;
      labels.columns.add(own->labels.columns);
      std::ranges::copy(own->labels.column_data, std::back_inserter(labels.column_data));
    }
    labels.columns.check(info.schema.name, "column");
    labels.categories.check(info.schema.name, "category");
    return labels;
  }

  /// The field is then one part, whose gathers are as quick as those of one file.
  void store_in_all_files(const std::vector<const ViewField*>& members, const FieldInfo& info) {
    StoredField& all = files_.fields.emplace_back(StoredField{info});
    for (const ViewField* own : members) {
      const StoredField& stored = own->parts[0].stored();
      all.add({stored.info.entries, stored.size_bytes, 0, stored.info.encoding,
               stored.info.index_dtype});
    }
  }

  void join_parts(const std::vector<const ViewField*>& members, ViewField& joined) {
    RowMap rows;
    std::int64_t shift = 0;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const std::int64_t samples = members[i]->parts.back().end;
      if (samples > kInt64Max - shift) {
        fail(ErrorCode::invalid_argument, views_[i].place(joined),
             "there are more than 2^63 samples");
      }
      for (FieldPart part : members[i]->parts) {
        part.first += shift;
        part.end += shift;
        joined.parts.push_back(std::move(part));
      }
      rows.append(views_[i].rows_of(*members[i]), shift);
      shift += samples;
    }
    if (std::ranges::none_of(members,
                             [](const ViewField* own) { return own->own_rows != nullptr; }))
      return;
    for (const ViewField& other : fields_) {
      if (other.own_rows && other.own_rows->is_same_as(rows)) joined.own_rows = other.own_rows;
    }
    if (!joined.own_rows) joined.own_rows = std::make_shared<const RowMap>(std::move(rows));
  }

  const std::vector<View>& views_;
  ShardSet::Contents files_;
  std::vector<ViewField> fields_;
};

Names file_names_of(const std::vector<View>& views) {
  std::vector<std::filesystem::path> paths;
  for (const View& view : views) {
    const Origin& origin = *view.set->contents().origins.front();
    paths.emplace_back(origin.name.empty() ? origin.head->name() : origin.name.string());
  }
  return distinct_file_names(std::move(paths));
}

void add_source_field(const ConcatenateOptions& options, std::vector<View>& views) {
  const FieldSchema schema{options.source_field, FieldKind::dense, DType::int32};
  const Names names = options.part_names.empty() ? file_names_of(views) : options.part_names;
  if (names.size() != views.size() || !std::ranges::all_of(names, is_utf8)) {
    fail(ErrorCode::invalid_argument, "expected a UTF-8 name for each of the {} parts",
         views.size());
  }
  Names distinct;
  for (std::size_t i = 0; i < views.size(); ++i) {
    for (const ViewField& field : views[i].fields) {
      if (field.schema.name != schema.name) continue;
      fail(ErrorCode::invalid_argument, {.file = views[i].set->name()},
           "source_field needs a new name, but there is a field {}", in_quotes(schema.name));
    }
    const auto code = std::ranges::find(distinct, names[i]) - distinct.begin();
    if (code == std::ssize(distinct)) distinct.push_back(names[i]);
    views[i].fields.push_back(constant_field(
        views[i], schema, Tensor::dense({1}, std::vector{static_cast<std::int32_t>(code)})));
  }
  views[0].fields.back().labels.categories = NameLists::of(views[0].set->name(), distinct);
}

}  // namespace

Names distinct_file_names(std::vector<std::filesystem::path> paths) {
  std::map<std::string, std::set<std::string>> paths_by_name;
  for (std::filesystem::path& path : paths) {
    if (!path.has_filename()) path = path.parent_path();
    paths_by_name[path.filename()].insert(path);
  }
  Names names;
  std::map<std::string, int> taken;
  for (const std::filesystem::path& path : paths) {
    const std::string name =
        escaped((paths_by_name[path.filename()].size() == 1 ? path.filename() : path).string());
    const int number = ++taken[name];
    names.push_back(number == 1 ? name : fmt::format("{} ({})", name, number));
  }
  return names;
}

Dataset with_attributes(const Dataset& data, std::string attributes) {
  View view = ViewAccess::view(data);
  ShardSet::Contents files = view.set->contents();
  files.attributes = std::move(attributes);
  const auto old = std::exchange(view.set, std::make_shared<const ShardSet>(std::move(files)));
  for (ViewField& field : view.fields) {
    for (FieldPart& part : field.parts) {
      if (part.set == old) part.set = view.set;
    }
  }
  return ViewAccess::dataset(std::move(view));
}

}  // namespace detail

Dataset concatenate(const std::vector<Dataset>& parts, const ConcatenateOptions& options) {
  using namespace detail;
  if (parts.empty()) fail(ErrorCode::invalid_argument, "there are no datasets to concatenate");
  if (options.align == Align::none && !options.align_on.empty()) {
    fail(ErrorCode::invalid_argument, "align_on needs align: \"union\" or \"intersection\"");
  }
  if (parts.size() == 1 && options.align == Align::none && options.source_field.empty()) {
    return parts.front();
  }
  std::vector<View> views;
  for (const Dataset& part : parts) {
    views.push_back(ViewAccess::view(part));
    views.back().check_has_samples();
  }
  if (options.align != Align::none) views = align_parts(parts, options);
  if (!options.source_field.empty()) add_source_field(options, views);

  Joiner joiner(views);
  suggesting_align(options, [&] {
    std::vector<FieldInfo> infos = field_infos(views.front());
    for (const View& view : views) {
      at_place({.file = view.set->name()}, [&] { merge_fields(infos, field_infos(view), false); });
    }
    const auto has_samples = [](const Dataset& part) { return part.size() > 0; };
    const bool joins_samples = std::ranges::count_if(parts, has_samples) > 1;
    for (FieldInfo& info : infos) {
      if (joins_samples) mark_stale_columns(info.schema);
      joiner.add_field(info);
    }
  });
  Dataset joined = ViewAccess::dataset(joiner.finish());
  check_schema(joined.schema());
  return joined;
}

}  // namespace spmap
