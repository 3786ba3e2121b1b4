#include "view/align_hints.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/values.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/hints.hpp"
#include "dataset/view.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {
namespace {

/// Each is a thousandth of the one before.
constexpr std::string_view kTimeUnits[] = {"s", "ms", "us", "ns"};

/// The unit in a type such as "datetime64[ns, UTC]", as a part of that text.
std::string_view unit_in(std::string_view type) {
  const std::size_t start = type.find('[') + 1;
  return type.substr(start, type.find_first_of(",]") - start);
}

/// The position of its unit in kTimeUnits, or -1 if the field holds no such times.
std::ptrdiff_t fineness_of(const FieldSchema& field) {
  const std::string type = text_hint(field.hints, "time");
  const auto* unit = std::ranges::find(kTimeUnits, unit_in(type));
  return holds_times(field) && unit != std::end(kTimeUnits) ? unit - kTimeUnits : -1;
}

Field in_memory(const FieldSchema& schema, Tensor values) {
  const Batch batch{{schema.name, std::move(values)}};
  return restore(serialize(batch, {.schema = {schema}, .threads = 1}))[schema.name];
}

Field with_fineness(const Field& field, std::ptrdiff_t fineness) {
  FieldSchema schema = field.schema();
  std::int64_t factor = 1;
  for (std::ptrdiff_t step = fineness_of(schema); step < fineness; ++step) factor *= 1000;
  std::string type = text_hint(schema.hints, "time");
  const std::string_view unit = unit_in(type);
  type.replace(static_cast<std::size_t>(unit.data() - type.data()), unit.size(),
               kTimeUnits[fineness]);
  set_text_hint(schema.hints, "time", type);

  const Tensor given = field.load(true);
  const auto counts = given.values.as<std::int64_t>();
  std::vector<std::int64_t> times(counts.begin(), counts.end());
  for (std::int64_t& time : times) {
    if (time == kMissingTime || !__builtin_mul_overflow(time, factor, &time)) continue;
    fail(ErrorCode::invalid_argument, ViewAccess::view(field).place(ViewAccess::field(field)),
         "it has a time past the range of {}, the unit of another part", escaped(type));
  }
  return in_memory(schema, Tensor::dense(given.shape, std::move(times)));
}

bool is_nullable(const Field& field) {
  return !text_hint(field.schema().hints, "nullable").empty();
}

/// Whether it has at most one integer for each sample, in any of the ways to store that.
bool is_column_of_integers(const Field& field) {
  const FieldSchema& schema = field.schema();
  const bool is_column = schema.kind == FieldKind::ragged
                             ? is_nullable(field) && schema.sample_shape.size() == 1
                             : schema.kind == FieldKind::dense && schema.sample_shape.empty();
  return is_column && !has_categories(field) &&
         text_hint(hints_as_nullable(schema), "nullable").find("Int") != std::string::npos;
}

/// A dense column as a ragged one with the type and hints of `model`, in which NaN is empty.
Field as_ragged(const Field& field, const FieldSchema& model) {
  Array values = field.load(true).values;
  std::vector<std::int64_t> offsets{0};
  std::vector<double> present;
  const Array wide = cast(values, DType::float64);
  for (const double value : wide.as<double>()) {
    if (!std::isnan(value)) present.push_back(value);
    offsets.push_back(std::ssize(present));
  }
  if (is_float(values.dtype())) values = std::move(present);
  Array exact;
  if (cast_into(values, model.dtype, exact) != values.size()) {
    fail(ErrorCode::invalid_argument, ViewAccess::view(field).place(ViewAccess::field(field)),
         "it has a value that does not fit {}, the type of another part", name_of(model.dtype));
  }
  FieldSchema schema{model.name, FieldKind::ragged, model.dtype, {kAnySize}};
  schema.hints = hints_as_nullable(model);
  return in_memory(schema, Tensor::ragged(std::move(offsets), std::move(exact)));
}

/// Whether `part` has only names of `whole`, and in the same order.
bool is_in_order_of(const Names& part, const Names& whole) {
  auto next = whole.begin();
  return std::ranges::all_of(part, [&](const std::string& name) {
    next = std::find(next, whole.end(), name);
    return next != whole.end();
  });
}

/// One field must rank all the categories, and no other may contradict it.
bool stay_ordered(const std::vector<Field>& fields, const Names& categories) {
  bool one_ranks_all = false;
  for (const Field& field : fields) {
    const Names own = field.category_names();
    if (!is_ordered(field.schema().hints, own.size()) || !is_in_order_of(own, categories)) {
      return false;
    }
    one_ranks_all = one_ranks_all || own.size() == categories.size();
  }
  return one_ranks_all;
}

}  // namespace

void make_time_units_alike(const std::string& name, std::vector<Dataset>& parts) {
  const auto fineness_in = [&](const Dataset& part) {
    return part.contains(name) ? fineness_of(part[name].schema()) : -1;
  };
  const std::ptrdiff_t finest = fineness_in(*std::ranges::max_element(parts, {}, fineness_in));
  for (Dataset& part : parts) {
    const std::ptrdiff_t own = fineness_in(part);
    if (own >= 0 && own < finest) part = part.assign({{name, with_fineness(part[name], finest)}});
  }
}

void keep_nullable_integers_exact(const std::string& name, std::vector<Dataset>& parts) {
  std::vector<Field> fields;
  for (const Dataset& part : parts) {
    if (part.contains(name)) fields.push_back(part[name]);
  }
  if (std::ranges::none_of(fields, is_nullable)) return;
  if (!std::ranges::all_of(fields, is_column_of_integers)) return;
  const bool becomes_float =
      fields.size() < parts.size() || std::ranges::any_of(fields, is_float, &Field::dtype);
  const auto model = std::ranges::find_if(fields, [&](const Field& field) {
    return field.kind() == FieldKind::ragged ||
           (becomes_float && would_be_rounded(field, DType::float64));
  });
  if (model == fields.end()) return;
  for (Dataset& part : parts) {
    if (!part.contains(name) || part[name].kind() == FieldKind::ragged) continue;
    part = part.assign({{name, as_ragged(part[name], model->schema())}});
  }
}

bool has_real_categories(const Field& field) {
  return has_categories(field) &&
         !(has_stand_in_category(field.schema()) && field.category_names() == Names{""});
}

std::string aligned_hints(std::vector<Field> fields, const Names& categories) {
  const auto has_hints = [](const Field& field) { return !field.schema().hints.empty(); };
  if (std::ranges::none_of(fields, has_hints)) return "";
  // A field without samples, or with only missing categories, has no value that a hint could be
  // wrong about.
  const auto has_no_say = [&](const Field& field) {
    return field.shape()[0] == 0 || (!categories.empty() && !has_real_categories(field));
  };
  if (!std::ranges::all_of(fields, has_no_say)) std::erase_if(fields, has_no_say);

  const bool are_nullable = std::ranges::any_of(fields, is_nullable);
  std::optional<FieldSchema> joined;
  for (const Field& field : fields) {
    FieldSchema own = field.schema();
    if (are_nullable) own.hints = hints_as_nullable(own);
    if (joined) {
      own.hints = at_place({.file = ViewAccess::view(field).set->name()},
                           [&] { return join_hints(*joined, own, false); });
    }
    joined = std::move(own);
  }
  std::string hints = joined.value().hints;
  const bool are_ordered = !categories.empty() && stay_ordered(fields, categories);
  set_ordered(hints, are_ordered ? std::optional(categories.size()) : std::nullopt);
  return hints;
}

}  // namespace spmap::detail
