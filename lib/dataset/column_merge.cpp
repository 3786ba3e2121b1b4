#include "dataset/column_merge.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <unordered_map>

#include "core/schema.hpp"
#include "dataset/column_data.hpp"
#include "dataset/hints.hpp"
#include "dataset/view.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {
namespace {

std::vector<bool> find_missing_items(const Field& entry) {
  std::vector<bool> missing(static_cast<std::size_t>(entry.shape()[0]));
  const bool dense = entry.kind() == FieldKind::dense;
  const bool codes = has_categories(entry);
  const bool times = holds_times(entry.schema());
  if (dense && !codes && !times && entry.dtype() < DType::float16) return missing;
  const Tensor items = entry.load(true);
  const Array wide = dense ? cast(items.values, DType::complex128) : Array();
  const auto* const values = data_of<std::complex<double>>(wide);
  const auto is_missing = [codes, times](const std::complex<double>& value) {
    return std::isnan(value.real()) || (codes && value.real() < 0) ||
           (times && value.real() == static_cast<double>(kMissingTime));
  };
  for (std::int64_t i = 0; i < items.samples(); ++i) {
    const std::int64_t first = values_before(items, i);
    const std::int64_t end = values_before(items, i + 1);
    missing[static_cast<std::size_t>(i)] =
        dense ? std::all_of(values + first, values + end, is_missing) : first == end;
  }
  return missing;
}

bool holds_integers(const Field& entry) {
  return entry.kind() == FieldKind::dense && entry.shape().size() == 1 &&
         (is_signed_integer(entry.dtype()) || is_unsigned_integer(entry.dtype()));
}

bool holds_text(const Field& entry) {
  return entry.schema().content == Content::utf8 ||
         (has_categories(entry) && holds_integers(entry));
}

bool can_join(const Field& first, const Field& other, bool appends) {
  const auto can_be_text = [appends](const Field& entry) {
    return holds_text(entry) || (!appends && holds_integers(entry));
  };
  if (holds_times(first.schema()) != holds_times(other.schema())) return false;
  if (can_be_text(first) && can_be_text(other)) return true;
  return first.kind() == other.kind() && first.schema().content == other.schema().content &&
         first.schema().sample_shape == other.schema().sample_shape &&
         has_categories(first) == has_categories(other);
}

[[noreturn]] void refuse_to_join(const Field& added, const Field& old) {
  const auto text = [](const Field& entry) {
    if (holds_times(entry.schema())) return std::string("times");
    return has_categories(entry) ? "categories" : describe(entry.schema());
  };
  fail(ErrorCode::invalid_argument,
       "it is {}, but {} for the columns that keep their items; give an item for every column",
       text(added), text(old));
}

/// The samples of `parts` in turn, each of which has only the entry `name`, and then one that is
/// missing if there are gaps.
Dataset join_items(std::vector<Dataset> parts, const std::string& name, bool has_gaps,
                   bool appends) {
  const auto count = [&](const auto& holds) {
    return std::ranges::count_if(parts, [&](const Dataset& part) { return holds(part[name]); });
  };
  DType dtype = parts[0][name].dtype();
  for (const Dataset& part : parts) dtype = promote(dtype, part[name].dtype());
  const bool are_times =
      count([](const Field& entry) { return holds_times(entry.schema()); }) == std::ssize(parts);
  if (has_gaps && count(has_categories) == 0 && dtype < DType::float16 && !are_times) {
    dtype = DType::float64;
  }
  const bool rounds =
      count([dtype](const Field& entry) { return would_be_rounded(entry, dtype); }) != 0;
  if (rounds && (appends || count(holds_integers) != std::ssize(parts))) {
    fail(ErrorCode::invalid_argument,
         "its integers would be rounded to {}; give an integer for every column", name_of(dtype));
  }
  if (rounds || (count(holds_text) != 0 && count(holds_text) != std::ssize(parts))) {
    for (Dataset& part : parts) part = as_categories(part[name]);
  }
  if (has_gaps) parts.push_back(sample_without_fields());
  return parts.size() == 1 ? parts[0] : concatenate(parts, {.align = Align::union_});
}

/// A view with the one entry `name`, which some source has. The first source wins.
Dataset merge_items(const std::vector<ColumnSource>& sources, const std::string& name,
                    std::int64_t width, bool appends) {
  std::vector<std::int64_t> picks(static_cast<std::size_t>(width),
                                  kNoColumn);  // Among the parts' items.
  std::vector<bool> is_settled(picks.size());
  std::vector<Dataset> parts;
  std::int64_t items = 0;
  for (const auto& [data, columns] : sources) {
    if (!data.contains(name)) continue;
    const std::vector<bool> missing = find_missing_items(data[name]);
    std::vector<std::pair<std::size_t, std::int64_t>> taken;
    const auto offer = [&](std::size_t column, std::size_t row) {
      if (row >= missing.size()) return;
      if (missing[row] ? picks[column] == kNoColumn : !is_settled[column])
        taken.emplace_back(column, row);
    };
    if (columns) columns->for_each(offer);
    for (std::size_t column = 0; !columns && column < picks.size(); ++column) offer(column, column);
    // A later source that gives nothing has no say in the type.
    if (!parts.empty() && taken.empty()) continue;
    // The loadings of two studies have no axes in common, so they are not mixed.
    if (!parts.empty() && !appends && name.starts_with(kVarmPrefix)) continue;
    if (!parts.empty() && !can_join(parts[0][name], data[name], appends)) {
      if (appends) refuse_to_join(parts[0][name], data[name]);
      continue;
    }
    for (const auto& [column, row] : taken) {
      picks[column] = items + row;
      is_settled[column] = !missing[static_cast<std::size_t>(row)];
    }
    parts.push_back(data.select({name}));
    items += data.size();
  }
  const bool has_gaps = std::ranges::count(picks, kNoColumn) != 0;
  std::ranges::replace(picks, std::int64_t{kNoColumn}, items);
  return join_items(std::move(parts), name, has_gaps, appends).subset(picks);
}

/// The entries are in order of first appearance.
Dataset merge_entries(const std::vector<ColumnSource>& sources, std::int64_t width, bool appends) {
  std::vector<ColumnSource> by_rank = sources;
  if (appends) std::ranges::reverse(by_rank);
  std::optional<Dataset> merged;
  for (const ColumnSource& source : sources) {
    for (const FieldSchema& entry : source.data.schema()) {
      const std::string& name = entry.name;
      if (merged && merged->contains(name)) continue;
      const Dataset items =
          at_place({.field = name}, [&] { return merge_items(by_rank, name, width, appends); });
      merged = merged ? merged->assign({{name, items[name]}}) : items;
    }
  }
  return merged ? *merged : sample_without_fields().slice(0, 0);
}

}  // namespace

bool would_be_rounded(const Field& entry, DType dtype) {
  if (entry.dtype() >= DType::float16 || size_of(entry.dtype()) < 8 || dtype < DType::float16)
    return false;
  const Array values = entry.load(true).values;
  Array again;
  return cast_into(cast(values, dtype), values.dtype(), again) != values.size() ||
         !std::ranges::equal(bytes_of(again), bytes_of(values));
}

Dataset view_column_data(const std::vector<ColumnSource>& sources, std::int64_t width) {
  // The usual case takes no time or memory for each column.
  if (sources.size() == 1 && !sources[0].columns && sources[0].data.size() >= width) {
    return sources[0].data.slice(0, width);
  }
  return merge_entries(sources, width, false);
}

Dataset merge_column_data(const Dataset& old, const Dataset& added,
                          std::span<const std::int64_t> columns, std::int64_t least_columns) {
  if (added.fields().empty()) return old;
  const std::int64_t width = std::max({least_columns, old.size(), added.size(),
                                       columns.empty() ? 0 : std::ranges::max(columns) + 1});
  SharedColumnMap map;
  if (!columns.empty())
    map = std::make_shared<ColumnMap>(ColumnMap::placing({columns.begin(), columns.end()}, width));
  return in_column_data({}, [&] {
    // A copy, so that many merges in turn make no chain of views.
    const std::string attributes = merge_attributes(old.attributes(), added.attributes());
    return restore(serialize(merge_entries({{old}, {added, map}}, width, true),
                             {.attributes = attributes, .threads = 1}));
  });
}

Names read_as_text(const Field& field) {
  if (!holds_integers(field) && field.schema().content == Content::numbers) {
    fail(ErrorCode::wrong_type, "it is {}; expected strings, categories or integers",
         describe(field.schema()));
  }
  const Tensor all = field.load(true);
  Names texts;
  if (!holds_integers(field)) {
    for (std::int64_t i = 0; i < all.samples(); ++i) texts.emplace_back(all.string_at(i));
    return texts;
  }
  const Names categories = field.category_names();
  const bool is_signed = is_signed_integer(field.dtype());
  const Array numbers = cast(all.values, is_signed ? DType::int64 : DType::uint64);
  for (const std::uint64_t bits : std::span(data_of<std::uint64_t>(numbers), numbers.size())) {
    if (categories.empty()) {
      texts.push_back(is_signed ? std::to_string(static_cast<std::int64_t>(bits))
                                : std::to_string(bits));
    } else {
      texts.push_back(bits < categories.size() ? categories[bits] : "");
    }
  }
  return texts;
}

Dataset as_categories(const Field& field) {
  Names names;
  std::unordered_map<std::string, std::int32_t> known{{"", -1}};
  std::vector<std::int32_t> codes;
  for (const std::string& text : read_as_text(field)) {
    const auto [place, is_new] = known.try_emplace(text, names.size());
    if (is_new) names.push_back(text);
    codes.push_back(place->second);
  }
  if (names.empty()) names.emplace_back();  // Without any name, -1 would be a number.
  return restore(serialize(Batch{{field.name(), Tensor::dense({std::ssize(codes)}, codes)}},
                           {.threads = 1, .category_names = {{field.name(), names}}}));
}

Dataset sample_without_fields() {
  const Batch any{{"any", Tensor::dense({1}, std::vector<std::int8_t>{0})}};
  return restore(serialize(any)).select({});
}

}  // namespace spmap::detail
