// Making the parts of a concatenation agree, by adding steps to their fields.

#include "view/align.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/hints.hpp"
#include "view/align_hints.hpp"
#include "view/column_labels.hpp"

namespace spmap::detail {
namespace {

/// One field, in one of the parts that have it.
struct Member {
  Field given;
  std::size_t part;
  ViewField* aligned;         ///< Valid until a field is added to its view.
  SharedColumnMap columns{};  ///< Null unless its columns are matched.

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

template <class Number>
bool is_identity(std::span<const Number> numbers) {
  Number next = 0;
  return std::ranges::all_of(numbers, [&next](Number number) { return number == next++; });
}

bool has_column_names(const Member& member) {
  return member.aligned->keeps_first_axis() && !member.aligned->labels.columns.empty();
}

/// Categories of which all are missing have no names, and so look like numbers.
bool is_all_missing(const Field& field) {
  if (field.kind() != FieldKind::dense || !is_signed_integer(field.dtype())) return false;
  const Array codes = cast(field.load(true).values, DType::int64);
  return std::ranges::all_of(codes.as<std::int64_t>(),
                             [](std::int64_t code) { return code == -1; });
}

/// AnnData stores text as categories only if some repeats, so the parts may differ in that.
void make_strings_categories(const std::string& name, std::vector<Dataset>& parts) {
  const auto has_codes = [&](const Dataset& part) {
    return part.contains(name) && has_categories(part[name]);
  };
  if (std::ranges::none_of(parts, has_codes)) return;
  for (Dataset& part : parts) {
    if (!part.contains(name) || part[name].schema().content != Content::utf8) continue;
    part = part.assign({{name, as_categories(part[name])[name]}});
  }
}

/// `model` has categories if any member has.
void require_alike(const Members& members, const Member& model) {
  const ViewField& first = *model.aligned;
  const auto text = [](const ViewField& field) {
    return describe(field.schema) + (field.labels.categories.empty() ? "" : " with categories");
  };
  for (const Member& member : members) {
    const ViewField& own = *member.aligned;
    const Shape& shape = own.schema.sample_shape;
    if (own.schema.kind == first.schema.kind && own.schema.content == first.schema.content &&
        (has_categories(member.given) == has_categories(model.given) ||
         is_all_missing(member.given)) &&
        shape.size() == first.schema.sample_shape.size() &&
        std::ranges::equal(inner_sizes(shape), inner_sizes(first.schema.sample_shape))) {
      continue;
    }
    fail(ErrorCode::invalid_argument, member.place(),
         "it is {}, which cannot be aligned with {} in {}; drop the field, or assign another",
         text(own), text(first), escaped(model.place().file));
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

/// For each column of a field, the number that `all` gives its key.
std::vector<std::int32_t> number_keys(const Field& field, const std::string& key, Numbering& all) {
  const Names keys = keys_of(field, key);
  std::vector<std::int32_t> numbers;
  numbers.reserve(keys.size());
  std::vector<bool> is_taken(all.names().size() + keys.size());
  for (const std::string& name : keys) {
    numbers.push_back(static_cast<std::int32_t>(all.add(name)));
    if (is_taken[static_cast<std::size_t>(numbers.back())]) {
      fail(ErrorCode::invalid_argument,
           "the columns {} and {} both have the {} {}, so they cannot be matched; choose one of "
           "them, or give align_on an entry of the column data that tells them apart",
           std::ranges::find(keys, name) - keys.begin(), numbers.size() - 1,
           key.empty() ? "name" : escaped(key), in_quotes(name));
    }
    is_taken[static_cast<std::size_t>(numbers.back())] = true;
  }
  return numbers;
}

/// Sets the members' `columns`. Those with the same keys, as most files of one origin have, share
/// them.
void match_columns(Members& members, Align align, const std::string& key) {
  Numbering all;
  std::map<std::vector<std::int32_t>, std::vector<Member*>> by_numbers;
  for (Member& member : members) {
    at_place(member.place(),
             [&] { by_numbers[number_keys(member.given, key, all)].push_back(&member); });
  }
  std::vector<std::size_t> carriers(all.names().size());
  for (const auto& each : by_numbers) {
    for (const std::int32_t number : each.first) ++carriers[static_cast<std::size_t>(number)];
  }
  std::vector<std::int32_t> columns;
  columns.reserve(carriers.size());
  std::int32_t width = 0;
  for (const std::size_t count : carriers) {
    columns.push_back(align == Align::union_ || count == by_numbers.size() ? width++ : kNoColumn);
  }
  while (!by_numbers.empty()) {
    auto alike = by_numbers.extract(by_numbers.begin());
    for (std::int32_t& number : alike.key()) number = columns[static_cast<std::size_t>(number)];
    const auto map =
        std::make_shared<const ColumnMap>(ColumnMap::placing(std::move(alike.key()), width));
    for (Member* member : alike.mapped()) member->columns = map;
  }
}

/// Gives layers the columns that the members of "x" got, whichever parts have the layer and
/// whatever the key. False unless each has the same columns as the "x" beside it.
bool match_as_tensor(Members& layers, const Members& tensors) {
  std::vector<SharedColumnMap> maps;
  for (const Member& layer : layers) {
    const auto tensor = std::ranges::find(tensors, layer.part, &Member::part);
    if (tensor == tensors.end() || !tensor->columns ||
        layer.given.schema().sample_shape != tensor->given.schema().sample_shape) {
      return false;
    }
    const Names names = layer.given.column_names();
    if (!names.empty() && names != tensor->given.column_names()) return false;
    maps.push_back(tensor->columns);
  }
  for (std::size_t i = 0; i < layers.size(); ++i) layers[i].columns = maps[i];
  return true;
}

/// The columns get their names from `namers` too, but not their data.
void align_columns(const Members& members, bool negative_gaps, const Members& namers) {
  std::vector<MappedLabels> sources;
  for (const Member& member : members) {
    const ColumnMap& map = *member.columns;
    ViewField& field = *member.aligned;
    sources.emplace_back(ViewAccess::view(member.given), ViewAccess::field(member.given),
                         member.columns);
    if (map.has_gaps() || !is_identity(map.table())) {
      at_place(member.place(), [&] { map_columns(field, member.columns, negative_gaps); });
    }
    field.labels = {.width = map.new_width(), .categories = std::move(field.labels.categories)};
  }
  for (const Member& namer : namers) {
    sources.emplace_back(ViewAccess::view(namer.given), ViewAccess::field(namer.given),
                         namer.columns);
    sources.back().labels.column_data.clear();
  }
  inherit_labels(std::move(sources), members[0].aligned->labels);
}

/// Returns the type of the codes, which has room for them all and for -1.
DType align_categories(const Members& members, const Names& first_names, DType dtype,
                       bool has_gaps) {
  Numbering all;
  for (const std::string& name : first_names) all.add(name);
  const bool has_real_names = std::ranges::any_of(members, has_real_categories, &Member::given);
  std::vector<std::vector<std::int64_t>> codes;
  for (const Member& member : members) {
    codes.emplace_back();
    if (has_real_names && !has_real_categories(member.given)) continue;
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
    field.labels.categories =
        i == 0 ? NameLists::of(members[0].place().file, all.names()) : NameLists();
    if (is_identity<std::int64_t>(codes[i])) continue;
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
  if (holds_times(field)) {
    return Tensor::dense(shape,
                         std::vector(static_cast<std::size_t>(unit_size(field)), kMissingTime));
  }
  std::vector<double> values(static_cast<std::size_t>(unit_size(field)),
                             has_categories ? -1 : std::numeric_limits<double>::quiet_NaN());
  return Tensor::dense(shape, cast(std::move(values), field.dtype));
}

void align_types(const Members& members, const Member& model, bool is_lacked,
                 const ConcatenateOptions& options) {
  const bool is_dense = model.given.kind() == FieldKind::dense;
  const bool has_gaps = is_lacked && is_dense;
  const bool are_times = std::ranges::all_of(
      members, [](const Member& member) { return holds_times(member.given.schema()); });
  DType dtype = model.given.dtype();
  for (const Member& member : members) dtype = promote(dtype, member.given.dtype());
  if (has_categories(model.given)) {
    const bool lacks_columns = is_dense && std::ranges::any_of(members, [](const Member& member) {
                                 return member.columns && member.columns->has_gaps();
                               });
    const auto first_names = options.internal.category_names.find(model.given.name());
    dtype = align_categories(
        members,
        first_names == options.internal.category_names.end() ? Names() : first_names->second, dtype,
        has_gaps || lacks_columns);
  } else if (has_gaps && !is_float(dtype) && !is_complex(dtype) && !are_times) {
    dtype = DType::float64;
  }
  for (const Member& member : members) {
    if (std::exchange(member.aligned->schema.dtype, dtype) == dtype) continue;
    member.aligned->add_step(cast_step(dtype));
  }
}

/// Whether the columns are matched by options.align_on.
bool has_key(const Members& members, const ConcatenateOptions& options) {
  return !options.align_on.empty() && std::ranges::any_of(members, [&](const Member& member) {
    return member.given.column_data().contains(options.align_on);
  });
}

/// An intersection without a column comes of names of two kinds, such as symbols and ids.
void require_shared_column(const Members& tensors, const ConcatenateOptions& options) {
  const auto lacks_columns = [](const Member& each) { return width_of(each.given.schema()) == 0; };
  if (tensors.empty() || !tensors[0].columns || tensors[0].columns->new_width() > 0 ||
      std::ranges::any_of(tensors, lacks_columns)) {
    return;
  }
  const std::string key = has_key(tensors, options) ? options.align_on : "";
  fail(ErrorCode::invalid_argument, tensors.back().place(),
       "no column is in every part: here the first is {}, and in {} it is {}; give align_on an "
       "entry of the column data that the parts share",
       in_quotes(keys_of(tensors.back().given, key)[0]), escaped(tensors[0].place().file),
       in_quotes(keys_of(tensors[0].given, key)[0]));
}

/// `tensors` are the members of "x", if that has been aligned.
Members align_field(const std::string& name, const std::vector<Dataset>& parts,
                    const ConcatenateOptions& options, const Members& tensors,
                    std::vector<View>& views) {
  Members members;
  std::vector<Field> given;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].contains(name)) continue;
    members.push_back({parts[i][name], i, &views[i].fields[views[i].position_of(name)]});
    given.push_back(members.back().given);
  }
  const auto with_codes = std::ranges::find_if(members, has_categories, &Member::given);
  const Member& model = with_codes == members.end() ? members[0] : *with_codes;
  require_alike(members, model);
  const bool follows_tensor = name.starts_with(kLayersPrefix) && match_as_tensor(members, tensors);
  if (!follows_tensor && has_key(members, options)) {
    match_columns(members, options.align, options.align_on);
  } else if (!follows_tensor && std::ranges::any_of(members, has_column_names)) {
    match_columns(members, options.align, "");
  }
  align_types(members, model, members.size() < parts.size(), options);
  // The parts that lack a layer have names for some of its columns.
  if (members[0].columns) {
    align_columns(members, has_categories(model.given), follows_tensor ? tensors : Members());
  }
  const std::string hints =
      aligned_hints(std::move(given), members[0].aligned->labels.categories.read(name, "category"));
  for (const Member& member : members) member.aligned->schema.hints = hints;

  const ViewField& first = *members[0].aligned;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].contains(name)) continue;
    ViewField filled = constant_field(
        views[i], first.schema, missing_sample(first.schema, !first.labels.categories.empty()));
    filled.labels.has_open_width = first.has_open_width();
    views[i].fields.push_back(std::move(filled));
  }
  return members;
}

}  // namespace

bool is_left_out_by_aligning(const std::string& name, const std::vector<Dataset>& parts) {
  const bool is_pairwise = name.starts_with(kObspPrefix);
  if (!is_pairwise && !name.starts_with(kObsmPrefix)) return false;
  const auto has_samples = [](const Dataset& part) { return part.size() > 0; };
  if (is_pairwise && std::ranges::count_if(parts, has_samples) > 1) return true;
  std::optional<std::pair<FieldKind, Shape>> common;
  for (const Dataset& part : parts) {
    if (!part.contains(name)) continue;
    std::pair form(part[name].kind(), part[name].schema().sample_shape);
    if (!part[name].column_names().empty()) form.second[0] = kAnySize;
    if (common.value_or(form) != form) return true;
    common = std::move(form);
  }
  return false;
}

ViewField constant_field(const View& view, FieldSchema schema, Tensor filler) {
  const bool is_sparse = schema.kind == FieldKind::sparse;
  ViewField field{.schema = std::move(schema),
                  .index_dtype = is_sparse ? DType::int32 : DType::int64,
                  .parts = {{.filler = std::make_shared<const Tensor>(std::move(filler)),
                             .end = view.set->samples()}}};
  field.labels.width = width_of(field.schema);
  return field;
}

std::vector<View> align_parts(std::vector<Dataset> parts, const ConcatenateOptions& options) {
  Numbering fields;
  for (const Dataset& part : parts) {
    for (const FieldSchema& field : part.schema()) fields.add(field.name);
  }
  Names names;
  for (const std::string& name : fields.names()) {
    if (is_left_out_by_aligning(name, parts)) {
      for (Dataset& part : parts) part = part.contains(name) ? part.drop({name}) : part;
      continue;
    }
    make_strings_categories(name, parts);
    make_time_units_alike(name, parts);
    keep_nullable_integers_exact(name, parts);
    names.push_back(name);
  }
  std::vector<View> views;
  views.reserve(parts.size());
  for (const Dataset& part : parts) views.push_back(ViewAccess::view(part));
  // Layers follow "x", so they wait for it.
  const auto tensor = std::ranges::find(names, "x");
  std::stable_partition(names.begin(), tensor == names.end() ? names.begin() : tensor + 1,
                        [](const std::string& name) { return !name.starts_with(kLayersPrefix); });
  Members tensors;
  bool is_key_used = false;
  for (const std::string& name : names) {
    Members members = align_field(name, parts, options, tensors, views);
    is_key_used = is_key_used || has_key(members, options);
    if (name == "x") tensors = std::move(members);
  }
  if (!options.align_on.empty() && !is_key_used) {
    fail(ErrorCode::unknown_field, {.file = views[0].set->name()},
         "no field has the column data {} to align on", in_quotes(options.align_on));
  }
  require_shared_column(tensors, options);
  return views;
}

}  // namespace spmap::detail
