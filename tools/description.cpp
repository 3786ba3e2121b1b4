// The description of a dataset that `inspect` prints, as text for people and as JSON for programs,
// and the statistics that it may include.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <type_traits>

#include "core/fail.hpp"
#include "dataset/storage.hpp"
#include "inspect.hpp"
#include "spmap/scan.hpp"
#include "units.hpp"

namespace spmap::cli {
namespace {

bool is_complex_type(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}

void add_lengths(const Tensor& part, Statistics& statistics) {
  if (part.layout == Layout::dense) return;
  const Array pointers = cast(part.indptr, DType::int64);
  const auto indptr = pointers.as<std::int64_t>();
  for (std::size_t row = 0; row + 1 < indptr.size(); ++row) {
    const std::int64_t length = indptr[row + 1] - indptr[row];
    statistics.shortest = std::min(statistics.shortest, length);
    statistics.longest = std::max(statistics.longest, length);
    statistics.empty_samples += length == 0 ? 1 : 0;
    statistics.mean_length += static_cast<double>(length);
  }
}

template <class T>
auto on_the_number_line(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return std::abs(value);
  }
}

/// `Wide` holds every value of the field's type exactly.
template <class Wide>
Statistics statistics_as(const Dataset& data, const Field& field) {
  using Number = decltype(on_the_number_line(Wide{}));
  Statistics statistics;
  statistics.shortest = std::numeric_limits<std::int64_t>::max();
  Number minimum = std::numeric_limits<Number>::max();
  Number maximum = std::numeric_limits<Number>::lowest();
  scan(data.select({field.name()}), [&](std::int64_t /*first_sample*/, const Batch& batch) {
    const Tensor& part = batch.fields[0].second;
    add_lengths(part, statistics);
    if (field.schema().content != Content::numbers) return;
    const Array values = cast(part.values, dtype_of<Wide>());
    for (const Wide value : values.as<Wide>()) {
      const Number number = on_the_number_line(value);
      if (std::isfinite(number)) {
        minimum = std::min(minimum, number);
        maximum = std::max(maximum, number);
        statistics.zeros += number == 0 ? 1 : 0;
      } else {
        ++(std::isnan(number) ? statistics.nans : statistics.infinities);
      }
    }
  });
  statistics.shortest = std::min(statistics.shortest, statistics.longest);
  statistics.mean_length /= static_cast<double>(std::max<std::int64_t>(data.size(), 1));
  if (minimum <= maximum) {
    statistics.minimum = fmt::format("{}", minimum);
    statistics.maximum = fmt::format("{}", maximum);
  }
  return statistics;
}

constexpr std::size_t kMaxAttributeBytesShown = 400;

TableRow field_row(const Dataset& data, const Field& field) {
  const FieldSchema& schema = field.schema();
  TableRow row{field.name(),
               std::string(name_of(field.kind())),
               detail::shape_text(field.shape()),
               std::string(schema.content == Content::numbers ? name_of(field.dtype())
                                                              : name_of(schema.content)),
               count_text(field.nnz()),
               size_text(static_cast<double>(field.size_bytes()))};
  if (field.kind() != FieldKind::sparse) return row;
  const double places = static_cast<double>(data.size()) * static_cast<double>(sample_size(field));
  row.push_back(places == 0 ? "" : percent_text(static_cast<double>(field.nnz()) / places));
  row.push_back(fmt::format("{}, {}", name_of(field.encoding()), name_of(field.index_dtype())));
  return row;
}

/// "strings", "3 categories" or "float32", and the shape if an item has one.
std::string entry_text(const Field& entry) {
  const Content content = entry.schema().content;
  if (content != Content::numbers) return content == Content::utf8 ? "strings" : "bytes";
  const std::size_t categories = entry.category_names().size();
  const std::string type = categories == 0 ? std::string(name_of(entry.dtype()))
                                           : count_text(categories, "category", "categories");
  return entry.schema().sample_shape.empty() ? type
                                             : type + ' ' + detail::shape_text(entry.shape());
}

std::string column_data_text(const std::vector<Field>& fields) {
  std::vector<TableRow> rows{{"column data of", "entry", "holds"}};
  for (const Field& field : fields) {
    for (const Field& entry : field.column_data().fields()) {
      rows.push_back({field.name(), entry.name(), entry_text(entry)});
    }
  }
  return rows.size() == 1 ? "" : '\n' + table_text("<<<", rows);
}

std::string attributes_text(const std::string& json) {
  if (json.empty() || json == "{}") return "";
  std::size_t shown = std::min(json.size(), kMaxAttributeBytesShown);
  while (shown > 0 && (json[shown] & 0xC0) == 0x80) --shown;  // Cut between characters.
  return fmt::format("\nattributes: {}{}\n", detail::escaped(json.substr(0, shown)),
                     shown < json.size() ? " ... (--json shows all)" : "");
}

TableRow statistics_row(const Field& field, const Statistics& found) {
  TableRow row{field.name(), "", "", "", ""};
  if (field.kind() != FieldKind::dense) {
    row = {field.name(), count_text(found.shortest), fmt::format("{:.1f}", found.mean_length),
           count_text(found.longest), count_text(found.empty_samples)};
  }
  if (field.schema().content != Content::numbers) return row;
  const char* bar = is_complex_type(field.dtype()) && !found.minimum.empty() ? "|" : "";
  row.insert(row.end(),
             {bar + found.minimum + bar, bar + found.maximum + bar, count_text(found.zeros),
              count_text(found.nans), count_text(found.infinities)});
  return row;
}

using Json = nlohmann::json;
/// Keys and their values' JSON text. Json itself would sort the fields by name.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;

/// Json::dump() recurses.
constexpr int kMaxAttributeDepth = 1000;

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string json_object(const JsonMembers& members, int depth) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += fmt::format("{}\n{:{}}{}: {}", text.empty() ? "" : ",", "", 2 * depth + 2,
                        json_text(key), value);
  }
  return fmt::format("{{{}\n{:{}}}}", text, "", 2 * depth);
}

std::string attributes_json(std::string_view name, const std::string& attributes) {
  if (attributes.empty()) return "{}";
  const auto limit_depth = [name](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    if (depth <= kMaxAttributeDepth) return true;
    detail::fail(ErrorCode::format, {.file = std::string(name)},
                 "the attributes are nested more than {} deep", kMaxAttributeDepth);
  };
  const Json parsed = Json::parse(attributes, limit_depth, /*allow_exceptions=*/false);
  if (!parsed.is_object()) {
    detail::fail(ErrorCode::corrupt, {.file = std::string(name)},
                 "the attributes are not a JSON object");
  }
  return json_text(parsed);
}

std::string shape_json(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) {
    text += (text.empty() ? "" : ", ") + (size == kAnySize ? "null" : std::to_string(size));
  }
  return '[' + text + ']';
}

JsonMembers statistics_members(const Field& field, const Statistics& found) {
  JsonMembers members;
  if (field.kind() != FieldKind::dense) {
    members = {{"min_length", json_text(found.shortest)},
               {"mean_length", json_text(found.mean_length)},
               {"max_length", json_text(found.longest)},
               {"empty_samples", json_text(found.empty_samples)}};
  }
  if (field.schema().content != Content::numbers) return members;
  members.emplace_back("min_value", found.minimum.empty() ? "null" : found.minimum);
  members.emplace_back("max_value", found.maximum.empty() ? "null" : found.maximum);
  members.emplace_back("zeros", json_text(found.zeros));
  members.emplace_back("nans", json_text(found.nans));
  members.emplace_back("infinities", json_text(found.infinities));
  return members;
}

JsonMembers field_members(const Field& field) {
  const FieldSchema& schema = field.schema();
  const bool is_sparse = field.kind() == FieldKind::sparse;
  return {{"kind", json_text(name_of(field.kind()))},
          {"shape", shape_json(field.shape())},
          {"dtype", json_text(name_of(field.dtype()))},
          {"nnz", json_text(field.nnz())},
          {"encoding", json_text(name_of(field.encoding()))},
          {"content", json_text(name_of(schema.content))},
          {"index_dtype", is_sparse ? json_text(name_of(field.index_dtype())) : "null"},
          {"index_base", schema.index_base ? json_text(*schema.index_base) : "null"},
          {"size_bytes", json_text(field.size_bytes())}};
}

JsonMembers column_data_members(const Field& field) {
  JsonMembers entries;
  for (const Field& entry : field.column_data().fields()) {
    const JsonMembers members{{"shape", shape_json(entry.shape())},
                              {"dtype", json_text(name_of(entry.dtype()))},
                              {"content", json_text(name_of(entry.schema().content))},
                              {"categories", json_text(entry.category_names().size())}};
    entries.emplace_back(entry.name(), json_object(members, 4));
  }
  return entries;
}

}  // namespace

std::int64_t sample_size(const Field& field) {
  std::uint64_t size = 1;  // Unsigned, as the product may wrap on its way to a size of 0.
  for (const std::int64_t axis : field.schema().sample_shape) size *= axis;
  return static_cast<std::int64_t>(size);
}

Statistics statistics_of(const Dataset& data, const Field& field) {
  const DType dtype = field.dtype();
  if (is_complex_type(dtype)) return statistics_as<std::complex<double>>(data, field);
  if (dtype == DType::float64) return statistics_as<double>(data, field);
  if (dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16)
    return statistics_as<float>(data, field);
  if (dtype == DType::uint64) return statistics_as<std::uint64_t>(data, field);
  return statistics_as<std::int64_t>(data, field);
}

std::vector<ShardInfo> files_of(const Dataset& data) {
  std::vector<ShardInfo> files = data.shards();
  std::ranges::move(detail::side_files_of(data), std::back_inserter(files));
  return files;
}

std::uint64_t total_bytes(const std::vector<ShardInfo>& shards) {
  std::uint64_t bytes = 0;
  for (const ShardInfo& shard : shards) bytes += shard.size_bytes;
  return bytes;
}

std::string extent_text(const Dataset& data) {
  const std::vector<ShardInfo> files = files_of(data);
  const std::size_t shards = data.shards().size();
  std::string held_in = " in " + count_text(shards, "shard", "shards");
  if (files.size() > shards) {
    held_in += " and " + count_text(files.size() - shards, "side file", "side files");
  }
  return fmt::format(
      "{}, {}{}",
      data.has_sample_axis() ? count_text(data.size(), "sample", "samples") : "no sample axis",
      size_text(static_cast<double>(total_bytes(files))), files.size() == 1 ? "" : held_in);
}

std::string description_text(std::string_view name, const Dataset& data,
                             const std::vector<Statistics>& statistics) {
  std::string text = fmt::format("{}: {}\nformat version {}, digest {}\n", detail::escaped(name),
                                 extent_text(data), data.format_version(), data.digest());
  const std::vector<std::string_view> features = detail::required_features_of(data);
  if (!features.empty()) text += fmt::format("features: {}\n", fmt::join(features, ", "));
  text += '\n';
  const std::vector<Field> fields = data.fields();
  std::vector<TableRow> rows{
      {"field", "kind", "shape", "dtype", "entries", "size", "density", "encoding"}};
  for (const Field& field : fields) rows.push_back(field_row(data, field));
  text +=
      table_text("<<<<>>><", rows) + column_data_text(fields) + attributes_text(data.attributes());
  if (statistics.empty()) return text;

  rows = {
      {"field", "min length", "mean", "max", "empty", "min value", "max", "zeros", "nan", "inf"}};
  for (std::size_t position = 0; position < fields.size(); ++position) {
    rows.push_back(statistics_row(fields[position], statistics[position]));
  }
  return text + '\n' + table_text("<>>>>>>>>>", rows);
}

std::string description_json(std::string_view name, const Dataset& data,
                             const std::vector<Statistics>& statistics) {
  JsonMembers fields;
  for (const Field& field : data.fields()) {
    JsonMembers members = field_members(field);
    if (const JsonMembers entries = column_data_members(field); !entries.empty()) {
      members.emplace_back("column_data", json_object(entries, 3));
    }
    if (!statistics.empty()) {
      members.emplace_back("stats",
                           json_object(statistics_members(field, statistics[fields.size()]), 3));
    }
    fields.emplace_back(field.name(), json_object(members, 2));
  }
  const JsonMembers members{{"format_version", json_text(data.format_version())},
                            {"samples", json_text(data.size())},
                            {"has_sample_axis", json_text(data.has_sample_axis())},
                            {"size_bytes", json_text(total_bytes(files_of(data)))},
                            {"shards", json_text(data.shards().size())},
                            {"side_files", json_text(detail::side_files_of(data).size())},
                            {"features", json_text(detail::required_features_of(data))},
                            {"digest", json_text(data.digest())},
                            {"fields", json_object(fields, 1)},
                            {"attrs", attributes_json(name, data.attributes())}};
  return json_object(members, 0) + '\n';
}

}  // namespace spmap::cli
