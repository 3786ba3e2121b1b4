#include "dataset/shard.hpp"

#include "core/fail.hpp"
#include "core/schema.hpp"

namespace spmap::detail {
namespace {

bool is_as_listed(const Metadata& shard, const Metadata& manifest, const ShardEntry& entry) {
  if (shard.is_manifest || !shard.has_sample_axis || shard.samples != entry.samples ||
      shard.fields.size() != manifest.fields.size()) {
    return false;
  }
  for (std::size_t i = 0; i < manifest.fields.size(); ++i) {
    const FieldSchema& expected = manifest.fields[i].schema;
    const FieldInfo* field = shard.find(expected.name);
    if (field == nullptr || !same_but_for_width(field->schema, expected) ||
        shard.share_of(*field) != entry.fields[i]) {
      return false;
    }
  }
  return true;
}

}  // namespace

Shard::Shard(std::shared_ptr<const Origin> origin)
    : origin_(std::move(origin)), reader_(origin_->head.get()) {}

Shard::Shard(std::shared_ptr<const Origin> origin, const ShardEntry& entry)
    : origin_(std::move(origin)), entry_(&entry) {}

Shard::~Shard() {
  if (entry_ != nullptr) delete reader_.load();
}

ShardInfo Shard::info() const {
  if (entry_ == nullptr) return {origin_->name, samples(), origin_->head->header().file_size};
  return {origin_->name / entry_->name, entry_->samples, entry_->size_bytes};
}

std::int64_t Shard::samples() const noexcept {
  return entry_ != nullptr ? entry_->samples : origin_->head->metadata().samples;
}

const Digest& Shard::digest() const noexcept {
  return entry_ != nullptr ? entry_->digest : origin_->head->header().digest;
}

const FileReader& Shard::reader() const {
  const FileReader* known = reader_.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  std::unique_ptr<const FileReader> opened = open_listed();
  return reader_.compare_exchange_strong(known, opened.get()) ? *opened.release() : *known;
}

std::unique_ptr<const FileReader> Shard::open_listed() const {
  const std::string name = info().path.string();
  const OpenOptions& options = origin_->options;
  std::unique_ptr<const FileReader> file;
  try {
    file = std::make_unique<const FileReader>(
        std::make_shared<Source>(origin_->directory / entry_->name, name),
        Source::Access{options.io == Io::mmap, options.copy_on_write, false}, options.verify);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::format) throw Error(ErrorCode::corrupt, error.what());
    if (error.system_error_number() != ENOENT) throw;
    fail(ErrorCode::corrupt, "{}: the shard is missing, though the manifest lists it",
         escaped(name));
  }
  if (file->header().digest != entry_->digest || file->header().file_size != entry_->size_bytes) {
    fail(ErrorCode::corrupt,
         "{}: it is not the shard that the manifest lists: its digest is {}, not {}", file->name(),
         file->header().digest.hex(), entry_->digest.hex());
  }
  if (!is_as_listed(file->metadata(), origin_->head->metadata(), *entry_)) {
    fail(ErrorCode::corrupt, "{}: its schema or samples differ from those in the manifest",
         file->name());
  }
  return file;
}

}  // namespace spmap::detail
