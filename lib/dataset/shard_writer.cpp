#include "dataset/shard_writer.hpp"

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/manifest.hpp"
#include "io/pending_file.hpp"
#include "write/file_writer.hpp"
#include "write/sample_writer.hpp"

namespace spmap::detail {
namespace {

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
      : pending(unnamed_shard(lock), lock.name().string()),
        output(pending.file(), plan.options.sync),
        writer(plan, output) {}

  PendingFile pending;
  Output output;
  FileWriter writer;
  std::uint64_t stored_bytes = 0;
};

class ShardWriter final : public Destination {
 public:
  ShardWriter(const std::filesystem::path& directory, WritePlan& plan)
      : lock_(directory, plan.options.job_part ? DirectoryLock::Purpose::write
                                               : DirectoryLock::Purpose::create),
        change_{.append = plan.options.append, .sync = plan.options.sync} {
    plan.scratch_target = unnamed_shard(lock_);
    if (!plan.options.append) return;
    if (const auto manifest = open_manifest_to_append(lock_)) {
      if (!plan.options.job_part) first_number_ = manifest->metadata().shards.size();
      if (!manifest->metadata().fields.empty()) adopt_schema(manifest->metadata(), plan);
    }
  }

  ~ShardWriter() override {
    if (change_.committed || !lock_.is_owner()) return;
    for (const NewShard& shard : change_.shards) try_remove(lock_.directory() / shard.name);
  }

  void append(const WritePlan& plan, const EncodedBatch& batch) override {
    const std::uint64_t limit_bytes =
        plan.options.shard_size_bytes == 0 ? UINT64_MAX : plan.options.shard_size_bytes;
    const std::int64_t samples = batch.front().rows.samples();
    for (std::int64_t first = 0; first < samples;) {
      // A full shard is closed only now, because the last one takes the annotations.
      if (shard_ && shard_->stored_bytes >= limit_bytes) close_shard(plan, {});
      if (!shard_) shard_.emplace(plan, lock_);
      const std::uint64_t before = stored_bytes_before(plan.options, batch, first);
      const auto size_at = [&](std::int64_t last) {
        return shard_->stored_bytes + stored_bytes_before(plan.options, batch, last) - before;
      };
      const std::int64_t last = first_where(
          first + 1, samples, [&](std::int64_t end) { return size_at(end) >= limit_bytes; });
      shard_->writer.append(batch, first, last);
      shard_->stored_bytes = size_at(last);
      first = last;
    }
  }

  WriteSummary finish(const WritePlan& plan, const Annotations& annotations) override {
    const bool for_job = plan.options.job_part.has_value();
    if (!plan.options.schema.empty()) {
      if (!shard_) shard_.emplace(plan, lock_);
      // Names and attributes belong in the manifest; a job finds them in the shard.
      close_shard(plan, for_job ? annotations : Annotations{.widths = annotations.widths});
    }
    if (for_job) {
      change_.committed = true;
    } else {
      change_.attributes = annotations.attributes;
      change_.names = annotations.names;
      commit_change(lock_, change_);
    }
    WriteSummary summary;
    for (const NewShard& shard : change_.shards) {
      summary.samples += shard.metadata.samples;
      summary.size_bytes += shard.header.file_size;
      summary.shards.push_back(shard.name);
    }
    return summary;
  }

 private:
  static void adopt_schema(const Metadata& manifest, WritePlan& plan) {
    Schema& schema = plan.options.schema;
    if (schema.empty()) {
      for (const FieldInfo& field : manifest.fields) {
        schema.push_back(field.schema);
        if (field.open_width) schema.back().sample_shape[0] = kAnySize;
      }
      return check_plan(plan);
    }
    std::vector<FieldInfo> added;
    for (const FieldSchema& field : schema) {
      added.push_back({.schema = field, .open_width = grows(field)});
      if (grows(field)) added.back().schema.sample_shape[0] = 0;
    }
    try {
      std::vector<FieldInfo> merged = manifest.fields;
      merge_fields(merged, added, true);
    } catch (const Error& error) {
      fail_within(plan.name, error);
    }
  }

  void close_shard(const WritePlan& plan, const Annotations& annotations) {
    if (!shard_) return;
    WrittenFile written = shard_->writer.finish(annotations);
    if (plan.options.sync) shard_->pending.file().sync();
    std::string name;
    for (int attempt = 0; name.empty() || !shard_->pending.publish_as_new(name); ++attempt) {
      name = shard_name(plan.options.job_part, first_number_ + change_.shards.size(),
                        written.header.digest, attempt);
    }
    change_.shards.push_back({std::move(name), written.header, std::move(written.metadata)});
    shard_.reset();
  }

  DirectoryLock lock_;
  DatasetChange change_;
  std::size_t first_number_ = 0;
  std::optional<OpenShard> shard_;
};

}  // namespace

std::unique_ptr<Destination> make_dataset_destination(const std::filesystem::path& directory,
                                                      WritePlan& plan) {
  return std::make_unique<ShardWriter>(directory, plan);
}

}  // namespace spmap::detail
