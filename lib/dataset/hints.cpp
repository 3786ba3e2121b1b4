#include "dataset/hints.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

using Hints = nlohmann::ordered_json;

constexpr const char* kStaleColumns = "stale_columns";

Hints parse_hints(const std::string& text) {
  Hints hints = Hints::parse(text, nullptr, false);
  return hints.is_object() ? hints : Hints::object();
}

std::string hints_text(const Hints& hints) { return hints.empty() ? "" : hints.dump(); }

struct NullableType {
  DType dtype;
  std::string_view name;
};
constexpr NullableType kNullableTypes[] = {
    {DType::boolean, "boolean"}, {DType::int8, "Int8"},       {DType::int16, "Int16"},
    {DType::int32, "Int32"},     {DType::int64, "Int64"},     {DType::uint8, "UInt8"},
    {DType::uint16, "UInt16"},   {DType::uint32, "UInt32"},   {DType::uint64, "UInt64"},
    {DType::float32, "Float32"}, {DType::float64, "Float64"},
};

/// Empty if there is none.
std::string nullable_name(DType dtype) {
  const auto* found = std::ranges::find(kNullableTypes, dtype, &NullableType::dtype);
  return found == std::end(kNullableTypes) ? "" : std::string(found->name);
}

std::string promote_nullable(const std::string& one, const std::string& other) {
  const auto* first = std::ranges::find(kNullableTypes, one, &NullableType::name);
  const auto* second = std::ranges::find(kNullableTypes, other, &NullableType::name);
  if (first == std::end(kNullableTypes) || second == std::end(kNullableTypes)) return "";
  return nullable_name(promote(first->dtype, second->dtype));
}

/// Times with a zone count from the same instant, so they can differ in that.
std::string join_times(const std::string& field, const std::string& one, const std::string& other) {
  const std::size_t comma = one.find(',');
  if (comma != std::string::npos && other.starts_with(one.substr(0, comma + 1))) {
    return one.substr(0, comma) + ", UTC]";
  }
  fail(ErrorCode::invalid_argument, "field {} holds times as {}, but as {} in the samples before",
       in_quotes(field), escaped(other), escaped(one));
}

/// What two different values of a key become; null for nothing.
Hints join_values(const std::string& field, const std::string& key, const Hints& one,
                  const Hints& other, bool appending) {
  // An append may have renumbered its categories, and then knows no rank for its new ones.
  if (key == "ordered") return appending ? one : std::max(one, other);
  if (!one.is_string() || !other.is_string()) return nullptr;
  if (key == "time") return join_times(field, one.get<std::string>(), other.get<std::string>());
  if (key != "nullable") return nullptr;
  const std::string name = promote_nullable(one.get<std::string>(), other.get<std::string>());
  return name.empty() ? Hints() : Hints(name);
}

}  // namespace

std::string text_hint(const std::string& hints, const char* key) {
  if (hints.empty()) return "";
  const Hints value = parse_hints(hints)[key];
  return value.is_string() ? value.get<std::string>() : "";
}

void set_text_hint(std::string& hints, const char* key, const std::string& text) {
  if (text_hint(hints, key) == text) return;
  Hints changed = parse_hints(hints);
  changed[key] = text;
  if (text.empty()) changed.erase(key);
  hints = hints_text(changed);
}

bool holds_times(const FieldSchema& field) {
  return field.kind == FieldKind::dense && field.dtype == DType::int64 &&
         !text_hint(field.hints, "time").empty();
}

bool is_ordered(const std::string& hints, std::size_t count) {
  return !hints.empty() && parse_hints(hints)["ordered"] == count;
}

void set_ordered(std::string& hints, std::optional<std::size_t> count) {
  Hints changed = parse_hints(hints);
  if (count ? is_ordered(hints, *count) : changed.erase("ordered") == 0) return;
  if (count) changed["ordered"] = *count;
  hints = hints_text(changed);
}

std::string hints_as_nullable(const FieldSchema& field) {
  std::string hints = field.hints;
  if (field.content == Content::numbers && field.dtype < DType::float16 &&
      text_hint(hints, "nullable").empty()) {
    set_text_hint(hints, "nullable", nullable_name(field.dtype));
  }
  return hints;
}

std::string join_hints(const FieldSchema& field, const FieldSchema& other, bool appending) {
  if (field.hints == other.hints) return field.hints;
  // Without the hint, times would be bare counts, and a missing one the least integer.
  if (holds_times(field) != holds_times(other) && !(appending && holds_times(field))) {
    fail(ErrorCode::invalid_argument, "field {} holds {}, but {} in the samples before",
         in_quotes(field.name), holds_times(other) ? "times" : "plain numbers",
         holds_times(field) ? "times" : "plain numbers");
  }
  const Hints known = parse_hints(field.hints);
  const Hints added = parse_hints(other.hints);
  Hints joined = Hints::object();
  for (const auto& [key, value] : known.items()) {
    Hints kept;
    if (!added.contains(key)) {
      // One dense study must not make a whole atlas dense.
      const bool needs_agreement = key == "layout" || value == "none";
      if ((appending && !needs_agreement) || key == kStaleColumns) kept = value;
    } else {
      kept =
          added[key] == value ? value : join_values(field.name, key, value, added[key], appending);
    }
    if (!kept.is_null()) joined[key] = kept;
  }
  if (added.contains(kStaleColumns)) joined[kStaleColumns] = true;
  return joined == known ? field.hints : hints_text(joined);
}

void drop_value_hints(std::string& hints) {
  if (hints.empty()) return;
  const Hints all = parse_hints(hints);
  Hints kept = Hints::object();
  for (const char* key : {"column_index_name", "layout", kStaleColumns}) {
    if (all.contains(key)) kept[key] = all[key];
  }
  if (kept.size() != all.size()) hints = hints_text(kept);
}

void mark_stale_columns(FieldSchema& field) {
  if (!field.name.starts_with(kObspPrefix)) return;
  Hints hints = parse_hints(field.hints);
  hints[kStaleColumns] = true;
  field.hints = hints_text(hints);
}

}  // namespace spmap::detail
