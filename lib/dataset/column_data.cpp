#include "dataset/column_data.hpp"

#include <map>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/view.hpp"
#include "read/file_reader.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {
namespace {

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

std::optional<Dataset> read_side_entries(const Origin& origin, const FieldInfo& field,
                                         const std::vector<ColumnEntry>& entries) {
  if (entries.empty()) return std::nullopt;
  std::int64_t width = 0;
  for (const ColumnEntry& entry : entries) {
    width = std::max(width, origin.head->metadata().side_file(entry.file).samples);
  }
  std::map<FileNumber, Dataset> files;
  std::vector<std::pair<std::string, Field>> items;
  for (const auto& [name, number] : entries) {
    const std::string file =
        (origin.name / origin.head->metadata().side_file(number).name).string();
    in_column_data({file, field.schema.name}, [&, &name = name, &number = number] {
      if (!files.contains(number)) {
        std::shared_ptr<const FileReader> reader = origin.open_side_file(number);
        refuse_nesting(reader->metadata(), ErrorCode::corrupt);
        // An append may have added columns since this file was written.
        files.emplace(number, view_column_data({{open_file({std::move(reader), {}})}}, width));
      }
      if (!files.at(number).contains(name)) {
        fail(ErrorCode::corrupt, {.field = name}, "it is not in the file that the manifest names");
      }
      items.emplace_back(name, files.at(number)[name]);
    });
  }
  return files.at(entries[0].file).select({}).assign(items);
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
  if (info == nullptr || !has_column_data(*info)) return std::nullopt;
  if (origin->shards.size() == head.shards.size()) {
    return head.update ? read_side_entries(*origin, *info, info->files.column_data)
                       : read_column_data(origin->head, field);
  }

  // The manifest has what the last update and all later shards give in turn, so the first shards
  // give what it had then.
  std::optional<Dataset> merged =
      read_side_entries(*origin, *info, info->files.column_data_at_update);
  for (const ShardEntry& entry : origin->shards.subspan(head.update ? head.update->shards : 0)) {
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
    Array block = array_of_bytes(serialize(data, options));
    refuse_nesting(open_inner_file(block, "")->metadata(), ErrorCode::invalid_argument);
    return block;
  });
}

}  // namespace spmap::detail
