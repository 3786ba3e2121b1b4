#include "layout/check_manifest.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"

namespace spmap::detail {
namespace {

void require_distinct(std::vector<std::string_view> names, std::string_view what) {
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    fail(ErrorCode::corrupt, "{} {} is listed twice", what, in_quotes(*twice));
  }
}

void check_entry(const ShardEntry& file, bool has_right_shares, std::size_t fields) {
  if (file.name.empty() || file.name == "." || file.name == ".." ||
      file.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    fail(ErrorCode::corrupt, "its name is not that of a file within the directory");
  }
  if (file.samples < 0 || file.size_bytes > kInt64Max || !has_right_shares) {
    fail(ErrorCode::corrupt, "it is listed with {} samples, {} bytes and {} of {} fields",
         file.samples, file.size_bytes, file.fields.size(), fields);
  }
}

/// Returns the number of samples before each shard, and after the last.
std::vector<std::int64_t> check_shards(const Metadata& metadata) {
  const std::size_t fields = metadata.fields.size();
  std::vector<std::int64_t> starts{0};
  __int128_t samples = 0;
  for (const ShardEntry& shard : metadata.shards) {
    try {
      check_entry(shard, shard.fields.size() == fields && fields != 0, fields);
      for (std::size_t i = 0; i < fields; ++i) {
        if (!metadata.fields[i].is_in_shard(starts.size() - 1)) continue;
        check_share(metadata.fields[i].schema, shard.fields[i], shard.samples);
      }
    } catch (const Error& error) {
      throw placed({.part = "shard " + in_quotes(shard.name)}, error);
    }
    samples += shard.samples;
    starts.push_back(static_cast<std::int64_t>(samples));
  }
  if (samples != metadata.samples) {
    fail(ErrorCode::corrupt, "the shards do not have the {} samples of the dataset",
         metadata.samples);
  }
  return starts;
}

const ShardEntry& listed_file(const UpdateInfo& update, FileNumber file, std::size_t shares) {
  const auto position = static_cast<std::size_t>(file);
  if (position >= update.side_files.size() || update.side_files[position].fields.size() != shares) {
    fail(ErrorCode::corrupt, "its side file {} does not exist, or is of another kind", file);
  }
  return update.side_files[position];
}

void check_column_entries(const UpdateInfo& update, const FieldSchema& schema,
                          const std::vector<ColumnEntry>& entries) {
  if (entries.empty()) return;
  if (schema.kind == FieldKind::ragged || schema.sample_shape.empty() ||
      entries.size() > kMaxFields) {
    fail(ErrorCode::corrupt, "it cannot have {} entries of column data", entries.size());
  }
  std::vector<std::string_view> names;
  for (const ColumnEntry& entry : entries) {
    const std::int64_t items = listed_file(update, entry.file, 0).samples;
    if (items > width_of(schema)) {
      fail(ErrorCode::corrupt, "it has {} items of column data for {} columns", items,
           width_of(schema));
    }
    names.emplace_back(entry.name);
  }
  require_distinct(std::move(names), "the entry of column data");
}

void check_field_files(const UpdateInfo& update, const FieldInfo& field,
                       const std::vector<std::int64_t>& starts) {
  const FieldFiles& files = field.files;
  const std::int64_t most_shards = files.values == kNoFile ? 0 : update.shards;
  if (files.first_shard < 0 || files.first_shard > most_shards) {
    fail(ErrorCode::corrupt, "its first shard cannot be {}", files.first_shard);
  }
  if (files.values != kNoFile) {
    const ShardEntry& values = listed_file(update, files.values, 1);
    const std::int64_t covered = starts[static_cast<std::size_t>(files.first_shard)];
    if (values.samples != covered) {
      fail(ErrorCode::corrupt, "its side file has {} samples; expected {}", values.samples,
           covered);
    }
    check_share(field.schema, values.fields[0], covered);
  }
  for (const auto& [file, block] : {std::pair(files.column_names, field.column_names),
                                    std::pair(files.category_names, field.category_names)}) {
    if (file == kNoFile) continue;
    listed_file(update, file, 0);
    if (block != kNoBlock) fail(ErrorCode::corrupt, "it has names in a block and in a side file");
  }
  if (field.column_data != kNoBlock) {
    fail(ErrorCode::corrupt, "it has a column data block, though the dataset is updated");
  }
  check_column_entries(update, field.schema, files.column_data);
  check_column_entries(update, field.schema, files.column_data_at_update);
}

void check_update(const Metadata& metadata, const UpdateInfo& update,
                  const std::vector<std::int64_t>& starts) {
  if (update.shards < 0 || update.shards > std::ssize(metadata.shards)) {
    fail(ErrorCode::corrupt, "the update follows {} of {} shards", update.shards,
         metadata.shards.size());
  }
  for (const ShardEntry& file : update.side_files) {
    at_place({.part = "side file " + in_quotes(file.name)},
             [&] { check_entry(file, file.fields.size() <= 1, 1); });
  }
  for (const FieldInfo& field : metadata.fields) {
    at_place({.field = field.schema.name}, [&] { check_field_files(update, field, starts); });
  }
}

}  // namespace

void check_share(const FieldSchema& schema, const FieldShare& share, std::int64_t samples) {
  const bool sparse = schema.kind == FieldKind::sparse;
  if (share.encoding != Encoding::plain && (share.encoding != Encoding::packed || !sparse)) {
    fail(ErrorCode::corrupt, "it has the unknown encoding {}", static_cast<int>(share.encoding));
  }
  if (share.entries < 0) fail(ErrorCode::corrupt, "it has {} entries", share.entries);
  if (sparse ? share.width < 0 || share.width > width_of(schema)
             : share.width != width_of(schema)) {
    fail(ErrorCode::corrupt, "its width of {} does not suit the shape {}", share.width,
         shape_text(schema.sample_shape));
  }
  const std::int64_t unit = unit_size(schema);
  const bool fits = schema.kind == FieldKind::ragged ? share.entries % unit == 0
                    : sparse                         ? share.entries <= __int128_t{samples} * unit
                                                     : share.entries == __int128_t{samples} * unit;
  if (!fits) {
    fail(ErrorCode::corrupt, "{} samples of the shape {} cannot have {} entries", samples,
         shape_text(schema.sample_shape), share.entries);
  }
}

void check_listed_files(const Metadata& metadata) {
  const auto has_files = [](const FieldInfo& field) { return field.files != FieldFiles(); };
  if (metadata.update ? !metadata.is_manifest : std::ranges::any_of(metadata.fields, has_files)) {
    fail(ErrorCode::corrupt, "only the manifest of an updated dataset has side files");
  }
  if (!metadata.is_manifest) return;
  const std::vector<std::int64_t> starts = check_shards(metadata);
  std::vector<std::string_view> names;
  for (const ShardEntry& shard : metadata.shards) names.emplace_back(shard.name);
  for (const ShardEntry& file : metadata.side_files()) names.emplace_back(file.name);
  if (metadata.update) check_update(metadata, *metadata.update, starts);
  require_distinct(std::move(names), "shard");
}

}  // namespace spmap::detail
