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

/// One field of column data, in memory.
struct ColumnEntry {
  FieldSchema schema{};
  Tensor items{};
  FieldNames names{};

  /// An entry that `data` lacks has no items.
  static ColumnEntry of(const Dataset& data, const std::string& name) {
    if (!data.contains(name)) return {};
    const Field field = data[name];
    return {field.schema(), field.load(true), {field.column_names(), field.category_names()}};
  }

  bool has_codes() const { return !names.categories.empty(); }
  bool is_text() const {
    return has_codes() ? schema.kind == FieldKind::dense && schema.sample_shape.empty()
                       : schema.content == Content::utf8;
  }
};

std::vector<bool> find_missing_items(const ColumnEntry& entry) {
  const Tensor& items = entry.items;
  std::vector<bool> missing(static_cast<std::size_t>(items.samples()));
  const bool dense = items.layout == Layout::dense;
  if (dense && !entry.has_codes() && items.dtype() < DType::float16) return missing;
  const Array wide = dense ? cast(items.values, DType::complex128) : Array();
  const auto* const values = data_of<std::complex<double>>(wide);
  const auto is_missing = [&](const std::complex<double>& value) {
    return std::isnan(value.real()) || (entry.has_codes() && value.real() < 0);
  };
  for (std::int64_t i = 0; i < items.samples(); ++i) {
    const std::int64_t first = values_before(items, i);
    const std::int64_t end = values_before(items, i + 1);
    missing[static_cast<std::size_t>(i)] =
        dense ? std::all_of(values + first, values + end, is_missing) : first == end;
  }
  return missing;
}

/// Turns two entries of strings or categories into codes for one list of names.
void share_categories(ColumnEntry& old, ColumnEntry& added) {
  Names names;
  std::unordered_map<std::string, std::int32_t> known;
  const auto code_of = [&](std::string_view name) {
    const auto [place, is_new] = known.try_emplace(std::string(name), names.size());
    if (is_new) names.emplace_back(name);
    return place->second;
  };
  for (ColumnEntry* entry : {&old, &added}) {
    std::vector<std::int32_t> codes;
    if (entry->has_codes()) {
      std::vector<std::int32_t> renumbered;
      for (const std::string& name : entry->names.categories) renumbered.push_back(code_of(name));
      const Array stored = cast(entry->items.values, DType::int64);
      for (const std::int64_t code : stored.as<std::int64_t>()) {
        if (code >= std::ssize(renumbered)) {
          fail(ErrorCode::invalid_argument, "the code {} has no name", code);
        }
        codes.push_back(code < 0 ? -1 : renumbered[static_cast<std::size_t>(code)]);
      }
    }
    for (std::int64_t i = std::ssize(codes); i < entry->items.samples(); ++i) {
      const std::string_view text = entry->items.string_at(i);
      codes.push_back(text.empty() ? -1 : code_of(text));
    }
    entry->items = Tensor::dense({entry->items.samples()}, std::move(codes));
    entry->schema = FieldSchema::of(entry->schema.name, entry->items);
  }
  old.names.categories = added.names.categories = names;
}

/// Gives `added` a schema that holds the items of both.
void make_alike(ColumnEntry& old, ColumnEntry& added) {
  if (old.is_text() && added.is_text() && (old.has_codes() || added.has_codes())) {
    return share_categories(old, added);
  }
  const FieldSchema& before = old.schema;
  FieldSchema& schema = added.schema;
  if (before.kind != schema.kind || before.content != schema.content ||
      before.sample_shape != schema.sample_shape ||
      old.names.categories != added.names.categories) {
    const auto text = [](const ColumnEntry& entry) {
      return describe(entry.schema) + (entry.has_codes() ? " with category names" : "");
    };
    fail(ErrorCode::invalid_argument,
         "it is {}, but {} for the columns that keep their items; give an item for every column",
         text(added), text(old));
  }
  if (before.dtype == schema.dtype) return;
  const DType highest = std::max(before.dtype, schema.dtype);
  schema.dtype = is_complex(highest) ? DType::complex128
                 : is_float(highest) ? DType::float64
                                     : DType::int64;
}

/// One missing item. It changes the entry's type to one that can hold that.
Tensor make_missing_item(ColumnEntry& entry) {
  FieldSchema& schema = entry.schema;
  Shape shape = with_sample_axis(1, schema.sample_shape);
  if (schema.kind == FieldKind::ragged) shape[1] = 0;
  double value = 0;
  if (schema.kind == FieldKind::dense && entry.has_codes()) {
    value = -1;
    if (!is_signed_integer(schema.dtype)) schema.dtype = DType::int64;
  } else if (schema.kind == FieldKind::dense) {
    value = NAN;
    if (schema.dtype < DType::float16) schema.dtype = DType::float64;
  }
  return Tensor::dense(shape, std::vector(static_cast<std::size_t>(product(shape)), value));
}

/// A cast to floats rounds in silence, and long integers are often ids.
void require_exact(const Array& values, DType dtype) {
  if (values.dtype() >= DType::float16 || dtype < DType::float16) return;
  if (std::ranges::equal(bytes_of(cast(cast(values, dtype), values.dtype())), bytes_of(values))) {
    return;
  }
  fail(ErrorCode::invalid_argument,
       "its integers would be rounded to {}; give an integer for every column", name_of(dtype));
}

ColumnEntry merge_entry(ColumnEntry old, ColumnEntry added, std::span<const std::int64_t> columns,
                        std::int64_t count) {
  // Each column picks from the old items, followed by the added ones and one that is missing.
  const std::int64_t old_end = old.items.samples();
  const std::int64_t added_end = old_end + added.items.samples();
  std::vector<std::int64_t> picks(static_cast<std::size_t>(count), added_end);
  std::iota(picks.begin(), picks.begin() + old_end, 0);
  const std::vector<bool> old_missing = find_missing_items(old);
  const std::vector<bool> added_missing = find_missing_items(added);
  for (std::size_t i = 0; i < added_missing.size(); ++i) {
    const std::size_t column = columns.empty() ? i : static_cast<std::size_t>(columns[i]);
    if (added_missing[i] && column < old_missing.size() && !old_missing[column]) continue;
    picks[column] = old_end + static_cast<std::int64_t>(i);
  }

  // Old items that are all replaced have no say in the type.
  const bool is_added = !added.schema.name.empty();
  const bool keeps_old =
      std::ranges::any_of(picks, [&](std::int64_t pick) { return pick < old_end; });
  if (is_added && keeps_old) make_alike(old, added);
  ColumnEntry merged = is_added ? added : old;
  if (keeps_old && merged.names.columns.empty()) merged.names.columns = old.names.columns;
  std::vector<Tensor> sources;
  if (keeps_old) sources.push_back(old.items);
  if (is_added) sources.push_back(added.items);
  if (std::ranges::count(picks, added_end) != 0) sources.push_back(make_missing_item(merged));
  if (sources.empty()) return merged;

  std::vector<Dataset> parts;
  for (const Tensor& source : sources) {
    require_exact(source.values, merged.schema.dtype);
    parts.push_back(restore(
        serialize(Batch{{merged.schema.name, source}}, {.schema = {merged.schema}, .threads = 1})));
  }
  for (std::int64_t& pick : picks) pick -= keeps_old ? 0 : old_end;
  merged.items = concatenate(parts)[merged.schema.name].gather(picks);
  return merged;
}

}  // namespace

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
    Batch entries;
    WriteOptions options{.attributes = merge_attributes(old.attributes(), added.attributes()),
                         .threads = 1};
    for (const Dataset* data : {&old, &added}) {
      for (const FieldSchema& entry : data->schema()) {
        const std::string& name = entry.name;
        if (entries.find(name) != nullptr) continue;
        ColumnEntry merged = at_place({.field = name}, [&] {
          return merge_entry(ColumnEntry::of(old, name), ColumnEntry::of(added, name), columns,
                             count);
        });
        options.schema.push_back(std::move(merged.schema));
        options.column_names[name] = std::move(merged.names.columns);
        options.category_names[name] = std::move(merged.names.categories);
        entries.fields.emplace_back(name, std::move(merged.items));
      }
    }
    return restore(serialize(entries, options));
  });
}

}  // namespace spmap::detail
