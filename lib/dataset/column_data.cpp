#include "dataset/column_data.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/view.hpp"
#include "read/file_reader.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {
namespace {

/// Returns `step()`. Its errors are about the inner file, and become errors of the field that holds
/// it, if that is given.
template <class Step>
decltype(auto) in_column_data(ErrorPlace place, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    place.part = "its column data";
    if (!error.field().empty()) place.part += ", entry " + in_quotes(error.field());
    if (error.place().sample) place.part += fmt::format(", column {}", *error.place().sample);
    throw Error(error.code() == ErrorCode::format ? ErrorCode::corrupt : error.code(),
                std::move(place), error.cause(), error.system_error_number());
  }
}

/// Its pieces are not verified again: the outer file's checksums have covered them.
std::shared_ptr<const FileReader> open_inner_file(const Array& block, std::string name) {
  return std::make_shared<const FileReader>(
      buffer_source(bytes_of(block), std::make_shared<const Array>(block), std::move(name)), false);
}

void refuse_nesting(const Metadata& inner, ErrorCode code) {
  for (const FieldInfo& entry : inner.fields) {
    if (entry.column_data == kNoBlock) continue;
    fail(code, {.field = entry.schema.name}, "an entry cannot have column data of its own");
  }
}

bool holds_codes(const Field& entry) { return !entry.category_names().empty(); }

/// Empty if `data` lacks the entry.
std::vector<bool> find_missing_items(const Dataset& data, const std::string& name) {
  if (!data.contains(name)) return {};
  std::vector<bool> missing(static_cast<std::size_t>(data.size()));
  const Field entry = data[name];
  const bool dense = entry.kind() == FieldKind::dense;
  const bool codes = holds_codes(entry);
  if (dense && !codes && entry.dtype() < DType::float16) return missing;
  const Tensor items = entry.load(true);
  const Array wide = dense ? cast(items.values, DType::complex128) : Array();
  const auto* const values = data_of<std::complex<double>>(wide);
  const auto is_missing = [codes](const std::complex<double>& value) {
    return std::isnan(value.real()) || (codes && value.real() < 0);
  };
  for (std::int64_t i = 0; i < items.samples(); ++i) {
    const std::int64_t first = values_before(items, i);
    const std::int64_t end = values_before(items, i + 1);
    missing[static_cast<std::size_t>(i)] =
        dense ? std::all_of(values + first, values + end, is_missing) : first == end;
  }
  return missing;
}

/// Text is stored as categories where some is missing, so one entry may come in both forms.
Dataset strings_as_categories(const Field& entry) {
  const Tensor strings = entry.load(true);
  Names names;
  std::unordered_map<std::string_view, std::int32_t> known{{"", -1}};
  std::vector<std::int32_t> codes;
  for (std::int64_t i = 0; i < strings.samples(); ++i) {
    const auto [place, is_new] = known.try_emplace(strings.string_at(i), names.size());
    if (is_new) names.emplace_back(place->first);
    codes.push_back(place->second);
  }
  if (names.empty()) names.emplace_back();
  return restore(serialize(Batch{{entry.name(), Tensor::dense({strings.samples()}, codes)}},
                           {.threads = 1, .category_names = {{entry.name(), names}}}));
}

/// Both have the one entry `name`, and some items of each are to be kept.
void make_joinable(Dataset& old, Dataset& added, const std::string& name) {
  for (const auto& [one, other] : {std::pair(&old, &added), std::pair(&added, &old)}) {
    const Field entry = (*one)[name];
    if (entry.schema().content == Content::utf8 && holds_codes((*other)[name])) {
      *one = strings_as_categories(entry);
    }
  }
  const Field before = old[name];
  const Field after = added[name];
  if (before.kind() == after.kind() && before.schema().content == after.schema().content &&
      before.schema().sample_shape == after.schema().sample_shape &&
      holds_codes(before) == holds_codes(after)) {
    return;
  }
  const auto text = [](const Field& entry) {
    return holds_codes(entry) ? "categories" : describe(entry.schema());
  };
  fail(ErrorCode::invalid_argument,
       "it is {}, but {} for the columns that keep their items; give an item for every column",
       text(after), text(before));
}

/// A cast to floats rounds in silence, and long integers are often ids.
void require_exact(const Field& entry, DType dtype) {
  if (entry.dtype() >= DType::float16 || size_of(entry.dtype()) < 8 || dtype < DType::float16)
    return;
  const Array values = entry.load(true).values;
  Array again;
  if (cast_into(cast(values, dtype), values.dtype(), again) == values.size() &&
      std::ranges::equal(bytes_of(again), bytes_of(values))) {
    return;
  }
  fail(ErrorCode::invalid_argument,
       "its integers would be rounded to {}; give an integer for every column", name_of(dtype));
}

/// A view with the one entry `name`, for `count` columns.
Dataset merge_items(const Dataset& old, const Dataset& added, const std::string& name,
                    std::span<const std::int64_t> columns, std::int64_t count) {
  // Each column picks from the old items, followed by the added ones and one that is missing.
  const std::vector<bool> old_missing = find_missing_items(old, name);
  const std::vector<bool> added_missing = find_missing_items(added, name);
  const std::int64_t old_end = std::ssize(old_missing);
  const std::int64_t added_end = old_end + std::ssize(added_missing);
  std::vector<std::int64_t> picks(static_cast<std::size_t>(count), added_end);
  std::iota(picks.begin(), picks.begin() + old_end, 0);
  for (std::size_t i = 0; i < added_missing.size(); ++i) {
    const std::size_t column = columns.empty() ? i : static_cast<std::size_t>(columns[i]);
    if (added_missing[i] && column < old_missing.size() && !old_missing[column]) continue;
    picks[column] = old_end + static_cast<std::int64_t>(i);
  }

  // Old items that are all replaced have no say in the type.
  const auto is_old = [old_end](std::int64_t pick) { return pick < old_end; };
  const bool keeps_old = !added.contains(name) || std::ranges::any_of(picks, is_old);
  std::vector<Dataset> sources;
  if (keeps_old) sources.push_back(old.select({name}));
  if (added.contains(name)) sources.push_back(added.select({name}));
  if (sources.size() == 2) make_joinable(sources[0], sources[1], name);
  std::vector<Dataset> parts = sources;
  if (std::ranges::count(picks, added_end) != 0) parts.push_back(sample_without_fields());
  const Dataset all = parts.size() == 1 ? parts[0] : concatenate(parts, {.align = Align::union_});
  for (const Dataset& source : sources) require_exact(source[name], all[name].dtype());
  for (std::int64_t& pick : picks) pick -= keeps_old ? 0 : old_end;
  return all.subset(picks);
}

}  // namespace

Dataset sample_without_fields() {
  const Batch any{{"any", Tensor::dense({1}, std::vector<std::int8_t>{0})}};
  return restore(serialize(any)).select({});
}

Array read_column_data_block(const std::shared_ptr<const FileReader>& file,
                             const FieldInfo& field) {
  if (field.column_data == kNoBlock) return {};
  return in_column_data({file->name(), field.schema.name}, [&] {
    const Block& block = file->block(field.column_data);
    Fetcher fetcher;
    const Array bytes = Array::borrow(DType::uint8, fetcher.fetch(block, 0, block.size_bytes()),
                                      block.size_bytes(), file);
    return block.mapped() != nullptr ? bytes : copy_of(bytes);
  });
}

std::optional<Dataset> read_column_data(const std::shared_ptr<const FileReader>& file,
                                        std::string_view field) {
  const FieldInfo* info = file->metadata().find(field);
  if (info == nullptr || info->column_data == kNoBlock) return std::nullopt;
  const Array block = read_column_data_block(file, *info);
  return in_column_data({file->name(), info->schema.name}, [&] {
    auto inner = open_inner_file(
        block, fmt::format("{} (the column data of {})", file->name(), in_quotes(field)));
    const Metadata& metadata = inner->metadata();
    refuse_nesting(metadata, ErrorCode::corrupt);
    if (inner->header().file_size != block.size() || metadata.is_manifest ||
        !metadata.has_sample_axis) {
      fail(ErrorCode::corrupt, "the block is not exactly one file of samples");
    }
    if (metadata.samples > width_of(info->schema)) {
      fail(ErrorCode::corrupt, "it has {} items for {} columns", metadata.samples,
           width_of(info->schema));
    }
    return open_file({std::move(inner), {}});
  });
}

std::optional<Dataset> read_column_data(const std::shared_ptr<const Origin>& origin,
                                        std::string_view field) {
  const Metadata& head = origin->head->metadata();
  const FieldInfo* info = head.find(field);
  if (info == nullptr || info->column_data == kNoBlock) return std::nullopt;
  std::size_t opened = 0;
  for (Digest digest; opened < head.shards.size() && digest.hex() != origin->options.digest;) {
    digest = digest.followed_by(head.shards[opened++].digest);
  }
  if (opened == head.shards.size()) return read_column_data(origin->head, field);

  // The manifest has what all shards give in turn, so the first shards give what it had then.
  std::optional<Dataset> merged;
  for (const ShardEntry& entry : std::span(head.shards).first(opened)) {
    const auto shard = std::make_shared<const Shard>(origin, entry);
    const auto added =
        read_column_data(std::shared_ptr<const FileReader>(shard, &shard->reader()), field);
    if (added) merged = merged ? merge_column_data(*merged, *added) : *added;
  }
  return merged;
}

void verify_column_data(const std::shared_ptr<const FileReader>& file, const FieldInfo& field) {
  const std::optional<Dataset> data = read_column_data(file, field.schema.name);
  if (data) in_column_data({file->name(), field.schema.name}, [&] { data->verify(); });
}

Array encode_column_data(const Dataset& data) {
  if (data.fields().empty()) return {};
  return in_column_data({}, [&] {
    if (!data.has_sample_axis()) {
      fail(ErrorCode::wrong_type, "a lone sparse tensor of rank 1 cannot be an entry");
    }
    WriteOptions options{.threads = 1};
    for (const Field& entry : data.fields()) {
      options.category_names[entry.name()] = entry.category_names();
    }
    const auto bytes = std::make_shared<const std::vector<std::byte>>(serialize(data, options));
    Array block = Array::borrow(DType::uint8, bytes->data(), bytes->size(), bytes);
    refuse_nesting(open_inner_file(block, "")->metadata(), ErrorCode::invalid_argument);
    return block;
  });
}

Dataset merge_column_data(const Dataset& old, const Dataset& added,
                          std::span<const std::int64_t> columns, std::int64_t least_columns) {
  if (added.fields().empty()) return old;
  const std::int64_t count = std::max({least_columns, old.size(), added.size(),
                                       columns.empty() ? 0 : std::ranges::max(columns) + 1});
  return in_column_data({}, [&] {
    std::optional<Dataset> merged;
    for (const Dataset* data : {&old, &added}) {
      for (const FieldSchema& entry : data->schema()) {
        const std::string& name = entry.name;
        if (merged && merged->contains(name)) continue;
        const Dataset items = at_place(
            {.field = name}, [&] { return merge_items(old, added, name, columns, count); });
        merged = merged ? merged->assign({{name, items[name]}}) : items;
      }
    }
    // A copy, so that many merges in turn make no chain of views.
    const std::string attributes = merge_attributes(old.attributes(), added.attributes());
    return restore(serialize(merged.value(), {.attributes = attributes, .threads = 1}));
  });
}

}  // namespace spmap::detail
