#include "dataset/destination.hpp"

#include <optional>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/column_data.hpp"
#include "dataset/manifest.hpp"
#include "dataset/remote_commit.hpp"
#include "dataset/renumbering.hpp"
#include "io/pending_file.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

/// One file that replaces the plan's path, or fills its buffer or its values file.
class SingleFile final : public Destination {
 public:
  explicit SingleFile(WritePlan& plan) : plan_(plan) {
    if (plan.buffer != nullptr || plan.values_file != nullptr) return;
    plan.scratch_target = absolute_path(plan.path);
    pending_.emplace(plan.path);
  }

  void append(const EncodedBatch& batch) override {
    writer().append(batch, 0, batch.front().rows.samples());
  }

  WriteSummary finish(const Annotations& annotations) override {
    if (plan_.values_file != nullptr) {
      plan_.values_file->written = writer().finish({.widths = annotations.widths});
      plan_.values_file->annotations = annotations;
      return {};
    }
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
    const File* given = plan_.values_file == nullptr ? nullptr : &plan_.values_file->file;
    if (!writer_) writer_.emplace(plan_, pending_ ? &pending_->file() : given);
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

struct OpenShard {
  OpenShard(const WritePlan& plan, const DirectoryLock& lock)
      : pending(lock), writer(plan, &pending.file()) {}

  PendingListedFile pending;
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
        files_(lock_),
        change_{.append = plan.options.append, .sync = plan.options.sync} {
    plan.scratch_target = unnamed_file(lock_);
    change_.began_with = begin();
    if (!change_.began_with) return;
    const Metadata& manifest = change_.began_with->head->metadata();
    if (!plan.options.job_part) first_number_ = manifest.shards.size();
    if (!manifest.fields.empty()) adopt_schema(manifest, plan);
  }

  ~ShardWriter() override {
    if (change_.committed) files_.keep();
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
    // Hints may have been set after the first shards were closed.
    for (NewShard& shard : change_.shards) {
      for (std::size_t i = 0; i < shard.metadata.fields.size(); ++i) {
        shard.metadata.fields[i].schema.hints = plan_.options.schema[i].hints;
      }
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
  /// The dataset that is appended to, if any.
  std::shared_ptr<const Origin> begin() {
    const WriteOptions& options = plan_.options;
    const bool is_remote = lock_.store() != nullptr;
    // In a store, a job has made these checks once for all its parts.
    if (is_remote && !options.job_part) return begin_remote_change(lock_, files_, options.append);
    if (!options.append) return nullptr;
    std::shared_ptr<const Origin> dataset = open_directory(lock_);
    if (dataset || is_remote) return dataset;
    lock_.exclusively([&] {
      dataset = open_directory(lock_);
      if (!dataset) refuse_lost_manifest(lock_, {});
    });
    return dataset;
  }

  std::vector<std::filesystem::path> shard_paths() const {
    std::vector<std::filesystem::path> paths;
    paths.reserve(change_.shards.size());
    for (const NewShard& shard : change_.shards) paths.push_back(lock_.directory() / shard.name);
    return paths;
  }

  bool agreed_at_start(std::size_t field) const {
    const Origin* began = change_.began_with.get();
    const FieldInfo* old =
        began == nullptr ? nullptr : began->head->metadata().find(plan_.options.schema[field].name);
    return old == nullptr || names_agree(began->read_names(*old), change_.names[field]);
  }

  /// Leaves out the column data that the dataset has already, so that appends which repeat it take
  /// no room for it.
  std::vector<Array> news_in(std::vector<Array> column_data) const {
    for (std::size_t i = 0; change_.began_with && i < column_data.size(); ++i) {
      if (column_data[i].empty() || !agreed_at_start(i)) continue;
      const auto known = read_column_data(change_.began_with, plan_.options.schema[i].name);
      if (known &&
          std::ranges::equal(bytes_of(encode_column_data(*known)), bytes_of(column_data[i]))) {
        column_data[i] = {};
      }
    }
    return column_data;
  }

  /// Empty if the shards were committed as they are.
  std::optional<WriteSummary> commit_or_renumber(const std::vector<Array>& column_data) {
    std::vector<FieldNames> current = change_.names;
    change_.can_renumber = [&](std::size_t field, const FieldNames& names) {
      current[field] = names;
      return (plan_.options.internal.merge_names || agreed_at_start(field)) &&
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

  void close_shard(const Annotations& annotations) {
    if (!shard_) return;
    WrittenFile written = shard_->writer.finish(annotations);
    if (plan_.options.sync) shard_->pending.file().sync();
    const FileName wanted = FileName::of_shard(
        plan_.options.job_part, first_number_ + change_.shards.size(), written.header.digest);
    std::string name;
    lock_.exclusively([&] { name = files_.add(shard_->pending, wanted); });
    change_.shards.push_back({std::move(name), written.header, std::move(written.metadata)});
    shard_.reset();
  }

  const WritePlan& plan_;
  DirectoryLock lock_;
  NewFiles files_;
  DatasetChange change_;
  std::size_t first_number_ = 0;
  std::optional<OpenShard> shard_;
};

}  // namespace

std::unique_ptr<Destination> make_destination(WritePlan& plan) {
  if (is_url(plan.path)) plan.options.sync = false;  // Staged files need not reach the disk.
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
