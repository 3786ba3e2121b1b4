// Making the parts of a concatenation agree, by adding steps to their fields.

#include "view/align.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "view/column_labels.hpp"

namespace spmap::detail {
namespace {

/// One field, in one of the parts that have it.
struct Member {
  Field given;
  ViewField* aligned;

  ErrorPlace place() const { return ViewAccess::view(given).place(ViewAccess::field(given)); }
};
using Members = std::vector<Member>;

/// Numbers distinct names in order of first appearance.
class Numbering {
 public:
  std::int64_t add(const std::string& name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, std::ssize(names_));
    if (is_new) names_.push_back(name);
    return entry->second;
  }
  const Names& names() const noexcept { return names_; }

 private:
  std::unordered_map<std::string, std::int64_t> numbers_;
  Names names_;
};

NameLists list_of(const Members& members, Names names) {
  NameLists lists;
  lists.add(members[0].place().file,
            [shared = std::make_shared<const Names>(std::move(names))] { return *shared; });
  return lists;
}

bool is_identity(const std::vector<std::int64_t>& numbers) {
  std::int64_t next = 0;
  return std::ranges::all_of(numbers, [&next](std::int64_t number) { return number == next++; });
}

void require_alike(const Members& members) {
  const ViewField& first = *members[0].aligned;
  const auto text = [](const ViewField& field) {
    return describe(field.schema) + (field.labels.categories.empty() ? "" : " with categories");
  };
  for (const Member& member : members) {
    const ViewField& own = *member.aligned;
    const Shape& shape = own.schema.sample_shape;
    if (own.schema.kind == first.schema.kind && own.schema.content == first.schema.content &&
        own.labels.categories.empty() == first.labels.categories.empty() &&
        shape.size() == first.schema.sample_shape.size() &&
        std::ranges::equal(inner_sizes(shape), inner_sizes(first.schema.sample_shape))) {
      continue;
    }
    fail(ErrorCode::invalid_argument, member.place(),
         "it is {}, which cannot be aligned with {} in {}; drop the field, or assign another",
         text(own), text(first), escaped(members[0].place().file));
  }
}

/// What the columns are matched by: the entry `key` of the column data, or if that is empty, their
/// names.
Names keys_of(const Field& field, const std::string& key) {
  const std::int64_t width = width_of(field.schema());
  if (key.empty()) {
    Names names = field.column_names();
    if (std::ssize(names) == width) return names;
    fail(ErrorCode::invalid_argument, "{} of its {} columns have no name to match them by",
         width - std::ssize(names), width);
  }
  const Dataset data = field.column_data();
  if (!data.contains(key)) {
    fail(ErrorCode::unknown_field, "its column data has no entry {} to align on{}", in_quotes(key),
         data.fields().empty() ? "" : "; it has " + names_text(data.schema()));
  }
  Names keys =
      at_place({.part = "column data " + in_quotes(key)}, [&] { return read_as_text(data[key]); });
  if (const auto empty = std::ranges::find(keys, ""); empty != keys.end()) {
    fail(ErrorCode::invalid_argument, "column {} has no {} to match it by", empty - keys.begin(),
         in_quotes(key));
  }
  return keys;
}

/// For each member, the column that has each key of any member.
std::vector<std::vector<std::int64_t>> match_columns(const Members& members,
                                                     const std::string& key) {
  Numbering all;
  std::vector<std::vector<std::int64_t>> matches;
  for (const Member& member : members) {
    std::vector<std::int64_t>& columns = matches.emplace_back();
    at_place(member.place(), [&] {
      std::int64_t column = 0;
      for (const std::string& name : keys_of(member.given, key)) {
        const auto number = static_cast<std::size_t>(all.add(name));
        columns.resize(all.names().size(), kNoColumn);
        if (columns[number] != kNoColumn) {
          fail(ErrorCode::invalid_argument,
               "the columns {} and {} both have the {} {}, so they cannot be matched; choose one "
               "of them, or give align_on an entry of the column data that tells them apart",
               columns[number], column, key.empty() ? "name" : escaped(key), in_quotes(name));
        }
        columns[number] = column++;
      }
    });
  }
  for (auto& columns : matches) columns.resize(all.names().size(), kNoColumn);
  return matches;
}

void keep_common_columns(std::vector<std::vector<std::int64_t>>& matches) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < matches[0].size(); ++i) {
    if (std::ranges::any_of(matches, [i](const auto& own) { return own[i] == kNoColumn; }))
      continue;
    for (auto& columns : matches) columns[kept] = columns[i];
    ++kept;
  }
  for (auto& columns : matches) columns.resize(kept);
}

/// Each column has its name from the first member that gives it one.
Names chosen_names(const std::vector<ChosenColumns>& sources) {
  Names names;
  for (const ChosenColumns& source : sources) {
    const Names own = source.field.column_names();
    if (!own.empty()) names.resize(source.columns->size());
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto column = static_cast<std::size_t>((*source.columns)[i]);
      if (names[i].empty() && column < own.size()) names[i] = own[column];
    }
  }
  return names;
}

void align_columns(const Members& members, Align align, const std::string& key) {
  std::vector<std::vector<std::int64_t>> matches = match_columns(members, key);
  if (align == Align::intersection) keep_common_columns(matches);
  std::vector<ChosenColumns> sources;
  for (std::size_t i = 0; i < members.size(); ++i) {
    ViewField& field = *members[i].aligned;
    const std::int64_t width = std::ssize(matches[i]);
    if (width != width_of(field.schema) || !is_identity(matches[i])) {
      at_place(members[i].place(), [&] { choose_columns(field, matches[i]); });
    }
    field.labels = {.width = width, .categories = std::move(field.labels.categories)};
    sources.push_back({members[i].given,
                       std::make_shared<const std::vector<std::int64_t>>(std::move(matches[i]))});
  }
  Labels& labels = members[0].aligned->labels;
  if (Names names = chosen_names(sources); !names.empty()) {
    labels.columns = list_of(members, std::move(names));
  }
  labels.column_data = {chosen_column_data(std::move(sources))};
}

/// Returns the type of the codes, which has room for them all and for -1.
DType align_categories(const Members& members, DType dtype, bool has_gaps) {
  Numbering all;
  std::vector<std::vector<std::int64_t>> codes;
  for (const Member& member : members) {
    codes.emplace_back();
    for (const std::string& name : member.given.category_names()) {
      codes.back().push_back(all.add(name));
    }
  }
  const std::int64_t last = std::ssize(all.names()) - 1;
  Array unused;
  if (cast_into(std::vector<std::int64_t>{last, has_gaps ? -1 : 0}, dtype, unused) != 2) {
    dtype = size_of(dtype) == 8 ? DType::int64 : index_dtype_for(last);
  }
  for (std::size_t i = 0; i < members.size(); ++i) {
    ViewField& field = *members[i].aligned;
    field.labels.categories = i == 0 ? list_of(members, all.names()) : NameLists();
    if (is_identity(codes[i])) continue;
    if (field.schema.kind == FieldKind::sparse && codes[i][0] != 0) {
      fail(ErrorCode::invalid_argument, members[i].place(),
           "what a sparse field leaves out is its first category, which differs between the parts");
    }
    field.add_step(recode_step(std::move(codes[i]), dtype));
    field.schema.dtype = dtype;
  }
  return dtype;
}

/// One sample that stands for no value.
Tensor missing_sample(const FieldSchema& field, bool has_categories) {
  const Array nothing = Array::allocate(field.dtype, 0);
  const Array pointers = std::vector<std::int64_t>{0, 0};
  const Shape shape = with_sample_axis(1, field.sample_shape);
  if (field.kind == FieldKind::sparse) {
    return Tensor::csr(shape, pointers, Array::allocate(DType::int64, 0), nothing);
  }
  if (field.kind == FieldKind::ragged) {
    return Tensor::ragged(pointers, nothing, Shape(shape.begin() + 2, shape.end()));
  }
  std::vector<double> values(static_cast<std::size_t>(unit_size(field)),
                             has_categories ? -1 : std::numeric_limits<double>::quiet_NaN());
  return Tensor::dense(shape, cast(std::move(values), field.dtype));
}

void align_types(const Members& members, bool is_lacked) {
  const ViewField& first = *members[0].aligned;
  const bool has_gaps = is_lacked && first.schema.kind == FieldKind::dense;
  DType dtype = first.schema.dtype;
  for (const Member& member : members) dtype = promote(dtype, member.given.dtype());
  if (!first.labels.categories.empty()) {
    dtype = align_categories(members, dtype, has_gaps);
  } else if (has_gaps && !is_float(dtype) && !is_complex(dtype)) {
    dtype = DType::float64;
  }
  for (const Member& member : members) {
    if (std::exchange(member.aligned->schema.dtype, dtype) == dtype) continue;
    member.aligned->add_step(cast_step(dtype));
  }
}

/// Returns whether it matched the columns by options.align_on.
bool align_field(const std::string& name, const std::vector<Dataset>& parts,
                 const ConcatenateOptions& options, std::vector<View>& views) {
  Members members;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].contains(name)) continue;
    members.push_back({parts[i][name], &views[i].fields[views[i].position_of(name)]});
  }
  require_alike(members);
  const bool has_key =
      !options.align_on.empty() && std::ranges::any_of(members, [&](const Member& member) {
        return member.given.column_data().contains(options.align_on);
      });
  const bool has_names = std::ranges::any_of(members, [](const Member& member) {
    return member.aligned->keeps_first_axis() && !member.aligned->labels.columns.empty();
  });
  if (has_key || has_names) align_columns(members, options.align, has_key ? options.align_on : "");
  align_types(members, members.size() < parts.size());

  const ViewField& model = *members[0].aligned;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].contains(name)) continue;
    ViewField filled = constant_field(
        views[i], model.schema, missing_sample(model.schema, !model.labels.categories.empty()));
    filled.labels.has_open_width = model.has_open_width();
    views[i].fields.push_back(std::move(filled));
  }
  return has_key;
}

}  // namespace

ViewField constant_field(const View& view, FieldSchema schema, Tensor filler) {
  const bool is_sparse = schema.kind == FieldKind::sparse;
  ViewField field{.schema = std::move(schema),
                  .index_dtype = is_sparse ? DType::int32 : DType::int64,
                  .parts = {{.filler = std::make_shared<const Tensor>(std::move(filler)),
                             .end = view.set->samples()}}};
  field.labels.width = width_of(field.schema);
  return field;
}

std::vector<View> align_parts(const std::vector<Dataset>& parts,
                              const ConcatenateOptions& options) {
  std::vector<View> views;
  Numbering fields;
  for (const Dataset& part : parts) {
    views.push_back(ViewAccess::view(part));
    for (const ViewField& field : views.back().fields) fields.add(field.schema.name);
  }
  bool has_key = false;
  for (const std::string& name : fields.names()) {
    has_key = align_field(name, parts, options, views) || has_key;
  }
  if (!options.align_on.empty() && !has_key) {
    fail(ErrorCode::unknown_field, {.file = views[0].set->name()},
         "no field has the column data {} to align on", in_quotes(options.align_on));
  }
  return views;
}

}  // namespace spmap::detail
