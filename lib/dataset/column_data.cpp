#include "dataset/column_data.hpp"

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

}  // namespace spmap::detail
