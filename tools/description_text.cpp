#include "core/fail.hpp"
#include "core/values.hpp"
#include "description.hpp"
#include "table.hpp"
#include "units.hpp"

namespace spmap::cli {
namespace {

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
  const char* bar = detail::is_complex(field.dtype()) && !found.minimum.empty() ? "|" : "";
  row.insert(row.end(),
             {bar + found.minimum + bar, bar + found.maximum + bar, count_text(found.zeros),
              count_text(found.nans), count_text(found.infinities)});
  return row;
}

}  // namespace

std::uint64_t total_bytes(const std::vector<ShardInfo>& shards) {
  std::uint64_t bytes = 0;
  for (const ShardInfo& shard : shards) bytes += shard.size_bytes;
  return bytes;
}

std::string extent_text(const Dataset& data) {
  const std::vector<ShardInfo> shards = data.shards();
  return fmt::format(
      "{}, {}{}",
      data.has_sample_axis() ? count_text(data.size(), "sample", "samples") : "no sample axis",
      size_text(static_cast<double>(total_bytes(shards))),
      shards.size() == 1 ? "" : " in " + count_text(shards.size(), "shard", "shards"));
}

std::string description_text(std::string_view name, const Dataset& data,
                             const std::vector<Statistics>& statistics) {
  std::string text = fmt::format("{}: {}\nformat version {}, digest {}\n\n", detail::escaped(name),
                                 extent_text(data), data.format_version(), data.digest());
  const std::vector<Field> fields = data.fields();
  std::vector<TableRow> rows{
      {"field", "kind", "shape", "dtype", "entries", "size", "density", "encoding"}};
  for (const Field& field : fields) rows.push_back(field_row(data, field));
  text += table_text("<<<<>>><", rows) + attributes_text(data.attributes());
  if (statistics.empty()) return text;

  rows = {
      {"field", "min length", "mean", "max", "empty", "min value", "max", "zeros", "nan", "inf"}};
  for (std::size_t position = 0; position < fields.size(); ++position) {
    rows.push_back(statistics_row(fields[position], statistics[position]));
  }
  return text + '\n' + table_text("<>>>>>>>>>", rows);
}

}  // namespace spmap::cli
