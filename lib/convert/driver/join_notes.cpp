#include "convert/driver/join_notes.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "convert/driver/name_merger.hpp"
#include "convert/format.hpp"
#include "core/fail.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/hints.hpp"

namespace spmap::detail {
namespace {

/// Names the column data that gives way to that of another part. For a field other than the tensor
/// and its layers, it also counts the columns that are lost.
void note_losses(const Field& own, const Field& joined, bool is_tensor, const std::string& file,
                 const std::optional<std::string>& align_on, ConvertSummary& summary) {
  const bool has_key = align_on && own.column_data().contains(*align_on);
  const auto key = has_key ? align_on : std::nullopt;
  const Keys all = keys_of(joined, key);
  std::unordered_map<std::string_view, std::int64_t> places;
  for (const std::string& each : all) places.try_emplace(each, std::ssize(places));
  if (all.empty() || places.size() != all.size()) return;
  const Keys keys = keys_of(own, key);
  std::vector<std::int64_t> own_columns;
  std::vector<std::int64_t> joined_columns;
  for (std::int64_t column = 0; column < std::ssize(keys); ++column) {
    const auto place = places.find(keys[static_cast<std::size_t>(column)]);
    if (place == places.end()) continue;
    own_columns.push_back(column);
    joined_columns.push_back(place->second);
  }
  const std::string where = is_tensor ? file : fmt::format("{} in {}", in_quotes(own.name()), file);
  if (own_columns.size() < keys.size() && !is_tensor && !own.name().starts_with(kLayersPrefix)) {
    add_phrase(summary.left_out, fmt::format("{} of the {} columns of {}",
                                             keys.size() - own_columns.size(), keys.size(), where));
  }
  const Dataset data = own.column_data();
  if (data.fields().empty()) return;
  const Dataset given = data.subset(own_columns);
  const Dataset kept = joined.column_data().subset(joined_columns);
  for (const std::string& entry : differing_entries(kept, given, false)) {
    add_phrase(summary.left_out,
               fmt::format("the column data {} of {}, which differs from the data before it",
                           in_quotes(entry), where));
  }
}

}  // namespace

Keys keys_of(const Field& field, const std::optional<std::string>& align_on) {
  if (!align_on) return field.column_names();
  const Dataset data = field.column_data();
  if (!data.contains(*align_on)) return {};
  try {
    return read_as_text(data[*align_on]);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::wrong_type) throw;
    fail(ErrorCode::format, "the column data {} is neither text nor integers",
         in_quotes(*align_on));
  }
}

void note_what_aligning_changes(const JoinedPart& part, const Dataset& joined,
                                const Field& joined_tensor, const ConvertOptions& options,
                                ConvertSummary& summary) {
  const std::string file = escaped(part.file);
  const Keys keys = keys_of(joined_tensor, options.align_on);
  const std::unordered_set<std::string_view> kept(keys.begin(), keys.end());
  const Keys own = keys_of(part.tensor, options.align_on);
  const auto found = std::ranges::count_if(own, [&](auto& key) { return kept.contains(key); });
  if (found < std::ssize(own)) {
    add_phrase(summary.left_out, fmt::format("{} of the {} columns of {}", std::ssize(own) - found,
                                             own.size(), file));
  }
  if (found < std::ssize(keys)) {
    add_phrase(summary.assumed, fmt::format("{} lacks {} of the {} columns, which are 0 there",
                                            file, std::ssize(keys) - found, keys.size()));
  }
  for (const Field& field : joined.fields()) {
    if (field.name() == options.source_field) continue;
    if (!part.data.contains(field.name())) {
      add_phrase(summary.assumed,
                 fmt::format("{} lacks the field {}, which is NaN, -1 or empty there", file,
                             in_quotes(field.name())));
      continue;
    }
    const Field given = part.data[field.name()];
    note_losses(given, field, given.name() == part.tensor.name(), file, options.align_on, summary);
    if (given.schema().sample_shape.empty() && would_be_rounded(given, field.dtype())) {
      add_phrase(summary.left_out,
                 fmt::format("the last digits of the integers of {} in {}, which become {}",
                             in_quotes(field.name()), file, name_of(field.dtype())));
    }
  }
}

}  // namespace spmap::detail
