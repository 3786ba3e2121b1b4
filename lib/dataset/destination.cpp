#include "dataset/destination.hpp"

#include <optional>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/column_data.hpp"
#include "dataset/manifest.hpp"
#include "dataset/renumbering.hpp"
#include "io/access.hpp"
#include "io/pending_file.hpp"

namespace spmap::detail {
namespace {

/// One file that replaces the plan's path, or fills its buffer.
class SingleFile final : public Destination {
 public:
  explicit SingleFile(WritePlan& plan) : plan_(plan) {
    if (plan.buffer != nullptr) return;
    plan.scratch_target = absolute_path(plan.path);
    pending_.emplace(plan.path);
  }

  void append(const EncodedBatch& batch) override {
    writer().append(batch, 0, batch.front().rows.samples());
  }

  WriteSummary finish(const Annotations& annotations) override {
    const WrittenFile written = writer().finish(annotations);
    if (pending_) pending_->publish(plan_.options.sync);
    return {written.metadata.samples, written.header.file_size, {}};
  }

  std::vector<std::filesystem::path> finish_unpublished(const Annotations& annotations) override {
    writer().finish(annotations);
    return {pending_.value().current_path()};
  }

 private:
  /// Made on first use, since the first batch may fix the schema.
  FileWriter& writer() {
    if (!writer_) writer_.emplace(plan_, pending_ ? &pending_->file() : nullptr);
    return *writer_;
  }

  const WritePlan& plan_;
  std::optional<PendingFile> pending_;
  std::optional<FileWriter> writer_;
};

/// What the samples of `batch` before `sample` add to a shard. It depends on them alone, so shards
/// end at the same samples however they arrive.
std::uint64_t stored_bytes_before(const WriteOptions& options, const EncodedBatch& batch,
                                  std::int64_t sample) {
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const FieldSchema& field = options.schema[i];
    if (field.kind != FieldKind::dense) total += 4 * static_cast<std::uint64_t>(sample);
    if (!batch[i].record_offsets.empty()) {
      total += static_cast<std::uint64_t>(integer_at(batch[i].record_offsets, sample));
      continue;
    }
    std::size_t entry_bytes = size_of(field.dtype);
    if (field.kind == FieldKind::sparse) {
      entry_bytes += size_of(
          options.index_dtype.value_or(index_dtype_for(grows(field) ? 0 : unit_size(field))));
    }
    total += entry_bytes * static_cast<std::uint64_t>(values_before(batch[i].rows, sample));
  }
  return total;
}

/// A shard is named after its digest. Until then, this stands for it.
std::filesystem::path unnamed_shard(const DirectoryLock& lock) {
  return lock.directory() / "new shard";
}

struct OpenShard {
  OpenShard(const WritePlan& plan, const DirectoryLock& lock)
      : pending(unnamed_shard(lock), lock.name().string()), writer(plan, &pending.file()) {
    copy_access(lock.directory() / kManifestName, pending.file());
  }

  PendingFile pending;
  FileWriter writer;
  std::uint64_t stored_bytes = 0;
};

/// Shards in a dataset directory. Each gets its name as soon as it is full, but readers see none of
/// them until finish() replaces the manifest or, for a job, until the job commits them.
class ShardWriter final : public Destination {
 public:
  explicit ShardWriter(WritePlan& plan)
      : plan_(plan),
        lock_(plan.path, plan.options.job_part ? DirectoryLock::Purpose::write
                                               : DirectoryLock::Purpose::create),
        change_{.append = plan.options.append, .sync = plan.options.sync} {
    plan.scratch_target = unnamed_shard(lock_);
    if (!plan.options.append) return;
    manifest_at_start_ = open_manifest(lock_.directory(), lock_.name(), {.map = false});
    if (!manifest_at_start_)
      lock_.exclusively([&] { manifest_at_start_ = open_manifest_to_append(lock_); });
    if (!manifest_at_start_) return;
    const Metadata& manifest = manifest_at_start_->metadata();
    if (!plan.options.job_part) first_number_ = manifest.shards.size();
    if (!manifest.fields.empty()) adopt_schema(manifest, plan);
  }

  ~ShardWriter() override {
    if (change_.committed || !lock_.is_owner() || change_.shards.empty()) return;
    try {
      std::vector<std::string> removed;
      for (const NewShard& shard : change_.shards) {
        if (try_remove(lock_.directory() / shard.name)) removed.push_back(shard.name);
      }
      lock_.exclusively([&] { forget_unused(lock_.file(), removed); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `clean` forgets them too.
    }
  }

  void append(const EncodedBatch& batch) override {
    const std::uint64_t limit_bytes =
        plan_.options.shard_size_bytes == 0 ? UINT64_MAX : plan_.options.shard_size_bytes;
    const std::int64_t samples = batch.front().rows.samples();
    for (std::int64_t first = 0; first < samples;) {
      // A full shard is closed only now, because the last one takes the annotations.
      if (shard_ && shard_->stored_bytes >= limit_bytes) close_shard({});
      if (!shard_) shard_.emplace(plan_, lock_);
      const std::uint64_t before = stored_bytes_before(plan_.options, batch, first);
      const auto size_at = [&](std::int64_t end) {
        return shard_->stored_bytes + stored_bytes_before(plan_.options, batch, end) - before;
      };
      const std::int64_t end = first_where(
          first + 1, samples, [&](std::int64_t sample) { return size_at(sample) >= limit_bytes; });
      shard_->writer.append(batch, first, end);
      shard_->stored_bytes = size_at(end);
      first = end;
    }
  }

  WriteSummary finish(const Annotations& annotations) override {
    const bool for_job = plan_.options.job_part.has_value();
    change_.attributes = annotations.attributes;
    change_.names = annotations.names;
    if (!plan_.options.schema.empty()) {
      if (!shard_) shard_.emplace(plan_, lock_);
      // Names and attributes belong in the manifest; a job finds them in the shard.
      close_shard(for_job ? annotations
                          : Annotations{.column_data = news_in(annotations.column_data),
                                        .widths = annotations.widths});
    }
    if (for_job) {
      change_.committed = true;
    } else if (auto renumbered = commit_or_renumber(annotations.column_data)) {
      return *renumbered;
    }
    WriteSummary summary;
    for (const NewShard& shard : change_.shards) {
      summary.samples += shard.metadata.samples;
      summary.size_bytes += shard.header.file_size;
      summary.shards.push_back(shard.name);
    }
    return summary;
  }

  std::vector<std::filesystem::path> finish_unpublished(const Annotations& annotations) override {
    if (!shard_) shard_.emplace(plan_, lock_);
    close_shard(annotations);
    return shard_paths();
  }

 private:
  std::vector<std::filesystem::path> shard_paths() const {
    std::vector<std::filesystem::path> paths;
    paths.reserve(change_.shards.size());
    for (const NewShard& shard : change_.shards) paths.push_back(lock_.directory() / shard.name);
    return paths;
  }

  bool agreed_at_start(std::size_t field) const {
    const FieldInfo* old =
        manifest_at_start_ ? manifest_at_start_->metadata().find(plan_.options.schema[field].name)
                           : nullptr;
    return old == nullptr ||
           names_agree(manifest_at_start_->read_names(*old), change_.names[field]);
  }

  /// Leaves out the column data that the dataset has already, so that appends which repeat it take
  /// no room for it.
  std::vector<Array> news_in(std::vector<Array> column_data) const {
    for (std::size_t i = 0; manifest_at_start_ && i < column_data.size(); ++i) {
      const FieldInfo* old = manifest_at_start_->metadata().find(plan_.options.schema[i].name);
      if (old == nullptr || column_data[i].empty() || !agreed_at_start(i)) continue;
      const Array known = read_column_data_block(manifest_at_start_, *old);
      if (std::ranges::equal(bytes_of(known), bytes_of(column_data[i]))) column_data[i] = {};
    }
    return column_data;
  }

  /// Empty if the shards were committed as they are.
  std::optional<WriteSummary> commit_or_renumber(const std::vector<Array>& column_data) {
    std::vector<FieldNames> current = change_.names;
    change_.can_renumber = [&](std::size_t field, const FieldNames& names) {
      current[field] = names;
      return (plan_.options.merge_names || agreed_at_start(field)) &&
             can_renumber(plan_.options.schema[field], change_.names[field], names);
    };
    commit_change(lock_, change_);
    if (change_.committed) return std::nullopt;
    WriteOptions options = plan_.options;
    options.attributes = change_.attributes;
    return append_renumbered(lock_.directory(), std::move(options), shard_paths(), change_.names,
                             std::move(current), column_data);
  }

  /// Gives the plan the dataset's schema, or checks the plan's own against it before any work.
  static void adopt_schema(const Metadata& manifest, WritePlan& plan) {
    Schema& schema = plan.options.schema;
    if (schema.empty()) {
      for (const FieldInfo& field : manifest.fields) {
        schema.push_back(field.schema);
        if (field.open_width) schema.back().sample_shape[0] = kAnySize;
      }
      return;
    }
    std::vector<FieldInfo> added;
    for (const FieldSchema& field : schema) {
      added.push_back({.schema = field, .open_width = grows(field)});
      if (grows(field)) added.back().schema.sample_shape[0] = 0;
    }
    std::vector<FieldInfo> merged = manifest.fields;
    at_place({.file = plan.path.string()}, [&] { merge_fields(merged, added, true); });
  }

  /// The note comes first, so that no kill leaves a shard without one.
  bool try_publish_as(const std::string& name) {
    if (kind_of(lock_.directory() / name) != PathKind::missing) return false;
    note_unused(lock_.file(), {&name, 1});
    if (shard_.value().pending.publish_as_new(name)) return true;
    forget_unused(lock_.file(), {&name, 1});
    return false;
  }

  void close_shard(const Annotations& annotations) {
    if (!shard_) return;
    WrittenFile written = shard_->writer.finish(annotations);
    if (plan_.options.sync) shard_->pending.file().sync();
    std::string name;
    lock_.exclusively([&] {
      for (int attempt = 0; name.empty() || !try_publish_as(name); ++attempt) {
        name = shard_name(plan_.options.job_part, first_number_ + change_.shards.size(),
                          written.header.digest, attempt);
      }
    });
    change_.shards.push_back({std::move(name), written.header, std::move(written.metadata)});
    shard_.reset();
  }

  const WritePlan& plan_;
  DirectoryLock lock_;
  DatasetChange change_;
  std::shared_ptr<const FileReader> manifest_at_start_;
  std::size_t first_number_ = 0;
  std::optional<OpenShard> shard_;
};

}  // namespace

std::unique_ptr<Destination> make_destination(WritePlan& plan) {
  const WriteOptions& options = plan.options;
  if (!options.append && options.shard_size_bytes == 0 && !options.job_part) {
    return std::make_unique<SingleFile>(plan);
  }
  if (plan.buffer != nullptr) {
    fail(ErrorCode::invalid_argument,
         "a buffer is one file, so it cannot be appended to or sharded");
  }
  if (!plan.has_sample_axis) {
    fail(ErrorCode::invalid_argument, {.file = plan.path.string()},
         "a lone tensor of rank 1 has no sample axis, so it cannot be appended or sharded");
  }
  return std::make_unique<ShardWriter>(plan);
}

}  // namespace spmap::detail
